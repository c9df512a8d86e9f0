//! Which objects the operator restores, and which it removes.

use serde_json::json;

use super::{
    bench::OperatorBench,
    charts::{DEFINITION, HOOK, KEEP, SIZE, SIZE_AND_LIMIT, WIDGET, crds_folder, map, role},
};

const ONE: &str = "Widget.NS.example.com/one";
const ROLE: &str = "ClusterRole.rbac.authorization.k8s.io/NS";

pub fn row_12_watched_objects_are_restored_at_once(bench: &mut OperatorBench) {
    bench.deliver(&[&map("name: main, namespace: NS", "1"), &crds_folder(SIZE_AND_LIMIT), WIDGET]);
    bench.rest();
    let edits = [
        ("ConfigMap/main", "data", json!({"value": "2", "extra": "x"}), json!({"value": "1", "extra": "x"})),
        (ONE, "spec", json!({"size": 2, "limit": 9}), json!({"size": 1, "limit": 9})),
    ];
    for (name, field, edit, restored) in edits {
        bench.patch(name, json!({field: edit}));
        bench.wait("the edit is undone and the extra field kept", |bench| bench.get(name)[field] == restored);
        bench.delete(name);
        bench.wait("the object is back", |bench| bench.find(name).is_some());
        assert_eq!(bench.get(name).annotation("meta.helm.sh/release-name"), None);
    }
    assert_eq!(bench.history(), "1 deployed");
}

pub fn row_13_other_objects_wait_for_the_next_pass(bench: &mut OperatorBench) {
    let kept = format!("apiVersion: v1\nkind: ServiceAccount\nmetadata: {{name: kept, namespace: NS, {KEEP}}}\n");
    bench.deliver(&[&role("name: NS"), &map("name: NS, namespace: default", "1"), &kept, &map("name: bare", "1")]);
    bench.rest();
    let names = [ROLE, "ConfigMap/default/NS", "ServiceAccount/kept"];
    for object in names.map(|name| bench.get(name)) {
        let owner = format!("{}/app", bench.namespace);
        assert!(object.owners().is_empty() && object.annotation("operator-sdk/primary-resource") == Some(&owner));
    }
    names.iter().for_each(|name| bench.delete(name));
    bench.patch("ConfigMap/bare", json!({"data": {"value": "2"}}));
    bench.rest();
    assert_eq!((bench.existing(&names), &bench.get("ConfigMap/bare")["data"]["value"]), (vec![], &json!("2")));
    assert_eq!(bench.pass(), "InstallSuccessful");
    assert_eq!((bench.existing(&names), &bench.get("ConfigMap/bare")["data"]["value"]), (names.into(), &json!("1")));
}

pub fn row_14_hooks_and_the_crds_folder_are_never_restored(bench: &mut OperatorBench) {
    bench.deliver(&[&map(&format!("name: hook, {HOOK}"), "1"), &crds_folder(SIZE), WIDGET]);
    bench.delete("ConfigMap/hook");
    assert_eq!(bench.pass(), "InstallSuccessful");
    bench.delete(DEFINITION);
    bench.wait("the CRD is gone", |bench| bench.find(DEFINITION).is_none());
    bench.fails_with(&["ReconcileError"]);
    assert!(bench.resource().condition_is_true("Irreconcilable"));
    assert!(bench.existing(&["ConfigMap/hook", DEFINITION]).is_empty());
}

pub fn row_15_an_upgrade_ignores_the_crds_folder(bench: &mut OperatorBench) {
    bench.deliver(&[&map("name: main", "1")]);
    bench.deliver(&[&map("name: main", "2"), &crds_folder(SIZE)]);
    assert_eq!((bench.history(), bench.find(DEFINITION)), ("2 deployed".into(), None));
}

pub fn row_16_a_deletion_leaves_kept_objects_cluster_hooks_and_crds(bench: &mut OperatorBench) {
    bench.deliver(&[
        &map("name: main", "1"),
        &role("name: NS"),
        &map(&format!("name: hook, {HOOK}"), "1"),
        &map(&format!("name: kept, {KEEP}"), "1"),
        &role(&format!("name: NS-hook, {HOOK}")),
        &crds_folder(SIZE),
    ]);
    let gone = ["ConfigMap/main", ROLE, "ConfigMap/hook", "Secret/sh.helm.release.v1.app.v1"];
    let left = ["ConfigMap/kept", &format!("{ROLE}-hook"), DEFINITION];
    assert_eq!(bench.existing(&gone), gone);
    bench.uninstall();
    bench.wait("the release's objects are gone", |bench| bench.existing(&gone).is_empty());
    assert_eq!(bench.existing(&left), left);
}

pub fn row_17_only_uninstall_wait_waits_for_a_finalizer(bench: &mut OperatorBench) {
    let held = map("name: held, finalizers: [example.com/hold]", "1");
    let release = |bench: &OperatorBench| bench.patch("ConfigMap/held", json!({"metadata": {"finalizers": null}}));
    bench.deliver(&[&held]);
    bench.uninstall();
    assert!(release(bench).is_terminating());

    bench.options.uninstall_wait = Some(true);
    bench.deliver(&[&held]);
    bench.delete("ChartRelease.app.helm-operator.driftsim.invalid/app");
    bench.wait("the release is uninstalled", |bench| {
        bench.resource().condition("Deployed").is_some_and(|deployed| deployed["reason"] == "UninstallSuccessful")
    });
    bench.installation.stop();
    assert!(bench.resource().is_terminating() && bench.get("ConfigMap/held").is_terminating());
    release(bench);
    bench.uninstall();
}
