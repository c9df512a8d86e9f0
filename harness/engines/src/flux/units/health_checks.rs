//! Which of a Kustomization's `healthChecks` a trial can hold it to, when only some units run.

use driftsim_core::object::{ObjectKey, items};
use serde_json::Value;

use crate::{
    flux::{health::target_of, objects::HELM_GROUP},
    repository::StepScope,
};

/// Whether the Kustomization `unit` must meet `check`. `previous` is the scope of the step before.
pub(super) fn is_binding(check: &Value, unit: &ObjectKey, scope: &StepScope, previous: Option<&StepScope>) -> bool {
    let unit_graph = &scope.unit_graph;
    let target = target_of(check);
    let is_delivered_in = |scope: &StepScope| {
        // An object that names no namespace gets one only in the cluster.
        let is_there = |key: &ObjectKey| {
            key.namespace.is_none() || target.namespace.is_none() || key.namespace == target.namespace
        };
        scope
            .objects()
            .map(|object| object.key())
            .any(|key| key.kind == target.kind && key.name == target.name && is_there(&key))
    };
    let mut resting =
        unit_graph.units.values().filter(|definition| !scope.running.contains_key(&definition.key)).peekable();
    if is_delivered_in(scope) || (scope.is_under_test && resting.peek().is_none()) {
        return true;
    }
    if unit_graph.declared.contains_key(&target) {
        return false;
    }
    let Some(previous) = previous else { return false };
    // A unit that no longer loads may still have it.
    let is_dropped = is_delivered_in(previous) && previous.running.keys().all(|key| !scope.problems.contains_key(key));
    // An older check is met on the user's cluster, by whatever means.
    let was_checked = previous.unit_graph.units.get(unit).is_some_and(|definition| {
        items(&definition.object["spec"]["healthChecks"]).iter().any(|older| target_of(older) == target)
    });
    // What a HelmRelease renders is unknown until it runs, and so is all of a Kustomization that does not load.
    let may_be_elsewhere = resting.any(|definition| match definition.key.group == HELM_GROUP {
        true => target.namespace.is_none() || definition.namespace == target.namespace,
        false => definition.problem.is_some(),
    });
    is_dropped || !(was_checked || may_be_elsewhere)
}

#[cfg(test)]
mod tests {
    use driftsim_core::object::Object;
    use serde_json::json;

    use super::*;
    use crate::flux::units::fixture::{delivering, kustomization, object, release, scope};

    #[test]
    fn a_check_is_dropped_only_if_what_does_not_run_may_meet_it() {
        let check = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "api", "namespace": "web"});
        let checking = kustomization("web", json!({"healthChecks": [check]}));
        let careless = kustomization("web", json!({}));
        let other = kustomization("other", json!({}));
        let chart = release("chart", json!({}));
        let api = object("apps/v1", "Deployment", "api", json!({}));
        let state = |unit: &Object, own: &[&Object], resting: &Object, theirs: &[&Object]| {
            scope(&[(unit, delivering(own))], &[(resting, delivering(theirs))])
        };
        let binds = |before: StepScope, now: StepScope| is_binding(&check, &checking.key(), &now, Some(&before));
        let lacking = |resting| state(&checking, &[], resting, &[]);
        assert!(binds(state(&checking, &[&api], &chart, &[]), lacking(&chart)), "the change removes the target");
        assert!(binds(state(&careless, &[], &other, &[]), lacking(&other)), "a new check names nothing");
        assert!(!binds(state(&careless, &[], &chart, &[]), lacking(&chart)), "a chart may have it");
        assert!(!binds(lacking(&other), lacking(&other)), "the base runs with it");
        assert!(!binds(state(&checking, &[&api], &other, &[]), state(&checking, &[], &other, &[&api])), "it has moved");
    }
}
