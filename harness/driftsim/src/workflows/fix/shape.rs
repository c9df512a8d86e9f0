//! Finds the values with which a new chart keeps the old one's shape: the same workloads, claims and Services, with the
//! same immutable fields. Charts often bring such a value with a major version, and give it a default for new installs.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
};

use driftsim_core::{
    object::{FieldPath, Object, Segment},
    values::{self, ChartKeys},
};
use serde_json::Value;

/// How many renderings the search may cost.
const MOST_RENDERINGS: usize = 80;
/// How many values it may set one after the other.
const MOST_ROUNDS: usize = 3;
/// A key with more choices than this is too common a word for its lines to tell anything.
const MOST_CHOICES: usize = 8;

/// The kinds that make up a release's shape, each with the fields that cannot change.
const SHAPE: [(&str, &[&str]); 5] = [
    ("StatefulSet", &["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"]),
    ("Deployment", &["selector"]),
    ("DaemonSet", &["selector"]),
    ("PersistentVolumeClaim", &["accessModes", "storageClassName"]),
    ("Service", &["clusterIP", "type"]),
];

/// The new chart, and the objects that it should come near.
pub struct ShapeSearch<'a> {
    pub old: &'a [&'a Object],
    pub old_keys: &'a ChartKeys,
    /// The new chart's text files.
    pub files: &'a BTreeMap<String, String>,
    /// The user's values, which stay as they are.
    pub given: &'a Value,
    /// Renders the new chart. `None` if it refuses the values.
    pub render: &'a dyn Fn(&Value) -> Option<Vec<Object>>,
}

impl ShapeSearch<'_> {
    /// The `--set` expressions, or `None` if the shape is kept already or no value brings it nearer.
    pub fn run(&self) -> Option<Vec<String>> {
        let left = Cell::new(MOST_RENDERINGS);
        let distance = |set: &[String]| {
            left.set(left.get().checked_sub(1)?);
            let mut all = self.given.clone();
            set.iter().try_for_each(|expression| values::set(&mut all, expression, false)).ok()?;
            Some(self.distance(&(self.render)(&all)?))
        };
        let mut chosen = Vec::new();
        let mut nearest = distance(&chosen);
        if nearest == Some(0) {
            return None;
        }
        let defaults = ChartKeys::of(self.files).defaults();
        let (modes, others) = self.choices(&defaults);
        let idle = self.idle_components(&defaults);
        for _ in 0..MOST_ROUNDS {
            let mut tries = Vec::from_iter(modes.iter().map(|choice| vec![choice.clone()]));
            // A chart may refuse one mode for as long as the components of another have replicas.
            if nearest.is_none() && !idle.is_empty() {
                tries.extend(modes.iter().map(|choice| [std::slice::from_ref(choice), &idle].concat()));
            }
            tries.extend(others.iter().map(|choice| vec![choice.clone()]));
            let is_nearer = |distance: &usize| nearest.is_none_or(|nearest| *distance < nearest);
            let better = tries.into_iter().find_map(|more| {
                let set = [&chosen[..], &more].concat();
                let distance = distance(&set).filter(is_nearer)?;
                // A chart that merely renders, with none of the old objects, has not kept their shape.
                (nearest.is_some() || distance < self.distance(&[])).then_some((set, distance))
            });
            let Some((set, distance)) = better else { break };
            chosen = set;
            nearest = Some(distance);
            if distance == 0 {
                break;
            }
        }
        left.set(chosen.len());
        for expression in chosen.clone() {
            let fewer = Vec::from_iter(chosen.iter().filter(|own| **own != expression).cloned());
            if distance(&fewer).is_some_and(|distance| Some(distance) <= nearest) {
                chosen = fewer;
            }
        }
        Some(chosen).filter(|chosen| !chosen.is_empty())
    }

    /// How far a rendering is from the old shape. A missing object counts for more than a changed field.
    fn distance(&self, new: &[Object]) -> usize {
        let of_one = |old: &&Object| {
            let (_, fields) = SHAPE.iter().find(|(kind, _)| *kind == old.kind())?;
            let same = new.iter().find(|own| own.kind() == old.kind() && own.name() == old.name());
            let differing = |same: &Object| {
                fields.iter().filter(|field| !is_same(&old["spec"][field], &same["spec"][field])).count()
            };
            Some(same.map_or(fields.len() + 1, differing))
        };
        self.old.iter().filter_map(of_one).sum()
    }

    /// What the keys that are new, or that have a new default, could be set to: first the words that the chart compares
    /// them with, and then the rest.
    fn choices(&self, defaults: &Value) -> (Vec<String>, Vec<String>) {
        let old_defaults = self.old_keys.defaults();
        let mut modes = Vec::new();
        let mut changed = Vec::new();
        let mut switches = Vec::new();
        let mut settable = values::nodes(defaults);
        settable.retain(|(path, _)| is_plain(path) && path.get(self.given).is_none() && !is_about_images(path));
        settable.sort_by_key(|(path, _)| path.0.len());
        for (path, default) in settable {
            match (path.get(&old_defaults), default) {
                (Some(old), _) if old == default => {}
                (Some(Value::String(old)), Value::String(_)) if old.is_empty() || is_word(old) => {
                    changed.push(format!("{path}={old}"))
                }
                (Some(Value::Bool(old)), Value::Bool(_)) => changed.push(format!("{path}={old}")),
                (None, Value::Bool(on)) => switches.push(format!("{path}={}", !on)),
                (None, Value::String(default)) if is_word(default) => {
                    let words = self.words_for(path.last_key().unwrap_or_default());
                    let others = words.iter().filter(|word| *word != default && words.len() <= MOST_CHOICES);
                    modes.extend(others.map(|word| format!("{path}={word}")));
                    if SHAPE.iter().any(|(_, fields)| path.last_key().is_some_and(|key| fields.contains(&key))) {
                        changed.push(format!("{path}="));
                    }
                }
                _ => {}
            }
        }
        (modes, [changed, switches].concat())
    }

    /// The words in quotes that the templates compare a key with, or a variable of its name.
    fn words_for(&self, key: &str) -> BTreeSet<&str> {
        let templates = self.files.iter().filter(|(path, _)| path.contains("templates/")).map(|(_, text)| text);
        let comparisons = templates.flat_map(|text| text.split(['(', '{']));
        let has_key = |comparison: &&str| {
            let mut words = comparison.split_whitespace().skip_while(|word| !["eq", "ne"].contains(word));
            words
                .any(|word| word.rsplit(['.', '$']).next().is_some_and(|last| last.trim_end_matches([')', '}']) == key))
        };
        let quoted = comparisons.filter(has_key).flat_map(|comparison| comparison.split('"').skip(1).step_by(2));
        quoted.filter(|word| is_word(word)).collect()
    }

    /// Expressions that give no replicas to the components of which the old release ran none.
    fn idle_components(&self, defaults: &Value) -> Vec<String> {
        let idle = |(path, default): (FieldPath, &Value)| {
            let [Segment::Key(component), Segment::Key(key)] = &path.0[..] else { return None };
            let has_run = self.old.iter().any(|old| old.name().replace('-', "").ends_with(&component.to_lowercase()));
            let is_count =
                ["replicas", "replicaCount"].contains(&&**key) && default.as_u64().is_some_and(|count| count > 0);
            (is_count && !has_run && is_plain(&path) && path.get(self.given).is_none()).then(|| format!("{path}=0"))
        };
        values::nodes(defaults).into_iter().filter_map(idle).collect()
    }
}

