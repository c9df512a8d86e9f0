//! Objects that are still written in an API version which an upgrade of Kubernetes has removed.

use crate::{
    checks::{CheckId, Finding, Severity, Topic},
    history::{History, Provenance, Step},
    object::{FieldPath, Object},
    recording::{
        Role,
        probe::{Probe, RemovedApi},
    },
};

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let removed =
        step.probes.iter().filter_map(|probe| if let Probe::RemovedApi(api) = probe { Some(api) } else { None });
    removed.flat_map(|api| in_releases(step, api).into_iter().chain(in_live_objects(history, step, api))).collect()
}

/// The findings for stored releases that hold the removed API. An engine without a record renders anew, and its next
/// delivery shows whether the chart follows the cluster.
fn in_releases(step: &Step, api: &RemovedApi) -> Vec<Finding> {
    let stored = step.all_declared().filter(|(_, key, declared)| {
        step.facts().stores_manifest
            && declared.role == Role::Resource
            && (&*key.kind, declared.object.api_version()) == (&*api.kind, &*api.api_version)
    });
    let headline = "A release can no longer be upgraded or uninstalled, because it uses a removed API";
    let finding = |(release, key, declared): (&str, _, &crate::recording::Declared)| {
        let field = FieldPath::of(&["apiVersion"]);
        Finding::new(CheckId::FailedStep, Severity::Error, step, key, headline)
            .evidence(format!("The stored release {release} holds {key} as {}.", api.api_version))
            .cause(format!("{} Helm reads its own record before every command.", removal(api)))
            .for_author("Publish a chart that uses the new version while clusters still serve both.")
            .for_deployer(
                "Upgrade to a chart that uses the new version before you upgrade the cluster. If it is too late for \
                 that, rewrite the stored release with the `mapkubeapis` plugin.",
            )
            .template(Some(&declared.template))
            .field(&field)
            .about(Topic::Field(field))
    };
    stored.map(finding).collect()
}

/// The findings for objects that the user or a controller wrote in the removed API. The server converts what it holds,
/// so only the next write in the old version fails.
fn in_live_objects(history: &History, step: &Step, api: &RemovedApi) -> Vec<Finding> {
    let is_outdated = |object: &&&Object| {
        object.kind() == api.kind
            && matches!(history.provenance(object), Provenance::User | Provenance::Controller { .. })
            && object.as_any().managed_fields().any(|entry| entry.api_version() == api.api_version)
    };
    let finding = |object: &&Object| {
        let key = object.key();
        let remedy = "Change the `apiVersion` in whatever writes it, before the cluster is upgraded.";
        Finding::new(
            CheckId::FailedStep,
            Severity::Warning,
            step,
            &key,
            "An object's next write fails on a removed API",
        )
        .evidence(format!("{key} was written as {}.", api.api_version))
        .cause(removal(api))
        .for_author(remedy)
        .for_deployer(remedy)
    };
    step.before.values().filter(is_outdated).map(finding).collect()
}

/// The removal of an API as a sentence.
fn removal(RemovedApi { api_version, kind, kubernetes, successor }: &RemovedApi) -> String {
    let instead = successor.as_ref().map(|version| format!(", only as {version}")).unwrap_or_default();
    format!("Kubernetes {kubernetes} does not serve {kind} as {api_version}{instead}.")
}
