//! The ways in which one OpenAPI schema accepts or keeps less than another.

use serde_json::Value;

use crate::{
    checks::shared::{list, show},
    object::{items, text},
};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";

/// Each as a clause, such as `spec.size is now required`.
pub(super) fn narrowings(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    walk("", old, new, &mut found);
    found
}

fn walk(path: &str, old: &Value, new: &Value, found: &mut Vec<String>) {
    if old == new {
        return;
    }
    let child = |name: &str| if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
    let subject = if path.is_empty() { "the object" } else { path };
    if let Some(change) = retyped(old, new) {
        return found.push(format!("{subject} {change}"));
    }
    for name in items(&new["required"]).iter().filter(|name| !items(&old["required"]).contains(name)).map(text) {
        if new["properties"][name]["default"].is_null() {
            found.push(format!("{} is now required", child(name)));
        }
    }
    let own = [allowed_values(old, new), bounds(old, new), rules(old, new), handling(old, new)];
    found.extend(own.concat().iter().map(|change| format!("{subject} {change}")));
    for (name, field) in old["properties"].as_object().into_iter().flatten() {
        match new["properties"].get(name).or(new.get("additionalProperties").filter(|rest| rest.is_object())) {
            Some(successor) => walk(&child(name), field, successor, found),
            // The server keeps an object's own header whether the schema lists it or not.
            None if path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) => {}
            None if keeps_any(new) => {}
            None => found.push(format!("{} is removed", child(name))),
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if old[keyword].is_object() && new[keyword].is_object() {
            walk(&format!("{path}[*]"), &old[keyword], &new[keyword], found);
        }
    }
}

fn keeps_any(schema: &Value) -> bool {
    schema[KEEPS_UNKNOWN] == true
        || schema["additionalProperties"] == true
        || schema["additionalProperties"].is_object()
}

fn retyped(old: &Value, new: &Value) -> Option<String> {
    fn name(schema: &Value) -> &str {
        if schema[INT_OR_STRING] == true { "integer or string" } else { schema["type"].as_str().unwrap_or("any") }
    }
    match (name(old), name(new)) {
        (_, "any") | ("integer", "number") | ("integer" | "string", "integer or string") => None,
        (old, new) => (old != new).then(|| format!("changes its type from {old} to {new}")),
    }
}

fn allowed_values(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    let before = items(&old["enum"]);
    let now = items(&new["enum"]);
    let dropped = list(before.iter().filter(|value| !now.contains(value)));
    match (before.is_empty(), now.is_empty()) {
        (true, false) => found.push(format!("now allows only {}", list(now))),
        (false, false) if !dropped.is_empty() => found.push(format!("no longer allows {dropped}")),
        _ => {}
    }
    if old["nullable"] == true && new["nullable"] != true {
        found.push("may no longer be null".into());
    }
    let longer_number = matches!(text(&new["format"]), "int64" | "double");
    for keyword in ["pattern", "format", "multipleOf"] {
        if !new[keyword].is_null() && new[keyword] != old[keyword] && !(keyword == "format" && longer_number) {
            found.push(format!("must now fit the {keyword} {}", show(Some(&new[keyword]))));
        }
    }
    found
}

fn bounds(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for measure in ["imum", "Length", "Items", "Properties"] {
        let least = if measure == "imum" { f64::NEG_INFINITY } else { 0.0 };
        for (side, open, sign) in [("max", f64::INFINITY, 1.0), ("min", least, -1.0)] {
            let keyword = format!("{side}{measure}");
            let [before, now] = [old, new].map(|schema| schema[&keyword].as_f64().unwrap_or(open) * sign);
            let exclusive = if side == "max" { "exclusiveMaximum" } else { "exclusiveMinimum" };
            if now < before {
                let was = old.get(&keyword).map(|bound| format!(" instead of {bound}")).unwrap_or_default();
                found.push(format!("now has {keyword} {}{was}", new[&keyword]));
            } else if measure == "imum" && now == before && new[exclusive] == true && old[exclusive] != true {
                found.push(format!("now excludes its {keyword} {}", new[&keyword]));
            }
        }
    }
    found
}

fn rules(old: &Value, new: &Value) -> Vec<String> {
    let squeezed = |rule: &Value| text(&rule["rule"]).split_whitespace().collect::<String>();
    let known: Vec<String> = items(&old["x-kubernetes-validations"]).iter().map(squeezed).collect();
    let mut found: Vec<String> = (items(&new["x-kubernetes-validations"]).iter())
        .filter(|rule| !known.contains(&squeezed(rule)))
        .map(|rule| format!("has the new rule {}", show(Some(&rule["rule"]))))
        .collect();
    let more_choices = |keyword| {
        keyword == "anyOf"
            && (new[INT_OR_STRING] == true
                || (old[keyword].is_array()
                    && items(&old[keyword]).iter().all(|one| items(&new[keyword]).contains(one))))
    };
    for keyword in ["allOf", "anyOf", "oneOf", "not"] {
        if !new[keyword].is_null() && new[keyword] != old[keyword] && !more_choices(keyword) {
            found.push(format!("has a new {keyword} constraint"));
        }
    }
    found
}

/// What the server fills in, prunes and merges.
fn handling(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    match (&old["default"], &new["default"]) {
        (before, now) if before == now => {}
        (Value::Null, now) => found.push(format!("now defaults to {}", show(Some(now)))),
        (before, Value::Null) => found.push(format!("no longer defaults to {}", show(Some(before)))),
        (before, now) => found.push(format!("defaults to {} instead of {}", show(Some(now)), show(Some(before)))),
    }
    if keeps_any(old) && !keeps_any(new) {
        found.push("no longer keeps unknown fields".into());
    }
    for (what, default) in [("list", "atomic"), ("map", "granular")] {
        let keyword = format!("x-kubernetes-{what}-type");
        let [before, now] = [old, new].map(|schema| schema[&keyword].as_str().unwrap_or(default));
        if before != now {
            found.push(format!("changes its {what} type from {before} to {now}"));
        }
    }
    let [before, now] = [old, new].map(|schema| items(&schema["x-kubernetes-list-map-keys"]));
    if before != now && !before.is_empty() && !now.is_empty() {
        found.push(format!("is now keyed by {}", list(now)));
    }
    found
}
