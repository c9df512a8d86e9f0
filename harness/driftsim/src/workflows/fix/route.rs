//! What can be tried: single candidates, and sequences of them.

use driftsim_core::{
    config::{NoteStep, UpgradeNotes},
    object::{FieldPath, ObjectKey},
};
use serde_json::Value;

/// What a candidate does. The kinds go from the least invasive to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CandidateKind {
    /// The chart is upgraded before the platform moves.
    Order,
    Unlock,
    AutoSync,
    Value,
    Setting,
    Pin,
    Keep,
    Crds,
    Adopt,
    Patch,
    Migration,
    Orphan,
    Delete,
}

/// Steps that make sense only together.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub kind: CandidateKind,
    /// What to do, as an order without a full stop.
    pub summary: String,
    /// What the user must know first, as sentences.
    pub caution: Option<String>,
    pub steps: Vec<NoteStep>,
    /// What must hold on the user's cluster, or the steps would lose data.
    pub guard: Option<SameInVersions>,
    pub cleanup: Option<Cleanup>,
    /// Whether the engine would undo the steps before the upgrade comes.
    pub is_healed: bool,
    /// Fields with the wrong values that they had without these steps. One of them must change.
    pub restores: Vec<(ObjectKey, FieldPath, Option<Value>)>,
}

/// The condition that every object of a CRD has the same content in two versions.
#[derive(Clone, Debug, PartialEq)]
pub struct SameInVersions {
    /// The CRD's name, such as `pools.example.com`.
    pub crd: String,
    pub versions: [String; 2],
}

/// What a candidate does after the upgrade.
#[derive(Clone, Debug, PartialEq)]
pub struct Cleanup {
    pub summary: String,
    /// The workload whose rollout must be over. A trial waits for all of them by itself.
    pub awaits: Option<ObjectKey>,
    pub steps: Vec<NoteStep>,
}

impl Candidate {
    pub fn new(kind: CandidateKind, summary: impl Into<String>, steps: impl Into<Vec<NoteStep>>) -> Self {
        let summary = summary.into();
        let steps = steps.into();
        Self { kind, summary, caution: None, steps, guard: None, cleanup: None, is_healed: false, restores: Vec::new() }
    }

    pub fn caution(self, sentences: impl Into<String>) -> Self {
        Self { caution: Some(sentences.into()), ..self }
    }

    pub fn healed(self, is_healed: bool) -> Self {
        Self { is_healed, ..self }
    }
}

/// One way to make the upgrade: the releases to go through, and the candidates to take.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FixRoute {
    /// The releases to go through first, by their place among those between the two ends.
    pub via: Vec<usize>,
    /// Whether the `crds/` folder of each of those releases is applied before the upgrade to it.
    pub applies_crds_on_the_way: bool,
    /// The candidates, in the order in which they are taken.
    pub candidates: Vec<Candidate>,
}

impl FixRoute {
    /// Whether this is the plain upgrade.
    pub fn is_direct(&self) -> bool {
        self.via.is_empty() && self.candidates.is_empty()
    }

    /// Whether the route takes the candidate's steps already.
    pub fn has(&self, candidate: &Candidate) -> bool {
        self.candidates.iter().any(|own| own.steps == candidate.steps)
    }

    /// Whether the platform moves only after the chart is upgraded.
    pub fn moves_last(&self) -> bool {
        self.candidates.iter().any(|candidate| candidate.kind == CandidateKind::Order)
    }

    /// Whether a step marks the object to be kept.
    pub fn keeps(&self, key: &ObjectKey) -> bool {
        let mut steps = self.candidates.iter().flat_map(|candidate| &candidate.steps);
        steps.any(|step| matches!(step, NoteStep::Keep(pattern) if pattern.matches(key)))
    }

    /// This route with `more` candidates, in the order in which they must be taken.
    pub fn with<'a>(&self, more: impl IntoIterator<Item = &'a Candidate>) -> Self {
        let mut route = self.clone();
        for candidate in more {
            if !route.has(candidate) {
                route.candidates.push(candidate.clone());
            }
        }
        // The server refuses a CRD that lacks a version in which objects are still stored.
        route.candidates.sort_by_cached_key(|candidate| {
            let comes_first = [CandidateKind::Unlock, CandidateKind::Migration].contains(&candidate.kind);
            (!comes_first, candidate.kind, candidate.summary.clone())
        });
        route
    }

    /// The candidates, after what keeps the engine from undoing them.
    pub fn taken(&self) -> Vec<Candidate> {
        let stop = Candidate::new(
            CandidateKind::AutoSync,
            "Turn off automated sync until the upgrade",
            [NoteStep::StopAutoSync],
        )
        .caution("Argo CD would undo the next steps. If the Application itself comes from Git, change it there.");
        let is_needed = self.candidates.iter().any(|candidate| candidate.is_healed);
        is_needed.then_some(stop).into_iter().chain(self.candidates.clone()).collect()
    }

    /// The route as driftsim.yaml holds it for the range `from`. Notes cannot hold `via`.
    pub fn notes(&self, from: String) -> UpgradeNotes {
        let cleanups = self.candidates.iter().flat_map(|candidate| &candidate.cleanup);
        let after = cleanups.flat_map(|cleanup| cleanup.steps.clone()).collect();
        UpgradeNotes { from, steps: self.taken().into_iter().flat_map(|candidate| candidate.steps).collect(), after }
    }
}
