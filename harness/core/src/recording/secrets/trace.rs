//! Finds what secrets touch by their effect: a chart is rendered again with them changed, and what differs is secret.
//! No list of encodings could keep up with what a template can do to a value.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    credentials::{has_word, is_distinctive, is_secret, secret_values},
    fields::{Field, Usage, visit},
    inputs::{InputLeaf, RenderFn, RenderInputs, SecretReason},
    known::{KnownSecrets, is_long},
    shape::Variation,
};
use crate::{
    object::{FieldPath, Object, Segment},
    recording::Declared,
    yaml,
};

/// How often a chart is rendered to trace its secrets. Once is enough unless the chart refuses a changed secret.
const MOST_RENDERINGS: usize = 16;

/// What the secrets of a trial's deliveries touch. It holds secrets, and is never written down.
#[derive(Default)]
pub struct Traces {
    pub(super) known: KnownSecrets,
    /// The touched fields by kind and name; a random name is `None`. The engine may have rendered other content there.
    pub(super) places: BTreeMap<(String, Option<String>), BTreeSet<FieldPath>>,
    /// The values that have landed in a Secret or come from one, and the fields that such a variable has touched.
    held: BTreeSet<String>,
}

/// An object's strings and numbers by their paths.
type FlatFields = BTreeMap<FieldPath, FlatField>;

/// One string or number of an object.
struct FlatField {
    /// The key, variable or flag that says what the value is.
    key: String,
    usage: Usage,
    text: String,
}

impl Traces {
    /// Takes an entry of a Secret that gives values or variables for a secret in all later renderings. It may be a whole
    /// file of values.
    pub fn hold(&mut self, entry: &str) {
        self.known.learn_held("", entry);
        // Flux takes the line breaks out of a variable, and the quotes off the value for a `targetPath`.
        let mut forms = vec![entry.into(), entry.replace('\n', ""), entry.trim().trim_matches(['"', '\'']).into()];
        for document in yaml::documents("", entry).unwrap_or_default() {
            visit(&document.value, Field::DATA, &mut |_, _, leaf| forms.push(leaf.to_string()));
        }
        self.held.extend(forms.iter().map(|form| form.trim()).filter(|form| form.len() >= 3).map(String::from));
    }

    /// Takes each entry of `object` for a secret, as [`hold`](Self::hold) does, if that is a Secret.
    pub fn hold_entries(&mut self, object: &Object) {
        for (_, bytes) in secret_values(object).into_iter().filter(|_| is_secret(object)) {
            self.hold(&String::from_utf8_lossy(&bytes));
        }
    }

    /// Traces the variables that are substituted into `objects`. A field that a secret touches may be a value or a
    /// variable of another unit, so it is a secret in all later renderings.
    pub fn trace_variables<E>(
        &mut self,
        inputs: &RenderInputs,
        objects: &[Declared],
        render: RenderFn<E>,
    ) -> Result<(), E> {
        self.trace(inputs, Some(objects), render)?;
        for Declared { object, .. } in objects {
            let Some(touched) = self.places.get(&(object.kind().into(), Some(object.name().into()))) else { continue };
            let fields = flat(object).into_iter().filter(|(path, _)| touched.contains(path));
            let texts = Vec::from_iter(fields.map(|(_, field)| field.text.trim().to_string()));
            self.held.extend(texts);
        }
        Ok(())
    }

    /// Finds the fields that the secrets among `inputs` touch. `rendered` is what `inputs` give, or `None` if they do
    /// not render. Without a secret, nothing is rendered.
    pub fn trace<E>(
        &mut self,
        inputs: &RenderInputs,
        rendered: Option<&[Declared]>,
        render: RenderFn<E>,
    ) -> Result<(), E> {
        self.known.learn_users_values(&inputs.values);
        let objects = rendered.unwrap_or_default();
        let (mut secrets, public) = inputs.leaves(objects, &self.held);
        inputs.find_disguised(&mut secrets, &public, objects, render)?;
        secrets.retain(|leaf| leaf.reason.is_some());
        secrets.sort_by_key(|leaf| leaf.reason == Some(SecretReason::Held));
        for leaf in &secrets {
            match leaf.reason {
                Some(SecretReason::Key) if is_distinctive(&leaf.text) || rendered.is_none() => {
                    self.known.learn(&leaf.text)
                }
                Some(SecretReason::Held) => drop(self.held.insert(leaf.text.trim().into())),
                _ => self.known.learn_written(&leaf.text),
            }
        }
        if !secrets.is_empty() || objects.iter().any(|declared| is_secret(&declared.object)) {
            objects.iter().for_each(|declared| self.hide_unstable(declared));
        }
        match rendered {
            _ if secrets.is_empty() => Ok(()),
            Some(objects) => self.trace_objects(inputs, &secrets, objects, render),
            None => match render(inputs)? {
                Ok(objects) => self.trace_objects(inputs, &secrets, &objects, render),
                Err(error) => self.trace_error(inputs, &secrets, &error, render),
            },
        }
    }

