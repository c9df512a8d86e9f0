//! Gathers what every part of the simulated nodes has to do, and does it.

use anyhow::Result;
use driftsim_core::recording::Fidelity;
use k8s_openapi::api::core::v1::Pod;

use super::{
    action::{NodeAction, NodeOperation},
    admission, finalizers, load_balancer, outage,
    pass::{NodePass, PodStep},
    pod::next_step,
    volumes,
};
use crate::{mirror::Snapshot, objects::PodExt, simulation::Simulation};

/// Returns all that the nodes have yet to do. Where pods run, that is only outages, a missing load balancer and the
/// finalizers of stand-ins.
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
        Fidelity::RealPods => all.filter_map(|pod| outage::action(simulation, objects, &pod)).collect(),
    };
    if simulation.is_private {
        actions.extend(load_balancer::actions(objects).chain(finalizers::actions(simulation, objects)));
    }
    actions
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
