//! Keeps credentials out of a saved scenario.

use driftsim_core::{
    names_a_credential,
    object::{items, text},
    recording::{self, SecretSources},
    refers_to_a_key, values, yaml,
};
use serde_json::{Value, json};

/// Where a scenario holds what the user wrote for the chart.
const USERS: [&str; 6] = ["variables", "values", "valuesObject", "parameters", "objects", "postRenderers"];

/// Unlike a bundle's, these keep the keys of values in a Secret, which Flux must still be able to read.
struct Placeholders {
    replaced: Vec<String>,
    /// Finds a secret where it stands again under an ordinary key, or within other text.
    elsewhere: recording::Placeholders,
}

/// Returns whether it replaced anything.
pub(super) fn replace(scenario: &mut Value) -> bool {
    let mut set = Value::Null;
    let steps = items(&scenario["steps"]).iter().filter_map(Value::as_object).flat_map(|step| step.values());
    for expression in steps.flat_map(|step| items(&step["set"])) {
        values::set(&mut set, text(expression), true).ok();
    }
    let elsewhere =
        recording::Placeholders::new(&SecretSources { scenario: json!([scenario, set]), ..SecretSources::default() });
    let mut placeholders = Placeholders { replaced: Vec::new(), elsewhere };
    placeholders.scenario(scenario);
    placeholders.replaced.len() + placeholders.elsewhere.count() > 0
}

impl Placeholders {
    fn scenario(&mut self, value: &mut Value) {
        match value {
            Value::Object(map) => {
                for (key, item) in map {
                    match item {
                        Value::Array(list) if key == "set" => {
                            list.iter_mut().for_each(|item| *item = self.expression(text(item)).into());
                        }
                        _ if USERS.contains(&key.as_str()) => self.data("", item, false),
                        _ => self.scenario(item),
                    }
                }
            }
            Value::Array(list) => list.iter_mut().for_each(|item| self.scenario(item)),
            _ => {}
        }
    }

    /// Within a Secret, all text is replaced; elsewhere only that under a credential's key.
    fn data(&mut self, key: &str, value: &mut Value, in_secret: bool) {
        match value {
            Value::Object(map) => {
                let is_secret = map.get("kind").is_some_and(|kind| kind == "Secret");
                let name = map.get("name").map(|name| text(name).to_string());
                let refers_to_a_key = refers_to_a_key(map);
                for (own, item) in map.iter_mut().filter(|(own, _)| !(refers_to_a_key && *own == "secretKey")) {
                    // An environment variable's or a parameter's name says what its value is.
                    let key = name.as_deref().filter(|_| own == "value").unwrap_or(own);
                    self.data(key, item, in_secret || (is_secret && ["data", "stringData"].contains(&key)));
                }
            }
            Value::Array(list) => {
                // In a list of arguments, a flag says what the next one is.
                let mut flag = None;
                for item in list {
                    let own =
                        item.as_str().filter(|word| word.starts_with('-') && !word.contains('=')).map(String::from);
                    self.data(flag.as_deref().filter(|_| own.is_none()).unwrap_or(key), item, in_secret);
                    flag = own;
                }
            }
            Value::String(word) => *word = self.word(key, word, in_secret),
            Value::Number(number) if names_a_credential(key) => *value = self.of(&number.to_string()).into(),
            _ => {}
        }
    }

    fn word(&mut self, key: &str, word: &str, in_secret: bool) -> String {
        if word.is_empty() || ["true", "false"].contains(&word) {
            return word.into();
        }
        if names_a_credential(key) {
            return self.of(word);
        }
        // Such as the values in a ConfigMap or Secret, whose keys must stay.
        let first = yaml::documents("", word).ok().and_then(|documents| documents.into_iter().next());
        let nested = first.map(|document| document.value).filter(|value| value.is_object() || value.is_array());
        if let Some(mut nested) = nested.filter(|_| !in_secret || key.ends_with(".yaml")) {
            let before = nested.clone();
            self.data("", &mut nested, in_secret);
            return if nested == before && !in_secret { word.into() } else { nested.to_string() };
        }
        if in_secret {
            return self.of(word);
        }
        let mut other = Value::from(word);
        self.elsewhere.value(&mut other);
        text(&other).into()
    }

    /// A `--set` expression. A comma ends a value unless it is escaped or in braces.
    fn expression(&mut self, expression: &str) -> String {
        let mut escaped = false;
        let mut in_list = false;
        let ends = |c: char| {
            let was_escaped = std::mem::replace(&mut escaped, false);
            match c {
                _ if was_escaped => {}
                '\\' => escaped = true,
                '{' | '}' => in_list = c == '{',
                ',' => return !in_list,
                _ => {}
            }
            false
        };
        let assignment = |part: &str| match part.split_once('=') {
            Some((key, list)) if list.starts_with('{') && list.ends_with('}') && !list.contains('\\') => {
                let mut words: Value = list[1..list.len() - 1].split(',').collect();
                self.data(key.rsplit('.').next().unwrap_or(key), &mut words, false);
                format!("{key}={{{}}}", items(&words).iter().map(text).collect::<Vec<_>>().join(","))
            }
            Some((key, value)) => format!("{key}={}", self.word(key.rsplit('.').next().unwrap_or(key), value, false)),
            None => part.into(),
        };
        expression.split(ends).map(assignment).collect::<Vec<_>>().join(",")
    }

    fn of(&mut self, secret: &str) -> String {
        let index = self.replaced.iter().position(|known| known == secret).unwrap_or_else(|| {
            self.replaced.push(secret.into());
            self.replaced.len() - 1
        });
        format!("placeholder-{}", index + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        let secret = json!({"kind": "Secret", "metadata": {"name": "s"}, "stringData": {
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
        assert!(replace(&mut scenario));
        let text = scenario.to_string().replace('\\', "");
        assert!(!text.contains("sesame"), "{text}");
        let kept = ["kept", r#""port":5,"tls":true"#, "small", "a: b # c", "a={1,2},db.password=placeholder-", ",c=3"];
        assert!(kept.iter().all(|piece| text.contains(piece)), "{text}");
        assert!(!replace(&mut json!({"steps": [{"install": {"values": {"existingSecret": "db"}}}]})));
    }
}
