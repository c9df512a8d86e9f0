//! Which units a change reaches, with what they depend on and the neighbours that they could harm.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use driftsim_core::object::{Object, ObjectKey, text};
use driftsim_host::sources::Inputs;

use super::unit_loader::UnitLoader;
use crate::repository::{UnitDefinition, UnitGraph, bootstrap_key, is_engines};

pub(super) type KeySet = BTreeSet<ObjectKey>;

pub struct Reach {
    /// The units that deliver something else than before, or are new or gone.
    pub changed: KeySet,
    /// The units to run, for each destination cluster. Units for different clusters would collide on one.
    pub selections: BTreeMap<String, KeySet>,
}

/// A group and a kind.
pub(super) type ObjectKind = (String, String);

pub(super) fn kind_of(object: &Object) -> ObjectKind {
    (object.group().into(), object.kind().into())
}

pub(super) fn defined_by(crd: &Object) -> Option<ObjectKind> {
    crd.key().is_crd().then(|| (text(&crd["spec"]["group"]).into(), text(&crd["spec"]["names"]["kind"]).into()))
}

impl UnitLoader {
    /// Whether the unit is another in `new` than in `old`.
    pub(super) fn differs(&self, old: &UnitGraph, new: &UnitGraph, key: &ObjectKey) -> Result<bool> {
        // A suspended unit passes on no change to the units inside it, and deletes none when it goes.
        let stays_suspended = |unit: &ObjectKey| {
            new.units.get(unit).or(old.units.get(unit)).is_some_and(|definition| definition.is_suspended)
        };
        let is_frozen = old.ancestors(key).chain(new.ancestors(key)).any(stays_suspended);
        let (Some(before), Some(now)) = (old.units.get(key), new.units.get(key)) else {
            return Ok(!is_frozen && old.units.contains_key(key) != new.units.contains_key(key));
        };
        let files = |definition: &UnitDefinition| Vec::from_iter(definition.inputs.iter().map(Inputs::digest));
        if (before.is_suspended && now.is_suspended) || (is_frozen && files(before) == files(now)) {
            return Ok(false);
        }
        let outside = |it: &UnitDefinition| {
            (
                it.object["spec"].clone(),
                it.object["metadata"]["finalizers"].clone(),
                it.parent.clone(),
                it.settings.clone(),
            )
        };
        let lost = |need: &ObjectKey| old.declared.contains_key(need) && !new.declared.contains_key(need);
        if outside(before) != outside(now) || before.is_suspended != now.is_suspended || now.needs.iter().any(lost) {
            return Ok(true);
        } else if before.fingerprint == now.fingerprint && now.problem.is_none() {
            return Ok(false);
        }
        let earlier = self.load(old, key)?;
        let later = self.load(new, key)?;
        if earlier.problem.is_none() || later.problem.is_none() {
            return Ok(!earlier.is_like(&later));
        }
        let needed = |unit_graph: &UnitGraph, definition: &UnitDefinition| {
            Vec::from_iter(
                definition.needs.iter().map(|need| unit_graph.declared.get(need).map(|(object, _)| object.clone())),
            )
        };
        Ok(needed(old, before) != needed(new, now) || self.touches(old, new, now)?)
    }

    /// Without `old`, or with `all`, every unit is selected.
    pub fn reach(&self, old: Option<&UnitGraph>, new: &UnitGraph, all: bool) -> Result<Reach> {
        let unit_graphs: Vec<&UnitGraph> = old.into_iter().chain([new]).collect();
        let units = || unit_graphs.iter().flat_map(|unit_graph| unit_graph.units.values());
        let mut changed = KeySet::new();
        for key in units().map(|unit| &unit.key).collect::<BTreeSet<_>>() {
            if old.map_or(Ok(true), |old| self.differs(old, new, key))? {
                changed.insert(key.clone());
            }
        }
        let is_seed = |unit: &&UnitDefinition| all || changed.contains(&unit.key);
        let parents: BTreeSet<&ObjectKey> = unit_graphs.iter().flat_map(|unit_graph| unit_graph.parents()).collect();
        let is_parent = |unit: &&UnitDefinition| parents.contains(&unit.key);
        let mut destinations: BTreeSet<&str> =
            units().filter(is_seed).filter(|it| !is_parent(it)).map(|it| &*it.destination).collect();
        destinations.extend(units().find(is_seed).filter(|_| destinations.is_empty()).map(|_| ""));
        let mut selections = BTreeMap::new();
        for destination in destinations {
            let is_there = |unit: &&UnitDefinition| unit.destination == destination;
            let mut selected: KeySet =
                units().filter(is_seed).filter(|it| is_there(it) || is_parent(it)).map(|it| it.key.clone()).collect();
            if let Some(old) = old.filter(|_| !all) {
                let neighbours = self.neighbours(old, new, &selected)?;
                let is_near = |unit: &&UnitDefinition| neighbours.contains(&unit.key) && is_there(unit);
                selected.extend(units().filter(is_near).map(|unit| unit.key.clone()));
            }
            let mut size = 0;
            while std::mem::replace(&mut size, selected.len()) != selected.len() {
                unit_graphs.iter().try_for_each(|unit_graph| self.add_dependencies(unit_graph, &mut selected))?;
            }
            selections.insert(destination.into(), selected);
        }
        Ok(Reach { changed, selections })
    }

