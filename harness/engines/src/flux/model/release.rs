//! One HelmRelease during one pass: its spec, its status, and its connection to the cluster.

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

/// The field manager for writes to Flux's own objects.
pub const AS_CONTROLLER: Write = Write::by("helm-controller");
/// The field manager for writes to the release's objects. Flux uses one name for its Helm actions and its other writes.
/// The helm program's name for itself cannot be changed, so the model takes that one.
pub const AS_HELM: Write = Write::by("helm");

/// One pass over one HelmRelease. Its status is edited here, and written by [`Self::save`].
pub struct ReleasePass<'a> {
    pub environment: &'a ModelEnvironment,
    pub stop: &'a Stop,
    /// The HelmRelease as the pass found it.
    pub object: Object,
    /// The HelmRelease's own namespace and name.
    pub address: ReleaseAddress,
    /// The release's name in Helm's storage.
    pub name: String,
    /// The namespace that the objects go to. The helm program keeps its storage there too, whatever `storageNamespace`
    /// says.
    pub namespace: String,
    pub options: FluxOptions,
    pub status: ReleaseStatus,
    /// A connection that acts as the `serviceAccountName`, if there is one.
    pub api: Api,
    /// A kubeconfig for the helm program, with the same identity as `api`.
    pub kubeconfig: PathBuf,
}

/// The SHA-256 of a value's JSON, as `sha256:HEX`.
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

    /// Sets a condition for the current generation.
    pub fn mark(&mut self, kind: &str, truth: Truth, reason: &str, message: &str) {
        self.status.set(kind, truth, reason, message, self.generation());
    }

    /// Sets a condition, and sends an event with the same reason.
    pub fn announce(&mut self, kind: &str, truth: Truth, reason: &str, message: &str) -> Result<()> {
        self.mark(kind, truth, reason, message);
        self.environment.emit(&self.address, reason, message)
    }

    /// The digests of the post-renderers and of the common metadata. Each is empty if the spec has none.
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

    /// Writes the status to the cluster.
    pub fn save(&self) -> Result<()> {
        self.patch("/status", without_nulls(json!(self.status)), AS_CONTROLLER.to("status"))
    }

    /// Sets the HelmRelease's field at `path`. A controller that has been stopped writes nothing more, and nothing is
    /// written to a successor of the same name.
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
