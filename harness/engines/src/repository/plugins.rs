//! Argo CD's plugins that the repository defines as a plain `kustomize build`, which needs no plugin.

use std::path::Path;

use driftsim_core::{
    object::{items, text},
    yaml,
};
use driftsim_host::sources::{Tree, is_manifest};
use serde_json::Value;

/// The arguments of `kustomize build` that Argo CD's own Kustomize is given too.
const PLAIN_ARGUMENTS: [&str; 5] =
    [".", "--enable-helm", "--load-restrictor", "LoadRestrictionsNone", "--load-restrictor=LoadRestrictionsNone"];

/// Whether the repository defines the plugin, and every definition only builds a kustomization.
///
/// The files are searched, because the unit that delivers the definition may itself use the plugin.
pub(super) fn only_runs_kustomize(tree: &Tree, name: &str) -> bool {
    let mut verdicts = Vec::new();
    for file in tree.files_under(Path::new("")).filter(|file| is_manifest(file)) {
        judge_in_text(&tree.text(file).unwrap_or_default(), name, &mut verdicts);
    }
    !verdicts.is_empty() && verdicts.into_iter().all(|is_plain| is_plain)
}

/// Adds a verdict for each definition of the plugin in a YAML text.
fn judge_in_text(content: &str, name: &str, verdicts: &mut Vec<bool>) {
    if content.contains("generate") && content.contains(name) {
        for document in yaml::documents("", content).unwrap_or_default() {
            // A text that is no YAML reads as itself.
            if !document.value.is_string() {
                judge(&document.value, name, verdicts);
            }
        }
    }
}

/// Adds a verdict for each definition at or below `value`: a ConfigManagementPlugin, an entry among the values of Argo CD's
/// chart, or one in the list that `argocd-cm` had.
fn judge(value: &Value, name: &str, verdicts: &mut Vec<bool>) {
    let as_object = (value["metadata"]["name"] == name).then(|| &value["spec"]);
    let as_item = (value["name"] == name).then_some(value);
    let definitions = as_object.into_iter().chain(as_item).chain(value.get(name));
    verdicts.extend(definitions.filter(|definition| definition["generate"].is_object()).map(is_plain));
    match value {
        Value::Object(map) => map.values().for_each(|item| judge(item, name, verdicts)),
        Value::Array(list) => list.iter().for_each(|item| judge(item, name, verdicts)),
        Value::String(inner) => judge_in_text(inner, name, verdicts),
        _ => {}
    }
}

/// Whether a plugin runs `kustomize build` and nothing else.
fn is_plain(definition: &Value) -> bool {
    let generate = &definition["generate"];
    let command = Vec::from_iter(items(&generate["command"]).iter().chain(items(&generate["args"])).map(text));
    let words = match command[..] {
        ["sh" | "bash" | "/bin/sh" | "/bin/bash", "-c", script] => script.trim().split(' ').collect(),
        _ => command,
    };
    let ["kustomize", "build", arguments @ ..] = &words[..] else { return false };
    definition["init"].is_null() && arguments.iter().all(|argument| PLAIN_ARGUMENTS.contains(argument))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_is_plain_only_if_it_does_nothing_but_build() {
        let among_values = |rest: &str| format!("configs: {{cmp: {{plugins: {{inflate: {{{rest}}}}}}}}}");
        let script = |line: &str| among_values(&format!("generate: {{command: [sh, -c], args: ['{line}']}}"));
        let in_a_map =
            "data:\n  a.yaml: |\n    metadata: {name: inflate}\n    spec: {generate: {command: [kustomize, build]}}";
        for (content, expected) in [
            (script("kustomize build --enable-helm"), vec![true]),
            (in_a_map.into(), vec![true]),
            (script("kustomize build . | envsubst"), vec![false]),
            (script("kustomize build --enable-exec"), vec![false]),
            (among_values("init: {command: [make]}, generate: {command: [kustomize, build]}"), vec![false]),
            ("To generate it, inflate it.".into(), vec![]),
        ] {
            let mut verdicts = Vec::new();
            judge_in_text(&content, "inflate", &mut verdicts);
            assert_eq!(verdicts, expected, "{content}");
        }
    }
}
