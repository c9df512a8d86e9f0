//! Renders a ResourceSet's templates with Helm. Both run Go's templates with Sprig's functions, and differ in their
//! delimiters, in how the inputs are reached, and in `slugify`.

use std::{collections::BTreeSet, path::Path, sync::LazyLock};

use anyhow::Result;
use driftsim_core::{
    object::{Object, items, text},
    values::Values,
    yaml,
};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::helm::Helm;

/// The start of a chart's one template. It renders each text with each input, into a ConfigMap.
const FRAME: &str = r#"
{{- define "slugify" }}{{ regexReplaceAll "[^a-z0-9_]+" (lower .) "-" | trimAll "-_" | trunc 63 | trimAll "-_" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: rendered}
data:
{{- range $input, $inputs := .Values.inputs }}{{ range $text := until (int $.Values.texts) }}
  "{{ $input }}/{{ $text }}": {{ include (print "text-" $text) $inputs | toJson }}
{{- end }}{{ end }}
"#;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<<(.*?)>>|\{\{"));
static INPUTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|[\s(|])inputs\b(?:\.(\w+))?"));
static SLUGIFY: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bslugify\b"));

/// The templates in some parts of a ResourceSet, each of which may have `resources` and a `resourcesTemplate`.
fn templates_of<'a>(parts: &[&'a Value]) -> Vec<&'a str> {
    let mut texts = BTreeSet::new();
    for part in parts {
        templates_in(&part["resources"], &mut texts);
        templates_in(&part["resourcesTemplate"], &mut texts);
    }
    Vec::from_iter(texts)
}

/// A key that the templates ask for and an input lacks. The operator fails on that, where Helm would put nothing.
pub(super) fn lacking_key<'a>(parts: &[&'a Value], inputs: &[Value]) -> Option<&'a str> {
    let actions = templates_of(parts).into_iter().flat_map(|text| ACTION.captures_iter(text));
    let uses = actions.filter_map(|action| action.get(1)).flat_map(|action| INPUTS.captures_iter(action.as_str()));
    let mut keys = uses.filter_map(|found| found.get(2)).map(|key| key.as_str());
    keys.find(|key| inputs.iter().any(|input| input.get(key).is_none()))
}

/// Renders the parts with each input. `dir` is an empty folder.
pub(super) fn render(
    parts: &[&Value],
    inputs: &[Value],
    helm: &Helm,
    dir: &Path,
) -> Result<Result<Vec<Object>, String>> {
    let texts = templates_of(parts);
    let define = |(index, text): (usize, &&str)| {
        format!("{{{{- define \"text-{index}\" }}}}{{{{ $inputs := . }}}}{}{{{{ end }}}}\n", for_helm(text))
    };
    std::fs::create_dir(dir.join("templates"))?;
    std::fs::write(dir.join("Chart.yaml"), "{apiVersion: v2, name: set, version: 1.0.0}")?;
    std::fs::write(dir.join("templates/_texts.tpl"), String::from_iter(texts.iter().enumerate().map(define)))?;
    std::fs::write(dir.join("templates/set.yaml"), FRAME)?;
    let values = Values::from(json!({"inputs": inputs, "texts": texts.len()}));
    Ok(helm.template("set", "default", dir, &values, &[])?.and_then(|output| {
        let table = parse(&output)?.pop().unwrap_or_default();
        let rendering = |input: usize, template: &str| match texts.binary_search(&template) {
            Ok(index) => text(&table["data"][format!("{input}/{index}")]).to_string(),
            Err(_) => template.into(),
        };
        let mut objects = Vec::new();
        for part in parts {
            for resource in items(&part["resources"]) {
                for input in 0..inputs.len() {
                    objects.push(filled_in(resource, &|template| rendering(input, template))?);
                }
            }
            for input in 0..inputs.len() {
                objects.extend(parse(&rendering(input, text(&part["resourcesTemplate"])))?);
            }
        }
        Ok(objects.into_iter().map(Object::from).collect())
    }))
}

fn parse(stream: &str) -> Result<Vec<Value>, String> {
    let documents = yaml::documents("its rendering", stream).map_err(|error| error.to_string())?;
    Ok(documents.into_iter().map(|document| document.value).collect())
}

/// Gathers the texts and keys at or below `value` that hold an action.
fn templates_in<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(words) if words.contains("<<") => drop(found.insert(words)),
        Value::Array(list) => list.iter().for_each(|item| templates_in(item, found)),
        Value::Object(map) => {
            found.extend(map.keys().map(String::as_str).filter(|key| key.contains("<<")));
            map.values().for_each(|item| templates_in(item, found));
        }
        _ => {}
    }
}

/// One of the operator's templates as Helm must be given it.
fn for_helm(template: &str) -> String {
    let convert = |found: &Captures| match found.get(1) {
        Some(action) => {
            let action = INPUTS.replace_all(action.as_str(), |own: &Captures| own[0].replacen("inputs", "$inputs", 1));
            format!("{{{{{}}}}}", SLUGIFY.replace_all(&action, r#"include "slugify""#))
        }
        None => r#"{{ "{{" }}"#.into(),
    };
    ACTION.replace_all(template, convert).into()
}

/// A resource with each template's rendering in its place. The operator renders a resource as YAML text, so a template
/// that YAML writes without quotes may come to a number, a list or a map.
fn filled_in(value: &Value, rendering: &dyn Fn(&str) -> String) -> Result<Value, String> {
    Ok(match value {
        Value::String(template) if template.contains("<<") => {
            let is_quoted = template.starts_with(|first: char| "{[*&!|>'\"%@`#".contains(first))
                || ["\n", ": ", " #"].iter().any(|mark| template.contains(mark));
            match is_quoted {
                true => rendering(template).into(),
                false => parse(&format!("key: {}", rendering(template)))?.pop().unwrap_or_default()["key"].take(),
            }
        }
        Value::Array(list) => list.iter().map(|item| filled_in(item, rendering)).collect::<Result<_, _>>()?,
        Value::Object(map) => {
            let entries = map.iter().map(|(key, item)| Ok((rendering(key), filled_in(item, rendering)?)));
            entries.collect::<Result<_, String>>()?
        }
        other => other.clone(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_operators_actions_are_actions_for_helm() {
        assert_eq!(
            for_helm("<<- inputs.app | slugify >> {{ .own }} << get inputs \"inputs\" >>"),
            r#"{{- $inputs.app | include "slugify" }} {{ "{{" }} .own }} {{ get $inputs "inputs" }}"#
        );
    }

    #[test]
    fn a_template_without_quotes_takes_the_type_of_its_rendering() {
        let resource = json!({"replicas": "<< inputs.n >>", "note": "n: << inputs.n >>", "plain": "2"});
        let filled = filled_in(&resource, &|template| template.replace("<< inputs.n >>", "2")).unwrap();
        assert_eq!(filled, json!({"replicas": 2, "note": "n: 2", "plain": "2"}));
    }
}
