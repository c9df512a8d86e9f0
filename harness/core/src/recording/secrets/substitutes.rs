//! The texts that take the place of secrets in a copy of a cluster, and the way back for a secret that the user gives
//! again.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    credentials::{has_word, is_distinctive, is_secret, stands_alone},
    exchange::{Exchange, entries},
    fields::{Field, visit},
    known::is_long,
    scrubber::SecretClass,
    shape::reshape,
    survey::{SecretPlaces, Survey},
};
use crate::{
    object::{FieldPath, Object},
    recording::Declared,
};

/// How many hexadecimal digits of a secret's hash are kept. One wrong guess in a million fits them too.
const MARK_DIGITS: usize = 5;
/// A longer secret is recognised only as a whole value or a whole file, and not within one.
const LONGEST_WORD: usize = 256;
/// The characters that a substitute keeps, so that an address or a configuration stays one.
const SEPARATORS: &str = " \t\r\n-_.:/@=,;\"'{}[]()";

/// The units that a quantity keeps.
const UNITS: [&str; 5] = ["Ki", "Mi", "Gi", "Ti", "m"];

/// A certificate and its key, as PEM, which take the place of every certificate and key.
pub struct ThrowawayIdentity {
    pub certificate: String,
    pub key: String,
}

/// The substitutes of one copy. They hold no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Substitutes {
    salt: String,
    list: Vec<Substitute>,
}

/// One text that stands for a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Substitute {
    text: String,
    /// The secret's length in bytes.
    length: usize,
    /// The start of the secret's salted hash.
    mark: String,
    /// The keys of the Secrets' entries that hold the text.
    entries: BTreeSet<String>,
    /// The keys of the values that hold the text.
    fields: BTreeSet<String>,
    /// Whether the text also stands within other text.
    anywhere: bool,
}

impl Substitute {
    /// Adds to `exchange` that `new` replaces `old` in all the places of this substitute.
    fn add_to(&self, exchange: &mut Exchange, old: &str, new: &str) {
        let pair = |key: &String| ((key.clone(), old.into()), new.into());
        exchange.entries.extend(self.entries.iter().map(pair));
        exchange.fields.extend(self.fields.iter().map(pair));
        if self.anywhere {
            exchange.anywhere.insert(old.into(), new.into());
        }
    }
}

impl Substitutes {
    /// Replaces the secrets in `objects`. Equal secrets get equal substitutes, which follow from `key` alone, so that key
    /// must be random and is never written down.
    pub fn put_into(objects: &mut Vec<Object>, key: &[u8; 32], identity: &ThrowawayIdentity) -> Self {
        let survey = Survey::of(objects);
        let mut within_values = Exchange::default();
        for (secret, places) in &survey.secrets {
            let pair = |field: &String| ((field.clone(), secret.clone()), substitute_for(secret, key, identity));
            within_values.fields.extend(places.fields.iter().map(pair));
        }
        // Each text to replace, with its substitute, its places, and whether it is unlikely to occur by chance.
        let mut all: BTreeMap<String, (String, SecretPlaces, bool)> = BTreeMap::new();
        for (secret, places) in &survey.secrets {
            let substitute = match survey.values_files.get(secret) {
                Some(values) => within_values.in_values(values).to_string(),
                None => substitute_for(secret, key, identity),
            };
            let is_rare = is_long(secret) || (places.is_credential && is_distinctive(secret));
            for (form, new) in forms(secret).into_iter().zip(forms(&substitute)) {
                let is_rare = is_rare || is_long(&form);
                all.entry(form).or_insert((new, SecretPlaces::default(), is_rare));
            }
            all.insert(secret.clone(), (substitute, places.clone(), is_rare));
        }
        let rare = all.iter().filter(|(_, (.., is_rare))| *is_rare).map(|(secret, _)| secret.as_str());
        let spread = survey.replaceable_among(&Vec::from_iter(rare));
        let mut substitutes = Self { salt: hex::encode(&mac(key, "salt")[..16]), list: Vec::new() };
        let mut exchange = Exchange::default();
        for (secret, (text, SecretPlaces { entries, fields, .. }, _)) in &all {
            let anywhere = spread.contains(secret.as_str());
            if anywhere || !entries.is_empty() || !fields.is_empty() {
                let substitute = Substitute {
                    text: text.clone(),
                    length: secret.len(),
                    mark: substitutes.mark(secret),
                    entries: entries.clone(),
                    fields: fields.clone(),
                    anywhere,
                };
                substitute.add_to(&mut exchange, secret, text);
                substitutes.list.push(substitute);
            }
        }
        *objects = exchange.in_objects(objects);
        substitutes
    }

