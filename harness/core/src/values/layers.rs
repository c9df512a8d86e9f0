//! Values in layers, as Helm takes them: files in order, with `--set` expressions over them.

use std::{path::Path, sync::Arc};

use serde_json::{Map, Value};

use super::{integers, set};
use crate::{FileLine, InputError, object::FieldPath, yaml};

/// Values as the user gave them: files in order, then `--set` expressions, then `--set-string` expressions.
///
/// A program that takes files is handed [`Values::files`], so that they mean whatever they mean to that program.
/// Two values are equal if their trees are.
#[derive(Clone, Debug)]
pub struct Values {
    files: Vec<Arc<str>>,
    /// The name and the text of each file that the user wrote.
    written: Vec<(String, Arc<str>)>,
    set: Vec<String>,
    set_string: Vec<String>,
    /// The files merged, without the expressions.
    base: Arc<Value>,
    /// `base` with the expressions applied.
    tree: Arc<Value>,
}

impl Values {
    /// The text of each values file, in order.
    pub fn files(&self) -> &[Arc<str>] {
        &self.files
    }

    /// The `--set` expressions, in order.
    pub fn set(&self) -> &[String] {
        &self.set
    }

    /// The `--set-string` expressions, in order.
    pub fn set_string(&self) -> &[String] {
        &self.set_string
    }

    /// The integers that `--set` leaves. From a file Helm would read them as floats, and print 1000000 as 1e+06.
    pub fn set_integers(&self) -> Vec<(String, i64)> {
        integers(Self::default().with_set_of(self).tree())
    }

    /// All layers merged into one map, for looking at and for engines that take values in a custom resource.
    pub fn tree(&self) -> &Value {
        &self.tree
    }

    pub fn is_empty(&self) -> bool {
        self.tree.as_object().is_none_or(Map::is_empty)
    }

    /// The file and the line that give the value at `path`. `None` if `--set` gives it, or no file of the user's.
    pub fn place_of(&self, path: &FieldPath) -> Option<FileLine> {
        if path.get(&self.base) != path.get(&self.tree) {
            return None;
        }
        self.written.iter().rev().find_map(|(file, text)| {
            yaml::documents(file, text).ok()?.iter().find_map(|document| path.get(&document.value))?;
            // A value that comes through an alias has no line of its own, so it gets the nearest above it.
            let above = yaml::outline(text).into_iter().filter(|entry| path.starts_with(&entry.path));
            Some(FileLine { file: file.clone(), line: above.max_by_key(|entry| entry.path.0.len())?.line })
        })
    }

    /// The keys that carry a YAML anchor in one of the files.
    pub fn anchors(&self) -> Vec<FieldPath> {
        self.files.iter().flat_map(|text| yaml::anchors(text)).collect()
    }

    /// Reads a values file and adds it over the earlier files.
    pub fn push_file(&mut self, path: &Path) -> Result<(), InputError> {
        self.push_text(&path.display().to_string(), &yaml::read_text(path)?)
    }

    /// Adds a file's text; `file` names it in errors. Several documents merge in order.
    pub fn push_text(&mut self, file: &str, text: &str) -> Result<(), InputError> {
        for document in yaml::documents(file, text)? {
            if !document.value.is_object() {
                return Err(InputError::new("values must be a map of keys").at(file, document.line, 1));
            }
            self.merge(&document.value);
        }
        let text = Arc::<str>::from(text);
        // One line of JSON is what a program makes of values that stood somewhere else.
        if !(text.starts_with("{\"") && text.lines().count() == 1) {
            self.written.push((file.into(), text.clone()));
        }
        self.files.push(text);
        Ok(())
    }

    /// Adds a map as a further file.
    pub fn push_tree(&mut self, tree: Value) {
        if tree.as_object().is_some_and(|map| !map.is_empty()) {
            self.merge(&tree);
            self.files.push(tree.to_string().into());
        }
    }

    /// Adds a `--set` expression, which wins over every file.
    pub fn push_set(&mut self, expression: &str) -> Result<(), InputError> {
        set(Arc::make_mut(&mut self.tree), expression, false)?;
        self.set.push(expression.into());
        self.apply_set_string();
        Ok(())
    }

    /// Adds a `--set-string` expression. As in Helm, it wins over every `--set`, even a later one.
    pub fn push_set_string(&mut self, expression: &str) -> Result<(), InputError> {
        set(Arc::make_mut(&mut self.tree), expression, true)?;
        self.set_string.push(expression.into());
        Ok(())
    }

    /// Adds a `--set-string` expression as a further file, where a string means the same. Any `--set` wins over it.
    pub fn push_strings_as_file(&mut self, expression: &str) -> Result<(), InputError> {
        let mut tree = Value::clone(&self.base);
        set(&mut tree, expression, true)?;
        self.push_tree(changes(&self.base, &tree));
        Ok(())
    }

    /// Adds the files of `other`, and its expressions as one more file.
    pub fn push_as_files(&mut self, other: &Self) {
        self.merge(&other.base);
        self.files.extend(other.files.iter().cloned());
        self.push_tree(changes(&other.base, &other.tree));
    }

