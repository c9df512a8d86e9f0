//! Rows 18 to 31: failures, remediation and retries.

use driftsim_engines::flux_internals::{FORCE_AT, RESET_AT};
use serde_json::{Value, json};

use super::{FluxCase, case, charts::*, release::UPGRADED, rig::FluxRig, seen::Observation, waits::SHORT};

const ROLLED_BACK: &str = "Ready=F/RollbackSucceeded Released=F/UpgradeFailed Remediated=T/RollbackSucceeded Stalled";
const UPGRADE_FAILED: &str = "Fail(UpgradeFailed) Stalled [1 deployed, 2 failed] f=1/0/1";

pub fn cases() -> Vec<FluxCase> {
    let unknown = |kind: &str| merged(config_map("odd", json!({})), json!({"kind": kind, "odd": 1}));
    vec![
        case("18", failed_install),
        case("19-kept", |rig| install_retries(rig, false)),
        case("19-removed", |rig| install_retries(rig, true)),
        case("20", failed_upgrade),
        case("21", upgrade_retries),
        case("22", uninstall_strategy),
        case("23-template", |rig| fails_early(rig, chart(2).with("{{ fail `no` }}"))),
        case("23-schema", |rig| fails_early(rig, chart(2).file("values.schema.json", json!({"required": ["key"]})))),
        case("23-crd", |rig| fails_early(rig, chart(2).file("crds/a.yaml", crd("nodot", "Odd", "")))),
        case("23-kind", move |rig| fails_early(rig, chart(2).with(unknown("Odd")))),
        case("23-field", move |rig| {
            let seen = upgrade(rig, chart(2).with(unknown("ConfigMap")), json!({"retries": 1}));
            assert_eq!(seen.status.upgrade_failures, 2, "{seen:#?}");
            seen.with_events(["UpgradeFailed RollbackSucceeded"; 2].join(" ").as_str());
        }),
        case("24", nothing_to_roll_back_to),
        case("25-install", |rig| {
            let seen = rig.deliver(&bad(1), remediating("install", json!({"retries": -1}))).goes_on("");
            assert!(
                seen.with_counters("n/n/0")
                    .events
                    .join(" ")
                    .starts_with(&"InstallFailed UninstallSucceeded ".repeat(2))
            );
        }),
        case("25-upgrade", |rig| {
            let seen = upgrade(rig, bad(2), json!({"retries": -1})).goes_on("").with_counters("n/0/n");
            assert!(seen.status.latest().unwrap().version >= 2 * seen.status.failures as u64, "{seen:#?}");
        }),
        case("26-upgrade", retry_on_failure),
        case("26-install", |rig| {
            let seen = rig.deliver(&bad(1), json!({"install": {"strategy": {"name": "RetryOnFailure"}}}));
            seen.is("Fail(UpgradeFailed) Stalled [1 failed, 2 failed] f=2/1/1");
        }),
        case("27", rollback_restores_objects),
        case("28", rollback_target_disappears),
        case("29-once", |rig| {
            let seen = failing_rollback(rig, json!({"remediateLastFailure": true}));
            let conditions = "Ready=F/RollbackFailed Released=F/UpgradeFailed Remediated=F/RollbackFailed Stalled";
            seen.is(&format!("{conditions} [1 deployed, 2 failed, 3 pending-rollback] f=2/0/1"));
        }),
        case("29-endless", |rig| {
            failing_rollback(rig, json!({"retries": 1}))
                .goes_on("")
                .failed_with("PendingRelease")
                .with_counters("n/0/1");
        }),
        case("30", failing_test),
        case("31-wait", |rig| {
            held_hook(rig, json!({"timeout": SHORT})).is(UPGRADE_FAILED);
            assert!(rig.get("ConfigMap/hook").unwrap().is_terminating() && rig.data("main")["v"] == "1");
        }),
        case("31-no-wait", |rig| drop(held_hook(rig, json!({"disableWait": true})).is(UPGRADED))),
        case("31-succeeded", |rig| {
            let hook = annotated(hook_with_finalizer(), "helm.sh/hook-delete-policy", "hook-succeeded");
            rig.deliver(&chart(1).with(hook), json!({"timeout": SHORT}))
                .is("Fail(InstallFailed) Stalled [1 failed] f=1/1/0");
        }),
    ]
}

