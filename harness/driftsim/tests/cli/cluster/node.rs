//! The simulated nodes run ordinary workloads from their start to their removal.

use super::simulated;
use crate::support::{Project, deployment};

const WORKLOADS: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  replicas: 2
  minReadySeconds: 600
  selector: {matchLabels: {app: db}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  template:
    metadata: {labels: {app: db}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}
      initContainers: [{name: init, image: example.invalid/init}]
      containers: [{name: main, image: 'example.invalid/db:{{ .Chart.Version }}'}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      containers: [{name: main, image: 'example.invalid/agent:{{ .Chart.Version }}'}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: files}
spec: {storageClassName: unknown, accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}}
spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: main, image: example.invalid/migrate}]}}}
---
apiVersion: v1
kind: Pod
metadata: {name: smoke, annotations: {helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-succeeded}}
spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/smoke}]}
";

fn ordinary_workloads_pass(matrix: &str) {
    let project = Project::new();
    project.chart("a", "1.0.0", &[WORKLOADS, &deployment("web")]).chart("b", "1.0.1", &[WORKLOADS, &deployment("web")]);
    let scenario = format!(
        "version: 1
matrix: {matrix}
releases: {{app: {{helm: {{wait: true, timeout: 3m}}}}}}
steps:
  - install: a
  - assert: {{object: PersistentVolumeClaim/*, count: 3, fields: {{status.phase: Bound}}}}
  - assert: {{object: Ingress/web, fields: {{'status.loadBalancer.ingress[0].ip': 203.0.113.3}}}}
  - upgrade: b
  - assert: {{object: Pod/*, count: 6, condition: Ready}}
  - assert: {{object: Pod/db-0, fields: {{'status.containerStatuses[0].image': 'example.invalid/db:1.0.1'}}}}
  - outage: Deployment/web
  - assert: {{object: Deployment/web, fields: {{status.readyReplicas: null}}}}
  - restore: Deployment/web
  - assert: {{object: Deployment/web, fields: {{status.readyReplicas: 1}}}}
  - uninstall
  - assert: {{object: Pod/*, absent: true}}
  - assert: {{object: PersistentVolume/*, absent: true}}
"
    );
    let run = project.run(&scenario, "").exits(0);
    assert_eq!(simulated(&run), ["StorageClass unknown", "kubelet"]);
}

#[test]
fn ordinary_workloads_become_ready_and_go_away() {
    ordinary_workloads_pass("{}");
}

#[test]
#[ignore = "nightly: it downloads and boots six versions of Kubernetes"]
fn every_kubernetes_version_runs_them() {
    ordinary_workloads_pass("{kubernetes: ['1.29', '1.30', '1.31', '1.32', '1.33', '1.34']}");
}
