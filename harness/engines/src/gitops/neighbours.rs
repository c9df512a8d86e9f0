//! The units that a change leaves as they are, but could harm or be judged by.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::object::{Object, ObjectKey, items, text};
use serde_json::Value;

use super::{
    reach::{KeySet, ObjectKind, defined_by, kind_of},
    settings::differ_only_in_settings,
    unit_loader::UnitLoader,
};
use crate::repository::{Content, UnitDefinition, UnitGraph, is_engines, key_of};

/// What the changed units deliver differently. A program's own settings harm only a unit that has the same object, or
/// reads it.
#[derive(Default)]
struct Footprint {
    /// The objects that are new, gone or different.
    objects: KeySet,
    /// The objects that were there before and differ in a way that their readers can notice.
    disturbed: KeySet,
    /// The objects and the units that are gone.
    removed: KeySet,
    /// The namespaces that the changed objects are in.
    namespaces: BTreeSet<String>,
    /// The namespaces of the ConfigMaps and Secrets whose content changes. Only their readers there are concerned.
    settings_namespaces: BTreeSet<String>,
    /// The kinds whose CRDs change.
    kinds: BTreeSet<ObjectKind>,
    /// What the changed objects and units may refer to.
    names: MentionedNames,
    /// The names of the classes and roles that the changed objects refer to. Any unit may declare those.
    classes: BTreeSet<String>,
    /// A chart for any namespace may have the same object or refer to it, so all must be rendered.
    reaches_far: bool,
    /// An admission policy changes, which may refuse any object.
    reaches_all: bool,
    /// The StorageClass changes that claims get if they name none.
    has_default_class: bool,
    /// Something other than settings changes, so that an empty cluster may come up differently.
    affects_start: bool,
}

/// The texts in some objects, any of which may be the name or the namespace of another.
#[derive(Default)]
struct MentionedNames(BTreeSet<String>);

impl MentionedNames {
    fn of(object: &Object) -> Self {
        let mut names = Self::default();
        names.add_object(object);
        names
    }

    fn add_object(&mut self, object: &Object) {
        // A CRD's schema is long, and its only reference is to a webhook.
        self.add(if object.key().is_crd() { &object["spec"]["conversion"] } else { object });
        self.0.extend(object.namespace().map(String::from));
    }

    fn add(&mut self, value: &Value) {
        match value {
            Value::String(word) if !word.contains(char::is_whitespace) => {
                self.0.extend(word.split('/').map(String::from))
            }
            Value::Array(list) => list.iter().for_each(|item| self.add(item)),
            Value::Object(map) => {
                for (key, item) in
                    map.iter().filter(|(key, _)| !["image", "labels", "matchLabels"].contains(&key.as_str()))
                {
                    self.add(if key == "metadata" { &item["annotations"] } else { item });
                }
            }
            _ => {}
        }
    }

    /// Whether the texts hold both the name and the namespace of `key`.
    fn refer_to(&self, key: &ObjectKey) -> bool {
        !key.is("", "Namespace")
            && self.0.contains(&key.name)
            && key.namespace.as_ref().is_none_or(|name| self.0.contains(name))
    }
}

impl Footprint {
    /// Adds what one unit delivered and now delivers. `home` are the namespaces that it is meant for.
    fn add(&mut self, before: &BTreeMap<ObjectKey, &Object>, now: &BTreeMap<ObjectKey, &Object>, home: &[&String]) {
        self.removed.extend(before.keys().filter(|key| !now.contains_key(key)).cloned());
        for (key, object) in before.iter().chain(now).filter(|(key, _)| before.get(key) != now.get(key)) {
            let pair = before.get(key).zip(now.get(key));
            let is_confined = pair.is_some_and(|(old, new)| differ_only_in_settings(old, new));
            self.affects_start |= !is_confined;
            if is_engines(key) {
                continue;
            }
            self.objects.insert(key.clone());
            if is_confined {
                if key.is("", "ConfigMap") || key.is("", "Secret") {
                    self.disturbed.insert(key.clone());
                    self.settings_namespaces.extend(key.namespace.clone());
                }
                continue;
            }
            let namespace = key.namespace.as_ref().or(key.is("", "Namespace").then_some(&key.name));
            let is_elsewhere = namespace.is_none_or(|name| !home.is_empty() && !home.contains(&name));
            let is_relabelled = pair.is_some_and(|(old, new)| without_metadata(old) == without_metadata(new));
            self.reaches_far |= key.is_crd() || (is_elsewhere && pair.is_none());
            self.reaches_all |= key.kind.contains("AdmissionPolicy") && !is_relabelled;
            if object.annotation("storageclass.kubernetes.io/is-default-class") == Some("true") {
                self.has_default_class = true;
                self.reaches_far = true;
            }
            self.namespaces.extend(namespace.cloned());
            self.kinds.extend(defined_by(object));
            if !is_relabelled {
                if before.contains_key(key) {
                    self.disturbed.insert(key.clone());
                }
                self.names.add_object(object);
                classes_in("", object, &mut self.classes);
            }
        }
    }

    /// Whether another unit's object is beside a changed one, refers to one, or is referred to by one.
    fn touches(&self, object: &Object) -> bool {
        let key = object.key();
        let refers_to_one = || {
            let names = MentionedNames::of(object);
            self.disturbed.iter().any(|changed| names.refer_to(changed))
        };
        let is_claim = || key.kind == "PersistentVolumeClaim" || object["spec"]["volumeClaimTemplates"].is_array();
        !is_engines(&key)
            && (key.namespace.as_ref().is_some_and(|name| self.namespaces.contains(name))
                || self.objects.contains(&key)
                || self.kinds.contains(&kind_of(object))
                || self.names.refer_to(&key)
                || (self.has_default_class && is_claim())
                || refers_to_one())
    }

