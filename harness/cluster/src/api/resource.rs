//! A kind as an API server serves it, and its URL paths.

use driftsim_core::object::{Object, items, text};
use serde_json::Value;

/// One kind in one API version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub watchable: bool,
}

impl Resource {
    /// Lists the versions that a CRD serves. Those that hold stored objects come first, because they need no
    /// conversion.
    pub fn served_by(crd: &Object) -> Vec<Self> {
        let spec = &crd["spec"];
        let stored = items(&crd["status"]["storedVersions"]);
        let mut versions: Vec<_> =
            items(&spec["versions"]).iter().filter(|version| version["served"] == true).collect();
        versions.sort_by_key(|version| stored.iter().position(|name| *name == version["name"]).unwrap_or(usize::MAX));
        versions
            .iter()
            .map(|version| Self {
                group: text(&spec["group"]).into(),
                version: text(&version["name"]).into(),
                kind: text(&spec["names"]["kind"]).into(),
                plural: text(&spec["names"]["plural"]).into(),
                namespaced: spec["scope"] == "Namespaced",
                watchable: true,
            })
            .collect()
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// Returns the collection's URL path, over all namespaces if none is given.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.namespaced).map(|name| format!("/namespaces/{}", escape(name)));
        format!("/{root}/{}{}/{}", self.api_version(), scope.unwrap_or_default(), self.plural)
    }

    /// Returns the URL path that lists the collection. It has a limit, because a watch cache that is not ready refuses
    /// a list without one, and passes a list with one on to etcd.
    pub fn list_path(&self, namespace: Option<&str>) -> String {
        format!("{}?limit={}", self.path(namespace), i32::MAX)
    }

    pub fn object_path(&self, namespace: Option<&str>, name: &str) -> String {
        format!("{}/{}", self.path(namespace), escape(name))
    }

    /// Returns a list's items, with the kind and version that the server leaves out of them.
    pub fn items_of(&self, mut list: Value) -> Vec<Object> {
        let Some(Value::Array(items)) = list.get_mut("items").map(Value::take) else { return Vec::new() };
        let complete = |mut item: Value| {
            item["apiVersion"] = self.api_version().into();
            item["kind"] = self.kind.as_str().into();
            Object::from(item)
        };
        items.into_iter().map(complete).collect()
    }
}

/// Escapes a word for a URL's path or query.
pub fn escape(word: &str) -> String {
    form_urlencoded::byte_serialize(word.as_bytes()).collect::<String>().replace('+', "%20")
}
