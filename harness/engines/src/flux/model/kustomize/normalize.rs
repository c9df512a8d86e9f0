//! What becomes of an object when kustomize-controller reads it into its Go type and writes it out again.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_cluster::api::Api;
use driftsim_core::object::{Object, items, text};
use serde_json::Value;

/// Fields that Flux's types have and an API server from 1.29 on may lack, by type. Flux sends them, and is refused.
const RECENT_FIELDS: [(&str, &[&str]); 12] = [
    ("Container", &["restartPolicyRules"]),
    ("EnvVarSource", &["fileKeyRef"]),
    ("HPAScalingRules", &["tolerance"]),
    ("JobSpec", &["managedBy", "successPolicy"]),
    ("Lifecycle", &["stopSignal"]),
    ("PodSecurityContext", &["appArmorProfile", "seLinuxChangePolicy", "supplementalGroupsPolicy"]),
    ("PodSpec", &["hostnameOverride", "resources", "workloadRef"]),
    ("SecurityContext", &["appArmorProfile"]),
    ("ServiceSpec", &["trafficDistribution"]),
    ("Volume", &["image"]),
    ("VolumeMount", &["recursiveReadOnly"]),
    ("VolumeProjection", &["podCertificate"]),
];

/// The object as Flux sends it: without a status, and for a Secret with its `stringData` moved into `data`. That way
/// Flux owns each key, and can remove it.
pub(super) fn normalized(object: &Object) -> Value {
    let mut value = object.to_value();
    let Some(fields) = value.as_object_mut().filter(|_| !object.key().is_crd()) else { return value };
    fields.remove("status");
    let is_text = |entry: &Value| entry.is_string() || entry.is_null();
    let entries = object["stringData"].as_object().filter(|entries| entries.values().all(is_text));
    let has_room = object["data"].is_object() || object["data"].is_null();
    if let Some(entries) = entries.filter(|_| object.key().is("", "Secret") && has_room) {
        fields.remove("stringData");
        for (key, entry) in entries {
            value["data"][key] = BASE64_STANDARD.encode(text(entry)).into();
        }
    }
    value
}

/// The object without the fields that its Go type lacks. Returns `None` if it has no such type or no such field.
pub(super) fn without_unknown_fields(api: &Api, object: &Object) -> Result<Option<Object>> {
    let key = object.key();
    // client-go has no type for the first two, and Flux spares the others.
    let is_untyped = key.is_crd() || key.is_api_service() || ["Role", "ClusterRole"].contains(&object.kind());
    if !key.is_built_in() || is_untyped {
        return Ok(None);
    }
    let root = if key.group.is_empty() { "api" } else { "apis" };
    let version = object.api_version().rsplit('/').next();
    let Some(resource) = api.resource(&key.group, version, &key.kind)? else { return Ok(None) };
    let Ok(document) = api.get_path(&format!("/openapi/v3/{root}/{}", resource.api_version()))? else {
        return Ok(None);
    };
    let types = &document["components"]["schemas"];
    let is_own = |kind: &Value| kind["group"] == key.group && kind["kind"] == key.kind;
    let mut schemas = types.as_object().into_iter().flat_map(|types| types.values());
    let Some(schema) = schemas.find(|schema| items(&schema["x-kubernetes-group-version-kind"]).iter().any(is_own))
    else {
        return Ok(None);
    };
    let mut known = object.to_value();
    prune(&mut known, schema, types);
    Ok((known != **object).then(|| known.into()))
}

/// Removes from `value` the fields that `schema` does not know, except for `RECENT_FIELDS`. `types` holds the schemas
/// that a `$ref` may name.
fn prune(value: &mut Value, schema: &Value, types: &Value) {
    let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
    let name = reference.and_then(|reference| reference.rsplit('/').next());
    let schema = name.map_or(schema, |name| &types[name]);
    let is_recent = |field: &str| {
        let own = name.and_then(|name| name.rsplit('.').next());
        RECENT_FIELDS.iter().any(|(owner, fields)| own == Some(owner) && fields.contains(&field))
    };
    match (value, schema["properties"].as_object()) {
        (Value::Array(list), _) => list.iter_mut().for_each(|item| prune(item, &schema["items"], types)),
        (Value::Object(fields), Some(known)) => fields.retain(|field, inner| match known.get(field) {
            Some(own) => {
                prune(inner, own, types);
                true
            }
            None => is_recent(field),
        }),
        (Value::Object(entries), None) => {
            entries.values_mut().for_each(|entry| prune(entry, &schema["additionalProperties"], types));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn string_data_wins_over_data_unless_it_is_not_text() {
        let secret = |entry: Value| {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eA==", "b": "eA=="}, "stringData": {"b": entry}});
            normalized(&secret.into())
        };
        assert_eq!(
            secret(json!("y")),
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eA==", "b": "eQ=="}})
        );
        assert_eq!(secret(json!(5))["stringData"], json!({"b": 5}));
    }

    #[test]
    fn a_field_that_only_a_newer_server_knows_stays() {
        let types = json!({"v1.Container": {"properties": {"name": {}, "limits": {"additionalProperties": {}}}}});
        let schema = json!({"items": {"allOf": [{"$ref": "#/components/schemas/v1.Container"}]}});
        let mut containers = json!([{"name": "a", "nmae": "b", "limits": {"gpu": 1}, "restartPolicyRules": []}]);
        prune(&mut containers, &schema, &types);
        assert_eq!(containers, json!([{"name": "a", "limits": {"gpu": 1}, "restartPolicyRules": []}]));
    }
}
