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

/// Each known object by its [key](super::key_of), with the unit that declares it.
pub type Declarations = BTreeMap<ObjectKey, (Object, ObjectKey)>;

/// What can be told of an Application, ApplicationSet, Kustomization or HelmRelease without building it.
#[derive(Clone)]
pub struct UnitDefinition {
    pub key: ObjectKey,
    pub object: Object,
    /// The unit that declares this one. Only the bootstrap has none.
    pub parent: Option<ObjectKey>,
    /// The cluster that the unit delivers to. Empty for the cluster that the engine runs in.
    pub destination: String,
    /// The namespace for the unit's objects that name none.
    pub namespace: Option<String>,
    /// The units that must be ready before this one starts.
    pub depends_on: Vec<ObjectKey>,
    /// The objects that the unit cannot do without: its source, its project, and where it takes values from.
    pub needs: Vec<ObjectKey>,
    /// A digest that is equal for two units with the same content, and is known without loading them.
    pub fingerprint: String,
    /// A digest of the settings from elsewhere that decide how the unit's content is delivered.
    pub settings: String,
    /// The files that building the unit may read, for each of its sources.
    pub inputs: Vec<Inputs>,
    /// The unit may declare further units or the engine's settings, so it is always loaded.
    pub may_be_parent: bool,
    /// The engine leaves the unit alone. It is loaded all the same, because the units inside it go on working.
    pub is_suspended: bool,
    /// Why the unit cannot run, if that shows without loading it.
    pub problem: Option<Problem>,
}

/// What a unit delivers, as far as building it without a cluster shows.
#[derive(Clone, Default)]
pub struct Content {
    /// The objects that come from no chart.
    pub objects: Vec<Declared>,
    pub charts: Vec<ChartUse>,
    /// The objects that the charts give without a cluster. A trial renders them anew.
    pub rendered: Vec<Object>,
    /// Flux's own CRDs. They say which rules hold in the user's cluster, and a trial does not deliver them.
    pub withheld: Vec<Object>,
    /// One of the charts does not render without a cluster, perhaps for want of a CRD.
    pub wants_a_cluster: bool,
    /// The engine makes this namespace if it is missing.
    pub creates_namespace: Option<String>,
    /// Secrets and ConfigMaps that the repository lacks or has encrypted.
    pub stand_ins: Vec<ObjectKey>,
    pub kustomization: Option<KustomizationPlan>,
    /// Why the unit could not be built.
    pub problem: Option<Problem>,
}

/// What a Kustomization's controller is given.
#[derive(Clone)]
pub struct KustomizationPlan {
    /// The files that the Kustomization is built from.
    pub artifact: Arc<Tree>,
    /// The variables that driftsim sets over the Kustomization's own.
    pub variables: BTreeMap<String, String>,
    /// The patches that driftsim applies after the Kustomization's own.
    pub patches: Vec<Value>,
    /// The variables that the Kustomization's objects use and that none of its sources gives.
    pub unset_variables: Vec<Oversight>,
}

/// One chart of a unit, with all that Helm needs to render it.
#[derive(Clone)]
pub struct ChartUse {
    pub release: String,
    pub namespace: String,
    pub chart: Arc<Chart>,
    /// The chart as its source has it, before the engine changes its version.
    pub published: Arc<Chart>,
    pub info: ChartInfo,
    pub values: Values,
    pub skip_crds: bool,
    /// More arguments for `helm template`.
    pub args: Vec<String>,
}

/// Why a unit does not run.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// The engine would fail on the unit in any cluster.
    Broken(String),
    /// The engine would fail on the unit, because a chart or a revision that it names does not exist.
    Missing(String),
    /// Something of the unit cannot be fetched on this machine, or is not safe to build.
    Unavailable(String),
    /// The engine has been told to leave the unit alone.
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
    /// The input for rendering the chart as `helm install` would.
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
            keeps_old_defaults: false,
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
    /// Every object of the unit, whether it is plain, rendered or withheld.
    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().map(|declared| &declared.object).chain(&self.rendered).chain(&self.withheld)
    }

    /// Whether all of the unit's objects are known.
    pub fn is_known(&self) -> bool {
        self.problem.is_none() && !self.wants_a_cluster
    }

    /// Whether both deliver the same. Charts are compared by their inputs, so random output makes no difference.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same_chart = |(one, other): (&ChartUse, &ChartUse)| {
            one.chart.info.digest == other.chart.info.digest
                && one.values.tree() == other.values.tree()
                && one.release == other.release
                && one.skip_crds == other.skip_crds
        };
        let objects = self.objects.iter().map(|declared| &declared.object);
        self.problem.is_none()
            && other.problem.is_none()
            && objects.eq(other.objects.iter().map(|declared| &declared.object))
            && self.withheld == other.withheld
            && self.charts.len() == other.charts.len()
            && self.charts.iter().zip(&other.charts).all(is_same_chart)
    }
}

impl UnitDefinition {
    /// A unit of which only its object is known so far.
    pub fn new(object: &Object) -> Self {
        Self {
            key: key_of(object),
            object: object.clone(),
            parent: None,
            destination: String::new(),
            namespace: None,
            depends_on: Vec::new(),
            needs: Vec::new(),
            fingerprint: String::new(),
            settings: String::new(),
            inputs: Vec::new(),
            may_be_parent: false,
            is_suspended: false,
            problem: None,
        }
    }

    /// A digest of the files of each of the unit's sources.
    pub fn input_digests(&self) -> Vec<String> {
        self.inputs.iter().map(Inputs::digest).collect()
    }

    /// Whether both units are built from equal files.
    pub fn has_inputs_of(&self, other: &Self) -> bool {
        self.inputs.len() == other.inputs.len()
            && self.inputs.iter().zip(&other.inputs).all(|(own, other)| own.equals(other))
    }

    /// The object for each of the unit's needs, or `None` where the repository lacks it.
    pub fn needed_objects<'a>(&self, declared: &'a Declarations) -> Vec<Option<&'a Object>> {
        self.needs.iter().map(|need| declared.get(need).map(|(object, _)| object)).collect()
    }

    /// Whether an engine would treat both units alike, whatever their files hold.
    pub fn is_configured_like(&self, other: &Self) -> bool {
        self.object["spec"] == other.object["spec"]
            && self.object["metadata"]["finalizers"] == other.object["metadata"]["finalizers"]
            && self.parent == other.parent
            && self.settings == other.settings
            && self.is_suspended == other.is_suspended
    }

    /// Whether the unit's spec, or one of its files in the repository, holds one of `words`.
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
        std::fs::write(dir.join("run--offline/Chart.yaml"), "name: without-version").unwrap();
        for chart in ["oci://example.invalid/shop@1.0.0", "git+no-git#shop@main"] {
            assert!(matches!(problem(chart), Problem::Unavailable(_)), "{chart}");
        }
        assert!(matches!(problem("./run--offline"), Problem::Missing(_)));
    }
}
