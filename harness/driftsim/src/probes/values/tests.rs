//! The searches among values, on charts that are plain functions.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use driftsim_core::{
    recording::{Declared, Role, probe::ValueEffects},
    values::{self, ChartKeys, Values},
};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{
    change::ValuesChange,
    experiment::ProbedChart,
    refused::{RefusalFate, culprit},
    search::search,
};

/// Default values, and what the chart's one object holds, given all the values. The chart refuses them with null.
type FakeChart<'a> = (Value, &'a (dyn Fn(&Value) -> Value + Sync));

/// The effects of an upgrade, and the number of renderings. Each chart has a template that names all of its defaults.
fn effects(old: &FakeChart, new: &FakeChart, old_values: &Value, new_values: &Values) -> (ValueEffects, usize) {
    let count = AtomicUsize::new(0);
    let render = |(defaults, content): &FakeChart, given: &Value| {
        let number = count.fetch_add(1, Relaxed);
        let mut all = defaults.clone();
        values::merge(&mut all, given);
        let annotations = json!({"checksum": hex::encode(Sha256::digest(all.to_string())), "random": number});
        let metadata = json!({"name": "app", "annotations": annotations});
        let object = |spec| json!({"apiVersion": "v1", "kind": "App", "metadata": metadata, "spec": spec}).into();
        let spec = Some(content(&all)).filter(|spec| !spec.is_null());
        Ok(spec.map(|spec| vec![Declared::new(object(spec), "app.yaml", Role::Resource)]))
    };
    let keys = |(defaults, _): &FakeChart| {
        let leaves =
            values::nodes(defaults).into_iter().filter(|(_, value)| value.as_object().is_none_or(Map::is_empty));
        let template = leaves.map(|(path, _)| format!("{{{{ .Values.{path} }}}}")).collect();
        ChartKeys::of(&[("values.yaml".into(), defaults.to_string()), ("templates/app.yaml".into(), template)].into())
    };
    let given = new_values.tree();
    let change = ValuesChange {
        makes_units: false,
        old: &ProbedChart { render: &|values| render(old, values), keys: &keys(old), values: old_values.clone() },
        new: &ProbedChart { render: &|values| render(new, values), keys: &keys(new), values: given.clone() },
        chart_differs: !std::ptr::eq(old, new),
        given,
        anchors: new_values.anchors(),
    };
    let effects = search(&change).unwrap().unwrap_or_default();
    assert_eq!(effects.undecided, []);
    (effects, count.into_inner())
}

/// Each ignored value as `old` or `old -> new`, and the number of renderings.
fn ignored(old: FakeChart, new: FakeChart, values: Value) -> (Vec<String>, usize) {
    let (effects, count) = effects(&old, &new, &values, &values.clone().into());
    let lines = effects.ignored.iter().map(|value| match &value.successor {
        Some(successor) => format!("{} -> {successor}", value.path),
        None => value.path.to_string(),
    });
    (lines.collect(), count)
}

/// The ignored values where `replicaCount`, with a default of 1, has become `pool.size`.
fn renamed(values: Value, new_default: u32) -> Vec<String> {
    let old: FakeChart = (json!({"replicaCount": 1}), &|values| values["replicaCount"].clone());
    let new: FakeChart =
        (json!({"pool": {"size": new_default, "name": "a"}}), &|values| values["pool"]["size"].clone());
    ignored(old, new, values).0
}

#[test]
fn a_renamed_key_is_found_despite_checksums_and_random_fields_and_its_successor_by_its_effect() {
    assert_eq!(renamed(json!({"replicaCount": 3, "neverRead": "x"}), 1), ["replicaCount -> pool.size"]);
}

#[test]
fn an_old_key_beside_its_successor_is_not_reported() {
    assert!(renamed(json!({"replicaCount": 3, "pool": {"size": 3}}), 1).is_empty());
}

