use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use super::StepUnit;
use crate::{
    object::{Object, ObjectKey},
    recording::{
        Declared, Drift, EngineFacts, EngineState, Manifest, Origin, Outcome, Request, Revision, StandIn, StepStart,
        Stuck, UnitState, Verb, probe::Probe,
    },
};

/// Every object in the cluster at one moment.
pub type State<'r> = BTreeMap<ObjectKey, &'r Object>;

pub struct Change<'r> {
    pub at: u64,
    pub round: u32,
    pub verb: Verb,
    pub key: ObjectKey,
    /// For a deletion, the last state.
    pub object: &'r Object,
    pub previous: Option<&'r Object>,
}

/// One step that ended, and all that was recorded during it. A number in a pair is the round.
pub struct Step<'r> {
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
    /// The units that the step acts on: all that its source defines, or else its one release. A user's own step has none.
    pub units: Vec<StepUnit<'r>>,
    pub drifts: Vec<&'r Drift>,
    pub probes: Vec<&'r Probe>,
    pub stand_ins: Vec<&'r StandIn>,
    pub stuck: Vec<&'r Stuck>,
    pub unsettled: Vec<(&'r ObjectKey, &'r str)>,
    /// The step's release runs a past release that nobody can change: the step delivers one or rolls back to one, or
    /// is the user's own and comes after such a step.
    pub runs_past_release: bool,
    /// By release: what it asks for once this step is over. See [`Step::declared`].
    pub(super) declarations: BTreeMap<&'r str, Arc<BTreeMap<ObjectKey, &'r Declared>>>,
    pub(super) unit_states: Vec<&'r UnitState>,
    pub(super) attempted: BTreeMap<ObjectKey, &'r Declared>,
    /// By object: its places in `changes` and in `requests`.
    pub(super) changed: BTreeMap<ObjectKey, Vec<usize>>,
    pub(super) requested: BTreeMap<&'r ObjectKey, Vec<usize>>,
}

impl Deref for Step<'_> {
    type Target = StepStart;

    fn deref(&self) -> &StepStart {
        self.start
    }
}

impl<'r> Step<'r> {
    /// Those of the engine that is in charge during this step.
    pub fn facts(&self) -> EngineFacts {
        self.start.engine.facts
    }

    /// That engine's name, for sentences.
    pub fn engine_name(&self) -> &'static str {
        self.start.engine.kind.title()
    }

    pub fn succeeded(&self) -> bool {
        *self.outcome == Outcome::Succeeded
    }

    /// What `release` asks for once this step is over: the objects of its last delivery that succeeded,
    /// as Helm stored them or else as rendered, with `crds/`. `None` before its install and after a successful uninstall.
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

    fn own_manifests(&self) -> impl Iterator<Item = &'r Manifest> {
        self.manifests
            .iter()
            .map(|(_, manifest)| *manifest)
            .filter(|manifest| Some(&manifest.unit) == self.unit.as_ref())
    }
}