    /// Renders with the secrets changed, in ever smaller groups if the chart refuses that, and hides what differs.
    fn trace_objects<E>(
        &mut self,
        inputs: &RenderInputs,
        secrets: &[InputLeaf],
        objects: &[Declared],
        render: RenderFn<E>,
    ) -> Result<(), E> {
        let mut groups = vec![(secrets, Variation::Whole)];
        let mut left = MOST_RENDERINGS;
        while let Some((group, variation)) = groups.pop() {
            left = left.saturating_sub(1);
            let may_go_on = left >= groups.len() + 2;
            let credentials = group.partition_point(|leaf| leaf.reason != Some(SecretReason::Held));
            match render(&inputs.varied(group.iter(), variation))? {
                Ok(varied) => self.compare(objects, &varied),
                Err(_) if may_go_on && group.len() > 1 => {
                    let middle = if credentials % group.len() == 0 { group.len() / 2 } else { credentials };
                    groups.extend([(&group[middle..], variation), (&group[..middle], variation)]);
                }
                Err(_) if may_go_on && variation == Variation::Whole => groups.push((group, Variation::AfterPrefix)),
                // Nothing tells where this secret goes, so it may be in any text. A word that must be just so is none.
                Err(_) if credentials > 0 || group.iter().any(|leaf| leaf.text.len() >= 32) => {
                    for declared in objects {
                        let texts = flat(&declared.object).into_iter().filter(|(_, field)| field.usage == Usage::Text);
                        texts.for_each(|(path, field)| self.hide(declared, &path, &field.key, &field.text));
                    }
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Learns the parts of Helm's error that come from a secret. The engine will quote that error, which may quote a
    /// secret in any form.
    fn trace_error<E>(
        &mut self,
        inputs: &RenderInputs,
        secrets: &[InputLeaf],
        error: &str,
        render: RenderFn<E>,
    ) -> Result<(), E> {
        for variation in [Variation::Whole, Variation::AfterPrefix] {
            let other = render(&inputs.varied(secrets.iter(), variation))?.err().unwrap_or_default();
            if pieces(error).count() == pieces(&other).count() {
                let changed = pieces(error).zip(pieces(&other)).filter(|(old, new)| old != new);
                changed.for_each(|(old, new)| self.known.learn(changed_part(old, new)));
                return Ok(());
            }
        }
        // The chart fails on this very secret. What its error has that its files do not may be that secret.
        let is_foreign = |piece: &&str| {
            let is_place = inputs.files.keys().any(|path| piece.contains(path.as_str()));
            is_long(piece) && !is_place && !inputs.files.values().any(|file| file.contains(piece))
        };
        let words = pieces(error).map(|piece| piece.trim_matches([':', '.', '(', ')']));
        words.filter(is_foreign).for_each(|piece| self.known.learn(piece));
        Ok(())
    }

    /// Hides an object's unstable texts. They differ whether or not a secret is in them, and what a chart generates is
    /// often one itself.
    fn hide_unstable(&mut self, declared: &Declared) {
        if declared.unstable.is_empty() {
            return;
        }
        for (path, FlatField { key, usage, text }) in flat(&declared.object) {
            if usage == Usage::Text && is_unstable(declared, &path) && text.len() > 8 && !is_time(&text) {
                self.hide(declared, &path, &key, &text);
            }
        }
    }

    /// Compares each object with its twin in a rendering with changed secrets.
    fn compare(&mut self, objects: &[Declared], varied: &[Declared]) {
        let has = |objects: &[Declared], one: &Declared| objects.iter().any(|own| own.object.key() == one.object.key());
        let mut renamed: Vec<&Declared> = varied.iter().filter(|other| !has(objects, other)).collect();
        for declared in objects.iter().filter(|declared| !varied.iter().any(|other| other.object == declared.object)) {
            let is_sibling = |other: &&Declared| {
                other.template == declared.template && other.object.kind() == declared.object.kind()
            };
            let twin = varied.iter().filter(is_sibling).find(|other| other.object.key() == declared.object.key());
            let twin = twin.or_else(|| renamed.iter().position(is_sibling).map(|at| renamed.remove(at)));
            if let Some(twin) = twin {
                self.compare_fields(declared, &flat(&twin.object), varied);
            }
        }
    }

    /// Hides the fields in which an object differs from its twin, and learns the parts of names that do.
    fn compare_fields(&mut self, declared: &Declared, new: &FlatFields, varied: &[Declared]) {
        let old = flat(&declared.object);
        let mut names = Vec::new();
        for (path, FlatField { key, usage, text }) in &old {
            let other = new.get(path).map(|other| other.text.as_str());
            if other == Some(text) || other.is_some_and(|other| is_later(text, other)) {
                continue;
            }
            let is_number = path.get(&declared.object).is_some_and(Value::is_number);
            match (usage, other) {
                (Usage::Name, Some(other)) if !is_unstable(declared, path) && !has_random_name(declared) => {
                    names.push((text.as_str(), other));
                }
                (Usage::Name, _) | (Usage::Label | Usage::Setting, None) => continue,
                (Usage::Setting, _) if is_number => continue,
                _ if is_unstable(declared, path) => {}
                _ => self.hide(declared, path, key, text),
            }
            // A message may quote a part of the field, or escape it in a way of its own.
            let kept: BTreeSet<&str> = pieces(other.unwrap_or_default()).collect();
            let is_steady = !is_unstable(declared, path) || *usage == Usage::Text;
            let changed = pieces(text).filter(|piece| is_long(piece) && !kept.contains(piece) && !is_time(piece));
            changed.filter(|_| is_steady && other.is_some()).for_each(|piece| self.known.learn(piece));
        }
        let old_keys = keys(&old, declared);
        let new_keys = keys(new, declared);
        for key in old_keys.difference(&new_keys) {
            let twins = new_keys.difference(&old_keys).filter(|other| other.len() == key.len());
            names.extend(twins.min_by_key(|other| changed_part(key, other).len()).map(|other| (*key, *other)));
        }
        for part in names.into_iter().filter(|(old, new)| !is_later(old, new)).map(|(old, new)| changed_part(old, new))
        {
            let is_everyday = || varied.iter().any(|other| has_word(&other.object.to_string(), part));
            if part.len() >= 6 && !is_time(part) && (is_distinctive(part) || !is_everyday()) {
                self.known.names.insert(part.into());
            }
        }
    }

    /// Notes that a secret touches one field.
    fn hide(&mut self, declared: &Declared, path: &FieldPath, key: &str, text: &str) {
        // A Secret's values are replaced in any case.
        if !(is_secret(&declared.object) && path.is_under(&["data"])) {
            self.known.learn_content(key, text);
            let name = (!has_random_name(declared)).then(|| declared.object.name().into());
            self.places.entry((declared.object.kind().into(), name)).or_default().insert(path.clone());
        }
    }
}

fn has_random_name(declared: &Declared) -> bool {
    declared.object.name().is_empty() || declared.unstable.contains(&FieldPath::of(&["metadata", "name"]))
}

fn is_unstable(declared: &Declared, path: &FieldPath) -> bool {
    declared.unstable.iter().any(|unstable| path.starts_with(unstable))
}

/// The strings and numbers of an object. A Secret's values are decoded, and all under `data`.
fn flat(object: &Object) -> FlatFields {
    let mut fields = FlatFields::new();
    let is_secret = is_secret(object);
    visit(object, Field::top(object), &mut |path, field, text| {
        if !(is_secret && path.is_under(&["stringData"])) {
            fields.insert(path.clone(), FlatField { key: field.key.into(), usage: field.usage, text: text.into() });
        }
    });
    for (key, bytes) in secret_values(object).into_iter().filter(|_| is_secret) {
        fields.insert(
            FieldPath::of(&["data", &key]),
            FlatField { key, usage: Usage::Text, text: String::from_utf8_lossy(&bytes).into() },
        );
    }
    fields
}

/// The keys of maps and the names of list items, unless they are random.
fn keys<'a>(fields: &'a FlatFields, declared: &Declared) -> BTreeSet<&'a str> {
    let segments = fields.keys().filter(|path| !is_unstable(declared, path)).flat_map(|path| &path.0);
    let key = |segment: &'a Segment| match segment {
        Segment::Key(key) => Some(key.as_str()),
        Segment::Named(name) if !has_random_name(declared) => Some(name.as_str()),
        _ => None,
    };
    segments.filter_map(key).collect()
}

/// The runs of characters that no quoting, escaping or wrapping of lines changes.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_graphic() || "\"'`\\&<>,{}[]".contains(c)).filter(|piece| !piece.is_empty())
}

/// `old` without the whole words at its start and end that `new` has too.
fn changed_part<'a>(old: &'a str, new: &str) -> &'a str {
    let words = |text| str::split_inclusive(text, |c: char| !c.is_alphanumeric());
    let start: usize = words(old).zip(words(new)).take_while(|(a, b)| a == b).map(|(word, _)| word.len()).sum();
    let old = &old[start..];
    let new = &new[start..];
    let ends = old.char_indices().filter(|(at, c)| !c.is_alphanumeric() && new.ends_with(&old[*at..]));
    &old[..ends.map(|(at, _)| at).next().unwrap_or(old.len())]
}

/// Whether a text is a date with a time, or Unix time, as templates print them.
fn is_time(text: &str) -> bool {
    (text.starts_with("20") || text.starts_with('1'))
        && text.chars().filter(char::is_ascii_digit).count() >= 10
        && text.chars().all(|c| c.is_ascii_digit() || "-:./+_ TZUCm=".contains(c))
}

/// Whether two texts differ only as readings of the clock do. Two renderings within a second agree on the time, so it
/// is not always known to be unstable.
fn is_later(old: &str, new: &str) -> bool {
    is_time(old) && is_time(new) && old[..4] == new[..4]
}
