//! Brings about the state that a change starts from, as the plan's [`Baseline`] describes it.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_cluster::{Cluster, api::Write};
use driftsim_core::{
    object::{Object, ObjectKey},
    plan::{Baseline, Cell, Delivery, Plan, Unit},
    recording::{Actor, Declared},
    scenario::ClusterKind,
};
use driftsim_engines::helm::{Build, Template};
use serde_json::json;

use super::{preflight, session::Session, testbed::Testbed, tools::Tools};

/// Readies a cluster before an engine starts on it. Unless it is a copy, it holds nothing of the releases but their
/// namespaces.
pub(super) fn prepare_cluster(cluster: &Cluster, tools: &Tools, plan: &Plan, cell: &Cell) -> Result<()> {
    if cell.cluster == ClusterKind::Existing {
        preflight::ensure_absent(cluster, tools, plan)?;
    }
    create_namespaces(cluster, plan)
}

/// Takes the prepared cluster to the plan's baseline, and records how it got there.
pub(super) fn establish(session: &mut Session, plan: &Plan, progress: &dyn Fn(&str)) -> Result<()> {
    for delivery in plan.deliveries().filter(|delivery| delivery.copied) {
        follow_substitutes(&mut session.testbed, delivery)?;
    }
    session.testbed.record_preexisting()?;
    match plan.baseline() {
        Baseline::Empty => Ok(()),
        Baseline::Installed { steps } => session.run(&plan.steps[..steps], progress),
    }
}

/// Brings what a copied release has built from its secrets, such as checksums, in line with their substitutes.
fn follow_substitutes(testbed: &mut Testbed, delivery: &Delivery) -> Result<()> {
    let Some(copy) = testbed.context.plan.copy.clone().filter(|_| delivery.source.as_chart().is_some()) else {
        return Ok(());
    };
    let Unit { name, namespace, .. } = &delivery.unit;
    let units = testbed.engine.prepare(delivery)?;
    let renderer = testbed.renderer()?;
    let release = copy.release(name, namespace)?;
    let stored = renderer.parse(&release.text()?, namespace).unwrap_or_default();
    let derived = |rendered: &[Declared]| {
        let live = |object: &Object| testbed.cluster().mirror().get(&object.key());
        copy.substitutes.derived_in(&stored, rendered, live)
    };
    for template in units.iter().flat_map(|unit| Build::templates(unit.builds.as_deref().unwrap_or_default())) {
        // Further renderings only tell which of the differences are random.
        if derived(&renderer.render(&template)?.unwrap_or_default()).is_empty() {
            continue;
        }
        let mut rendered = renderer.render_twice(&template)?.unwrap_or_default();
        if release.revision == 1 {
            // An install draws a password anew for its checksum, so the first upgrade that looks it up changes that.
            let install = Template { lookups: false, is_upgrade: false, ..template };
            for drawn in renderer.render_twice(&install)?.unwrap_or_default() {
                let same = rendered.iter_mut().find(|own| own.object.key() == drawn.object.key());
                if let Some(own) = same.filter(|own| own.object.kind() != "Secret") {
                    own.unstable.extend(drawn.unstable);
                }
            }
        }
        testbed.cluster().rewrite(&derived(&rendered))?;
    }
    Ok(())
}

/// Creates each release's namespace with Helm's marks of ownership, so that a chart that ships its own can adopt it.
fn create_namespaces(cluster: &Cluster, plan: &Plan) -> Result<()> {
    for (release, namespace) in &plan.namespaces {
        // A copied policy could refuse even the attempt.
        if cluster.copy_origin().is_some()
            && cluster.mirror().get(&ObjectKey::new("", "Namespace", None, namespace)).is_some()
        {
            continue;
        }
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
