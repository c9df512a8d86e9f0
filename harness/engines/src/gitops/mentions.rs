//! What some objects say of others: by name, or through labels.

use std::collections::BTreeSet;

use driftsim_core::{
    object::{Object, ObjectKey, picks, text},
    pods::pod_of,
};
use serde_json::{Value, json};

/// The fields whose `name` is that of a Secret or a ConfigMap that a pod reads.
const SETTINGS_REFERENCES: [&str; 6] =
    ["configMap", "configMapKeyRef", "configMapRef", "secret", "secretKeyRef", "secretRef"];
/// The selectors that pick something that no unit of the same namespace delivers.
const OTHER_SELECTORS: [&str; 2] = ["namespaceSelector", "nodeSelector"];

/// All by which a set of objects may refer to others, or be picked by them.
#[derive(Default)]
pub(super) struct Mentions {
    /// The texts in the objects, any of which may be the name or the namespace of another.
    words: BTreeSet<String>,
    /// The names of the Secrets, ConfigMaps and claims that the objects use.
    used: BTreeSet<String>,
    /// The names of the classes and ClusterRoles that the objects refer to.
    pub classes: BTreeSet<String>,
    /// The names of the objects for which a controller or a program may make others: custom resources and Jobs.
    makers: BTreeSet<String>,
    /// The texts in those objects.
    makers_words: BTreeSet<String>,
    selectors: Vec<Value>,
    /// The labels of each object, and of its pods.
    labels: Vec<Value>,
}

impl Mentions {
    pub fn of(object: &Object) -> Self {
        let mut mentions = Self::default();
        mentions.add(object);
        mentions
    }

    pub fn add(&mut self, object: &Object) {
        let mut words = BTreeSet::new();
        // A CRD's schema is long, and its only reference is to a webhook.
        let content = if object.key().is_crd() { &object["spec"]["conversion"] } else { object };
        let used_by_others = std::mem::take(&mut self.used);
        self.search("", content, &mut words);
        if !object.key().is_built_in() || object.kind() == "Job" {
            self.makers.insert(object.name().into());
            // A Job does not make what its pod needs in order to start.
            let may_be_made = |word: &&String| object.pod().is_none() || !self.used.contains(*word);
            self.makers_words.extend(Vec::from_iter(words.iter().filter(may_be_made).cloned()));
        }
        self.used.extend(used_by_others);
        self.words.extend(words.into_iter().chain(object.namespace().map(String::from)));
        let holders = pod_of(object).map(|(_, pod)| pod).into_iter().chain([&**object]);
        self.labels.extend(holders.map(|holder| holder["metadata"]["labels"].clone()));
    }

    /// Adds labels by which a selector may pick one of the objects.
    pub fn add_labels(&mut self, labels: &Value) {
        self.labels.push(labels.clone());
    }

    /// Gathers what is at or below `value`, the content of `field`. Its texts go into `words`.
    fn search(&mut self, field: &str, value: &Value, words: &mut BTreeSet<String>) {
        match value {
            Value::String(word) if !word.is_empty() && !word.contains(char::is_whitespace) => {
                words.extend(word.split('/').map(String::from));
                self.classes.extend(field.ends_with("ClassName").then(|| word.clone()));
                self.used.extend(["claimName", "secretName"].contains(&field).then(|| word.clone()));
            }
            Value::Array(list) => list.iter().for_each(|item| self.search(field, item, words)),
            Value::Object(map) => {
                if field == "roleRef" && value["kind"] == "ClusterRole" {
                    self.classes.insert(text(&value["name"]).into());
                } else if SETTINGS_REFERENCES.contains(&field) {
                    self.used.extend(value["name"].as_str().map(String::from));
                } else if field.to_lowercase().ends_with("selector") && !OTHER_SELECTORS.contains(&field) {
                    // A Service's selector is the bare labels.
                    let is_bare = map.values().all(Value::is_string);
                    self.selectors.push(if is_bare { json!({"matchLabels": value}) } else { value.clone() });
                }
                for (key, item) in
                    map.iter().filter(|(key, _)| !["image", "labels", "matchLabels"].contains(&key.as_str()))
                {
                    self.search(key, if key == "metadata" { &item["annotations"] } else { item }, words);
                }
            }
            _ => {}
        }
    }

    pub fn has_word(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    /// Whether the texts hold both the name and the namespace of `key`.
    pub fn refer_to(&self, key: &ObjectKey) -> bool {
        !key.is("", "Namespace")
            && self.has_word(&key.name)
            && key.namespace.as_ref().is_none_or(|name| self.has_word(name))
    }

    /// Whether these objects select `others` of the same namespace, or use something that may be made for one of them.
    pub fn rely_on(&self, others: &Self) -> bool {
        // An operator names what it makes after its custom resource, unless that gives a name.
        let may_be_made = |name: &String| {
            others.makers_words.contains(name) || others.makers.iter().any(|maker| name.contains(maker))
        };
        self.used.iter().any(may_be_made)
            || self.selectors.iter().any(|selector| others.labels.iter().any(|labels| picks(selector, labels)))
    }
}
