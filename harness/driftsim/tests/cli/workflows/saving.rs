//! The scenario files that `driftsim new` and `--save` write.

use crate::support::{Project, config_map};

#[test]
fn a_new_scenario_runs_and_is_never_overwritten() {
    let project = Project::new();
    project.driftsim("new issue").exits(0);
    assert_eq!(project.driftsim("run issue --format json").exits(0).summary(), [""; 0]);
    project.write("issue/repro.scenario.yaml", "mine").driftsim("new issue").exits(2);
    project.driftsim("new issue/other.scenario.yaml").exits(2);
    assert_eq!(project.read("issue/repro.scenario.yaml"), "mine");
    project.driftsim("new own/a.scenario.yaml --from issue/charts/from --to issue/charts/to").exits(0);
    project.driftsim("validate own").exits(0);
}

#[test]
fn a_saved_upgrade_holds_its_flags_but_no_credential() {
    let project = Project::new();
    project.chart("old", "1.0.0", &[]).write("mine.yaml", "a: b").write("objects.yaml", config_map("mine", "{}"));
    // Nothing listens there, so no cluster starts.
    let line = "upgrade old oci://me:sesame@127.0.0.1:1/app@2.0.0 -f mine.yaml --objects objects.yaml \
        --set a=1,db.password=sesame --set-string tag=1,api.token=sesame2 \
        --engine helm,flux --kubernetes 1.30 --rollback --save deep/er/a.scenario.yaml";
    project.driftsim(line).exits(3);
    let saved = project.read("deep/er/a.scenario.yaml");
    assert!(!saved.contains("sesame") && saved.contains("../../mine.yaml") && saved.contains("- rollback"), "{saved}");
    assert!(saved.contains("setString:") && saved.contains("tag=1,api.token=placeholder"), "{saved}");
    assert!(project.driftsim("list deep").exits(0).stdout.contains("helm,k8s-1.30 flux,k8s-1.30"));
    assert!(project.driftsim(line).exits(2).stderr.contains("it exists"));
    assert_eq!(project.read("deep/er/a.scenario.yaml"), saved);
}
