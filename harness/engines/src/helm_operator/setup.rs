//! What an operator is started with, be it real or modelled.

use std::{path::PathBuf, sync::Arc, time::Duration};

use driftsim_cluster::Cluster;
use driftsim_core::{object::ObjectKey, scenario::engines::HelmOperatorOptions};
use driftsim_host::programs::Installed;

use crate::helm::Helm;

/// helm-operator's default for its reconcile period.
const DEFAULT_PERIOD: Duration = Duration::from_secs(60);

/// The cluster and the programs that the operators of one trial run on.
#[derive(Clone)]
pub struct OperatorHost {
    pub cluster: Arc<Cluster>,
    /// Helm 3, which the operator has built in.
    pub helm: Helm,
    /// The real helm-operator program. Without it, the model runs.
    pub real: Option<Installed>,
}

/// One entry of `watches.yaml`, and the one custom resource of its kind.
#[derive(Clone, PartialEq)]
pub struct WatchEntry {
    pub resource: ObjectKey,
    pub chart: PathBuf,
    pub chart_name: String,
    pub options: HelmOperatorOptions,
}

impl WatchEntry {
    pub fn namespace(&self) -> &str {
        self.resource.namespace.as_deref().unwrap_or_default()
    }

    /// The time between passes that nothing has asked for.
    pub fn period(&self) -> Duration {
        self.options.reconcile_period.map_or(DEFAULT_PERIOD, |period| period.0)
    }
}
