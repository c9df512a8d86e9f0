//! Finds the secret texts in a copy of a cluster, and where each stands.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    credentials::{has_word, is_credential, is_distinctive, is_literal, is_secret, stands_alone},
    exchange::{entries, is_free, last_applied},
    fields::{Field, visit},
    known::{PublicWords, is_long},
    scrubber::finder,
    written,
};
use crate::{
    credential_names::may_name_a_secret,
    object::Object,
    stored_release::{StoredRelease, chart_files, manifest_objects, manifest_with_hooks},
};

/// The keys under which one secret text stands whole.
#[derive(Clone, Default)]
pub(super) struct SecretPlaces {
    /// The keys of Secrets' entries.
    pub entries: BTreeSet<String>,
    /// The keys of a release's values.
    pub fields: BTreeSet<String>,
    /// Whether a key says that the text is a credential.
    pub is_credential: bool,
}

/// The secret texts of a copy, and all of its other text.
#[derive(Default)]
pub(super) struct Survey {
    pub secrets: BTreeMap<String, SecretPlaces>,
    /// Names, labels and settings, which must stay as they are.
    fixed_texts: BTreeSet<String>,
    /// Every other text that is no Secret's entry.
    free_texts: BTreeSet<String>,
    public: PublicWords,
}

impl Survey {
    pub fn of(objects: &[Object]) -> Self {
        let mut survey = Self::default();
        let mut payloads = Vec::new();
        for object in objects {
            match StoredRelease::of(object) {
                Some(stored) => payloads.extend(stored.payload().ok()),
                None => survey.look_at_object(object),
            }
        }
        payloads.iter().for_each(|payload| survey.look_at_record(payload));
        survey
    }

    /// Returns those of `texts` that occur outside Secrets, and only where other text can take their place.
    pub fn replaceable_among<'a>(&self, texts: &[&'a str]) -> BTreeSet<&'a str> {
        let finder = finder().build(texts).expect("a cluster's secrets fit in an automaton");
        let found_in = |all: &BTreeSet<String>| {
            let mut found = BTreeSet::new();
            for text in all {
                let words = finder.find_overlapping_iter(text).filter(|one| stands_alone(text, one.start(), one.end()));
                found.extend(words.map(|word| texts[word.pattern().as_usize()]));
            }
            found
        };
        &found_in(&self.free_texts) - &found_in(&self.fixed_texts)
    }

    fn look_at_object(&mut self, object: &Value) {
        self.public.learn(object);
        if let Some(applied) = last_applied(object) {
            self.look_at_object(&applied);
        }
        for (key, text) in is_secret(object).then(|| entries(object)).into_iter().flatten() {
            if !text.trim().is_empty() {
                self.note_credentials_within(&text);
                let places = self.secrets.entry(text.clone()).or_default();
                places.is_credential |= is_credential(&key, &text);
                places.entries.insert(key);
            }
        }
        visit(object, Field::top(object), &mut |path, field, text| {
            if !is_secret(object) || path.is_under(&["metadata"]) {
                let texts = if is_free(field) { &mut self.free_texts } else { &mut self.fixed_texts };
                texts.insert(text.into());
            }
        });
    }

    fn note_credentials_within(&mut self, text: &str) {
        for found in written::credentials(text) {
            let secret = &text[found.span];
            if is_distinctive(secret) && !self.public.is_reference(found.key, secret) {
                self.secrets.entry(secret.into()).or_default().is_credential = true;
            }
        }
    }

    /// Finds the values of a release that are credentials, or that reach its Secrets and nothing else.
    fn look_at_record(&mut self, payload: &Value) {
        let objects = manifest_objects(&manifest_with_hooks(payload));
        objects.iter().for_each(|object| self.look_at_object(object));
        let (secrets, others): (Vec<_>, Vec<_>) = objects.iter().partition(|object| is_secret(object));
        let held = Vec::from_iter(secrets.into_iter().flat_map(|secret| entries(secret)).map(|(_, text)| text));
        let mut shown = BTreeSet::new();
        for object in others {
            visit(object, Field::top(object), &mut |_, _, text| shown.extend([text.to_string()]));
        }
        let files =
            Vec::from_iter(chart_files(payload).into_values().filter_map(|bytes| String::from_utf8(bytes).ok()));
        let lands = |text: &str| {
            held.iter().any(|entry| entry.trim() == text.trim() || (is_long(text) && entry.contains(text.trim())))
        };
        // A word that a template compares values with decides what is rendered.
        let is_choice = |text: &str| {
            let quoted = format!("\"{text}\"");
            !is_distinctive(text) && (text.parse::<f64>().is_ok() || files.iter().any(|file| file.contains(&quoted)))
        };
        for (values, is_users) in [(&payload["config"], true), (&payload["chart"]["values"], false)] {
            visit(values, Field::DATA, &mut |_, field, text| {
                self.free_texts.insert(text.into());
                let is_name = self.public.is_reference(field.key, text)
                    || (may_name_a_secret(field.key) && self.fixed_texts.contains(text));
                let is_credential = is_credential(field.key, text) && !is_name && (is_users || lands(text));
                let is_held = || {
                    is_literal(text) && lands(text) && !is_choice(text) && !shown.iter().any(|own| has_word(own, text))
                };
                if is_credential || (is_users && is_held()) {
                    let places = self.secrets.entry(text.into()).or_default();
                    places.is_credential |= is_credential;
                    places.fields.insert(field.key.into());
                } else if is_users {
                    self.note_credentials_within(text);
                }
            });
        }
        visit(&payload["info"], Field::DATA, &mut |_, _, text| self.free_texts.extend([text.into()]));
        self.free_texts.extend(files);
    }
}