    /// Returns these values with `below` as their first file.
    pub fn over(&self, below: &Self) -> Self {
        let mut both = Self::from(below.tree().clone());
        both.merge(&self.base);
        both.files.extend(self.files.iter().cloned());
        both.written.clone_from(&self.written);
        both.with_set_of(self)
    }

    /// Returns these expressions over `tree`, which takes the place of the files.
    pub fn rebased(&self, tree: Value) -> Self {
        Self::from(tree).with_set_of(self)
    }

    /// Replaces the expressions with those of `other`.
    fn with_set_of(mut self, other: &Self) -> Self {
        self.set.clone_from(&other.set);
        self.set_string.clone_from(&other.set_string);
        self.merge(&Map::new().into());
        self
    }

    /// Merges `over` into the files, and applies the expressions again.
    fn merge(&mut self, over: &Value) {
        merge(Arc::make_mut(&mut self.base), over);
        self.tree = self.base.clone();
        for expression in &self.set {
            set(Arc::make_mut(&mut self.tree), expression, false).expect("the expression was applied before");
        }
        self.apply_set_string();
    }

    /// Applies the `--set-string` expressions again, which go over everything else.
    fn apply_set_string(&mut self) {
        for expression in &self.set_string {
            set(Arc::make_mut(&mut self.tree), expression, true).expect("the expression was applied before");
        }
    }
}

impl Default for Values {
    fn default() -> Self {
        let empty = Arc::new(Value::from(Map::new()));
        Self {
            files: Vec::new(),
            written: Vec::new(),
            set: Vec::new(),
            set_string: Vec::new(),
            base: empty.clone(),
            tree: empty,
        }
    }
}

impl From<Value> for Values {
    fn from(tree: Value) -> Self {
        let mut values = Self::default();
        values.push_tree(tree);
        values
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.tree == other.tree
    }
}

/// Merges `over` into `base`. Maps merge deeply, and anything else replaces what was there, null too.
pub fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over.clone(),
    }
}

/// The least that `merge` needs to turn `old` into `new`, which has all of its keys.
fn changes(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    changed.map(|(key, value)| (key, changes(old.get(key).unwrap_or(&Value::Null), value))).collect()
}

/// Reads one values file into a tree.
pub fn read(path: &Path) -> Result<Value, InputError> {
    let mut values = Values::default();
    values.push_file(path)?;
    Ok(values.tree().clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn merging_keeps_null_so_that_helm_can_drop_a_default() {
        let mut values = json!({"a": {"b": 1, "c": [1, 2]}});
        merge(&mut values, &json!({"a": {"b": null, "c": [3]}}));
        assert_eq!(values, json!({"a": {"b": null, "c": [3]}}));
    }

    #[test]
    fn a_value_is_placed_in_the_last_file_that_gives_it() {
        let mut values = Values::default();
        values.push_text("base.yaml", "small: &small {cpu: 1}\nweb:\n  limits: *small\n  size: 1\nzone: a\n").unwrap();
        values.push_text("prod.yaml", "# production\nweb:\n  size: 3\n").unwrap();
        values.push_text("made.yaml", r#"{"made":1}"#).unwrap();
        values.push_set("zone=b").unwrap();
        let place = |path: &str| values.place_of(&path.parse().unwrap()).map(|place| place.to_string());
        assert_eq!(place("web.size").unwrap(), "prod.yaml:3");
        assert_eq!(place("web.limits.cpu").unwrap(), "base.yaml:3");
        assert_eq!([place("zone"), place("made"), place("unset")], [None, None, None]);
        assert_eq!(values.anchors(), [FieldPath::of(&["small"])]);
    }

    #[test]
    fn set_string_keeps_text_and_wins_over_set_in_any_order() {
        let mut values = Values::default();
        values.push_set_string("tag=1,on=true,gone=null,list[1]=2").unwrap();
        values.push_set("tag=3,size=4").unwrap();
        values.push_tree(json!({"on": false, "list": ["a", "b"]}));
        assert_eq!(*values.tree(), json!({"tag": "1", "on": "true", "gone": "null", "list": ["a", "2"], "size": 4}));
        assert_eq!(values.set_integers(), [("size".into(), 4)]);
    }

    #[test]
    fn a_file_keeps_its_text_and_set_wins_over_every_file() {
        let mut values = Values::default();
        let text = "a: {b: 1, c: 010} # eight\nlist: [x, z]\n";
        values.push_text("f", text).unwrap();
        values.push_set("a.b=2,list[1]=w,gone=null").unwrap();
        values.push_tree(json!({"a": {"b": 3}}));
        assert_eq!(&*values.files()[0], text);
        assert_eq!(*values.tree(), json!({"a": {"b": 2, "c": 8}, "list": ["x", "w"], "gone": null}));
        assert_eq!(values.set_integers(), [("a.b".into(), 2)]);
        let mut flat = Values::default();
        flat.push_as_files(&values);
        assert_eq!((&flat, flat.set()), (&values, &[][..]));
        assert_eq!(&*flat.files()[2], r#"{"a":{"b":2},"gone":null,"list":["x","w"]}"#);
    }
}
