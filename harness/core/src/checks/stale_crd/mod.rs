//! The check `stale-crd`: CRDs in the cluster that are not those which the installed version ships.

mod canonical;
#[cfg(test)]
mod tests;
mod updater;

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    checks::{
        Check, CheckId, Finding, Judgement, Severity, Topic,
        shared::{advice, deliveries, list, source},
    },
    history::{History, Step},
    object::{FieldChange, FieldPath, Object, ObjectKey, diff, missing_from},
    recording::{Actor, Declared, Role, StepKind},
};

pub(super) const CHECK: Check = Check {
    summary: "A CRD in the cluster that differs from the one the installed version ships",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    let mut reported = BTreeMap::new();
    for (step, release) in deliveries(history).filter(|(step, _)| step.succeeded() && !step.unchanged) {
        for (key, shipped) in step.declared(release).into_iter().flatten().filter(|(key, _)| key.is_crd()) {
            let managed_elsewhere = shipped.role == Role::CrdFolder
                && (step.all_declared())
                    .any(|(other, own, declared)| other != release && own == key && declared.role == Role::Resource);
            let Some(Staleness { severity, state, places }) =
                staleness(history, step, key, shipped).filter(|_| !managed_elsewhere)
            else {
                reported.remove(key);
                continue;
            };
            if let Some(job) = updater::unrun_job(history, step, release).filter(|_| shipped.role == Role::CrdFolder) {
                judgement.not_checked.push(format!("whether {job} brings {key} up to date: the Job's pod did not run"));
                continue;
            }
            let told = (severity, step.runs_past_release);
            let told_before = reported.insert(key, told);
            if told_before != Some(told) {
                let finding = finding(step, shipped, severity, headline(step, key, severity), &state);
                judgement.findings.push(finding.faults(places.iter().map(|place| (key, place))));
            }
        }
    }
}

/// How a live CRD falls short of the one that is shipped.
struct Staleness {
    severity: Severity,
    /// The end of a sentence about the CRD.
    state: String,
    /// Where the two definitions differ in substance.
    places: Vec<FieldPath>,
}

/// How the live CRD falls short of `shipped` after the step, if it does.
fn staleness(history: &History, step: &Step, key: &ObjectKey, shipped: &Declared) -> Option<Staleness> {
    let Some(live) = step.after.get(key) else {
        let deleter = history.steps[..=step.index].iter().rev().find_map(|step| step.deleter(key));
        let is_expected = shipped.role == Role::Hook || deleter.is_some_and(|request| request.actor == Actor::User);
        return (!is_expected).then(|| Staleness {
            severity: Severity::Error,
            state: "is not in the cluster.".into(),
            places: Vec::new(),
        });
    };
    // What the engine has just created is the server's own reading of the chart.
    if !step.before.contains_key(key) {
        return None;
    }
    let edited = edited_outside(history, step, key);
    let differences = |prose| {
        let mut changes = diff(&canonical::spec(&shipped.object, prose), &canonical::spec(live, prose));
        changes.retain(|change| !edited.iter().any(|path| change.path.starts_with(path)));
        changes
    };
    let substantial = differences(false);
    if !substantial.is_empty() {
        // With another default or format no field is lost, and only the program can tell whether it minds.
        let is_mild = substantial
            .iter()
            .all(|change| change.path.last_key().is_some_and(|key| ["default", "format"].contains(&key)));
        return Some(Staleness {
            severity: if is_mild { Severity::Warning } else { Severity::Error },
            state: describe(&substantial),
            places: substantial.into_iter().map(|change| change.path).collect(),
        });
    }
    let what = if !differences(true).is_empty() {
        "descriptions"
    } else {
        (shipped.role == Role::CrdFolder && metadata_differs(&shipped.object, live))
            .then_some("labels or annotations")?
    };
    let state = format!("differs from the one in the cluster, though only in its {what}.");
    Some(Staleness { severity: Severity::Note, state, places: Vec::new() })
}

