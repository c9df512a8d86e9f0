//! What a chart's files say of its values, read without rendering it.
//!
//! A template can compute a key, so nothing here proves that a value is read or is not. It supplies the guesses that
//! renderings then test.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::{Value, json};

use super::merge;
use crate::{
    is_misspelling,
    object::{FieldPath, Segment, items, text},
    yaml,
};

/// One `{{ … }}` of a template.
static ACTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}").expect("the pattern is valid"));
/// A chain of keys such as `.Values.a.b`, or a word in quotes, which `index` and `dig` take for a key.
static KEYS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:\)*\.[A-Za-z0-9_]+)+|"[A-Za-z0-9_./-]+""#).expect("the pattern is valid"));

/// The keys of a chart and of its subcharts, each by its path from the top chart.
#[derive(Clone, Debug, Default)]
pub struct ChartKeys {
    /// The defaults, without `for_subcharts`.
    pub listed: Value,
    /// What the top chart's own values.yaml sets for its subcharts, or seems to mean for them. It is their user in this.
    pub for_subcharts: Value,
    /// The keys of the top chart's values.yaml that carry a YAML anchor.
    pub anchors: Vec<FieldPath>,
    /// The rest of the top chart's values.yaml.
    pub for_itself: Value,
    /// The keys that templates spell out after `.Values`.
    pub named: BTreeSet<FieldPath>,
    /// Those of them that stand outside a condition, and so may be printed.
    pub printed: BTreeSet<FieldPath>,
    /// Every word that templates use as a key.
    words: BTreeSet<String>,
    /// The words that end a chain of keys, so that the template takes all that is below them.
    taken_whole: BTreeSet<String>,
}

impl ChartKeys {
    /// Reads a chart's text files, with its subcharts unpacked. A file that does not parse is passed over.
    pub fn of(files: &BTreeMap<String, String>) -> Self {
        let mut keys = Self::default();
        let (mut listed, subcharts) = keys.read_chart(files, "", &FieldPath::default());
        keys.for_itself = document(files, "values.yaml");
        keys.for_subcharts = json!({});
        let own_text = files.get("values.yaml").filter(|text| yaml::documents("values.yaml", text).is_ok());
        keys.anchors = own_text.map(|text| yaml::anchors(text)).unwrap_or_default();
        // A chart that has no use for values of its own means every key for a subchart, however it is spelt.
        let has_own_use = files.iter().any(|(path, text)| path.starts_with("templates/") && text.contains(".Values"));
        let metadata = document(files, "Chart.yaml");
        let names = items(&metadata["dependencies"]).iter().map(|dependency| text(&dependency["name"]));
        let names = Vec::from_iter(names.chain(subcharts.iter().map(String::as_str)));
        let is_for_subchart = |key: &&String| {
            let is_helms = ["global", "tags", "exports"].contains(&key.as_str());
            let is_stray = !has_own_use || names.iter().any(|name| name == key || is_misspelling(key, name));
            subcharts.contains(key)
                || (is_stray && !is_helms && !subcharts.is_empty() && !keys.is_named(&FieldPath::of(&[key])))
        };
        let own_keys = keys.for_itself.as_object().into_iter().flatten().map(|(key, _)| key);
        for name in Vec::from_iter(own_keys.filter(is_for_subchart).cloned()) {
            if let Some(own) = FieldPath::of(&[&name]).take(&mut keys.for_itself).filter(|own| !own.is_null()) {
                keys.for_subcharts[name] = own;
            }
        }
        merge(&mut listed, &keys.for_itself);
        Self { listed, ..keys }
    }

