//! Rows 42 to 48: what each way of waiting makes of an object.

use serde_json::{Value, json};

use self::WaitEnding::{Early, Passes, Timeout};
use super::{FluxCase, case, charts::*, rig::FluxRig};

/// A timeout that is meant to run out. It lets Flux's poller look twice.
pub const SHORT: &str = "7s";

/// How a wait ends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum WaitEnding {
    Passes,
    /// The wait fails before its timeout.
    Early,
    Timeout,
}

pub fn cases() -> Vec<FluxCase> {
    type Objects = fn(&FluxRig) -> TestChart;
    let rows: [(&str, Objects, [WaitEnding; 3]); 8] = [
        ("42", |_| chart(1).with(deployment("web", "unready")), [Timeout, Timeout, Passes]),
        ("43-deployment", |_| chart(1).with(past_its_deadline()), [Early, Timeout, Passes]),
        ("43-job", |_| chart(1).with(job("fail")), [Early, Timeout, Passes]),
        ("44", |_| chart(1).with(hook(job("fail"), "pre-install")), [Early, Early, Early]),
        ("45", |rig| custom(rig, condition("Ready", "False")), [Timeout, Passes, Passes]),
        ("46", |rig| custom(rig, condition("Stalled", "True")), [Early, Passes, Passes]),
        ("47", |_| chart(1).with(load_balancer()), [Passes, Timeout, Passes]),
        ("48", |rig| custom(rig, json!({})).with(paused()).with(without_nodes()), [Passes, Passes, Passes]),
    ];
    let ways = [
        ("poller", json!({})),
        ("legacy", json!({"waitStrategy": {"name": "legacy"}})),
        ("none", json!({"install": {"disableWait": true}})),
    ];
    let mut cases = Vec::new();
    for (row, chart, endings) in rows {
        for ((way, spec), ending) in ways.clone().into_iter().zip(endings) {
            cases.push(case(format!("{row}-{way}"), move |rig| wait(rig, &chart(rig), spec.clone(), ending)));
        }
    }
    cases
}

fn wait(rig: &FluxRig, chart: &TestChart, spec: Value, ending: WaitEnding) {
    let seen = rig.deliver(chart, if ending == Timeout { merged(spec, json!({"timeout": SHORT})) } else { spec });
    if ending == Passes {
        seen.is("OK(InstallSucceeded) [1 deployed]");
        return;
    }
    let message = seen.is("Fail(InstallFailed) Stalled [1 failed] f=1/1/0").status.summary();
    let timed_out = ["context deadline", "timeout waiting", "timed out"].iter().any(|words| message.contains(words));
    assert_eq!(timed_out, ending == Timeout, "{message}");
}

fn past_its_deadline() -> Value {
    merged(deployment("web", "unready"), json!({"spec": {"progressDeadlineSeconds": 1}}))
}

fn paused() -> Value {
    merged(deployment("web", "unready"), json!({"spec": {"paused": true}}))
}

fn without_nodes() -> Value {
    let nowhere = json!({"template": {"spec": {"nodeSelector": {"example.test/pool": "none"}}}});
    merged(deployment("agent", "ready"), json!({"kind": "DaemonSet", "spec": nowhere}))
}

fn load_balancer() -> Value {
    let spec = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec});
    annotated(service, "driftsim/address", "none")
}

fn condition(kind: &str, status: &str) -> Value {
    json!({"status": {"conditions": [{"type": kind, "status": status, "reason": "Set", "message": "by the chart"}]}})
}

/// A chart with one custom resource. Its CRD is created beforehand, so that no way of waiting races with it.
fn custom(rig: &FluxRig, content: Value) -> TestChart {
    rig.create(crd(&rig.group(), "Thing", "1"));
    rig.wait("the CRD", || rig.api().resource(&rig.group(), None, "Thing").unwrap().is_some());
    let thing = json!({"apiVersion": format!("{}/v1", rig.group()), "kind": "Thing", "metadata": {"name": "a"}});
    chart(1).with(merged(thing, content))
}
