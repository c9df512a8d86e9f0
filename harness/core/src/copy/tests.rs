//! The substitutes in a copy, its snapshot file, and the chart of a release on it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{ClusterCopy, MOST_OBJECTS, StoredChart};
use crate::{
    history::fixture::namespaced,
    object::{Object, text},
    recording::{CopyOrigin, Substitutes, ThrowawayIdentity},
    stored_release::{RECORD_TYPE, StoredRelease},
};

const PASSWORD: &str = "planted-Zq81kWx7Lm";

fn secret(name: &str, entries: &[(&str, &str)]) -> Value {
    let data: Value = entries.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text))).collect();
    namespaced("v1", "Secret", name, json!({"data": data}))
}

fn entry(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap()
}

/// Helm's record of a revision of the release `shop`.
fn record(revision: u64, status: &str, payload: Value) -> Value {
    let mut blank = namespaced("v1", "Secret", &format!("shop.v{revision}"), json!({"type": RECORD_TYPE}));
    blank["metadata"]["labels"] = json!({"name": "shop", "version": revision.to_string(), "status": status});
    StoredRelease::of(&blank.into()).unwrap().with_payload(&payload)
}

fn copy_of(objects: &[Value]) -> ClusterCopy {
    let mut objects = Vec::from_iter(objects.iter().cloned().map(Object::from));
    let identity = ThrowawayIdentity { certificate: "certificate\n".into(), key: "key\n".into() };
    let substitutes = Substitutes::put_into(&mut objects, &[7; 32], &identity);
    let namespaces = objects.iter().filter_map(Object::namespace).map(Into::into).collect();
    let origin = CopyOrigin { context: "prod".into(), namespaces, ..CopyOrigin::default() };
    ClusterCopy { origin, substitutes, objects, ..ClusterCopy::default() }
}

/// A release whose password is in its values, its Secret, its manifest and an address among a pod's variables.
fn release_with_password() -> ClusterCopy {
    let own = secret("shop", &[("password", PASSWORD)]);
    let variable = json!({"name": "DATABASE", "value": format!("postgres://shop:{PASSWORD}@db/shop")});
    let pod = namespaced("v1", "Pod", "shop", json!({"spec": {"containers": [{"name": "main", "env": [variable]}]}}));
    let manifest =
        format!("---\n# Source: shop/templates/secret.yaml\n{own}\n---\n# Source: shop/templates/pod.yaml\n{pod}\n");
    let payload = json!({"config": {"auth": {"password": PASSWORD}, "colour": "red"}, "manifest": manifest});
    copy_of(&[own, pod, record(1, "deployed", payload)])
}

fn payload_of(copy: &ClusterCopy) -> Value {
    copy.objects.iter().find_map(StoredRelease::of).unwrap().payload().unwrap()
}

fn packed(copy: &ClusterCopy) -> Vec<u8> {
    let mut bytes = Vec::new();
    copy.write(&mut bytes).unwrap();
    bytes
}

#[test]
fn a_password_has_one_substitute_in_all_its_places() {
    let copy = release_with_password();
    let payload = payload_of(&copy);
    let everything = json!([copy.objects, payload, copy.substitutes]).to_string();
    assert!(!everything.contains(PASSWORD) && !everything.contains(&BASE64_STANDARD.encode(PASSWORD)), "{everything}");
    let substitute = entry(&copy.objects[0], "password");
    assert_eq!(payload["config"], json!({"auth": {"password": substitute}, "colour": "red"}));
    assert_eq!(
        copy.objects[1]["spec"]["containers"][0]["env"][0]["value"],
        format!("postgres://shop:{substitute}@db/shop")
    );
    assert!(text(&payload["manifest"]).contains(&BASE64_STANDARD.encode(&substitute)));
}

#[test]
fn a_password_comes_back_only_if_the_change_gives_it_again() {
    let copy = release_with_password();
    let given = |password: &str| copy.substitutes.revealed_by(&[json!({"password": password})], [].into_iter());
    assert!(given("planted-another-one").is_empty());
    let restored = copy.exchanged(&given(PASSWORD));
    assert_eq!(entry(&restored.objects[0], "password"), PASSWORD);
    assert_eq!(payload_of(&restored)["config"]["auth"]["password"], PASSWORD);
}

#[test]
fn a_login_for_a_registry_stays_json_and_a_short_secret_leaves_names_alone() {
    let login = json!({"auths": {"registry.test": {"password": PASSWORD}}}).to_string();
    let named_alike = namespaced("v1", "ConfigMap", "admin", json!({"data": {"role": "admin"}}));
    let copy = copy_of(&[secret("pull", &[(".dockerconfigjson", &login), ("user", "admin")]), named_alike.clone()]);
    let substitute: Value = serde_json::from_str(&entry(&copy.objects[0], ".dockerconfigjson")).unwrap();
    assert!(substitute["auths"]["registry.test"]["password"].as_str().is_some_and(|own| own != PASSWORD));
    assert_ne!(entry(&copy.objects[0], "user"), "admin");
    assert_eq!(*copy.objects[1], named_alike);
}

