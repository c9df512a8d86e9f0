//! Stands in for the secrets in files that must still work afterwards, which digests would not.

use std::{collections::BTreeMap, sync::LazyLock};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde_json::{Value, json};

use super::{
    SecretClass,
    credentials::{Credentials, is_plain_word, is_secret, names_a_credential, secret_values, strings, url_password},
    redact::LAST_APPLIED,
};
use crate::object::{items, text};

/// `key: value` alone on a line, without a template's or a shell's expression.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^[ \t#-]*"?([\w.-]+)"?:[ \t]+["']?([^\s"'{}$<>*&]+)["']?,?[ \t\r]*(?:#.*)?$"#)
        .expect("it is valid")
});

/// `key=value`, as in a flag, an env file or a connection string.
static ASSIGNMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:^|[^\w$.-])([\w.-]+)=["']?([^\s"'{}$<>;&]+)"#).expect("it is valid"));

/// Where secrets are looked for.
#[derive(Default)]
pub struct Sources {
    /// What the user wrote: a scenario with its values and objects in it.
    pub scenario: Value,
    /// The charts' own values files.
    pub defaults: Vec<Value>,
    /// The charts' other text files.
    pub texts: Vec<String>,
    /// What the charts render.
    pub rendered: Vec<Value>,
}

/// Equal secrets get equal placeholders, and different ones different.
pub struct Placeholders {
    known: Credentials,
    finder: AhoCorasick,
    /// For each pattern of `finder`: its secret, and whether it is that in base64.
    forms: Vec<(String, bool)>,
    given: BTreeMap<Vec<u8>, String>,
}

impl Placeholders {
    pub fn new(sources: &Sources) -> Self {
        let mut known = Credentials::default();
        for document in [&sources.scenario].into_iter().chain(&sources.defaults) {
            known.learn_below("", document);
            learn_within(&mut known, document);
            strings("", document, &mut |_, word| learn_written(&mut known, word));
        }
        sources.texts.iter().for_each(|text| learn_written(&mut known, text));
        sources.rendered.iter().for_each(|object| known.learn_object(&object.clone().into()));
        // A value under an ordinary key is a secret if the chart puts it into a Secret.
        let held = sources.rendered.iter().filter(|object| is_secret(object)).flat_map(secret_values);
        let held: Vec<_> = held.map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned()).collect();
        strings("", &sources.scenario, &mut |_, word| {
            if held.iter().any(|held| held.contains(word)) {
                known.learn_held("", word);
            }
        });
        known.secrets.retain(|secret| SecretClass::of(secret.as_bytes()) != SecretClass::Certificate);
        // An everyday word is replaced only where it stands as a credential: templates and images hold such words too.
        let distinct = known.hidden().filter(|secret| secret.len() >= 6 && !is_plain_word(secret));
        let forms: Vec<_> = distinct.flat_map(|secret| [(secret.clone(), false), (secret.clone(), true)]).collect();
        let patterns = forms.iter().map(|(secret, encoded)| spelt(secret, *encoded));
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
        Self { known, finder: finder.expect("a scenario's secrets fit in an automaton"), forms, given: BTreeMap::new() }
    }

    /// How many secrets have been replaced.
    pub fn count(&self) -> usize {
        self.given.len()
    }

    pub fn text(&mut self, text: &str) -> String {
        let found: Vec<_> = self.finder.find_iter(text).collect();
        let (mut replaced, mut done) = (String::new(), 0);
        for place in found {
            let (secret, encoded) = self.forms[place.pattern().as_usize()].clone();
            replaced += &text[done..place.start()];
            replaced += &spelt(&self.stand_in(secret.as_bytes()), encoded);
            done = place.end();
        }
        replaced + &text[done..]
    }

    /// Replaces secrets in values and objects.
    pub fn value(&mut self, value: &mut Value) {
        self.below("", value);
    }

    fn below(&mut self, key: &str, value: &mut Value) {
        let held = is_secret(value).then(|| secret_values(value)).filter(|held| !held.is_empty());
        match value {
            Value::Object(map) => {
                map.remove(LAST_APPLIED);
                if held.is_some() {
                    map.retain(|key, _| key != "data" && key != "stringData");
                }
                let name = map.get("name").and_then(Value::as_str).map(String::from);
                for (own, item) in map.iter_mut() {
                    self.below(name.as_deref().filter(|_| own == "value").unwrap_or(own), item);
                }
                if let Some(held) = held {
                    let data = held.into_iter().map(|(key, bytes)| (key, BASE64_STANDARD.encode(self.held(bytes))));
                    map.insert("data".into(), data.collect());
                }
            }
            Value::Array(list) => list.iter_mut().for_each(|item| self.below(key, item)),
            Value::String(word) if names_a_credential(key) && self.is_known(word) => {
                *word = self.stand_in(word.as_bytes())
            }
            Value::String(word) => {
                *word = self.text(word);
                let written = [&*LINE, &*ASSIGNMENT].into_iter().flat_map(|form| credentials_in(form, word));
                let mut places: Vec<_> = written.map(|found| found.range()).collect();
                places.extend(url_password(word).and_then(|password| {
                    word.find(&format!(":{password}@")).map(|start| start + 1..start + 1 + password.len())
                }));
                places.retain(|place| self.is_known(&word[place.clone()]));
                places.sort_by_key(|place| std::cmp::Reverse(place.start));
                places.dedup_by(|earlier, later| earlier.end > later.start);
                for place in places {
                    let stand_in = self.stand_in(word[place.clone()].as_bytes());
                    word.replace_range(place, &stand_in);
                }
            }
            Value::Number(number) if names_a_credential(key) && self.is_known(&number.to_string()) => {
                *value = self.stand_in(number.to_string().as_bytes()).into();
            }
            _ => {}
        }
    }

    fn is_known(&self, word: &str) -> bool {
        self.known.secrets.contains(word) && !self.known.public.contains(word)
    }

    /// A certificate is public, and the API server wants JSON in a pull secret.
    fn held(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let is_lone_certificate = SecretClass::of(&bytes) == SecretClass::Certificate
            && !String::from_utf8_lossy(&bytes).contains("PRIVATE KEY");
        match serde_json::from_slice(&bytes) {
            _ if bytes.is_empty() || is_lone_certificate => bytes,
            Ok(Value::Object(_)) => json!({"placeholder": self.stand_in(&bytes)}).to_string().into(),
            _ => self.stand_in(&bytes).into(),
        }
    }

    /// It is valid as base64 and as a name, and is not shorter than a password that a chart may check for length.
    fn stand_in(&mut self, secret: &[u8]) -> String {
        let word = format!("placeholder{}", self.given.len() + 1);
        let width = secret.len().clamp(word.len(), 64).next_multiple_of(4);
        self.given.entry(secret.into()).or_insert_with(|| format!("{word:x<width$}")).clone()
    }
}

