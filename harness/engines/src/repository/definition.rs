//! A unit of a repository, and what it delivers.

use std::{collections::BTreeMap, fmt, sync::Arc};

use driftsim_core::{
    InputError,
    object::{Object, ObjectKey},
    recording::{ChartInfo, Declared, Oversight},
    values::Values,
};
use driftsim_host::sources::{Chart, Inputs, Tree};
use serde_json::Value;

use super::keys::key_of;
use crate::helm::{Helm, Template};

/// An Application, ApplicationSet, Kustomization or HelmRelease.
#[derive(Clone)]
pub struct UnitDefinition {
    pub key: ObjectKey,
    pub object: Object,
    /// Only the bootstrap has none.
    pub parent: Option<ObjectKey>,
    /// Empty for the cluster that the engine runs in.
    pub destination: String,
    /// For the objects that name none.
    pub namespace: Option<String>,
    pub depends_on: Vec<ObjectKey>,
    /// What it cannot do without: its source, its project, and where it takes values from.
    pub needs: Vec<ObjectKey>,
    /// Equal for two members with the same content. It is known without loading them.
    pub fingerprint: String,
    /// The settings from elsewhere that decide how its content is delivered.
    pub settings: String,
    pub inputs: Vec<Inputs>,
    /// It may declare further units or the engine's settings, so it is always loaded.
    pub may_be_parent: bool,
    /// Its engine leaves it alone. It is loaded all the same, because the units inside it go on working.
    pub is_suspended: bool,
    /// One that shows without loading it.
    pub problem: Option<Problem>,
}

#[derive(Clone, Default)]
pub struct Content {
    /// What comes from no chart.
    pub objects: Vec<Declared>,
    pub charts: Vec<ChartUse>,
    /// What the charts give without a cluster. A trial renders them anew.
    pub rendered: Vec<Object>,
    /// Flux's own CRDs. They say which rules hold in the user's cluster, and a trial does not deliver them.
    pub withheld: Vec<Object>,
    /// A chart does not render so, perhaps for want of a CRD.
    pub wants_a_cluster: bool,
    /// The engine makes this namespace if it is missing.
    pub creates_namespace: Option<String>,
    /// Secrets and ConfigMaps that the repository lacks or has encrypted.
    pub stand_ins: Vec<ObjectKey>,
    pub kustomization: Option<KustomizationPlan>,
    pub problem: Option<Problem>,
}

/// What a Kustomization's controller is given.
#[derive(Clone)]
pub struct KustomizationPlan {
    pub artifact: Arc<Tree>,
    /// Over its own.
    pub variables: BTreeMap<String, String>,
    /// After its own.
    pub patches: Vec<Value>,
    /// The variables that its objects use and that none of its sources gives.
    pub unset_variables: Vec<Oversight>,
}

#[derive(Clone)]
pub struct ChartUse {
    pub release: String,
    pub namespace: String,
    pub chart: Arc<Chart>,
    /// As its source has it, before the engine changes its version.
    pub published: Arc<Chart>,
    pub info: ChartInfo,
    pub values: Values,
    pub skip_crds: bool,
    pub args: Vec<String>,
}

/// Why a unit does not run.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// The engine would fail on it anywhere.
    Broken(String),
    /// So it would, because a chart or a revision that it names does not exist.
    Missing(String),
    /// It cannot be had here, or is not safe to build.
    Unavailable(String),
    Suspended,
}

impl Problem {
    /// Sorts a failure to fetch something: it is missing only if the input is at fault wherever it is used.
    pub fn of(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        match error.downcast_ref::<InputError>() {
            Some(mistake) if !mistake.is_out_of_reach() => Self::Missing(message),
            _ => Self::Unavailable(message),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broken(message) | Self::Missing(message) | Self::Unavailable(message) => f.write_str(message),
            Self::Suspended => f.write_str("suspended"),
        }
    }
}

impl ChartUse {
    /// As `helm install` would render it.
    pub fn template(&self, helm: &Helm) -> Template {
        let Self { release, namespace, chart, values, skip_crds, args, .. } = self.clone();
        Template {
            helm: helm.clone(),
            release,
            namespace,
            chart,
            values,
            skip_crds,
            is_upgrade: false,
            lookups: true,
            args,
        }
    }
}

impl From<Problem> for Content {
    fn from(problem: Problem) -> Self {
        Self { problem: Some(problem), ..Self::default() }
    }
}

impl Content {
    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(|declared| &declared.object).chain(&self.rendered).chain(&self.withheld)
    }

    /// Whether both deliver the same. What is random in one is so in the other.
    pub fn is_like(&self, other: &Self) -> bool {
        let charts = |content: &Self| {
            let chart = |it: &ChartUse| {
                (it.chart.info.digest.clone(), it.values.tree().clone(), it.release.clone(), it.skip_crds)
            };
            content.charts.iter().map(chart).collect::<Vec<_>>()
        };
        let objects = |content: &Self| content.objects.iter().map(|it| it.object.clone()).collect::<Vec<_>>();
        self.problem.is_none()
            && other.problem.is_none()
            && objects(self) == objects(other)
            && self.withheld == other.withheld
            && charts(self) == charts(other)
    }
}

impl UnitDefinition {
    pub fn new(object: &Object) -> Self {
        let (destination, namespace, depends_on, needs, fingerprint, settings, inputs) = Default::default();
        Self {
            key: key_of(object),
            object: object.clone(),
            parent: None,
            destination,
            namespace,
            depends_on,
            needs,
            fingerprint,
            settings,
            inputs,
            may_be_parent: false,
            is_suspended: false,
            problem: None,
        }
    }

    /// Whether its own text, or one of its files in the repository, holds one of `words`.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let mut texts =
            std::iter::once(self.object["spec"].to_string()).chain(self.inputs.iter().flat_map(Inputs::texts));
        texts.any(|text| words.iter().any(|word| text.contains(word)))
    }
}

#[cfg(test)]
mod tests {
    use driftsim_core::chart_ref::ChartRef;
    use driftsim_host::{programs::Programs, sources::Sources};

    use super::*;

    #[test]
    fn what_cannot_be_reached_is_unavailable_and_what_is_not_there_is_missing() {
        let sources = Sources::new(Programs::from_env(true, Default::default()).unwrap().into()).unwrap();
        let dir = sources.scratch().unwrap();
        let problem = |chart| Problem::of(sources.chart(&ChartRef::parse(chart, &dir, None).unwrap()).unwrap_err());
        std::fs::create_dir(dir.join("no-git")).unwrap();
        std::fs::create_dir(dir.join("run--offline")).unwrap();
        for chart in ["oci://example.invalid/shop@1.0.0", "git+no-git#shop@main"] {
            assert!(matches!(problem(chart), Problem::Unavailable(_)), "{chart}");
        }
        assert!(matches!(problem("./run--offline"), Problem::Missing(_)));
    }
}
