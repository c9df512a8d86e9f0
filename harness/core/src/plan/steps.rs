//! A plan and its steps, with every default filled in and every file read.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use crate::{
    chart_ref::ChartRef,
    copy::ClusterCopy,
    object::{FieldPath, ObjectPattern},
    recording::{StepKind, StepRole},
    scenario::{
        ByHand, Cascade, EngineKind, PinValue, Run, ScenarioFile,
        engines::{ArgoCdOptions, FluxOptions, HelmOperatorOptions, HelmOptions, TerraformOptions},
    },
    values::Values,
};

/// A scenario that has passed every check that needs no program.
#[derive(Clone, Debug)]
pub struct Plan {
    pub file: ScenarioFile,
    /// The scenario's folder, absolute.
    pub dir: PathBuf,
    /// Each release's namespace.
    pub namespaces: BTreeMap<String, String>,
    pub steps: Vec<PlannedStep>,
    /// Every chart, with the dotted path to its first mention.
    pub charts: BTreeMap<ChartRef, String>,
    /// Every folder of manifests, with the dotted path to its first mention.
    pub manifests: BTreeMap<PathBuf, String>,
    /// The dotted path to the first thing that starts a program of the scenario's choosing.
    pub executes: Option<String>,
    /// What a reader of the report should know about the steps.
    pub remarks: Vec<String>,
    /// The copy of a cluster that the trials run on.
    pub copy: Option<Arc<ClusterCopy>>,
    /// What the command that made the scenario knows besides.
    pub context: super::PlanContext,
}

impl Plan {
    /// Whether the scenario is tagged `network`, or names a chart that has to be fetched.
    pub fn needs_network(&self) -> bool {
        self.file.scenario.tags.iter().any(|tag| tag == "network") || self.charts.keys().any(ChartRef::needs_network)
    }

    /// Each state of the repository that a step delivers.
    pub fn repositories(&self) -> impl Iterator<Item = &RepositorySource> {
        self.deliveries().filter_map(|delivery| delivery.source.as_repository())
    }

    /// What each delivering step delivers, in order.
    pub fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.steps.iter().filter_map(PlannedStep::delivery)
    }

    /// What the first step with this role delivers.
    pub fn delivery(&self, role: StepRole) -> Option<&Delivery> {
        self.steps.iter().find(|step| step.role == role)?.delivery()
    }
}

/// An engine and its versions. A version is a prefix; `None` is the newest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EngineSpec {
    pub kind: EngineKind,
    pub helm: Option<String>,
    pub argocd: Option<String>,
}

/// One step of a plan.
#[derive(Clone, Debug)]
pub struct PlannedStep {
    /// The label that reports show and that `expect` and `allow` entries refer to. It is unique in the plan.
    pub name: String,
    pub kind: StepKind,
    pub role: StepRole,
    pub action: Action,
    /// The engine for this step, where that is not the cell's.
    pub engine: Option<EngineSpec>,
    pub continue_on_failure: bool,
}

impl PlannedStep {
    /// What the step delivers, if it hands the engine a source.
    pub fn delivery(&self) -> Option<&Delivery> {
        match &self.action {
            Action::Deliver(delivery) => Some(delivery),
            _ => None,
        }
    }
}

/// What a step does.
#[derive(Clone, Debug)]
pub enum Action {
    Deliver(Box<Delivery>),
    Uninstall(Box<Unit>),
    Test(Box<Unit>),
    /// Moves the platform by the ranges of the cell.
    Platform,
    Apply(Applied),
    /// A `patch` or a `delete`.
    Edit {
        object: ObjectPattern,
        /// A label selector, as [`picks`](crate::object::picks) takes it.
        selector: Option<Value>,
        edit: Edit,
        subresource: Option<String>,
        manager: Option<String>,
        ignore_not_found: bool,
    },
    /// A `wait`, or with no time an `assert`.
    Expect {
        condition: Condition,
        within: Duration,
        /// The engines under which the condition is checked. An empty list means all.
        engines: Vec<EngineKind>,
    },
    /// A change behind the engine's back. Without an edit, driftsim chooses one for each object.
    Drift {
        unit: Box<Unit>,
        object: ObjectPattern,
        edit: Option<Edit>,
    },
    /// An `outage`, or without `down` a `restore`.
    Outage {
        workload: ObjectPattern,
        down: bool,
    },
    Run(Run),
}

/// What an engine reconciles and owns objects for, with the settings in force for one step.
/// A scenario lists its units under `releases`.
#[derive(Clone, Debug)]
pub struct Unit {
    pub name: String,
    pub namespace: String,
    pub settings: Settings,
}

