//! Stands in for the secrets in files that must still work afterwards, which digests would not.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    HeldValue, SecretClass,
    credentials::{has_word, is_credential, is_distinctive, is_secret, secret_values},
    fields::{Field, Siblings, flag, scalar, visit},
    known::{KnownSecrets, is_long},
    scrubber::{LAST_APPLIED, finder},
    shape::{reshape, scalar_like},
    written,
};
use crate::{
    credential_names::may_name_a_secret,
    object::{items, text},
    yaml,
};

/// The places where secrets are looked for.
#[derive(Default)]
pub struct SecretSources {
    /// What the user wrote: a scenario with its values and objects in it.
    pub scenario: Value,
    /// The charts' own values files.
    pub defaults: Vec<Value>,
    /// The charts' text files.
    pub texts: Vec<String>,
    /// What the charts render.
    pub rendered: Vec<Value>,
    /// The values under ordinary keys that land in a Secret.
    pub held: Vec<HeldValue>,
}

/// Replaces secrets by harmless words. Equal secrets get equal placeholders, and different ones different.
pub struct Placeholders {
    known: KnownSecrets,
    finder: AhoCorasick,
    /// The secret of each pattern of `finder`, and whether the pattern is that secret in base64.
    forms: Vec<(String, bool)>,
    /// The placeholder of each secret that has been replaced.
    given: BTreeMap<String, String>,
    /// The placeholders themselves, and the plain words that templates compare values with.
    kept: BTreeSet<String>,
    /// A document within a text keeps its keys, also in a Secret, so that Flux can still read it as values.
    keeps_keys: bool,
}

impl Placeholders {
    /// Placeholders for the secrets that `sources` show.
    pub fn new(sources: &SecretSources) -> Self {
        let mut known = KnownSecrets::default();
        for document in [&sources.scenario].into_iter().chain(&sources.defaults) {
            known.learn_values(document);
            learn_within(&mut known, document);
        }
        sources.texts.iter().for_each(|text| known.learn_written(text));
        sources.rendered.iter().for_each(|object| known.learn_object(object));
        for HeldValue { key, text, is_users } in &sources.held {
            // A chart has so many short values that some occur within a Secret by chance.
            if *is_users || is_long(text) || known.contents.contains(text) {
                known.learn_content(key, text);
            }
        }
        // An everyday word is replaced only where it stands as a credential: templates and images hold such words too.
        let distinctive = known.distinctive().filter(|secret| !is_certificate(secret));
        let forms: Vec<_> = distinctive.flat_map(|secret| [(secret.clone(), false), (secret.clone(), true)]).collect();
        let patterns = forms.iter().map(|(secret, encoded)| spelt(secret, *encoded));
        let finder = finder().match_kind(MatchKind::LeftmostLongest).build(patterns);
        let finder = finder.expect("a scenario's secrets fit in an automaton");
        let lines = sources.texts.iter().flat_map(|text| text.lines());
        let comparisons = lines.filter(|line| line.contains("{{") && (has_word(line, "eq") || has_word(line, "ne")));
        let choices = comparisons.flat_map(|line| line.split('"').skip(1).step_by(2));
        let kept = choices.filter(|word| !is_distinctive(word)).map(String::from).collect();
        Self { known, finder, forms, given: BTreeMap::new(), kept, keeps_keys: false }
    }

    /// Placeholders for a scenario that stays with its author. The values in a Secret keep their keys, numbers and switches.
    pub fn keeping_keys(sources: &SecretSources) -> Self {
        Self { keeps_keys: true, ..Self::new(sources) }
    }

    /// How many secrets have been replaced.
    pub fn count(&self) -> usize {
        self.given.len()
    }

    /// Replaces the secrets that are known, wherever they occur.
    pub fn text(&mut self, text: &str) -> String {
        let is_code = |start: usize| text[..start].ends_with(".Values.");
        let found: Vec<_> = self.finder.find_iter(text).filter(|place| !is_code(place.start())).collect();
        let mut replaced = String::new();
        let mut done = 0;
        for place in found {
            let (secret, encoded) = self.forms[place.pattern().as_usize()].clone();
            replaced += &text[done..place.start()];
            replaced += &spelt(&self.stand_in(&secret), encoded);
            done = place.end();
        }
        replaced + &text[done..]
    }