    /// Whether the unit waits for something that is gone, or checks the health of something that changes.
    fn is_awaited_by(&self, definition: &UnitDefinition) -> bool {
        let is_checked = |check: &Value| {
            self.removed.iter().chain(&self.objects).any(|key| check["kind"] == key.kind && check["name"] == key.name)
        };
        definition.depends_on.iter().any(|unit| self.removed.contains(unit))
            || health_checks(definition).iter().any(is_checked)
    }

    /// Whether the unit's own text or files make it worth rendering, which is too slow to do for all.
    fn may_touch(&self, unit: &UnitDefinition) -> bool {
        let forms = |name: &String| {
            [format!("namespace: {name}"), format!("namespace: \"{name}"), format!("amespace\":\"{name}\"")]
        };
        let namespaces = self.namespaces.iter().chain(&self.settings_namespaces);
        let words = Vec::from_iter(namespaces.flat_map(forms).chain(self.classes.iter().cloned()));
        let cluster_wide = self.disturbed.iter().filter(|key| key.namespace.is_none()).map(|key| key.name.as_str());
        let words = Vec::from_iter(words.iter().map(String::as_str).chain(cluster_wide));
        unit.namespace
            .as_ref()
            .is_some_and(|name| self.names.0.contains(name) || self.settings_namespaces.contains(name))
            || (!words.is_empty() && unit.mentions(&words))
    }
}

fn health_checks(unit: &UnitDefinition) -> &[Value] {
    items(&unit.object["spec"]["healthChecks"])
}

fn without_metadata(object: &Object) -> Vec<(&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata").collect()
}

/// Gathers the names of the classes and ClusterRoles that `value`, the content of `field`, refers to.
fn classes_in(field: &str, value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::String(name) if field.ends_with("ClassName") && !name.is_empty() => found.extend([name.clone()]),
        Value::Object(_) if field == "roleRef" && value["kind"] == "ClusterRole" => {
            found.extend([text(&value["name"]).into()])
        }
        Value::Object(map) => map.iter().for_each(|(field, item)| classes_in(field, item, found)),
        Value::Array(list) => list.iter().for_each(|item| classes_in(field, item, found)),
        _ => {}
    }
}

fn by_key(content: &Option<Arc<Content>>) -> BTreeMap<ObjectKey, &Object> {
    content.iter().flat_map(|content| content.all()).map(|object| (key_of(object), object)).collect()
}

impl UnitLoader {
    /// The units that share a namespace, an object or a CRD with what `changed` now delivers differently, or a reference.
    pub(super) fn neighbours(&self, old: &UnitGraph, new: &UnitGraph, changed: &KeySet) -> Result<KeySet> {
        let footprint = self.footprint(old, new, changed)?;
        let parents = new.parents();
        let mut found = KeySet::new();
        for unit in new.units.values().filter(|unit| !changed.contains(&unit.key)) {
            let is_beside = !parents.contains(&unit.key)
                && unit.namespace.as_ref().is_some_and(|name| footprint.namespaces.contains(name));
            let is_worth_loading = || footprint.reaches_far || unit.may_be_parent || footprint.may_touch(unit);
            if footprint.reaches_all
                || is_beside
                || footprint.is_awaited_by(unit)
                || (is_worth_loading() && self.load(new, &unit.key)?.all().any(|object| footprint.touches(object)))
            {
                found.insert(unit.key.clone());
            }
        }
        Ok(found)
    }

    /// Whether the `changed` units could come up differently on an empty cluster than they did before.
    pub(super) fn affects_start(&self, old: &UnitGraph, new: &UnitGraph, changed: &KeySet) -> Result<bool> {
        Ok(self.footprint(old, new, changed)?.affects_start)
    }

    /// Gathers what the `changed` units deliver differently.
    fn footprint(&self, old: &UnitGraph, new: &UnitGraph, changed: &KeySet) -> Result<Footprint> {
        let mut footprint = Footprint::default();
        for key in changed {
            let load = |unit_graph: &UnitGraph| {
                unit_graph.units.contains_key(key).then(|| self.load(unit_graph, key)).transpose()
            };
            let before = load(old)?;
            let now = load(new)?;
            let earlier = old.units.get(key);
            let later = new.units.get(key);
            let home = Vec::from_iter(earlier.into_iter().chain(later).filter_map(|unit| unit.namespace.as_ref()));
            if before.iter().chain(&now).any(|content| content.wants_a_cluster) {
                footprint.namespaces.extend(home.iter().copied().cloned());
            }
            let are_known = [&before, &now].iter().all(|content| content.as_deref().is_some_and(Content::is_known));
            let is_set_up_alike =
                earlier.zip(later).is_some_and(|(old, new)| old.settings == new.settings && old.parent == new.parent);
            footprint.affects_start |= !are_known || !is_set_up_alike;
            footprint.add(&by_key(&before), &by_key(&now), &home);
            let earlier_checks = earlier.map(health_checks).unwrap_or_default();
            let checks = later.map(health_checks).unwrap_or_default();
            for check in checks.iter().filter(|check| !earlier_checks.contains(check)) {
                footprint.namespaces.extend(check["namespace"].as_str().map(String::from));
            }
        }
        Ok(footprint)
    }
}
