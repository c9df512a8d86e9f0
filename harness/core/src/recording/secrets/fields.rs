//! What each field of an object is for. Checks follow names and selectors, so those cannot be hidden as freely as text.

use std::{borrow::Cow, collections::BTreeSet};

use serde_json::{Map, Value};

use crate::{
    credential_names::{names_a_credential, refers_to_a_key},
    object::{FieldPath, Segment, text},
};

/// What a field's value is used for, which decides how freely it can be hidden.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Usage {
    /// An object's name, a reference or an image.
    Name,
    /// A label, or a part of a selector.
    Label,
    /// Any other field that Kubernetes or an engine gives a meaning to.
    Setting,
    /// What only the chart's programs read: data, variables, arguments, annotations and custom resources.
    Text,
}

/// The kind of map or object that a field lies within.
#[derive(Clone, Copy, PartialEq)]
enum FieldContext {
    BuiltIn,
    Custom,
    /// The top of a ConfigMap or Secret.
    Store,
    Data,
    Annotations,
    Labels,
    /// The server's own identifiers, and schemas.
    Bookkeeping,
}

/// What is known of a field from the way that leads to it.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    /// The word that says what the value is: its key, its variable's name, or the flag before it.
    pub key: &'a str,
    pub usage: Usage,
    scope: FieldContext,
}

/// What a map's other entries say of one of its values.
pub(super) struct Siblings {
    /// The `name` or `key` of a map that is a pair, such as an environment variable, or a reference to a key.
    name: Option<String>,
    refers_to_a_key: bool,
}

impl Siblings {
    pub fn of(map: &Map<String, Value>) -> Self {
        Self { name: pair_name(map).map(String::from), refers_to_a_key: refers_to_a_key(map) }
    }

    /// The field under `key` of the map that these siblings are in.
    pub fn field<'a>(&'a self, map: Field<'a>, key: &'a str) -> Field<'a> {
        map.below(key, self.name.as_deref(), self.refers_to_a_key)
    }
}

/// The `name` or `key` of a map that is a pair, such as an environment variable.
fn pair_name(map: &Map<String, Value>) -> Option<&str> {
    map.get("name").or(map.get("key"))?.as_str()
}

/// The flag that the list's next item is the value of.
pub(super) fn flag(item: &Value) -> Option<&str> {
    item.as_str().filter(|word| word.starts_with('-') && !word.contains(['=', ' ']) && names_a_credential(word))
}

impl<'a> Field<'a> {
    /// The top of a chart's values, or of anything else that has no schema.
    pub const DATA: Self = Self { key: "", usage: Usage::Text, scope: FieldContext::Data };

    /// The top of a Kubernetes object.
    pub fn top(object: &Value) -> Self {
        let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
        let scope = match text(&object["kind"]) {
            "ConfigMap" | "Secret" if group.is_empty() => FieldContext::Store,
            _ if !group.contains('.') || group.ends_with(".k8s.io") => FieldContext::BuiltIn,
            _ => FieldContext::Custom,
        };
        Self { key: "", usage: Usage::Setting, scope }
    }

    pub fn is_bookkeeping(self) -> bool {
        self.scope == FieldContext::Bookkeeping
    }

    /// Whether a credential may stand in this field. A setting whose key ends in `secret` only names one.
    pub fn may_hold_credential(self) -> bool {
        let is_setting = self.usage == Usage::Setting && !self.is_bookkeeping();
        self.usage == Usage::Text || (is_setting && !self.key.ends_with("ecret"))
    }

    /// The field of an item of this list. `flag` is the item before it, if that is a credential's flag.
    pub fn item(self, flag: Option<&'a str>) -> Self {
        Self { key: flag.unwrap_or(self.key), ..self }
    }

