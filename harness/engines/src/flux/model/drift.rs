//! Compares the cluster with the stored manifest, by a forced dry run of each object, and corrects what differs.

use anyhow::Result;
use driftsim_cluster::api::{Patch, Reply};
use driftsim_core::{
    object::{Object, ObjectKey, text},
    scenario::engines::flux::DriftMode,
    values::merge,
};
use json_patch::PatchOperation;
use serde_json::{Value, json};

use super::release::{AS_HELM, ReleasePass};
use crate::{
    flux::{
        events::name_of,
        policy::FACTS,
        policy::{drift_mode, ignored_paths, opts_out_of_drift_detection, pointer_token},
    },
    helm::Renderer,
};

/// An object that is not as the stored manifest has it.
pub struct ObjectDrift {
    desired: Object,
    /// The JSON Patch that undoes the drift, or `None` if the object is missing.
    patch: Option<Value>,
}

/// Finds the objects that differ from `manifest`. A refused dry run is an error only if no other object has drifted.
pub fn detect(release: &ReleasePass, manifest: &str) -> Result<Result<Vec<ObjectDrift>, String>> {
    if drift_mode(&release.options) == DriftMode::Disabled {
        return Ok(Ok(Vec::new()));
    }
    let environment = release.environment;
    let namespace = &release.namespace;
    let declared = match Renderer::new(&environment.cluster, FACTS)?.parse(manifest, namespace) {
        Ok(declared) => declared,
        Err(why) => return Ok(Err(why)),
    };
    let stamp = json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": release.name, "meta.helm.sh/release-namespace": namespace},
    }});
    let mut differences = Vec::new();
    let mut refusals = Vec::new();
    for mut desired in declared.iter().map(|declared| declared.object.to_value()) {
        merge(&mut desired, &stamp);
        let desired = Object::from(desired);
        match compare(release, &desired)? {
            Ok(difference) => differences.extend(difference),
            Err(refusal) => refusals.push(format!("the dry run of {} failed: {refusal}", name_of(&desired.key()))),
        }
    }
    Ok(if differences.is_empty() && !refusals.is_empty() { Err(refusals.join("; ")) } else { Ok(differences) })
}

/// Compares one object with its forced dry run. Returns `None` if it has not drifted, or is exempt.
fn compare(release: &ReleasePass, desired: &Object) -> Result<Reply<Option<ObjectDrift>>> {
    let ignored = ignored_paths(&release.options, desired);
    if opts_out_of_drift_detection(desired) || ignored.contains(&"") {
        return Ok(Ok(None));
    }
    let live = read_as(release, desired)?;
    if live.as_ref().is_some_and(opts_out_of_drift_detection) {
        return Ok(Ok(None));
    }
    Ok(release.api.apply(desired, true, AS_HELM.dry_run())?.map(|applied| {
        let patch = live.map(|live| patch_between(&live, &applied, &ignored));
        (patch != Some(json!([]))).then(|| ObjectDrift { desired: desired.clone(), patch })
    }))
}

/// Reads the live object in the API version that the manifest names. If it cannot be read, the dry run says why.
fn read_as(release: &ReleasePass, desired: &Object) -> Result<Option<Object>> {
    let ObjectKey { group, kind, namespace, name } = desired.key();
    let Some(resource) = release.api.resource(&group, desired.api_version().rsplit('/').next(), &kind)? else {
        return Ok(None);
    };
    Ok(release.api.get_path(&resource.object_path(namespace.as_deref(), &name))?.ok().map(Object::from))
}

