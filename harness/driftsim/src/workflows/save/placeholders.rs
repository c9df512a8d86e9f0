//! Keeps credentials out of a saved scenario, by handing the user's parts of it to the placeholders that bundles use too.

use driftsim_core::{
    object::{items, text},
    recording::{Placeholders, SecretSources},
    values,
};
use serde_json::{Value, json};

/// The keys under which a scenario holds what the user wrote for the chart.
const USERS: [&str; 6] = ["variables", "values", "valuesObject", "parameters", "objects", "postRenderers"];

/// The keys under which a step holds `--set` and `--set-string` expressions.
const EXPRESSIONS: [&str; 2] = ["set", "setString"];

/// Replaces the credentials in `scenario`, and the secrets that `sources` show. Returns whether it replaced anything.
pub(super) fn replace(scenario: &mut Value, sources: SecretSources) -> bool {
    let steps = items(&scenario["steps"]).iter().filter_map(Value::as_object).flat_map(|step| step.values());
    // Each key has a tree of its own, so that a secret is found even if `setString` overrides it.
    let trees = EXPRESSIONS.map(|key| {
        let mut tree = Value::Null;
        for expression in steps.clone().flat_map(|step| items(&step[key])) {
            values::set(&mut tree, text(expression), true).ok();
        }
        tree
    });
    let mut placeholders =
        Placeholders::keeping_keys(&SecretSources { scenario: json!([scenario, trees[0], trees[1]]), ..sources });
    in_scenario(&mut placeholders, scenario);
    placeholders.count() > 0
}

fn in_scenario(placeholders: &mut Placeholders, value: &mut Value) {
    match value {
        Value::Object(map) => {
            for (key, item) in map {
                match item {
                    Value::Array(list) if EXPRESSIONS.contains(&key.as_str()) => {
                        list.iter_mut().for_each(|item| *item = in_expression(placeholders, text(item)).into());
                    }
                    _ if USERS.contains(&key.as_str()) => placeholders.value(item),
                    _ => in_scenario(placeholders, item),
                }
            }
        }
        Value::Array(list) => list.iter_mut().for_each(|item| in_scenario(placeholders, item)),
        _ => {}
    }
}

/// A `--set` expression with placeholders. A comma ends a value unless it is escaped or in braces.
fn in_expression(placeholders: &mut Placeholders, expression: &str) -> String {
    let mut is_escaped = false;
    let mut is_in_list = false;
    let ends_a_value = |letter: char| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && letter == '\\';
        if !was_escaped && ['{', '}'].contains(&letter) {
            is_in_list = letter == '{';
        }
        letter == ',' && !was_escaped && !is_in_list
    };
    let assignment = |part: &str| {
        let Some((path, value)) = part.split_once('=') else { return part.to_string() };
        let key = path.rsplit('.').next().unwrap_or(path);
        let list = value.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).filter(|list| !list.contains('\\'));
        let mut entry = json!({key: list.map_or(vec![value], |list| list.split(',').collect())});
        placeholders.value(&mut entry);
        let words = Vec::from_iter(items(&entry[key]).iter().map(text)).join(",");
        if list.is_some() { format!("{path}={{{words}}}") } else { format!("{path}={words}") }
    };
    expression.split(ends_a_value).map(assignment).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {
            "values.yaml": "db: {dsn: sesame1, port: 5, tls: true}", "secret": "a: sesame2",
        }});
        let map =
            json!({"kind": "ConfigMap", "data": {"values.yaml": "apiKey: sesame3\nsize: small", "b": "a: b # c"}});
        let mut scenario = json!({"releases": {"token": {"namespace": "kept"}}, "steps": [
            {"apply": {"objects": [secret, map]}},
            {"install": {
                "set": [r"a={1,2},db.password=sesame\,4,c=3", "u=pg://me:sesame8@db,args={--token,sesame}"],
                "values": {"args": ["--password=sesame7", "x sesame3", "--token", "sesame"], "jdbc": "x://db?password=sesame&a=b", "token": "sesame3", "url": "pg://me:sesame5@db/x", "env": [{"name": "DB_PASS", "value": "sesame1"}]},
                "argocd": {"source": {"helm": {"parameters": [{"name": "auth.token", "value": "sesame6"}]}}},
            }},
        ]});
        assert!(replace(&mut scenario, SecretSources::default()));
        let text = scenario.to_string().replace('\\', "");
        assert!(!text.contains("sesame"), "{text}");
        let kept = ["kept", r#""port":5,"tls":true"#, "small", "a: b # c", "a={1,2},db.password=placeholder", ",c=3"];
        assert!(kept.iter().all(|piece| text.contains(piece)), "{text}");
        assert!(!replace(
            &mut json!({"steps": [{"install": {"values": {"existingSecret": "db"}}}]}),
            SecretSources::default()
        ));
    }
}
