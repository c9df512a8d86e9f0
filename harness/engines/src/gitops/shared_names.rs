//! Holds the names that a change adds, needs or takes away against all units, whether they run or not.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey},
    products::{ExclusiveName, SharedName, exclusive_names, makes_no_workloads, needed_names, offered_names},
    recording::Oversight,
};

use super::{kinds::KeySet, unit_loader::UnitLoader};
use crate::repository::{Content, UnitDefinition, UnitGraph, is_engines};

/// The oversights of each unit that has any.
type UnitOversights = BTreeMap<ObjectKey, Vec<Oversight>>;

/// One field of one object of one unit.
#[derive(Clone)]
struct NameUse {
    unit: ObjectKey,
    object: ObjectKey,
    field: FieldPath,
}

/// The names in the objects of some units.
#[derive(Default)]
struct NameIndex {
    offered: BTreeSet<SharedName>,
    needed: BTreeMap<SharedName, Vec<NameUse>>,
    taken: BTreeMap<ExclusiveName, Vec<NameUse>>,
    /// The custom resources for which an operator may make Services.
    operated: KeySet,
}

impl NameIndex {
    fn add(&mut self, unit: &ObjectKey, content: &Content) {
        // A unit's values are held against the names once they are rendered.
        for object in content.all().filter(|object| !is_engines(&object.key()) && !is_test(object)) {
            let at = |field| NameUse { unit: unit.clone(), object: object.key(), field };
            self.offered.extend(offered_names(object));
            for (field, name) in needed_names(object) {
                self.needed.entry(name).or_default().push(at(field));
            }
            for (field, name) in exclusive_names(object) {
                self.taken.entry(name).or_default().push(at(field));
            }
            if !object.key().is_built_in() && !makes_no_workloads(object.kind()) {
                self.operated.insert(object.key());
            }
        }
    }

    /// The exclusive names that an object takes here, and did not take `before`.
    fn taken_since(&self, before: &Self) -> Vec<(ExclusiveName, NameUse)> {
        let mut newly_taken = Vec::new();
        // A pair is told of once, and a port that both take says more than their address.
        for (name, takers) in self.taken.iter().rev() {
            let had_it =
                |taker: &&NameUse| before.taken.get(name).into_iter().flatten().any(|own| own.object == taker.object);
            newly_taken.extend(takers.iter().filter(|taker| !had_it(taker)).map(|taker| (name.clone(), taker.clone())));
        }
        newly_taken
    }

    /// An oversight for each of the `newly_taken` names that another object of the same kind takes too.
    fn taken_twice(&self, newly_taken: Vec<(ExclusiveName, NameUse)>) -> Vec<(ObjectKey, Oversight)> {
        let mut found = Vec::new();
        let mut told = BTreeSet::new();
        for (name, NameUse { unit, object, field }) in newly_taken {
            // A Gateway may name the address of the Service that serves it.
            let is_rival = |other: &&NameUse| {
                other.object != object
                    && other.object.kind == object.kind
                    && !told.contains(&(other.object.clone(), object.clone()))
            };
            let Some(other) = self.taken[&name].iter().find(is_rival).map(|other| other.object.clone()) else {
                continue;
            };
            if told.insert((object.clone(), other.clone())) {
                found.push((unit, Oversight::TakenTwice { object, field, name, other }));
            }
        }
        found
    }

    /// Whether the repository would declare this object if the cluster had it.
    fn is_expected(&self, missing: &ObjectKey) -> bool {
        let mut offered = self.offered.iter().map(|name| &name.object);
        if missing.kind != "Service" {
            return offered.any(|other| other.group == missing.group);
        }
        let is_beside = |other: &ObjectKey| other.namespace == missing.namespace;
        let is_the_clusters = missing.name == "kubernetes" || missing.namespace.as_deref() == Some("kube-system");
        !is_the_clusters && offered.any(is_beside) && !self.operated.iter().any(is_beside)
    }
}

fn is_test(object: &Object) -> bool {
    object.annotation("helm.sh/hook").is_some_and(|events| events.contains("test"))
}

