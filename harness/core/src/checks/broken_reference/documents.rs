//! JSON and YAML in a ConfigMap that parsed before a step, and no longer does.

use serde::de::IgnoredAny;

use crate::{
    checks::{CheckId, Finding, Severity, Topic, shared::template_of},
    history::{History, Step},
    object::{FieldPath, text},
    yaml,
};

/// One finding for each such entry.
pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (key, now) in step.after.iter().filter(|(key, _)| key.is("", "ConfigMap") && step.attempted().contains_key(key))
    {
        let Some(old) = step.before.get(key) else { continue };
        for (name, content) in now["data"].as_object().into_iter().flatten() {
            let earlier = old["data"][name].as_str().filter(|earlier| content != earlier);
            let Some((format, error)) = earlier.and_then(|earlier| new_error(name, earlier, text(content))) else {
                continue;
            };
            let field = FieldPath::of(&["data", name]);
            let remedy = "Mend the text at the place that the message names.";
            let headline = "A file in a ConfigMap no longer parses";
            let finding = Finding::new(CheckId::BrokenReference, Severity::Warning, step, key, headline)
                .evidence(format!("`{name}` in {key} was valid {format} before step {}, and is not now.", step.name))
                .output(error)
                .for_author(remedy)
                .for_deployer(remedy)
                .template(template_of(history, step, now))
                .faults([(key, name)]);
            findings.push(finding.field(&field).about(Topic::Field(field)));
        }
    }
    findings
}

/// The format that an entry had, and why its new text is not in that format.
fn new_error(name: &str, old: &str, new: &str) -> Option<(&'static str, String)> {
    let json_error = |text: &str| serde_json::from_str::<IgnoredAny>(text).err().map(|error| error.to_string());
    let yaml_error = |text: &str| yaml::documents(name, text).err().map(|error| error.to_string());
    let is_braced = |text: &str| text.trim_start().starts_with('{');
    // The program may fill in a template before it parses the file.
    let brings_a_template = ["{{", "{%", "${"].iter().any(|mark| new.contains(mark) && !old.contains(mark));
    if brings_a_template || new.trim().is_empty() {
        None
    } else if name.ends_with(".yaml") || name.ends_with(".yml") {
        yaml_error(new).filter(|_| yaml_error(old).is_none()).map(|error| ("YAML", error))
    } else if name.ends_with(".json") || (is_braced(old) && is_braced(new)) {
        json_error(new).filter(|_| json_error(old).is_none()).map(|error| ("JSON", error))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_parsed_and_is_still_meant_to_is_reported() {
        for (name, old, new, expected) in [
            ("a.json", r#"{"a": 1}"#, r#"{"a": 1,}"#, Some("JSON")),
            ("settings", r#"{"a": 1}"#, r#"{"a" 1}"#, Some("JSON")),
            ("a.yml", "a: [1]", "a: [1", Some("YAML")),
            ("a.json", r#"{"a": 1}"#, r#"{"a": 2}"#, None),
            ("a.json", "// A remark.\n{}", "// Another.\n{}", None),
            ("a.json", r#"{"a": 1}"#, r#"{"a": ${PORT}}"#, None),
            ("port", "80", "http", None),
        ] {
            assert_eq!(new_error(name, old, new).map(|(format, _)| format), expected, "{new}");
        }
    }
}
