//! A file format's reference page, from its JSON Schema.

use driftsim_core::object::{items, text};
use serde_json::Value;

/// The page for `schema`, with a section for each type in the order of first mention. `root` names the section of the
/// file's own keys.
pub fn page(opening: &str, root: &str, schema: &Value) -> String {
    let mut page = String::from(opening);
    let mut queue = vec![(root, schema)];
    let mut done = 0;
    while let Some(&(name, section)) = queue.get(done) {
        page += &format!("\n## {name}\n\n");
        if let Some(description) = section["description"].as_str() {
            page += &format!("{description}\n\n");
        }
        page += "| Key | Value | Meaning |\n|---|---|---|\n";
        for (key, property, required) in properties(section) {
            let form = form(&property, schema, &mut queue);
            let meaning = text(&property["description"]).replace('\n', " ").replace('|', "\\|");
            page += &format!("| `{key}`{} | {form} | {meaning} |\n", if required { " (required)" } else { "" });
        }
        done += 1;
    }
    page
}

/// A map's keys, or for a choice of one-key maps each choice's key. Each comes with its schema and with whether it is
/// required.
fn properties(section: &Value) -> Vec<(&str, Value, bool)> {
    let mut found = Vec::new();
    for (key, property) in section["properties"].as_object().into_iter().flatten() {
        found.push((key.as_str(), property.clone(), items(&section["required"]).contains(&key.as_str().into())));
    }
    for choice in items(&section["oneOf"]) {
        for (key, mut property, _) in properties(choice) {
            property["description"] = choice["description"].clone();
            found.push((key, property, false));
        }
    }
    found
}

/// Describes a value in a few words, and queues the sections that it links to.
fn form<'a>(property: &Value, schema: &'a Value, queue: &mut Vec<(&'a str, &'a Value)>) -> String {
    if property["$ref"] == "#" {
        return format!("[{0}](#{1})", queue[0].0, queue[0].0.to_lowercase());
    }
    let target = property["$ref"].as_str().and_then(|path| path.rsplit('/').next());
    if let Some((name, section)) = target.and_then(|name| schema["definitions"].as_object()?.get_key_value(name)) {
        if properties(section).is_empty() {
            return form(section, schema, queue);
        }
        if queue.iter().all(|(queued, _)| queued != name) {
            queue.push((name, section));
        }
        return format!("[{name}](#{})", name.to_lowercase());
    }
    let words = items(&property["enum"]).iter().chain(property.get("const")).filter_map(Value::as_str);
    let mut forms: Vec<String> = words.map(|word| format!("`{word}`")).collect();
    for choice in ["anyOf", "oneOf", "allOf"].iter().flat_map(|key| items(&property[key])) {
        forms.push(form(choice, schema, queue));
    }
    if forms.is_empty() {
        for kind in items(&property["type"]).iter().chain([&property["type"]]).filter_map(Value::as_str) {
            forms.push(match (kind, &property["items"], &property["additionalProperties"]) {
                ("array", item @ Value::Object(_), _) => match form(item, schema, queue) {
                    item if item.contains(" or ") => "a list of these".into(),
                    item => format!("list of {item}"),
                },
                ("object", _, item @ Value::Object(_)) => format!("map of {}", form(item, schema, queue)),
                ("array", ..) => "list".into(),
                ("object", ..) => "map".into(),
                (kind, ..) => kind.into(),
            });
        }
    }
    if forms.is_empty() {
        return "any".into();
    }
    forms.retain(|form| form != "null" && !form.is_empty());
    forms.join(" or ")
}
