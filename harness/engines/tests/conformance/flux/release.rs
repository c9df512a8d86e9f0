//! Rows 1 to 13: what makes Flux install and upgrade.

use std::time::Duration;

use driftsim_engines::flux_internals::{FORCE_AT, REQUESTED_AT};
use serde_json::{Value, json};

use super::{FluxCase, case, charts::*, rig::FluxRig};

const INSTALLED: &str = "OK(InstallSucceeded) [1 deployed]";
pub const UPGRADED: &str = "OK(UpgradeSucceeded) [1 superseded, 2 deployed]";

pub fn cases() -> Vec<FluxCase> {
    let client_side = || json!({"install": {"serverSideApply": false}});
    let force = |spec| merged(spec, json!({"upgrade": {"force": true}}));
    vec![
        case("01", nothing_is_rendered_to_decide),
        case("02", same_version),
        case("03-chart", |rig| renamed(rig, chart(1).named("other"), json!({}))),
        case("03-release", |rig| renamed(rig, chart(1), json!({"releaseName": "other"}))),
        case("04", foreign_upgrade),
        case("05", two_owners),
        case("07", target_paths),
        case("08-server", move |rig| forced(rig, force(json!({})), json!({"v": "2", "added": "x"}))),
        case("08-client", move |rig| forced(rig, force(client_side()), json!({"v": "2"}))),
        case("09-server", move |rig| immutable(rig, force(json!({})))),
        case("09-client", move |rig| immutable(rig, client_side())),
        case("09-replace", move |rig| immutable(rig, force(client_side()))),
        case("10-adopt", adoption),
        case("10-refuse", no_adoption),
        case("11", post_renderers),
        case("12", dependencies),
        case("13", missing_version),
    ]
}

/// The cases that kill the controller, and therefore run one at a time.
pub fn crashes() -> Vec<FluxCase> {
    vec![
        case("06-install", |rig| crash(rig, "[1 pending-install]", UPGRADED)),
        case("06-upgrade", |rig| {
            rig.install(&chart(1), json!({}));
            crash(rig, "[1 deployed, 2 pending-upgrade]", "OK(UpgradeSucceeded) [1 superseded, 2 failed, 3 deployed]");
        }),
    ]
}

fn random(text: &str) -> TestChart {
    chart(1).with(config_map("random", json!({"text": text, "value": "{{ randAlphaNum 20 }}"})))
}

fn nothing_is_rendered_to_decide(rig: &FluxRig) {
    rig.install(&random(""), json!({}));
    let first = rig.data("random");
    rig.poke().is(INSTALLED).with_events("");
    let edited = json!({"interval": "2h", "timeout": "4m", "upgrade": {"crds": "Skip"}});
    rig.deliver(&random(""), edited).is(INSTALLED).with_events("");
    assert_eq!(rig.data("random"), first);
}

fn same_version(rig: &FluxRig) {
    rig.install(&random("old"), json!({}));
    let first = rig.data("random");
    rig.publish(&random("new"));
    let key = rig.at.chart_key();
    let token = rig.flux.token();
    let name = format!("{}.{}/{}", key.kind, key.group, key.name);
    rig.patch(&name, json!({"metadata": {"annotations": {REQUESTED_AT: token}}}));
    rig.wait("the HelmChart", || rig.get(&name).unwrap()["status"]["lastHandledReconcileAt"] == *token);
    rig.poke().is(INSTALLED);
    rig.request(FORCE_AT).is(UPGRADED);
    assert_ne!(rig.data("random")["value"], first["value"]);
    assert_eq!(rig.data("random")["text"], "old", "a refresh keeps the cached archive");
    rig.flux.drop_cached_chart(&rig.at).unwrap();
    rig.poke().is(UPGRADED);
    for revision in 3..=8 {
        let seen = rig.request(FORCE_AT);
        assert!(seen.storage.ends_with(&format!("{revision} deployed]")), "{seen:#?}");
    }
    assert_eq!(rig.storage("app"), "[4 superseded, 5 superseded, 6 superseded, 7 superseded, 8 deployed]");
    assert_eq!(rig.data("random")["text"], "new");
}

fn renamed(rig: &FluxRig, new: TestChart, spec: Value) {
    rig.install(&chart(1), json!({}));
    let uid = rig.uid("ConfigMap/main");
    rig.deliver(&new, spec).is(INSTALLED).with_events("UninstallSucceeded InstallSucceeded");
    assert_ne!(rig.uid("ConfigMap/main"), uid);
}

fn foreign_upgrade(rig: &FluxRig) {
    let helm = |args: &[&str]| {
        let command = rig.flux.helm.command().args(args).flag("namespace", &rig.at.namespace);
        command.read(Duration::from_secs(300)).unwrap();
    };
    rig.install(&chart(1), json!({}));
    let archive = rig.flux.cluster.workspace().write("foreign.tgz", chart(1).package().archive).unwrap();
    helm(&["upgrade", "app", archive.to_str().unwrap()]);
    assert_eq!(rig.storage("app"), "[1 superseded, 2 deployed]");
    let seen = rig.poke().is("OK(UpgradeSucceeded) [1 superseded, 2 superseded, 3 deployed]");
    assert_eq!(seen.status.history.iter().map(|snapshot| snapshot.version).collect::<Vec<_>>(), [3]);
    helm(&["uninstall", "app"]);
    rig.poke().is(INSTALLED);
}

fn two_owners(rig: &FluxRig) {
    let other = rig.beside("other");
    rig.install(&chart(1), json!({}));
    other.deliver(&chart(1), json!({"releaseName": "app"})).is(UPGRADED);
    rig.poke().is("OK(UpgradeSucceeded) [1 superseded, 2 superseded, 3 deployed]");
    other.poke().is("OK(UpgradeSucceeded) [1 superseded, 2 superseded, 3 superseded, 4 deployed]");
}