    /// Notes the keys in the templates of the chart in `folder`, whose values are at `prefix`. Returns its subcharts'
    /// defaults, and the keys under which they get their values.
    fn read_chart(
        &mut self,
        files: &BTreeMap<String, String>,
        folder: &str,
        prefix: &FieldPath,
    ) -> (Value, Vec<String>) {
        let metadata = ["Chart.yaml", "requirements.yaml"].map(|name| document(files, &format!("{folder}{name}")));
        let dependencies = Vec::from_iter(metadata.iter().flat_map(|file| items(&file["dependencies"])));
        // Helm itself reads the switches that turn a subchart on or off.
        let conditions = dependencies.iter().flat_map(|dependency| text(&dependency["condition"]).split(','));
        for condition in conditions.map(str::trim).filter(|condition| !condition.is_empty()) {
            let below = FieldPath::of(&Vec::from_iter(condition.split('.')));
            self.named.insert(FieldPath([prefix.0.clone(), below.0].concat()));
        }
        let mut defaults = json!({});
        let mut subcharts = Vec::new();
        for (path, content) in files {
            let Some(inside) = path.strip_prefix(folder) else { continue };
            match inside.split('/').collect::<Vec<_>>()[..] {
                ["charts", name, "Chart.yaml"] => {
                    let below = format!("{folder}charts/{name}/");
                    let subchart = document(files, path);
                    // A library's templates run on the values of the chart that includes them.
                    if subchart["type"] == "library" {
                        self.read_chart(files, &below, prefix);
                        continue;
                    }
                    for key in keys_of_subchart(text(&subchart["name"]), &dependencies) {
                        let (mut own, _) = self.read_chart(files, &below, &prefix.child(Segment::Key(key.into())));
                        merge(&mut own, &document(files, &format!("{below}values.yaml")));
                        defaults[key] = own;
                        subcharts.push(key.into());
                    }
                }
                ["charts" | "crds", ..] => {}
                _ if inside.ends_with(".md") || inside.ends_with(".gotmpl") => {}
                _ => self.read_template(content, prefix),
            }
        }
        (defaults, subcharts)
    }

    fn read_template(&mut self, template: &str, prefix: &FieldPath) {
        for action in ACTION.find_iter(template).map(|action| action.as_str()) {
            let first_word = action.trim_start_matches(['{', '-']).split_whitespace().next().unwrap_or_default();
            let is_condition = ["if", "else", "with", "range"].contains(&first_word);
            for found in KEYS.find_iter(action) {
                let chain = Vec::from_iter(found.as_str().split(['.', ')', '"']).filter(|word| !word.is_empty()));
                self.words.extend(chain.iter().map(|word| word.to_string()));
                self.taken_whole.extend(chain.last().map(|word| word.to_string()));
                let below = chain.iter().position(|word| *word == "Values").map(|start| &chain[start + 1..]);
                let Some(below) = below.filter(|below| !below.is_empty()) else { continue };
                let path = FieldPath([prefix.0.clone(), FieldPath::of(below).0].concat());
                self.printed.extend((!is_condition).then(|| path.clone()));
                self.named.insert(path);
            }
        }
    }

    /// All defaults as the templates get them.
    pub fn defaults(&self) -> Value {
        let mut all = self.listed.clone();
        merge(&mut all, &self.for_subcharts);
        all
    }

    /// Whether the chart lists this key or a template spells it out, itself or on the way to a deeper one.
    pub fn has(&self, path: &FieldPath) -> bool {
        path.get(&self.listed).is_some() || self.is_named(path)
    }

    fn is_named(&self, path: &FieldPath) -> bool {
        self.named.range(path..).next().is_some_and(|named| named.starts_with(path))
    }

    /// Whether the chart offers this value and its templates seem to read it: it is spelt out, or it is listed, itself
    /// or as part of a free-form map or a list, under a key that a template takes.
    pub fn offers(&self, path: &FieldPath) -> bool {
        let prefixes = Vec::from_iter((1..=path.0.len()).map(|length| FieldPath(path.0[..length].into())));
        let known = Vec::from_iter(prefixes.iter().take_while(|prefix| self.has(prefix)));
        let Some(deepest) = known.last() else { return false };
        let has_fixed_keys = deepest.get(&self.listed).and_then(Value::as_object).is_some_and(|map| !map.is_empty());
        let is_taken = |prefix: &&FieldPath| prefix.last_key().is_some_and(|key| self.taken_whole.contains(key));
        self.is_named(path) || ((*deepest == path || !has_fixed_keys) && known.iter().any(is_taken))
    }

    /// Whether some template uses the last key of `path`, in whatever map.
    pub fn has_word_for(&self, path: &FieldPath) -> bool {
        path.last_key().is_some_and(|key| self.words.contains(key))
    }

    /// Whether a template could reach an unlisted key from a map that it holds in a variable, as inside `with`.
    pub fn may_reach(&self, path: &FieldPath) -> bool {
        let Some((Segment::Key(key), above)) = path.0.split_last() else { return true };
        let parent = FieldPath(above.into());
        let is_held = parent.last_key().is_some_and(|name| self.taken_whole.contains(name) || !self.has(&parent));
        is_held && self.words.contains(key)
    }
}

