//! One HelmRelease during one pass: its spec, its status, and the way to the cluster.

use std::path::PathBuf;

use anyhow::{Context, Result};
use driftsim_cluster::{
    Stop,
    api::{Api, Patch, Write},
};
use driftsim_core::{object::Object, recording::Actor, scenario::engines::FluxOptions};
use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::ModelEnvironment;
use crate::flux::{
    objects::{REQUESTED_AT, ReleaseAddress, generation, without_nulls},
    policy::on,
    status::{READY, RELEASED, REMEDIATED, ReleaseStatus, STALLED, TEST_SUCCESS, Truth},
    versions::options_of,
};

/// For Flux's own objects.
pub const AS_CONTROLLER: Write = Write::by("helm-controller");
/// For the release's objects. Flux has one field manager for its Helm actions and its other writes.
/// The helm program's name for itself cannot be changed, so the model takes that.
pub const AS_HELM: Write = Write::by("helm");

pub struct ReleasePass<'a> {
    pub environment: &'a ModelEnvironment,
    pub stop: &'a Stop,
    pub object: Object,
    pub address: ReleaseAddress,
    /// The name in Helm's storage.
    pub name: String,
    /// Where the objects go. The helm program keeps its storage there too, whatever `storageNamespace` says.
    pub namespace: String,
    pub options: FluxOptions,
    pub status: ReleaseStatus,
    /// These two act as the `serviceAccountName`, if there is one.
    pub api: Api,
    pub kubeconfig: PathBuf,
}

pub fn digest(value: &impl Serialize) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(json!(value).to_string())))
}

impl<'a> ReleasePass<'a> {
    pub fn new(environment: &'a ModelEnvironment, stop: &'a Stop, object: Object) -> Result<Self> {
        let options = options_of(&object).context("cannot read a HelmRelease")?;
        let address = ReleaseAddress::from(&object);
        let status = ReleaseStatus::of(&object)?;
        let (api, kubeconfig) = environment.connect_as(&object)?;
        let ReleaseAddress { name, namespace } = ReleaseAddress::of_release(&object);
        Ok(Self { environment, stop, object, address, name, namespace, options, status, api, kubeconfig })
    }

    /// The controller's own connection, with all its rights.
    pub fn own_api(&self) -> &'a Api {
        self.environment.cluster.api(Actor::Engine)
    }

    pub fn generation(&self) -> i64 {
        generation(&self.object)
    }

    /// The value of a `forceAt` or `resetAt` annotation, and whether it is a request that is still open.
    /// Any pass that answers its `requestedAt` closes it, even one that ends before it gets this far.
    pub fn request(&self, annotation: &str, handled: &str) -> (String, bool) {
        let token = self.object.annotation(annotation).unwrap_or(handled);
        let is_new = token != handled && token != self.status.last_handled_reconcile_at;
        (token.into(), is_new && self.object.annotation(REQUESTED_AT) == Some(token))
    }

    pub fn mark(&mut self, kind: &str, truth: Truth, reason: &str, message: &str) {
        self.status.set(kind, truth, reason, message, self.generation());
    }

    /// Sets a condition, and sends an event with the same reason.
    pub fn announce(&mut self, kind: &str, truth: Truth, reason: &str, message: &str) -> Result<()> {
        self.mark(kind, truth, reason, message);
        self.environment.emit(&self.address, reason, message)
    }

    /// The digests of the post-renderers and of the common metadata; empty for none.
    pub fn edit_digests(&self) -> (String, String) {
        let FluxOptions { post_renderers, common_metadata, .. } = &self.options;
        (
            post_renderers.as_ref().map(digest).unwrap_or_default(),
            common_metadata.as_ref().map(digest).unwrap_or_default(),
        )
    }

    /// Derives Ready from the other conditions. The edits count as seen even if their upgrade failed.
    pub fn summarize(&mut self) {
        let test = self.options.test.clone().unwrap_or_default();
        if !on(test.enable) {
            self.status.remove(TEST_SUCCESS);
        }
        let deciding = [RELEASED, TEST_SUCCESS, REMEDIATED].into_iter();
        let deciding = deciding.filter(|kind| *kind != TEST_SUCCESS || !on(test.ignore_failures));
        if let Some(last) = deciding.filter_map(|kind| self.status.condition(kind)).next_back().cloned() {
            let truth = if last.kind == REMEDIATED { Truth::False } else { last.status };
            self.mark(READY, truth, &last.reason, &last.message);
            if truth == Truth::True {
                self.status.remove(STALLED);
            }
        }
        (self.status.observed_post_renderers_digest, self.status.observed_common_metadata_digest) = self.edit_digests();
    }

    pub fn save(&self) -> Result<()> {
        self.patch("/status", without_nulls(json!(self.status)), AS_CONTROLLER.to("status"))
    }

    /// A killed controller writes nothing more, and nothing is written to a successor of the same name.
    pub fn patch(&self, path: &str, value: Value, write: Write) -> Result<()> {
        self.stop.check()?;
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": self.object.uid()},
            {"op": "add", "path": path, "value": value},
        ]);
        self.own_api().patch_as(&self.object, Patch::Json(&patch), write)??;
        Ok(())
    }
}