    /// Replaces the known secrets, and whatever else a file of any format holds under a credential's key.
    pub fn file(&mut self, text: &str) -> String {
        let text = self.text(text);
        written::replace(&text, |written, secret| self.is_secret(written.key, secret).then(|| self.stand_in(secret)))
    }

    /// Replaces secrets in values and objects.
    pub fn value(&mut self, value: &mut Value) {
        self.below(Field::DATA, value);
    }

    /// Replaces the secrets at and below `value`, which stands in `field`.
    fn below(&mut self, field: Field, value: &mut Value) {
        if let Some(word) = scalar(value) {
            let new = self.scalar(field, &word);
            if new != word {
                *value = scalar_like(value, new);
            }
        }
        let entries = if is_secret(value) { secret_values(value) } else { Vec::new() };
        match value {
            Value::Object(map) => {
                map.remove(LAST_APPLIED);
                if !entries.is_empty() {
                    map.retain(|key, _| key != "data" && key != "stringData");
                }
                let siblings = Siblings::of(map);
                map.iter_mut().for_each(|(key, item)| self.below(siblings.field(field, key), item));
                for (key, bytes) in entries {
                    let (place, replaced) = self.secret_entry(&key, bytes);
                    map.entry(place).or_insert(Value::Null)[key] = replaced.into();
                }
            }
            Value::Array(list) => {
                let mut before = None;
                for item in list {
                    let own = flag(item).map(String::from);
                    self.below(field.item(before.as_deref()), item);
                    before = own;
                }
            }
            _ => {}
        }
    }

    /// The text of a string or a number, with a placeholder for all of it or for the secrets within it.
    fn scalar(&mut self, field: Field, word: &str) -> String {
        let is_held = self.known.keyed.contains(&(field.key.into(), word.into())) && !is_certificate(word);
        if is_held || (is_credential(field.key, word) && self.is_secret(field.key, word)) {
            return self.stand_in(word);
        }
        if self.keeps_keys
            && let Some(original) = document_in(word)
        {
            let mut document = original.clone();
            self.value(&mut document);
            if document != original {
                return document.to_string();
            }
        }
        self.file(word)
    }

    /// The field of a Secret that gets the placeholder for one of its entries, and that placeholder as it is written there.
    fn secret_entry(&mut self, key: &str, bytes: Vec<u8>) -> (&'static str, String) {
        if !self.keeps_keys {
            return ("data", BASE64_STANDARD.encode(self.held(bytes)));
        }
        let text = String::from_utf8_lossy(&bytes);
        let mut value = document_in(&text).filter(|_| key.ends_with(".yaml")).unwrap_or(text.into());
        self.every_text(&mut value);
        ("stringData", value.as_str().map_or_else(|| value.to_string(), String::from))
    }

    /// Replaces every text in `value` but the switches, and the numbers that are credentials.
    fn every_text(&mut self, value: &mut Value) {
        match value {
            Value::String(word) if !["true", "false"].contains(&word.as_str()) => {
                *word = String::from_utf8_lossy(&self.held(word.as_bytes().into())).into();
            }
            Value::Array(list) => list.iter_mut().for_each(|item| self.every_text(item)),
            Value::Object(map) => {
                for (key, item) in map {
                    if item.is_number() {
                        self.below(Field::DATA.item(Some(key)), item);
                    }
                    self.every_text(item);
                }
            }
            _ => {}
        }
    }

    /// Whether a word under a credential's key is a secret, and not a name, a choice or a certificate.
    fn is_secret(&self, key: &str, word: &str) -> bool {
        let public = &self.known.public;
        let is_name = public.is_reference(key, word) || (may_name_a_secret(key) && public.has_name(word));
        !is_name && !self.kept.contains(word) && !is_certificate(word)
    }

    /// The placeholder for a whole entry of a Secret. JSON stays JSON, which the API server wants in a pull secret.
    fn held(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        let text = String::from_utf8(bytes.clone()).unwrap_or_else(|_| hex::encode(&bytes));
        match serde_json::from_slice(&bytes) {
            _ if bytes.is_empty() || is_certificate(&text) => bytes,
            Ok(Value::Object(_)) => json!({"placeholder": self.word(&text)}).to_string().into(),
            _ => self.stand_in(&text).into(),
        }
    }

