//! The harm that a route's own steps do or hide, which the checks excuse because the user took them.

use std::collections::BTreeSet;

use driftsim_core::{
    checks::{CheckId, Severity},
    config::NoteStep,
    history::{History, State},
    judge::Reported,
    object::{Object, ObjectKey, items, missing_from},
    recording::StepRole,
};

use super::{
    markup::code,
    route::{CandidateKind, FixRoute},
};

/// How many of the steps before the upgrade are judged as part of it. Those of the config are the user's own choice. A
/// migration is meant to take a version away, and is offered only where no field is lost.
pub fn suspects(route: &FixRoute) -> usize {
    let steps = route
        .candidates
        .iter()
        .filter(|candidate| candidate.kind != CandidateKind::Migration)
        .flat_map(|candidate| &candidate.steps);
    steps.filter(|step| !step.shapes_upgrade()).count()
}

/// Whether a finding rules a route out. `history` has the route's steps within its upgrade.
/// The other checks would only object to the steps themselves.
pub fn is_harm(history: &History, found: &Reported) -> bool {
    use CheckId::{BreakingCrd, BrokenReference, DataLoss, Downtime, StuckDeletion, UnreachableWebhook};
    let mut all = [&found.finding]
        .into_iter()
        .chain(&found.related)
        .filter(|finding| history.steps[finding.step_index].role == StepRole::Change);
    let harms = all.any(|finding| match finding.check {
        // A trial has few of the user's objects and none of the files, so a warning is reason enough. One on a Secret
        // is about a certificate that was renewed.
        DataLoss => {
            finding.severity == Severity::Error
                || (finding.severity == Severity::Warning && finding.object.kind != "Secret")
        }
        BreakingCrd | BrokenReference | Downtime | StuckDeletion | UnreachableWebhook => {
            finding.severity == Severity::Error
        }
        _ => false,
    });
    harms && found.accepted.is_none()
}

/// The harm that no check looks for, each as a clause. `history` has the route's steps within its upgrade.
pub fn objections(history: &History, route: &FixRoute) -> Vec<String> {
    let step = |role: StepRole| history.ran().find(|step| step.role == role && step.succeeded());
    let Some((upgrade, repeat)) = step(StepRole::Change).zip(step(StepRole::Repeat)) else { return Vec::new() };
    let first = history.ran().find(|step| step.role == StepRole::Hop).unwrap_or(upgrade);
    let mut objections = compare(&first.before, &repeat.after, route);
    let new = upgrade.attempted();
    for candidate in route.candidates.iter().filter(|candidate| !candidate.restores.is_empty()) {
        let mut fields = candidate.restores.iter();
        if fields
            .all(|(key, field, wrong)| new.get(key).and_then(|declared| field.get(&declared.object)) == wrong.as_ref())
        {
            let (key, field, _) = &candidate.restores[0];
            objections.push(format!("the moved value does not reach {} of {}", code(field), code(key)));
        }
    }
    objections
}

/// What the route has left worse between two states of the cluster, each as a clause.
fn compare(before: &State, after: &State, route: &FixRoute) -> Vec<String> {
    let mut objections = Vec::new();
    let steps = || route.candidates.iter().flat_map(|candidate| &candidate.steps);
    let was_mounted = mounted(before);
    let is_mounted = mounted(after);
    for (key, old) in before.iter().filter(|(_, old)| !old.is_terminating()) {
        let now = after.get(key).filter(|now| now.uid() == old.uid() && !now.is_terminating());
        let is_claim = key.is("", "PersistentVolumeClaim") && old.owners().iter().all(|owner| owner["kind"] != "Pod");
        let is_adopted = steps().any(|step| matches!(step, NoteStep::Adopt(pattern) if pattern.matches(key)));
        let is_new_claim = |own: &ObjectKey| !before.contains_key(own);
        let fate = match now {
            Some(_) if is_claim && was_mounted.contains(key) && !is_mounted.contains(key) => (route.keeps(key)
                || is_mounted.iter().any(is_new_claim))
            .then_some("is kept, but no pod mounts its data"),
            Some(now) if is_adopted && key.is("", "Secret") && !missing_from(&old["data"], &now["data"]).is_empty() => {
                Some("is overwritten")
            }
            Some(now) if is_derived(old) && now.owners().is_empty() => Some("is left without an owner"),
            _ => None,
        };
        objections.extend(fate.map(|fate| format!("{} {fate}", code(key))));
    }
    objections
}

/// Whether a controller has made the object for a workload.
fn is_derived(object: &Object) -> bool {
    ["Pod", "ReplicaSet"].contains(&object.kind()) && !object.owners().is_empty()
}

/// The claims that running pods mount.
fn mounted(state: &State) -> BTreeSet<ObjectKey> {
    let pods = state
        .values()
        .filter(|pod| pod.kind() == "Pod" && pod["status"]["phase"] == "Running" && !pod.is_terminating());
    let claims = pods.flat_map(|pod| {
        let names = items(&pod["spec"]["volumes"])
            .iter()
            .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
        names.map(|name| ObjectKey::new("", "PersistentVolumeClaim", pod.namespace(), name))
    });
    claims.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::workflows::fix::route::Candidate;

    fn object(kind: &str, name: &str, mut rest: Value) -> Object {
        driftsim_core::values::merge(&mut rest, &json!({"kind": kind, "metadata": {"name": name, "uid": name}}));
        rest.into()
    }

    fn pod(claim: &str) -> Object {
        let volumes = json!([{"persistentVolumeClaim": {"claimName": claim}}]);
        object("Pod", &format!("on-{claim}"), json!({"spec": {"volumes": volumes}, "status": {"phase": "Running"}}))
    }

    fn objections(before: &[&Object], after: &[&Object], step: NoteStep) -> Vec<String> {
        let before = State::from_iter(before.iter().map(|object| (object.key(), *object)));
        let after = State::from_iter(after.iter().map(|object| (object.key(), *object)));
        compare(&before, &after, &FixRoute::default().with(&[Candidate::new(CandidateKind::Keep, "", [step])]))
    }

    #[test]
    fn a_kept_claim_must_still_be_mounted() {
        let claim = object("PersistentVolumeClaim", "old", json!({}));
        let with = |after: &Object| {
            objections(&[&claim, &pod("old")], &[&claim, after], NoteStep::Keep((&claim.key()).into()))
        };
        assert_eq!(with(&pod("new")), ["`PersistentVolumeClaim/old` is kept, but no pod mounts its data"]);
        assert_eq!(with(&pod("old")), [""; 0]);
    }

    #[test]
    fn an_adopted_secret_must_keep_its_values() {
        let secret = |data| object("Secret", "login", json!({"data": data}));
        let old = secret(json!({"password": "a"}));
        let with = |data| objections(&[&old], &[&secret(data)], NoteStep::Adopt((&old.key()).into()));
        assert_eq!(with(json!({"password": "b"})), ["`Secret/login` is overwritten"]);
        assert_eq!(with(json!({"password": "a", "user": "c"})), [""; 0]);
    }

    #[test]
    fn orphans_must_find_a_new_owner_or_go() {
        let owned = object("ReplicaSet", "web-1", json!({"metadata": {"ownerReferences": [{"kind": "Deployment"}]}}));
        let with = |after: &[&Object]| objections(&[&owned], after, NoteStep::ApplyCrds);
        assert_eq!(with(&[&object("ReplicaSet", "web-1", json!({}))]), ["`ReplicaSet/web-1` is left without an owner"]);
        assert_eq!([with(&[&owned]), with(&[])].concat(), [""; 0]);
    }
}
