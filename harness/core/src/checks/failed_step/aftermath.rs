//! What a failed step leaves in the cluster.

use crate::{
    checks::lifecycle::list,
    history::{History, Provenance, Step, edits},
    object::{Object, ObjectKey},
    recording::{Actor, Role, StepKind},
};

pub(super) fn describe(history: &History, step: &Step) -> Option<String> {
    let is_template = |object: &Object| {
        matches!(history.provenance(object), Provenance::Chart { release, declared }
            if Some(release) == step.release.as_deref() && declared.role == Role::Resource)
    };
    if step.kind == StepKind::Uninstall {
        let left = list(step.after.iter().filter(|(_, object)| is_template(object)).map(|(key, _)| key));
        return (!left.is_empty()).then(|| format!("It left {left} in the cluster."));
    }
    if !step.kind.delivers() {
        return None;
    }
    let written =
        |key: &ObjectKey| step.requests_to(key).any(|request| request.actor == Actor::Engine && request.succeeded());
    let (mut created, mut changed, mut deleted, mut kept) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let attempted = step.attempted();
    for (key, object) in step.after.iter().filter(|(_, object)| is_template(object)) {
        match step.before.get(key) {
            None => created.push(key),
            Some(old) if written(key) && !edits(old, object).is_empty() => changed.push(key),
            Some(_) if !attempted.is_empty() && !attempted.contains_key(key) => kept.push(key),
            Some(_) => {}
        }
    }
    deleted.extend(
        step.before
            .iter()
            .filter(|(key, old)| is_template(old) && !step.after.contains_key(key) && written(key))
            .map(|(key, _)| key),
    );
    let done: Vec<String> = [("created", &created), ("updated", &changed), ("deleted", &deleted)]
        .into_iter()
        .filter(|(_, keys)| !keys.is_empty())
        .map(|(verb, keys)| format!("{verb} {}", list(keys)))
        .collect();
    let mut told = match done[..] {
        [] => "The release's objects are as they were before the step.".to_string(),
        _ => format!("The release is half applied: the step {}.", done.join("; it ")),
    };
    if !kept.is_empty() {
        told += &format!(" It did not get to remove {}.", list(&kept));
    }
    let uninstall = history.steps[step.index..]
        .iter()
        .find(|later| later.release == step.release && later.kind == StepKind::Uninstall);
    if let Some(uninstall) = uninstall.filter(|uninstall| uninstall.succeeded()) {
        let stranded = list(kept.iter().chain(&created).filter(|key| uninstall.after.contains_key(key)));
        if !stranded.is_empty() {
            told += &format!(" Step {} then left {stranded} behind.", uninstall.name);
        }
    }
    Some(told)
}