    /// The placeholder for a secret, in the secret's own shape.
    fn stand_in(&mut self, secret: &str) -> String {
        let stand_in = reshape(secret, &mut |part| self.word(part));
        self.kept.insert(stand_in.clone());
        stand_in
    }

    /// The word for one secret. It is valid as base64 and as a name, and is not shorter than a password that a chart
    /// may check for length. A number stays a number.
    fn word(&mut self, secret: &str) -> String {
        let number = self.given.len() + 1;
        let word = if secret.parse::<u64>().is_ok() {
            format!("9{number:0>width$}", width = secret.len().clamp(4, 15) - 1)
        } else {
            let word = format!("placeholder{number}");
            format!("{word:x<width$}", width = secret.len().clamp(word.len(), 64).next_multiple_of(4))
        };
        self.kept.insert(word.clone());
        self.given.entry(secret.into()).or_insert(word).clone()
    }
}

/// The map or the list that a text holds as YAML or JSON.
fn document_in(text: &str) -> Option<Value> {
    let first = yaml::documents("", text).ok()?.into_iter().next()?;
    Some(first.value).filter(|value| value.is_object() || value.is_array())
}

/// Whether a text is a certificate without its key, which is public.
fn is_certificate(text: &str) -> bool {
    SecretClass::of(text.as_bytes()) == SecretClass::Certificate && !text.contains("PRIVATE KEY")
}

/// A word as it is, or in base64.
fn spelt(word: &str, encoded: bool) -> String {
    if encoded { BASE64_STANDARD.encode(word) } else { word.into() }
}

/// Learns the objects anywhere in `value`, and what steps write into Secrets or expect in them.
fn learn_within(known: &mut KnownSecrets, value: &Value) {
    if value["apiVersion"].is_string() && value["kind"].is_string() {
        known.learn_object(value);
    }
    if [&value["object"], &value["objects"]].iter().any(|target| text(target).to_lowercase().starts_with("secret/")) {
        let edits = items(&value["json"]).iter().map(|operation| &operation["value"]);
        for written in [&value["merge"]["data"], &value["merge"]["stringData"], &value["fields"], &value["value"]]
            .into_iter()
            .chain(edits)
        {
            visit(written, Field::DATA, &mut |_, field, word| known.learn_held(field.key, word));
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
            "short": {"dsn": 4711}, "url2": "x://h?token=abc", "dsn": "key-under-ordinary-name", "helm": {"values": "a: b\npassword: hunter\n"},
            "patch": {"object": "Secret/db-login", "merge": {"stringData": {"k": "patched-1234"}}},
            "objects": [secret(json!({"user": "root", ".dockerconfigjson": "{\"auths\": {}}"}))],
        });
        let held = ["key-under-ordinary-name", "4711"]
            .map(|text| HeldValue { key: "dsn".into(), text: text.into(), is_users: true })
            .into();
        let mut placeholders =
            Placeholders::new(&SecretSources { scenario: scenario.clone(), held, ..SecretSources::default() });
        placeholders.value(&mut scenario);
        let text = scenario.to_string();
        for secret in [
            ":postgres@",
            "987654",
            "letmein",
            "s3cr3t",
            "czNjcjN0",
            "ordinary",
            "hunter",
            "patched",
            "root",
            "4711",
            "=abc",
        ] {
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
        let mut placeholders =
            Placeholders::new(&SecretSources { texts: vec![template.into()], ..SecretSources::default() });
        assert_eq!(placeholders.file(template), template.replace("t0ken-here", "placeholder1"));
    }

    #[test]
    fn a_placeholder_decodes_and_parses_as_its_secret_did() {
        let mut values = json!({"token": BASE64_STANDARD.encode(r#"{"key":"sesame"}"#), "pinToken": 4711});
        Placeholders::new(&SecretSources { scenario: values.clone(), ..SecretSources::default() }).value(&mut values);
        assert_eq!(values, json!({"token": BASE64_STANDARD.encode(r#"{"key":"placeholder2"}"#), "pinToken": 9001}));
    }
}
