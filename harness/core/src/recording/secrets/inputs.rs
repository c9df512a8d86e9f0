//! The secrets among the inputs of one rendering, and those inputs with some of them changed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    credentials::{has_word, is_credential, is_distinctive, is_literal, is_secret, secret_values},
    fields::{Field, visit},
    known::PublicWords,
    shape::{Variation, decoded, scalar_like, vary},
    written,
};
use crate::{object::FieldPath, recording::Declared, yaml};

/// How often a chart is rendered to find the values that reach a Secret in disguise: enough for one among a hundred.
const MOST_RENDERINGS: usize = 15;

/// A chart's objects, or Helm's error.
pub type Rendering = Result<Vec<Declared>, String>;

/// Renders a chart with other inputs.
pub(super) type RenderFn<'a, E> = &'a dyn Fn(&RenderInputs) -> Result<Rendering, E>;

/// Everything that one rendering of a chart is made from.
#[derive(Clone, Default)]
pub struct RenderInputs {
    /// The user's values.
    pub values: Value,
    /// The chart's text files by their path in it, with its subcharts unpacked.
    pub files: BTreeMap<String, String>,
}

/// Why a value is taken for a secret.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SecretReason {
    /// The value's key is a credential's.
    Key,
    /// The value has credentials within it, as a URL or a configuration file may.
    Within,
    /// The value lands in a Secret.
    Held,
}

/// One value of a rendering's inputs, or one whole file.
#[derive(Clone)]
pub(super) struct InputLeaf {
    /// The chart's file that the value is in. `None` for the user's values.
    file: Option<String>,
    /// The value's place in its file. Empty for a file that holds no values.
    path: FieldPath,
    pub key: String,
    pub text: String,
    /// Why the value is a secret, if it is one.
    pub reason: Option<SecretReason>,
}

/// A value under an ordinary key that a chart puts into a Secret.
pub struct HeldValue {
    pub key: String,
    pub text: String,
    /// The user gave the value. Otherwise it is one of the chart's own.
    pub is_users: bool,
}

/// What the Secrets of a rendering hold, by template and key.
type SecretEntries = BTreeSet<((String, String), String)>;

/// The entries of the Secrets among `objects`.
fn held(objects: &[Declared]) -> SecretEntries {
    let mut held = SecretEntries::new();
    for declared in objects.iter().filter(|declared| is_secret(&declared.object)) {
        for (key, bytes) in secret_values(&declared.object) {
            held.insert(((declared.template.clone(), key), String::from_utf8_lossy(&bytes).into()));
        }
    }
    held
}

fn is_template(path: &str) -> bool {
    path.split('/').any(|folder| folder == "templates")
}

/// The values in a file, if it is a values.yaml.
fn values_in(path: &str, text: &str) -> Option<Value> {
    let is_values = path.rsplit('/').next() == Some("values.yaml");
    Some(is_values.then(|| yaml::documents(path, text.trim_start_matches('\u{feff}')))?.ok()?.pop()?.value)
}

impl RenderInputs {
    /// Every value, with the reason that shows without rendering again. `earlier` have been seen to land in a Secret.
    pub(super) fn leaves(&self, objects: &[Declared], earlier: &BTreeSet<String>) -> (Vec<InputLeaf>, PublicWords) {
        let mut public = PublicWords::default();
        objects.iter().for_each(|declared| public.learn(&declared.object));
        let held = held(objects).into_iter().flat_map(|(_, text)| decoded(&text).into_iter().chain([text]));
        let held: Vec<String> = held.collect();
        let lands = |word: &str| {
            let within = |held: &String| held.trim() == word || (word.len() > 2 && has_word(held, word));
            earlier.contains(word) || held.iter().any(|held| within(held) || (word.len() >= 8 && held.contains(word)))
        };
        let mut leaves = Vec::new();
        let mut collect = |file: Option<&String>, document: &Value| {
            visit(document, Field::DATA, &mut |path, field, text| {
                let has_credentials = || {
                    let found = written::credentials(text);
                    found.iter().any(|one| !public.is_reference(one.key, &text[one.span.clone()]))
                };
                let reason = if is_credential(field.key, text) && !public.is_reference(field.key, text) {
                    Some(SecretReason::Key)
                } else if has_credentials() {
                    Some(SecretReason::Within)
                } else {
                    (lands(text.trim()) && self.may_be_secret(text, &public)).then_some(SecretReason::Held)
                };
                let file = file.cloned();
                let path = path.clone();
                leaves.push(InputLeaf { file, path, key: field.key.into(), text: text.into(), reason });
            });
        };
        collect(None, &self.values);
        for (path, text) in &self.files {
            let is_input = !path.split('/').any(|folder| ["templates", "crds", "ci"].contains(&folder))
                && !["Chart.yaml", ".lock", ".md", ".schema.json"].iter().any(|ending| path.ends_with(ending));
            if is_input {
                collect(Some(path), &values_in(path, text).unwrap_or_else(|| text.as_str().into()));
            }
        }
        (leaves, public)
    }