/// The JSON Patch that turns `live` into `applied`, apart from the `ignored` paths and the status. Of the metadata only
/// labels and annotations count, and none of them is removed.
fn patch_between(live: &Value, applied: &Value, ignored: &[&str]) -> Value {
    let compared = |object: &Value| {
        let metadata = &object["metadata"];
        let mut object = object.clone();
        let maps = ["labels", "annotations"].into_iter().filter(|map| metadata[map].is_object());
        object["metadata"] = maps.map(|map| (map, metadata[map].clone())).collect();
        object["status"] = Value::Null;
        for path in ignored {
            // A rule may name a field that this object does not have.
            if let Ok(removal) = serde_json::from_value::<PatchOperation>(json!({"op": "remove", "path": path})) {
                let _ = json_patch::patch(&mut object, &[removal]);
            }
        }
        object
    };
    let mut patch = Vec::new();
    add_operations("", &compared(live), &compared(applied), &mut patch);
    patch.retain(|operation| operation["op"] != "remove" || !text(&operation["path"]).starts_with("/metadata/"));
    patch.into()
}

/// Appends the operations that turn `from` into `to` at the JSON Pointer `path`.
fn add_operations(path: &str, from: &Value, to: &Value, patch: &mut Vec<Value>) {
    match (from, to) {
        (Value::Object(from), Value::Object(to)) => {
            for key in from.keys().chain(to.keys().filter(|key| !from.contains_key(*key))) {
                let path = format!("{path}/{}", pointer_token(key));
                match (from.get(key), to.get(key)) {
                    (Some(from), Some(to)) => add_operations(&path, from, to, patch),
                    (None, to) => patch.push(json!({"op": "add", "path": path, "value": to})),
                    (_, None) => patch.push(json!({"op": "remove", "path": path})),
                }
            }
        }
        (Value::Array(from), Value::Array(to)) if from.len() == to.len() => {
            for (index, (from, to)) in from.iter().zip(to).enumerate() {
                add_operations(&format!("{path}/{index}"), from, to, patch);
            }
        }
        _ if from != to => patch.push(json!({"op": "replace", "path": path, "value": to})),
        _ => {}
    }
}

/// The message of the `DriftDetected` event, with a line for each object.
pub fn describe(differences: &[ObjectDrift]) -> String {
    let line = |drift: &ObjectDrift| {
        format!("\n{} {}", name_of(&drift.desired.key()), drift.patch.as_ref().map_or("removed", |_| "changed"))
    };
    format!("the cluster differs from the stored manifest:{}", differences.iter().map(line).collect::<String>())
}

/// Undoes the drift: creates the missing objects, then patches the changed ones. There is no revision, no hook and no
/// wait.
pub fn correct(release: &ReleasePass, differences: &[ObjectDrift]) -> Result<()> {
    let mut ordered: Vec<&ObjectDrift> = differences.iter().collect();
    // The manifest is in Helm's install order already.
    ordered.sort_by_key(|difference| difference.patch.is_some());
    let mut done = String::new();
    let mut refused = String::new();
    for ObjectDrift { desired, patch } in ordered {
        let (reply, verb) = match patch {
            None => (release.api.create(desired, AS_HELM)?, "created"),
            Some(patch) => (release.api.patch_as(desired, Patch::Json(patch), AS_HELM)?, "configured"),
        };
        match reply {
            Ok(_) => done += &format!("\n{} {verb}", name_of(&desired.key())),
            Err(refusal) => refused += &format!("\n{}: {refusal}", name_of(&desired.key())),
        }
    }
    let (reason, message) = match refused.is_empty() {
        true => ("DriftCorrected", format!("the stored manifest is restored:{done}")),
        false => ("DriftCorrectionFailed", format!("the stored manifest cannot be restored:{refused}")),
    };
    release.environment.emit(&release.address, reason, &message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_leaves_status_ignored_fields_and_foreign_labels_alone() {
        let object = |n: u8, labels: Value| json!({"metadata": {"generation": n, "labels": labels}, "spec": {"a": n, "replicas": n}, "status": {"n": n}});
        let patch = patch_between(&object(1, json!({"x": "y"})), &object(2, json!({})), &["/spec/replicas", "/none"]);
        assert_eq!(patch, json!([{"op": "replace", "path": "/spec/a", "value": 2}]));
    }
}
