//! Admission settings of driftsim's own that refuse one dry run and nothing else.

use anyhow::Result;
use driftsim_core::object::ObjectKey;
use serde_json::{Value, json};

use super::gates::{AdmissionGate, AdmissionPhase, GROUP, GateSettings};
use crate::{
    api::{Api, Patch, Refusal, Write},
    credentials::random_token,
};

/// The name of each canary object. Mutating webhooks are called in the order of their configurations' names, and this
/// one must come first.
const NAME: &str = "0-driftsim-canary";

/// Whether the object is a canary, which belongs in no recording.
pub fn is_canary(key: &ObjectKey) -> bool {
    key.group == GROUP && key.name == NAME
}

/// A policy or webhook that shows, by refusing a dry run, that the API server has loaded it.
pub(super) struct Canary {
    /// The canary's objects, in the order in which they are created.
    pub objects: Vec<Value>,
    /// A word that only this canary's refusal has.
    token: String,
}

impl Canary {
    /// Builds a canary that refuses once `gate` has loaded `settings`. Returns `None` if the server no longer serves
    /// the gate's kinds.
    pub fn new(api: &Api, gate: &AdmissionGate, settings: &GateSettings) -> Result<Option<Self>> {
        let token = format!("canary{}", random_token()?);
        // Looking up a missing key is an error that quotes the key. That refuses a request in the same way in all
        // four kinds, and no webhook is called.
        let mut trap = format!("object.metadata.labels['{token}'] == ''");
        let mut policy = json!({});
        let mut binding = json!({"policyName": NAME});
        let phase = match gate {
            AdmissionGate::Webhooks(phase) => return Ok(Some(Self { objects: vec![webhook(*phase, &trap)], token })),
            AdmissionGate::Policies(phase) => phase,
            AdmissionGate::Parameters { phase, api_version, kind } => {
                let newest = settings.iter().max_by_key(|(_, version)| version.number);
                if let Some((key, version)) = newest {
                    let version = version.number;
                    trap = format!("int(params.metadata.resourceVersion) >= {version} && {trap}");
                    policy["paramKind"] = json!({"apiVersion": api_version, "kind": kind});
                    binding["paramRef"] =
                        json!({"name": key.name, "namespace": key.namespace, "parameterNotFoundAction": "Allow"});
                }
                phase
            }
        };
        policy["matchConstraints"] = json!({"resourceRules": rules()});
        policy["matchConditions"] = conditions(&trap);
        if *phase == AdmissionPhase::Validating {
            policy["validations"] = json!([{"expression": "true"}]);
            binding["validationActions"] = json!(["Deny"]);
        } else {
            policy["mutations"] =
                json!([{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": "Object{}"}}]);
            policy["reinvocationPolicy"] = "Never".into();
        }
        let Some(served) = api.resource(GROUP, None, &phase.kind("AdmissionPolicy"))? else { return Ok(None) };
        let object = |suffix, spec| json!({"apiVersion": served.api_version(), "kind": phase.kind(suffix), "metadata": {"name": NAME}, "spec": spec});
        Ok(Some(Self {
            objects: vec![object("AdmissionPolicy", policy), object("AdmissionPolicyBinding", binding)],
            token,
        }))
    }

    /// Makes the dry run. If the canary did not refuse it, the inner error holds the refusal of another policy or
    /// webhook, if there was one.
    pub fn is_in_force(&self, api: &Api) -> Result<Result<(), Option<Refusal>>> {
        let namespace = ObjectKey::new("", "Namespace", None, "kube-system");
        let write = Write::by("driftsim").dry_run().to("status");
        Ok(match api.patch(&namespace, Patch::Merge(&json!({})), write)? {
            Err(refusal) if refusal.message.contains(&self.token) => Ok(()),
            other => Err(other.err()),
        })
    }
}

/// Returns the rules that match the dry run. They name a subresource, because the `*` in a chart's own rules matches
/// none.
fn rules() -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces/status"], "operations": ["UPDATE"]}])
}

/// Returns the match conditions that spring the trap on a dry run. A condition that is false outweighs one that fails,
/// so real writes pass.
fn conditions(trap: &str) -> Value {
    json!([{"name": "dry-run", "expression": "request.dryRun"}, {"name": "trap", "expression": trap}])
}

/// Builds the canary for the webhooks of one phase. Its address is never called.
fn webhook(phase: AdmissionPhase, trap: &str) -> Value {
    json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": phase.kind("WebhookConfiguration"),
        "metadata": {"name": NAME},
        "webhooks": [{
            "name": "canary.driftsim.invalid",
            "clientConfig": {"url": "https://canary.driftsim.invalid/"},
            "rules": rules(),
            "matchConditions": conditions(trap),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }],
    })
}
