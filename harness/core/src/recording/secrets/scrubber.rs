//! Replaces what is known to be secret by digests. The same text in the same field always comes out the same, and other
//! text differently, so checks can still compare.

use std::{cell::RefCell, collections::BTreeMap};

use aho_corasick::{AhoCorasick, AhoCorasickBuilder, AhoCorasickKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, Mac};
use serde_json::Value;
use sha2::Sha256;

use super::{
    credentials::{is_credential, is_distinctive, is_secret, secret_values, stands_alone},
    fields::{Field, Siblings, Usage, flag},
    known::{KnownSecrets, is_long},
    shape::decoded,
    written,
};
use crate::{credential_names::names_a_credential, object::Object};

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

/// Where a piece of text is replaced. The likelier it is to occur by chance, the fewer the places.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ReplacedIn {
    /// Everywhere, even in names and keys, and by a word that is valid there.
    Names,
    /// Everywhere else.
    Anywhere,
    /// As a whole word, in text and messages.
    Word,
    /// Between quotes, in messages.
    Quoted,
    /// In logs, and where a message repeats JSON or a command line.
    Dumped,
}

/// The kind of text that is scrubbed, from the one that tolerates the fewest replacements to the one that tolerates
/// most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Medium {
    Name,
    Setting,
    Text,
    Message,
    Log,
}

/// Puts digests in place of the known secrets.
pub(super) struct Scrubber<'a> {
    key: [u8; 32],
    known: &'a KnownSecrets,
    finder: AhoCorasick,
    /// Where each pattern of `finder` is replaced.
    reaches: Vec<ReplacedIn>,
    /// The texts that have been scrubbed, kept because objects repeat most of their text in every state.
    done: RefCell<BTreeMap<(Medium, String), String>>,
}

impl<'a> Scrubber<'a> {
    /// Prepares to replace the `known` secrets. `unused` are the user's values that no recorded object shows.
    pub fn new(key: [u8; 32], known: &'a KnownSecrets, unused: &[&String]) -> Self {
        let is_hidden = |word: &&String| word.len() >= 3 && !known.public.has(word);
        let words = known.secrets.iter().filter(|word| !is_distinctive(word)).filter(is_hidden);
        let short = known.contents.iter().filter(|word| !is_long(word)).filter(is_hidden);
        let is_prose = |word: &str| word.len() < 4 || names_a_credential(word);
        let all = (known.names.iter().map(|name| (name, ReplacedIn::Names)))
            .chain(known.distinctive().map(|secret| (secret, ReplacedIn::Anywhere)))
            .chain(words.map(|word| (word, if is_prose(word) { ReplacedIn::Quoted } else { ReplacedIn::Word })))
            .chain(short.map(|word| (word, ReplacedIn::Quoted)))
            .chain(unused.iter().map(|value| (*value, ReplacedIn::Dumped)));
        let mut patterns = BTreeMap::new();
        for (secret, reach) in all {
            for form in forms(secret) {
                let reach = if form == *secret { reach } else { reach.max(ReplacedIn::Anywhere) };
                patterns.entry(form).and_modify(|own: &mut ReplacedIn| *own = reach.min(*own)).or_insert(reach);
            }
        }
        let finder = finder().build(patterns.keys()).expect("a cluster's secrets fit in an automaton");
        Self { key, known, finder, reaches: patterns.into_values().collect(), done: RefCell::default() }
    }

    /// Replaces the secrets in an object.
    pub fn object(&self, object: &mut Object) {
        let mut value = object.to_value();
        self.value(&mut value, Field::top(object));
        // Manifests and the mirror share objects, and a copy of each would double a recording's memory.
        if value != **object {
            *object = value.into();
        }
    }

    fn value(&self, value: &mut Value, field: Field) {
        let data = is_secret(value).then(|| secret_values(value)).filter(|data| !data.is_empty());
        match value {
            Value::String(_) if field.is_bookkeeping() && ["uid", "resourceVersion"].contains(&field.key) => {}
            Value::String(text) if field.key == LAST_APPLIED || self.is_secret(field, text) => *text = self.whole(text),
            Value::String(text) => {
                let medium = match field.usage {
                    Usage::Name => Medium::Name,
                    Usage::Label | Usage::Setting => Medium::Setting,
                    Usage::Text if field.key == "message" => Medium::Message,
                    Usage::Text => Medium::Text,
                };
                *text = self.text(text, medium);
            }
            Value::Number(number) if field.usage == Usage::Text && self.is_secret(field, &number.to_string()) => {
                *value = self.whole(&number.to_string()).into();
            }
            Value::Array(list) => {
                let mut before = None;
                for item in list {
                    let own = flag(item).map(String::from);
                    self.value(item, field.item(before.as_deref()));
                    before = own;
                }
            }
            Value::Object(map) => {
                if data.is_some() {
                    map.retain(|key, _| key != "data" && key != "stringData");
                }
                let siblings = Siblings::of(map);
                map.iter_mut().for_each(|(key, item)| self.value(item, siblings.field(field, key)));
                if !self.known.names.is_empty() {
                    let entries = std::mem::take(map).into_iter();
                    *map = entries.map(|(key, item)| (self.text(&key, Medium::Name), item)).collect();
                }
                if let Some(data) = data {
                    let data = data.iter().map(|(key, bytes)| (self.text(key, Medium::Name), self.digest(bytes)));
                    map.insert("data".into(), data.collect());
                }
            }
            _ => {}
        }
    }

