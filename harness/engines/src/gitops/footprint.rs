//! What the changed units deliver differently, and which other objects and units that concerns.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::object::{Object, ObjectKey, items};
use serde_json::Value;

use super::{
    kinds::{KeySet, ObjectKind, defined_by, is_admission_policy, kind_of},
    mentions::Mentions,
    settings::differ_only_in_settings,
};
use crate::repository::{Content, UnitDefinition, is_engines, key_of};

/// The kinds that bear on every pod in their namespace.
const NAMESPACE_RULES: [&str; 3] = ["LimitRange", "Namespace", "ResourceQuota"];

/// One side of a changed unit.
pub(super) type UnitSide<'a> = Option<(&'a UnitDefinition, &'a Content)>;

/// What the changed units deliver differently. A program's own settings harm only a unit that has the same object, or
/// reads it.
#[derive(Default)]
pub(super) struct Footprint {
    /// The objects that are new, gone or different.
    objects: KeySet,
    /// Those of the objects whose change their readers can notice.
    disturbed: KeySet,
    /// The objects and the units that are gone.
    removed: KeySet,
    /// The namespaces in which more than settings changes. Their units are compared with the changed objects.
    namespaces: BTreeSet<String>,
    /// The namespaces in which every unit is concerned.
    whole_namespaces: BTreeSet<String>,
    /// The namespaces of the ConfigMaps and Secrets whose content changes. Only their readers there are concerned.
    settings_namespaces: BTreeSet<String>,
    /// The kinds whose CRDs change.
    kinds: BTreeSet<ObjectKind>,
    /// What the changed objects say of others, before and after the change.
    mentions: Mentions,
    /// A chart for any namespace may have the same object or refer to it, so all must be rendered.
    reaches_far: bool,
    /// An admission policy changes, which may refuse any object.
    reaches_all: bool,
    /// The StorageClass changes that claims get if they name none.
    has_default_class: bool,
    /// Something other than settings changes, so that an empty cluster may come up differently.
    pub affects_start: bool,
}

impl Footprint {
    /// The footprint of a delivery that is no change, so that nothing in it is known to work.
    pub fn of_a_start() -> Self {
        Self { affects_start: true, ..Self::default() }
    }

    /// Whether a trial needs the real CRD of a kind. The base shows that its own objects fit theirs.
    pub fn needs_definition(&self, (group, kind): &ObjectKind) -> bool {
        self.affects_start || self.objects.iter().any(|key| key.is(group, kind))
    }

    /// Adds a unit as it was and as it is. A side is `None` if the unit is not there.
    pub fn add_unit(&mut self, earlier: UnitSide, later: UnitSide) {
        let sides = || earlier.into_iter().chain(later);
        let home = Vec::from_iter(sides().filter_map(|(unit, _)| unit.namespace.as_ref()));
        if sides().any(|(_, content)| content.wants_a_cluster) {
            self.whole_namespaces.extend(home.iter().copied().cloned());
        }
        let is_alike = earlier
            .zip(later)
            .is_some_and(|((old, _), (new, _))| old.settings == new.settings && old.parent == new.parent);
        self.affects_start |= !is_alike || sides().any(|(_, content)| !content.is_known());
        self.add_objects(&by_key(earlier), &by_key(later), &home);
        let earlier_checks = earlier.map(|(unit, _)| health_checks(unit)).unwrap_or_default();
        let checks = later.map(|(unit, _)| health_checks(unit)).unwrap_or_default();
        for check in checks.iter().filter(|check| !earlier_checks.contains(check)) {
            self.whole_namespaces.extend(check["namespace"].as_str().map(String::from));
        }
    }

