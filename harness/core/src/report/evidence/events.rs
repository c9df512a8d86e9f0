//! Which events of a recording get a mark on the timeline, and what each says.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    history::{History, Provenance, edits},
    object::{Object, ObjectKey},
    recording::{Actor, EngineState, Event, Outcome, Phase, Recording, Request, StepKind, Verb},
    report::{escape::clipped, words::short_list},
};

const LONGEST_DESCRIPTION: usize = 240;

/// What a mark on the timeline says has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkKind {
    Created,
    /// Created, where an object of this name was deleted.
    Recreated,
    Changed,
    /// The object's deletion has begun.
    Terminating,
    Deleted,
    Refused,
    /// The engine says that it differs from what it wants.
    Differs,
    /// The engine synced, upgraded or wrote a revision.
    Acted,
    /// The engine found nothing to do.
    Settled,
}

/// What a lane of the timeline is about.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum LaneSubject {
    /// The engine's work on this release.
    Engine(String),
    Object(ObjectKey),
}

/// One event that gets a mark.
pub struct TimelineEvent {
    pub subject: LaneSubject,
    pub kind: MarkKind,
    pub description: String,
}

/// The start of a step's own action, or of one of its forced passes.
#[derive(Clone)]
pub struct PassStart {
    pub step: String,
    pub failed: bool,
    pub round: u32,
    /// Whether nothing gave the engine a reason to write.
    pub forced: bool,
}

/// The events of each pass. What Kubernetes makes and keeps by itself is left out, unless it is `faulty`.
pub fn events(
    recording: &Recording,
    history: &History,
    faulty: &BTreeSet<&ObjectKey>,
) -> Vec<(PassStart, Vec<TimelineEvent>)> {
    let mut passes: Vec<(PassStart, Vec<TimelineEvent>)> = Vec::new();
    let mut last: BTreeMap<ObjectKey, &Object> = BTreeMap::new();
    let mut first_pass = 0;
    let mut provoked = false;
    for entry in &recording.entries {
        let mut found = Vec::new();
        match &entry.event {
            Event::StepStart(start) => {
                first_pass = passes.len();
                provoked = start.kind == StepKind::Drift;
                passes
                    .push((PassStart { step: start.name.clone(), failed: false, round: 0, forced: false }, Vec::new()));
            }
            Event::Round { number, .. } => {
                // The first pass after a manual change is the engine's chance to heal it.
                let forced = !(provoked && *number == 1);
                let next = passes.last().map(|(pass, _)| PassStart { round: *number, forced, ..pass.clone() });
                passes.extend(next.map(|pass| (pass, Vec::new())));
            }
            Event::StepEnd { outcome: Outcome::Skipped, .. } => passes.truncate(first_pass),
            Event::StepEnd { outcome, .. } => {
                passes.iter_mut().skip(first_pass).for_each(|(pass, _)| pass.failed = outcome.failure().is_some());
            }
            Event::Change { verb, object } => {
                let key = object.key();
                let previous = last.insert(key.clone(), object);
                let own = !matches!(history.provenance(object), Provenance::Kubernetes | Provenance::Baseline);
                if own || faulty.contains(&key) {
                    found.extend(
                        change(*verb, object, previous)
                            .map(|(kind, description)| (LaneSubject::Object(key), kind, description)),
                    );
                }
            }
            Event::Request(request) if is_refusal(request) => {
                let Request { verb, client, object, message, .. } = request;
                let description = format!("{verb} by {client} refused: {}", message.as_deref().unwrap_or_default());
                found.push((LaneSubject::Object(object.clone()), MarkKind::Refused, description));
            }
            Event::Revision(revision) if ["deployed", "failed"].contains(&&*revision.status) => {
                let kind = if revision.status == "failed" { MarkKind::Refused } else { MarkKind::Acted };
                let description = format!("revision {} {}", revision.number, revision.status);
                found.push((LaneSubject::Engine(revision.release.clone()), kind, description));
            }
            Event::Engine(state) => found = engine(state),
            _ => {}
        }
        if let Some((_, events)) = passes.last_mut() {
            let seconds = entry.at as f64 / 1000.0;
            events.extend(found.into_iter().map(|(subject, kind, description)| TimelineEvent {
                subject,
                kind,
                description: format!("{seconds:.2} s: {}", clipped(&description, LONGEST_DESCRIPTION)),
            }));
        }
    }
    passes
}

/// The mark for a change to an object. `None` if only fields changed that no report shows.
fn change(verb: Verb, object: &Object, previous: Option<&Object>) -> Option<(MarkKind, String)> {
    Some(match (verb, previous) {
        (Verb::Deleted, _) => (MarkKind::Deleted, "deleted".into()),
        (Verb::Added, Some(_)) => (MarkKind::Recreated, "created again".into()),
        (_, None) => (MarkKind::Created, "created".into()),
        (_, Some(old)) if object.is_terminating() && !old.is_terminating() => (
            MarkKind::Terminating,
            format!("being deleted; finalizers: {}", object.finalizers().collect::<Vec<_>>().join(", ")),
        ),
        (_, Some(old)) => {
            let fields: Vec<String> = edits(old, object).iter().map(|edit| edit.path.to_string()).collect();
            (MarkKind::Changed, format!("changed {}", short_list(Some(fields).filter(|fields| !fields.is_empty())?)))
        }
    })
}

/// Whether a request was refused in a way that matters. Engines meet "not found" and "exists already" in their ordinary
/// work.
fn is_refusal(request: &Request) -> bool {
    let routine = request.code == 404 || (request.code == 409 && request.verb != "patch");
    !request.succeeded() && !routine && request.actor != Actor::Kubernetes
}

/// The marks for what an engine says of a unit, and for each object in which it sees a difference.
fn engine(state: &EngineState) -> Vec<(LaneSubject, MarkKind, String)> {
    let kind = match state.phase {
        Phase::Settled => MarkKind::Settled,
        Phase::Acted => MarkKind::Acted,
        Phase::Differs => MarkKind::Differs,
        Phase::Retrying | Phase::Failed => MarkKind::Refused,
    };
    let differs =
        |key: &ObjectKey| (LaneSubject::Object(key.clone()), MarkKind::Differs, "the engine sees a difference".into());
    let own = (LaneSubject::Engine(state.unit.clone()), kind, state.summary.clone());
    state.differing.iter().map(differs).chain([own]).collect()
}
