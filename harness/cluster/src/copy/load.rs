//! Turns a copy into what etcd holds.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{
    copy::ClusterCopy,
    object::{Object, ObjectKey, items, text},
};
use driftsim_host::programs::{Program, Programs};
use serde_json::{Value, json};

use super::surroundings::{call_targets, service_of};

/// The kinds that etcd holds under another name than that of their resource.
const FOLDERS: [(&str, &str); 5] = [
    ("Endpoints", "services/endpoints"),
    ("Ingress", "ingress"),
    ("Node", "minions"),
    ("ReplicationController", "controllers"),
    ("Service", "services/specs"),
];
/// How many minor versions the nearest Kubernetes may be away from the copy's.
const FARTHEST: u64 = 20;

/// A copy's objects as a local cluster can run them.
pub struct EtcdContents {
    /// The objects that are there before the API server starts, which then reserves their ports and addresses.
    pub first: Vec<Object>,
    /// The webhooks and policies. They come once the server is ready, since they could refuse what it makes at its start.
    pub admission: Vec<Object>,
    /// The names of the webhooks that were taken out, because they run where no trial can reach them.
    pub absent_webhooks: BTreeSet<String>,
}

impl EtcdContents {
    pub fn of(copy: &ClusterCopy) -> Self {
        let uids: BTreeSet<&str> = copy.objects.iter().map(Object::uid).collect();
        let runs_elsewhere = |target: &Value| match service_of(target) {
            Some(service) => copy.surroundings.serving.contains(&service),
            None => target["url"].is_string(),
        };
        let mut contents = Self { first: Vec::new(), admission: Vec::new(), absent_webhooks: BTreeSet::new() };
        for object in &copy.objects {
            let key = object.key();
            let calls_elsewhere = call_targets(object).into_iter().any(runs_elsewhere);
            let is_servers_own = key == ObjectKey::new("", "Service", Some("default"), "kubernetes")
                || (key.is_api_service() && !object["spec"]["service"].is_object());
            if is_servers_own || (key.is_api_service() && calls_elsewhere) {
                continue;
            }
            let mut value = object.to_value();
            // The garbage collector would delete an object whose owner was not copied.
            if let Some(Value::Array(owners)) = value["metadata"].get_mut("ownerReferences") {
                owners.retain(|owner| uids.contains(text(&owner["uid"])));
            }
            if key.is_crd() && calls_elsewhere {
                value["spec"]["conversion"] = json!({"strategy": "None"});
            } else if calls_elsewhere {
                let (absent, kept): (Vec<_>, Vec<_>) =
                    items(&object["webhooks"]).iter().partition(|webhook| runs_elsewhere(&webhook["clientConfig"]));
                contents.absent_webhooks.extend(absent.iter().map(|webhook| text(&webhook["name"]).into()));
                value["webhooks"] = kept.into_iter().cloned().collect();
            } else if key.is("storage.k8s.io", "CSIDriver") {
                // The scheduler would wait for reports of free storage, which no driver makes here.
                value["spec"]["storageCapacity"] = false.into();
            }
            let is_admission = key.group == "admissionregistration.k8s.io";
            if is_admission { &mut contents.admission } else { &mut contents.first }.push(value.into());
        }
        contents
    }
}

/// Returns each object's key and value in etcd. `all` has the CRDs of their kinds.
pub fn etcd_entries(objects: &[Object], all: &[Object]) -> Vec<(String, String)> {
    let crds = all.iter().filter(|object| object.key().is_crd());
    let plurals: BTreeMap<_, _> =
        crds.map(|crd| ((crd.as_crd().group(), crd.as_crd().kind()), text(&crd["spec"]["names"]["plural"]))).collect();
    let entry = |object: &Object| {
        let key = object.key();
        let folder = match plurals.get(&(object.group(), object.kind())) {
            Some(plural) => format!("{}/{plural}", key.group),
            None if key.is_crd() || key.is_api_service() => format!("{}/{}", key.group, key.plural()),
            None => FOLDERS.iter().find(|(kind, _)| *kind == key.kind).map_or(key.plural(), |(_, own)| own.to_string()),
        };
        let namespace = key.namespace.map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let mut value = object.to_value();
        value["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        // Controllers compare a ControllerRevision's JSON byte for byte with their own, in which Go escapes these.
        let escaped = value.to_string().replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
        (format!("/registry/{folder}/{namespace}{}", key.name), escaped)
    };
    objects.iter().map(entry).collect()
}

/// Returns the minor version of Kubernetes, such as `1.33`, that can run here and is nearest to the `reported` one.
pub fn nearest_version(programs: &Programs, reported: &str) -> Option<String> {
    let minor = semver::Version::parse(reported.trim_start_matches('v')).ok()?.minor;
    let outwards = (0..FARTHEST).flat_map(|distance| [minor + distance, minor.saturating_sub(distance)]);
    let mut versions = outwards.map(|minor| format!("1.{minor}"));
    versions.find(|version| programs.has_version(Program::KubeApiserver, version))
}
