//! Secrets and ConfigMaps with made-up content, for real pods that need the user's own.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    pods::{Input, Via, inputs},
    recording::{Need, Obstacle, Provider, ProviderEvidence},
};
use driftsim_host::clock::Wait;
use serde_json::{Map, Value, json};

use super::{
    action::{NodeAction, NodeOperation},
    pass::NodePass,
};
use crate::needs::{STAND_IN, is_evidence};

/// Every made-up password, so that a database and its client agree. It has the 32 bytes that session keys must have.
const PASSWORD: &str = "5f0c1d7e9a3b4c62d8e7f1a09b5c3d24";
const NAME: &str = "madeup";

/// Whether the obstacle is a Secret or a ConfigMap that is going to be made up.
pub(super) fn is_due(pass: &NodePass, obstacle: &Obstacle, evidence: &ProviderEvidence) -> bool {
    let Obstacle::Lacks(Need::Object(key) | Need::Key(key, _)) = obstacle else { return false };
    may_make_up(pass, key) && evidence.provider().is_stood_in_for()
}

/// Whether the object is a Secret or a ConfigMap that is missing, or that is made up already.
fn may_make_up(pass: &NodePass, key: &ObjectKey) -> bool {
    matches!(key.kind.as_str(), "Secret" | "ConfigMap")
        && pass.objects.get(key).is_none_or(|live| live.label(STAND_IN).is_some())
}

/// Returns the write that gives a pending pod the next Secret, ConfigMap or key that it lacks and the user would have.
pub(super) fn action(pass: &NodePass, pod: &Object) -> Option<NodeAction> {
    let all = inputs(pod);
    all.iter().filter(|input| !input.optional && may_make_up(pass, &input.object)).find_map(|input| {
        let key = &input.object;
        let live = pass.objects.get(key);
        let lacks = |name: &str| live.is_none_or(|live| live["data"].get(name).is_none());
        let need = match live.filter(is_evidence) {
            None => Need::Object(key.clone()),
            Some(_) => Need::Key(key.clone(), input.keys.iter().find(|(_, name)| lacks(name))?.1.into()),
        };
        let stand_in = pass.stand_in(pod, need, false);
        if !stand_in.evidence.provider().is_stood_in_for() {
            return None;
        }
        // A custom resource of a stand-in CRD has no controller.
        let is_real = |creator: &ObjectKey| {
            let mut crds = pass.objects.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
            !crds.any(|crd| crd.as_crd().group() == creator.group && crd.label(STAND_IN).is_some())
        };
        let creator = match stand_in.evidence.provider() {
            Provider::Creator(creator) => Some(creator),
            _ => stand_in.evidence.possible_creator().cloned(),
        };
        if live.is_none()
            && creator.as_ref().is_some_and(is_real)
            && !pass.simulation.has_waited(Wait::RealCreator, &key.to_string())
        {
            return Some(NodeAction::new(pod, "waits for an object that it needs", NodeOperation::Wait));
        }
        let names = all.iter().filter(|own| own.object == *key).flat_map(|own| wanted_keys(pod, own));
        let entries = entries(pass, key, names.filter(|name| lacks(name)).collect()).ok()?;
        let field = if key.kind == "Secret" { "stringData" } else { "data" };
        let metadata = json!({"name": key.name, "namespace": key.namespace, "labels": {STAND_IN: "true"}});
        let object = json!({"apiVersion": "v1", "kind": key.kind, "metadata": metadata, field: entries});
        let write = if live.is_some() { NodeOperation::Amend(object) } else { NodeOperation::Create(object) };
        Some(NodeAction::new(
            pod,
            "lacks an object that it needs",
            NodeOperation::StandIn(stand_in, Some(Box::new(write))),
        ))
    })
}

/// Returns the keys that a pod names. Of a whole volume, those are the files that its containers mention, or else a
/// certificate's.
fn wanted_keys(pod: &Object, input: &Input) -> BTreeSet<String> {
    let named = BTreeSet::from_iter(input.keys.iter().map(|(_, name)| name.to_string()));
    let Via::Volume { name: volume } = input.via else { return named };
    if !named.is_empty() {
        return named;
    }
    let mut files = BTreeSet::new();
    for container in pod.as_pod().all_containers() {
        let values = items(&container.0["env"]).iter().map(|variable| &variable["value"]);
        let texts =
            Vec::from_iter(values.chain(items(&container.0["args"])).chain(items(&container.0["command"])).map(text));
        for mount in container.mounts().filter(|mount| mount.volume() == volume) {
            let folder = format!("{}/", mount.mount_path().unwrap_or_default().trim_end_matches('/'));
            let below = texts.iter().flat_map(|text| text.split(&folder).skip(1));
            let names =
                below.filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next());
            files.extend(
                names
                    .chain(mount.sub_path())
                    .filter(|name| !name.trim_matches('.').is_empty() && !name.contains('/'))
                    .map(String::from),
            );
        }
    }
    if files.is_empty() && input.object.kind == "Secret" {
        files.extend(["ca.crt", "tls.crt", "tls.key"].map(String::from));
    }
    files
}

/// Returns a value for each key that a program is likely to accept.
fn entries(pass: &NodePass, object: &ObjectKey, keys: BTreeSet<String>) -> Result<Map<String, Value>> {
    let namespace = object.namespace.as_deref().unwrap_or_default();
    let hosts = ["localhost".into(), format!("*.{namespace}.svc"), format!("*.{namespace}.svc.cluster.local")];
    let identity = pass.simulation.authority.issue(hosts.into())?;
    let value = |key: &str| {
        let key = key.to_lowercase();
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| key.ends_with(ending));
        match () {
            () if key.starts_with("ca.") => pass.simulation.authority.pem(),
            () if ends_with(&[".key", "key.pem"]) => identity.key.clone(),
            () if ends_with(&[".crt", ".pem"]) => identity.certificate.clone(),
            () if ends_with(&[".json", ".yaml", ".yml"]) => "{}".into(),
            () if ends_with(&["port"]) => "8080".into(),
            () if ends_with(&["url", "uri", "endpoint"]) => format!("https://{NAME}.invalid"),
            () if ends_with(&["host", "hostname"]) => format!("{NAME}.invalid"),
            () if ends_with(&["user", "name", "database", "db"]) => NAME.into(),
            () => PASSWORD.into(),
        }
    };
    Ok(keys.iter().map(|key| (key.clone(), value(key).into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn the_keys_of_a_whole_volume_are_the_files_that_its_containers_mention() {
        let keys = |variables: Value| {
            let container = json!({"env": variables, "volumeMounts": [{"name": "own", "mountPath": "/run/own/"}]});
            let spec = json!({"containers": [container], "volumes": [{"name": "own", "secret": {"secretName": "db"}}]});
            let pod = object("v1", "Pod", "web", json!({"spec": spec}));
            Vec::from_iter(wanted_keys(&pod, &inputs(&pod)[0]))
        };
        assert_eq!(keys(json!([{"value": "/run/own/db-password"}, {"value": "/run/other/x"}])), ["db-password"]);
        assert_eq!(keys(json!([])), ["ca.crt", "tls.crt", "tls.key"]);
    }
}