/// A unit's settings for each engine. Only those of the engine in charge take effect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub helm: HelmOptions,
    pub argocd: ArgoCdOptions,
    pub flux: FluxOptions,
    pub terraform: TerraformOptions,
    pub helm_operator: HelmOperatorOptions,
}

impl Settings {
    /// Whether some engine is told to keep the previous values.
    pub(super) fn reuses_values(&self) -> bool {
        let flux = self.flux.upgrade.as_ref().and_then(|upgrade| upgrade.preserve_values);
        [self.helm.reuse_values, self.helm.reset_then_reuse_values, self.terraform.reuse_values, flux]
            .contains(&Some(true))
    }
}

/// The state that an engine is asked to reach.
#[derive(Clone, Debug)]
pub struct Delivery {
    pub unit: Unit,
    /// `Install`, `Upgrade`, `Interrupt` or `Rollback`. A rollback holds the source and settings to go back to.
    pub kind: StepKind,
    pub source: Source,
    /// Whether the source is a past release or the base of a change, which nobody can alter any more.
    pub released: bool,
    /// Whether the step takes over what the copy of a cluster already runs.
    pub copied: bool,
    /// The step whose delivery a rollback goes back to.
    pub restores: Option<String>,
    /// The name of the step that makes this delivery.
    pub step: String,
}

/// Anything that can be delivered.
#[derive(Clone, Debug)]
pub enum Source {
    Chart(Box<ChartSource>),
    /// A folder of plain manifests, or one with a kustomization.
    Manifests(PathBuf),
    Repository(Box<RepositorySource>),
}

/// One state of a GitOps repository. See [`Repository`](crate::scenario::Repository).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RepositorySource {
    pub root: Option<PathBuf>,
    pub revision: Option<String>,
    pub branch: Option<String>,
    pub path: Option<PathBuf>,
    pub objects: Vec<Value>,
    pub urls: Vec<String>,
    pub units: Option<BTreeSet<String>>,
    pub variables: BTreeMap<String, String>,
    pub by_hand: ByHand,
    /// The copy of the cluster that the repository is delivered to, which has what the repository does not declare.
    pub copy: Option<Arc<ClusterCopy>>,
}

/// A chart with its values.
#[derive(Clone, Debug)]
pub struct ChartSource {
    pub chart: ChartRef,
    /// A copy of `chart` from elsewhere, to compare it with.
    pub same_as: Option<ChartRef>,
    /// The charts of further Argo CD sources and `same_as`, by the text that names them.
    pub other_charts: BTreeMap<String, ChartRef>,
    pub values: Values,
    /// False if the values were carried over from the previous delivery.
    pub gives_values: bool,
    /// The values that are read from Secrets. Only a running trial can add them to `values`.
    pub pins: Vec<PinValue>,
}

impl Source {
    pub fn as_chart(&self) -> Option<&ChartSource> {
        match self {
            Self::Chart(source) => Some(source),
            _ => None,
        }
    }

    pub fn as_repository(&self) -> Option<&RepositorySource> {
        match self {
            Self::Repository(source) => Some(source),
            _ => None,
        }
    }

    /// The user's values. Only a chart has any.
    pub fn values(&self) -> Option<&Values> {
        self.as_chart().map(|source| &source.values)
    }

    /// Whether both name the same chart with the same values, the same folder, or the same state of a repository.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Chart(one), Self::Chart(other)) => {
                (&one.chart, &one.values, &one.pins) == (&other.chart, &other.values, &other.pins)
            }
            (Self::Manifests(one), Self::Manifests(other)) => one == other,
            (Self::Repository(one), Self::Repository(other)) => one == other,
            _ => false,
        }
    }
}

/// The objects of an `apply` step, and how kubectl is to apply them.
#[derive(Clone, Debug)]
pub struct Applied {
    pub objects: Vec<Value>,
    /// The namespace for objects that name none.
    pub namespace: String,
    pub server_side: bool,
    /// The field manager to write as.
    pub manager: Option<String>,
}

/// A change that the user makes to one object.
#[derive(Clone, Debug)]
pub enum Edit {
    /// A JSON merge patch.
    Merge(Value),
    /// A list of JSON Patch operations.
    Json(Value),
    Delete(Cascade),
}

/// The state that a `wait` or an `assert` asks of some objects.
#[derive(Clone, Debug)]
pub struct Condition {
    pub object: ObjectPattern,
    /// How many objects must match. `None` means at least one.
    pub count: Option<usize>,
    /// The type of a status condition that must be `True` in each.
    pub status: Option<String>,
    /// The values that fields must have in each. Null asks for a field to be absent.
    pub fields: BTreeMap<FieldPath, Value>,
}
