//! The operator's own writes to a release's objects: its marks of ownership, and the correction of drift.

use anyhow::Result;
use driftsim_cluster::api::{Api, Patch, Reply, Write};
use driftsim_core::{
    object::{Object, items, missing_from},
    values::merge,
};
use serde_json::{Value, json};

use crate::helm_operator::{manifest::ManifestObject, resource::PREFIX};

pub const WRITE: Write = Write::by("helm-operator");

/// Writes to the objects of one release on the operator's behalf.
pub struct ObjectWriter<'a> {
    pub api: &'a Api,
    /// The release's custom resource.
    pub resource: &'a Object,
    pub chart_name: &'a str,
}

/// Whether Helm leaves the object in place on an uninstall.
pub fn is_kept(object: &Object) -> bool {
    object.annotation("helm.sh/resource-policy").is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

impl ObjectWriter<'_> {
    /// Whether the custom resource can be the object's owner: the object is in the same namespace, and is not to be
    /// kept.
    pub fn can_own(&self, object: &Object) -> bool {
        object.namespace() == self.resource.namespace() && !is_kept(object)
    }

    /// Gives a chart's object the operator's label and owner, if it exists and lacks them.
    pub fn mark(&self, object: &Object) -> Result<()> {
        self.put_marks(object, &self.marks(object))
    }

    /// Makes the custom resource the owner of the Secret that stores a revision.
    pub fn mark_revision(&self, secret: &Object) -> Result<()> {
        self.put_marks(secret, &json!({"metadata": {"ownerReferences": [self.owner()]}}))
    }

    /// Creates the object if it is missing, and sets the fields that the chart sets. Other fields stay.
    pub fn restore(&self, wanted: &ManifestObject) -> Result<Reply<()>> {
        let mut object = wanted.object.to_value();
        merge(&mut object, &self.marks(&wanted.object));
        let Some(live) = self.live(&wanted.object)? else { return Ok(self.api.create(&object, WRITE)?.map(drop)) };
        if !wanted.differs_from(&live) {
            return self.mark(&wanted.object).map(Ok);
        }
        match self.api.patch_as(&object, Patch::Strategic(&laid_over(&object, &Value::Null)), WRITE)? {
            // Only built-in kinds know how to merge their lists.
            Err(refusal) if refusal.code == 415 => {
                Ok(self.api.patch_as(&object, Patch::Merge(&laid_over(&object, &live)), WRITE)?.map(drop))
            }
            reply => Ok(reply.map(drop)),
        }
    }

    /// Reads the live object in the API version that the chart names. Returns `None` also if it cannot be read;
    /// creating it then says why.
    pub fn live(&self, object: &Object) -> Result<Option<Object>> {
        let version = object.api_version().rsplit('/').next();
        let Some(resource) = self.api.resource(object.group(), version, object.kind())? else { return Ok(None) };
        let path = resource.object_path(object.namespace(), object.name());
        Ok(self.api.get_path(&path)?.ok().filter(|_| !object.name().is_empty()).map(Object::from))
    }

    /// Merges `marks` into the live object, unless it has them already or is being deleted.
    fn put_marks(&self, object: &Object, marks: &Value) -> Result<()> {
        if self.live(object)?.is_some_and(|live| !live.is_terminating() && !missing_from(marks, &live).is_empty()) {
            // The real operator makes no such write, so a refusal of it is no result of the pass.
            let _ = self.api.patch_as(object, Patch::Merge(marks), WRITE)?;
        }
        Ok(())
    }

    /// An owner reference to the custom resource.
    fn owner(&self) -> Value {
        let resource = self.resource;
        json!({
            "apiVersion": resource.api_version(), "kind": resource.kind(), "name": resource.name(), "uid": resource.uid(),
            "controller": true, "blockOwnerDeletion": true,
        })
    }

    /// The patch that marks an object as the operator's: a label, and an owner reference or else annotations that name
    /// the owner.
    fn marks(&self, object: &Object) -> Value {
        let mut metadata = json!({"labels": {format!("{PREFIX}chart"): self.chart_name}});
        if self.can_own(object) {
            metadata["ownerReferences"] = json!([self.owner()]);
        } else {
            let key = self.resource.key();
            metadata["annotations"] = json!({
                "operator-sdk/primary-resource": format!("{}/{}", key.namespace.unwrap_or_default(), key.name),
                "operator-sdk/primary-resource-type": format!("{}.{}", key.kind, key.group),
            });
        }
        json!({"metadata": metadata})
    }
}

/// A merge patch that sets what `wanted` sets and removes nothing. A list in such a patch replaces
/// the old one, so it carries over what `live` has in and after the items.
fn laid_over(wanted: &Value, live: &Value) -> Value {
    match wanted {
        Value::Object(map) => {
            let set = map.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), laid_over(value, &live[key]))).collect()
        }
        Value::Array(list) => {
            let mut merged = items(live).to_vec();
            merged.resize(merged.len().max(list.len()), Value::Null);
            for (item, wanted) in merged.iter_mut().zip(list) {
                let patch = laid_over(wanted, item);
                merge(item, &patch);
            }
            merged.into()
        }
        _ => wanted.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_correction_removes_nothing_that_others_added() {
        let wanted = json!({"rules": [{"a": 1}], "size": 1, "unset": null});
        let live = json!({"rules": [{"a": 2, "b": 2}, {"c": 3}], "size": 5, "unset": 1, "extra": 1});
        assert_eq!(laid_over(&wanted, &live), json!({"rules": [{"a": 1, "b": 2}, {"c": 3}], "size": 1}));
    }
}
