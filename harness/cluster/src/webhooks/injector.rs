//! Mends a `caBundle` that no certificate at hand can satisfy, as a CA injector would.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use driftsim_core::{
    object::{FieldPath, Object, Segment, items},
    recording::CA_INJECTOR,
};
use json_patch::jsonptr::PointerBuf;
use serde_json::{Value, json};

use super::{
    WebhookServer,
    callers::{END_OF_ADDITION, ServiceCaller, callers, holders},
};
use crate::{
    api::{Patch, Reply, Write},
    trust::roots,
};

/// Argo CD's field manager.
const ARGOCD: &str = "argocd-controller";

impl WebhookServer {
    /// Returns the objects with a `caBundle` that is yet to be mended.
    pub fn awaiting_injection(&self) -> Vec<Object> {
        self.injections().into_iter().map(|(caller, _)| caller.object).collect()
    }

    /// Mends every `caBundle` that is due.
    pub fn inject(&self) -> Result<()> {
        let simulation = &self.simulation;
        let due =
            || self.injections().into_iter().filter(|(caller, _)| simulation.recent_writes.is_due(&caller.object));
        for (caller, _) in due() {
            // The Secret with the key may be ahead of the mirror.
            let secrets = simulation.api.resource("", Some("v1"), "Secret")?.context("Secrets are not served")?;
            let secrets = simulation.api.list(&secrets, Some(&caller.namespace))?.unwrap_or_default();
            self.keyring.lock().unwrap().learn(&secrets);
        }
        let due: Vec<_> = due().collect();
        for batch in due.chunk_by(|(a, _), (b, _)| a.object.uid() == b.object.uid()) {
            simulation.disclose("CA injector", "adds driftsim's authority to a caBundle whose key no Secret holds");
            simulation.recent_writes.note(&batch[0].0.object, self.write(batch)?.map(Some));
        }
        Ok(())
    }

    /// Returns each caller that would not trust the certificate that is served, with the bundle that would make it.
    fn injections(&self) -> Vec<(ServiceCaller, String)> {
        let mirror = &self.simulation.mirror;
        let own = self.simulation.authority.pem();
        let respected = self.respected.lock().unwrap().clone();
        let anything_real = !self.hosted.lock().unwrap().is_empty();
        let all = callers(&holders(mirror));
        let mut keyring = self.keyring.lock().unwrap();
        keyring.learn(&mirror.of_kind("", "Secret"));
        let mut injections = Vec::new();
        for caller in all.iter().filter(|caller| anything_real || !caller.optional) {
            let declared = caller.object.managers_of(&caller.field).iter().any(|name| respected.contains(*name));
            if declared || keyring.trusted_by(&[&caller.bundle], &caller.host).is_some() {
                continue;
            }
            // One Service has one certificate, so a chart's own must do for its other callers too.
            let others: Vec<&str> =
                all.iter().filter(|other| other.host == caller.host).map(|other| &*other.bundle).collect();
            let served = keyring.trusted_by(&others, &caller.host);
            let anchor = served.as_ref().map_or(&own, |pair| &pair.pem);
            // An empty field stands for the system's authorities, which are ours.
            let by_default = served.is_none() && caller.bundle.is_empty() && caller.added.is_empty();
            if !(by_default || caller.added == *anchor || caller.bundle.contains(anchor)) {
                let kept = if roots(&caller.bundle).is_empty() { "" } else { &caller.bundle };
                injections.push((caller.clone(), format!("{anchor}{END_OF_ADDITION}{kept}")));
            }
        }
        injections
    }

    /// Writes the bundles of one object.
    fn write(&self, batch: &[(ServiceCaller, String)]) -> Result<Reply<Object>> {
        let api = &self.simulation.api;
        let object = &batch[0].0.object;
        let set = |path: String, value: Value| json!({"op": "add", "path": path, "value": value});
        let unchanged =
            |object: &Object| set("/metadata/resourceVersion".into(), object["metadata"]["resourceVersion"].clone());
        let bundles =
            batch.iter().map(|(caller, bundle)| set(pointer(&caller.field), BASE64_STANDARD.encode(bundle).into()));
        let patch = bundles.chain([unchanged(object)]).collect();
        let mut reply = api.patch_as(object, Patch::Json(&patch), Write::by(CA_INJECTOR))?;

        // A write takes the field from its owner, and Helm 4's next apply would conflict. Whether a real injector
        // would do that is unknown, so the owner gets the field back. Argo CD can ignore only what we keep.
        let by_argocd = batch.iter().any(|(caller, _)| object.managers_of(&caller.field).contains(&ARGOCD));
        if let Some(written) = reply.as_ref().ok().filter(|_| !by_argocd) {
            let entries = |object: &Object, of_status: bool| {
                let mut entries = items(&object["metadata"]["managedFields"]).to_vec();
                entries.retain(|entry| (entry["subresource"] == "status") == of_status);
                entries
            };
            let owners = [entries(object, false), entries(written, true)].concat();
            let patch = json!([set("/metadata/managedFields".into(), owners.into())]);
            reply = api.patch_as(object, Patch::Json(&patch), Write::by(CA_INJECTOR))?;
        }
        Ok(reply)
    }
}

/// Writes a field's path as a JSON Pointer. A caller's path has plain keys and indices only.
fn pointer(path: &FieldPath) -> String {
    let tokens = path.0.iter().map(|segment| match segment {
        Segment::Key(name) | Segment::Named(name) => name.clone(),
        Segment::Index(index) => index.to_string(),
    });
    PointerBuf::from_tokens(tokens).to_string()
}
