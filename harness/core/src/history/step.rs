//! One step of a history, and the questions that checks ask of it.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use crate::{
    object::{Object, ObjectKey},
    recording::{
        Declared, Drift, EngineFacts, EngineState, Manifest, Origin, Outcome, Oversight, Request, Revision, StandIn,
        StepStart, Stuck, UnitState, UnitStatus, Verb, probe::Probe, unit_name,
    },
};

/// Every object in the cluster at one moment.
pub type State<'r> = BTreeMap<ObjectKey, &'r Object>;

/// One creation, modification or deletion of an object.
pub struct Change<'r> {
    /// Milliseconds since the trial began.
    pub at: u64,
    /// The forced pass in which the change came; 0 for the step's own action.
    pub round: u32,
    pub verb: Verb,
    pub key: ObjectKey,
    /// The object's new state, or its last one if it was deleted.
    pub object: &'r Object,
    pub previous: Option<&'r Object>,
}

/// One unit as a step left it: a release, an Application, a Kustomization or a HelmRelease.
#[derive(Debug, PartialEq)]
pub struct StepUnit<'r> {
    /// The name that findings use: a release's own, or else `Kind/name`.
    pub name: String,
    /// The object in the step's source that defines the unit. A release that the scenario names has none.
    pub definition: Option<&'r ObjectKey>,
    pub status: UnitStatus,
    /// Whether the step gives the unit something other than it had.
    pub changed: bool,
    /// Why the unit is not ready; empty if it is.
    pub reason: &'r str,
    pub oversights: &'r [Oversight],
}

impl<'r> From<&'r UnitState> for StepUnit<'r> {
    fn from(state: &'r UnitState) -> Self {
        Self {
            name: unit_name(&state.unit),
            definition: Some(&state.unit),
            status: state.status,
            changed: state.changed,
            reason: &state.reason,
            oversights: &state.oversights,
        }
    }
}

