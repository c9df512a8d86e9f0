//! Replaces some texts by others throughout a copy of a cluster, in its objects and inside Helm's records alike.

use std::collections::BTreeMap;

use aho_corasick::AhoCorasick;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    credentials::{is_secret, secret_values, stands_alone},
    fields::{Field, Usage, visit},
    scrubber::{LAST_APPLIED, finder},
    shape::scalar_like,
};
use crate::{
    object::{Object, text},
    stored_release::{StoredRelease, manifest_objects, split_manifest},
};

/// Starts the text that stands for an entry of binary data. The data's base64 follows.
const BINARY: char = '\0';

/// The texts to replace, each with its replacement.
#[derive(Default)]
pub struct Exchange {
    /// Whole entries of Secrets, by their key and text.
    pub(super) entries: BTreeMap<(String, String), String>,
    /// Whole values and whole fields of other objects, by their key and text.
    pub(super) fields: BTreeMap<(String, String), String>,
    /// Texts that are replaced wherever they stand as words of their own.
    pub(super) anywhere: BTreeMap<String, String>,
}

/// Whether Kubernetes gives a field no meaning that other text of the same shape would break.
pub(super) fn is_free(field: Field) -> bool {
    field.usage == Usage::Text || ["path", "caBundle"].contains(&field.key)
}

/// The key and the text of each entry of a Secret.
pub(super) fn entries(secret: &Value) -> impl Iterator<Item = (String, String)> {
    let as_text = |bytes| {
        String::from_utf8(bytes)
            .unwrap_or_else(|binary| format!("{BINARY}{}", BASE64_STANDARD.encode(binary.as_bytes())))
    };
    secret_values(secret).into_iter().map(move |(key, bytes)| (key, as_text(bytes)))
}

/// The object that `kubectl apply` has noted down on this one.
pub(super) fn last_applied(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok().filter(Value::is_object)
}

impl Exchange {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.fields.is_empty() && self.anywhere.is_empty()
    }

    /// Returns the objects with the texts replaced.
    pub fn in_objects(&self, objects: &[Object]) -> Vec<Object> {
        let replacer = self.replacer();
        let replaced = |object: &Object| match StoredRelease::of(object) {
            Some(stored) => replacer.record(&stored),
            None => replacer.object(object),
        };
        objects.iter().map(|object| replaced(object).map_or_else(|| object.clone(), Object::from)).collect()
    }

    /// Returns a chart's values with the texts replaced.
    pub fn in_values(&self, values: &Value) -> Value {
        self.replacer().tree(values, Field::DATA).unwrap_or_else(|| values.clone())
    }

    fn replacer(&self) -> Replacer<'_> {
        let finder = finder().build(self.anywhere.keys());
        Replacer { exchange: self, finder: finder.expect("a cluster's secrets fit in an automaton") }
    }
}

/// Carries an exchange out. Each method returns `None` where nothing is to be replaced.
struct Replacer<'a> {
    exchange: &'a Exchange,
    finder: AhoCorasick,
}

impl Replacer<'_> {
    fn text(&self, text: &str) -> Option<String> {
        let found = self.finder.find_overlapping_iter(text).map(|found| found.range());
        let mut found: Vec<_> = found.filter(|place| stands_alone(text, place.start, place.end)).collect();
        found.sort_by_key(|place| (place.start, std::cmp::Reverse(place.end)));
        found.first()?;
        let mut replaced = String::new();
        let mut done = 0;
        for place in found {
            if place.start >= done {
                replaced += &text[done..place.start];
                replaced += &self.exchange.anywhere[&text[place.clone()]];
                done = place.end;
            }
        }
        Some(replaced + &text[done..])
    }

    /// Replaces within the fields of an object or of values.
    fn tree(&self, tree: &Value, top: Field) -> Option<Value> {
        let mut changed: Option<Value> = None;
        visit(tree, top, &mut |path, field, old| {
            let whole = || self.exchange.fields.get(&(field.key.into(), old.into())).cloned();
            if is_free(field)
                && let Some(new) = whole().or_else(|| self.text(old))
                && let Some(place) = path.entry(changed.get_or_insert_with(|| tree.clone()))
            {
                *place = scalar_like(place, new);
            }
        });
        changed
    }

    fn object(&self, object: &Value) -> Option<Value> {
        let mut changed = self.tree(object, Field::top(object));
        if let Some(applied) = last_applied(object).and_then(|applied| self.object(&applied)) {
            changed.get_or_insert_with(|| object.clone())["metadata"]["annotations"][LAST_APPLIED] =
                format!("{applied}\n").into();
        }
        for (key, old) in is_secret(object).then(|| entries(object)).into_iter().flatten() {
            let whole = self.exchange.entries.get(&(key.clone(), old.clone())).cloned();
            let Some(new) = whole.or_else(|| self.text(&old)) else { continue };
            let secret = changed.get_or_insert_with(|| object.clone());
            if object["stringData"].get(&key).is_some() {
                secret["stringData"][&key] = new.as_str().into();
            }
            if object["data"].get(&key).is_some() {
                let encoded = new.strip_prefix(BINARY).map_or_else(|| BASE64_STANDARD.encode(&new), Into::into);
                secret["data"][&key] = encoded.into();
            }
        }
        changed
    }

    /// Replaces within a manifest. A document that changes is written as JSON, below the comment that names its file.
    fn manifest(&self, manifest: &str) -> Option<String> {
        let mut is_changed = false;
        let mut rewritten = String::new();
        for document in split_manifest(manifest) {
            let objects = manifest_objects(document);
            let replaced = Vec::from_iter(objects.iter().map(|object| self.object(object)));
            // A comment may hold a secret too.
            if replaced.iter().all(Option::is_none) && self.text(document).is_none() {
                rewritten += &format!("---\n{}", document.trim_start_matches('\n'));
                rewritten += if rewritten.ends_with('\n') { "" } else { "\n" };
                continue;
            }
            is_changed = true;
            let source = document.lines().find(|line| line.starts_with("# Source: ")).unwrap_or("#");
            for (object, new) in objects.iter().zip(replaced) {
                rewritten += &format!("---\n{source}\n{}\n", new.unwrap_or_else(|| object.to_value()));
            }
        }
        is_changed.then_some(rewritten)
    }

    fn record(&self, stored: &StoredRelease) -> Option<Value> {
        let old = stored.payload().ok()?;
        let mut new = old.clone();
        for pointer in ["/config", "/chart/values", "/info"] {
            if let Some(place) = new.pointer_mut(pointer) {
                *place = self.tree(place, Field::DATA).unwrap_or_else(|| place.take());
            }
        }
        let rewrite = |holder: &mut Value| {
            if let Some(manifest) = self.manifest(text(&holder["manifest"])) {
                holder["manifest"] = manifest.into();
            }
        };
        rewrite(&mut new);
        list_at(&mut new, "/hooks").for_each(rewrite);
        for pointer in ["/chart/templates", "/chart/files"] {
            for file in list_at(&mut new, pointer) {
                let bytes = BASE64_STANDARD.decode(text(&file["data"])).unwrap_or_default();
                if let Some(content) = str::from_utf8(&bytes).ok().and_then(|content| self.text(content)) {
                    file["data"] = BASE64_STANDARD.encode(content).into();
                }
            }
        }
        (new != old).then(|| stored.with_payload(&new))
    }
}

fn list_at<'a>(value: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}
