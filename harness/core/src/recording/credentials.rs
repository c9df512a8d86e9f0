//! Tells secrets from other text.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    object::{Object, items, text},
    yaml,
};

/// Shorter text occurs by chance.
const SHORTEST: usize = 4;

#[derive(Default)]
pub(super) struct Credentials {
    pub secrets: BTreeSet<String>,
    /// Names, kinds and keys. A secret that is one of them hides nothing, and replacing it would break references.
    pub public: BTreeSet<String>,
}

impl Credentials {
    pub fn learn_below(&mut self, key: &str, value: &Value) {
        match value {
            // An environment variable's name says what its value is.
            Value::Object(map) => map.iter().for_each(|(own, item)| {
                let named = map.get("name").filter(|_| own == "value").map(text);
                self.learn_below(named.unwrap_or(own), item);
            }),
            Value::Array(list) => list.iter().for_each(|item| self.learn_below(key, item)),
            Value::String(word) if names_a_credential(key) => self.learn(word),
            Value::String(word) => url_password(word).into_iter().for_each(|password| self.learn(password)),
            Value::Number(number) if names_a_credential(key) => self.learn(&number.to_string()),
            _ => {}
        }
    }

    pub fn learn_object(&mut self, object: &Object) {
        let keys =
            ["data", "stringData"].into_iter().filter_map(|field| object[field].as_object()).flat_map(|map| map.keys());
        let words = [object.name(), object.kind(), object.api_version()].into_iter().chain(keys.map(String::as_str));
        for word in words {
            if !self.public.contains(word) {
                self.public.insert(word.into());
            }
        }
        if !is_secret(object) {
            let pod = [&object["spec"]["template"]["spec"], &object["spec"]];
            for container in
                pod.iter().flat_map(|pod| items(&pod["containers"]).iter().chain(items(&pod["initContainers"])))
            {
                self.learn_below("", &container["env"]);
            }
            return;
        }
        for (name, bytes) in secret_values(object) {
            let word = String::from_utf8(bytes).unwrap_or_default();
            self.learn_held(&name, &word);
            // A whole values file or configuration, whose parts turn up one by one.
            let documents = word.contains(':').then(|| yaml::documents("", &word).ok()).flatten().unwrap_or_default();
            for document in documents.iter().filter(|document| document.value.is_object()) {
                self.learn_below("", &document.value);
                strings("", &document.value, &mut |key, leaf| self.learn_held(key, leaf));
            }
        }
    }

    /// For an object that the user wrote. A ConfigMap of theirs may hold a values file, whose keys tell as they do in any other.
    pub fn learn_users_object(&mut self, object: &Object) {
        self.learn_object(object);
        if object.key().is("", "ConfigMap") {
            self.learn_below("", &object["data"]);
            strings("", &object["data"], &mut |_, file| {
                let documents = yaml::documents("", file).unwrap_or_default();
                documents.iter().for_each(|document| self.learn_below("", &document.value));
            });
        }
    }

    /// Learns what a Secret holds under `key`, unless it is an everyday word.
    pub fn learn_held(&mut self, key: &str, word: &str) {
        if names_a_credential(key) || (word.len() >= 8 && !is_plain_word(word)) {
            self.learn(word);
        }
    }

    /// The secrets that can be replaced wherever they occur.
    pub fn hidden(&self) -> impl Iterator<Item = &String> {
        self.secrets.iter().filter(|secret| !self.public.iter().any(|word| word.contains(*secret)))
    }

    pub fn learn(&mut self, secret: &str) {
        if secret.trim().len() >= SHORTEST
            && !["true", "false", "none", "null"].contains(&secret.to_lowercase().as_str())
        {
            self.secrets.insert(secret.into());
        }
    }
}

pub(super) fn is_plain_word(word: &str) -> bool {
    word.len() < 16 && word.chars().all(|c| c.is_ascii_alphabetic())
}

/// Visits every string in `value` with the key that it stands under.
pub(super) fn strings(key: &str, value: &Value, visit: &mut impl FnMut(&str, &str)) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, item)| strings(key, item, visit)),
        Value::Array(list) => list.iter().for_each(|item| strings(key, item, visit)),
        Value::String(word) => visit(key, word),
        _ => {}
    }
}

pub(super) fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

pub(super) fn secret_values(secret: &Value) -> Vec<(String, Vec<u8>)> {
    let mut values = Vec::new();
    for field in ["data", "stringData"] {
        for (name, value) in secret[field].as_object().into_iter().flatten() {
            let written = value
                .as_str()
                .map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, Into::into);
            let decoded =
                (field == "data").then(|| BASE64_STANDARD.decode(written.replace(['\n', '\r'], "")).ok()).flatten();
            values.push((name.clone(), decoded.unwrap_or(written.into_bytes())));
        }
    }
    values
}

/// Whether a value under this key, such as `adminPassword`, is taken for a secret.
pub fn names_a_credential(key: &str) -> bool {
    const ENDINGS: [&str; 14] = [
        "password",
        "passwd",
        "pass",
        "passphrase",
        "pwd",
        "secret",
        "token",
        "credential",
        "credentials",
        "apikey",
        "accesskey",
        "secretkey",
        "privatekey",
        "licensekey",
    ];
    let key = key.to_lowercase().replace(['-', '_', '.'], "");
    !key.starts_with("existing") && ENDINGS.iter().any(|ending| key.ends_with(ending))
}

/// Whether a line of a user's file has a credential's key, or an address with a user in it.
pub(crate) fn may_hold_credential(line: &str) -> bool {
    let has_user = |rest: &str| rest.split('/').next().is_some_and(|authority| authority.contains('@'));
    line.split([':', '=', '"', '\'']).any(names_a_credential) || line.split("://").skip(1).any(has_user)
}

/// People leave a `#` in a password unescaped, so one ends the authority only after a web address's host or port.
pub(super) fn url_password(word: &str) -> Option<&str> {
    let (scheme, rest) = word.split_once("://")?;
    let mut authority = rest.split('/').next()?;
    if let Some((before, _)) =
        authority.split_once(['#', '?']).filter(|_| scheme.ends_with("http") || scheme.ends_with("https"))
        && (before.contains('@') || before.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()))
    {
        authority = before;
    }
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_port_and_a_charts_name_are_no_password() {
        let urls = ["https://host:8443#minio@5.4.0", "https://me:word@host:8443#minio@5.4.0", "pg://me:12#4@db"];
        assert_eq!(urls.map(url_password), [None, Some("word"), Some("12#4")]);
    }

    #[test]
    fn a_values_file_in_a_secret_is_learnt_value_by_value() {
        let values = json!({"values.yaml": "db: {password: tiny, dsn: host=db-1, mode: standalone}"});
        let mut known = Credentials::default();
        known.learn_object(&json!({"apiVersion": "v1", "kind": "Secret", "stringData": values}).into());
        assert_eq!(["tiny", "host=db-1", "standalone"].map(|word| known.secrets.contains(word)), [true, true, false]);
    }

    #[test]
    fn a_users_config_map_gives_up_only_what_its_keys_call_a_credential() {
        let data = json!({"values.yaml": "db: {password: sesame, host: db-1.example.com}", "apiToken": "open-up"});
        let mut known = Credentials::default();
        known.learn_users_object(&json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data}).into());
        assert_eq!(Vec::from_iter(&known.secrets), ["open-up", "sesame"]);
    }
}
