//! Rows 32 to 37: drift detection and correction.

use driftsim_cluster::api::Write;
use driftsim_engines::flux_internals::FORCE_AT;
use serde_json::{Value, json};

use super::{FluxCase, case, charts::*, release::UPGRADED, rig::FluxRig};

const INSTALLED: &str = "OK(InstallSucceeded) [1 deployed]";
const CORRECTED: &str = "DriftDetected DriftCorrected";

pub fn cases() -> Vec<FluxCase> {
    let mut cases = vec![
        case("34", exclusions),
        case("35", never_converges),
        case("36", expiring_job),
        case("37-immutable-warn", |rig| refused(rig, "warn", make_immutable)),
        case("37-immutable-enabled", |rig| refused(rig, "enabled", make_immutable)),
        case("37-quota", |rig| refused(rig, "enabled", fill_quota)),
        case("37-webhook", |rig| refused(rig, "warn", add_dead_webhook)),
    ];
    for (mode, events) in [("disabled", ""), ("warn", "DriftDetected"), ("enabled", CORRECTED)] {
        cases.push(case(format!("32-{mode}"), move |rig| edited_and_deleted(rig, mode, events)));
        cases.push(case(format!("33-{mode}"), move |rig| not_drift(rig, mode)));
    }
    cases
}

fn detecting(mode: &str) -> Value {
    json!({"driftDetection": {"mode": mode}})
}

fn edit(rig: &FluxRig, name: &str) {
    rig.patch(&format!("ConfigMap/{name}"), json!({"data": {"v": "edited"}}));
}

fn edited_and_deleted(rig: &FluxRig, mode: &str, events: &str) {
    rig.install(&chart(1).with(config_map("second", json!({"v": "1"}))), detecting(mode));
    edit(rig, "main");
    rig.delete("ConfigMap/second");
    rig.poke().is(INSTALLED).with_events(events);
    if mode == "enabled" {
        let patched = rig.get("ConfigMap/main").unwrap();
        let created = rig.get("ConfigMap/second").unwrap();
        assert!(patched["data"]["v"] == "1" && created.resource_version() < patched.resource_version());
    } else {
        assert_eq!((rig.data("main"), rig.data("second")), (json!({"v": "edited"}), Value::Null));
    }
    if mode != "disabled" {
        edit(rig, "main");
        rig.request(FORCE_AT).is(INSTALLED).with_events(events);
    }
}

fn not_drift(rig: &FluxRig, mode: &str) {
    let chart = chart(1).with(hook(config_map("hook", json!({})), "pre-install"));
    rig.install(&chart.file("crds/a.yaml", crd(&rig.group(), "Thing", "1")), detecting(mode));
    rig.patch("ConfigMap/main", json!({"metadata": {"labels": {"foreign": "x"}}, "data": {"foreign": "x"}}));
    rig.delete("ConfigMap/hook");
    rig.delete(&rig.crd("things"));
    rig.wait("the CRD to go", || rig.edition("things").is_none());
    let before = rig.get("ConfigMap/main");
    rig.poke().is(INSTALLED).with_events("");
    assert_eq!((rig.get("ConfigMap/main"), rig.get("ConfigMap/hook"), rig.edition("things")), (before, None, None));
}

fn exclusions(rig: &FluxRig) {
    const OPT_OUT: &str = "helm.toolkit.fluxcd.io/driftDetection";
    let data = json!({"v": "1", "w": "1"});
    let names = ["field", "object", "desired", "live"];
    let with_objects = |chart: TestChart| {
        let object =
            |name| annotated(config_map(name, data.clone()), if name == "desired" { OPT_OUT } else { "a" }, "disabled");
        names.map(object).into_iter().fold(chart, TestChart::with)
    };
    let spec = json!({"driftDetection": {"mode": "enabled", "ignore": [
        {"paths": ["/data/v"], "target": {"name": "fi.*"}}, {"paths": [""], "target": {"kind": "ConfigMap", "name": "object"}},
    ]}});
    rig.install(&with_objects(chart(1)), spec.clone());
    rig.patch("ConfigMap/field", json!({"data": {"v": "edited", "w": "edited"}}));
    rig.patch("ConfigMap/live", json!({"metadata": {"annotations": {OPT_OUT: "disabled"}}, "data": {"v": "edited"}}));
    rig.delete("ConfigMap/object");
    rig.delete("ConfigMap/desired");
    rig.poke().is(INSTALLED).with_events(CORRECTED);
    let edited = json!({"v": "edited", "w": "1"});
    assert_eq!(json!(names.map(|name| rig.data(name))), json!([edited, null, null, edited]));
    rig.deliver(&with_objects(chart(2)), spec).is(UPGRADED);
    assert!(names.iter().all(|name| rig.data(name) == data));
}

/// A second writer would have to win a race in every pass. Here the manifest itself
/// holds one object in two API versions, so that each correction undoes the other.
fn never_converges(rig: &FluxRig) {
    let scaler = |version: &str, most: u8| {
        json!({
            "apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler", "metadata": {"name": "a"},
            "spec": {"maxReplicas": most, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}},
        })
    };
    let chart = chart(1).with(scaler("v1", 2)).with(scaler("v2", 3));
    let unwaited = json!({"install": {"disableWait": true}});
    rig.install(&chart, unwaited.clone());
    let seen = rig.deliver(&chart, merged(unwaited, detecting("enabled"))).goes_on("Ready=U/Progressing Released=T");
    assert!(seen.events.join(" ").starts_with(&format!("{CORRECTED} DriftDetected ").repeat(2)), "{seen:?}");
}

fn expiring_job(rig: &FluxRig) {
    let chart = chart(1).with(merged(job("ready"), json!({"spec": {"ttlSecondsAfterFinished": 0}})));
    rig.deliver(&chart, detecting("enabled")).is(INSTALLED);
    for _ in 0..2 {
        rig.wait("the Job to expire", || rig.get("Job.batch/task").is_none());
        let seen = rig.poke().is(INSTALLED);
        assert!(seen.events.join(" ").starts_with(CORRECTED), "{seen:?}");
    }
}

fn refused(rig: &FluxRig, mode: &str, obstruct: fn(&FluxRig)) {
    rig.install(&chart(1), detecting(mode));
    obstruct(rig);
    let wanted = merged(config_map("main", json!({"v": "1"})), json!({"metadata": {"namespace": rig.at.namespace}}));
    rig.wait("the refusal", || rig.api().apply(&wanted, true, Write::by("user").dry_run()).unwrap().is_err());
    rig.poke().goes_on("Ready=F/StateError Released=T Reconciling=T/Progressing").with_events("");
    rig.flux.hide(&rig.at).unwrap().unwrap();
}

fn make_immutable(rig: &FluxRig) {
    rig.patch("ConfigMap/main", json!({"immutable": true, "data": {"v": "edited"}}));
}

fn fill_quota(rig: &FluxRig) {
    rig.delete("ConfigMap/main");
    let spec = json!({"hard": {"configmaps": "0"}});
    rig.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "full"}, "spec": spec}));
}

fn add_dead_webhook(rig: &FluxRig) {
    let namespace = &rig.at.namespace;
    rig.create(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": namespace},
        "webhooks": [{
            "name": "dead.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"namespace": namespace, "name": "missing"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}],
        }],
    }));
}
