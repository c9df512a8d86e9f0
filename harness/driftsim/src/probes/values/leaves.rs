//! Single values, and the ways of varying one.

use driftsim_core::object::{FieldPath, Segment};
use serde_json::{Value, json};

/// The marker of the first value. Five digits pass for a port, and Helm prints them without an exponent.
const FIRST_MARKER: usize = 41_003;
/// A number below this may be a count that a template loops over, so it gets no marker and grows only by a step.
const LEAST_MARKED: f64 = 10_000.0;
/// How much a small number may grow. The steps differ from one value to the next, so that a field which changes tells which value it holds.
const LARGEST_STEP: usize = 16;

/// One scalar, empty map or empty list among a chart's values.
#[derive(Clone, Debug)]
pub(super) struct ValueLeaf {
    pub path: FieldPath,
    pub value: Value,
    /// The marker, which no other leaf of the same values has.
    marker: usize,
}

/// Every leaf of a tree of values.
pub(super) fn leaves(values: &Value) -> Vec<ValueLeaf> {
    let mut found = Vec::new();
    collect(FieldPath::default(), values, &mut found);
    found
}

/// A leaf with a new key and some text in each of these maps. Where its marker shows, the chart takes any key of that map.
pub(super) fn extra_entries(maps: impl Iterator<Item = FieldPath>) -> Vec<ValueLeaf> {
    let entry = |(map, marker): (FieldPath, usize)| ValueLeaf {
        path: map.child(Segment::Key(format!("zq{marker}"))),
        value: "".into(),
        marker,
    };
    maps.zip(FIRST_MARKER..).map(entry).collect()
}

/// The path of each leaf.
pub(super) fn paths(leaves: &[&ValueLeaf]) -> Vec<FieldPath> {
    leaves.iter().map(|leaf| leaf.path.clone()).collect()
}

/// Whether a text holds a varied value.
pub(super) fn has_marker(text: &str) -> bool {
    text.contains("zq4")
}

fn collect(path: FieldPath, value: &Value, found: &mut Vec<ValueLeaf>) {
    match value {
        Value::Object(map) if !map.is_empty() || path.0.is_empty() => {
            map.iter().for_each(|(key, item)| collect(path.child(Segment::Key(key.clone())), item, found));
        }
        Value::Array(list) if !list.is_empty() => {
            list.iter().enumerate().for_each(|(index, item)| collect(path.child(Segment::Index(index)), item, found));
        }
        _ => found.push(ValueLeaf { path, value: value.clone(), marker: FIRST_MARKER + found.len() }),
    }
}

impl ValueLeaf {
    /// Whether the leaf asks for nothing: it is null, or an empty text, list or map.
    pub fn is_blank(&self) -> bool {
        self.value.is_null() || self.value.is_array() || self.value.is_object() || self.value == ""
    }

    /// Whether [`Self::shows_in`] can recognise the varied value.
    pub fn is_traceable(&self) -> bool {
        self.value.is_string() || self.value.is_number()
    }

    /// Whether a field that went from `old` to `new` prints the varied value.
    pub fn shows_in(&self, old: &str, new: &str) -> bool {
        let marker = match self.stepped() {
            // A small number could be part of any text, so it counts only as a whole field.
            Some(stepped) => {
                let is = |field: &str, number: &Value| field.trim_matches('"').parse().ok() == number.as_f64();
                return is(old, &self.value) && is(new, &stepped);
            }
            None if self.value.is_string() => format!("zq{}", self.marker),
            None => self.marker.to_string(),
        };
        new.contains(&marker) && !old.contains(&marker)
    }

    /// A small number, a little larger. `None` for any other value.
    fn stepped(&self) -> Option<Value> {
        let number = self.value.as_f64().filter(|number| *number < LEAST_MARKED)?;
        let step = 1 + (self.marker - FIRST_MARKER) % LARGEST_STEP;
        Some(self.value.as_i64().map_or((number + step as f64).into(), |whole| (whole + step as i64).into()))
    }

    /// Another value of the same type. `None` removes the key, which undoes a null.
    pub fn varied(&self) -> Option<Value> {
        let word = format!("zq{}", self.marker);
        Some(match &self.value {
            Value::Null => return None,
            Value::Bool(on) => (!on).into(),
            Value::Number(_) => self.stepped().unwrap_or(self.marker.into()),
            // A tail leaves the start, which templates often test; a line of its own would break a block of YAML.
            Value::String(text) => format!("{}{word}", text.trim_end()).into(),
            Value::Array(_) => json!([{"name": word}]),
            Value::Object(_) => json!({&word: word}),
        })
    }
}

/// Sets a value, or with `None` removes it.
pub(super) fn put(values: &mut Value, path: &FieldPath, value: Option<Value>) {
    let Some((last, parent)) = path.0.split_last() else { return };
    match (value, last, FieldPath(parent.to_vec()).entry(values)) {
        (None, Segment::Key(key), Some(Value::Object(map))) => drop(map.remove(key)),
        (None, Segment::Index(index), Some(Value::Array(list))) if *index < list.len() => drop(list.remove(*index)),
        (Some(value), ..) => {
            if let Some(place) = path.entry(values) {
                *place = value;
            }
        }
        _ => {}
    }
}
