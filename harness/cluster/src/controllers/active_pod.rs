//! Tells whether a scenario's controller is running, and in which pod.

use anyhow::Result;
use driftsim_core::{object::Object, recording::Actor, scenario::controller::Controller};

use crate::{Cluster, pods_of};

/// Where a controller is running: its workload, and the newest ready pod of that.
pub struct ActivePod {
    pub workload: Object,
    pub pod: Object,
}

impl ActivePod {
    /// Finds the controller's pod. Pods that outlive their workload by a moment do not count, since the machine's load
    /// would otherwise decide whether they got to act in that moment.
    pub fn of(cluster: &Cluster, controller: &Controller) -> Option<Self> {
        let mirror = cluster.mirror();
        let mut workloads = mirror.matching(&controller.workload).into_iter().filter(|found| !found.is_terminating());
        workloads.find_map(|workload| {
            let pods = pods_of(&mirror.snapshot(), &workload).into_iter().map(|pod| pod.object);
            let serving = pods.filter(|pod| pod.is_ready_pod() && controller.runs_in(pod));
            Some(Self { pod: serving.max_by_key(Object::resource_version)?, workload })
        })
    }

    /// Whether the workload still exists. This asks the server, because the mirror may show an object's deletion before
    /// the workload's, which came first.
    pub fn is_current(&self, cluster: &Cluster) -> Result<bool> {
        let live = cluster.api(Actor::Harness).get(&self.workload.key())?;
        Ok(live.is_some_and(|workload| workload.uid() == self.workload.uid() && !workload.is_terminating()))
    }
}

/// Says that a controller never had a ready pod, which makes the trial inconclusive.
pub fn never_ran(controller: &Controller) -> String {
    let image = controller.image.as_ref().map(|image| format!(" with image {image}")).unwrap_or_default();
    format!("a controller never ran: {} never had a ready pod{image}", controller.workload)
}