/// One step that ended, and all that was recorded during it. A number in a pair is the round.
pub struct Step<'r> {
    /// The place of the step in [`History::steps`](super::History::steps).
    pub index: usize,
    pub start: &'r StepStart,
    pub outcome: &'r Outcome,
    pub before: Arc<State<'r>>,
    pub after: Arc<State<'r>>,
    pub changes: Vec<Change<'r>>,
    pub requests: Vec<(u32, &'r Request)>,
    pub manifests: Vec<(u32, &'r Manifest)>,
    pub revisions: Vec<(u32, &'r Revision)>,
    pub engine_states: Vec<(u32, &'r EngineState)>,
    /// The forced passes, each with whether it came with a new commit.
    pub rounds: Vec<(u32, bool)>,
    /// The units that the step acts on: all that its source defines, or else its one release. A user's own step has
    /// none.
    pub units: Vec<StepUnit<'r>>,
    pub drifts: Vec<&'r Drift>,
    pub probes: Vec<&'r Probe>,
    pub stand_ins: Vec<&'r StandIn>,
    pub stuck: Vec<&'r Stuck>,
    /// The objects that had not come to rest when the step ended, each with its state.
    pub unsettled: Vec<(&'r ObjectKey, &'r str)>,
    /// Whether a past release, which nobody can change, is what runs: the step delivers one or rolls back to one, or is
    /// the user's own and comes after such a step.
    pub runs_past_release: bool,
    /// What each release asks for once this step is over. See [`Step::declared`].
    pub(super) declarations: BTreeMap<&'r str, Arc<BTreeMap<ObjectKey, &'r Declared>>>,
    pub(super) unit_states: Vec<&'r UnitState>,
    pub(super) attempted: BTreeMap<ObjectKey, &'r Declared>,
    /// Each object's places in `changes`.
    pub(super) changed: BTreeMap<ObjectKey, Vec<usize>>,
    /// Each object's places in `requests`.
    pub(super) requested: BTreeMap<&'r ObjectKey, Vec<usize>>,
}

impl Deref for Step<'_> {
    type Target = StepStart;

    fn deref(&self) -> &StepStart {
        self.start
    }
}

impl<'r> Step<'r> {
    /// The facts of the engine that is in charge during this step.
    pub fn facts(&self) -> EngineFacts {
        self.start.engine.facts
    }

    /// The name of the step's engine, for sentences.
    pub fn engine_name(&self) -> &'static str {
        self.start.engine.kind.title()
    }

    pub fn succeeded(&self) -> bool {
        *self.outcome == Outcome::Succeeded
    }

    /// What `release` asks for once this step is over: the objects of its last delivery that succeeded, as Helm stored
    /// them or else as rendered, with `crds/`. `None` before its install and after a successful uninstall.
    pub fn declared(&self, release: &str) -> Option<&BTreeMap<ObjectKey, &'r Declared>> {
        self.declarations.get(release).map(Arc::as_ref)
    }

    /// Every object that some release asks for once this step is over, with that release.
    pub fn all_declared(&self) -> impl Iterator<Item = (&'r str, &ObjectKey, &'r Declared)> {
        (self.declarations.iter())
            .flat_map(|(release, objects)| objects.iter().map(|(key, declared)| (*release, key, *declared)))
    }

    /// Whether some release asks for `key` once this step is over.
    pub fn declares(&self, key: &ObjectKey) -> bool {
        self.declarations.values().any(|objects| objects.contains_key(key))
    }

    /// driftsim's own rendering of what this step tried to deliver, whether or not that worked.
    pub fn rendered(&self) -> Option<&'r Manifest> {
        self.own_manifests().find(|manifest| manifest.origin == Origin::Rendered)
    }

    /// The last revision that this step wrote to Helm's storage.
    pub fn stored(&self) -> Option<&'r Manifest> {
        self.own_manifests().filter(|manifest| manifest.origin != Origin::Rendered).last()
    }

    /// What this step tried to deliver, whether or not that worked: Helm's stored revision over our own rendering.
    pub fn attempted(&self) -> &BTreeMap<ObjectKey, &'r Declared> {
        &self.attempted
    }

    pub(super) fn find_attempted(&self) -> BTreeMap<ObjectKey, &'r Declared> {
        // After a failure the last revision may be the engine's own rollback, so the rendering counts for more.
        let stored = self.stored();
        let rendered = self.rendered();
        let manifests =
            if self.succeeded() { [rendered, stored] } else { [stored.filter(|_| rendered.is_none()), rendered] };
        let objects = manifests.into_iter().flatten().flat_map(|manifest| &manifest.objects);
        objects.map(|declared| (declared.object.key(), declared)).collect()
    }

    /// Whether `round` is a forced pass that brought nothing new, not even an empty commit.
    pub fn is_plain_round(&self, round: u32) -> bool {
        self.rounds.contains(&(round, false))
    }

    pub fn changes_to<'a>(&'a self, key: &'a ObjectKey) -> impl DoubleEndedIterator<Item = &'a Change<'r>> {
        self.changed.get(key).into_iter().flatten().map(|index| &self.changes[*index])
    }

    pub fn requests_to<'a>(&'a self, key: &'a ObjectKey) -> impl DoubleEndedIterator<Item = &'r Request> {
        self.requested.get(key).into_iter().flatten().map(|index| self.requests[*index].1)
    }

    /// The last accepted request to delete `key`. There is none for an object that went with its CRD or namespace.
    pub fn deleter(&self, key: &ObjectKey) -> Option<&'r Request> {
        self.requests_to(key).rfind(|request| request.verb == "delete" && request.succeeded())
    }

    /// The manifests of the release that the step acts on.
    fn own_manifests(&self) -> impl Iterator<Item = &'r Manifest> {
        self.manifests
            .iter()
            .map(|(_, manifest)| *manifest)
            .filter(|manifest| Some(&manifest.unit) == self.unit.as_ref())
    }
}
