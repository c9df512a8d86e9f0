//! The settings by which a user's API server serves more than Kubernetes does by default.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What your API server allows beyond the defaults. An existing cluster keeps its own settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ApiServerSettings {
    /// The API versions to serve, such as `admissionregistration.k8s.io/v1beta1`.
    pub apis: Vec<String>,
    /// The API server's `--feature-gates`, such as `MutatingAdmissionPolicy: true`.
    pub feature_gates: BTreeMap<String, bool>,
    /// Its `--service-node-port-range`, such as `80-32767`. `repo` widens the default to suit the base's Services.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_ports: Option<String>,
}

impl ApiServerSettings {
    /// The API server's flags for these settings, each as its name and its value.
    pub fn flags(&self) -> Vec<(&'static str, String)> {
        let apis = Vec::from_iter(self.apis.iter().map(|api| format!("{api}=true")));
        let gates = Vec::from_iter(self.feature_gates.iter().map(|(name, is_on)| format!("{name}={is_on}")));
        let all = [
            ("runtime-config", apis),
            ("feature-gates", gates),
            ("service-node-port-range", Vec::from_iter(self.node_ports.clone())),
        ];
        all.into_iter()
            .filter(|(_, entries)| !entries.is_empty())
            .map(|(name, entries)| (name, entries.join(",")))
            .collect()
    }
}
