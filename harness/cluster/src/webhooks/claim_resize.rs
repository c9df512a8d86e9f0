//! Decides whether a claim may grow, in place of Kubernetes' `PersistentVolumeClaimResize` admission plugin.
//!
//! The plugin refuses a claim whose StorageClass does not exist, and here the classes of the user's cluster never do.
//! A StorageClass object made to stand in would be in the way of a chart that brings one of that name later.

use anyhow::{Context, Result};
use driftsim_core::object::ObjectKey;
use k8s_openapi::api::{core::v1::PersistentVolumeClaim, storage::v1::StorageClass};
use serde_json::{Value, json};

use crate::{api::Write, mirror::Typed, node::is_provisioned, objects::SpecAndStatus, simulation::Simulation};

/// The webhook's host name. The egress proxy answers for it, and it is never looked up.
pub const HOST: &str = "claim-resize.driftsim.invalid";

/// The words with which Kubernetes' own plugin refuses.
const REFUSAL: &str =
    "only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize";

/// Creates the webhook configuration that sends each growth of a claim to [`review`].
pub fn register(simulation: &Simulation) -> Result<()> {
    let size = |claim: &str| format!("quantity({claim}.spec.resources.requests.storage)");
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "driftsim-claim-resize"},
        "webhooks": [{
            "name": HOST,
            "clientConfig": {"url": format!("https://{HOST}/")},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["persistentvolumeclaims"], "operations": ["UPDATE"]}],
            "matchConditions": [{"name": "grows", "expression": format!("{}.isGreaterThan({})", size("object"), size("oldObject"))}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }],
    });
    simulation
        .api
        .apply(&configuration, true, Write::by("driftsim"))?
        .context("cannot register the check of growing claims")?;
    Ok(())
}

/// Answers an AdmissionReview. This asks the server and not the mirror, because the same delivery may just have changed
/// the class.
pub fn review(simulation: &Simulation, review: &Value) -> Result<Value> {
    let claim = Typed::<PersistentVolumeClaim>::new(review["request"]["oldObject"].clone().into());
    let name = claim.object.annotation("volume.beta.kubernetes.io/storage-class");
    let name = name.or(claim.spec().storage_class_name.as_deref()).unwrap_or_default();
    let get = |group, kind, name| simulation.api.get(&ObjectKey::new(group, kind, None, name));
    let allowed = if name.is_empty() {
        false
    } else if let Some(class) = get("storage.k8s.io", "StorageClass", name)? {
        Typed::<StorageClass>::new(class).allow_volume_expansion == Some(true)
    } else {
        // The class of a volume that the chart brings is only a name to match by.
        let volume = get("", "PersistentVolume", claim.spec().volume_name.as_deref().unwrap_or_default())?;
        let provisioned = volume.is_some_and(|volume| is_provisioned(&volume));
        if provisioned {
            let detail = "does not exist here; it is taken to provide volumes and to let them grow";
            simulation.disclose(&format!("StorageClass {name}"), detail);
        }
        provisioned
    };
    let status = (!allowed).then(|| json!({"code": 403, "reason": "Forbidden", "message": REFUSAL}));
    let response = json!({"uid": review["request"]["uid"], "allowed": allowed, "status": status});
    Ok(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}