impl UnitLoader {
    /// The names that lead nowhere, and the hosts and addresses that are taken twice, because of the `changed` units.
    pub(super) fn harm_to_shared_names(
        &self,
        old: &UnitGraph,
        new: &UnitGraph,
        changed: &KeySet,
    ) -> Result<UnitOversights> {
        let mut by_cluster: BTreeMap<&str, KeySet> = BTreeMap::new();
        for unit in changed.iter().filter_map(|key| new.units.get(key).or(old.units.get(key))) {
            by_cluster.entry(&unit.destination).or_default().insert(unit.key.clone());
        }
        let mut found = UnitOversights::new();
        for (cluster, changed) in by_cluster {
            for (unit, oversight) in self.harm_on(cluster, old, new, &changed)? {
                found.entry(unit).or_default().push(oversight);
            }
        }
        Ok(found)
    }

    /// As [`Self::harm_to_shared_names`], for the units of one destination cluster.
    fn harm_on(
        &self,
        cluster: &str,
        old: &UnitGraph,
        new: &UnitGraph,
        changed: &KeySet,
    ) -> Result<Vec<(ObjectKey, Oversight)>> {
        let mut before = NameIndex::default();
        let mut now = NameIndex::default();
        let mut unknown: Vec<&UnitDefinition> = Vec::new();
        for key in changed {
            let earlier = self.load_if_declared(old, key)?.unwrap_or_default();
            let later = self.load_if_declared(new, key)?.unwrap_or_default();
            if earlier.is_known() && later.is_known() {
                before.add(key, &earlier);
                now.add(key, &later);
            } else {
                unknown.extend(new.units.get(key));
            }
        }
        let lost = Vec::from_iter(before.offered.difference(&now.offered).cloned());
        let is_new_need = |name: &&SharedName| !before.needed.contains_key(name) && !now.offered.contains(name);
        let new_needs = Vec::from_iter(now.needed.keys().filter(is_new_need).cloned());
        let newly_taken = now.taken_since(&before);

        // Rendering every unit is slow, so those go first whose text has one of the names.
        let named = Vec::from_iter(lost.iter().chain(&new_needs).map(|name| &name.object));
        let words = named.iter().map(|key| key.name.as_str()).chain(newly_taken.iter().map(|(name, _)| name.text()));
        let words = Vec::from_iter(words);
        if words.is_empty() {
            return Ok(Vec::new());
        }
        let others = new.units.values().filter(|unit| unit.destination == cluster && !changed.contains(&unit.key));
        let (likely, unlikely): (Vec<_>, Vec<_>) =
            others.partition(|unit| unit.may_be_parent || unit.parent.is_none() || may_concern(unit, &named, &words));
        // The base runs, so the cluster has whatever an unchanged unit needs.
        let is_needed_already = |now: &NameIndex, name: &SharedName| {
            now.needed[name].iter().any(|name_use| !changed.contains(&name_use.unit))
        };
        for (units, is_last_resort) in [(likely, false), (unlikely, true)] {
            let is_open = |name: &SharedName| !now.offered.contains(name) && !is_needed_already(&now, name);
            if is_last_resort && !new_needs.iter().any(|name| is_open(name) && now.is_expected(&name.object)) {
                break;
            }
            for unit in units {
                let content = self.load(new, &unit.key)?;
                now.add(&unit.key, &content);
                unknown.extend((!content.is_known()).then_some(unit));
            }
        }

        let mut found = Vec::new();
        for (name, uses) in now.needed.iter().filter(|(name, _)| !now.offered.contains(name)) {
            let has_the_object = now.offered.contains(&name.whole());
            let shown = if has_the_object { name.clone() } else { name.whole() };
            let was_there = lost.contains(&shown);
            let is_unheard_of = new_needs.contains(name) && !is_needed_already(&now, name);
            let may_be_hidden = || {
                let is_new_to_the_base = |unit: &&&UnitDefinition| !was_there || changed.contains(&unit.key);
                let mut hiding = unknown.iter().filter(is_new_to_the_base);
                !has_the_object && hiding.any(|unit| may_concern(unit, &[&name.object], &[&name.object.name]))
            };
            if (was_there || (is_unheard_of && now.is_expected(&name.object))) && !may_be_hidden() {
                found.extend(uses.iter().cloned().map(|NameUse { unit, object, field }| {
                    (unit, Oversight::DanglingName { object, field, name: shown.clone(), was_there })
                }));
            }
        }
        found.extend(now.taken_twice(newly_taken));
        Ok(found)
    }
}

/// Whether a unit is in the namespace of one of the `named` objects, or has one of `words` in its spec or its files.
fn may_concern(unit: &UnitDefinition, named: &[&ObjectKey], words: &[&str]) -> bool {
    let is_beside = unit.namespace.is_some() && named.iter().any(|key| key.namespace == unit.namespace);
    is_beside || unit.mentions(words)
}