    /// Whether a value could be a secret. One that names things is none, nor is a word that the chart compares values
    /// with.
    fn may_be_secret(&self, text: &str, public: &PublicWords) -> bool {
        let is_choice = || {
            let quoted = format!("\"{text}\"");
            let mut logic = self.files.iter().filter(|(path, _)| is_template(path) || path.ends_with(".schema.json"));
            logic.any(|(_, file)| file.contains(&quoted))
        };
        is_literal(text) && !public.has(text) && (is_distinctive(text) || !is_choice())
    }

    /// Marks the user's values that land in a Secret in a form that does not show them, by changing them in ever smaller groups.
    pub(super) fn find_disguised<E>(
        &self,
        leaves: &mut [InputLeaf],
        public: &PublicWords,
        objects: &[Declared],
        render: RenderFn<E>,
    ) -> Result<(), E> {
        let mut steady = held(objects);
        steady.retain(|((template, key), _)| {
            let field = FieldPath::of(&["data", key]);
            !objects.iter().any(|declared| declared.template == *template && declared.unstable.contains(&field))
        });
        let is_suspect =
            |leaf: &InputLeaf| leaf.file.is_none() && leaf.reason.is_none() && self.may_be_secret(&leaf.text, public);
        let suspects: Vec<usize> =
            (0..leaves.len()).filter(|at| !steady.is_empty() && is_suspect(&leaves[*at])).collect();
        let mut groups = vec![&suspects[..]];
        let mut left = MOST_RENDERINGS;
        while let Some(group) = groups.pop().filter(|group| !group.is_empty()) {
            left = left.saturating_sub(1);
            let varied = self.varied(group.iter().map(|at| &leaves[*at]), Variation::Whole);
            let lands = render(&varied)?.map(|objects| {
                let now = held(&objects);
                steady.difference(&now).any(|(place, _)| now.iter().any(|(other, _)| other == place))
            });
            match lands {
                Ok(false) => {}
                _ if group.len() > 1 && left >= groups.len() + 2 => {
                    groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
                }
                Ok(true) => group.iter().for_each(|at| leaves[*at].reason = Some(SecretReason::Held)),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// The values that land in a Secret of `objects`.
    pub fn held_values<E>(&self, objects: &[Declared], render: RenderFn<E>) -> Result<Vec<HeldValue>, E> {
        let (mut leaves, public) = self.leaves(objects, &BTreeSet::new());
        self.find_disguised(&mut leaves, &public, objects, render)?;
        leaves.retain(|leaf| leaf.reason == Some(SecretReason::Held) && !leaf.path.0.is_empty());
        Ok(leaves
            .into_iter()
            .map(|leaf| HeldValue { key: leaf.key, text: leaf.text, is_users: leaf.file.is_none() })
            .collect())
    }

    /// The same inputs with each of `leaves` changed to other text of the same shape.
    pub(super) fn varied<'a>(&self, leaves: impl Iterator<Item = &'a InputLeaf>, variation: Variation) -> Self {
        let mut varied = self.clone();
        let mut documents: BTreeMap<&String, Value> = BTreeMap::new();
        for leaf in leaves {
            let text = match leaf.reason {
                Some(SecretReason::Within) => {
                    written::replace(&leaf.text, |_, secret| Some(vary_written(secret, variation)))
                }
                _ => vary(&leaf.text, variation),
            };
            let document = match &leaf.file {
                Some(file) if leaf.path.0.is_empty() => {
                    varied.files.insert(file.clone(), text);
                    continue;
                }
                Some(file) => {
                    documents.entry(file).or_insert_with(|| values_in(file, &self.files[file]).unwrap_or_default())
                }
                None => &mut varied.values,
            };
            if let Some(place) = leaf.path.entry(document) {
                *place = scalar_like(place, text);
            }
        }
        varied.files.extend(documents.into_iter().map(|(file, values)| (file.clone(), values.to_string())));
        varied
    }
}

/// Varies a secret within a file's text. The character after a backslash stays, so that the file still parses.
fn vary_written(secret: &str, variation: Variation) -> String {
    let mut parts = secret.split('\\');
    let first = vary(parts.next().unwrap_or_default(), variation);
    parts.fold(first, |done, part| {
        let (escape, rest) = part.split_at(part.ceil_char_boundary(if part.starts_with('u') { 5 } else { 1 }));
        format!("{done}\\{escape}{}", vary(rest, variation))
    })
}