    /// One round of what the selected units cannot come up without.
    fn add_dependencies(&self, unit_graph: &UnitGraph, selected: &mut KeySet) -> Result<()> {
        selected.insert(bootstrap_key());
        let own: Vec<&UnitDefinition> = selected.iter().filter_map(|key| unit_graph.units.get(key)).collect();
        let mut namespaces = BTreeSet::new();
        let mut made = BTreeSet::new();
        for unit in &own {
            selected.extend(
                unit.parent.iter().chain(unit.needs.iter().filter_map(|need| unit_graph.declarer(need))).cloned(),
            );
            // What a unit waits for in another is often a release inside that.
            let is_awaited = |key: &&ObjectKey| {
                std::iter::once(*key).chain(unit_graph.ancestors(key)).any(|it| unit.depends_on.contains(it))
            };
            selected
                .extend(unit_graph.units.keys().filter(|key| !unit.depends_on.is_empty() && is_awaited(key)).cloned());
            let content = self.load(unit_graph, &unit.key)?;
            let used =
                content.all().filter_map(Object::namespace).chain(content.charts.iter().map(|chart| &*chart.namespace));
            namespaces.extend(used.map(String::from));
            made.extend(
                content
                    .all()
                    .filter(|it| it.kind() == "Namespace")
                    .map(|it| it.name().into())
                    .chain(content.creates_namespace.clone()),
            );
        }
        for name in namespaces
            .difference(&made)
            .filter(|name| !name.starts_with("kube-") && !["default", "argocd"].contains(&name.as_str()))
        {
            let key = ObjectKey::new("", "Namespace", None, name);
            selected.extend(unit_graph.declarer(&key).cloned());
            let is_likely = |it: &&UnitDefinition| {
                !it.may_be_parent && it.mentions(&["kind: Namespace"]) && it.mentions(&[&format!("name: {name}\n")])
            };
            for unit in unit_graph.units.values().filter(|it| !unit_graph.declared.contains_key(&key) && is_likely(it))
            {
                selected.extend(
                    self.load(unit_graph, &unit.key)?.all().any(|it| it.key() == key).then(|| unit.key.clone()),
                );
            }
        }
        // A CRD is borrowed from a unit that does not run, unless that unit waits for the one that needs it.
        for (provider, crd) in self.providers(unit_graph, selected)? {
            let awaited = awaited(unit_graph, &provider);
            for user in selected.clone().iter().filter(|key| awaited.contains(key)) {
                if self.load(unit_graph, user)?.all().any(|it| Some(kind_of(it)) == defined_by(&crd)) {
                    selected.insert(provider.clone());
                }
            }
        }
        Ok(())
    }

    /// The CRDs that the selected units need from the others, each with its unit.
    pub(super) fn providers(&self, unit_graph: &UnitGraph, selected: &KeySet) -> Result<Vec<(ObjectKey, Object)>> {
        let keys = selected.iter().filter(|key| unit_graph.units.contains_key(key));
        let contents = keys.map(|key| self.load(unit_graph, key)).collect::<Result<Vec<_>>>()?;
        let objects = || contents.iter().flat_map(|content| content.all());
        let is_custom =
            |it: &&Object| !it.key().is_built_in() && !is_engines(&it.key()) && !it.group().ends_with(".fluxcd.io");
        let defined: BTreeSet<ObjectKind> = objects().filter_map(defined_by).collect();
        let mut wanted: BTreeSet<ObjectKind> =
            objects().filter(is_custom).map(kind_of).filter(|kind| !defined.contains(kind)).collect();
        // A chart that refuses to render may be asking for a group.
        let charts = contents.iter().filter(|content| content.wants_a_cluster).flat_map(|content| &content.charts);
        let asking: String = charts
            .map(|it| Ok(it.chart.unpacked()?.texts().into_values().collect::<String>()))
            .collect::<Result<_>>()?;
        let groups =
            Vec::from_iter(wanted.iter().map(|(group, _)| group.split('.').next().unwrap_or_default().to_string()));
        let mut others: Vec<&UnitDefinition> =
            unit_graph.units.values().filter(|unit| !selected.contains(&unit.key)).collect();
        others.sort_by_key(|it| (!it.may_be_parent, !groups.iter().any(|group| it.key.name.contains(group))));
        let mut found = Vec::new();
        for unit in others {
            if wanted.is_empty() && asking.is_empty() {
                break;
            }
            for (crd, kind) in self.load(unit_graph, &unit.key)?.all().filter_map(|it| Some((it, defined_by(it)?))) {
                if wanted.remove(&kind) || (!defined.contains(&kind) && asking.contains(&format!("\"{}/", kind.0))) {
                    found.push((unit.key.clone(), crd.clone()));
                }
            }
        }
        Ok(found)
    }
}

/// Every unit that must be up, or at least applied, before `key` can start.
pub(super) fn awaited(unit_graph: &UnitGraph, key: &ObjectKey) -> KeySet {
    let mut found = KeySet::new();
    let mut waiting = vec![key];
    while let Some(unit) = waiting.pop().map(|key| unit_graph.units.get(key)) {
        let above = unit.into_iter().flat_map(|unit| unit.parent.iter().chain(&unit.depends_on));
        waiting.extend(above.filter(|key| found.insert((*key).clone())));
    }
    found
}
