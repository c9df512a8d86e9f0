//! An engine that succeeds, and still finds something to do on every pass.

use std::collections::{BTreeMap, BTreeSet};

use super::unstable::{self, Unstable};
use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{
            advice, code_list, declared_twice, field_conflicts, list, quote, recreations, release_key, shared_objects,
            source_kind,
        },
    },
    history::{History, Provenance, Step, edits},
    object::{FieldPath, ObjectKey, missing_from},
    recording::{Actor, EngineState, Manifest, Origin, Phase, Role, Verb},
};

/// How many passes at the end must act to count as a loop. A single one may be a late write.
const LOOP: usize = 2;

/// The objects whose churn `ownership-conflict` and `delete-recreate` tell with its cause.
pub(super) fn explained_elsewhere(history: &History) -> BTreeSet<ObjectKey> {
    let conflicting = field_conflicts(history).into_iter().map(|conflict| conflict.key);
    let shared =
        shared_objects(history).into_iter().filter(|shared| !shared.rewrites.is_empty() && !shared.handed_over);
    let recreated =
        recreations(history).into_iter().filter(|again| again.unprompted && again.declared.role != Role::Hook);
    let twice = history.ran().flat_map(declared_twice).map(|[_, second]| second.object.key());
    let keys = conflicting.chain(shared.map(|shared| shared.key)).chain(recreated.map(|again| again.key));
    keys.cloned().chain(twice).collect()
}

/// The finding for a delivery after which the forced passes kept finding work. `explained` objects are passed over.
pub(super) fn finding(history: &History, step: &Step, explained: &BTreeSet<ObjectKey>) -> Option<Finding> {
    let states = step
        .engine_states
        .iter()
        .filter(|(round, state)| step.is_plain_round(*round) && Some(&state.unit) == step.unit.as_ref());
    let mut unsettled: Vec<(u32, &EngineState)> = states
        .rev()
        .copied()
        .take_while(|(round, state)| state.phase != Phase::Settled || wrote_revision(step, *round))
        .collect();
    unsettled.reverse();
    if unsettled.len() < LOOP {
        return None;
    }
    if unsettled.iter().all(|(round, _)| wrote_revision(step, *round)) || !step.facts().reconciles {
        return Some(upgrading(history, step, &unsettled));
    }
    let mut ignored = explained.clone();
    // A difference that the user made, and that the engine only points out, is not the chart's doing.
    if unsettled.iter().all(|(_, state)| state.phase == Phase::Differs) {
        let requests = history.steps[..step.index].iter().flat_map(|earlier| &earlier.requests);
        let edited = requests.filter(|(_, request)| request.actor == Actor::User && request.succeeded());
        ignored.extend(edited.map(|(_, request)| request.object.clone()));
    }
    // An engine that caches would have kept its rendering, and only our forced refresh rendered anew.
    if step.facts().caches_rendering {
        ignored.extend(unstable::rendered(step).iter().map(|(declared, _)| declared.object.key()));
        ignored.extend(rerendered(history, step));
    }
    correcting(history, step, &unsettled, &ignored)
}

/// Whether one of the step's Helm releases got a new revision in this round.
fn wrote_revision(step: &Step, round: u32) -> bool {
    step.revisions.iter().any(|(own, revision)| *own == round && step.owns_release(&revision.release))
}

/// The finding for a new revision on every pass, or for a plan that is never empty.
fn upgrading(history: &History, step: &Step, passes: &[(u32, &EngineState)]) -> Finding {
    let engine = step.engine_name();
    let release = release_key(history, step);
    let name = &release.name;
    let passes_text = format!("{} forced passes", passes.len());
    let (headline, evidence) = match step.facts().reconciles {
        true => (
            "The release is upgraded for ever, although nothing changes",
            format!(
                "{engine} upgrades release {name} on each of {passes_text} with unchanged input, and writes a \
                 new revision."
            ),
        ),
        false => (
            "The plan is never empty, although nothing changes",
            format!(
                "Each of {passes_text} of {engine} with unchanged input found something to change in release {name}."
            ),
        ),
    };
    let stored: Vec<&Manifest> = (step.manifests.iter().map(|(_, manifest)| *manifest))
        .filter(|manifest| manifest.origin != Origin::Rendered && manifest.unit == *name)
        .collect();
    let moving = match stored[..] {
        [.., older, newer] => moved(older, newer),
        _ => Vec::new(),
    };
    let (fields, cause) = match (moving, unstable::rendered(step)) {
        (moving, _) if !moving.is_empty() => {
            let cause = format!("The revisions differ in {}.", unstable::name(&moving));
            (moving, cause)
        }
        (_, random) if stored.len() > 1 => {
            let cause = format!(
                "The revisions are all alike, but the rendering that {engine} compares them with differs in {}, \
                 as happens when it is made without `lookup`.",
                unstable::name(&random)
            );
            (random, cause)
        }
        (_, random) => {
            let cause = format!("Two renderings of the same input differ in {}.", unstable::name(&random));
            (random, cause)
        }
    };
    let finding = match unstable::about(&fields, Severity::Error, step, headline) {
        Some(finding) => finding.cause(cause),
        None => Finding::new(CheckId::EndlessUpgrade, Severity::Error, step, &release, headline)
            .cause(format!("No field of the manifest changes, but {engine} still sees a difference."))
            .output(quote(&passes[passes.len() - 1].1.summary, 400))
            .for_author("Look for a value that the chart looks up or generates, or a comment that changes.")
            .for_deployer(format!("Look for a value or a setting of {engine} that is new on every pass, and pin it.")),
    };
    finding.evidence(evidence)
}

