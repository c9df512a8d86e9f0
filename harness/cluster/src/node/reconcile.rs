//! Gathers what every part of the simulated nodes has to do, and does it.

use anyhow::Result;
use driftsim_core::recording::Fidelity;
use k8s_openapi::api::core::v1::Pod;

use super::{
    action::{NodeAction, NodeOperation},
    admission, finalizers, load_balancer, made_up, one_node, outage,
    pass::{NodePass, PodStep},
    pod::next_step,
    unrun, volumes,
};
use crate::{
    mirror::{Snapshot, Typed},
    objects::PodExt,
    pods::read_log,
    simulation::Simulation,
};

/// Returns all that the nodes have yet to do. On an existing cluster, that is only outages.
pub fn actions(simulation: &Simulation, objects: &Snapshot) -> Vec<NodeAction> {
    let all = objects.list::<Pod>();
    let pass = NodePass::new(simulation, objects);
    let mut actions: Vec<NodeAction> = match simulation.fidelity {
        Fidelity::SimulatedPods => {
            let of_pods = all.filter_map(|pod| match next_step(&pass, &pod)? {
                PodStep::Act(action) => Some(action),
                PodStep::Stuck(..) => None,
            });
            of_pods.chain(admission::actions(&pass)).chain(volumes::actions(&pass)).collect()
        }
        Fidelity::RealPods if simulation.is_private => {
            let of_pods = all.filter_map(|pod| action_on_kind(&pass, &pod));
            of_pods.chain(admission::actions(&pass)).chain(one_node::classes(&pass)).collect()
        }
        Fidelity::RealPods => all.filter_map(|pod| outage::action(simulation, objects, &pod)).collect(),
    };
    if simulation.is_private {
        actions.extend(load_balancer::actions(objects).chain(finalizers::actions(simulation, objects)));
    }
    actions
}

/// Returns the next write for a pod on kind: an outage, or a stand-in for what it lacks or for the pod itself.
fn action_on_kind(pass: &NodePass, pod: &Typed<Pod>) -> Option<NodeAction> {
    if unrun::is_unrun(pass, &pod.object) {
        return unrun::action(pass, pod);
    }
    let stand_in = || {
        let node = || admission::labelled_node(pass, &pod.object).filter(|_| !pod.is_scheduled());
        made_up::action(pass, &pod.object).or_else(node).or_else(|| one_node::placement(pass, pod))
    };
    let is_pending = pod.phase() == "Pending" && !pod.object.is_terminating();
    outage::action(pass.simulation, pass.objects, pod).or_else(|| is_pending.then(stand_in)?)
}

/// Performs every action that is due, once.
pub fn reconcile(simulation: &Simulation) -> Result<()> {
    let objects = simulation.mirror.snapshot();
    if simulation.fidelity == Fidelity::RealPods {
        let pass = NodePass::new(simulation, &objects);
        let started = objects.list::<Pod>().filter(|pod| matches!(pod.phase(), "Running" | "Succeeded"));
        for pod in started {
            simulation.needs().note_start(pass.workload_of(&pod.object));
        }
        let log_of = |pod: &Typed<Pod>, container: &str, previous| {
            let read = |previous| read_log(&simulation.api, &pod.object, container, previous);
            // The kubelet may have restarted the container since the status was written.
            read(previous).filter(|log| !log.is_empty()).or_else(|| read(!previous)).unwrap_or_default()
        };
        simulation.containers.observe(&simulation.clock, &objects, &log_of);
        if simulation.is_kind() {
            unrun::give_up(&pass)?;
        }
    }
    for action in actions(simulation, &objects).iter().filter(|action| simulation.recent_writes.is_due(&action.object))
    {
        if simulation.fidelity == Fidelity::RealPods && matches!(action.operation, NodeOperation::Status(_)) {
            simulation
                .disclose("load balancer", "LoadBalancer Services and Ingresses get an address that leads nowhere");
        }
        action.perform(simulation)?;
    }
    Ok(())
}
