use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use serde_json::Value;

use super::EngineSpec;
use crate::{
    chart_ref::ChartRef,
    object::{FieldPath, ObjectPattern},
    recording::{StepKind, StepRole},
    scenario::{
        Cascade, EngineKind, PinValue, Run, ScenarioFile,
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
    /// The same for every folder of manifests.
    pub manifests: BTreeMap<PathBuf, String>,
    /// The dotted path to the first thing that starts a program of the scenario's choosing.
    pub executes: Option<String>,
    /// What a reader of the report should know about the steps.
    pub remarks: Vec<String>,
}

impl Plan {
    pub fn needs_network(&self) -> bool {
        self.file.scenario.tags.iter().any(|tag| tag == "network") || self.charts.keys().any(ChartRef::needs_network)
    }

    /// Each state of the repository that a step delivers.
    pub fn repositories(&self) -> impl Iterator<Item = &RepositorySource> {
        self.deliveries().filter_map(|delivery| delivery.source.as_repository())
    }

    pub fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.steps.iter().filter_map(PlannedStep::delivery)
    }

    /// What the first step with this role delivers.
    pub fn delivery(&self, role: StepRole) -> Option<&Delivery> {
        self.steps.iter().find(|step| step.role == role)?.delivery()
    }
}

#[derive(Clone, Debug)]
pub struct PlannedStep {
    pub name: String,
    pub kind: StepKind,
    pub role: StepRole,
    pub action: Action,
    /// The engine for this step, where that is not the cell's.
    pub engine: Option<EngineSpec>,
    pub continue_on_failure: bool,
}

impl PlannedStep {
    pub fn delivery(&self) -> Option<&Delivery> {
        match &self.action {
            Action::Deliver(delivery) => Some(delivery),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Deliver(Box<Delivery>),
    Uninstall(Box<Unit>),
    Test(Box<Unit>),
    /// The cell says what moves.
    Platform,
    Apply(Applied),
    Edit {
        object: ObjectPattern,
        /// A label selector, as [`picks`](crate::object::picks) takes it.
        selector: Option<Value>,
        edit: Edit,
        subresource: Option<String>,
        manager: Option<String>,
        ignore_not_found: bool,
    },
    /// A `wait`, or with no time an `assert`. It holds under other engines than those listed.
    Expect {
        condition: Condition,
        within: Duration,
        engines: Vec<EngineKind>,
    },
    /// Without an edit, driftsim chooses one for each object.
    Drift {
        unit: Box<Unit>,
        object: ObjectPattern,
        edit: Option<Edit>,
    },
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
    /// The source is a past release, which nobody can change.
    pub released: bool,
    /// The step whose delivery a rollback goes back to.
    pub restores: Option<String>,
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
}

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
    /// Only a running trial can add these to `values`.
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

    pub fn values(&self) -> Option<&Values> {
        self.as_chart().map(|source| &source.values)
    }

    /// Whether both name the same chart with the same values, or the same folder.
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

#[derive(Clone, Debug)]
pub struct Applied {
    pub objects: Vec<Value>,
    pub namespace: String,
    pub server_side: bool,
    pub manager: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Merge(Value),
    Json(Value),
    Delete(Cascade),
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub object: ObjectPattern,
    /// `None` means at least one.
    pub count: Option<usize>,
    pub status: Option<String>,
    pub fields: BTreeMap<FieldPath, Value>,
}
