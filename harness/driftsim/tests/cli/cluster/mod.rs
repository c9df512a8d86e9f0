//! The local cluster, seen through scenarios: its nodes, its stand-ins, and when it counts as settled.

mod needs;
mod node;
mod reuse;
mod service_range;
mod settle;
mod stalls;
mod stand_in;
mod start_conditions;
mod volumes;

use crate::support::Execution;

pub const GADGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";

/// A Service `name` whose port 443 leads to the pods labelled `app: NAME`.
pub fn service(name: &str) -> String {
    format!(
        "apiVersion: v1
kind: Service
metadata: {{name: {name}}}
spec: {{selector: {{app: {name}}}, ports: [{{port: 443, targetPort: 9443}}]}}
"
    )
}

/// A fail-closed webhook on ConfigMaps labelled `gate`. `client` is the inside of its `clientConfig`.
pub fn webhook(name: &str, client: &str) -> String {
    format!(
        "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: {name}}}
webhooks:
  - name: {name}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {{ {client} }}
    objectSelector: {{matchExpressions: [{{key: gate, operator: Exists}}]}}
    rules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}}]
"
    )
}

/// A step named `name` that applies a ConfigMap with the label `gate`.
pub fn knock(name: &str, gate: &str) -> String {
    format!(
        "apply: {{name: {name}, objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, labels: {{gate: {gate}}}}}}}]}}"
    )
}

/// The sorted names of what the first trial simulated.
pub fn simulated(run: &Execution) -> Vec<String> {
    let mut names: Vec<String> = serde_json::from_value(run.trials()[0]["simulated"].clone()).unwrap();
    names.sort();
    names
}

/// Asserts that the run has one error, at `step`, and returns its message.
#[track_caller]
pub fn only_error(run: &Execution, step: &str) -> String {
    let errors: Vec<_> = run.findings().into_iter().filter(|finding| finding["severity"] == "error").collect();
    assert!(errors.len() == 1 && errors[0]["step"] == step, "{}", run.stdout);
    errors[0]["message"].as_str().unwrap().into()
}
