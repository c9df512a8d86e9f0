//! The objects of a stored revision.

use anyhow::{Result, anyhow};
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::{Object, missing_from, text},
    recording::{EngineFacts, Role},
    stored_release::StoredRelease,
};

use crate::helm::Renderer;

/// helm-operator behaves as Helm does, except that it reconciles by itself.
pub const FACTS: EngineFacts = EngineFacts { reconciles: true, ..EngineFacts::HELM };

/// One object of a stored revision.
pub struct ManifestObject {
    pub object: Object,
    pub is_hook: bool,
    /// Whether the template spells `metadata.namespace` out.
    pub names_namespace: bool,
}

/// The revision that the operator takes to be installed.
pub fn deployed(revisions: &[StoredRelease]) -> Option<&StoredRelease> {
    revisions.iter().rfind(|stored| stored.status == "deployed")
}

/// The objects of a revision, hooks included. One that names no namespace gets the release's.
pub fn objects(cluster: &Cluster, stored: &StoredRelease) -> Result<Vec<ManifestObject>> {
    let declared = Renderer::new(cluster, FACTS)?.parse(&stored.text()?, "").map_err(|error| anyhow!(error))?;
    let wanted = declared.into_iter().map(|declared| {
        let mut object = declared.object.to_value();
        if object["metadata"]["namespace"] == "" {
            object["metadata"]["namespace"] = text(&stored.secret["metadata"]["namespace"]).into();
        }
        let names_namespace = declared.object.namespace().is_some();
        ManifestObject { object: object.into(), is_hook: declared.role == Role::Hook, names_namespace }
    });
    Ok(wanted.collect())
}

impl ManifestObject {
    /// Whether `live` lacks something that the manifest sets. That is also the case where the server only spells a
    /// value differently, as with `stringData` or `1000m`.
    pub fn differs_from(&self, live: &Object) -> bool {
        let ignored = ["status", "apiVersion"];
        missing_from(&self.object, live).iter().any(|change| !ignored.iter().any(|key| change.path.is_under(&[key])))
    }
}