#[test]
fn a_values_file_of_a_helm_release_keeps_its_keys_and_the_settings_that_show_anyway() {
    let file = format!("enabled: true\nsize: 10Gi\nunread: hunter-two\ndb:\n  password: {PASSWORD}\n");
    let source = json!({"spec": {"valuesFrom": [{"kind": "Secret", "name": "values"}]}});
    let claim = json!({"spec": {"resources": {"requests": {"storage": "10Gi"}}}});
    let given = json!({"enabled": true, "size": "10Gi", "unread": "hunter-two", "db": {"password": PASSWORD}});
    let copy = copy_of(&[
        secret("values", &[("values.yaml", &file)]),
        namespaced("helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", source),
        namespaced("v1", "PersistentVolumeClaim", "data", claim),
        record(1, "deployed", json!({"config": given})),
    ]);
    let values: Value = serde_json::from_str(&entry(&copy.objects[0], "values.yaml")).unwrap();
    assert_eq!((&values["enabled"], &values["size"]), (&json!(true), &json!("10Gi")));
    assert!(!values.to_string().contains("hunter") && !values.to_string().contains("planted"), "{values}");
    assert_eq!(payload_of(&copy)["config"], values);
}

#[test]
fn a_substitute_is_valid_where_its_secret_is() {
    let entries = [("ip", "192.168.1.40"), ("range", "10.1.0.0/24"), ("size", "250Gi"), ("port", "49152")];
    let copy =
        copy_of(&[secret("variables", &entries), secret("next", &[("values.yaml", "monitor: {enabled: true}")])]);
    let [ip, range, size, port] = entries.map(|(key, _)| entry(&copy.objects[0], key));
    assert!(ip.parse::<std::net::Ipv4Addr>().is_ok() && ip.starts_with("198.18."), "{ip}");
    assert!(range.starts_with("198.18.") && range.ends_with("/24"), "{range}");
    assert!(size != "250Gi" && size.strip_suffix("Gi").unwrap().parse::<u16>().is_ok(), "{size}");
    assert_ne!(port.parse::<u16>().unwrap(), 49152);
    assert_eq!(entry(&copy.objects[1], "values.yaml"), r#"{"monitor":{"enabled":true}}"#);
}

#[test]
fn a_snapshot_reads_back_whole_and_a_damaged_one_is_refused() {
    let copy = release_with_password();
    let bytes = packed(&copy);
    assert_eq!(ClusterCopy::parse(&bytes[..]).unwrap(), copy);
    let refusal = |bytes: &[u8]| ClusterCopy::parse(bytes).unwrap_err().to_string();
    assert!(refusal(&bytes[..bytes.len() - 20]).contains("the snapshot is damaged"));
    assert!(refusal(b"kind: Config").contains("this is no snapshot"));

    let with_header = |edit: fn(&mut Value)| {
        let mut header: Value =
            serde_json::from_reader(flate2::read::GzDecoder::new(&packed(&ClusterCopy::default())[..])).unwrap();
        edit(&mut header);
        let mut zipper = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        serde_json::to_writer(&mut zipper, &header).unwrap();
        refusal(&zipper.finish().unwrap())
    };
    assert!(with_header(|header| header["snapshot"] = 2.into()).contains("has format 2"));
    assert!(with_header(|header| header["objects"] = 3.into()).contains("it holds 0 of its 3 objects"));
    assert!(with_header(|header| header["objects"] = (MOST_OBJECTS + 1).into()).contains("more than the limit"));
}

#[test]
fn an_upgrade_starts_from_the_deployed_revision_and_an_unknown_release_is_told_the_others() {
    let copy = copy_of(&[record(1, "deployed", json!({})), record(2, "pending-upgrade", json!({}))]);
    let namespace = copy.objects[0].namespace().unwrap();
    assert_eq!(copy.release("shop", namespace).unwrap().revision, 1);
    let unknown = copy.release("shed", namespace).unwrap_err().to_string();
    assert!(unknown.contains("no Helm release `shed`") && unknown.contains("that namespace has shop"), "{unknown}");
    assert!(copy.release("shop", "other").unwrap_err().to_string().contains("nothing of namespace `other`"));
}

#[test]
fn a_frozen_chart_has_each_object_under_the_name_of_its_template() {
    let manifest =
        "---\n# Source: shop/templates/a.yaml\nkind: A\n---\n# Source: shop/charts/db/templates/b.yaml\nkind: B\n";
    let chart = StoredChart::frozen(&json!({"chart": {"metadata": {"name": "shop"}}, "manifest": manifest}));
    let templates = Vec::from_iter(chart.files.keys().filter(|path| path.starts_with("templates/")));
    assert_eq!(templates, ["templates/a.yaml", "templates/charts/db/templates/b.yaml"]);
    assert!(chart.files["delivered/a.yaml"].ends_with(b"kind: A\n"));
}

#[test]
fn the_hash_of_a_password_is_replaced_by_that_of_its_substitute() {
    let rule = |password: &str| format!("user default on #{} ~*", hex::encode(Sha256::digest(password)));
    let rules = namespaced("v1", "ConfigMap", "rules", json!({"data": {"users.acl": rule(PASSWORD)}}));
    let copy = copy_of(&[secret("shop", &[("password", PASSWORD)]), rules]);
    assert_eq!(copy.objects[1]["data"]["users.acl"], rule(&entry(&copy.objects[0], "password")));
}

#[test]
fn a_subchart_that_was_rendered_is_a_dependency_whether_it_is_declared_or_not() {
    let manifest =
        "---\n# Source: shop/charts/db/templates/a.yaml\n---\n# Source: shop/charts/cache/templates/a.yaml\n";
    let metadata = json!({"name": "shop", "dependencies": [{"name": "redis", "alias": "cache"}]});
    let chart = StoredChart::as_written(&json!({"chart": {"metadata": metadata}, "manifest": manifest}));
    assert_eq!(Vec::from_iter(chart.dependencies), ["db", "redis"]);
}
