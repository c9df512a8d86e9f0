//! A CRD's `spec` in a form in which the chart's and the server's compare equal.

use serde_json::{Map, Value, json};

use crate::object::{FieldPath, Object, Segment, views::CrdVersionView};

/// The keywords that the server keeps, apart from `x-kubernetes-*` and those that hold schemas.
const KEYWORDS: [&str; 23] = [
    "type",
    "format",
    "title",
    "description",
    "default",
    "example",
    "externalDocs",
    "enum",
    "required",
    "nullable",
    "pattern",
    "maximum",
    "minimum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "multipleOf",
    "maxLength",
    "minLength",
    "maxItems",
    "minItems",
    "uniqueItems",
    "maxProperties",
    "minProperties",
];
/// The keywords that only document a schema.
const PROSE: [&str; 4] = ["title", "description", "example", "externalDocs"];

/// A CRD's `spec` in canonical form. Without `prose`, descriptions are left out. A field is a list item with its name,
/// so that one that comes or goes is one difference, and no field's name is taken for a keyword.
pub(super) fn spec(crd: &Object, prose: bool) -> Value {
    let mut spec = crd.as_any().spec().clone();
    let Some(map) = spec.as_object_mut() else { return Value::Null };
    let versions = map.remove("versions");
    let kind = crd.as_crd().kind();
    for (keys, default) in [
        (&["names", "singular"][..], json!(kind.to_lowercase())),
        (&["names", "listKind"], json!(format!("{kind}List"))),
        (&["conversion", "strategy"], json!("None")),
        (&["conversion", "webhook", "clientConfig", "service", "port"], json!(443)),
    ] {
        if let Some(place) = FieldPath::of(keys).entry(&mut spec).filter(|place| place.is_null() || **place == "") {
            *place = default;
        }
    }
    if let Some(bundle) = spec.pointer_mut("/conversion/webhook/clientConfig/caBundle") {
        bundle.take();
    }
    drop_zeros(&mut spec);
    if let Some(Value::Array(versions)) = versions
        && let Some(map) = spec.as_object_mut()
    {
        map.insert("versions".into(), versions.into_iter().map(|entry| version(entry, prose)).collect());
    }
    spec
}

/// An entry of `versions` in canonical form.
fn version(mut version: Value, prose: bool) -> Value {
    let root = schema(CrdVersionView(&version).schema().0, prose);
    let Some(map) = version.as_object_mut() else { return Value::Null };
    map.remove("schema");
    let columns = map.get_mut("additionalPrinterColumns").and_then(Value::as_array_mut).into_iter().flatten();
    for column in columns.filter_map(Value::as_object_mut).filter(|_| !prose) {
        column.remove("description");
    }
    // An empty map switches this on, and a comparison takes an empty map for an absent one.
    if let Some(status) = version.pointer_mut("/subresources/status").filter(|status| status.is_object()) {
        *status = true.into();
    }
    drop_zeros(&mut version);
    if let Some(map) = version.as_object_mut() {
        map.insert("schema".into(), root);
    }
    version
}

/// A schema in canonical form.
fn schema(given: &Value, prose: bool) -> Value {
    let Some(given) = given.as_object() else { return given.clone() };
    let mut kept = Map::from_iter([("properties".to_string(), json!([]))]);
    for (keyword, value) in given {
        let value = match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.iter().map(|(name, field)| json!({"name": name, "schema": schema(field, prose)})).collect()
            }
            ("items" | "additionalProperties" | "not", _) => schema(value, prose),
            ("allOf" | "anyOf" | "oneOf", Value::Array(list)) => list.iter().map(|item| schema(item, prose)).collect(),
            ("default", _) => value.clone(),
            (word, _) if (!prose && PROSE.contains(&word)) || *value == false || *value == "" => continue,
            (word, _) if KEYWORDS.contains(&word) || word.starts_with("x-kubernetes-") => value.clone(),
            _ => continue,
        };
        kept.insert(keyword.clone(), value);
    }
    kept.into()
}

/// Removes every `false`, `0` and `""`, which the server leaves out.
fn drop_zeros(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, item| *item != false && *item != 0 && *item != "");
            map.values_mut().for_each(drop_zeros);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_zeros),
        _ => {}
    }
}

/// Whether a value in a canonical spec is a whole version or a whole field.
pub(super) fn is_named_item(value: &Value) -> bool {
    value.get("name").is_some_and(Value::is_string)
}

/// A path into a canonical spec in words, such as `version v2`, `spec.size in v1` or `the maximum of spec.size in v1`.
pub(super) fn describe(path: &FieldPath) -> String {
    let [Segment::Key(_), Segment::Named(version), rest @ ..] = &path.0[..] else {
        return format!("spec.{}", FieldPath(path.0.iter().take(2).cloned().collect()));
    };
    let mut rest = match rest {
        [] => return format!("version {version}"),
        [Segment::Key(key), rest @ ..] if key == "schema" => rest,
        _ => return format!("{} of {version}", FieldPath(rest.to_vec())),
    };
    let mut field = String::new();
    loop {
        match rest {
            [Segment::Key(_), Segment::Named(name), after @ ..] => {
                field = if field.is_empty() { name.clone() } else { format!("{field}.{name}") };
                rest = after.get(1..).unwrap_or_default();
            }
            [Segment::Key(key), after @ ..] if key == "items" || key == "additionalProperties" => {
                field.push_str("[*]");
                rest = after;
            }
            [Segment::Key(keyword), ..] if field.is_empty() => return format!("`{keyword}` of {version}"),
            [Segment::Key(keyword), ..] => return format!("`{keyword}` of {field} in {version}"),
            _ => return format!("{field} in {version}"),
        }
    }
}
