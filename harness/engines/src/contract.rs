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
    programs::{Program, Programs},
    sources::{Chart, Sources},
};

use crate::{
    gitops::UnitLoader,
    helm::{Build, Helm, Template},
};

/// What an engine starts from. The units' namespaces exist, and the plan's sources are fetched.
#[derive(Clone)]
pub struct Context {
    pub cluster: Arc<Cluster>,
    pub programs: Arc<Programs>,
    pub sources: Arc<Sources>,
    pub unit_loader: Arc<UnitLoader>,
    pub plan: Arc<Plan>,
    pub engine: EngineSpec,
    pub controllers: ControllerChoice,
}

impl Context {
    /// The Helm of this version, or else the newest, with the gateway as its way to the network.
    pub fn helm(&self, version: Option<&str>) -> Result<Helm> {
        Ok(Helm::new(self.programs.get(Program::Helm, version)?, &self.cluster)?.through(&self.unit_loader.network()?))
    }

    /// For an engine that delivers only charts, and has refused any other source before the trial.
    pub fn chart<'d>(&self, delivery: &'d Delivery) -> Result<(Arc<Chart>, &'d ChartSource)> {
        let source = delivery.source.as_chart().context("this engine delivers only charts")?;
        Ok((self.sources.chart(&source.chart)?, source))
    }

    /// As `helm` itself would render a delivery's chart.
    pub fn template(&self, helm: &Helm, delivery: &Delivery) -> Result<Template> {
        let (chart, source) = self.chart(delivery)?;
        Ok(Template::of(helm, delivery, chart, source.values.clone()))
    }
}

/// Asked for at each step, and again when the engine stops.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub facts: EngineFacts,
    pub programs: BTreeMap<String, String>,
    /// The version of Helm that is most like the engine's own, for a `run` step.
    pub helm_version: Option<String>,
    pub simulated: Vec<Simulated>,
    pub remarks: Vec<String>,
}

/// A unit inside a repository that has objects in the cluster, or is to get them.
pub struct Member {
    pub unit: ObjectKey,
    /// `None` if it keeps what it has.
    pub builds: Option<Vec<Build>>,
    /// The engine makes this namespace if it is missing.
    pub creates_namespace: Option<String>,
}

/// One forced pass with unchanged input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pass {
    /// Comes with a commit that changes nothing, and so with a fresh rendering.
    pub new_commit: bool,
}

/// One way of delivering sources to units. It writes to the cluster as `Actor::Engine` only.
///
/// A source that the engine refuses is an [`Outcome`]. `Err` means that the engine
/// itself broke, which makes the trial inconclusive. Every wait has a deadline and
/// ends with the last state seen. Dropping the engine stops its programs.
pub trait Engine {
    fn describe(&self) -> Description;

    /// The engine's own objects, such as Applications and HelmReleases. They hold the user's values, and are never recorded.
    fn is_own(&self, _key: &ObjectKey) -> bool {
        false
    }

    /// How the engine gets objects from a delivery: its own source first, then further ones.
    fn builds(&self, delivery: &Delivery) -> Result<Vec<Build>>;

    /// For a repository, in place of `builds`: readies the cluster for a delivery, and returns the units in it.
    fn prepare(&mut self, _delivery: &Delivery) -> Result<Vec<Member>> {
        Ok(Vec::new())
    }

    /// For a repository of which only one chart is delivered.
    fn sole_chart(&self, _delivery: &Delivery) -> Option<ChartInfo> {
        None
    }

    /// How the units inside a repository stood after its last step.
    fn members(&self) -> Vec<UnitState> {
        Vec::new()
    }

    /// The objects in the cluster that a unit takes its values from.
    fn inputs(&self, _unit: &Unit) -> Vec<ObjectKey> {
        Vec::new()
    }

    /// Installs, upgrades or rolls back, and returns when the engine has finished, has given up or is plainly going in circles.
    fn deliver(&mut self, delivery: &Delivery) -> Result<Outcome>;

    /// Starts an upgrade and kills the engine, as a crash would, as soon as `begun` holds. The next call finds the engine running again.
    /// Returns `Interrupted`, or the upgrade's own outcome if it ended first.
    fn interrupt(&mut self, delivery: &Delivery, begun: &dyn Fn() -> bool) -> Result<Outcome>;

    /// Runs the chart's tests, if that is something that this engine's users do. The cluster runs pods.
    fn test(&mut self, _unit: &Unit) -> Result<Outcome> {
        Ok(Outcome::Succeeded)
    }

    /// Also called after a failed install, and succeeds if there is nothing to remove.
    fn uninstall(&mut self, unit: &Unit) -> Result<Outcome>;

    /// Called at the `platform` step, before Kubernetes moves. `spec` is of the engine's own kind. It leaves each unit alone
    /// until it is next asked about it. Returns whether it then delivers in full even what has not changed.
    fn move_to(&mut self, _spec: &EngineSpec) -> Result<bool> {
        Ok(false)
    }

    /// Stops managing a unit and leaves its objects, for another engine to take over.
    fn let_go(&mut self, _unit: &Unit) -> Result<()> {
        Ok(())
    }

    /// The passes that expose a loop after a delivery. The runner repeats the last one without a commit while it still changes something.
    fn passes(&self) -> Vec<Pass> {
        vec![Pass { new_commit: false }]
    }

    /// Makes the engine look at these units once more, at once if it can, and waits until it has done what it then decides to do.
    fn reconcile(&mut self, units: &[&Unit], pass: Pass) -> Result<Vec<EngineState>>;

    /// What the unit's settings promise if `fields` of `object` are edited, or with no fields if it is deleted, and which setting says so.
    fn drift_promise(&self, unit: &Unit, object: &Object, fields: &[FieldPath]) -> (DriftPromise, String);
}
