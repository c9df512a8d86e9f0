//! Which objects of a cluster a copy takes.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    stored_release::{RECORD_TYPE, StoredRelease, chart_files, manifest_objects, manifest_with_hooks},
};
use serde_json::json;

/// The kinds that decide nothing about a change, or that a new API server makes for itself.
const LEFT_OUT: [&str; 13] = [
    "CSIStorageCapacity",
    "CertificateSigningRequest",
    "Event",
    "FlowSchema",
    "IPAddress",
    "Lease",
    "LeaseCandidate",
    "PodCertificateRequest",
    "PriorityLevelConfiguration",
    "ServiceCIDR",
    "StorageVersion",
    "StorageVersionMigration",
    "VolumeAttachment",
];
/// A longer annotation of a Secret may be some tool's packed copy of that Secret.
const LONGEST_SECRET_ANNOTATION: usize = 256;

/// What a change may touch.
#[derive(Clone, Debug, Default)]
pub struct CopyScope {
    /// The namespaces to copy whole. Those in which their Helm releases have objects come along.
    pub namespaces: BTreeSet<String>,
    /// The API groups whose objects are wanted from every namespace, beside those that the namespaces' releases define.
    pub groups: BTreeSet<String>,
}

pub(super) fn is_left_out(group: &str, kind: &str) -> bool {
    ObjectKey::new(group, kind, None, "").is_built_in() && LEFT_OUT.contains(&kind)
}

/// The form in which a copy holds an object, or `None` if it must not be copied.
pub(super) fn as_copied(object: Object) -> Option<Object> {
    let key = object.key();
    if key.is("", "ConfigMap") && object.label("owner") == Some("helm") && object["data"]["release"].is_string() {
        let mut secret = object.to_value();
        secret["kind"] = "Secret".into();
        secret["type"] = RECORD_TYPE.into();
        secret["data"]["release"] = BASE64_STANDARD.encode(text(&object["data"]["release"])).into();
        return Some(secret.into());
    }
    if key.is("", "Node") {
        let mut node = object.to_value();
        node["status"].as_object_mut().map(|status| status.remove("images"));
        return Some(node.into());
    }
    if !key.is("", "Secret") {
        return Some(object);
    }
    // A release misses a Secret of its own that is left out. Its values are replaced like any others.
    let is_access =
        object.label("argocd.argoproj.io/secret-type").is_some() || object["type"] == "bootstrap.kubernetes.io/token";
    if is_access && object.annotation("meta.helm.sh/release-name").is_none() {
        return None;
    }
    let mut secret = object.to_value();
    if let Some(annotations) = secret["metadata"].get_mut("annotations").and_then(|all| all.as_object_mut()) {
        annotations.retain(|name, value| {
            text(value).len() <= LONGEST_SECRET_ANNOTATION || name == "kubectl.kubernetes.io/last-applied-configuration"
        });
    }
    Some(secret.into())
}

/// Drops what no upgrade reads: the content of revisions from before the one that Helm upgrades from, the notes that a
/// chart printed, records that cannot be searched for secrets, and the volumes of other namespaces' claims.
pub(super) fn prune(objects: &mut Vec<Object>, namespaces: &BTreeSet<String>) {
    let release_of = |stored: &StoredRelease| (stored.secret.key().namespace, stored.name.clone());
    let mut releases: BTreeMap<_, Vec<StoredRelease>> = BTreeMap::new();
    for stored in objects.iter().filter_map(StoredRelease::of) {
        releases.entry(release_of(&stored)).or_default().push(stored);
    }
    let kept = |object: Object| {
        if let Some(stored) = StoredRelease::of(&object) {
            let current = StoredRelease::current(&releases[&release_of(&stored)])?;
            let mut payload = stored.payload().ok()?;
            if stored.revision < current.revision {
                // The record itself still counts against a quota of Secrets.
                payload = json!({
                    "name": stored.name, "namespace": payload["namespace"], "version": stored.revision,
                    "info": {"status": stored.status}, "chart": {"metadata": payload["chart"]["metadata"]},
                });
            }
            payload["info"].as_object_mut().map(|info| info.remove("notes"));
            return Some(stored.with_payload(&payload).into());
        }
        let user = object["spec"]["claimRef"]["namespace"].as_str().filter(|_| object.key().is("", "PersistentVolume"));
        user.is_none_or(|namespace| namespaces.contains(namespace)).then_some(object)
    };
    *objects = std::mem::take(objects).into_iter().filter_map(kept).collect();
}

/// What the Helm releases among `objects` have delivered, with the CRDs of their own `crds/` folders.
pub(super) fn delivered_by_releases(objects: &[Object]) -> Vec<Object> {
    let records = objects.iter().filter_map(StoredRelease::of).filter(|stored| stored.status != "superseded");
    let mut delivered = Vec::new();
    for payload in records.filter_map(|stored| stored.payload().ok()) {
        delivered.extend(manifest_objects(&manifest_with_hooks(&payload)));
        let folder = chart_files(&payload).into_iter().filter(|(path, _)| path.starts_with("crds/"));
        delivered.extend(folder.flat_map(|(_, bytes)| manifest_objects(&String::from_utf8_lossy(&bytes))));
    }
    delivered
}

/// The API groups whose CRDs a change in these namespaces may alter: those that were `delivered`, and those that an
/// account there may write throughout the cluster, as an operator may.
pub(super) fn own_groups(delivered: &[Object], objects: &[Object], namespaces: &BTreeSet<String>) -> BTreeSet<String> {
    let defined = delivered.iter().filter(|object| object.key().is_crd()).map(|crd| crd.as_crd().group());
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object.kind() == kind);
    let is_own = |binding: &&Object| {
        items(&binding["subjects"]).iter().any(|subject| namespaces.contains(text(&subject["namespace"])))
    };
    let bound: BTreeSet<&str> =
        of_kind("ClusterRoleBinding").filter(is_own).map(|binding| text(&binding["roleRef"]["name"])).collect();
    let rules =
        of_kind("ClusterRole").filter(|role| bound.contains(role.name())).flat_map(|role| items(&role["rules"]));
    let writing =
        rules.filter(|rule| items(&rule["verbs"]).iter().any(|verb| ["update", "patch", "*"].contains(&text(verb))));
    defined.chain(writing.flat_map(|rule| items(&rule["apiGroups"])).map(text)).map(Into::into).collect()
}