/// The fields in which a stored revision differs from the one before it, those of Secrets first.
fn moved<'r>(older: &Manifest, newer: &'r Manifest) -> Vec<Unstable<'r>> {
    let mut fields = Vec::new();
    let older: BTreeMap<_, _> = older.objects.iter().rev().map(|old| (old.object.key(), old)).collect();
    for declared in newer.objects.iter().filter(|declared| declared.role != Role::Hook) {
        match older.get(&declared.object.key()) {
            Some(old) => {
                fields.extend(edits(&old.object, &declared.object).into_iter().map(|edit| (declared, edit.path)))
            }
            None => fields.push((declared, FieldPath::of(&["metadata", "name"]))),
        }
    }
    fields.sort_by_key(|(declared, _)| declared.object.kind() != "Secret");
    fields
}

/// Objects that forced passes gave names or values never seen before, such as a time that our two renderings shared.
fn rerendered(history: &History, step: &Step) -> BTreeSet<ObjectKey> {
    let fresh = step.changes.iter().filter(|change| {
        let earlier = || step.changes_to(&change.key).take_while(|earlier| !std::ptr::eq(*earlier, *change));
        let is_new = |field: &FieldPath| earlier().all(|earlier| field.get(earlier.object) != field.get(change.object));
        change.round > 0
            && step.requests.iter().any(|(round, write)| {
                *round == change.round && write.actor == Actor::Engine && write.object == change.key
            })
            && match change.verb {
                Verb::Modified => change.edits().iter().any(|edit| is_new(&edit.path)),
                _ => matches!(history.provenance(change.object), Provenance::Engine),
            }
    });
    fresh.map(|change| change.key.clone()).collect()
}

/// The finding for objects in which the engine sees a difference that its writes do not remove.
fn correcting(
    history: &History,
    step: &Step,
    passes: &[(u32, &EngineState)],
    ignored: &BTreeSet<ObjectKey>,
) -> Option<Finding> {
    let declared = step.declared(step.unit.as_deref()?)?;
    let written = |round: u32| -> BTreeSet<&ObjectKey> {
        let writes = step.requests.iter().filter(|(own, request)| *own == round && request.actor == Actor::Engine);
        writes.map(|(_, request)| &request.object).collect()
    };
    let suspects = |(round, state): &(u32, &EngineState)| {
        let mut keys = written(*round);
        // A sync that an ignored object set off also applies others, to no effect.
        if keys.iter().any(|key| ignored.contains(key)) || !state.differing.is_empty() {
            keys.clear();
        }
        keys.into_iter().chain(&state.differing).cloned().collect::<BTreeSet<_>>()
    };
    let always = passes[passes.len() - LOOP..].iter().map(suspects).reduce(|a, b| &a & &b)?;
    let keys: Vec<&ObjectKey> = (always.iter())
        .filter(|key| !ignored.contains(key) && declared.get(key).is_some_and(|own| own.role != Role::Hook))
        .collect();
    let key = *keys.first()?;
    let template = declared[key];
    let live = step.after.get(key);
    let unmet = live.map(|live| missing_from(&template.object, live)).unwrap_or_default();
    let fields: Vec<FieldPath> =
        unmet.into_iter().map(|change| change.path).filter(|path| !path.is_under(&["status"])).collect();
    let engine = step.engine_name();
    let acts =
        passes.iter().filter(|(round, state)| state.phase == Phase::Acted || written(*round).contains(key)).count()
            >= LOOP;
    let (severity, headline, evidence) = match acts {
        true => (
            Severity::Error,
            "An object is applied again and again, and never comes into sync",
            format!("{engine} keeps applying {} with unchanged input.", list(&keys)),
        ),
        false => (
            Severity::Warning,
            "An object stays out of sync",
            format!("{engine} sees a lasting difference in {}, and leaves it.", list(&keys)),
        ),
    };
    let (cause, said) = match fields[..] {
        _ if live.is_none() => (format!("{key} does not exist."), None),
        [] => (
            format!("{engine} sees a difference in {key}, although every field is as written."),
            Some(quote(&passes[passes.len() - 1].1.summary, 400)),
        ),
        _ => (
            format!(
                "The cluster does not keep {} as the {} writes it.",
                code_list(&fields),
                source_kind(history, step)
            ),
            None,
        ),
    };
    let finding = Finding::new(CheckId::EndlessUpgrade, severity, step, key, headline)
        .evidence(evidence)
        .cause(cause)
        .output_if_any(said)
        .for_author(
            "Write the field as the API server stores it, or leave it out if the server drops it or another \
            writer owns it.",
        )
        .for_deployer(advice::ignore_field(step))
        .template(Some(&template.template));
    let differing = keys.iter().map(|other| (*other, "differs"));
    let finding = finding.faults(differing).faults(fields.iter().map(|field| (key, field)));
    let finding = Finding { field: fields.first().cloned(), ..finding };
    Some(fields.into_iter().fold(finding, |finding, field| finding.about(Topic::Field(field))))
}
