//! A run passes one API server on from trial to trial, and no trial may notice.

use serde_json::{Value, json};

use super::{GADGETS, knock, webhook};
use crate::support::{Execution, Project, config_map};

const START: &str = "version: 1\nreleases: {app: }\nsteps:\n- install: chart\n";

/// Runs the scenarios one after the other. Each is given by its steps after an install.
fn suite(project: &Project, scenarios: &[&str], flags: &str) -> Execution {
    project.chart("chart", "1.0.0", &[&config_map("app", "{a: b}")]);
    for (index, steps) in scenarios.iter().enumerate() {
        project.write(&format!("{index}.scenario.yaml"), format!("{START}{steps}"));
    }
    project.driftsim(&format!("run . --jobs 1 --allow-exec --format json {flags}"))
}

/// Each trial's verdict, and whether its control plane had been used before.
fn outcomes(run: &Execution) -> Vec<Value> {
    run.trials().iter().map(|trial| json!([trial["verdict"], trial["reused_control_plane"] == true])).collect()
}

#[test]
fn a_trial_meets_nothing_that_the_last_one_added_changed_or_deleted() {
    let project = Project::new();
    let port = "apiVersion: v1\nkind: Service\nmetadata: {name: port}
spec: {type: NodePort, clusterIP: 192.0.2.77, ports: [{port: 80, nodePort: 30077}]}";
    let held = "apiVersion: example.com/v1\nkind: Gadget\nmetadata: {name: held, finalizers: [example.com/never]}";
    let dead = webhook("dead", "service: {name: gone, namespace: default}");
    project.write("first.yaml", [GADGETS, port, &dead].join("\n---\n")).write("second.yaml", held);
    project.write("again.yaml", [GADGETS, &port.replace("name: port", "name: other")].join("\n---\n"));
    let untidy = "- apply: {file: first.yaml}\n- apply: {file: second.yaml}\n- delete: StorageClass/driftsim
- apply: {objects: [{apiVersion: v1, kind: Namespace, metadata: {name: kube-public, labels: {used: 'yes'}}}]}";
    let wary = format!(
        "- {}\n- assert: {{object: StorageClass/driftsim}}\n- assert: {{object: CustomResourceDefinition/*, absent: true}}
- assert: {{object: Namespace/kube-public, fields: {{metadata.labels.used: null}}}}
- apply: {{file: again.yaml}}\n- assert: {{object: Gadget/*, absent: true}}",
        knock("knock", "a")
    );
    let run = suite(&project, &[untidy, &wary], "").exits(0);
    assert_eq!(outcomes(&run), [json!(["pass", false]), json!(["pass", true])]);
}

#[test]
fn a_failure_is_confirmed_on_a_new_control_plane_and_one_that_does_not_recur_is_no_pass() {
    let project = Project::new();
    let once = "- run: {command: [sh, -c, 'test -e seen || { touch seen; false; }']}";
    let run = suite(&project, &["", "- assert: {object: Secret/none}", once], "").exits(1);
    assert_eq!(outcomes(&run), [json!(["pass", false]), json!(["fail", false]), json!(["inconclusive", false])]);
    assert!(
        run.stdout.contains("failed on a reused control plane (findings: failed-step on Step/run)"),
        "{}",
        run.stdout
    );
}

#[test]
#[ignore = "nightly: it starts six control planes"]
fn another_version_a_repeat_and_the_flag_each_get_a_new_control_plane() {
    for (scenarios, flags) in [(&[""][..], "--kubernetes 1.33,1.34"), (&[""], "--repeat 2"), (&["", ""], "--no-reuse")]
    {
        let run = suite(&Project::new(), scenarios, flags).exits(0);
        assert_eq!(outcomes(&run), [json!(["pass", false]), json!(["pass", false])], "{flags}");
    }
}
