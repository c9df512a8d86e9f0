//! What the local cluster stands in for.

use super::simulated;
use crate::support::{Project, config_map};

/// Five pods that need all kinds of things which no chart brings.
const DEMANDING: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 5
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: mine
      priorityClassName: high
      nodeSelector: {pool: web}
      readinessGates: [conditionType: example.com/target]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
      containers:
        - name: main
          image: 'example.invalid/web:{{ .Chart.Version }}'
          env: [{name: A, valueFrom: {secretKeyRef: {name: {{ .Values.secret }}, key: a}}}]
          volumeMounts: [{name: files, mountPath: /files}]
      volumes: [{name: files, persistentVolumeClaim: {claimName: {{ .Values.claim }} }}]
---
apiVersion: example.com/v1
kind: Policy
metadata: {name: web, namespace: elsewhere}
";

const VALUES: &str = "{secret: login, claim: files}";

#[test]
fn what_the_old_version_needs_is_the_users_environment() {
    let project = Project::new();
    project.chart("old", "1.0.0", &[DEMANDING]).chart("new", "1.0.1", &[DEMANDING]).write("values.yaml", VALUES);
    let run =
        project.driftsim("upgrade old new -f values.yaml --engine flux --controllers model --format json").exits(0);
    assert_eq!(run.summary(), [""; 0]);
    let expected = "5 nodes|CustomResourceDefinition policies.example.com|Namespace elsewhere|\
        PersistentVolumeClaim files|PriorityClass high|Secret login|ServiceAccount mine|\
        a controller for the readiness gate example.com/target|a node with pool=web|helm-controller|kubelet";
    assert_eq!(simulated(&run).join("|"), expected);
}

#[test]
#[ignore = "nightly: unit tests cover the decision, and other tests here the stand-ins"]
fn the_same_needs_are_warnings_when_they_are_new() {
    let project = Project::new();
    let template = DEMANDING.replace("serviceAccountName: mine", "");
    project.chart("old", "1.0.0", &[&config_map("app", "{}")]).chart("new", "2.0.0", &[&template]);
    let run = project.write("new/values.yaml", VALUES).driftsim("upgrade old new --format json").exits(0);
    assert_eq!(
        run.summary(),
        ["warning stuck-rollout Deployment/web upgrade", "warning stuck-rollout Policy/web upgrade"]
    );
    for needs in [
        "PersistentVolumeClaim/files, Secret/login, PriorityClass/high, a node with pool=web, 5 nodes, a controller for",
        "Namespace/elsewhere, CustomResourceDefinition/policies.example.com",
    ] {
        assert!(run.stdout.contains(needs), "{needs}: {}", run.stdout);
    }
}

const MADE_BY_A_HOOK: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: main, image: example.invalid/web, envFrom: [secretRef: {name: made}]}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: maker, annotations: {helm.sh/hook: post-upgrade, helm.sh/hook-delete-policy: hook-succeeded}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/maker}]}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: maker}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: default}]
";

#[test]
#[ignore = "nightly: unit tests cover the decision, and other tests here the stand-ins"]
fn a_hook_that_may_make_a_secret_is_a_deadlock_only_for_an_engine_that_waits_first() {
    let project = Project::new();
    project.chart("old", "1.0.0", &[&config_map("app", "{}")]).chart("new", "2.0.0", &[MADE_BY_A_HOOK]);
    let scenario = "version: 1\nreleases: {app: }\nsteps: [install: old, upgrade: new]";
    let unhindered = project.run(scenario, "--engine helm").exits(0);
    assert_eq!((unhindered.summary(), simulated(&unhindered)), (vec![], vec!["Secret made".into(), "kubelet".into()]));
    let waiting = project.run(scenario, "--engine flux --controllers model").exits(1);
    assert_eq!(waiting.summary(), ["error stuck-rollout Deployment/web upgrade"]);
    assert!(waiting.stdout.contains("Job/maker, which could make it"), "{}", waiting.stdout);
}

const SCHEDULED: &str = "apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: late}
provisioner: example.com/disk
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: late, accessModes: [ReadWriteOncePod], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: 'example.invalid/web:{{ .Chart.Version }}'}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
";

#[test]
fn the_real_scheduler_binds_a_claim_late_and_keeps_a_second_pod_off_it() {
    let project = Project::new();
    project.chart("old", "1.0.0", &[SCHEDULED]).chart("new", "2.0.0", &[SCHEDULED]);
    let run = project.driftsim("upgrade old new --format json").exits(1);
    assert_eq!(run.summary(), ["error stuck-rollout Deployment/web upgrade"]);
    assert!(run.stdout.contains("ReadWriteOncePod access mode"), "{}", run.stdout);
}
