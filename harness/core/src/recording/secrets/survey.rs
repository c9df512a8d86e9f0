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
    object::{Object, ObjectKey, items, text},
    stored_release::{StoredRelease, chart_files, manifest_objects, manifest_with_hooks},
    yaml,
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
    /// The Secrets' entries that a HelmRelease takes as its values or may take, with those values.
    pub values_files: BTreeMap<String, Value>,
    /// Names, labels and settings, which must stay as they are.
    fixed_texts: BTreeSet<String>,
    /// Every other text of the objects and the charts that is no Secret's entry.
    free_texts: BTreeSet<String>,
    /// The values that users gave their releases.
    given_texts: BTreeSet<String>,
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
        survey.look_at_values_files(objects);
        survey
    }

    /// Returns those of `texts` that occur outside Secrets, and only where other text can take their place.
    pub fn replaceable_among<'a>(&self, texts: &[&'a str]) -> BTreeSet<&'a str> {
        let free = found_in(texts, self.free_texts.iter().chain(&self.given_texts));
        &free - &found_in(texts, self.fixed_texts.iter())
    }

    /// Tells the secrets in a values file from the settings that the cluster or a chart shows anyway. Without those
    /// settings, and the file's keys, the release could not be delivered on the copy.
    fn look_at_values_files(&mut self, objects: &[Object]) {
        let releases = objects.iter().filter(|object| object.key().is("helm.toolkit.fluxcd.io", "HelmRelease"));
        let references = releases.flat_map(|own| items(&own["spec"]["valuesFrom"]).iter().map(move |one| (own, one)));
        let mut is_whole_file = BTreeMap::new();
        for (release, reference) in references {
            let key = ObjectKey::new("", text(&reference["kind"]), release.namespace(), text(&reference["name"]));
            let name = reference["valuesKey"].as_str().unwrap_or("values.yaml");
            is_whole_file.insert((key, name.to_string()), reference["targetPath"].is_null());
        }
        for secret in objects.iter().filter(|object| is_secret(object)) {
            for (name, file) in entries(secret) {
                // The change under test may be the first to name the Secret.
                let is_named_so = name.contains("values") && secret.annotation("meta.helm.sh/release-name").is_none();
                if is_whole_file.get(&(secret.key(), name)).copied().unwrap_or(is_named_so) {
                    let first = yaml::documents("", &file).ok().and_then(|all| all.into_iter().next());
                    let values = first.map(|document| document.value).filter(Value::is_object);
                    self.values_files.extend(values.map(|values| (file, values)));
                }
            }
        }
        let mut leaves = Vec::new();
        for values in self.values_files.values() {
            visit(values, Field::DATA, &mut |_, field, text| leaves.push((field.key.to_string(), text.to_string())));
        }
        leaves.retain(|(_, text)| is_literal(text));
        let texts = Vec::from_iter(leaves.iter().map(|(_, text)| text.as_str()));
        let shown = found_in(&texts, self.free_texts.iter().chain(&self.fixed_texts));
        for (key, text) in &leaves {
            let is_name = may_name_a_secret(key) && self.fixed_texts.contains(text);
            let is_credential = is_credential(key, text) && !is_name;
            if is_credential || !shown.contains(text.as_str()) {
                let places = self.secrets.entry(text.clone()).or_default();
                places.is_credential |= is_credential;
                places.fields.insert(key.clone());
            }
        }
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
                if is_users { &mut self.given_texts } else { &mut self.free_texts }.insert(text.into());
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

/// Those of `words` that stand alone somewhere in `texts`.
fn found_in<'a, 't>(words: &[&'a str], texts: impl Iterator<Item = &'t String>) -> BTreeSet<&'a str> {
    let finder = finder().build(words).expect("a cluster's secrets fit in an automaton");
    let mut found = BTreeSet::new();
    for text in texts {
        let alone = finder.find_overlapping_iter(text).filter(|one| stands_alone(text, one.start(), one.end()));
        found.extend(alone.map(|word| words[word.pattern().as_usize()]));
    }
    found
}