/// Whether two templates ask for the same. An empty text is as good as none, and a Service's type has a default.
fn is_same(old: &Value, new: &Value) -> bool {
    let is_unset = |value: &Value| value.is_null() || value == "" || value == "ClusterIP" || value == "OrderedReady";
    old == new || (is_unset(old) && is_unset(new))
}

/// Whether a path has only keys that `--set` takes as they are.
pub fn is_plain(path: &FieldPath) -> bool {
    path.0.iter().all(|segment| matches!(segment, Segment::Key(key) if is_word(key)))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter))
}

/// Whether a key only says which image runs. Those change with every version, and shape nothing.
fn is_about_images(path: &FieldPath) -> bool {
    path.to_string().to_lowercase().contains("image")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The search on a chart with these defaults and templates, whose one object `render` makes from all the values.
    fn search(defaults: Value, template: &str, render: impl Fn(&Value) -> Option<Value>) -> Option<Vec<String>> {
        let old = Object::from(json!({"kind": "Deployment", "metadata": {"name": "app"}, "spec": {"selector": "a"}}));
        let files = [("values.yaml", &*defaults.to_string()), ("templates/app.yaml", template)];
        let render = |given: &Value| {
            let mut all = defaults.clone();
            values::merge(&mut all, given);
            let mut object = old.to_value();
            values::merge(&mut object, &render(&all)?);
            Some(vec![object.into()])
        };
        let files = &files.map(|(path, text)| (path.into(), text.into())).into();
        ShapeSearch { old: &[&old], old_keys: &ChartKeys::default(), files, given: &json!({}), render: &render }.run()
    }

    #[test]
    fn a_new_mode_and_a_new_switch_are_set_back_and_nothing_else_is() {
        let defaults = json!({"server": {"mode": "set", "debug": false, "legacyLabels": false}});
        let template = r#"{{ if or (eq $mode "set") (eq $app.mode "plain") }}{{ if eq .kind "other" }}"#;
        let found = search(defaults, template, |values| {
            let kind = if values["server"]["mode"] == "plain" { "Deployment" } else { "StatefulSet" };
            Some(
                json!({"kind": kind, "spec": {"selector": if values["server"]["legacyLabels"] == true { "a" } else { "b" }}}),
            )
        });
        assert_eq!(found.unwrap(), ["server.mode=plain", "server.legacyLabels=true"]);
    }

    #[test]
    fn a_mode_that_the_chart_refuses_gets_the_other_components_out_of_its_way() {
        let defaults = json!({"mode": "split", "read": {"replicas": 3}, "cache": {"replicas": 1}});
        let found = search(defaults, r#"{{ eq .Values.mode "single" }}"#, |values| {
            (values["mode"] == "single" && values["read"]["replicas"] == 0).then(|| json!({}))
        });
        assert_eq!(found.unwrap(), ["mode=single", "read.replicas=0"]);
    }

    #[test]
    fn a_shape_that_is_kept_or_that_no_value_brings_back_gets_none() {
        assert_eq!(search(json!({"fast": true}), "", |_| Some(json!({}))), None);
        assert_eq!(search(json!({"fast": true}), "", |_| Some(json!({"kind": "Job"}))), None);
    }
}
