//! What is known to be secret, and what is known to be public.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    credentials::{has_word, is_credential, is_distinctive, is_literal, is_secret, secret_values},
    fields::{Field, Usage, visit},
    written,
};
use crate::{
    credential_names::may_name_a_secret,
    object::{FieldPath, Segment, text},
    yaml,
};

/// The texts that have been learnt to be secret.
#[derive(Default)]
pub(super) struct KnownSecrets {
    /// Credentials, and the parts of fields that come from one.
    pub secrets: BTreeSet<String>,
    /// The values of Secrets, and the fields that a secret touches, whole. Some are everyday words.
    pub contents: BTreeSet<String>,
    /// The contents with their keys. Under those keys they are hidden even if they are public elsewhere.
    pub keyed: BTreeSet<(String, String)>,
    /// The parts of names and keys that come from a secret.
    pub names: BTreeSet<String>,
    /// The user's values that are unlikely to occur by chance, secret or not.
    pub values: BTreeSet<String>,
    pub public: PublicWords,
    /// The texts that have been searched for credentials, kept because objects repeat most of their text in every
    /// state.
    scanned: BTreeSet<String>,
}

/// The words that hold objects together. Hiding one hides nothing, and breaks references and messages.
#[derive(Default)]
pub(super) struct PublicWords {
    /// The names of objects, keys and images.
    names: BTreeSet<String>,
    /// The names of Secrets and of their keys.
    secrets: BTreeSet<String>,
    /// Labels and settings, in lower case.
    settings: BTreeSet<String>,
}

impl PublicWords {
    pub fn learn_name(&mut self, name: &str) {
        insert(&mut self.names, name);
    }

    /// Learns an object's names, labels and settings.
    pub fn learn(&mut self, object: &Value) {
        let keys = ["data", "stringData"].into_iter().filter_map(|field| object[field].as_object());
        let stores = matches!(text(&object["kind"]), "ConfigMap" | "Secret");
        for key in keys.flat_map(|map| map.keys()).filter(|_| stores) {
            self.learn_name(key);
            if is_secret(object) {
                insert(&mut self.secrets, key);
            }
        }
        if is_secret(object) {
            insert(&mut self.secrets, text(&object["metadata"]["name"]));
        }
        visit(object, Field::top(object), &mut |path, field, word| match field.usage {
            Usage::Name => {
                self.learn_name(word);
                if is_about_secrets(path) {
                    insert(&mut self.secrets, word);
                }
            }
            Usage::Label | Usage::Setting => insert(&mut self.settings, &word.to_lowercase()),
            Usage::Text => {}
        });
    }

    pub fn has_name(&self, word: &str) -> bool {
        self.names.contains(word)
    }

    /// Whether `word` is in a name, or is an everyday word that a label or a setting has too.
    pub fn has(&self, word: &str) -> bool {
        let lower = word.to_lowercase();
        self.names.iter().any(|name| has_word(name, word) || has_word(name, &lower))
            || (!is_distinctive(word) && self.settings.contains(&lower))
    }

    /// Whether the value of a key such as `tlsSecret` is the name of a Secret, or of a key in one.
    pub fn is_reference(&self, key: &str, word: &str) -> bool {
        let is_part = |name: &String| key.to_lowercase().ends_with("secret") && has_word(name, word);
        may_name_a_secret(key) && (self.secrets.contains(word) || self.secrets.iter().any(is_part))
    }
}

fn is_about_secrets(path: &FieldPath) -> bool {
    path.0.iter().any(|segment| matches!(segment, Segment::Key(key) if key.contains("ecret")))
}

fn insert(set: &mut BTreeSet<String>, word: &str) {
    if !set.contains(word) {
        set.insert(word.into());
    }
}

impl KnownSecrets {
    /// Learns a credential, unless it is only a switch or an expression.
    pub fn learn(&mut self, secret: &str) {
        if is_literal(secret) {
            insert(&mut self.secrets, secret);
            insert(&mut self.secrets, secret.trim());
        }
    }

    /// Learns a field that is secret as a whole.
    pub fn learn_content(&mut self, key: &str, content: &str) {
        if is_content(content) {
            insert(&mut self.contents, content);
            self.keyed.insert((key.into(), content.into()));
        }
    }

    /// Learns the credentials among chart values, or in any other JSON.
    pub fn learn_values(&mut self, values: &Value) {
        visit(values, Field::DATA, &mut |_, field, word| {
            if is_credential(field.key, word) {
                self.learn(word);
            }
            self.learn_written(word);
        });
    }

    /// Learns the credentials among the user's values, and notes all values that are unlikely to occur by chance.
    pub fn learn_users_values(&mut self, values: &Value) {
        self.learn_values(values);
        visit(values, Field::DATA, &mut |_, _, text| {
            if is_long(text) {
                insert(&mut self.values, text);
            }
        });
    }

    /// Learns the credentials within text. A short word, or one that may be prose, is hidden only where it stands as
    /// one.
    pub fn learn_written(&mut self, text: &str) {
        if text.len() > 6 && !self.scanned.contains(text) {
            self.scanned.insert(text.into());
            for written in written::credentials(text) {
                let secret = &text[written.span];
                if is_distinctive(secret) || (secret.len() >= 6 && !written.may_be_prose) {
                    self.learn(secret);
                }
            }
        }
    }

    /// Learns an object's public words and its credentials, and all entries of a Secret.
    pub fn learn_object(&mut self, object: &Value) {
        self.public.learn(object);
        if is_secret(object) {
            return secret_values(object).into_iter().for_each(|(key, bytes)| {
                // A message can quote binary data only in base64.
                let word = String::from_utf8(bytes).unwrap_or_else(|binary| BASE64_STANDARD.encode(binary.as_bytes()));
                self.learn_held(&key, &word);
            });
        }
        visit(object, Field::top(object), &mut |_, field, word| {
            if field.may_hold_credential() && field.key != "message" {
                if is_credential(field.key, word) {
                    self.learn(word);
                }
                self.learn_written(word);
            }
        });
    }

    /// Learns what a Secret holds under `key`.
    pub fn learn_held(&mut self, key: &str, word: &str) {
        if is_credential(key, word) {
            self.learn(word);
        }
        if !is_content(word) || !self.contents.insert(word.into()) {
            return;
        }
        self.learn_written(word);
        // A whole values file or configuration, whose parts turn up one by one.
        let documents = word.contains(':').then(|| yaml::documents("", word).ok()).flatten().unwrap_or_default();
        for document in documents.iter().filter(|document| document.value.is_object()) {
            self.learn_values(&document.value);
            visit(&document.value, Field::DATA, &mut |_, _, leaf| {
                if is_long(leaf) {
                    self.learn(leaf);
                }
            });
        }
    }

    /// The text that can be replaced wherever it occurs.
    pub fn distinctive(&self) -> impl Iterator<Item = &String> {
        let secrets = self.secrets.iter().filter(|secret| is_distinctive(secret));
        let contents = self.contents.iter().filter(|content| is_long(content) && !self.secrets.contains(*content));
        secrets.chain(contents).filter(|secret| !self.public.has(secret))
    }
}

/// Whether a text counts as a Secret's content. A configuration file may have templates of its own.
fn is_content(text: &str) -> bool {
    is_literal(text) || text.contains("{{")
}

/// Whether a word that no key calls a credential is long and odd enough to be taken for one wherever it occurs.
pub(super) fn is_long(word: &str) -> bool {
    word.len() >= 8 && is_distinctive(word)
}
