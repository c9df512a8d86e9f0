//! The one pass over a recording that sorts its events into steps.

use std::{collections::BTreeMap, sync::Arc};

use super::{Change, Provenance, State, Step, provenance::Origins};
use crate::{
    object::{Object, ObjectKey},
    recording::{Declared, Event, Fidelity, Header, Item, Outcome, Recording, Role, StepKind, StepStart, Verb},
};

/// The steps of a recording that ended, skipped ones included.
pub struct History<'r> {
    pub header: &'r Header,
    /// What the cluster held before the first step.
    pub baseline: Arc<State<'r>>,
    pub steps: Vec<Step<'r>>,
    /// Why the recording cannot prove that nothing went wrong: gaps, an error of the harness, a missing end.
    pub flaws: Vec<String>,
    origins: Origins<'r>,
}

impl<'r> History<'r> {
    pub fn new(recording: &'r Recording) -> Self {
        let mut history = Self {
            header: &recording.header,
            baseline: Arc::default(),
            steps: Vec::new(),
            flaws: Vec::new(),
            origins: Origins::default(),
        };
        let mut state = State::new();
        let mut open: Option<Step> = None;
        let mut round = 0;
        let mut ended = false;
        for entry in &recording.entries {
            match (&entry.event, &mut open) {
                (Event::StepStart(start), _) => {
                    if history.steps.is_empty() {
                        history.baseline = Arc::new(state.clone());
                    }
                    open = Some(history.open(start));
                    round = 0;
                }
                (Event::Change { verb, object }, step) => {
                    let key = object.key();
                    let previous =
                        if *verb == Verb::Deleted { state.remove(&key) } else { state.insert(key.clone(), object) };
                    if let Some(step) = step {
                        step.changed.entry(key.clone()).or_default().push(step.changes.len());
                        step.changes.push(Change { at: entry.at, round, verb: *verb, key, object, previous });
                    }
                }
                (Event::StepEnd { outcome, inventory }, step) => {
                    if let Some(step) = step.take() {
                        history.close(Step { outcome, after: Arc::new(state.clone()), ..step }, inventory);
                    }
                }
                (Event::Gap { reason }, _) => history.flaws.push(format!("the recording has a gap: {reason}")),
                (Event::End { error }, _) => {
                    history.flaws.extend(error.clone());
                    ended = true;
                }
                (Event::Round { number, new_commit }, Some(step)) => {
                    round = *number;
                    step.rounds.push((round, *new_commit));
                }
                (Event::Request(request), Some(step)) => {
                    step.requested.entry(&request.object).or_default().push(step.requests.len());
                    step.requests.push((round, request));
                }
                (Event::Manifest(manifest), Some(step)) => step.manifests.push((round, manifest)),
                (Event::Revision(revision), Some(step)) => step.revisions.push((round, revision)),
                (Event::Engine(said), Some(step)) => step.engine_states.push((round, said)),
                (Event::Member(state), Some(step)) => step.unit_states.push(state),
                (Event::Drift(drift), Some(step)) => step.drifts.push(drift),
                (Event::Probe(probe), Some(step)) => step.probes.push(probe),
                (Event::StandIn(stand_in), Some(step)) => step.stand_ins.push(stand_in),
                (Event::Stuck(stuck), Some(step)) => step.stuck.push(stuck),
                (Event::Unsettled { object, state }, Some(step)) => step.unsettled.push((object, state)),
                (Event::Kubernetes(_), _) | (_, None) => {}
            }
        }
        if !ended || (history.flaws.is_empty() && history.steps.len() < recording.header.steps.len()) {
            let done = history.steps.len();
            let planned = recording.header.steps.len();
            history.flaws.push(format!("the recording is cut short, after {done} of {planned} steps"));
        }
        history.origins = Origins::of(&history.steps);
        if let Some(copy) = &recording.header.copy {
            history.origins.add_copied(copy, &history.baseline, &history.steps);
        }
        history
    }

    pub fn fidelity(&self) -> Fidelity {
        self.header.fidelity
    }

