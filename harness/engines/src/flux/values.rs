//! The values that a HelmRelease comes to with its `valuesFrom`, and a Kustomization with its `substituteFrom`.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    scenario::engines::flux::{ValuesKind, ValuesReference},
    values::{merge, set},
    yaml,
};
use serde_json::{Value, json};

use super::policy::on;

/// Returns the key of the ConfigMap or Secret that an entry of `valuesFrom` names.
pub fn key_of(reference: &ValuesReference, namespace: &str) -> ObjectKey {
    let kind = if reference.kind == ValuesKind::Secret { "Secret" } else { "ConfigMap" };
    ObjectKey::new("", kind, Some(namespace), &reference.name)
}

/// Returns the entries of a ConfigMap or a Secret as text.
pub fn entries(object: &Object) -> BTreeMap<String, String> {
    let of = |field: &str| {
        object[field].as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value).to_string()))
    };
    let decode = |(key, value): (String, String)| match object.kind() {
        "Secret" => {
            (key, String::from_utf8_lossy(&BASE64_STANDARD.decode(value.replace('\n', "")).unwrap_or_default()).into())
        }
        _ => (key, value),
    };
    of("data").map(decode).chain(of("stringData")).collect()
}

/// Returns the values that `references` and the inline values come to. The inner error says why Flux would have none.
pub fn compose(
    get: &dyn Fn(&ObjectKey) -> Result<Option<Object>>,
    namespace: &str,
    references: &[ValuesReference],
    inline: &Value,
) -> Result<Result<Value, String>> {
    let mut layers = Vec::new();
    for reference in references {
        let key = key_of(reference, namespace);
        let entry = reference.values_key.as_deref().unwrap_or("values.yaml");
        let object = get(&key)?;
        let text = match object.as_ref().and_then(|object| entries(object).remove(entry)) {
            Some(text) => text,
            None if on(reference.optional) => continue,
            None if object.is_none() => return Ok(Err(format!("{key}, which `valuesFrom` names, was not found"))),
            None => return Ok(Err(format!("{key}, which `valuesFrom` names, has no key {entry}"))),
        };
        layers.push(ValuesLayer { source: key.to_string(), target: reference.target_path.clone(), text });
    }
    Ok(stack(&layers, inline))
}

/// The object that an entry of `valuesFrom` or `substituteFrom` names.
pub fn named_by(reference: &Value, namespace: Option<&str>) -> ObjectKey {
    ObjectKey::new("", text(&reference["kind"]), namespace, text(&reference["name"]))
}

/// Moves the variables of a Kustomization's `substituteFrom` into its `substitute`, or says what is missing.
pub fn substitute_from(
    get: &dyn Fn(&ObjectKey) -> Result<Option<Object>>,
    namespace: Option<&str>,
    spec: &mut Value,
) -> Result<Result<(), String>> {
    let Some(settings) = spec.get_mut("postBuild").filter(|settings| settings.is_object()) else { return Ok(Ok(())) };
    let mut variables = json!({});
    for reference in items(&settings["substituteFrom"]) {
        let key = named_by(reference, namespace);
        match get(&key)? {
            Some(object) => {
                entries(&object).into_iter().for_each(|(name, value)| variables[name] = value.replace('\n', "").into())
            }
            None if reference["optional"] == true => {}
            None => return Ok(Err(format!("{key}, which `substituteFrom` names, was not found"))),
        }
    }
    merge(&mut variables, &settings["substitute"].as_object().cloned().unwrap_or_default().into());
    *settings = json!({"substitute": variables});
    Ok(Ok(()))
}

/// The text that one entry of `valuesFrom` gives, with its `targetPath`.
struct ValuesLayer {
    source: String,
    target: Option<String>,
    text: String,
}

/// Merges the layers and then the inline values, as Flux does. The errors leave the text out, since it may be a secret.
fn stack(layers: &[ValuesLayer], inline: &Value) -> Result<Value, String> {
    let mut values = json!({});
    let mut inline = inline.clone();
    for ValuesLayer { source, target, text } in layers {
        let Some(target) = target.as_deref().filter(|target| !target.is_empty()) else {
            let first = yaml::documents(source, text)
                .ok()
                .map(|all| all.into_iter().next().map_or(json!({}), |document| document.value));
            merge(&mut values, &first.filter(Value::is_object).ok_or(format!("{source} does not hold a YAML map"))?);
            continue;
        };
        let quoted = ['"', '\''].into_iter().any(|quote| text.starts_with(quote) && text.ends_with(quote));
        let expression = format!("{target}={}", if quoted { text.trim_matches(['"', '\'']) } else { text });
        let assign = |to: &mut Value| {
            set(to, &expression, quoted).map_err(|_| format!("the value in {source} cannot be set at {target}"))
        };
        let writes_through = shares_a_map(&values, &inline, target);
        merge(&mut values, &inline);
        assign(&mut values)?;
        if writes_through {
            assign(&mut inline)?;
        }
    }
    merge(&mut values, &inline);
    Ok(values)
}

/// Whether setting `target` also changes the inline values.
///
/// Flux merges the inline values last, so they win. But its merge shares the lists and the maps that only they have,
/// and a `targetPath` into one of those changes the inline values themselves.
fn shares_a_map(values: &Value, inline: &Value, target: &str) -> bool {
    let mut values = values;
    let mut inline = inline;
    let (path, in_list) = target
        .split_once('[')
        .map_or((target.rsplit_once('.').map(|(parents, _)| parents), false), |(list, _)| (Some(list), true));
    for key in path.into_iter().flat_map(|parents| parents.split('.')) {
        values = &values[key];
        inline = &inline[key];
        if !inline.is_object() || !values.is_object() {
            return inline.is_object() || (in_list && inline.is_array());
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stacked(layers: &[(Option<&str>, &str)], inline: Value) -> Result<Value, String> {
        let layer = |(target, text): &(Option<&str>, &str)| ValuesLayer {
            source: "Secret/s".into(),
            target: target.map(Into::into),
            text: text.to_string(),
        };
        stack(&layers.iter().map(layer).collect::<Vec<_>>(), &inline)
    }

    #[test]
    fn later_layers_win_and_quotes_keep_a_string() {
        let layers = [(None, "a: {b: 1, c: [1]}"), (None, "a: {c: [2]}"), (Some("n"), "5"), (Some("s"), "'5'")];
        assert_eq!(stacked(&layers, json!({"a": {"b": 2}})), Ok(json!({"a": {"b": 2, "c": [2]}, "n": 5, "s": "5"})));
    }

    #[test]
    fn a_target_path_beats_inline_values_only_in_a_map_that_nothing_else_has() {
        let inline = || json!({"top": "inline", "a": {"b": "inline"}});
        assert_eq!(stacked(&[(Some("a.b"), "path")], inline()).unwrap()["a"]["b"], "path");
        assert_eq!(stacked(&[(Some("top"), "path"), (Some("a.b"), "path")], inline()), Ok(inline()));
    }

    #[test]
    fn an_error_does_not_quote_the_text() {
        assert_eq!(stacked(&[(None, "hunter2")], json!({})), Err("Secret/s does not hold a YAML map".into()));
    }
}