fn remediating(action: &str, remediation: Value) -> Value {
    json!({action: {"remediation": remediation}})
}

fn upgrade(rig: &FluxRig, to: TestChart, remediation: Value) -> Observation {
    rig.install(&chart(1), json!({}));
    rig.deliver(&to, remediating("upgrade", remediation))
}

fn failed_install(rig: &FluxRig) {
    let failed = "Fail(InstallFailed) Stalled [1 failed] f=1/1/0";
    rig.deliver(&bad(1), json!({})).is(failed);
    assert_eq!(rig.data("main")["v"], "1");
    rig.poke().is(failed).with_events("");
    rig.request(RESET_AT).is("Fail(UpgradeFailed) Stalled [1 failed, 2 failed] f=1/0/1");
    rig.request(FORCE_AT).is("Fail(UpgradeFailed) Stalled [1 failed, 2 failed, 3 failed] f=2/0/2");
}

fn install_retries(rig: &FluxRig, last_too: bool) {
    let seen = rig.deliver(&bad(1), remediating("install", json!({"retries": 2, "remediateLastFailure": last_too})));
    let events = format!("{}InstallFailed", "InstallFailed UninstallSucceeded ".repeat(2));
    if last_too {
        let seen = seen.is("Fail(InstallFailed) Remediated=T/UninstallSucceeded Stalled [] f=3/3/0");
        seen.with_events(&format!("{events} UninstallSucceeded"));
        assert_eq!(rig.data("main"), Value::Null);
    } else {
        seen.is("Fail(InstallFailed) Stalled [1 failed] f=3/3/0").with_events(&events);
    }
}

fn failed_upgrade(rig: &FluxRig) {
    upgrade(rig, bad(2), json!({})).is(UPGRADE_FAILED);
    assert_eq!(rig.data("main")["v"], "2");
    rig.deliver(&chart(1), json!({})).is("OK(UpgradeSucceeded) [1 superseded, 2 failed, 3 deployed]");
}

fn upgrade_retries(rig: &FluxRig) {
    let storage = "[3 superseded, 4 failed, 5 superseded, 6 failed, 7 deployed]";
    let seen = upgrade(rig, bad(2), json!({"retries": 2})).is(&format!("{ROLLED_BACK} {storage} f=3/0/3"));
    seen.with_events(&["UpgradeFailed RollbackSucceeded"; 3].join(" "));
    assert_eq!(rig.data("main")["v"], "1");
    rig.deliver(&chart(1), json!({})).is(&format!("OK(UpgradeSucceeded) {storage}"));
}

fn uninstall_strategy(rig: &FluxRig) {
    rig.install(&chart(1), json!({}));
    let uid = rig.uid("ConfigMap/main");
    let seen = rig.deliver(&bad(2), remediating("upgrade", json!({"retries": 1, "strategy": "uninstall"})));
    seen.is("Fail(InstallFailed) Stalled [1 failed] f=2/1/1")
        .with_events("UpgradeFailed UninstallSucceeded InstallFailed");
    assert_ne!(rig.uid("ConfigMap/main"), uid);
}

fn fails_early(rig: &FluxRig, to: TestChart) {
    let seen = upgrade(rig, to, json!({"retries": 1})).goes_on("Reconciling=T/Progressing");
    seen.failed_with("UpgradeFailed").with_storage("[1 deployed]").with_counters("n/0/0");
    assert_eq!(rig.data("main")["v"], "1");
    // The retries would go on taking time from the other cases.
    rig.remove();
}

