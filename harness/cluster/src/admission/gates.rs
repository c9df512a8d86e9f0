//! The parts of the API server that load admission settings, and the settings that each has to have loaded.

use std::collections::BTreeMap;

use driftsim_core::object::{Object, ObjectKey, picks, text};
use serde_json::Value;

use crate::mirror::Snapshot;

pub(super) const GROUP: &str = "admissionregistration.k8s.io";

/// The two phases of admission, in the API server's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AdmissionPhase {
    Mutating,
    Validating,
}

impl AdmissionPhase {
    /// Returns the kind of this phase that ends in `suffix`, such as `AdmissionPolicy`.
    pub fn kind(self, suffix: &str) -> String {
        format!("{self:?}{suffix}")
    }
}

/// One part of the API server that follows admission settings by itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AdmissionGate {
    Webhooks(AdmissionPhase),
    Policies(AdmissionPhase),
    /// The watch on one kind of the policies' parameters.
    Parameters {
        phase: AdmissionPhase,
        api_version: String,
        kind: String,
    },
}

/// The objects that a gate reads, each with its version.
pub(super) type GateSettings = BTreeMap<ObjectKey, SettingVersion>;

/// Tells one state of an admission setting from every other.
#[derive(Debug, PartialEq)]
pub(super) struct SettingVersion {
    uid: String,
    /// A number that grows when the object's content changes.
    pub number: u64,
}

/// Returns the settings of each gate that has any.
pub(super) fn settings(objects: &Snapshot) -> BTreeMap<AdmissionGate, GateSettings> {
    let mut gates: BTreeMap<AdmissionGate, GateSettings> = BTreeMap::new();
    let mut note = |gate: AdmissionGate, object: &Object, edition: u64| {
        gates
            .entry(gate)
            .or_default()
            .insert(object.key(), SettingVersion { uid: object.uid().into(), number: edition });
    };
    let generation = |object: &Object| object["metadata"]["generation"].as_u64().unwrap_or_default();
    for phase in [AdmissionPhase::Mutating, AdmissionPhase::Validating] {
        let webhooks = phase.kind("WebhookConfiguration");
        let policies = phase.kind("AdmissionPolicy");
        let bindings = phase.kind("AdmissionPolicyBinding");
        for configuration in objects.of_kind(GROUP, &webhooks) {
            note(AdmissionGate::Webhooks(phase), configuration, generation(configuration));
        }
        // A policy without a binding does nothing, and nor does a binding without its policy.
        for binding in objects.of_kind(GROUP, &bindings) {
            let name = text(&binding["spec"]["policyName"]);
            let Some(policy) = objects.get(&ObjectKey::new(GROUP, &policies, None, name)) else { continue };
            note(AdmissionGate::Policies(phase), binding, generation(binding));
            note(AdmissionGate::Policies(phase), policy, generation(policy));
            let api_version = text(&policy["spec"]["paramKind"]["apiVersion"]);
            let kind = text(&policy["spec"]["paramKind"]["kind"]);
            let group = api_version.split_once('/').map_or("", |(group, _)| group);
            for parameter in objects.of_kind(group, kind).filter(|object| selects(&binding["spec"]["paramRef"], object))
            {
                let gate = AdmissionGate::Parameters { phase, api_version: api_version.into(), kind: kind.into() };
                note(gate, parameter, parameter.resource_version());
            }
        }
    }
    gates
}

/// Whether a binding's `paramRef` can stand for the object. Without a namespace it means that of each request.
fn selects(reference: &Value, object: &Object) -> bool {
    reference["namespace"].as_str().is_none_or(|namespace| object.namespace() == Some(namespace))
        && (reference["name"] == object.name() || picks(&reference["selector"], &object["metadata"]["labels"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(api_version: &str, kind: &str, name: &str, edition: u64, spec: Value) -> Object {
        let metadata =
            json!({"name": name, "uid": name, "generation": edition, "resourceVersion": edition.to_string()});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}).into()
    }

    fn setting(kind: &str, edition: u64, spec: Value) -> Object {
        object(&format!("{GROUP}/v1"), kind, "limit", edition, spec)
    }

    #[test]
    fn a_gate_changes_with_what_it_reads_and_with_nothing_else() {
        let reading = json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}});
        let policy = |edition| setting("ValidatingAdmissionPolicy", edition, reading.clone());
        let bound = json!({"policyName": "limit", "paramRef": {"name": "most"}});
        let binding = |edition| setting("ValidatingAdmissionPolicyBinding", edition, bound.clone());
        let map = |name, edition| object("v1", "ConfigMap", name, edition, Value::Null);
        let before = [policy(1), binding(1), map("most", 1)];
        let changed = |write: Object| {
            let old = settings(&before.iter().cloned().collect());
            let new = settings(&before.iter().cloned().chain([write]).collect());
            Vec::from_iter(new.into_iter().filter(|(gate, now)| old.get(gate) != Some(now)).map(|(gate, _)| gate))
        };
        let phase = AdmissionPhase::Validating;
        assert_eq!(changed(policy(2)), [AdmissionGate::Policies(phase)]);
        assert_eq!(changed(binding(2)), [AdmissionGate::Policies(phase)]);
        assert_eq!(
            changed(map("most", 2)),
            [AdmissionGate::Parameters { phase, api_version: "v1".into(), kind: "ConfigMap".into() }]
        );
        assert_eq!(
            changed(setting("MutatingWebhookConfiguration", 1, Value::Null)),
            [AdmissionGate::Webhooks(AdmissionPhase::Mutating)]
        );
        assert_eq!(changed(map("other", 2)), []);
        assert_eq!(changed(setting("MutatingAdmissionPolicy", 1, Value::Null)), []);
    }
}
