//! Objects that outlive the version or the release that brought them.

use super::{LeftoverReason, last_declared, services_of, source_kind, with_cost};
use crate::{
    checks::{CheckId, Finding, Severity, Topic},
    history::{History, Provenance, Step},
    object::{Object, ObjectKey},
    recording::{Actor, Declared, Role, StepKind},
};

/// An object that is still there after a step that should have removed it.
pub struct Leftover<'a, 'r> {
    pub step: &'a Step<'r>,
    pub key: &'a ObjectKey,
    pub object: &'r Object,
    pub reason: LeftoverReason,
    declared: Option<&'r Declared>,
}

impl Leftover<'_, '_> {
    /// A finding whose evidence says what stayed, and whose cause says why.
    pub fn finding(&self, history: &History, check: CheckId, severity: Severity, headline: &str) -> Finding {
        let key = self.key;
        let step = &self.step.name;
        let release = self.step.unit.as_deref().unwrap_or_default();
        let opening = match (self.step.kind, self.declared) {
            (StepKind::Uninstall, _) => format!("{key} is still there after step {step} removed release {release}."),
            (_, Some(_)) => {
                let source = source_kind(history, self.step);
                format!("{key} is still there after step {step}, although the {source} no longer declares it.")
            }
            (_, None) => format!("{key} is still there after step {step} removed the workload behind it."),
        };
        Finding::new(check, severity, self.step, key, headline)
            .evidence(opening)
            .cause(self.reason.sentence(self.step.engine_name()))
            .for_author(with_cost(history, self.step, key, self.reason.for_author()))
            .for_deployer(with_cost(history, self.step, key, &self.reason.for_deployer(self.step)))
            .template(self.declared.map(|declared| declared.template.as_str()))
            .about(Topic::Leftover)
    }
}

/// What is left after each engine step that succeeded. An object that stays is listed again for each later step.
pub fn leftovers<'a, 'r>(history: &'a History<'r>) -> Vec<Leftover<'a, 'r>> {
    let steps = history.ran().filter(|step| step.kind.is_engine_step() && step.succeeded());
    let mut found = Vec::new();
    for step in steps {
        let Some(release) = step.unit.as_deref() else { continue };
        // Without a manifest, what the release asks for is unknown; the history lists that as a flaw.
        if step.kind.delivers() && step.rendered().is_none() && step.attempted().is_empty() {
            continue;
        }
        for (key, object) in step.after.iter().filter(|(key, object)| !is_wanted_or_going(history, step, key, object)) {
            if let Some((reason, declared)) = why_left(history, step, release, key, object) {
                found.push(Leftover { step, key, object, reason, declared });
            }
        }
    }
    found
}

fn ran_tests(history: &History) -> bool {
    history.ran().any(|step| step.kind == StepKind::Test)
}

/// Whether some release still declares the object, or it or its namespace is being deleted.
fn is_wanted_or_going(history: &History, step: &Step, key: &ObjectKey, object: &Object) -> bool {
    let namespace = || step.after.get(&ObjectKey::new("", "Namespace", None, key.namespace.as_deref()?));
    let mut declarations = history.header.units.keys().filter_map(|release| step.declared(release));
    declarations.any(|objects| objects.contains_key(key))
        || object.is_terminating()
        || namespace().is_some_and(|namespace| namespace.is_terminating())
}

