use super::history::{claim, publish, release};
use crate::support::{Project, Run, config_map};

fn verdicts(run: &Run) -> Vec<String> {
    run.trials().iter().map(|trial| format!("{} {}", trial["scenario"], trial["verdict"]).replace('"', "")).collect()
}

#[test]
fn a_breaking_release_fails_with_the_values_that_show_it() {
    let project = Project::new();
    let crd =
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: probes.example.test}
spec: {group: example.test, scope: Namespaced, names: {kind: Probe, plural: probes},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}";
    let probe = "apiVersion: example.test/v1\nkind: Probe\nmetadata: {name: app}";
    project.chart("probes", "1.0.0", &[crd]);
    project.write("charts/app/driftsim.yaml", "prerequisites: [{chart: ../../probes, release: probes}]");
    project.write("charts/app/ci/plain-values.yaml", "").write("charts/app/ci/stored-values.yaml", "stored: true");
    project.chart("charts/app", "1.0.0", &[probe, &format!("{{{{ if .Values.stored }}}}\n{}{{{{ end }}}}", claim(""))]);
    release(&project, "app-1.0.0");
    project.chart("charts/app", "2.0.0", &[probe, ""]);
    let run = project.driftsim("gate charts/app --format json --save saved/gate").exits(1);
    let expected = ["app 1.0.0 to 2.0.0, ci/plain-values.yaml pass", "app 1.0.0 to 2.0.0, ci/stored-values.yaml fail"];
    assert_eq!(verdicts(&run), expected);
    assert_eq!(run.summary()[0], "error data-loss PersistentVolumeClaim/data upgrade");
    assert!(project.driftsim("validate saved").exits(0).stdout.contains("2 scenarios"));
}

#[test]
fn a_published_chart_is_compared_with_its_tag_and_a_broken_one_is_inconclusive() {
    let project = Project::new();
    project.chart("app", "1.1.0", &[&config_map("app", "{a: tagged}")]);
    release(&project, "v1.1.0");
    project.chart("1.0.0", "1.0.0", &["{{ fail \"broken\" }}"]).chart(
        "1.1.0",
        "1.1.0",
        &[&config_map("app", "{a: b}")],
    );
    let address = publish(&project, &["1.0.0", "1.1.0"]);
    project.chart("app", "1.2.0", &[]).write("driftsim.yaml", "allow: [{check: version-mismatch, reason: known}]");
    let run = project.driftsim(&format!("gate app --from {address} --format json")).exits(3);
    assert_eq!(verdicts(&run), ["app 1.1.0 to 1.2.0 pass", "app 1.0.0 to 1.2.0 inconclusive"]);
    let (found, unchecked) = (&run.findings()[0], run.trials()[1]["not_checked"].to_string());
    assert_eq!((&found["check"], &found["accepted"]), (&"version-mismatch".into(), &"allowed".into()));
    assert!(found["message"].to_string().contains("templates/0.yaml differs"), "{found}");
    assert!(unchecked.contains("whether the published 1.0.0 matches its git tag"), "{unchecked}");
}

#[test]
fn without_a_release_nothing_passes() {
    let project = Project::new();
    project.chart("app", "1.0.0", &[]);
    assert!(project.driftsim("gate app").exits(2).stderr.contains("in no git repository"));
    release(&project, "nightly");
    assert!(project.driftsim("gate app").exits(2).stderr.contains("there is no release of app"));
    project.driftsim("gate app --from oci://127.0.0.1:1/app").exits(3);
}
