//! The inputs from which an engine gets a source's objects.

use std::sync::Arc;

use driftsim_core::{
    plan::Delivery,
    recording::{Declared, StepKind},
    values::Values,
};
use driftsim_host::sources::Chart;

use super::{Folder, Helm};

/// How an engine gets objects from one source.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub enum Build {
    Helm(Template),
    Folder(Folder),
    /// The objects have been built already. The namespace is for those that name none.
    Objects {
        objects: Vec<Declared>,
        namespace: String,
    },
}

impl Build {
    /// The builds that Helm renders.
    pub fn templates(builds: &[Self]) -> Vec<Template> {
        let template = |build: &Self| if let Self::Helm(template) = build { Some(template.clone()) } else { None };
        builds.iter().filter_map(template).collect()
    }
}

/// The input of one `helm template`.
#[derive(Clone, Debug)]
pub struct Template {
    pub helm: Helm,
    pub release: String,
    pub namespace: String,
    pub chart: Arc<Chart>,
    pub values: Values,
    pub skip_crds: bool,
    pub is_upgrade: bool,
    /// Whether the engine upgrades as `--reuse-values` does, with the previous chart's defaults in place of this one's.
    /// A rendering has this chart's all the same.
    pub keeps_old_defaults: bool,
    /// Whether `lookup` may read the cluster.
    pub lookups: bool,
    /// More arguments for helm, such as a post-renderer.
    pub args: Vec<String>,
}

impl Template {
    /// The input for rendering a delivery as Helm itself would.
    pub fn of(helm: &Helm, delivery: &Delivery, chart: Arc<Chart>, values: Values) -> Self {
        Self {
            helm: helm.clone(),
            release: delivery.unit.name.clone(),
            namespace: delivery.unit.namespace.clone(),
            chart,
            values,
            skip_crds: false,
            is_upgrade: delivery.kind != StepKind::Install,
            keeps_old_defaults: false,
            lookups: true,
            args: Vec::new(),
        }
    }
}
