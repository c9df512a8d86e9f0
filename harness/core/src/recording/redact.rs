//! Keeps secrets out of recordings, and so out of reports.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, Mac};
use serde_json::Value;
use sha2::Sha256;

use super::{
    Event, Recording,
    credentials::{Credentials, is_secret, secret_values},
    probe::Probe,
};
use crate::object::{Object, text};

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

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

    pub(super) fn of(bytes: &[u8]) -> Self {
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
    known: Credentials,
}

impl Redactor {
    pub fn new(key: [u8; 32]) -> Self {
        Self { key, known: Credentials::default() }
    }

    /// Learns the credentials among chart values, or in any other JSON.
    pub fn learn_values(&mut self, values: &Value) {
        self.known.learn_below("", values);
    }

    /// An object that the user's own step applies.
    pub fn learn_object(&mut self, object: &Object) {
        self.known.learn_users_object(object);
    }

    /// Redacts a recording, and `texts` such as logs with what it learns from the recording.
    pub fn redact<'a>(mut self, mut recording: Recording, texts: impl Iterator<Item = &'a mut String>) -> Recording {
        for entry in &recording.entries {
            match &entry.event {
                Event::Change { object, .. } => self.known.learn_object(object),
                Event::Manifest(manifest) => {
                    manifest.objects.iter().for_each(|declared| self.known.learn_object(&declared.object))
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

    fn digest(&self, bytes: &[u8]) -> String {
        if bytes.is_empty() {
            return String::new();
        }
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.key).expect("HMAC takes a key of any length");
        mac.update(bytes);
        format!("<secret:{}:{}>", SecretClass::of(bytes).word(), hex::encode(&mac.finalize().into_bytes()[..6]))
    }
}

struct Scrubber<'a> {
    redactor: &'a Redactor,
    finder: AhoCorasick,
    digests: Vec<String>,
}

impl<'a> Scrubber<'a> {
    fn new(redactor: &'a Redactor) -> Self {
        let (mut forms, mut digests) = (Vec::new(), Vec::new());
        for secret in redactor.known.hidden() {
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
