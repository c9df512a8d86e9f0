//! The keys of a Secret that an operator makes, where its custom resource lists them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::object::{Object, ObjectKey, items};

/// What one custom resource says of the Secret that it makes.
enum KeyListing<'a> {
    /// The Secret has just these keys, and goes when the resource does.
    Complete(BTreeSet<&'a str>),
    /// The Secret may have keys that the resource does not name.
    Open,
}

/// Every key that `secret` will have. `None` unless one of `objects` makes it, and all that do list their keys in full.
pub fn listed_keys<'a>(objects: impl IntoIterator<Item = &'a Object>, secret: &ObjectKey) -> Option<BTreeSet<&'a str>> {
    if !secret.is("", "Secret") {
        return None;
    }
    let neighbours = objects.into_iter().filter(|object| object.namespace() == secret.namespace.as_deref());
    let mut all: Option<BTreeSet<&str>> = None;
    for listing in neighbours.filter_map(|object| listing(object, &secret.name)) {
        let KeyListing::Complete(keys) = listing else { return None };
        all.get_or_insert_default().extend(keys);
    }
    all
}

/// The names of the Secrets that a custom resource says it makes.
pub fn made_secrets(object: &Object) -> Vec<&str> {
    let spec = &object["spec"];
    let names = |list: &'static str, field: &'static str| {
        items(&spec[list]).iter().filter_map(move |entry| entry[field].as_str()).collect()
    };
    let named = [&spec["secretName"], &spec["target"]["name"]].into_iter().filter_map(Value::as_str);
    let named = named.filter(|name| !name.is_empty()).take(1);
    match object.kind() {
        _ if object.key().is_built_in() => Vec::new(),
        "ExternalSecret" | "SealedSecret" => named.chain([object.name()]).take(1).collect(),
        "SopsSecret" => names("secretTemplates", "name"),
        "SecretProviderClass" => names("secretObjects", "secretName"),
        _ => named.collect(),
    }
}

/// What `object` says of the Secret of this name. `None` if it does not make that Secret.
fn listing<'a>(object: &'a Object, secret: &str) -> Option<KeyListing<'a>> {
    if !made_secrets(object).contains(&secret) {
        return None;
    }
    let spec = &object["spec"];
    let entry = |list: &str, field: &str| items(&spec[list]).iter().find(|entry| entry[field] == secret);
    let keys = match (object.group(), object.kind()) {
        ("external-secrets.io", "ExternalSecret") => of_external_secret(spec),
        ("bitnami.com", "SealedSecret") => {
            let shares = ["patch", "skip-set-owner-references"].iter().any(|word| {
                let name = format!("sealedsecrets.bitnami.com/{word}");
                [&object["metadata"], &spec["template"]["metadata"]]
                    .iter()
                    .any(|metadata| metadata["annotations"][&name] == "true")
            });
            (!shares).then(|| keys_of(&spec["encryptedData"]).chain(keys_of(&spec["template"]["data"])).collect())
        }
        ("isindir.github.com", "SopsSecret") => entry("secretTemplates", "name")
            .map(|template| keys_of(&template["data"]).chain(keys_of(&template["stringData"])).collect()),
        ("secrets-store.csi.x-k8s.io", "SecretProviderClass") => entry("secretObjects", "secretName")
            .map(|made| items(&made["data"]).iter().filter_map(|data| data["key"].as_str()).collect()),
        _ => None,
    };
    let is_plain = |keys: &BTreeSet<&str>| !keys.is_empty() && !keys.iter().any(|key| key.contains(['{', '$']));
    Some(keys.filter(is_plain).map_or(KeyListing::Open, KeyListing::Complete))
}

/// The keys of an ExternalSecret's Secret, if it lists them all. A template with data replaces the fetched keys, unless
/// it is set to merge with them.
fn of_external_secret(spec: &Value) -> Option<BTreeSet<&str>> {
    let template = &spec["target"]["template"];
    let is_owner = spec["target"]["creationPolicy"].as_str().is_none_or(|policy| policy == "Owner");
    if !is_owner || !items(&template["templateFrom"]).is_empty() || !spec["target"]["manifest"].is_null() {
        return None;
    }
    let templated: BTreeSet<&str> = keys_of(&template["data"]).collect();
    if !templated.is_empty() && template["mergePolicy"] != "Merge" {
        return Some(templated);
    }
    let fetched = items(&spec["data"]).iter().filter_map(|data| data["secretKey"].as_str());
    items(&spec["dataFrom"]).is_empty().then(|| fetched.chain(templated).collect())
}

fn keys_of(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flat_map(|map| map.keys()).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resource(group: &str, kind: &str, spec: Value) -> Object {
        let metadata = json!({"name": "auth", "namespace": "app"});
        json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata, "spec": spec}).into()
    }

    fn external(spec: Value) -> Object {
        resource("external-secrets.io", "ExternalSecret", spec)
    }

    fn keys(objects: &[Object]) -> Option<String> {
        let keys = listed_keys(objects, &ObjectKey::new("", "Secret", Some("app"), "auth"))?;
        Some(Vec::from_iter(keys).join(" "))
    }

    #[test]
    fn an_external_secret_lists_its_keys_unless_the_store_or_another_owner_adds_some() {
        let data = json!([{"secretKey": "user"}]);
        for (spec, expected) in [
            (json!({"data": data}), Some("user")),
            (json!({"data": data, "target": {"name": "other"}}), None),
            (json!({"data": data, "dataFrom": [{}]}), None),
            (json!({"data": data, "target": {"creationPolicy": "Merge"}}), None),
            (json!({"dataFrom": [{}], "target": {"template": {"data": {"url": ""}}}}), Some("url")),
            (json!({"data": data, "target": {"template": {"type": "Opaque"}}}), Some("user")),
            (
                json!({"data": data, "target": {"template": {"mergePolicy": "Merge", "data": {"a": ""}}}}),
                Some("a user"),
            ),
            (json!({"data": data, "target": {"template": {"templateFrom": [{}]}}}), None),
            (json!({"data": data, "target": {"template": {"data": {"{{ .name }}": ""}}}}), None),
        ] {
            assert_eq!(keys(&[external(spec.clone())]).as_deref(), expected, "{spec}");
        }
        let merging = external(json!({"target": {"creationPolicy": "Merge"}}));
        assert_eq!(keys(&[external(json!({"data": data})), merging]), None);
    }

    #[test]
    fn sealed_sops_and_csi_secrets_list_theirs() {
        for (group, kind, spec) in [
            ("bitnami.com", "SealedSecret", json!({"encryptedData": {"a": ""}, "template": {"data": {"b": ""}}})),
            (
                "isindir.github.com",
                "SopsSecret",
                json!({"secretTemplates": [{"name": "auth", "data": {"a": ""}, "stringData": {"b": ""}}]}),
            ),
            (
                "secrets-store.csi.x-k8s.io",
                "SecretProviderClass",
                json!({"secretObjects": [{"secretName": "auth", "data": [{"key": "a"}, {"key": "b"}]}]}),
            ),
        ] {
            assert_eq!(keys(&[resource(group, kind, spec)]).as_deref(), Some("a b"), "{kind}");
        }
    }
}
