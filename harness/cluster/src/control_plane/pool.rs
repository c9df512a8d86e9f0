//! Control planes between two trials.

use std::sync::{Arc, Mutex};

use super::{ControlPlane, KubernetesPrograms, PristineState};
use crate::{mirror::Mirror, service_range::ServiceRange};

/// Each trial takes one out, whether or not it can use it, so no more are up than trials have run at once.
#[derive(Default)]
pub struct Pool(Mutex<Vec<(Arc<ControlPlane>, PristineState)>>);

/// A trial's part in a pool.
#[derive(Clone, Copy)]
pub struct Reuse<'a> {
    /// Where its control plane goes afterwards.
    pub pool: &'a Arc<Pool>,
    /// Whether it can do with one that another trial has used.
    pub accepts_used: bool,
}

impl Pool {
    /// Stops those that wait.
    pub fn clear(&self) {
        drop(std::mem::take(&mut *self.0.lock().unwrap()));
    }

    pub(crate) fn put(&self, plane: Arc<ControlPlane>, pristine: PristineState) {
        plane.stop_controllers();
        self.0.lock().unwrap().push((plane, pristine));
    }
}

impl Reuse<'_> {
    /// A used control plane that has proved to be as a new one, if there is one.
    pub(crate) fn take(
        self,
        like: &KubernetesPrograms,
        services: ServiceRange,
    ) -> Option<(Arc<ControlPlane>, PristineState, Mirror)> {
        let fits = |plane: &ControlPlane| self.accepts_used && plane.is_like(like, services);
        let (plane, mut pristine) = {
            let mut idle = self.pool.0.lock().unwrap();
            let index = idle.iter().position(|(plane, _)| fits(plane)).unwrap_or(0);
            (index < idle.len()).then(|| idle.remove(index))?
        };
        let mirror = fits(&plane).then(|| pristine.restore(&plane))?.ok()?;
        Some((plane, pristine, mirror))
    }
}