#[test]
fn a_restated_default_is_reported_only_once_the_default_moves() {
    assert!(renamed(json!({"replicaCount": 1}), 1).is_empty());
    assert_eq!(renamed(json!({"replicaCount": 1}), 2), ["replicaCount -> pool.size"]);
}

#[test]
fn a_value_that_has_become_the_default_is_still_read() {
    let content: &(dyn Fn(&Value) -> Value + Sync) = &|values| values["size"].clone();
    assert!(ignored((json!({"size": 1}), content), (json!({"size": 3}), content), json!({"size": 3})).0.is_empty());
}

#[test]
fn switches_that_mask_each_other_in_a_group_are_still_read() {
    let old: FakeChart = (json!({}), &|values| json!([values["a"], values["b"]]));
    let new: FakeChart = (json!({}), &|values| (values["a"] == values["b"]).into());
    assert!(ignored(old, new, json!({"a": true, "b": true})).0.is_empty());
}

#[test]
fn a_switch_that_moved_is_found_by_its_name() {
    let old: FakeChart = (json!({"metrics": false}), &|values| values["metrics"].clone());
    let new: FakeChart = (json!({"metrics_enabled": false}), &|values| values["metrics_enabled"].clone());
    assert_eq!(ignored(old, new, json!({"metrics": true})).0, ["metrics -> metrics_enabled"]);
}

#[test]
fn two_hundred_values_cost_a_few_renderings() {
    let values: Map<String, Value> = (0..200).map(|index| (format!("key{index}"), "text".into())).collect();
    let forgetful: &(dyn Fn(&Value) -> Value + Sync) = &|values| {
        let mut content = values.clone();
        content["key77"].take();
        content
    };
    let (found, renderings) = ignored((json!({}), &Value::clone), (json!({}), forgetful), values.into());
    assert_eq!(found, ["key77"]);
    assert!(renderings < 20, "{renderings}");
}

#[test]
fn a_count_is_varied_only_a_little_and_is_still_seen_to_be_read_or_ignored() {
    let links: &(dyn Fn(&Value) -> Value + Sync) = &|values| {
        let members = values["members"].as_u64().unwrap();
        assert!(members < 20, "{members}");
        (members * members).into()
    };
    let chart = |content| (json!({"members": 2}), content);
    assert!(ignored(chart(links), chart(links), json!({"members": 3})).0.is_empty());
    assert_eq!(ignored(chart(links), chart(&|_| 4.into()), json!({"members": 3})).0, ["members"]);
}

#[test]
fn equal_numbers_are_told_apart() {
    let old: FakeChart = (json!({}), &|values| json!({"a": values["a"], "b": values["b"]}));
    let new: FakeChart = (json!({}), &|values| json!({"a": values["a"]}));
    assert_eq!(ignored(old, new, json!({"a": 3, "b": 3})).0, ["b"]);
}

#[test]
fn a_guard_against_another_value_is_no_reading_but_a_validated_default_is() {
    let old: &(dyn Fn(&Value) -> Value + Sync) = &|values| json!({"ownOnly": values["ownOnly"]});
    let guarded: &(dyn Fn(&Value) -> Value + Sync) =
        &|values| if values["ownOnly"] == true { Value::Null } else { json!({"ownOnly": true}) };
    assert_eq!(
        ignored((json!({"ownOnly": true}), old), (json!({}), guarded), json!({"ownOnly": false})).0,
        ["ownOnly"]
    );
    let validating: &(dyn Fn(&Value) -> Value + Sync) =
        &|values| if values["ownOnly"] == true { Value::Null } else { json!({"ownOnly": false}) };
    assert!(ignored((json!({"ownOnly": true}), old), (json!({}), validating), json!({"ownOnly": false})).0.is_empty());
}

