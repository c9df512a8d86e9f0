//! Tells Argo CD that a custom kind is healthy, where no operator runs that could say so.
//!
//! A repository's custom kinds are known beforehand and have their operators in other units, so they are healthy from the
//! start. Any other kind is assumed healthy only when a sync is stuck on it.

use driftsim_cluster::STAND_IN;
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::Simulated,
};

use super::{
    instance::Instance,
    settings::{self, ArgoCdConfig},
    status::App,
};

/// Returns the key and the value of `argocd-cm` that make every object of this object's kind healthy.
pub(super) fn always_healthy(object: &ObjectKey) -> (String, String) {
    (settings::customization("health", object), r#"return {status = "Healthy"}"#.into())
}

/// The kinds that have been declared healthy because a sync was stuck on them.
#[derive(Default)]
pub(super) struct AssumedHealth {
    config: ArgoCdConfig,
    simulated: Vec<Simulated>,
}

impl AssumedHealth {
    pub fn config(&self) -> &ArgoCdConfig {
        &self.config
    }

    pub fn simulated(&self) -> &[Simulated] {
        &self.simulated
    }

    /// Assumes the health of the custom kinds that `stuck` Applications wait for, and returns whether any is new.
    ///
    /// Before a PostSync hook Argo CD waits for every object's health, which a custom resource cannot reach without its
    /// operator. That is the simulation's doing, unless the chart's own sync waves wait for a kind that is no stand-in.
    pub fn assume_for_awaited_kinds<'a>(&mut self, instance: &Instance, stuck: impl Iterator<Item = &'a App>) -> bool {
        let known_before = self.config.len();
        let crds = instance.cluster.mirror().of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
        for app in stuck.filter(|app| !app.message().contains("deletion of")) {
            for awaited in app.awaited() {
                let Some(crd) = crds.iter().find(|crd| defines(crd, &awaited)) else { continue };
                let may_assume = crd.label(STAND_IN).is_some() || !app.has_wave_after(&awaited);
                let (setting, script) = always_healthy(&awaited);
                if may_assume
                    && !instance.config().contains_key(&setting)
                    && self.config.insert(setting, script).is_none()
                {
                    let detail = "no operator reports on this kind, so Argo CD was told that it is healthy and went on with its hooks";
                    self.simulated.push(Simulated::new(format!("health of {}", awaited.kind), detail));
                }
            }
        }
        self.config.len() > known_before
    }
}

fn defines(crd: &Object, object: &ObjectKey) -> bool {
    crd["spec"]["group"] == object.group && crd["spec"]["names"]["kind"] == object.kind
}
