//! What a trial asks of an engine, and what an engine starts from.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context as _, Result};
use driftsim_cluster::Cluster;
use driftsim_core::{
    config::ControllerChoice,
    object::{FieldPath, Object, ObjectKey},
    plan::{ChartSource, Delivery, EngineSpec, Plan, Unit},
    recording::{ChartInfo, DriftPromise, EngineFacts, EngineState, Outcome, Simulated, UnitState},
};
use driftsim_host::{
    process::Network,
    programs::{Program, Programs},
    sources::{Chart, Sources},
};

use crate::helm::{Build, Helm, Template};

/// What an engine starts from. The units' namespaces exist, and the plan's sources are fetched.
#[derive(Clone)]
pub struct Context {
    pub cluster: Arc<Cluster>,
    pub programs: Arc<Programs>,
    pub sources: Arc<Sources>,
    /// The only way to the network for a program that reads a chart. It applies the user's mirrors and `--offline`.
    pub network: Network,
    pub plan: Arc<Plan>,
    pub engine: EngineSpec,
    pub controllers: ControllerChoice,
}

impl Context {
    /// Returns the Helm of this version, or else the newest.
    pub(crate) fn helm(&self, version: Option<&str>) -> Result<Helm> {
        let program = self.programs.get(Program::Helm, version)?;
        Ok(Helm::new(program, &self.cluster)?.through(&self.network))
    }

    /// Returns a delivery's chart, for an engine that has refused every other kind of source before the trial.
    pub(crate) fn chart<'d>(&self, delivery: &'d Delivery) -> Result<(Arc<Chart>, &'d ChartSource)> {
        let source = delivery.source.as_chart().context("this engine delivers only charts")?;
        Ok((self.sources.chart(&source.chart)?, source))
    }

    /// Returns the template that renders a delivery's chart as `helm` itself would.
    pub(crate) fn template(&self, helm: &Helm, delivery: &Delivery) -> Result<Template> {
        let (chart, source) = self.chart(delivery)?;
        Ok(Template::of(helm, delivery, chart, source.values.clone()))
    }
}

/// What an engine says about itself. A trial asks at each step, and again when the engine stops.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub facts: EngineFacts,
    /// The forced passes that expose a loop after a delivery. An engine that never acts by itself has none.
    pub passes: Vec<ForcedPass>,
    /// The version of each of the engine's programs.
    pub programs: BTreeMap<String, String>,
    /// The version of Helm that is most like the engine's own, for a `run` step.
    pub helm_version: Option<String>,
    pub simulated: Vec<Simulated>,
    pub remarks: Vec<String>,
}

/// One of the units that a step delivers. A chart is delivered as a set of one.
#[derive(Clone)]
pub struct PreparedUnit {
    /// The object that defines the unit in the source. A release that the scenario names has none.
    pub key: Option<ObjectKey>,
    /// How the engine gets the unit's objects. `None` if the unit keeps what it was last given.
    pub builds: Option<Vec<Build>>,
    /// The engine creates this namespace if it is missing.
    pub creates_namespace: Option<String>,
    /// The objects in the cluster that the unit takes its values from.
    pub inputs: Vec<ObjectKey>,
}

impl PreparedUnit {
    /// Returns the unit for a release that the scenario names. The build of its own source comes first.
    pub(crate) fn release(builds: Vec<Build>) -> Self {
        Self { key: None, builds: Some(builds), creates_namespace: None, inputs: Vec::new() }
    }
}

/// How a delivery ended.
pub struct Delivered {
    pub outcome: Outcome,
    /// The state of each unit that the source defines. For a release that the scenario names, the outcome says all.
    pub units: Vec<UnitState>,
}

impl From<Outcome> for Delivered {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, units: Vec::new() }
    }
}

/// Tells whether a delivery has begun to change the cluster, so that an `interrupt` step can kill the engine.
pub type HasBegun<'a> = &'a dyn Fn() -> bool;

/// What becomes of a unit's objects when the engine stops managing the unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Uninstall,
    /// The objects stay, for another engine to take over.
    Orphan,
}

/// One more look at a unit whose input is unchanged, which driftsim asks for instead of waiting for the engine's interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForcedPass {
    /// The pass comes with a commit that changes nothing, and so with a fresh rendering.
    pub new_commit: bool,
}

impl ForcedPass {
    pub const PLAIN: Self = Self { new_commit: false };
    pub const NEW_COMMIT: Self = Self { new_commit: true };
}

/// One way of delivering sources to units. An engine writes to the cluster as `Actor::Engine` only.
///
/// A source that the engine refuses is an [`Outcome`]. `Err` means that the engine itself broke, or that a wait ended
/// by time alone, and makes the trial inconclusive. Dropping the engine stops its programs.
pub trait Engine {
    fn describe(&self) -> Description;

    /// Whether an object is the engine's own, such as an Application. Those hold the user's values, and are never recorded.
    fn is_own(&self, _key: &ObjectKey) -> bool {
        false
    }

    /// Returns the chart of a repository of which a step delivers that one chart and nothing else.
    fn sole_chart(&self, _delivery: &Delivery) -> Option<ChartInfo> {
        None
    }

    /// Readies the cluster for a delivery, and returns the units in it.
    ///
    /// A second call, after the delivery, readies nothing. Its builds have the values that the engine really used.
    fn prepare(&mut self, delivery: &Delivery) -> Result<Vec<PreparedUnit>>;

    /// Installs, upgrades or rolls back, and returns when the engine has finished, has given up or is plainly going in circles.
    ///
    /// As soon as `interrupt` holds, the engine is killed as by a crash, and the outcome is `Interrupted`.
    /// The next call finds the engine running again.
    fn deliver(&mut self, delivery: &Delivery, interrupt: Option<HasBegun>) -> Result<Delivered>;

    /// Runs the chart's tests on a cluster with real pods, if this engine's users do so.
    fn test(&mut self, _unit: &Unit) -> Result<Outcome> {
        Ok(Outcome::Succeeded)
    }

    /// Stops managing a unit. This is also called after a failed install, and succeeds if there is nothing to remove.
    fn remove(&mut self, unit: &Unit, removal: Removal) -> Result<Outcome>;

    /// Moves to other versions of the engine's programs, before Kubernetes moves. Each unit is left alone until it is
    /// next asked about. Returns whether the next delivery is made in full even if nothing in it has changed.
    fn move_to(&mut self, _spec: &EngineSpec) -> Result<bool> {
        Ok(false)
    }

    /// Makes the engine look at these units once more, and waits until it has done what it then decides to do.
    fn reconcile(&mut self, units: &[&Unit], pass: ForcedPass) -> Result<Vec<EngineState>>;

    /// Returns what the unit's settings promise if `fields` of `object` are edited, and the setting that says so.
    /// With no fields, the object is deleted.
    fn drift_promise(&self, unit: &Unit, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String);
}
