//! Whether a cluster is as good as new after an uninstall. If so, the fresh install needs no cluster of its own.

use driftsim_core::{plan::Plan, recording::StepKind};
use driftsim_host::sources::{Chart, Sources};

/// Words of anything that may outlive its release, or that asks what has. One too many only costs a cluster.
const WORDS: [&str; 11] = [
    "argocd.argoproj.io/",
    "CustomResourceDefinition",
    "finalizers",
    "helm.sh/hook",
    "Job",
    "kind: Namespace",
    "lookup",
    "PersistentVolume",
    "resource-policy",
    "StatefulSet",
    "toolkit.fluxcd.io/",
];

/// Whether the plan's uninstall may leave something behind that a later install would meet.
pub(super) fn are_possible(sources: &Sources, plan: &Plan) -> bool {
    plan.namespaces.len() > 1
        || plan.steps.iter().any(|step| step.kind == StepKind::Apply)
        || plan
            .deliveries()
            .filter_map(|delivery| delivery.source.values())
            .any(|values| has_word(&values.tree().to_string()))
        || plan.charts.keys().any(|chart| sources.chart(chart).map_or(true, |chart| may_leave_objects(&chart)))
}

fn may_leave_objects(chart: &Chart) -> bool {
    chart.files().any(|(path, bytes)| {
        path.iter().any(|part| part == "crds")
            || path.extension().is_some_and(|ending| ending == "tgz")
            || str::from_utf8(bytes).map_or(true, has_word)
    })
}

fn has_word(text: &str) -> bool {
    WORDS.iter().any(|word| text.contains(word))
}
