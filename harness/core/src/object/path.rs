//! Paths to the fields of an object, and their written form.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::items;

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    Key(String),
    Index(usize),
    /// The list item whose `name` is this.
    Named(String),
}

/// A place in an object: `spec.containers[name=web].ports[0]`, `metadata.labels["app.kubernetes.io/name"]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct FieldPath(pub Vec<Segment>);

impl FieldPath {
    /// The path through these map keys.
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Segment::Key((*key).into())).collect())
    }

    pub fn child(&self, segment: Segment) -> Self {
        let mut path = self.clone();
        path.0.push(segment);
        path
    }

    /// What a dotted pattern finds below `value`, which is at this path. A `*` stands for each item of a list.
    pub fn each<'a>(&self, value: &'a Value, pattern: &str) -> Vec<(Self, &'a Value)> {
        pattern.split('.').fold(vec![(self.clone(), value)], |places, word| {
            let mut next = Vec::new();
            for (path, value) in places {
                match value {
                    Value::Array(list) => next.extend(list.iter().enumerate().map(|(index, item)| {
                        let named = item["name"].as_str().map(|name| Segment::Named(name.into()));
                        (path.child(named.unwrap_or(Segment::Index(index))), item)
                    })),
                    _ => {
                        let item = value.get(word).filter(|item| !item.is_null());
                        next.extend(item.map(|item| (path.child(Segment::Key(word.into())), item)));
                    }
                }
            }
            next
        })
    }

    pub fn starts_with(&self, prefix: &FieldPath) -> bool {
        self.0.starts_with(&prefix.0)
    }

    /// Whether the path starts with these map keys.
    pub fn is_under(&self, keys: &[&str]) -> bool {
        self.0.len() >= keys.len()
            && self.0.iter().zip(keys).all(|(segment, key)| matches!(segment, Segment::Key(own) if own == key))
    }

    /// The last map key in the path, passing over list items.
    pub fn last_key(&self) -> Option<&str> {
        self.0.iter().rev().find_map(|segment| match segment {
            Segment::Key(key) => Some(key.as_str()),
            _ => None,
        })
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |value, segment| segment.get(value))
    }

    /// Removes the value, and the maps on the way to it that are then empty.
    pub fn take(&self, root: &mut Value) -> Option<Value> {
        let (Segment::Key(key), above) = self.0.split_last()? else { return None };
        let above = Self(above.into());
        self.get(root)?;
        let map = above.entry(root)?.as_object_mut()?;
        let value = map.remove(key);
        if map.is_empty() {
            above.take(root);
        }
        value
    }

    /// The place itself, with missing maps on the way created. `None` if a list item is missing or a scalar is in the
    /// way.
    pub fn entry<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, segment| match segment {
            Segment::Key(key) => {
                if value.is_null() {
                    *value = Map::new().into();
                }
                Some(value.as_object_mut()?.entry(key).or_insert(Value::Null))
            }
            Segment::Index(index) => value.get_mut(index),
            Segment::Named(name) => value.as_array_mut()?.iter_mut().find(|item| item["name"] == *name),
        })
    }

    /// Whether a `fieldsV1` set covers this path of `object`.
    pub(super) fn is_in_field_set(&self, mut set: &Value, mut object: &Value) -> bool {
        for segment in &self.0 {
            let Some(members) = set.as_object() else { return false };
            // An empty set below the root stands for an atomic value, owned whole.
            if members.is_empty() {
                return true;
            }
            object = segment.get(object).unwrap_or(&Value::Null);
            let member = match segment {
                Segment::Key(key) => members.get(&format!("f:{key}")),
                _ => members.iter().find(|(name, _)| names_item(name, object)).map(|(_, member)| member),
            };
            let Some(member) = member else { return false };
            set = member;
        }
        true
    }
}