/// Whether a key turns the feature on or off whose other settings stand beside it.
pub fn is_switch(key: &str) -> bool {
    ["enabled", "enable", "create", "install"].contains(&key)
}

/// Every value below `root` that map keys alone lead to, maps among them.
pub fn nodes(root: &Value) -> Vec<(FieldPath, &Value)> {
    fn collect<'a>(path: &FieldPath, value: &'a Value, all: &mut Vec<(FieldPath, &'a Value)>) {
        for (key, item) in value.as_object().into_iter().flatten() {
            let path = path.child(Segment::Key(key.clone()));
            all.push((path.clone(), item));
            collect(&path, item, all);
        }
    }

    let mut all = Vec::new();
    collect(&FieldPath::default(), root, &mut all);
    all
}

/// The keys under which the subchart of this name gets its values: one for each time that it is a dependency.
fn keys_of_subchart<'a>(name: &'a str, dependencies: &[&'a Value]) -> BTreeSet<&'a str> {
    let own = dependencies.iter().filter(|dependency| dependency["name"] == name);
    let keys: BTreeSet<&str> = own.map(|dependency| dependency["alias"].as_str().unwrap_or(name)).collect();
    if keys.is_empty() { [name].into() } else { keys }
}

/// The map in one of the chart's files, or an empty one.
fn document(files: &BTreeMap<String, String>, path: &str) -> Value {
    let mut all = json!({});
    let documents = files.get(path).and_then(|content| yaml::documents(path, content).ok()).unwrap_or_default();
    documents
        .iter()
        .filter(|document| document.value.is_object())
        .for_each(|document| merge(&mut all, &document.value));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapper() -> ChartKeys {
        let files = [
            ("Chart.yaml", "dependencies: [{name: db, alias: store, condition: store.enabled}, {name: common}]"),
            ("values.yaml", "labels: {}\ndead: 1\nprobe: {path: /}\nstore: {size: 2, typo: 1}\ndb: {size: 3}"),
            ("templates/a.yaml", "{{ toYaml .Values.labels }} .Values.dead {{ (.Values.extra).port }}"),
            ("templates/b.yaml", "{{ with .Values.probe }}{{ .path }}{{ .scheme }}{{ end }}"),
            ("charts/db-1.0.0.unpacked/Chart.yaml", "name: db"),
            ("charts/db-1.0.0.unpacked/values.yaml", "size: 1\nauth: {user: a}"),
            ("charts/db-1.0.0.unpacked/templates/a.yaml", "{{ .Values.size }}{{ .Values.auth.user }}"),
            ("charts/common/Chart.yaml", "{name: common, type: library}"),
            ("charts/common/templates/_a.tpl", "{{ .Values.nameOverride }}"),
        ];
        ChartKeys::of(&files.map(|(path, content)| (path.into(), content.into())).into())
    }

    #[test]
    fn a_wrappers_values_for_a_subchart_are_apart_from_that_subcharts_defaults() {
        let keys = wrapper();
        assert_eq!(keys.for_subcharts, json!({"db": {"size": 3}, "store": {"size": 2, "typo": 1}}));
        assert_eq!(keys.listed["store"], json!({"size": 1, "auth": {"user": "a"}}));
        assert_eq!(keys.defaults()["store"]["size"], 2);
    }

    #[test]
    fn a_key_is_offered_if_it_is_spelt_out_or_is_listed_under_one_that_a_template_takes() {
        let keys = wrapper();
        for path in [
            "labels.team",
            "extra.port",
            "probe.path",
            "store.size",
            "store.auth.user",
            "store.enabled",
            "nameOverride",
        ] {
            assert!(keys.offers(&path.parse().unwrap()), "{path}");
        }
        for path in ["dead", "size", "probe.scheme", "store.typo", "store.auth.name", "db.size", "extra.host"] {
            assert!(!keys.offers(&path.parse().unwrap()), "{path}");
        }
        let reached = ["probe.scheme", "probe.other", "scheme"].map(|path| keys.may_reach(&path.parse().unwrap()));
        assert_eq!(reached, [true, false, false]);
    }
}
