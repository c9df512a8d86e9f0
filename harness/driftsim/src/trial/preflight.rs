//! The look at an existing cluster that comes before a trial writes anything to it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::Object,
    plan::{Plan, Source},
    stored_release::StoredRelease,
};
use driftsim_engines::helm::{Build, Folder, Helm, Renderer, Template};
use driftsim_host::programs::Program;

use super::tools::Tools;

/// How many of the things that are in the way an error names.
const MOST_NAMED: usize = 5;

/// Refuses, before anything is written, a cluster that holds one of the plan's releases or an object that its sources declare.
pub(super) fn ensure_absent(cluster: &Cluster, tools: &Tools, plan: &Plan) -> Result<()> {
    let foreign = cluster.foreign_objects();
    let ours =
        |stored: &StoredRelease| plan.namespaces.get(&stored.name).map(String::as_str) == stored.secret.namespace();
    let releases = foreign.iter().filter_map(StoredRelease::of).filter(ours);
    let releases: BTreeSet<String> = releases.map(|stored| format!("release {}", stored.name)).collect();

    let present: BTreeSet<_> = foreign.iter().map(Object::key).collect();
    let helm = Helm::new(tools.programs.get(Program::Helm, None)?, cluster)?.through(&tools.unit_loader.network()?);
    let mut builds = Vec::new();
    for delivery in plan.deliveries() {
        match &delivery.source {
            Source::Chart(source) => {
                for chart in std::iter::once(&source.chart).chain(source.other_charts.values()) {
                    let template = Template::of(&helm, delivery, tools.sources.chart(chart)?, source.values.clone());
                    builds.push(Build::Helm(Template { lookups: false, ..template }));
                }
            }
            Source::Repository(_) => {}
            Source::Manifests(dir) => {
                let manifests = tools.sources.manifests(dir)?;
                builds.push(Build::Folder(Folder::whole(&tools.programs, manifests, &delivery.unit.namespace)?));
            }
        }
    }
    let renderer = Renderer::new(cluster, Default::default())?;
    let mut objects = BTreeSet::new();
    for build in &builds {
        // A source that does not render fails in its own step, and the gateway guards against what is missed here.
        let rendered = renderer.build(build)?.unwrap_or_default();
        objects.extend(rendered.iter().map(|declared| declared.object.key()).filter(|key| present.contains(key)));
    }
    let mut held: Vec<String> = releases.into_iter().chain(objects.iter().map(ToString::to_string)).collect();
    if held.len() > MOST_NAMED {
        let more = held.split_off(MOST_NAMED).len();
        held.push(format!("and {more} more"));
    }
    ensure!(
        held.is_empty(),
        "the cluster already holds {}; nothing was changed\n  help: use a cluster without this chart and its CRDs",
        held.join(", ")
    );
    Ok(())
}
