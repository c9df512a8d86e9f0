//! Rows 38 to 41: deleting the HelmRelease.

use driftsim_engines::flux_internals::ReleaseStatus;
use serde_json::{Value, json};

use super::{FluxCase, case, charts::*, rig::FluxRig, waits::SHORT};

pub fn cases() -> Vec<FluxCase> {
    let held = merged(config_map("left", json!({})), json!({"metadata": {"finalizers": ["example.test/hold"]}}));
    vec![
        case("38", healthy),
        case("39-suspended", suspended),
        case("39-account", account_deleted),
        case("40", failing_pre_delete_hook),
        case("41-finalizer", move |rig| {
            purged_anyway(rig, held.clone());
            assert!(rig.get("ConfigMap/left").unwrap().is_terminating());
        }),
        case("41-hook", |rig| purged_anyway(rig, failing_hook("post-delete"))),
    ]
}

fn has_helm_chart(rig: &FluxRig) -> bool {
    rig.api().get(&rig.at.chart_key()).unwrap().is_some_and(|chart| !chart.is_terminating())
}

fn healthy(rig: &FluxRig) {
    rig.install(&chart(1), json!({}));
    rig.remove().with_storage("[]").with_events("UninstallSucceeded");
    assert!(rig.data("main").is_null() && !has_helm_chart(rig));
}

fn suspended(rig: &FluxRig) {
    rig.install(&chart(1), json!({}));
    rig.deliver(&chart(2), json!({"suspend": true}));
    rig.remove().with_storage("[1 deployed]");
    assert!(rig.data("main")["v"] == "1" && has_helm_chart(rig));
}

fn account_deleted(rig: &FluxRig) {
    rig.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "deployer"}}));
    let spec = json!({"serviceAccountName": "deployer"});
    rig.deliver(&chart(1), spec).goes_on("Ready=F/StateError").with_storage("[]");
    rig.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "deployer"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "deployer", "namespace": rig.at.namespace}],
    }));
    rig.wait("the install", || rig.storage("app") == "[1 deployed]");
    rig.poke().is("OK(InstallSucceeded) [1 deployed]");
    rig.delete("ServiceAccount/deployer");
    rig.remove().with_storage("[1 deployed]");
    assert!(rig.data("main")["v"] == "1" && !has_helm_chart(rig));
}

fn failing_pre_delete_hook(rig: &FluxRig) {
    rig.install(&chart(1).with(failing_hook("pre-delete")), json!({}));
    rig.api().delete(&rig.at.release_key()).unwrap().unwrap();
    let status = || ReleaseStatus::of(&rig.api().get(&rig.at.release_key()).unwrap().unwrap()).unwrap();
    rig.wait("a retry", || status().failures >= 2);
    let seen = rig.seen(status(), true);
    assert!(seen.events.len() >= 2 && seen.events.iter().all(|reason| reason == "UninstallFailed"), "{seen:?}");
    let expected = format!("Fail(UninstallFailed) [1 uninstalling] f={}/0/0", seen.status.failures);
    seen.is(&expected);
    assert_eq!(rig.data("main")["v"], "1");
    rig.flux.edit(&rig.at, &json!({"spec": {"uninstall": {"disableHooks": true}}})).unwrap().unwrap();
    rig.await_removal().with_storage("[]");
}

fn purged_anyway(rig: &FluxRig, obstacle: Value) {
    let kept = annotated(config_map("kept", json!({})), "helm.sh/resource-policy", "keep");
    let chart = chart(1).with(obstacle).with(kept).with(hook(config_map("hook", json!({})), "pre-install"));
    rig.install(&chart, json!({"uninstall": {"timeout": SHORT}}));
    rig.remove().with_storage("[]").with_events("UninstallFailed");
    assert_eq!(
        ["main", "kept", "hook"].map(|name| rig.get(&format!("ConfigMap/{name}")).is_some()),
        [false, true, true]
    );
}