fn spelt(word: &str, encoded: bool) -> String {
    if encoded { BASE64_STANDARD.encode(word) } else { word.into() }
}

fn credentials_in<'a>(form: &'a Regex, text: &'a str) -> impl Iterator<Item = regex::Match<'a>> {
    form.captures_iter(text).filter(|found| names_a_credential(&found[1])).filter_map(|found| found.get(2))
}

fn learn_written(known: &mut Credentials, text: &str) {
    let written = [&*LINE, &*ASSIGNMENT].into_iter().flat_map(|form| credentials_in(form, text));
    // A path, or a template's `.Values.password`, only says where a secret is.
    written.filter(|found| !found.as_str().starts_with(['.', '/'])).for_each(|found| known.learn(found.as_str()));
}

/// Learns the objects anywhere in `value`, and what steps write into Secrets or expect in them.
fn learn_within(known: &mut Credentials, value: &Value) {
    if value["apiVersion"].is_string() && value["kind"].is_string() {
        known.learn_users_object(&value.clone().into());
    }
    if [&value["object"], &value["objects"]].iter().any(|target| text(target).to_lowercase().starts_with("secret/")) {
        let edits = items(&value["json"]).iter().map(|operation| &operation["value"]);
        for written in [&value["merge"]["data"], &value["merge"]["stringData"], &value["fields"], &value["value"]]
            .into_iter()
            .chain(edits)
        {
            strings("", written, &mut |key, word| known.learn_held(key, word));
        }
    }
    value
        .as_object()
        .into_iter()
        .flat_map(|map| map.values())
        .chain(items(value))
        .for_each(|item| learn_within(known, item));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(data: Value) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db-login"}, "stringData": data})
    }

    #[test]
    fn secrets_go_wherever_they_stand_and_all_else_stays() {
        let mut scenario = json!({
            "adminPassword": "postgres", "image": "postgres:15", "url": "pg://me:postgres@db/x", "pinToken": 987654,
            "args": ["--api-token=letmein", "--port=8080"], "tlsSecret": "db-login", "existingSecret": "other-1",
            "env": [{"name": "DB_PASSWORD", "value": "s3cr3t,one"}], "encoded": BASE64_STANDARD.encode("s3cr3t,one"),
            "dsn": "key-under-ordinary-name", "helm": {"values": "a: b\npassword: hunter\n"},
            "patch": {"object": "Secret/db-login", "merge": {"stringData": {"k": "patched-1234"}}},
            "objects": [secret(json!({"user": "root", ".dockerconfigjson": "{\"auths\": {}}"}))],
        });
        let rendered = vec![secret(json!({"config": "dsn = key-under-ordinary-name"}))];
        let mut placeholders =
            Placeholders::new(&Sources { scenario: scenario.clone(), rendered, ..Sources::default() });
        placeholders.value(&mut scenario);
        let text = scenario.to_string();
        for secret in [":postgres@", "987654", "letmein", "s3cr3t", "czNjcjN0", "ordinary", "hunter", "patched", "root"]
        {
            assert!(!text.contains(secret), "{secret} in {text}");
        }
        let kept = json!({"image": "postgres:15", "tlsSecret": "db-login", "existingSecret": "other-1"});
        assert_eq!(crate::object::missing_from(&kept, &scenario), []);
        assert_eq!(scenario["url"], format!("pg://me:{}@db/x", scenario["adminPassword"].as_str().unwrap()));
        assert_eq!(scenario["encoded"], BASE64_STANDARD.encode(scenario["env"][0]["value"].as_str().unwrap()));
        let pull_secret = &secret_values(&scenario["objects"][0])[0].1;
        assert!(serde_json::from_slice::<Value>(pull_secret).unwrap().is_object());
    }

    #[test]
    fn a_template_loses_its_literal_password_and_keeps_its_code() {
        let template =
            "{{ $secret = b64dec .x }}\npassword: {{ .Values.password }}\n  token: \"t0ken-here\"\n--pass=/run/pw1\n";
        let mut placeholders = Placeholders::new(&Sources { texts: vec![template.into()], ..Sources::default() });
        assert_eq!(placeholders.text(template), template.replace("t0ken-here", "placeholder1"));
    }
}
