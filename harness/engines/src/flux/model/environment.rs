//! What the modelled controllers share, and the HelmRelease fields that they cannot honour.

use std::{
    fs::File,
    io::Write,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use driftsim_cluster::{Cluster, api::Api};
use driftsim_core::{object::Object, recording::Actor, scenario::engines::FluxOptions, yaml};
use driftsim_host::programs::Programs;
use serde_json::Value;

use crate::{
    flux::{
        events::{Events, FluxEvent},
        objects::{HELM_GROUP, ReleaseAddress},
        status::now,
    },
    helm::Helm,
};

/// The cluster, the programs and the event stream that all modelled controllers work with.
pub struct ModelEnvironment {
    pub cluster: Arc<Cluster>,
    pub programs: Arc<Programs>,
    pub helm: Helm,
    pub events: Events,
    /// helm-controller's `--default-service-account`.
    pub default_account: Mutex<Option<String>>,
}

impl ModelEnvironment {
    /// The ServiceAccount that a unit's controller acts as. The copy of a Kustomization names even the default one.
    pub(super) fn account_of(&self, unit: &Object) -> Option<String> {
        match unit["spec"]["serviceAccountName"].as_str() {
            Some(name) if !name.is_empty() => Some(name.into()),
            _ if unit.group() == HELM_GROUP => self.default_account.lock().unwrap().clone(),
            _ => None,
        }
    }

    /// A connection and a kubeconfig that act as a unit's account, if it has one.
    pub(super) fn connect_as(&self, unit: &Object) -> Result<(Api, PathBuf)> {
        let cluster = &self.cluster;
        let own = self.cluster.kubeconfig(Actor::Engine);
        let Some(account) = self.account_of(unit) else {
            return Ok((cluster.api(Actor::Engine).clone(), own));
        };
        let mut config: Value = yaml::parse("kubeconfig", &yaml::read_text(&own)?)?.unwrap_or_default();
        let namespace = unit.namespace().unwrap_or_default();
        config["users"][0]["user"]["as"] = format!("system:serviceaccount:{namespace}:{account}").into();
        let kubeconfig = cluster.workspace().write(&format!("flux/{}.kubeconfig", unit.uid()), config.to_string())?;
        Ok((Api::connect(&kubeconfig)?, kubeconfig))
    }

    /// Appends a line about a release to the model's log.
    pub(super) fn log(&self, release: &ReleaseAddress, text: &str) -> Result<()> {
        let path = self.cluster.workspace().dir("logs")?.join("helm-controller-model.log");
        let line = format!("{} {}/{}: {text}\n", now(), release.namespace, release.name);
        Ok(File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())?)
    }

    /// Sends an event about a release. The log gets only the reason, because Helm's errors can quote values.
    pub(super) fn emit(&self, release: &ReleaseAddress, reason: &str, message: &str) -> Result<()> {
        self.events.push(FluxEvent { release: release.clone(), reason: reason.into(), message: message.into() });
        self.log(release, reason)
    }
}

/// The dotted path of a field that the model would have to ignore.
pub fn unmodelled_field(options: &FluxOptions) -> Option<String> {
    if let Some(index) = options.depends_on.iter().flatten().position(|dependency| dependency.ready_expr.is_some()) {
        return Some(format!("dependsOn.{index}.readyExpr"));
    }
    let fields = [
        ("healthCheckExprs", options.health_check_exprs.as_ref().is_some_and(|rules| !rules.is_empty())),
        ("persistentClient", options.persistent_client == Some(false)),
    ];
    fields.into_iter().find(|(_, given)| *given).map(|(name, _)| name.into())
}
