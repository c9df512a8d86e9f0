//! Keeps secrets out of recordings, and so out of reports.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, Mac};
use serde_json::Value;
use sha2::Sha256;

use super::{Event, Recording, probe::Probe};
use crate::object::{Object, items, text};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Shorter text occurs by chance.
const SHORTEST: usize = 4;

/// What a Secret's value was, as far as its digest tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretClass {
    Certificate,
    PrivateKey,
    Other,
}

impl SecretClass {
    /// The class of a whole digest, such as `<secret:cert:0123456789ab>`. `None` for other text.
    pub fn of_digest(digest: &str) -> Option<Self> {
        let (word, _) = digest.strip_prefix("<secret:")?.strip_suffix('>')?.split_once(':')?;
        [Self::Certificate, Self::PrivateKey, Self::Other].into_iter().find(|class| class.word() == word)
    }

    fn of(bytes: &[u8]) -> Self {
        match String::from_utf8_lossy(bytes).trim_start().lines().next().unwrap_or_default() {
            "-----BEGIN CERTIFICATE-----" => Self::Certificate,
            line if line.starts_with("-----BEGIN") && line.ends_with("PRIVATE KEY-----") => Self::PrivateKey,
            _ => Self::Other,
        }
    }

    fn word(self) -> &'static str {
        match self {
            Self::Certificate => "cert",
            Self::PrivateKey => "key",
            Self::Other => "text",
        }
    }
}

/// Replaces secrets by digests under a key that is never written down. Equal
/// secrets get equal digests, plain or in base64, so checks can still compare them.
///
/// Every value of a Secret is replaced where it stands (`stringData` moves to
/// `data`). Those that look like credentials, and values under keys such as
/// `password`, are also replaced wherever else they occur.
pub struct Redactor {
    key: [u8; 32],
    secrets: BTreeSet<String>,
    /// Names, kinds and keys. A secret that is one of them hides nothing, and replacing it would break references.
    public: BTreeSet<String>,
}

impl Redactor {
    pub fn new(key: [u8; 32]) -> Self {
        Self { key, secrets: BTreeSet::new(), public: BTreeSet::new() }
    }

    /// Learns the credentials among chart values, or in any other JSON.
    pub fn learn_values(&mut self, values: &Value) {
        self.learn_below("", values);
    }

    /// Redacts a recording, and `texts` such as logs with what it learns from the recording.
    pub fn redact<'a>(mut self, mut recording: Recording, texts: impl Iterator<Item = &'a mut String>) -> Recording {
        for entry in &recording.entries {
            match &entry.event {
                Event::Change { object, .. } => self.learn_object(object),
                Event::Manifest(manifest) => {
                    manifest.objects.iter().for_each(|declared| self.learn_object(&declared.object))
                }
                _ => {}
            }
        }
        let scrubber = Scrubber::new(&self);
        texts.for_each(|text| scrubber.any(text));
        for entry in &mut recording.entries {
            match &mut entry.event {
                Event::Change { object, .. } => scrubber.object(object),
                Event::Manifest(manifest) => {
                    manifest.objects.iter_mut().for_each(|declared| scrubber.object(&mut declared.object))
                }
                Event::StepStart(_) | Event::Revision(_) | Event::Round { .. } | Event::Drift(_) => {}
                Event::StepEnd { outcome, .. } => scrubber.any(outcome),
                Event::Request(request) => scrubber.any(&mut request.message),
                Event::Engine(state) => scrubber.any(&mut state.summary),
                Event::Probe(Probe::Fresh(fresh)) => (fresh.admitted.iter_mut())
                    .chain(fresh.on_install.iter_mut().map(|declared| &mut declared.object))
                    .for_each(|object| scrubber.object(object)),
                Event::Probe(Probe::Resources(found)) => {
                    found.reads.iter_mut().for_each(|read| scrubber.any(read));
                    found.writes.iter_mut().for_each(|write| scrubber.any(&mut write.refusal));
                }
                Event::Probe(probe) => scrubber.any(probe),
                Event::Unsettled { state: text, .. }
                | Event::Gap { reason: text }
                | Event::End { error: Some(text) } => scrubber.any(text),
                Event::End { error: None } => {}
            }
        }
        recording
    }

    fn learn_below(&mut self, key: &str, value: &Value) {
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
            let plain_word = word.len() < 16 && word.chars().all(|c| c.is_ascii_alphabetic());
            if names_a_credential(&name) || (word.len() >= 8 && !plain_word) {
                self.learn(&word);
            }
        }
    }

    fn learn(&mut self, secret: &str) {
        if secret.trim().len() >= SHORTEST
            && !["true", "false", "none", "null"].contains(&secret.to_lowercase().as_str())
        {
            self.secrets.insert(secret.into());
        }
    }

    fn digest(&self, bytes: &[u8]) -> String {
        if bytes.is_empty() {
            return String::new();
        }
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.key).expect("HMAC takes a key of any length");
        mac.update(bytes);
        format!("<secret:{}:{}>", SecretClass::of(bytes).word(), hex::encode(&mac.finalize().into_bytes()[..6]))
    }
}

fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

fn secret_values(secret: &Value) -> Vec<(String, Vec<u8>)> {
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

fn names_a_credential(key: &str) -> bool {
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

fn url_password(word: &str) -> Option<&str> {
    let authority = word.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

struct Scrubber<'a> {
    redactor: &'a Redactor,
    finder: AhoCorasick,
    digests: Vec<String>,
}

impl<'a> Scrubber<'a> {
    fn new(redactor: &'a Redactor) -> Self {
        let (mut forms, mut digests) = (Vec::new(), Vec::new());
        for secret in
            redactor.secrets.iter().filter(|secret| !redactor.public.iter().any(|word| word.contains(*secret)))
        {
            let quoted = Value::from(secret.as_str()).to_string();
            for form in [secret, &BASE64_STANDARD.encode(secret), &quoted[1..quoted.len() - 1]] {
                forms.push(form.to_string());
                digests.push(redactor.digest(secret.as_bytes()));
            }
        }
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(forms);
        Self { redactor, finder: finder.expect("a cluster's secrets fit in an automaton"), digests }
    }

    fn object(&self, object: &mut Object) {
        let mut value = object.to_value();
        self.value(&mut value);
        *object = value.into();
    }

    /// Scrubs every string in `item`. One that names an enum's variant stays as it is only if it holds no secret.
    fn any<T: serde::Serialize + serde::de::DeserializeOwned>(&self, item: &mut T) {
        let mut value = serde_json::to_value(&*item).expect("recorded types are plain JSON");
        self.value(&mut value);
        // Only a secret that spells one of our own words can fail this, and that word is no secret.
        if let Ok(scrubbed) = serde_json::from_value(value) {
            *item = scrubbed;
        }
    }

    fn value(&self, value: &mut Value) {
        let data = is_secret(value).then(|| secret_values(value));
        match value {
            Value::String(word) if self.finder.is_match(word.as_str()) => {
                *word = self.finder.replace_all(word, &self.digests)
            }
            Value::Array(list) => list.iter_mut().for_each(|item| self.value(item)),
            Value::Object(map) => {
                for (key, item) in map.iter_mut() {
                    match key.as_str() {
                        LAST_APPLIED => *item = self.redactor.digest(text(item).as_bytes()).into(),
                        // The server's own identifiers, and schemas, hold a short secret only by chance.
                        "uid" | "resourceVersion" | "managedFields" | "openAPIV3Schema" => {}
                        _ => self.value(item),
                    }
                }
                if let Some(data) = data.filter(|data| !data.is_empty()) {
                    map.remove("stringData");
                    map.insert(
                        "data".into(),
                        data.into_iter().map(|(name, bytes)| (name, self.redactor.digest(&bytes))).collect(),
                    );
                }
            }
            _ => {}
        }
    }
}
