//! Starting and stopping an operator, real or modelled.

use anyhow::Result;
use driftsim_core::recording::Actor;
use driftsim_host::{
    clock::Wait,
    process::{Child, Command},
};
use serde_json::json;

use super::{
    log::OperatorLog,
    model::OperatorModel,
    resource,
    setup::{OperatorHost, WatchEntry},
};

/// A running operator. Dropping it kills it, as a crash would.
pub enum Operator {
    Real(Box<Child>),
    Model(OperatorModel),
}

impl Operator {
    /// Starts an operator for one watch. Its first pass follows at once.
    pub fn start(host: &OperatorHost, watch: &WatchEntry, log: &OperatorLog) -> Result<Self> {
        let Some(program) = &host.real else { return OperatorModel::start(host, watch, log).map(Self::Model) };
        let options = &watch.options;
        let watches = json!([{
            "group": watch.resource.group,
            "version": resource::VERSION,
            "kind": resource::KIND,
            "chart": watch.chart.to_string_lossy(),
            "watchDependentResources": options.watch_dependent_resources,
            "overrideValues": options.override_values,
            "dryRunOption": options.dry_run_option,
        }]);
        let file = format!("helm-operator/{}/{}.yaml", watch.namespace(), watch.resource.name);
        let command = (Command::new(&program.path).args(["run", "--suppress-override-values"]))
            .network(host.helm.network())
            .env("HOME", host.helm.home())
            .env("KUBECONFIG", host.cluster.kubeconfig(Actor::Engine))
            .env("WATCH_NAMESPACE", watch.namespace())
            .flag("watches-file", host.cluster.workspace().write(&file, watches.to_string())?)
            .flag("reconcile-period", format!("{}ms", watch.period().as_millis()))
            // Address 0 opens no port.
            .flag("metrics-bind-address", "0")
            .flag("health-probe-bind-address", "0")
            .flag("zap-stacktrace-level", "panic");
        command.serve(log.path()).map(|child| Self::Real(child.into()))
    }

    pub fn ensure_running(&self) -> Result<()> {
        match self {
            Self::Real(child) => child.ensure_running(),
            Self::Model(model) => model.ensure_running(),
        }
    }

    /// Stops the operator, but lets the pass in progress finish first, as the rollout of a new operator would.
    pub fn stop(self) {
        let grace = Wait::OperatorStop.unscaled();
        match self {
            Self::Real(child) => child.terminate(grace),
            Self::Model(model) => model.stop(grace),
        }
    }
}