    /// How this object, by its UID, came to exist.
    pub fn provenance(&self, object: &Object) -> Provenance<'r> {
        self.origins.get(object)
    }

    /// The steps that were not skipped.
    pub fn ran(&self) -> impl DoubleEndedIterator<Item = &Step<'r>> {
        self.steps.iter().filter(|step| *step.outcome != Outcome::Skipped)
    }

    /// The step just before `step`, whether or not it was skipped.
    pub fn previous(&self, step: &Step) -> Option<&Step<'r>> {
        self.steps.get(step.index.checked_sub(1)?)
    }

    /// The last delivery of the step's release that succeeded before it, since the release was last uninstalled.
    pub fn previous_delivery(&self, step: &Step) -> Option<&Step<'r>> {
        (self.steps[..step.index].iter().rev())
            .find(|earlier| earlier.unit == step.unit && earlier.kind.is_engine_step() && earlier.succeeded())
            .filter(|earlier| earlier.kind.delivers())
    }

    /// Whether the step is its release's first delivery since the platform moved.
    pub fn follows_move(&self, step: &Step) -> bool {
        let since = self.previous_delivery(step).map_or(step.index, |previous| previous.index);
        !self.header.moves.is_empty()
            && self.steps[since..step.index].iter().any(|earlier| earlier.kind == StepKind::Platform)
    }

    /// A step that has only begun, and that takes over the state and the declarations of the one before it.
    fn open(&self, start: &'r StepStart) -> Step<'r> {
        let previous = self.steps.last();
        let before = previous.map_or(&self.baseline, |step| &step.after);
        let same_chart = |earlier: &Step| {
            let old = earlier.chart.as_ref().map(|chart| (&chart.digest, &chart.version));
            let new = start.chart.as_ref().map(|chart| (&chart.digest, &chart.version));
            earlier.unit == start.unit && old == new
        };
        let runs_past_release = match start.kind {
            StepKind::Rollback => self.steps.iter().any(|earlier| earlier.released && same_chart(earlier)),
            kind if kind.is_engine_step() => start.released || start.copied,
            _ => previous.is_some_and(|step| step.runs_past_release),
        };
        Step {
            runs_past_release,
            index: self.steps.len(),
            start,
            outcome: &Outcome::Skipped,
            before: before.clone(),
            after: before.clone(),
            changes: Vec::new(),
            requests: Vec::new(),
            manifests: Vec::new(),
            revisions: Vec::new(),
            engine_states: Vec::new(),
            rounds: Vec::new(),
            units: Vec::new(),
            unit_states: Vec::new(),
            drifts: Vec::new(),
            probes: Vec::new(),
            stand_ins: Vec::new(),
            stuck: Vec::new(),
            unsettled: Vec::new(),
            declarations: previous.map(|step| step.declarations.clone()).unwrap_or_default(),
            attempted: BTreeMap::new(),
            changed: BTreeMap::new(),
            requested: BTreeMap::new(),
        }
    }

    /// Adds a step that has ended, after holding its changes against its inventory and noting what it delivered.
    fn close(&mut self, mut step: Step<'r>, inventory: &[Item]) {
        let held: BTreeMap<&str, u64> =
            step.after.values().map(|object| (object.uid(), object.resource_version())).collect();
        let listed: BTreeMap<&str, u64> = inventory.iter().map(|item| (item.uid.as_str(), item.version)).collect();
        if held != listed {
            self.flaws.push(format!("the changes recorded up to step {} do not add up to its inventory", step.name));
        }
        step.attempted = step.find_attempted();
        step.units = step.find_units();
        if let Some(release) = step.start.unit.as_deref().filter(|_| step.succeeded()) {
            if step.kind == StepKind::Uninstall {
                step.declarations.remove(release);
            } else if step.kind.delivers() {
                match delivered(&step, release) {
                    Some(objects) => {
                        step.declarations.insert(release, Arc::new(objects));
                    }
                    None if step.unchanged => {}
                    None => {
                        let source = if step.chart.is_some() { "chart" } else { "source" };
                        self.flaws.push(format!(
                            "what step {} delivered is not known: its {source} did not render",
                            step.name
                        ));
                    }
                }
            }
        }
        self.steps.push(step);
    }
}

/// What `release` asks for after a delivery that succeeded. `None` if the step shows nothing new of that.
fn delivered<'r>(step: &Step<'r>, release: &str) -> Option<BTreeMap<ObjectKey, &'r Declared>> {
    let stored = step.stored();
    let rendered = step.rendered();
    // An engine that finds nothing to do writes no revision, and the one that it wrote before still stands.
    if stored.is_none() && (rendered.is_none() || step.unchanged) {
        return None;
    }
    let from_rendering = rendered
        .iter()
        .flat_map(|manifest| &manifest.objects)
        .filter(|declared| stored.is_none() || declared.role == Role::CrdFolder);
    // Helm does not store `crds/`, so without a rendering the last known folder is the best evidence.
    let known_crds = (step.declared(release).into_iter().flat_map(|objects| objects.values().copied()))
        .filter(|declared| rendered.is_none() && declared.role == Role::CrdFolder);
    let objects = known_crds.chain(from_rendering).chain(stored.iter().flat_map(|manifest| &manifest.objects));
    Some(objects.map(|declared| (declared.object.key(), declared)).collect())
}