    /// Adds what one unit delivered and now delivers. `home` are the namespaces that it is meant for.
    fn add_objects(
        &mut self,
        before: &BTreeMap<ObjectKey, &Object>,
        now: &BTreeMap<ObjectKey, &Object>,
        home: &[&String],
    ) {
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
            self.reaches_all |= is_admission_policy(key) && !is_relabelled;
            if object.annotation("storageclass.kubernetes.io/is-default-class") == Some("true") {
                self.has_default_class = true;
                self.reaches_far = true;
            }
            self.namespaces.extend(namespace.cloned());
            self.whole_namespaces.extend(namespace.filter(|_| NAMESPACE_RULES.contains(&&*key.kind)).cloned());
            self.kinds.extend(defined_by(object));
            if is_relabelled {
                self.mentions.add_labels(&object["metadata"]["labels"]);
            } else {
                if before.contains_key(key) || key.namespace.is_some() {
                    self.disturbed.insert(key.clone());
                }
                self.mentions.add(object);
            }
        }
    }

    /// Notes a unit's quotas. The changed objects share each with all that is in its namespace.
    pub fn add_quotas(&mut self, content: &Content) {
        let quotas = content.all().filter(|object| object.kind() == "ResourceQuota").filter_map(Object::namespace);
        self.whole_namespaces.extend(quotas.filter(|name| self.namespaces.contains(*name)).map(String::from));
    }

    /// Whether a unit is concerned, whatever it delivers.
    pub fn reaches(&self, unit: &UnitDefinition, is_parent: bool) -> bool {
        let is_checked = |check: &Value| {
            self.removed.iter().chain(&self.objects).any(|key| check["kind"] == key.kind && check["name"] == key.name)
        };
        self.reaches_all
            || (!is_parent && unit.namespace.as_ref().is_some_and(|name| self.whole_namespaces.contains(name)))
            || unit.depends_on.iter().any(|other| self.removed.contains(other))
            || health_checks(unit).iter().any(is_checked)
    }

    /// Whether the unit's own text or files make it worth rendering, which is too slow to do for all.
    pub fn may_touch(&self, unit: &UnitDefinition) -> bool {
        let forms = |name: &String| {
            [format!("namespace: {name}"), format!("namespace: \"{name}"), format!("amespace\":\"{name}\"")]
        };
        let namespaces = || self.namespaces.iter().chain(&self.whole_namespaces).chain(&self.settings_namespaces);
        let words = Vec::from_iter(namespaces().flat_map(forms).chain(self.mentions.classes.iter().cloned()));
        let cluster_wide = self.disturbed.iter().filter(|key| key.namespace.is_none()).map(|key| key.name.as_str());
        let words = Vec::from_iter(words.iter().map(String::as_str).chain(cluster_wide));
        let is_near = |name: &String| self.mentions.has_word(name) || namespaces().any(|own| own == name);
        self.reaches_far
            || unit.may_be_parent
            || unit.namespace.as_ref().is_some_and(is_near)
            || (!words.is_empty() && unit.mentions(&words))
    }

    /// Whether a unit has something to do with the changed objects. One beside them whose objects are unknown may have.
    pub fn touches(&self, unit: &UnitDefinition, content: &Content) -> bool {
        let is_beside = unit.namespace.as_ref().is_some_and(|name| self.namespaces.contains(name));
        (is_beside && !content.is_known()) || content.all().any(|object| self.touches_object(object))
    }

    /// Whether another unit's object is a changed one, refers to one, is referred to by one, or rules over one.
    fn touches_object(&self, object: &Object) -> bool {
        let key = object.key();
        let is_in =
            |namespaces: &BTreeSet<String>| key.namespace.as_ref().is_some_and(|name| namespaces.contains(name));
        let is_claim = || key.kind == "PersistentVolumeClaim" || object["spec"]["volumeClaimTemplates"].is_array();
        // No operator runs, so one custom resource cannot notice an edit of another. Shared names are checked in all units.
        let can_notice =
            |changed: &ObjectKey| key.is_built_in() || changed.is_built_in() || self.removed.contains(changed);
        let is_linked = || {
            let own = Mentions::of(object);
            self.disturbed.iter().any(|changed| can_notice(changed) && own.refer_to(changed))
                || (is_in(&self.namespaces) && (own.rely_on(&self.mentions) || self.mentions.rely_on(&own)))
        };
        !is_engines(&key)
            && (is_in(&self.whole_namespaces)
                || (is_in(&self.namespaces) && NAMESPACE_RULES.contains(&&*key.kind))
                || self.objects.contains(&key)
                || self.kinds.contains(&kind_of(object))
                || self.mentions.refer_to(&key)
                || (self.has_default_class && is_claim())
                || ((!self.disturbed.is_empty() || !self.namespaces.is_empty()) && is_linked()))
    }
}

fn health_checks(unit: &UnitDefinition) -> &[Value] {
    items(&unit.object["spec"]["healthChecks"])
}

fn without_metadata(object: &Object) -> Vec<(&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata").collect()
}

fn by_key(side: UnitSide<'_>) -> BTreeMap<ObjectKey, &Object> {
    side.into_iter().flat_map(|(_, content)| content.all()).map(|object| (key_of(object), object)).collect()
}
