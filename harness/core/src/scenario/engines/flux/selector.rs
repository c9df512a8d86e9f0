//! Kustomize's way of picking objects.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{InputError, object::Object, scenario::engines::Mistake};

/// Picks the objects that fit every key given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    /// A regular expression for the whole API group.
    pub group: Option<String>,
    /// A regular expression for the whole API version, without the group.
    pub version: Option<String>,
    /// A regular expression for the whole kind.
    pub kind: Option<String>,
    /// A regular expression for the whole name.
    pub name: Option<String>,
    /// A regular expression for the whole namespace.
    pub namespace: Option<String>,
    /// A label selector, such as `app=web,tier in (a,b)`.
    pub label_selector: Option<String>,
    /// A selector for annotations, written like a label selector.
    pub annotation_selector: Option<String>,
}

impl Selector {
    /// Whether the selector picks `object`. A malformed selector picks nothing.
    pub fn matches(&self, object: &Object) -> bool {
        let version = object.api_version().rsplit('/').next().unwrap_or_default();
        let words = [object.group(), version, object.kind(), object.name(), object.namespace().unwrap_or_default()];
        let fits = |((_, pattern), word): ((_, &str), _)| {
            pattern.is_empty() || anchored(pattern).is_ok_and(|pattern| pattern.is_match(word))
        };
        let selects = |((_, selector), map): ((_, &str), &str)| {
            requirements(selector).is_some_and(|all| all.iter().all(|one| one.holds(&object["metadata"][map])))
        };
        self.patterns().into_iter().zip(words).all(fits)
            && self.selectors().into_iter().zip(["labels", "annotations"]).all(selects)
    }

    /// Refuses a malformed regular expression or label selector.
    pub(super) fn check(&self) -> Result<(), Mistake> {
        if let Some((key, pattern)) = self.patterns().into_iter().find(|(_, pattern)| anchored(pattern).is_err()) {
            let error = InputError::new(format!("`{pattern}` is not a regular expression"));
            return Err((key.into(), error.help("`.*` stands for any text")));
        }
        if let Some((key, selector)) = self.selectors().into_iter().find(|(_, text)| requirements(text).is_none()) {
            let error = InputError::new(format!("`{selector}` is not a label selector"));
            return Err((key.into(), error.help("write it as for kubectl, such as app=web,tier in (a,b)")));
        }
        Ok(())
    }

    /// The keys that hold a regular expression, each with its text.
    fn patterns(&self) -> [(&'static str, &str); 5] {
        let Self { group, version, kind, name, namespace, .. } = self;
        [("group", group), ("version", version), ("kind", kind), ("name", name), ("namespace", namespace)].map(given)
    }

    /// The keys that hold a label selector, each with its text.
    fn selectors(&self) -> [(&'static str, &str); 2] {
        [("labelSelector", &self.label_selector), ("annotationSelector", &self.annotation_selector)].map(given)
    }
}

/// Pairs a key with its text, which is empty if the key was left out.
fn given<'a>((key, text): (&'static str, &'a Option<String>)) -> (&'static str, &'a str) {
    (key, text.as_deref().unwrap_or_default())
}

/// Compiles a pattern so that it must match a whole word.
fn anchored(pattern: &str) -> Result<Regex, regex::Error> {
    Regex::new(&format!("^(?:{pattern})$"))
}

/// One term of a label selector: `key` must exist, with one of `values` if there are any. `negated` asks for the
/// opposite.
struct Requirement<'a> {
    key: &'a str,
    values: Vec<&'a str>,
    negated: bool,
}

impl<'a> Requirement<'a> {
    /// Reads one term, such as `app=web`, `tier in (a,b)` or `!old`.
    fn parse(text: &'a str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, list)) = text.split_once('(') {
            let (key, operator) =
                head.trim_end().rsplit_once(' ').filter(|(_, word)| ["in", "notin"].contains(word))?;
            (key, list.strip_suffix(')')?.split(',').map(str::trim).collect(), operator == "notin")
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, vec![value.trim()], true)
        } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
            (key, vec![value.trim()], false)
        } else {
            (text.strip_prefix('!').unwrap_or(text), Vec::new(), text.starts_with('!'))
        };
        let key = key.trim();
        let plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
        (!key.is_empty() && plain(key) && values.iter().copied().all(plain)).then_some(Self { key, values, negated })
    }

    /// Whether a map of labels or annotations meets the requirement.
    fn holds(&self, map: &Value) -> bool {
        let present =
            map[self.key].as_str().is_some_and(|value| self.values.is_empty() || self.values.contains(&value));
        present != self.negated
    }
}

/// Splits a label selector at the commas outside brackets. Returns `None` if a term is malformed.
fn requirements(selector: &str) -> Option<Vec<Requirement<'_>>> {
    let mut in_list = false;
    let separates = |c| {
        in_list = c == '(' || (in_list && c != ')');
        c == ',' && !in_list
    };
    selector.trim().split_terminator(separates).map(|text| Requirement::parse(text.trim())).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_given_key_must_fit() {
        let object = Object::from(json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"name": "web-1", "labels": {"app": "web", "tier": "b"}},
        }));
        for (selector, expected) in [
            (json!({}), true),
            (json!({"group": "apps", "version": "v1", "kind": "Deployment|StatefulSet", "name": "web-.*"}), true),
            (json!({"name": "web"}), false),
            (json!({"labelSelector": "app==web, tier in (a, b),!old,zone!=x,app"}), true),
            (json!({"labelSelector": "app=web,tier notin (a,b)"}), false),
            (json!({"annotationSelector": "app"}), false),
        ] {
            let parsed: Selector = serde_json::from_value(selector.clone()).unwrap();
            assert!(parsed.check().is_ok());
            assert_eq!(parsed.matches(&object), expected, "{selector}");
        }
    }

    #[test]
    fn malformed_label_selectors_are_refused() {
        for text in ["app: web", "tier in (a", "tier of (a)", "=web", "a,,b"] {
            assert!(requirements(text).is_none(), "{text}");
        }
    }
}
