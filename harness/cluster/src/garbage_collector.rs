//! Makes Kubernetes' garbage collector see new CRDs without its usual delay.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_core::object::{Object, text};
use driftsim_host::clock::Wait;
use serde_json::json;

use crate::{control_plane::ControlPlane, settle::Deletions, simulation::Simulation, unchanged::Unchanged};

/// The time between two looks. A look takes in every object, and a large chart changes thousands in a row.
const LOOK: Duration = Duration::from_millis(200);

/// Restarts the controller manager when an object of a new CRD waits for the garbage collector. The collector looks for
/// new CRDs every 30 s, and no flag changes that. With a restart, the collector stays the real one.
pub struct CollectorResync {
    /// The local control plane. The controller manager of another kind of cluster is not driftsim's to restart.
    plane: Option<Arc<ControlPlane>>,
    simulation: Arc<Simulation>,
    /// The UIDs of the CRDs that were established at the controller manager's last start.
    known: BTreeSet<String>,
    /// Whether any object waits for the collector.
    is_needed: Unchanged<bool>,
    looked: Instant,
}

impl CollectorResync {
    pub fn new(plane: Option<Arc<ControlPlane>>, simulation: Arc<Simulation>) -> Self {
        let is_needed = Unchanged::new(&simulation.clock);
        Self { plane, simulation, known: BTreeSet::new(), is_needed, looked: Instant::now() }
    }

    /// Looks at the cluster once, and helps the collector if objects have waited for it too long.
    pub fn pass(&mut self) -> Result<()> {
        if self.looked.elapsed() < LOOK {
            return Ok(());
        }
        self.looked = Instant::now();
        let objects = self.simulation.mirror.snapshot();
        let deletions = Deletions::new(&objects, self.simulation.mirror.deleted());
        let is_new = |crd: &&Object| {
            crd.kind() == "CustomResourceDefinition"
                && crd.condition_is_true("Established")
                && !self.known.contains(crd.uid())
        };
        let new: Vec<&Object> = objects.all().filter(is_new).collect();
        let kinds: BTreeSet<&str> = new.iter().map(|crd| text(&crd["spec"]["names"]["kind"])).collect();
        let involved = |object: &&Object| {
            kinds.contains(object.kind()) || object.owners().iter().any(|owner| kinds.contains(text(&owner["kind"])))
        };
        let awaited = objects.all().filter(involved).any(|object| deletions.awaits_collector(object));
        let stranded: Vec<&Object> = objects.all().filter(|object| deletions.is_stranded(object)).collect();
        let is_needed = awaited || !stranded.is_empty();
        let waited = self.is_needed.observe(is_needed);
        if is_needed && waited > self.simulation.clock.duration(Wait::GarbageCollector) {
            self.is_needed.observe(false);
            for object in stranded {
                self.collect(object)?;
            }
            if let Some(plane) = self.plane.as_ref().filter(|_| awaited) {
                self.known.extend(new.iter().map(|crd| crd.uid().into()));
                plane.restart_manager()?;
            }
        }
        Ok(())
    }

    /// Deletes an object whose owners went with their CRD. The collector can no longer learn of a CRD that is gone, but
    /// on an older cluster it would have known it.
    fn collect(&self, object: &Object) -> Result<()> {
        let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": object.uid()}});
        if self.simulation.api.delete_with(object, &options)?.is_ok() {
            self.simulation.disclose("garbage collector", "deletes the dependents of objects that went with a new CRD");
        }
        Ok(())
    }
}
