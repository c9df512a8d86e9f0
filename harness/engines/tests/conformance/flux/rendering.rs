//! Cases beyond the numbered rows, where the helm program differs from Flux's Helm and the model has to make up for it.

use serde_json::json;

use super::{FluxCase, case, charts::*, release::UPGRADED, rig::FluxRig};

pub fn cases() -> Vec<FluxCase> {
    let key_twice = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels:\n    k: a\n    k: b\n";
    vec![
        case("x-metadata", metadata),
        case("x-object-twice", |rig| refused(rig, chart(1).with(config_map("main", json!({}))))),
        case("x-key-twice", move |rig| refused(rig, chart(1).with(key_twice))),
        case("x-text", text_survives),
        case("x-empty", |rig| rig.install(&chart(1).file("templates/0.yaml", "# nothing"), json!({}))),
        case("x-subcharts", subchart_crds),
        case("x-values", missing_values),
        case("x-preserve", preserved_values),
        case("x-expiring-job", job_expires_during_the_wait),
    ]
}

fn metadata(rig: &FluxRig) {
    let chart = chart(1).with(hook(config_map("hook", json!({})), "pre-install")).with(deployment("web", "ready"));
    let spec = json!({
        "commonMetadata": {"labels": {"team": "a"}},
        "postRenderers": [{"kustomize": {"images": [{"name": "example.invalid/app", "newTag": "9"}]}}],
    });
    rig.install(&chart.file("crds/a.yaml", crd(&rig.group(), "Thing", "1")), spec);
    let labels = |name: &str| {
        let object = rig.get(name).unwrap();
        ["team", "helm.toolkit.fluxcd.io/name"].map(|label| object.label(label).is_some())
    };
    let names = ["ConfigMap/main", "ConfigMap/hook", &rig.crd("things")];
    assert_eq!(names.map(labels), [[true, true], [false, false], [false, true]]);
    let pod = &rig.get("Deployment.apps/web").unwrap()["spec"]["template"];
    assert_eq!(pod["spec"]["containers"][0]["image"], "example.invalid/app:9");
    assert_eq!(pod["metadata"]["labels"], json!({"app": "web"}));
}

fn refused(rig: &FluxRig, chart: TestChart) {
    rig.deliver(&chart, json!({})).goes_on("").failed_with("InstallFailed").with_storage("[]");
    rig.remove();
}

fn text_survives(rig: &FluxRig) {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: text\ndata:\n  a: 'on'\n  b: '0644'\n  \
        c: \"\\t é 😀\"\n  d: 2024-01-01x\n  e: |\n    one:  two \n    ---\n\n    # three\n";
    rig.install(&chart(1).with(template), json!({"driftDetection": {"mode": "warn"}}));
    let expected =
        json!({"a": "on", "b": "0644", "c": "\t é 😀", "d": "2024-01-01x", "e": "one:  two \n---\n\n# three\n"});
    assert_eq!(rig.data("text"), expected);
}

fn subchart_crds(rig: &FluxRig) {
    let metadata = |name: &str| json!({"apiVersion": "v2", "name": name, "version": "1.0.0"});
    let dependency = |name: &str| json!({"name": name, "version": "1.0.0", "condition": format!("{name}.enabled")});
    let dependencies = json!({"dependencies": [dependency("used"), dependency("unused")]});
    let mut chart = chart(1).file("Chart.yaml", merged(metadata("app"), dependencies));
    for (name, kind) in [("used", "Used"), ("unused", "Unused")] {
        chart = chart.file(&format!("charts/{name}/Chart.yaml"), metadata(name));
        chart = chart.file(&format!("charts/{name}/crds/a.yaml"), crd(&rig.group(), kind, "1"));
    }
    let chart = chart.file("crds/b.yaml", config_map("stray", json!({})));
    rig.install(&chart, json!({"values": {"unused": {"enabled": false}}}));
    assert!(rig.edition("useds").is_some() && rig.edition("unuseds").is_none() && rig.get("ConfigMap/stray").is_none());
}

fn missing_values(rig: &FluxRig) {
    let from = |optional: bool| json!({"valuesFrom": [{"kind": "Secret", "name": "none", "optional": optional}]});
    rig.deliver(&chart(1), from(false)).goes_on("Ready=F/ValuesError").with_storage("[]");
    rig.deliver(&chart(1), from(true)).is("OK(InstallSucceeded) [1 deployed]");
}

fn preserved_values(rig: &FluxRig) {
    let chart = chart(1).with(config_map("shown", json!({"both": "{{ .Values.a }}{{ .Values.b }}"})));
    rig.install(&chart, json!({"values": {"a": "x"}}));
    rig.deliver(&chart, json!({"values": {"b": "y"}, "upgrade": {"preserveValues": true}})).is(UPGRADED);
    assert_eq!(rig.data("shown")["both"], "xy");
    rig.poke().with_storage("[1 superseded, 2 superseded, 3 deployed]");
}

fn job_expires_during_the_wait(rig: &FluxRig) {
    let expiring = merged(job("ready"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let chart = chart(1).with(expiring).with(deployment("web", "ready"));
    let workload = (&rig.key("Deployment.apps/web")).into();
    rig.flux.cluster.set_outage(&workload, true);
    rig.publish(&chart);
    let written = rig.write(&chart, json!({}));
    rig.wait("the Job", || rig.get("Job.batch/task").is_some());
    rig.wait("the Job to expire", || rig.get("Job.batch/task").is_none_or(|job| job.is_terminating()));
    rig.flux.cluster.set_outage(&workload, false);
    rig.follow(&written).is("OK(InstallSucceeded) [1 deployed]");
    rig.wait("the Job to go", || rig.get("Job.batch/task").is_none());
}
