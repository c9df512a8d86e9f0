//! Jobs that bring a chart's CRDs up to date, and that a simulated node does not run.

use crate::{
    history::{History, Step},
    object::{Object, ObjectKey, views::PodView},
    pods::covers,
    recording::Fidelity,
};

/// A Job of the release, run on upgrades, that may create and change CRDs. One that may only patch
/// them adjusts a setting, such as a conversion Service, and brings no schema.
pub(super) fn unrun_job(history: &History, step: &Step, release: &str) -> Option<ObjectKey> {
    if history.fidelity() == Fidelity::RealPods {
        return None;
    }
    let objects: Vec<&Object> = step.declared(release)?.values().map(|declared| &declared.object).collect();
    let of_kind = |kind: &'static str| objects.iter().copied().filter(move |object| object.kind() == kind);
    let on_upgrade = |job: &&Object| job.annotation("helm.sh/hook").is_none_or(|hooks| hooks.contains("upgrade"));
    let may_apply = |job: &&Object| {
        let account = job.pod().and_then(PodView::account).unwrap_or("default");
        let roles: Vec<&str> = of_kind("ClusterRoleBinding")
            .filter(|binding| binding.as_binding().subjects().any(|subject| subject.name() == account))
            .map(|binding| binding.as_binding().role().name())
            .collect();
        let allows = |verb: &str| {
            let mut rules = of_kind("ClusterRole")
                .filter(|role| roles.contains(&role.name()))
                .flat_map(|role| role.as_role().rules());
            rules.any(|rule| covers(rule.resources(), "customresourcedefinitions") && covers(rule.verbs(), verb))
        };
        roles.contains(&"cluster-admin") || (allows("create") && (allows("update") || allows("patch")))
    };
    of_kind("Job").filter(on_upgrade).find(may_apply).map(Object::key)
}
