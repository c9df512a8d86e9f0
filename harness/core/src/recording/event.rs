//! The events of a recording: steps, changes to objects, requests, and what the engine said.

use serde::{Deserialize, Serialize};

use super::{ChartInfo, EngineInfo, Manifest, StandIn, StepRole, Stuck, UnitState, probe::Probe};
use crate::object::{FieldPath, Object, ObjectKey};

/// One line of a recording after the header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Milliseconds since the trial began.
    pub at: u64,
    pub event: Event,
}

/// Events between a `StepStart` and its `StepEnd` belong to that step. Changes
/// before the first step are the baseline: what the cluster held already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    StepStart(StepStart),
    /// Changes are in the order in which the cluster stored them, so they tell which pod turned ready or unready first.
    Change {
        verb: Verb,
        object: Object,
    },
    Request(Request),
    Kubernetes(KubernetesEvent),
    Manifest(Manifest),
    Revision(Revision),
    /// What follows came after the step had settled, in this forced pass with unchanged input. The step's own action is
    /// round 0.
    Round {
        number: u32,
        new_commit: bool,
    },
    /// What the engine said of a unit at the end of the current round.
    Engine(EngineState),
    /// How a unit that the source defines stood when the step ended.
    Member(UnitState),
    Drift(Drift),
    Probe(Probe),
    StandIn(StandIn),
    /// A workload was stuck when the step ended, or when the engine's wait was ended.
    Stuck(Stuck),
    /// Something had not come to rest when the step ended.
    Unsettled {
        object: ObjectKey,
        state: String,
    },
    StepEnd {
        outcome: Outcome,
        inventory: Vec<Item>,
    },
    /// The recorder may have missed something.
    Gap {
        reason: String,
    },
    /// The last line. `error` says why the harness could not finish the trial.
    End {
        error: Option<String>,
    },
}

/// What a change did to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Added,
    Modified,
    Deleted,
}

/// What is known of a step when it begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepStart {
    /// The step's name, which is unique in the trial.
    pub name: String,
    pub kind: StepKind,
    #[serde(default)]
    pub role: StepRole,
    pub engine: EngineInfo,
    /// The unit that an engine step acts on.
    pub unit: Option<String>,
    /// The chart that the step delivers. Other sources have none.
    pub chart: Option<ChartInfo>,
    /// The objects or the pattern that any other step acts on.
    pub targets: Vec<ObjectKey>,
    /// The step delivers the same source as the unit's previous delivery.
    pub unchanged: bool,
    /// The chart is a past release, which nobody can change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub released: bool,
    /// The source is a repository. The step's manifest then holds the objects of all the units that it defines, and
    /// `released` makes it the base of a change. Checks do not read this: they ask the history about the step's units.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repository: bool,
    /// The step takes over what a copy of a cluster already runs, in place of installing it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub copied: bool,
}

/// What a step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Install,
    Upgrade,
    Rollback,
    /// An upgrade in the middle of which the engine is killed.
    Interrupt,
    Uninstall,
    Apply,
    Patch,
    Delete,
    Wait,
    Assert,
    Drift,
    Outage,
    Restore,
    Run,
    /// A run of `helm test`.
    Test,
    /// Kubernetes or the engine gets another version, or another engine takes over.
    Platform,
}

impl StepKind {
    /// Whether the step hands the engine a source.
    pub fn delivers(self) -> bool {
        matches!(self, Self::Install | Self::Upgrade | Self::Rollback | Self::Interrupt)
    }

    /// Whether the step is a delivery or an uninstall.
    pub fn is_engine_step(self) -> bool {
        self.delivers() || self == Self::Uninstall
    }
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    /// The engine or the API server said no, or an assertion does not hold; the message is theirs, whole.
    Failed {
        message: String,
    },
    /// The engine neither finished nor gave up in time; the message is the last state seen.
    Stalled {
        message: String,
    },
    /// The engine was killed, as the step asked.
    Interrupted,
    /// Not run, because an earlier step failed.
    Skipped,
}

impl Outcome {
    /// Why the step did not get through.
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Failed { message } | Self::Stalled { message } => Some(message),
            _ => None,
        }
    }
}

/// One object of a step's closing inventory. Its content is in its last `Change`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub uid: String,
    pub version: u64,
}

/// Who made a request. Each has credentials of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    Engine,
    /// The scenario's own `apply`, `patch`, `delete`, `drift` and `run` steps.
    User,
    /// The chart's controllers, declared or real.
    Controller,
    /// The API server, the controller manager and the simulated node.
    Kubernetes,
    /// driftsim's own set-up and probes.
    Harness,
}

/// The field manager of the simulated CA injector. Its writes are never the chart's fault.
pub const CA_INJECTOR: &str = "driftsim-ca-injector";

/// A write from the audit log. Dry runs, and accepted writes to `status`, are left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub actor: Actor,
    /// The field manager if the request named one, else the controller in its user agent, such as
    /// `generic-garbage-collector`.
    pub client: String,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The name is empty where the server generates it.
    pub object: ObjectKey,
    pub subresource: Option<String>,
    pub code: u16,
    /// The server's reason for a refusal.
    pub message: Option<String>,
}

impl Request {
    pub fn succeeded(&self) -> bool {
        self.code < 300
    }
}

/// A Kubernetes Event. One that repeats is recorded again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KubernetesEvent {
    pub object: ObjectKey,
    pub warning: bool,
    /// The Event's reason, such as `FailedCreate`.
    pub reason: String,
    pub message: String,
}

/// A write to Helm's release storage. The Secrets themselves are not recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub release: String,
    pub number: u64,
    /// Helm's status, such as `deployed`, `failed` or `pending-upgrade`; `purged` once the Secret is deleted.
    pub status: String,
}

/// What the engine said of one unit at the end of a round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineState {
    pub unit: String,
    pub phase: Phase,
    /// The engine's own words, such as `Synced/Healthy` or `Ready=False UpgradeFailed: …`.
    pub summary: String,
    /// The objects that the engine says differ from what it wants.
    pub differing: Vec<ObjectKey>,
}

/// Where the engine stands with a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The engine found nothing to do.
    Settled,
    /// The engine synced, upgraded or corrected something in this round, and succeeded.
    Acted,
    /// The engine sees a difference and has left it: a plan that is not empty, OutOfSync, a drift warning.
    Differs,
    /// The engine has failed and will try again without limit.
    Retrying,
    /// The engine has failed and given up.
    Failed,
}

/// A `drift` step's change, and what the engine's settings say it will do about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub unit: String,
    pub object: ObjectKey,
    /// The edited fields; none if the object was deleted.
    pub fields: Vec<FieldPath>,
    pub promise: DriftPromise,
    /// The setting behind the promise, such as `selfHeal is on`.
    pub because: String,
}

/// What an engine's settings say that it does about a manual change, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DriftPromise {
    Nothing,
    Notice,
    Heal,
}
