//! What a declared controller wants of one object.

use driftsim_core::{
    object::{FieldPath, Object, ObjectPattern},
    scenario::controller::{Finalize, Own},
};
use serde_json::{Value, json};

/// One thing that a declared controller does to existing objects.
pub enum Behaviour {
    /// Gives the objects an owner reference.
    Own(Own),
    /// Holds the objects with a finalizer.
    Finalize(Finalize),
    /// Keeps one field of the objects at a value.
    Keep { objects: ObjectPattern, field: FieldPath, value: Value },
}

impl Behaviour {
    pub fn objects(&self) -> &ObjectPattern {
        match self {
            Self::Own(Own { objects, .. }) | Self::Finalize(Finalize { objects, .. }) | Self::Keep { objects, .. } => {
                objects
            }
        }
    }

    /// Says what the behaviour does, as the predicate of a sentence in the report.
    pub fn describe(&self) -> String {
        match self {
            Self::Own(Own { objects, by }) => format!("makes {by} the owner of {objects}"),
            Self::Finalize(Finalize { objects, finalizer, until_gone }) => {
                let until = until_gone.as_ref().map(|users| format!(" until {users} is gone")).unwrap_or_default();
                format!("holds {objects} with {finalizer}{until}")
            }
            Self::Keep { objects, field, .. } => format!("keeps {field} of {objects}"),
        }
    }

    pub fn writes_status(&self) -> bool {
        matches!(self, Self::Keep { field, .. } if field.is_under(&["status"]))
    }

    /// Returns `object` as the controller wants it, or why the controller cannot have that. `find` looks other objects
    /// up.
    pub fn desired(&self, object: &Object, find: impl Fn(&ObjectPattern) -> Vec<Object>) -> Result<Value, String> {
        let mut desired = object.to_value();
        match self {
            Self::Finalize(Finalize { finalizer, until_gone, .. }) => {
                let mut names: Vec<&str> = object.finalizers().collect();
                let held = names.contains(&finalizer.as_str());
                let in_use = || until_gone.iter().flat_map(&find).any(|user| user.uid() != object.uid());
                match (object.is_terminating(), held) {
                    (false, false) => names.push(finalizer),
                    (true, true) if !in_use() => names.retain(|name| name != finalizer),
                    _ => return Ok(desired),
                }
                desired["metadata"]["finalizers"] = names.into();
            }
            _ if object.is_terminating() => {}
            Self::Own(Own { by, .. }) => {
                let can_own = |owner: &Object| {
                    owner.uid() != object.uid() && owner.namespace().is_none_or(|own| object.namespace() == Some(own))
                };
                let owner = find(by).into_iter().find(can_own);
                let owner = owner.ok_or_else(|| format!("nothing that matches {by} can own {}", object.key()))?;
                if !owner.is_terminating() && object.owners().iter().all(|known| known["uid"] != owner.uid()) {
                    let reference = json!({"apiVersion": owner.api_version(), "kind": owner.kind(), "name": owner.name(), "uid": owner.uid()});
                    desired["metadata"]["ownerReferences"] = [object.owners(), &[reference]].concat().into();
                }
            }
            Self::Keep { field, value, .. } => {
                let place =
                    field.entry(&mut desired).ok_or_else(|| format!("{} has no place for {field}", object.key()))?;
                place.clone_from(value);
            }
        }
        Ok(desired)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(metadata: Value) -> Object {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).into()
    }

    #[test]
    fn a_finalizer_is_released_only_on_deletion_and_when_no_user_is_left() {
        let finalize = json!({"objects": "*/*", "finalizer": "a.b/c", "untilGone": "*/*"});
        let behaviour = Behaviour::Finalize(serde_json::from_value(finalize).unwrap());
        let after = |metadata, users: &[Object]| {
            behaviour.desired(&object(metadata), |_| users.to_vec()).unwrap()["metadata"]["finalizers"].take()
        };
        let deleted = json!({"uid": "1", "deletionTimestamp": "now", "finalizers": ["x.y/z", "a.b/c"]});
        assert_eq!(after(json!({}), &[]), json!(["a.b/c"]));
        assert_eq!(after(json!({"deletionTimestamp": "now"}), &[]), Value::Null);
        assert_eq!(after(deleted.clone(), &[object(json!({"uid": "2"}))]), json!(["x.y/z", "a.b/c"]));
        assert_eq!(after(deleted.clone(), &[object(deleted)]), json!(["x.y/z"]));
    }

    #[test]
    fn an_owner_in_another_namespace_is_no_owner() {
        let behaviour = Behaviour::Own(serde_json::from_value(json!({"objects": "*/*", "by": "*/*"})).unwrap());
        let owner = |_: &ObjectPattern| vec![object(json!({"uid": "1", "name": "owner", "namespace": "a"}))];
        let near = behaviour.desired(&object(json!({"namespace": "a"})), owner).unwrap();
        assert_eq!(near["metadata"]["ownerReferences"][0]["uid"], "1");
        assert!(behaviour.desired(&object(json!({"namespace": "b"})), owner).unwrap_err().contains("can own"));
    }
}
