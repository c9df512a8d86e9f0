//! The fields in which two JSON values differ.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FieldPath, Segment};

/// One field that differs. `None` means absent or null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    pub path: FieldPath,
    pub old: Option<Value>,
    pub new: Option<Value>,
}

/// Every leaf that differs. An absent map counts as an empty one, lists whose
/// items have distinct names are matched by name, and other lists by position.
pub fn diff(old: &Value, new: &Value) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    walk(&FieldPath::default(), old, new, &mut changes);
    changes
}

/// The leaves that `wanted` sets and `actual` lacks or holds differently.
pub fn missing_from(wanted: &Value, actual: &Value) -> Vec<FieldChange> {
    let mut changes = diff(wanted, actual);
    changes.retain(|change| change.old.is_some());
    changes
}

fn walk(path: &FieldPath, old: &Value, new: &Value, changes: &mut Vec<FieldChange>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Number(a), Value::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {}
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => {
            let keys: BTreeSet<&String> =
                [old, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
            for key in keys.into_iter().filter(|key| old[key] != new[key]) {
                walk(&path.child(Segment::Key(key.clone())), &old[key], &new[key], changes);
            }
        }
        (Value::Array(list), Value::Null) | (Value::Null, Value::Array(list)) if list.is_empty() => {}
        (Value::Array(a), Value::Array(b)) => {
            let segments: Vec<Segment> = match (names(a), names(b)) {
                (Some(a), Some(b)) => a.union(&b).map(|name| Segment::Named((*name).into())).collect(),
                _ => (0..a.len().max(b.len())).map(Segment::Index).collect(),
            };
            for segment in segments {
                let item = FieldPath(vec![segment.clone()]);
                match (item.get(old), item.get(new)) {
                    (Some(old), Some(new)) => walk(&path.child(segment), old, new, changes),
                    (old, new) => {
                        changes.push(FieldChange { path: path.child(segment), old: old.cloned(), new: new.cloned() })
                    }
                }
            }
        }
        _ => {
            let present = |value: &Value| (!value.is_null()).then(|| value.clone());
            changes.push(FieldChange { path: path.clone(), old: present(old), new: present(new) });
        }
    }
}

/// The names of a list's items, if each has one and no two are alike.
fn names(list: &[Value]) -> Option<BTreeSet<&str>> {
    let names: BTreeSet<&str> = list.iter().map(|item| item["name"].as_str()).collect::<Option<_>>()?;
    (names.len() == list.len()).then_some(names)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(changes: Vec<FieldChange>) -> Vec<String> {
        changes.iter().map(|change| change.path.to_string()).collect()
    }

    #[test]
    fn named_items_are_matched_by_name_and_others_by_position() {
        let old = json!({"env": [{"name": "a", "value": "1"}, {"name": "b"}], "args": ["x"]});
        let new = json!({"env": [{"name": "b"}, {"name": "a", "value": "2"}], "args": ["x", "y"]});
        assert_eq!(paths(diff(&old, &new)), ["args[1]", "env[name=a].value"]);
        assert_eq!(paths(missing_from(&old, &new)), ["env[name=a].value"]);
    }

    #[test]
    fn empty_absent_and_equal_numbers_are_no_difference() {
        let old = json!({"a": {}, "b": [], "c": null, "d": 1.0});
        assert_eq!(diff(&old, &json!({"d": 1})), []);
    }
}