#[test]
fn a_successor_is_found_in_a_free_form_map_whether_that_is_printed_as_fields_or_as_a_text() {
    for as_text in [false, true] {
        let print = |map: &Value| if as_text { map.to_string().into() } else { map.clone() };
        let old: FakeChart =
            (json!({"server": {"config": {}}}), &|values| json!({"data": print(&values["server"]["config"])}));
        let new: FakeChart = (
            json!({"labels": {}, "settings": {"main": {}}}),
            &|values| json!({"data": print(&values["settings"]["main"]), "labels": values["labels"]}),
        );
        let found = ignored(old, new, json!({"server": {"config": {"login": {"url": "a"}}}})).0;
        assert_eq!(found, ["server.config.login.url -> settings.main.login.url"]);
    }
}

/// The unread values of one chart as `path`, with ` -> meant` and `, loses old` where they apply, if the step changes the
/// values from `old` to the file `new`.
fn unread(old: Value, new: &str) -> Vec<String> {
    let defaults = json!({
        "replicaCount": 1, "resources": {}, "server": {"memory": "1Gi", "port": 80},
        "ingress": {"enabled": false, "host": "", "annotations": {}},
    });
    let chart: FakeChart = (defaults, &|values| {
        let ingress = (values["ingress"]["enabled"] == true)
            .then(|| [&values["ingress"]["host"], &values["ingress"]["annotations"]]);
        json!({"count": values["replicaCount"], "resources": values["resources"], "ingress": ingress,
            "memory": values["server"]["memory"], "port": values["server"]["port"]})
    });
    let mut given = Values::default();
    given.push_text("values.yaml", new).unwrap();
    let lines = effects(&chart, &chart, &old, &given).0.unread.into_iter().map(|value| {
        let meant = value.meant.map(|meant| format!(" -> {meant}")).unwrap_or_default();
        let loss = value.replaces.map(|old| format!(", loses {}", old.path)).unwrap_or_default();
        format!("{}{meant}{loss}{}", value.path, if value.is_new { "" } else { " (as before)" })
    });
    lines.collect()
}

#[test]
fn a_value_that_nothing_reads_is_named_with_the_key_that_was_meant() {
    for (file, expected) in [
        ("replicasCount: 3", "replicasCount -> replicaCount"),
        ("replica_count: 1", "replica_count -> replicaCount"),
        ("memory: 2Gi", "memory -> server.memory"),
        ("app: {replicaCount: 3}", "app.replicaCount -> replicaCount"),
        ("limits: {cpu: 1, memory: 1Gi}", "limits -> resources.limits"),
        ("ingres: {enabled: true, host: a.example.test}", "ingres -> ingress"),
        ("ingress: {enable: true}", "ingress.enable -> ingress.enabled"),
        ("autoscaling: {enabled: true, most: 9}", "autoscaling"),
    ] {
        assert_eq!(unread(json!({}), file), [expected], "{file}");
    }
    assert_eq!(unread(json!({"colour": "red"}), "{colour: red, replicaCount: 2}"), ["colour (as before)"]);
}

#[test]
fn anchors_global_values_and_the_settings_of_a_feature_that_is_off_are_no_mistakes() {
    for file in [
        "{port: &port 8080, replicaCount: *port}",
        "{shared: {small: &small {cpu: 1}}, resources: {limits: *small}}",
        "{x-small: {cpu: 1m}, resources: {limits: {cpu: 1m}}}",
        "global: {domain: example.test}",
        "ingress: {host: a.example.test, className: nginx, annotations: {memory: a}}",
        "{memory: 2Gi, server: {memory: 2Gi}}",
        "{nothing: {}, unset: null}",
    ] {
        assert_eq!(unread(json!({}), file), Vec::<String>::new(), "{file}");
    }
}

#[test]
fn a_move_to_a_key_that_nothing_reads_loses_a_setting_only_if_that_had_an_effect() {
    assert_eq!(
        unread(json!({"server": {"port": 81}}), "web: {port: 81}"),
        ["web.port -> server.port, loses server.port"]
    );
    assert_eq!(unread(json!({"server": {"port": 80}}), "web: {port: 80}"), ["web.port -> server.port"]);
}