    /// Returns the exchange that puts back each secret that the `values` or the `files` of a change hold. An upgrade
    /// that gives the same password again would otherwise seem to change it.
    pub fn revealed_by<'a>(&self, values: &[Value], files: impl Iterator<Item = &'a str>) -> Exchange {
        let mut texts = Vec::new();
        for tree in values {
            visit(tree, Field::DATA, &mut |_, _, text| texts.push(text.to_string()));
        }
        texts.extend(files.map(String::from));
        let lengths: BTreeSet<usize> = self.list.iter().map(|one| one.length).collect();
        let words = self.list.iter().filter(|one| one.anywhere && one.length <= LONGEST_WORD);
        let word_lengths: BTreeSet<usize> = words.map(|one| one.length).collect();
        let mut tried = BTreeSet::new();
        let mut known = BTreeMap::new();
        for text in &texts {
            let whole = [text.as_str(), text.trim()].into_iter().filter(|whole| lengths.contains(&whole.len()));
            for candidate in whole.chain(words_of(text, &word_lengths)).filter(|candidate| tried.insert(*candidate)) {
                known.entry((candidate.len(), self.mark(candidate))).or_insert(candidate);
            }
        }
        let mut exchange = Exchange::default();
        for substitute in &self.list {
            if let Some(secret) = known.get(&(substitute.length, substitute.mark.clone())) {
                substitute.add_to(&mut exchange, &substitute.text, secret);
            }
        }
        exchange
    }

    /// Returns the exchange that makes a release look as if it had been installed with the substitutes. `stored` is its
    /// manifest, and `rendered` what its own chart gives on the copy, where `live` finds an object. What a chart builds
    /// from a secret, such as an address or a checksum, would otherwise seem to change in the next upgrade.
    pub fn derived_in(
        &self,
        stored: &[Declared],
        rendered: &[Declared],
        live: impl Fn(&Object) -> Option<Object>,
    ) -> Exchange {
        let has_substitute = |text: &str| self.list.iter().any(|one| has_word(text, one.text.trim()));
        let held = rendered.iter().filter(|one| is_secret(&one.object)).flat_map(|one| entries(&one.object));
        let renders_substitutes = held.into_iter().any(|(_, text)| has_substitute(&text));
        let mut exchange = Exchange::default();
        for new in rendered {
            let Some(old) = stored.iter().find(|old| old.object.key() == new.object.key()) else { continue };
            if is_secret(&new.object) {
                let before: BTreeMap<_, _> = entries(&old.object).collect();
                let now: BTreeMap<_, _> = live(&old.object).iter().flat_map(|secret| entries(secret)).collect();
                for (key, text) in entries(&new.object) {
                    let is_stable = !new.unstable.contains(&FieldPath::of(&["data", &key]));
                    let Some(was) = before.get(&key).filter(|was| is_stable && **was != text) else { continue };
                    // A subchart is the new version's, so it may really give another text.
                    let is_same =
                        !new.template.contains("/charts/") || has_substitute(&text) || self.stands_for(was, &text);
                    if is_same && now.get(&key) != Some(&text) {
                        exchange.entries.insert((key, was.clone()), text);
                    }
                }
                continue;
            }
            visit(&new.object, Field::top(&new.object), &mut |path, field, text| {
                let was = path.get(&old.object).and_then(Value::as_str);
                let Some(was) = was.filter(|was| *was != text && !new.unstable.contains(path)) else { return };
                if has_substitute(text) || has_substitute(was) || (renders_substitutes && is_digest(was, text)) {
                    exchange.fields.insert((field.key.into(), was.into()), text.into());
                }
            });
        }
        exchange
    }

    fn stands_for(&self, substitute: &str, secret: &str) -> bool {
        self.list.iter().any(|one| one.text == substitute && one.mark == self.mark(secret))
    }

    fn mark(&self, secret: &str) -> String {
        hex::encode(Sha256::new().chain_update(&self.salt).chain_update(secret).finalize())[..MARK_DIGITS].into()
    }
}

