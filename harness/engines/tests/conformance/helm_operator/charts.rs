//! Templates for the cases. `metadata` is what goes between the braces, such as `name: a, namespace: NS`.

pub const KEEP: &str = "annotations: {helm.sh/resource-policy: keep}";
pub const HOOK: &str = "annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}";

/// A Service that Helm accepts and the API server refuses.
pub const REJECTED: &str =
    "apiVersion: v1\nkind: Service\nmetadata: {name: rejected}\nspec: {ports: [{port: 99999}]}\n";

pub const CLAIM: &str = "apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

pub fn map(metadata: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{{metadata}}}\ndata:\n  value: \"{value}\"\n")
}

pub fn secret(password: &str) -> String {
    format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: login}}\ndata:\n  password: {password}\n")
}

pub fn role(metadata: &str) -> String {
    format!("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{{metadata}}}\n")
}

/// The CRD of the kind `Widget.NS.example.com`, with these properties in its `spec`.
pub fn definition(properties: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: widgets.NS.example.com}}
spec:
  group: NS.example.com
  scope: Namespaced
  names: {{kind: Widget, plural: widgets}}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {{type: object, properties: {{spec: {{type: object, properties: {{ {properties} }} }} }} }}
"
    )
}

pub fn crds_folder(properties: &str) -> String {
    format!("# crds/widget.yaml\n{}", definition(properties))
}

pub const SIZE: &str = "size: {type: integer}";
pub const SIZE_AND_LIMIT: &str = "size: {type: integer}, limit: {type: integer}";
pub const DEFINITION: &str = "CustomResourceDefinition.apiextensions.k8s.io/widgets.NS.example.com";
pub const WIDGET: &str =
    "apiVersion: NS.example.com/v1\nkind: Widget\nmetadata: {name: one, namespace: NS}\nspec: {size: 1}\n";

const CONTAINERS: &str = "containers: [{name: main, image: 'example.invalid/app:{{ .Chart.Version }}'}]";

/// The Deployment `web`. `more` is further lines of the `spec`.
pub fn deployment(selector: &str, more: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  selector: {{matchLabels: {{{selector}}}}}
  template:
    metadata: {{labels: {{app: web, tier: front}}}}
    spec:
      {CONTAINERS}
  {more}
"
    )
}

pub fn job(metadata: &str, more: &str) -> String {
    format!(
        "apiVersion: batch/v1
kind: Job
metadata: {{{metadata}}}
spec:
  template:
    spec: {{restartPolicy: Never, containers: [{{name: main, image: example.invalid/job}}]}}
  {more}
"
    )
}