    /// Whether a field is secret as a whole.
    fn is_secret(&self, field: Field, text: &str) -> bool {
        let KnownSecrets { contents, keyed, public, .. } = self.known;
        let is_content = contents.contains(text);
        match field.usage {
            Usage::Name => false,
            _ if is_content && keyed.contains(&(field.key.into(), text.into())) => true,
            Usage::Text if is_content && text.len() >= 3 && !public.has(text) => true,
            _ => field.may_hold_credential() && is_credential(field.key, text) && !public.is_reference(field.key, text),
        }
    }

    /// Replaces the known secrets in a text, and whatever it holds under a credential's key.
    pub fn text(&self, text: &str, medium: Medium) -> String {
        if medium == Medium::Name && self.known.names.is_empty() {
            return text.into();
        }
        let scrub = || {
            let text = self.replace_known(text, medium);
            if medium == Medium::Name {
                return text;
            }
            written::replace(&text, |written, secret| {
                let stays = (written.may_be_prose && medium != Medium::Text)
                    || self.known.public.is_reference(written.key, secret);
                (!stays).then(|| self.whole(secret))
            })
        };
        self.done.borrow_mut().entry((medium, text.into())).or_insert_with(scrub).clone()
    }

    /// Replaces each known secret that may be replaced in this medium.
    fn replace_known(&self, text: &str, medium: Medium) -> String {
        let applies = |reach, start: usize, end: usize| {
            let before = text[..start].trim_end_matches(['"', '\\']);
            let is_quoted = text[..start].ends_with(['"', '\'']) && text[end..].starts_with(['"', '\'', '\\']);
            match reach {
                ReplacedIn::Names => true,
                ReplacedIn::Anywhere => medium >= Medium::Setting,
                ReplacedIn::Word => medium >= Medium::Text && stands_alone(text, start, end),
                ReplacedIn::Quoted => medium >= Medium::Message && is_quoted,
                ReplacedIn::Dumped => {
                    medium == Medium::Log || (medium == Medium::Message && before.ends_with([':', '=']))
                }
            }
        };
        let found = self.finder.find_overlapping_iter(text);
        let found = found.map(|found| (found.start(), found.end(), self.reaches[found.pattern().as_usize()]));
        let mut found: Vec<_> = found.filter(|(start, end, reach)| applies(*reach, *start, *end)).collect();
        found.sort();
        // Secrets that overlap become one, so that no end of either is left.
        found.dedup_by(|next, first| {
            let overlaps = next.0 < first.1;
            if overlaps && next.1 > first.1 {
                first.1 = next.1;
                first.2 = next.2;
            }
            overlaps
        });
        let mut replaced = String::new();
        let mut done = 0;
        for (start, end, reach) in found {
            let secret = &text[start..end];
            replaced += &text[done..start];
            replaced += &if reach == ReplacedIn::Names {
                format!("secret-{}", self.mac(secret.as_bytes()))
            } else {
                self.whole(secret)
            };
            done = end;
        }
        replaced + &text[done..]
    }

    /// The digest of a whole text. A `caBundle` is the base64 of what a Secret holds, and gets the same digest.
    fn whole(&self, text: &str) -> String {
        let pem = decoded(text).filter(|plain| SecretClass::of(plain.as_bytes()) != SecretClass::Other);
        self.digest(pem.as_deref().unwrap_or(text).as_bytes())
    }

    fn digest(&self, bytes: &[u8]) -> String {
        if bytes.is_empty() {
            return String::new();
        }
        format!("<secret:{}:{}>", SecretClass::of(bytes).word(), self.mac(bytes))
    }

    fn mac(&self, bytes: &[u8]) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(&self.key).expect("HMAC takes a key of any length");
        mac.update(bytes);
        hex::encode(&mac.finalize().into_bytes()[..6])
    }
}

/// A builder for the automaton that finds secrets. A secret may be a whole file, for which the default kind would take
/// gigabytes.
pub(super) fn finder() -> AhoCorasickBuilder {
    let mut builder = AhoCorasick::builder();
    builder.kind(Some(AhoCorasickKind::NoncontiguousNFA));
    builder
}

/// How programs quote a field: as a Secret holds it, or in JSON, which Go writes in two ways, up to twice over.
fn forms(secret: &str) -> Vec<String> {
    let quote = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_string()
    };
    let json = quote(secret);
    let go = json.replace('&', r"\u0026").replace('<', r"\u003c").replace('>', r"\u003e");
    vec![secret.into(), BASE64_STANDARD.encode(secret), quote(&json), quote(&go), json, go]
}
