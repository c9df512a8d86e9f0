//! Secrets of the user's that a chart reads with `lookup`, and without which it does not render.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use anyhow::Result;
use driftsim_cluster::Cluster;
use driftsim_core::{
    names_a_credential,
    object::{FieldPath, ObjectKey},
    values::{self, ChartKeys},
};
use driftsim_engines::helm::{Renderer, Template};
use regex::Regex;
use serde_json::Value;

/// The name of a Secret.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?$").expect("the pattern is valid"));
/// A word that a template quotes, or takes from some `.data`.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""([A-Za-z0-9][A-Za-z0-9._-]*)"|\.data\.([A-Za-z0-9_]+)"#).expect("the pattern is valid")
});

/// What the key of a Secret usually has in its name.
const KEY_PARTS: [&str; 9] = ["pass", "secret", "token", "key", "cookie", "user", "crt", "cert", "url"];

/// Makes up the Secrets that the user's values name and the cluster lacks, until `template` renders. It passes over those
/// that are `coming`. Returns whether it made any.
pub(super) fn stand_in(
    cluster: &Cluster,
    renderer: &Renderer,
    template: &Template,
    coming: &BTreeSet<ObjectKey>,
) -> Result<bool> {
    let key_of = |name: &str| ObjectKey::new("", "Secret", Some(&template.namespace), name);
    let mut missing = Vec::from_iter(named_secrets(template.values.tree()).into_iter().map(key_of));
    missing.retain(|key| !coming.contains(key) && cluster.mirror().get(key).is_none());
    if missing.is_empty() || !template.lookups || !template.questions()?.looks_up {
        return Ok(false);
    }
    let files = template.chart.texts()?;
    let mut has_made = false;
    while !missing.is_empty() {
        let Err(error) = renderer.text(template)? else { break };
        let (named, others): (Vec<_>, Vec<_>) = missing.into_iter().partition(|secret| error.contains(&secret.name));
        let (wanted, rest) = if named.is_empty() { (others, Vec::new()) } else { (named, others) };
        let keys = likely_keys(files, template.values.tree());
        for secret in wanted {
            has_made |= cluster.make_up_secret(&secret, &keys)?;
        }
        missing = rest;
    }
    Ok(has_made)
}

/// The texts in `values` that are no credential, each with its path in lower case.
fn plain_texts(values: &Value) -> impl Iterator<Item = (String, &str)> {
    let is_credential = |path: &FieldPath| path.last_key().is_some_and(names_a_credential);
    let texts = values::nodes(values).into_iter().filter(move |(path, _)| !is_credential(path));
    texts.filter_map(|(path, value)| Some((path.to_string().to_lowercase(), value.as_str()?)))
}

/// The names of Secrets in the user's values, as under `existingSecret` or `secretRef.name`.
fn named_secrets(values: &Value) -> BTreeSet<&str> {
    let is_name = |path: &str| {
        let last = path.rsplit('.').next().unwrap_or_default();
        last.ends_with("name") && !last.ends_with("username") || last.starts_with("existing") && last.contains("secret")
    };
    let names =
        plain_texts(values).filter(|(path, text)| path.contains("secret") && is_name(path) && NAME.is_match(text));
    names.map(|(_, name)| name).collect()
}

/// Every key that a chart with these `files` may expect in a Secret. Only the user knows the real ones.
fn likely_keys(files: &BTreeMap<String, String>, given: &Value) -> BTreeSet<String> {
    let mut all = ChartKeys::of(files).defaults();
    values::merge(&mut all, given);
    let is_key = |text: &str| WORD.find(&format!("\"{text}\"")).is_some_and(|word| word.len() == text.len() + 2);
    let has_key_part = |text: &str| KEY_PARTS.iter().any(|part| text.to_lowercase().contains(part));
    let names_key = |path: &str| path.strip_suffix("key").is_some_and(has_key_part);
    let configured = plain_texts(&all).filter(|(path, text)| names_key(path) && is_key(text));
    let templates = files.iter().filter(|(path, _)| path.contains("templates/"));
    let words = templates.flat_map(|(_, text)| WORD.captures_iter(text)).map(|found| found.extract::<1>().1[0]);
    let spelt_out = words.filter(|word| has_key_part(word));
    configured.map(|(_, key)| key).chain(spelt_out).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_reference_names_a_secret_and_never_a_credential() {
        let values = json!({
            "auth": {"existingSecret": "login", "existingErlangSecret": "cookie", "secret": "hunter2"},
            "tls": {"secretName": "tls", "secretRef": {"name": "ca"}, "existingSecret": "{{ .Release.Name }}"},
            "secrets": {"username": "admin", "salt": "pepper"},
            "name": "web",
        });
        assert_eq!(Vec::from_iter(named_secrets(&values)), ["ca", "cookie", "login", "tls"]);
    }

    #[test]
    fn keys_come_from_the_templates_and_from_values_that_name_one() {
        let files = [
            ("values.yaml", "{secretKeys: {adminKey: admin, otherKey: 'no key'}, passwordKey: pw, topologyKey: zone}"),
            ("templates/a.yaml", r#"{{ index $found.data "root-password" }}{{ $found.data.TOKEN }}{{ eq .a "v1" }}"#),
        ];
        let files = files.map(|(path, text)| (path.into(), text.into())).into();
        let keys = likely_keys(&files, &json!({"existingSecretKey": "mine", "secretKey": "hunter2"}));
        assert_eq!(Vec::from_iter(keys), ["TOKEN", "admin", "mine", "pw", "root-password"]);
    }
}
