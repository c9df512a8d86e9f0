use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_core::object::{Object, text};

use super::deletions::Deletions;
use crate::{cluster::control_plane::ControlPlane, mirror::Mirror};

/// Time for a collector that does know the kind to act.
const GRACE: Duration = Duration::from_secs(1);

/// The garbage collector looks for new CRDs every 30 s, and no flag changes that. When one of
/// their objects waits for it, this restarts the controller manager, so the collector stays the real one.
pub struct Reminder {
    plane: Arc<ControlPlane>,
    mirror: Mirror,
    /// The UIDs of the CRDs that were established at the last start.
    known: BTreeSet<String>,
    waiting_since: Option<Instant>,
}

impl Reminder {
    pub fn new(plane: Arc<ControlPlane>, mirror: Mirror) -> Self {
        Self { plane, mirror, known: BTreeSet::new(), waiting_since: None }
    }

    pub fn pass(&mut self) -> Result<()> {
        let mut new = self.mirror.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
        new.retain(|crd| crd.condition_is_true("Established") && !self.known.contains(crd.uid()));
        if new.is_empty() || !self.is_awaited(&new) {
            self.waiting_since = None;
        } else if self.waiting_since.get_or_insert_with(Instant::now).elapsed() > GRACE {
            self.known.extend(new.iter().map(|crd| crd.uid().into()));
            self.plane.restart_manager()?;
        }
        Ok(())
    }

    fn is_awaited(&self, crds: &[Object]) -> bool {
        let kinds: BTreeSet<&str> = crds.iter().map(|crd| text(&crd["spec"]["names"]["kind"])).collect();
        let objects = self.mirror.all();
        let deletions = Deletions::new(&objects);
        let involved = |object: &&Object| {
            kinds.contains(object.kind()) || object.owners().iter().any(|owner| kinds.contains(text(&owner["kind"])))
        };
        objects.iter().filter(involved).any(|object| deletions.awaits_collector(object))
    }
}
