//! Brings about the state that a change starts from, as the plan's [`Baseline`] describes it.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_cluster::{Cluster, api::Write};
use driftsim_core::{
    plan::{Baseline, Cell, Plan},
    recording::Actor,
    scenario::ClusterKind,
};
use serde_json::json;

use super::{preflight, session::Session, tools::Tools};

/// Readies a cluster before an engine starts on it. Every baseline begins with a cluster that holds nothing of the releases
/// but their namespaces.
pub(super) fn prepare_cluster(cluster: &Cluster, tools: &Tools, plan: &Plan, cell: &Cell) -> Result<()> {
    if cell.cluster == ClusterKind::Existing {
        preflight::ensure_absent(cluster, tools, plan)?;
    }
    create_namespaces(cluster, plan)
}

/// Takes the prepared cluster to the plan's baseline, and records how it got there.
pub(super) fn establish(session: &mut Session, plan: &Plan, progress: &dyn Fn(&str)) -> Result<()> {
    session.testbed.record_preexisting()?;
    match plan.baseline() {
        Baseline::Empty => Ok(()),
        Baseline::Installed { steps } => session.run(&plan.steps[..steps], progress),
    }
}

/// Creates each release's namespace with Helm's marks of ownership, so that a chart that ships its own can adopt it.
fn create_namespaces(cluster: &Cluster, plan: &Plan) -> Result<()> {
    for (release, namespace) in &plan.namespaces {
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": namespace,
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": namespace},
        }});
        match cluster.api(Actor::Harness).create(&object, Write::by("driftsim"))? {
            Err(refusal) if refusal.code != 409 => return Err(refusal.into()),
            _ => {}
        }
    }
    let namespaces: BTreeSet<&str> = plan.namespaces.values().map(String::as_str).chain(["default"]).collect();
    namespaces.into_iter().try_for_each(|namespace| cluster.introduce_companions(namespace))
}
