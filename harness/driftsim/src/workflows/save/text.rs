//! A scenario as YAML that people can read and edit.

use driftsim_core::yaml;
use serde_json::{Map, Value};

/// The keys that come first, in this order. Other keys follow by the alphabet.
const ORDER: &str = "version description apiVersion kind metadata matrix releases from op path steps name release namespace chart \
    manifests sameAs valuesFiles values set check object";

/// The keys that hold the user's own data, where `null` and empty lists mean something.
const DATA: [&str; 6] = ["values", "valuesObject", "objects", "merge", "json", "argocdCm"];

/// The text of a scenario file.
pub(super) fn of(mut scenario: Value) -> String {
    tidy(&mut scenario);
    for step in scenario["steps"].as_array_mut().into_iter().flatten() {
        shorten(step);
    }
    block(scenario)
}

/// Any map as YAML, without the keys that say nothing.
pub(in crate::workflows) fn block(mut map: Value) -> String {
    tidy(&mut map);
    let mut text = String::new();
    write(&map, 0, &mut text);
    text.trim_start().into()
}

/// Removes the keys that say nothing. An empty map stays, because `automated: {}` has a meaning.
fn tidy(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|key, item| match item {
                Value::Null => false,
                Value::Array(list) => !list.is_empty(),
                Value::Bool(false) => {
                    !["continueOnFailure", "released", "serverSide", "nudge", "delete"].contains(&key.as_str())
                }
                _ => true,
            });
            map.iter_mut().filter(|(key, _)| !DATA.contains(&key.as_str())).for_each(|(_, item)| tidy(item));
        }
        Value::Array(list) => list.iter_mut().for_each(tidy),
        _ => {}
    }
}

/// Drops a step's name where it is the default, and writes a step without settings as one word.
fn shorten(step: &mut Value) {
    let Some((word, Value::Object(keys))) = step.as_object_mut().and_then(|map| map.iter_mut().next()) else { return };
    if ["install", "upgrade"].contains(&word.as_str()) && keys.get("name").is_some_and(|name| name == word) {
        keys.remove("name");
    }
    if keys.is_empty() {
        *step = word.as_str().into();
    }
}

/// Writes what follows a key's colon or a list's dash.
fn write(value: &Value, indent: usize, to: &mut String) {
    let pad = " ".repeat(indent);
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, item)) in ordered(map).into_iter().enumerate() {
                let after_dash = index == 0 && to.ends_with('-');
                *to += &if after_dash { " ".into() } else { format!("{}{pad}", if index == 0 { "\n" } else { "" }) };
                *to += &format!("{}:", scalar(key));
                write(item, indent + 2, to);
            }
        }
        Value::Array(list) if !list.is_empty() => {
            to.push('\n');
            for item in list {
                *to += &format!("{pad}-");
                write(item, indent + 2, to);
            }
        }
        Value::String(text) => *to += &format!(" {}\n", scalar(text)),
        other => *to += &format!(" {other}\n"),
    }
}

fn ordered(map: &Map<String, Value>) -> Vec<(&String, &Value)> {
    let mut entries: Vec<_> = map.iter().collect();
    entries.sort_by_key(|(key, _)| ORDER.split(' ').position(|first| first == *key).unwrap_or(usize::MAX));
    entries
}

/// A text as a YAML scalar, without quotes only if it reads back as itself. JSON's strings are YAML's too.
pub(in crate::workflows) fn scalar(text: &str) -> String {
    let tame = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " ./-_+=@#:,()".contains(c));
    let same = |read: Option<Value>| read.is_some_and(|read| read["key"] == text);
    if tame && yaml::parse("", &format!("key: {text}")).is_ok_and(same) {
        return text.into();
    }
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' => format!("\\u{:04x}", c as u32),
        _ => c.into(),
    };
    Value::from(text).to_string().chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_read_back_as_they_were() {
        let words =
            ["on", "n", "0644", "1.30", "", "a: b", "a #b", "a:", "null", ".inf", "x\ny\u{85}\u{1b}", "*a", "a "];
        let values =
            json!({"words": words, "gone": null, "none": [], "on": [[1, [2]], {"a": {}, "b": [false]}], "-": 1.5});
        let text = of(json!({"steps": [{"install": {"values": values, "set": [], "helm": null}}, {"uninstall": {}}]}));
        let read: Value = yaml::parse("", &text).unwrap().unwrap();
        assert_eq!(read, json!({"steps": [{"install": {"values": values}}, "uninstall"]}), "{text}");
    }
}
