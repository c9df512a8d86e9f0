//! The simulated provisioner binds, grows and releases volumes.

use super::{only_error, simulated};
use crate::support::Project;

/// A claim whose size in GiB is the chart's major version. `rest` is more of its spec.
fn claim(rest: &str) -> String {
    format!(
        "apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{name: data}}
spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: '{{{{ (semver .Chart.Version).Major }}}}Gi'}}}}, {rest}}}
"
    )
}

#[test]
fn a_claim_of_the_users_class_grows_until_the_chart_brings_a_class_that_forbids_it() {
    let class =
        "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: example.com/disk}";
    let project = Project::new();
    let claim = claim("storageClassName: fast");
    project.chart("a", "1.0.0", &[&claim]).chart("b", "2.0.0", &[&claim]);
    project.chart("c", "2.1.0", &[&claim, class]).chart("d", "3.0.0", &[&claim, class]);
    let scenario = "version: 1
releases: {app: }
steps:
  - install: a
  - upgrade: b
  - assert: {object: PersistentVolumeClaim/data, fields: {status.capacity.storage: 2Gi}}
  - upgrade: c
  - upgrade: {name: forbidden, chart: d}
";
    let run = project.run(scenario, "").exits(1);
    assert!(only_error(&run, "forbidden").contains("must support resize"), "{}", run.stdout);
    assert_eq!(simulated(&run), ["StorageClass fast", "kubelet"]);
}

#[test]
#[ignore = "nightly: another test covers a claim and its class"]
fn a_claim_moves_between_attributes_classes_and_each_goes_once_it_is_unused() {
    let project = Project::new();
    for (name, version) in [("gold", "1.0.0"), ("silver", "1.1.0")] {
        let class = format!(
            "{{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {{name: {name}}}, \
             driverName: example.com, parameters: {{tier: {name}}}}}"
        );
        project.chart(name, version, &[&class, &claim(&format!("volumeAttributesClassName: {name}"))]);
    }
    let scenario = "version: 1
releases: {app: }
steps:
  - install: gold
  - assert: {object: PersistentVolumeClaim/data, fields: {status.phase: Bound}}
  - upgrade: silver
  - assert: {object: VolumeAttributesClass/gold, absent: true}
  - uninstall
  - assert: {object: VolumeAttributesClass/*, absent: true}
";
    project.run(scenario, "--kubernetes 1.34").exits(0);
}