/// Whether two texts look like the results of one hash function.
fn is_digest(one: &str, other: &str) -> bool {
    one.len() == other.len() && one.len() >= 8 && one.bytes().chain(other.bytes()).all(|byte| byte.is_ascii_hexdigit())
}

/// The parts of `text` that have one of these lengths, and that no letter or digit joins to their neighbours.
fn words_of<'a>(text: &'a str, lengths: &BTreeSet<usize>) -> impl Iterator<Item = &'a str> {
    let starts = text.char_indices().map(|(start, _)| start).filter(|_| !lengths.is_empty());
    starts.filter(|start| stands_alone(text, *start, text.len())).flat_map(move |start| {
        let word =
            move |length: &usize| text.get(start..start + length).filter(|_| stands_alone(text, start, start + length));
        lengths.iter().filter_map(word)
    })
}

/// The other ways in which a chart writes a secret: without the space around it, in base64, in a JSON string, and as
/// its hash.
fn forms(secret: &str) -> [String; 4] {
    let quoted = Value::from(secret).to_string();
    [
        secret.trim().into(),
        BASE64_STANDARD.encode(secret),
        quoted[1..quoted.len() - 1].into(),
        hex::encode(Sha256::digest(secret)),
    ]
}

fn mac(key: &[u8; 32], text: &str) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().into()
}

/// Other text that a chart or Kubernetes takes in place of `secret`.
fn substitute_for(secret: &str, key: &[u8; 32], identity: &ThrowawayIdentity) -> String {
    reshape(secret, &mut |text| {
        let seed = mac(key, text.trim());
        let pem = match SecretClass::of(text.as_bytes()) {
            SecretClass::Certificate => &identity.certificate,
            SecretClass::PrivateKey => &identity.key,
            SecretClass::Other => return of_same_type(text, seed).unwrap_or_else(|| scrambled(text, seed)),
        };
        // Readers of PEM skip the comment, which tells the substitutes of different certificates apart.
        format!("{pem}# {}{}", hex::encode(&seed[..8]), &text[text.trim_end().len()..])
    })
}

/// Another address or quantity, if `text` is one. A manifest may put a Secret's value where Kubernetes validates it.
fn of_same_type(text: &str, seed: [u8; 32]) -> Option<String> {
    let (address, rest) = text.split_at(text.find(['/', ':', '\n']).unwrap_or(text.len()));
    if address.parse::<Ipv4Addr>().is_ok() && rest.len() <= ":65535".len() {
        // The range is reserved for tests. A prefix's length says nothing, and has few valid values.
        let rest = if rest.starts_with('/') { rest.into() } else { scrambled(rest, seed) };
        return Some(format!("198.18.{}.{}{rest}", seed[0], seed[1].clamp(1, 254)));
    }
    let number = UNITS.iter().find_map(|unit| text.strip_suffix(unit))?;
    number.parse::<u16>().ok().map(|_| scrambled(number, seed) + &text[number.len()..])
}

/// Text with the length, the separators and the scheme of `text`. A number stays one, and so does a hexadecimal text.
fn scrambled(text: &str, seed: [u8; 32]) -> String {
    let (scheme, rest) = text.split_at(text.find("://").filter(|at| *at < 16).unwrap_or(0));
    let only = |fits: fn(&char) -> bool| rest.chars().all(|letter| fits(&letter) || SEPARATORS.contains(letter));
    let alphabet: &[u8] = if only(char::is_ascii_digit) {
        // Five of these digits are still a port.
        b"12345"
    } else if only(char::is_ascii_hexdigit) {
        b"abcdef"
    } else {
        b"bcdghjkmpqvwxz"
    };
    let blocks = std::iter::successors(Some(seed), |block| Some(Sha256::digest(block).into()));
    let mut letters = blocks.flatten().map(|byte| char::from(alphabet[usize::from(byte) % alphabet.len()]));
    let replace = |letter| if SEPARATORS.contains(letter) { letter } else { letters.next().unwrap_or('x') };
    scheme.chars().chain(rest.chars().map(replace)).collect()
}