/// Kills the controller while it waits for a rollout. `left` is Helm's storage then, and `recovered` the final state.
fn crash(rig: &FluxRig, left: &str, recovered: &str) {
    let new = chart(2).with(deployment("web", "ready"));
    let workload = (&rig.key("Deployment.apps/web")).into();
    rig.flux.cluster.set_outage(&workload, true);
    rig.publish(&new);
    let written = rig.write(&new, json!({}));
    rig.wait("the wait to begin", || rig.get("Deployment.apps/web").is_some());
    rig.flux.controllers().kill();
    let stored = rig.storage("app");
    rig.flux.cluster.set_outage(&workload, false);
    rig.flux.controllers().revive().unwrap();
    assert_eq!(stored, left);
    rig.follow(&written).is(recovered).with_events("PendingRelease UpgradeSucceeded");
}

fn target_paths(rig: &FluxRig) {
    let shown = chart(1).with(config_map("shown", json!({"top": "{{ .Values.top }}", "b": "{{ .Values.a.b }}"})));
    rig.create(config_map("source", json!({"one": "path", "values.yaml": "a: {c: 1}"})));
    let entry = |path: &str| json!({"kind": "ConfigMap", "name": "source", "valuesKey": "one", "targetPath": path});
    for (entries, b) in [
        (json!([entry("top"), entry("a.b")]), "inline"),
        (json!([entry("a.b")]), "path"),
        (json!([{"kind": "ConfigMap", "name": "source"}, entry("a.b")]), "inline"),
    ] {
        rig.deliver(&shown, json!({"valuesFrom": entries, "values": {"top": "inline", "a": {"b": "inline"}}}));
        assert_eq!(rig.data("shown"), json!({"top": "inline", "b": b}), "{entries}");
    }
}

fn forced(rig: &FluxRig, spec: Value, data: Value) {
    rig.install(&chart(1), spec.clone());
    rig.patch("ConfigMap/main", json!({"data": {"v": "edited", "added": "x"}}));
    rig.deliver(&chart(2), spec).is(UPGRADED);
    assert_eq!(rig.data("main"), data);
}

fn immutable(rig: &FluxRig, spec: Value) {
    rig.install(&chart(1).with(deployment("old", "ready")), spec.clone());
    rig.deliver(&chart(2).with(deployment("new", "ready")), spec)
        .is("Fail(UpgradeFailed) Stalled [1 deployed, 2 failed] f=1/0/1");
    assert_eq!(rig.data("main")["v"], "2");
}

fn foreign_object(rig: &FluxRig) {
    rig.create(annotated(config_map("main", json!({"foreign": "x"})), "meta.helm.sh/release-name", "other"));
}

fn adoption(rig: &FluxRig) {
    foreign_object(rig);
    rig.install(&chart(1), json!({}));
    assert_eq!(rig.data("main"), json!({"foreign": "x", "v": "1"}));
    rig.remove();
    assert_eq!(rig.data("main"), Value::Null);
}

fn no_adoption(rig: &FluxRig) {
    foreign_object(rig);
    let seen = rig.deliver(&chart(1), json!({"install": {"disableTakeOwnership": true}}));
    seen.goes_on("").with_storage("[]").with_counters("n/0/0").failed_with("InstallFailed");
    rig.remove();
    assert_eq!(rig.data("main"), json!({"foreign": "x"}));
}

fn post_renderers(rig: &FluxRig) {
    let patched = |path: &str| {
        let patch = json!([{"op": "replace", "path": path, "value": "patched"}]).to_string();
        json!({"postRenderers": [{"kustomize": {"patches": [{"patch": patch, "target": {"kind": "ConfigMap"}}]}}]})
    };
    rig.install(&chart(1), json!({}));
    rig.deliver(&chart(1), patched("/data/v")).is(UPGRADED);
    assert_eq!(rig.data("main")["v"], "patched");
    rig.deliver(&chart(1), patched("/no/such/field")).is(&format!("{UPGRADED} f=1/0/0")).with_events("UpgradeFailed");
    let seen = rig.deliver(&chart(2), patched("/no/such/field")).goes_on("").with_counters("n/0/0");
    seen.with_storage("[1 superseded, 2 deployed]").failed_with("UpgradeFailed");
}

fn dependencies(rig: &FluxRig) {
    let base = rig.beside("base");
    let spec = json!({"dependsOn": [{"name": "base"}]});
    let seen = rig.deliver(&chart(1), spec).goes_on("Ready=F/DependencyNotReady").with_storage("[]");
    assert!(seen.events.contains(&"DependencyNotReady".into()), "{seen:?}");
    base.install(&chart(1), json!({}));
    rig.wait("the install", || rig.storage("app") == "[1 deployed]");
    rig.poke().is(INSTALLED);
    base.deliver(&bad(2), json!({}));
    rig.poke().goes_on("Ready=F/DependencyNotReady Released=T/InstallSucceeded").with_storage("[1 deployed]");
}

fn missing_version(rig: &FluxRig) {
    rig.install(&chart(1), json!({}));
    rig.write(&chart(2), json!({}));
    let source = || rig.api().get(&rig.at.chart_key()).unwrap().unwrap();
    rig.wait("the HelmChart to stall", || {
        source().condition("Stalled").is_some_and(|stalled| stalled["reason"] == "InvalidChartReference")
    });
    rig.poke().goes_on("Ready=F/SourceNotReady Released=T/InstallSucceeded");
    rig.publish(&chart(2));
    rig.wait("the upgrade", || rig.data("main")["v"] == "2");
    rig.poke().is(UPGRADED);
}