/// Whether an entry of a `fieldsV1` set, such as `k:{"name":"web"}`, stands for this item of a list.
fn names_item(member: &str, item: &Value) -> bool {
    match member.split_once(':').map(|(tag, json)| (tag, serde_json::from_str::<Value>(json))) {
        Some(("k", Ok(Value::Object(keys)))) => keys.iter().all(|(key, value)| item[key] == *value),
        Some(("v", Ok(value))) => value == *item,
        _ => false,
    }
}

impl Segment {
    fn get<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => value.get(key),
            Self::Index(index) => value.get(index),
            Self::Named(name) => items(value).iter().find(|item| item["name"] == *name),
        }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) if !plain(key) => write!(f, "[{}]", Value::from(key.as_str()))?,
                Segment::Key(key) if position == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Named(name) if name.contains(']') || name.starts_with('"') => {
                    write!(f, "[name={}]", Value::from(name.as_str()))?;
                }
                Segment::Named(name) => write!(f, "[name={name}]")?,
            }
        }
        Ok(())
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut rest = text;
        let mut segments = Vec::new();
        while !rest.is_empty() {
            let (segment, after) = next_segment(rest).ok_or_else(|| {
                format!(
                    r#"`{text}` is not a field path; write it like spec.ports[0].port, spec.containers[name=web].image or data["a.b"]"#
                )
            })?;
            segments.push(segment);
            rest = after;
        }
        Ok(Self(segments))
    }
}

/// The first segment of a written path, and the text after it.
fn next_segment(text: &str) -> Option<(Segment, &str)> {
    let Some(inner) = text.strip_prefix('[') else {
        let text = text.strip_prefix('.').unwrap_or(text);
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        return (!key.is_empty()).then(|| (Segment::Key(key.into()), rest));
    };
    if inner.starts_with('"') {
        return quoted(inner).map(|(key, rest)| (Segment::Key(key), rest));
    } else if let Some(name) = inner.strip_prefix("name=").filter(|name| name.starts_with('"')) {
        return quoted(name).map(|(name, rest)| (Segment::Named(name), rest));
    }
    let (item, rest) = inner.split_once(']')?;
    match item.strip_prefix("name=") {
        Some(name) => Some((Segment::Named(name.into()), rest)),
        None => Some((Segment::Index(item.parse().ok()?), rest)),
    }
}

/// A JSON string, and what follows the bracket after it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let word = strings.next()?.ok()?;
    Some((word, text[strings.byte_offset()..].strip_prefix(']')?))
}

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<FieldPath> for String {
    fn from(path: FieldPath) -> Self {
        path.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Object;

    #[test]
    fn paths_read_back_as_written_and_find_their_value() {
        let value = json!({"spec": {"containers": [{"name": "web", "ports": [80]}]}, "data": {"a.b]": 80}});
        for text in ["spec.containers[name=web].ports[0]", r#"data["a.b]"]"#] {
            let path: FieldPath = text.parse().unwrap();
            assert_eq!(path.to_string(), text);
            assert_eq!(path.get(&value), Some(&json!(80)));
        }
        for text in ["a..b", "a[x]", "a[0", r#"a["b]"#] {
            assert!(text.parse::<FieldPath>().is_err(), "{text}");
        }
    }

    #[test]
    fn managers_are_found_through_keyed_lists_and_atomic_values() {
        let object = Object::from(json!({
            "metadata": {"managedFields": [
                {"manager": "helm", "fieldsV1": {"f:webhooks": {r#"k:{"name":"a"}"#: {"f:rules": {}}}}},
                {"manager": "injector", "fieldsV1": {"f:webhooks": {r#"k:{"name":"a"}"#: {"f:caBundle": {}}}}},
            ]},
            "webhooks": [{"name": "a", "caBundle": "x", "rules": [{"scope": "*"}]}],
        }));
        let managers = |path: &str| object.managers_of(&path.parse().unwrap());
        assert_eq!(managers("webhooks[name=a].caBundle"), ["injector"]);
        assert_eq!(managers("webhooks[0].rules[0].scope"), ["helm"]);
        assert_eq!(managers("webhooks"), ["helm", "injector"]);
        assert!(managers("spec").is_empty());
    }
}