/// Why the step left an object behind, and the object's template if it has one. `None` if it was not the step's to
/// remove.
fn why_left<'r>(
    history: &History<'r>,
    step: &Step<'r>,
    release: &str,
    key: &ObjectKey,
    object: &Object,
) -> Option<(LeftoverReason, Option<&'r Declared>)> {
    let (owner, declared) = match history.provenance(object) {
        Provenance::Baseline => return None,
        Provenance::Kubernetes => return claim_of_removed_set(step, key).map(|set| (LeftoverReason::Claim(set), None)),
        Provenance::Controller { client } => {
            return lost_its_controller(step, key, object).then(|| (LeftoverReason::RunTime(client.into()), None));
        }
        // An engine may make the release's namespace, and none deletes it.
        Provenance::Engine if key.is("", "Namespace") => return None,
        // Helm applies `crds/` before it renders, so a chart that does not render leaves CRDs that no manifest lists.
        Provenance::Engine if key.is_crd() && came_without_manifest(history, key) => return None,
        Provenance::Engine => {
            return lost_its_controller(step, key, object).then(|| (LeftoverReason::of(step, object, None), None));
        }
        // The user's object is the chart's only once a template has adopted it.
        Provenance::User => last_declared(history, step, key)
            .filter(|(_, declared)| declared.role == Role::Resource && step.changes_to(key).next().is_none())
            .filter(|_| history.previous_delivery(step).is_some_and(|last| holds(last, object)))?,
        Provenance::Chart { release, declared } => last_declared(history, step, key).unwrap_or((release, declared)),
    };
    // A hook with a generated name is a new object each time, so only the end of the release leaves it behind.
    let generated = declared.object.name().is_empty() && step.kind != StepKind::Uninstall;
    // What a delivery has only just made is wanted, even if the engine rendered it otherwise than we did.
    let new = step.kind.delivers() && !step.before.contains_key(key);
    // What `helm test` leaves is there only for those who run it.
    if owner != release || generated || new || declared.is_hook_only_of("test") && ran_tests(history) {
        return None;
    }
    match LeftoverReason::of(step, object, Some(declared)) {
        LeftoverReason::NotPruned if follows_a_failure(history, step, key) => None,
        LeftoverReason::NotPruned if predates_engine(history, step, key) => {
            Some((LeftoverReason::NotTakenOver, Some(declared)))
        }
        reason => Some((reason, Some(declared))),
    }
}

/// Whether the step's engine came with a move of the platform, and has never written the object.
fn predates_engine(history: &History, step: &Step, key: &ObjectKey) -> bool {
    let earlier = &history.steps[..=step.index];
    let moved = earlier.iter().find(|other| other.kind == StepKind::Platform && other.engine != step.engine);
    let wrote = |later: &Step| later.requests_to(key).any(|request| request.actor == Actor::Engine);
    moved.is_some_and(|moved| moved.before.contains_key(key) && !earlier[moved.index..].iter().any(wrote))
}

/// Whether the object appeared during a failed delivery of which no manifest is known.
fn came_without_manifest(history: &History, key: &ObjectKey) -> bool {
    let mut failed = history.ran().filter(|step| step.kind.delivers() && !step.succeeded());
    failed.any(|step| step.attempted().is_empty() && !step.before.contains_key(key) && step.after.contains_key(key))
}

/// Whether this very object, by its UID, was there after the step.
fn holds(step: &Step, object: &Object) -> bool {
    step.after.get(&object.key()).is_some_and(|held| held.uid() == object.uid())
}

/// Whether a failed delivery was about to add or drop `key`. Helm then loses track of it, and that step's finding says
/// so.
fn follows_a_failure(history: &History, step: &Step, key: &ObjectKey) -> bool {
    let mut failed = history.steps[..step.index]
        .iter()
        .filter(|earlier| earlier.unit == step.unit && earlier.outcome.failure().is_some());
    failed.any(|failed| {
        let declared = failed.declares(key);
        failed.kind.delivers() && declared != failed.attempted().contains_key(key)
    })
}

/// Whether the step took away what an object without a template lives on: the Service behind it, or the last release.
fn lost_its_controller(step: &Step, key: &ObjectKey, object: &Object) -> bool {
    let nothing_installed = step.kind == StepKind::Uninstall && step.all_declared().next().is_none();
    if key.is_webhook_configuration() || key.is_api_service() {
        let removed = |service: &ObjectKey| step.before.contains_key(service) && !step.after.contains_key(service);
        return nothing_installed || services_of(object).iter().any(removed);
    }
    // An owned object goes with its owner, which is either wanted or a finding of its own.
    nothing_installed && object.as_any().owners().all(|owner| owner.kind() == "Namespace")
}

/// The StatefulSet that the step removed and that Kubernetes had made the claim `key` for.
fn claim_of_removed_set(step: &Step, key: &ObjectKey) -> Option<ObjectKey> {
    if !key.is("", "PersistentVolumeClaim") {
        return None;
    }
    let (stem, _ordinal) = key.name.rsplit_once('-')?;
    let mut removed = step.before.iter().filter(|(set, _)| {
        set.is("apps", "StatefulSet") && set.namespace == key.namespace && !step.after.contains_key(set)
    });
    let found = removed.find(|(set, object)| {
        let mut claims = object.as_workload().claim_templates();
        claims.any(|claim| stem == format!("{}-{}", claim.name(), set.name))
    });
    found.map(|(set, _)| set.clone())
}