/// The places in the canonical spec that the user or a controller changed.
fn edited_outside(history: &History, step: &Step, key: &ObjectKey) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    for step in &history.steps[..=step.index] {
        let by = |actor| step.requests_to(key).any(|request| request.actor == actor && request.succeeded());
        if !by(Actor::User) && !by(Actor::Controller) {
            continue;
        }
        // In the engine's own step, the first change is the engine's.
        for change in step.changes_to(key).skip(by(Actor::Engine).into()) {
            let Some(old) = change.previous else { continue };
            let changes = diff(&canonical::spec(old, true), &canonical::spec(change.object, true));
            paths.extend(changes.into_iter().map(|change| change.path));
        }
    }
    paths
}

/// Whether the live CRD lacks a label or annotation of the shipped one, or has another value for it.
fn metadata_differs(shipped: &Object, live: &Object) -> bool {
    let shipped = shipped.as_any();
    let live = live.as_any();
    !missing_from(shipped.labels(), live.labels()).is_empty()
        || !missing_from(shipped.annotations(), live.annotations()).is_empty()
}

/// The differences between the shipped and the live CRD, as the end of a sentence about the shipped one.
fn describe(changes: &[FieldChange]) -> String {
    let whole =
        |change: &FieldChange| change.old.as_ref().or(change.new.as_ref()).is_some_and(canonical::is_named_item);
    let places = |wanted: &dyn Fn(&FieldChange) -> bool| {
        let places: BTreeSet<String> =
            changes.iter().filter(|change| wanted(change)).map(|change| canonical::describe(&change.path)).collect();
        list(places)
    };
    let lacking = places(&|change| whole(change) && change.new.is_none());
    let clauses = [
        ("lacks", lacking),
        ("still has", places(&|change| whole(change) && change.old.is_none())),
        ("differs in", places(&|change| !whole(change))),
    ];
    let clauses: Vec<String> = clauses
        .iter()
        .filter(|(_, places)| !places.is_empty())
        .map(|(verb, places)| format!("{verb} {places}"))
        .collect();
    format!("is not the one in the cluster, which {}.", clauses.join("; it "))
}

fn headline(step: &Step, key: &ObjectKey, severity: Severity) -> &'static str {
    match severity {
        _ if !step.after.contains_key(key) => "A CRD is not installed, so no object of its kind can be made",
        Severity::Note => "CRDs are out of date only in descriptions, labels or annotations",
        Severity::Warning => "CRDs keep the defaults or formats of another version",
        Severity::Error if step.kind == StepKind::Rollback => {
            "CRDs stay at the newer version, which the old one was not made for"
        }
        Severity::Error => "CRDs stay at the old version, so new fields are dropped or refused",
    }
}

fn finding(step: &Step, shipped: &Declared, severity: Severity, headline: &str, state: &str) -> Finding {
    let key = shipped.object.key();
    let engine = step.engine_name();
    let (cause, for_author, for_deployer) = if shipped.role == Role::CrdFolder {
        (
            format!("The definition is in `crds/`, which {engine} did not apply."),
            "Ship the CRDs as templates with `helm.sh/resource-policy: keep`, or say in the upgrade notes to \
             apply them first.",
            advice::apply_crds(step),
        )
    } else {
        (
            format!("{engine} did not apply the definition, and reported success all the same."),
            "Look for an annotation on the CRD that makes the engine skip it.",
            "Update the CRD in place with `kubectl apply --server-side`, and look for a setting that skips it or \
             ignores its differences.",
        )
    };
    Finding::new(CheckId::StaleCrd, severity, step, &key, headline)
        .evidence(format!("After step {}, the {key} that {} ships {state}", step.name, source(step)))
        .cause(cause)
        .for_author(for_author)
        .for_deployer(for_deployer)
        .template(Some(&shipped.template))
        .about(Topic::Schema)
}