    /// The field under `key` of this map. `pair` is the map's [`pair_name`].
    fn below(self, key: &'a str, pair: Option<&'a str>, refers_to_a_key: bool) -> Self {
        if refers_to_a_key && key == "secretKey" && !self.is_bookkeeping() {
            return Self { key: "key", usage: Usage::Name, ..self };
        }
        let is_custom = self.scope == FieldContext::Custom;
        let (usage, scope) = match (self.scope, key) {
            (FieldContext::Data | FieldContext::Labels | FieldContext::Bookkeeping, _) => (self.usage, self.scope),
            (FieldContext::Annotations, _) if is_directive(key) => (Usage::Setting, FieldContext::Data),
            (FieldContext::Annotations, _) | (FieldContext::Store, "data" | "stringData" | "binaryData") => {
                (Usage::Text, FieldContext::Data)
            }
            (_, "uid" | "resourceVersion" | "managedFields" | "openAPIV3Schema") if !is_custom => {
                (Usage::Setting, FieldContext::Bookkeeping)
            }
            (_, "metadata" | "conditions") => (Usage::Setting, FieldContext::BuiltIn),
            (_, "annotations") => (Usage::Text, FieldContext::Annotations),
            (_, "labels" | "matchLabels" | "matchExpressions" | "selector" | "nodeSelector") => {
                (Usage::Label, FieldContext::Labels)
            }
            (_, "name" | "namespace" | "kind" | "apiVersion" | "image" | "secretName") => (Usage::Name, self.scope),
            (_, "key") if !is_custom || self.key.ends_with("Ref") => (Usage::Name, self.scope),
            _ if !is_custom && key.ends_with("Name") => (Usage::Name, self.scope),
            (_, "port" | "targetPort" | "replicas") => (Usage::Setting, self.scope),
            (FieldContext::Custom, _) | (_, "value" | "args" | "command" | "message") => (Usage::Text, self.scope),
            _ => (Usage::Setting, self.scope),
        };
        let key = match key {
            "value" => pair.unwrap_or(self.key),
            "values" if scope == FieldContext::Labels => pair.unwrap_or(key),
            _ => key,
        };
        Self { key, usage, scope }
    }
}

/// Whether an annotation tells an engine or a controller what to do, or names a Secret for it.
fn is_directive(key: &str) -> bool {
    let Some((domain, name)) = key.split_once('/') else { return false };
    let tools = ["helm.sh", "argoproj.io", "fluxcd.io", "cert-manager.io", "deployment.kubernetes.io"];
    name.ends_with("-secret") || tools.iter().any(|tool| domain.ends_with(tool))
}

/// The text of a string or a number.
pub(super) fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.into()),
        Value::Number(number) => Some(number.to_string().into()),
        _ => None,
    }
}

/// Visits every string and number in `value`, but for bookkeeping.
pub(super) fn visit<'a>(value: &'a Value, top: Field<'a>, each: &mut dyn FnMut(&FieldPath, Field<'a>, &str)) {
    walk(value, top, &mut FieldPath::default(), each);
}

fn walk<'a>(
    value: &'a Value,
    field: Field<'a>,
    path: &mut FieldPath,
    each: &mut dyn FnMut(&FieldPath, Field<'a>, &str),
) {
    let mut descend = |segment, item, field| {
        path.0.push(segment);
        walk(item, field, path, each);
        path.0.pop();
    };
    match value {
        _ if field.is_bookkeeping() => {}
        Value::Object(map) => map.iter().for_each(|(key, item)| {
            descend(Segment::Key(key.clone()), item, field.below(key, pair_name(map), refers_to_a_key(map)))
        }),
        Value::Array(list) => {
            // As `diff` does, so that the paths of unstable fields are these.
            let names: BTreeSet<_> = list.iter().filter_map(|item| item["name"].as_str()).collect();
            for (index, item) in list.iter().enumerate() {
                let named = item["name"].as_str().filter(|_| names.len() == list.len());
                let segment = named.map_or(Segment::Index(index), |name| Segment::Named(name.into()));
                descend(segment, item, field.item(list[..index].last().and_then(flag)));
            }
        }
        _ => {
            if let Some(text) = scalar(value) {
                each(path, field, &text);
            }
        }
    }
}