fn nothing_to_roll_back_to(rig: &FluxRig) {
    let spec = remediating("upgrade", json!({"retries": 1}));
    rig.deliver(&bad(1), spec.clone());
    let seen = rig.deliver(&bad(1), merged(spec, json!({"values": {"a": 1}})));
    seen.is("Fail(UpgradeFailed) Stalled=T/MissingRollbackTarget [1 failed, 2 failed] f=1/0/1");
}

fn retry_on_failure(rig: &FluxRig) {
    rig.install(&chart(1), json!({}));
    let seen = rig.deliver(&bad(2), json!({"upgrade": {"strategy": {"name": "RetryOnFailure"}}}));
    let seen = seen.goes_on("Fail(UpgradeFailed) Reconciling=T/ProgressingWithRetry").with_counters("n/0/n");
    assert_eq!(seen.status.latest().unwrap().version, 1 + seen.status.failures as u64);
    rig.create(config_map("cure", json!({})));
    let cured = rig.poke();
    let expected = format!("OK(UpgradeSucceeded) {}", cured.storage);
    cured.is(&expected);
}

/// Installs version 1, and starts an upgrade that drops an object, changes a CRD and never gets ready.
fn doomed_upgrade(rig: &FluxRig) -> (String, driftsim_core::object::Object) {
    let shipping = |major: u8| chart(major).file("crds/a.yaml", crd(&rig.group(), "Thing", &major.to_string()));
    rig.install(&shipping(1).with(config_map("dropped", json!({}))), json!({}));
    let uid = rig.uid("ConfigMap/dropped");
    let new = shipping(2).with(deployment("web", "unready"));
    rig.publish(&new);
    (uid, rig.write(&new, json!({"upgrade": {"timeout": SHORT, "remediation": {"remediateLastFailure": true}}})))
}

fn rollback_restores_objects(rig: &FluxRig) {
    let (uid, written) = doomed_upgrade(rig);
    rig.follow(&written).is(&format!("{ROLLED_BACK} [1 superseded, 2 failed, 3 deployed] f=1/0/1"));
    assert!(rig.get("Deployment.apps/web").is_none());
    assert_ne!(rig.uid("ConfigMap/dropped"), uid);
    assert_eq!(rig.edition("things").unwrap(), "2");
}

fn rollback_target_disappears(rig: &FluxRig) {
    let (_, written) = doomed_upgrade(rig);
    rig.wait("the wait to begin", || rig.get("Deployment.apps/web").is_some());
    rig.delete("Secret/sh.helm.release.v1.app.v1");
    rig.follow(&written).is("Fail(UpgradeFailed) [2 failed] f=1/0/1");
    // The new chart may have queued a pass of its own, which adds a revision too.
    let seen = rig.poke();
    assert!(seen.storage.starts_with("[2 failed, 3 failed"), "{seen:?}");
}

fn failing_rollback(rig: &FluxRig, remediation: Value) -> Observation {
    rig.install(&chart(1).with(failing_hook("pre-rollback")), json!({}));
    rig.deliver(&bad(2), remediating("upgrade", remediation))
}

fn failing_test(rig: &FluxRig) {
    rig.install(&chart(1), json!({}));
    let seen = rig.deliver(&chart(2).with(hook(job("fail"), "test")), json!({"test": {"enable": true}}));
    let conditions = "Ready=F/TestFailed Released=T/UpgradeSucceeded Stalled TestSuccess=F/TestFailed";
    seen.is(&format!("{conditions} [1 superseded, 2 deployed] f=1/0/1")).with_events("UpgradeSucceeded TestFailed");
}

fn hook_with_finalizer() -> Value {
    let held = merged(config_map("hook", json!({})), json!({"metadata": {"finalizers": ["example.test/hold"]}}));
    hook(held, "pre-install,pre-upgrade")
}

fn held_hook(rig: &FluxRig, upgrade: Value) -> Observation {
    rig.install(&chart(1).with(hook_with_finalizer()), json!({}));
    rig.deliver(&chart(2).with(hook_with_finalizer()), json!({"upgrade": upgrade}))
}
