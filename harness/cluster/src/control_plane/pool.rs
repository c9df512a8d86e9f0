//! Control planes between two trials.

use std::sync::{Arc, Mutex};

use super::{ControlPlane, KubernetesPrograms, PlaneShape, PristineState};
use crate::mirror::Mirror;

/// The control planes that wait for another trial. Each trial takes one out, whether or not it can use it, so no more
/// are up than trials have run at once.
#[derive(Default)]
pub struct Pool(Mutex<Vec<UsedPlane>>);

/// A control plane that a trial has used, with the state to bring it back to.
struct UsedPlane {
    plane: Arc<ControlPlane>,
    pristine: PristineState,
}

/// How one trial uses a [`Pool`].
#[derive(Clone, Copy)]
pub struct Reuse<'a> {
    /// The pool that takes the trial's control plane afterwards.
    pub pool: &'a Arc<Pool>,
    /// Whether the trial can do with a control plane that another trial has used.
    pub accepts_used: bool,
}

impl Pool {
    /// Stops the control planes that wait.
    pub fn clear(&self) {
        drop(std::mem::take(&mut *self.0.lock().unwrap()));
    }

    /// Stops a control plane's controllers, and keeps it for another trial.
    pub(crate) fn put(&self, plane: Arc<ControlPlane>, pristine: PristineState) {
        plane.stop_controllers();
        self.0.lock().unwrap().push(UsedPlane { plane, pristine });
    }
}

impl Reuse<'_> {
    /// Returns a used control plane that has been restored and proved to be as a new one, if there is one.
    pub(crate) fn take(
        self,
        like: &KubernetesPrograms,
        shape: &PlaneShape,
    ) -> Option<(Arc<ControlPlane>, PristineState, Mirror)> {
        let fits = |plane: &ControlPlane| self.accepts_used && plane.is_like(like, shape);
        let mut idle = self.pool.0.lock().unwrap();
        if idle.is_empty() {
            return None;
        }
        let index = idle.iter().position(|used| fits(&used.plane)).unwrap_or(0);
        let UsedPlane { plane, mut pristine } = idle.remove(index);
        drop(idle);
        if !fits(&plane) {
            return None;
        }
        let mirror = pristine.restore(&plane).ok()?;
        Some((plane, pristine, mirror))
    }
}
