//! What the probes find out from a real API server and a real helm.

use crate::support::{Execution, Project, config_map, deployment};

fn upgrade(old: &[&str], new: &[&str], objects: &str) -> Execution {
    let project = Project::new();
    project.chart("a", "1.0.0", old).chart("b", "2.0.0", new).write("objects.yaml", objects);
    let objects = if objects.is_empty() { "" } else { "--objects objects.yaml" };
    project.driftsim(&format!("upgrade a b --format json {objects}"))
}

/// Asserts that the finding whose summary is `line` has `piece` in its message.
#[track_caller]
fn assert_says(run: &Execution, line: &str, piece: &str) {
    let index = run.summary().iter().position(|own| own == line).unwrap_or_else(|| panic!("{}", run.stdout));
    let message = run.findings()[index]["message"].as_str().unwrap().to_string();
    assert!(message.contains(piece), "{message}");
}

/// A CRD with versions given as name, whether it is the storage version, and the fields of its `spec`.
fn crd(kind: &str, versions: &[(&str, bool, &str)]) -> String {
    let version = |(name, storage, fields): &(&str, bool, &str)| {
        let schema = format!("{{type: object, properties: {{spec: {{type: object, properties: {{{fields}}} }} }} }}");
        format!("\n  - {{name: {name}, served: true, storage: {storage}, schema: {{openAPIV3Schema: {schema} }} }}")
    };
    let plural = format!("{}s", kind.to_lowercase());
    let versions = versions.iter().map(version).collect::<String>();
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: {plural}.example.test}}
spec:
  group: example.test
  scope: Namespaced
  names: {{kind: {kind}, plural: {plural}}}
  versions:{versions}
"
    )
}

#[test]
fn pruning_on_read_and_on_the_next_write_and_a_ratcheted_violation_are_all_seen() {
    let both = "size: {type: integer}, zone: {type: string}";
    let size = "size: {type: integer}";
    let kinds = ["Read", "Write", "Bound"];
    let old = kinds.map(|kind| crd(kind, &[("v1", true, both)])).join("---\n");
    let new = [
        crd("Read", &[("v1", true, size)]),
        crd("Write", &[("v1", false, both), ("v2", true, size)]),
        crd("Bound", &[("v1", true, "size: {type: integer, maximum: 5}, zone: {type: string}")]),
    ];
    let object = |kind| {
        format!("{{apiVersion: example.test/v1, kind: {kind}, metadata: {{name: mine}}, spec: {{size: 9, zone: a}}}}\n")
    };
    let run = upgrade(&[&old], &[&new.join("---\n")], &kinds.map(object).join("---\n")).exits(1);
    assert_says(&run, "error data-loss CustomResourceDefinition/reads.example.test upgrade", "spec.zone");
    assert_says(&run, "error data-loss CustomResourceDefinition/writes.example.test upgrade", "spec.zone");
    assert_says(
        &run,
        "error breaking-crd CustomResourceDefinition/bounds.example.test upgrade",
        "less than or equal to 5",
    );
}

#[test]
fn a_dead_webhook_is_tried_with_a_write_that_fits_its_selectors() {
    let webhook = |name: &str, policy: &str| {
        format!(
            "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: {name}}}
webhooks:
  - name: {name}.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {policy}
    clientConfig: {{service: {{name: gone, namespace: app}}}}
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: kube-public}}}}
    objectSelector: {{matchExpressions: [{{key: {name}, operator: In, values: [a, b]}}]}}
    rules: [{{apiGroups: [apps], apiVersions: ['*'], resources: [deployments], operations: [CREATE]}}]
"
        )
    };
    let run =
        upgrade(&[&config_map("a", "{}")], &[&webhook("closed", "Fail"), &webhook("open", "Ignore")], "").exits(1);
    let line = |name| format!("error unreachable-webhook ValidatingWebhookConfiguration/{name} upgrade");
    assert_says(&run, &line("closed"), "create a matching Deployment was refused");
    assert_says(&run, &line("open"), "went through");
}

#[test]
fn lookup_keeps_a_password_until_its_secret_is_renamed_and_a_new_salt_loses_nothing() {
    let secret = |name: &str| {
        format!(
            r#"apiVersion: v1
kind: Secret
metadata: {{name: {name}}}
data:
  password: {{{{ dig "data" "password" (randAlphaNum 20 | b64enc) (lookup "v1" "Secret" "app" "{name}") }}}}
  hash: {{{{ htpasswd "admin" "given" | b64enc }}}}
"#
        )
    };
    let run = upgrade(&[&secret("kept"), &secret("old")], &[&secret("kept"), &secret("new")], "").exits(1);
    let errors: Vec<String> = run.summary().into_iter().filter(|line| line.starts_with("error")).collect();
    assert_eq!(errors, ["error data-loss Secret/old upgrade"]);
}

/// Objects that the server stores differently from how they are written, or that look up what a fresh install has too.
const NORMALISED: &str = "apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1024Mi}}
  {{- with lookup \"v1\" \"PersistentVolumeClaim\" \"app\" \"data\" }}
  volumeName: {{ .spec.volumeName }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster}
data: {known: '{{ empty (lookup \"v1\" \"Namespace\" \"\" \"kube-system\") | not }}'}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, clusterIP: '', publishNotReadyAddresses: false, ports: [{port: 80, nodePort: 30080}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gathered}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: 'seed-{{ .Chart.Version | replace \".\" \"-\" }}'}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: example.invalid/seed, env: [{name: A, value: ''}], resources: {limits: {cpu: 1000m}}}]
";

#[test]
fn residue_is_told_from_what_the_server_normalises() {
    let account = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: admin}\n";
    let once = format!("{{{{ if .Release.IsInstall }}}}\n{}{{{{ end }}}}", config_map("seed", "{}"));
    let copying = config_map("copy", r#"{old: '{{ empty (lookup "v1" "ServiceAccount" "app" "admin") }}'}"#);
    let privileged = deployment("web") + "      serviceAccountName: admin\n";
    let project = Project::new();
    project.chart("a", "1.0.0", &[NORMALISED, account, &privileged]);
    project.chart("b", "2.0.0", &[NORMALISED, account, &deployment("web"), &once, &copying]);
    let run = project.driftsim("upgrade a b --helm 3 --format json").exits(0);
    assert_eq!(run.summary().len(), 2, "{}", run.stdout);
    assert_says(&run, "warning upgrade-residue Deployment/web upgrade", "serviceAccountName holds \"admin\"");
    assert_says(
        &run,
        "warning upgrade-residue Release/app upgrade",
        "would have ConfigMap/seed and differ in data.old of ConfigMap/copy.",
    );
    assert!(!run.stdout.contains("refused a dry run"), "{}", run.stdout);
}
