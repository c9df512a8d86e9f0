//! Finds out which kinds an API server serves.

use anyhow::{Context, Result};
use driftsim_core::object::{items, text};
use http::Request;
use serde_json::Value;

use super::{Api, Resource};

/// The media types of aggregated discovery. Kubernetes 1.29 serves only the beta version.
pub const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// Lists the resources in one answer of aggregated discovery, in the server's order.
pub fn discovered_in(list: &Value) -> Vec<Resource> {
    let mut resources = Vec::new();
    for group in items(&list["items"]) {
        for version in items(&group["versions"]) {
            resources.extend(items(&version["resources"]).iter().map(|resource| Resource {
                group: text(&group["metadata"]["name"]).into(),
                version: text(&version["version"]).into(),
                kind: text(&resource["responseKind"]["kind"]).into(),
                plural: text(&resource["resource"]).into(),
                namespaced: resource["scope"] == "Namespaced",
                watchable: items(&resource["verbs"]).iter().any(|verb| verb == "watch"),
            }));
        }
    }
    resources
}

impl Api {
    /// Lists everything that the server serves now. Within a group the preferred version comes first.
    pub fn discover(&self) -> Result<Vec<Resource>> {
        let mut resources = Vec::new();
        for root in ["/api", "/apis"] {
            let list = self.send(Request::get(root).header("accept", AGGREGATED).body(Vec::new())?)??;
            resources.extend(discovered_in(&list));
        }
        self.discovered.lock().unwrap().clone_from(&resources);
        Ok(resources)
    }

    pub(crate) fn forget_kinds(&self) {
        self.discovered.lock().unwrap().clear();
    }

    /// Returns the server's version, such as `1.34.3`, without what a vendor appends.
    pub fn server_version(&self) -> Result<String> {
        let answer = self.get_path("/version")?.context("the API server does not tell its version")?;
        Ok(text(&answer["gitVersion"]).trim_start_matches('v').split(['-', '+']).next().unwrap_or_default().into())
    }

    /// Finds the resource for a kind, in `version` or else in the preferred one.
    pub fn resource(&self, group: &str, version: Option<&str>, kind: &str) -> Result<Option<Resource>> {
        let fits = |resource: &&Resource| {
            resource.group == group && resource.kind == kind && version.is_none_or(|name| resource.version == name)
        };
        // Custom resources come, go and change their preferred version, so only built-in groups are remembered.
        let built_in = !group.contains('.') || BUILT_IN.contains(&group.trim_end_matches(".k8s.io"));
        let known = self.discovered.lock().unwrap().iter().find(fits).cloned();
        match known {
            Some(resource) if built_in || version.is_some() => Ok(Some(resource)),
            _ => Ok(self.discover()?.iter().find(fits).cloned()),
        }
    }
}

/// Kubernetes' own groups under `k8s.io` whose resources are remembered.
const BUILT_IN: [&str; 7] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "discovery",
    "networking",
    "rbac.authorization",
    "storage",
];
