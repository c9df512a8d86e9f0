//! Stand-ins for what only the user's cluster can read. Nothing is ever decrypted.

use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::object::{Object, ObjectKey, text};
use serde_json::{Value, json};

use crate::{flux::objects::KUSTOMIZE_GROUP, repository::digest};

/// The value that stands in for an unknown one. It is valid as a name and as a host.
pub const STAND_IN: &str = driftsim_core::pods::STAND_IN_VALUE;
/// The annotation on a stand-in for an encrypted Secret. Its value changes with the encrypted text, so that a change to
/// that is seen.
pub const ENCRYPTED: &str = "driftsim/encrypted";

/// The stand-in for the value under `key`. A file of values gets none, and an image pull Secret no login. The API
/// server insists on JSON in those.
fn value_for(key: &str) -> &'static str {
    if [".yaml", ".yml", ".json", ".dockerconfigjson", ".dockercfg"].iter().any(|ending| key.ends_with(ending)) {
        "{}"
    } else {
        STAND_IN
    }
}

/// A document that SOPS has encrypted, with stand-ins for its values. Any other stays as it is.
pub fn without_encryption(mut document: Value) -> Value {
    fn replace(key: &str, value: &mut Value, encodes: bool) {
        match value {
            Value::Object(map) => map.iter_mut().for_each(|(key, item)| replace(key, item, encodes)),
            Value::Array(list) => list.iter_mut().for_each(|item| replace(key, item, encodes)),
            Value::String(word) if word.starts_with("ENC[") => {
                *value = match word.rsplit("type:").next() {
                    Some("int]" | "float]") => 1.into(),
                    Some("bool]") => false.into(),
                    _ if encodes => BASE64_STANDARD.encode(value_for(key)).into(),
                    _ => value_for(key).into(),
                }
            }
            _ => {}
        }
    }
    let is_secret = document["kind"] == "Secret";
    let mark = digest(&document["sops"]["mac"]);
    let Some(fields) =
        document.as_object_mut().filter(|fields| fields.get("sops").is_some_and(|sops| sops["mac"].is_string()))
    else {
        return document;
    };
    fields.remove("sops");
    fields.iter_mut().for_each(|(key, item)| replace(key, item, is_secret && key == "data"));
    if is_secret && document["metadata"].is_object() {
        document["metadata"]["annotations"][ENCRYPTED] = mark[..12].into();
    }
    document
}

/// Fails if a Kustomization with no `decryption` has built a Secret that is encrypted.
pub fn refuse_undecrypted(unit: &Object, objects: &[Object]) -> Result<(), String> {
    let is_meant_so = |secret: &Object| {
        secret
            .annotation(&format!("{KUSTOMIZE_GROUP}/decrypt"))
            .is_some_and(|mode| mode.eq_ignore_ascii_case("disabled"))
    };
    let mut encrypted = objects.iter().filter(|object| object.annotation(ENCRYPTED).is_some() && !is_meant_so(object));
    let Some(secret) = encrypted.next().filter(|_| !unit["spec"]["decryption"].is_object()) else { return Ok(()) };
    // kustomize-controller looks for the `sops` field only after it has normalized the Secret, which drops that field
    // unless `data` holds something that is not base64.
    let effect = match secret["data"].as_object().is_some_and(|data| !data.is_empty()) {
        true => "Flux refuses it",
        false => "Flux delivers the encrypted text as its values",
    };
    Err(format!("{} is encrypted with SOPS and the Kustomization has no `decryption`, so {effect}", secret.key()))
}

/// A stand-in for the ConfigMap or Secret `key`, with a value for each entry of `valuesFrom` that names it.
pub fn for_values(key: &ObjectKey, references: &[Value]) -> Object {
    let entry = |reference: &Value| {
        let value = if text(&reference["targetPath"]).is_empty() { "{}" } else { STAND_IN };
        (reference["valuesKey"].as_str().unwrap_or("values.yaml").to_string(), value)
    };
    let own = references.iter().filter(|reference| reference["kind"] == key.kind && reference["name"] == key.name);
    let data: Value = own.map(entry).collect();
    let field = if key.kind == "Secret" { "stringData" } else { "data" };
    let metadata =
        json!({"name": key.name, "namespace": key.namespace, "labels": {driftsim_cluster::STAND_IN: "true"}});
    json!({"apiVersion": "v1", "kind": key.kind, "metadata": metadata, field: data}).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_encrypted_secret_keeps_its_keys_and_loses_its_text() {
        let secret = |mac: &str| {
            without_encryption(json!({
                "kind": "Secret", "metadata": {"name": "site"}, "sops": {"mac": mac},
                "data": {"token": "ENC[AES256_GCM,data:x,type:str]"}, "stringData": {"values.yaml": "ENC[AES256_GCM,data:y,type:str]"},
            }))
        };
        let one = secret("a");
        assert_eq!(
            (&one["data"], &one["stringData"]),
            (&json!({"token": "c3RhbmQtaW4="}), &json!({"values.yaml": "{}"}))
        );
        assert!(one.get("sops").is_none() && one != secret("b"));
        assert_eq!(without_encryption(json!({"sops": {"enabled": true}})), json!({"sops": {"enabled": true}}));
    }

    fn pull_secret(annotations: Value) -> Object {
        without_encryption(json!({
            "kind": "Secret", "metadata": {"name": "registry", "annotations": annotations}, "sops": {"mac": "a"},
            "data": {".dockerconfigjson": "ENC[AES256_GCM,data:x,type:str]"},
        }))
        .into()
    }

    #[test]
    fn the_stand_in_of_a_pull_secret_is_json() {
        assert_eq!(pull_secret(json!({}))["data"][".dockerconfigjson"], BASE64_STANDARD.encode("{}"));
    }

    #[test]
    fn an_encrypted_secret_needs_decryption_unless_it_opts_out() {
        let plain = Object::from(json!({"spec": {}}));
        let decrypting = Object::from(json!({"spec": {"decryption": {"provider": "sops"}}}));
        let secrets = [pull_secret(json!({}))];
        assert!(refuse_undecrypted(&plain, &secrets).unwrap_err().starts_with("Secret/registry is encrypted"));
        assert_eq!(refuse_undecrypted(&decrypting, &secrets), Ok(()));
        let opted_out = pull_secret(json!({format!("{KUSTOMIZE_GROUP}/decrypt"): "Disabled"}));
        assert_eq!(refuse_undecrypted(&plain, &[opted_out]), Ok(()));
    }
}
