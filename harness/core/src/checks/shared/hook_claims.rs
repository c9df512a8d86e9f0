//! Claims that are hooks, under an engine that waits for them to be bound.

use crate::{
    history::Step,
    object::{Object, ObjectKey},
    pods::inputs,
    recording::{Declared, Role},
};

/// The step's claims that the engine must see bound before it applies their only users, each with the first of those.
/// Helm waits only for hooks that are Jobs or pods, while Argo CD waits for the health of any.
pub fn hook_claims<'a, 'r>(step: &'a Step<'r>) -> impl Iterator<Item = (&'r Declared, &'a ObjectKey)> {
    let is_early = |object: &Object| match object.annotation("argocd.argoproj.io/hook") {
        Some(phases) => phases.contains("PreSync"),
        None => object
            .annotation("helm.sh/hook")
            .is_some_and(|events| events.contains("pre-install") || events.contains("pre-upgrade")),
    };
    let claims = step.attempted().iter().filter(move |(key, claim)| {
        !step.facts().stores_manifest
            && key.is("", "PersistentVolumeClaim")
            && claim.role == Role::Hook
            && is_early(&claim.object)
    });
    claims.filter_map(move |(key, claim)| {
        let mounts = |own: &Declared| inputs(&own.object).iter().any(|input| input.object == *key);
        let users = Vec::from_iter(step.attempted().iter().filter(|(_, own)| mounts(own)));
        let (first, _) =
            users.first().filter(|_| users.iter().all(|(_, own)| own.role != Role::Hook || !is_early(&own.object)))?;
        Some((*claim, *first))
    })
}

/// Those of the [`hook_claims`] that were still unbound when the step gave up.
pub fn awaited_hook_claims<'a, 'r>(step: &'a Step<'r>) -> impl Iterator<Item = (&'r Declared, &'a ObjectKey)> {
    let is_pending =
        |claim: &Declared| step.after.get(&claim.object.key()).is_some_and(|live| live.as_claim().phase() == "Pending");
    hook_claims(step).filter(move |(claim, _)| !step.succeeded() && is_pending(claim))
}