#[test]
fn the_value_behind_a_refusal_is_the_deepest_whose_removal_cures_it_and_a_switch_only_at_last() {
    let found = |values: Value| {
        let fate = |values: &Value| {
            Ok(match &values["web"] {
                web if web["name"].is_null() => RefusalFate::Hidden,
                web if web["enabled"] == true && (web["broken"] != false || !web["resources"]["limit"].is_null()) => {
                    RefusalFate::Stays
                }
                _ => RefusalFate::Cured,
            })
        };
        culprit(&values, &fate).unwrap().map(|path| path.to_string())
    };
    let resources = json!({"limit": {"cpu": 1}, "requests": {}});
    assert_eq!(
        found(json!({"a": 1, "web": {"name": "a", "enabled": true, "broken": false, "resources": resources}})).unwrap(),
        "web.resources.limit"
    );
    assert_eq!(found(json!({"web": {"name": "a", "enabled": true}})).unwrap(), "web.enabled");
}

#[test]
fn a_switch_is_not_moved_to_the_text_that_now_decides_its_field() {
    let old: FakeChart =
        (json!({"selects": true}), &|values| json!({"label": if values["selects"] == true { "app" } else { "" }}));
    let new: FakeChart = (json!({"label": "app"}), &|values| json!({"label": values["label"]}));
    let values = json!({"selects": false});
    let found = effects(&old, &new, &values, &values.clone().into()).0.ignored.remove(0);
    assert_eq!((found.successor, found.superseded_by), (None, "label".parse().ok()));
}

#[test]
fn in_a_file_only_the_lines_that_a_value_decided_count_and_any_new_key_is_no_successor() {
    let old: FakeChart = (json!({"mode": "split"}), &|values| json!({"file": format!("a\nmode {}\n", values["mode"])}));
    let values = json!({"mode": "single"});
    let found = |mode: &str| {
        let content = |values: &Value| json!({"file": format!("scheme {}\nmode {mode:?}\n", values["scheme"])});
        ignored(old.clone(), (json!({"scheme": "http"}), &content), values.clone()).0
    };
    assert_eq!(found("single"), Vec::<String>::new());
    assert_eq!(found("split"), ["mode"]);
}

#[test]
fn a_key_under_one_component_is_not_meant_for_another() {
    assert_eq!(unread(json!({}), "ingress: {enabled: true, port: 81}"), ["ingress.port"]);
}

#[test]
fn a_key_that_replaces_a_whole_file_is_no_successor_of_one_line() {
    let old: FakeChart = (
        json!({"config": {"address": ""}}),
        &|values| json!({"file": format!("a\n{}\n", values["config"]["address"])}),
    );
    let new: FakeChart = (json!({"config": {"file": "a\nb\n"}}), &|values| json!({"file": values["config"]["file"]}));
    assert_eq!(ignored(old, new, json!({"config": {"address": "there"}})).0, ["config.address"]);
}

#[test]
fn a_slip_inside_a_free_form_map_shows_only_where_its_entry_is_in_use() {
    let chart: FakeChart = (json!({"on": true, "replicas": 1, "workers": {}}), &|values| {
        let workers = values["workers"].as_object().into_iter().flatten().filter(|_| values["on"] == true);
        workers
            .map(|(name, worker)| (name.clone(), json!({"name": name, "count": worker["replicas"]})))
            .collect::<Map<_, _>>()
            .into()
    });
    let unread = |is_on: bool| {
        let version = |key: &str| json!({"on": is_on, "workers": {"mail": {key: 2}}});
        effects(&chart, &chart, &version("replicas"), &version("replica").into()).0.unread
    };
    let found = unread(true).remove(0);
    assert_eq!(
        [found.path, found.replaces.unwrap().path].map(|path| path.to_string()),
        ["workers.mail.replica", "workers.mail.replicas"]
    );
    assert_eq!(unread(false), []);
}
