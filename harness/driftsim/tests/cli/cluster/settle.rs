//! A step ends only when Kubernetes' controllers and admission policies have caught up with it.

use super::{GADGETS, knock, simulated};
use crate::support::{Project, deployment};

/// Objects on which Kubernetes' controllers must act, and some that can never come to rest.
const CHART: &str = "
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {minReplicas: 3, maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: brief}
spec:
  ttlSecondsAfterFinished: 86400
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/job}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: seed}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/job}]}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tidy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: default}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: tidy, annotations: {helm.sh/hook: post-install}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/job, args: [delete, job/seed]}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: doomed}
spec:
  backoffLimit: 1
  template:
    metadata: {annotations: {driftsim/pod: fail}}
    spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/job}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sick}
spec:
  selector: {matchLabels: {app: sick}}
  template:
    metadata: {labels: {app: sick}, annotations: {driftsim/pod: unready}}
    spec: {containers: [{name: main, image: example.invalid/sick}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: refused}
spec:
  serviceName: refused
  selector: {matchLabels: {app: refused}}
  template:
    metadata: {labels: {app: refused}}
    spec: {priority: 5, containers: [{name: main, image: example.invalid/refused}]}
";

#[test]
fn a_step_ends_when_the_controllers_have_acted_and_names_what_cannot_rest() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[CHART, &deployment("web")]);
    let scenario = "version: 1
releases: {app: }
steps:
  - install: a
  - assert: {object: Deployment/web, fields: {status.availableReplicas: 3}}
  - assert: {object: Job/brief, absent: true}
  - assert: {object: Job/seed, absent: true}
  - assert: {object: Job/doomed, condition: Failed, fields: {status.failed: 2}}
  - assert: {object: Pod/sick-*, fields: {status.phase: Running, 'status.containerStatuses[0].ready': false}}
";
    let run = project.run(scenario, "");
    assert!(!run.summary().iter().any(|finding| finding.contains("failed-")), "{}", run.stdout);
    assert!(simulated(&run).contains(&"Job TTL".into()));
    assert!(
        run.stdout.contains("StatefulSet/refused") && run.stdout.contains("value of priority (5) must not be provided")
    );
    assert!(!run.stdout.contains("Deployment/sick"), "{}", run.stdout);
}

#[test]
fn what_a_custom_resource_owned_goes_even_if_its_crd_was_short_lived() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&deployment("web"), GADGETS]);
    let scenario = "version: 1
releases: {app: }
controllers:
  - while: Deployment/web
    create:
      objects:
        - {apiVersion: example.com/v1, kind: Gadget, metadata: {name: one}}
        - {apiVersion: v1, kind: Secret, metadata: {name: part}}
    own: {objects: Secret/part, by: Gadget/one}
steps:
  - install: a
  - uninstall
  - assert: {object: Secret/part, absent: true}
";
    project.run(scenario, "").exits(0);
}

/// A policy that admits only the ConfigMaps whose label `gate` is what its parameter says.
const POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gate}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    objectSelector: {matchExpressions: [{key: gate, operator: Exists}]}
    resourceRules: [{apiGroups: ['*'], apiVersions: ['*'], operations: ['*'], resources: ['*']}]
  validations: [{expression: object.metadata.labels.gate == params.data.word}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: gate}
spec: {policyName: gate, validationActions: [Deny], paramRef: {name: word, parameterNotFoundAction: Deny}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: word}
data: {word: old}
";

#[test]
fn a_step_ends_only_when_its_admission_policy_is_in_force_or_has_ceased_to_be() {
    let project = Project::new();
    let refused = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: refused, labels: {gate: new}}\n";
    project.chart("a", "1.0.0", &[POLICY]).chart("b", "2.0.0", &[POLICY, refused]);
    let steps = [
        "install: a".into(),
        "upgrade: {chart: b, continueOnFailure: true}".into(),
        "apply: {name: reword, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: word}, data: {word: new}}]}".into(),
        knock("admitted", "new"),
        "delete: ValidatingAdmissionPolicyBinding/gate".into(),
        knock("unguarded", "other"),
    ];
    let scenario = format!("version: 1\nreleases: {{app: }}\nsteps:\n- {}\n", steps.join("\n- "));
    let run = project.run(&scenario, "--out out").exits(1);
    assert_eq!(run.summary(), ["error failed-step ConfigMap/refused upgrade"]);
    assert_eq!(run.trials()[0]["inconclusive"], serde_json::json!([]));
    assert!(!project.read(&format!("out/{}", run.trials()[0]["recording"].as_str().unwrap())).contains("canary"));
}
