//! Which units a change reaches, with what they depend on and the neighbours that they could harm.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, items},
    yaml,
};
use driftsim_host::sources::Inputs;
use serde_json::Value;

use super::{
    footprint::Footprint,
    kinds::{KeySet, ObjectKind, defined_by, is_admission_policy, kind_of},
    unit_loader::UnitLoader,
};
use crate::repository::{UnitDefinition, UnitGraph, bootstrap_key};

/// Which units a change alters, and which must run to test it.
pub struct Reach {
    /// The units whose content or settings the change alters, and those that it adds or removes.
    pub changed: KeySet,
    /// The units to run, for each destination cluster. Units for different clusters would collide on one.
    pub selections: BTreeMap<String, KeySet>,
    /// Whether the change could alter how an empty cluster comes up.
    pub affects_start: bool,
}

impl UnitLoader {
    /// Whether a unit delivers something else in `new` than in `old`, or is only in one of them.
    pub(super) fn differs(&self, old: &UnitGraph, new: &UnitGraph, key: &ObjectKey) -> Result<bool> {
        // A suspended unit passes on no change to the units inside it, and deletes none when it goes.
        let stays_suspended =
            |above: &ObjectKey| new.units.get(above).or(old.units.get(above)).is_some_and(|unit| unit.is_suspended);
        let is_frozen = old.ancestors(key).chain(new.ancestors(key)).any(stays_suspended);
        let Some((before, now)) = old.units.get(key).zip(new.units.get(key)) else {
            return Ok(!is_frozen && old.units.contains_key(key) != new.units.contains_key(key));
        };
        if (before.is_suspended && now.is_suspended) || (is_frozen && before.has_inputs_of(now)) {
            return Ok(false);
        }
        let is_lost = |need: &ObjectKey| old.declared.contains_key(need) && !new.declared.contains_key(need);
        if !before.is_configured_like(now) || now.needs.iter().any(is_lost) {
            return Ok(true);
        } else if before.fingerprint == now.fingerprint && now.problem.is_none() {
            return Ok(false);
        }
        let earlier = self.load(old, key)?;
        let later = self.load(new, key)?;
        if earlier.problem.is_none() || later.problem.is_none() {
            return Ok(!earlier.is_like(&later));
        }
        Ok(before.needed_objects(&old.declared) != now.needed_objects(&new.declared) || self.touches(old, new, now)?)
    }

    /// The units that differ between two states of a repository.
    pub(super) fn changed_units(&self, old: &UnitGraph, new: &UnitGraph) -> Result<KeySet> {
        let mut changed = KeySet::new();
        for key in BTreeSet::from_iter(old.units.keys().chain(new.units.keys())) {
            if self.differs(old, new, key)? {
                changed.insert(key.clone());
            }
        }
        Ok(changed)
    }

    /// Tells which units a change alters, and which must run to test it. Without `old`, or with `all`, every unit runs.
    pub fn reach(&self, old: Option<&UnitGraph>, new: &UnitGraph, all: bool) -> Result<Reach> {
        let unit_graphs: Vec<&UnitGraph> = old.into_iter().chain([new]).collect();
        let units = || unit_graphs.iter().flat_map(|unit_graph| unit_graph.units.values());
        let changed = match old {
            Some(old) => self.changed_units(old, new)?,
            None => new.units.keys().cloned().collect(),
        };
        let seeds = || units().filter(|unit| all || changed.contains(&unit.key));
        let parents: BTreeSet<&ObjectKey> = unit_graphs.iter().flat_map(|unit_graph| unit_graph.parents()).collect();
        let leaves = seeds().filter(|unit| !parents.contains(&unit.key));
        let mut destinations: BTreeSet<&str> = leaves.map(|unit| unit.destination.as_str()).collect();
        if destinations.is_empty() && seeds().next().is_some() {
            // Only parents have changed, and those run in the engine's own cluster.
            destinations.insert("");
        }
        let mut selections = BTreeMap::new();
        let mut affects_start = all || old.is_none();
        for destination in destinations {
            let own = seeds().filter(|unit| unit.destination == destination || parents.contains(&unit.key));
            let mut selected: KeySet = own.map(|unit| unit.key.clone()).collect();
            let mut footprint = Footprint::of_a_start();
            if let Some(old) = old.filter(|_| !all) {
                footprint = self.footprint(old, new, &selected)?;
                selected.extend(self.neighbours(new, destination, &selected, &mut footprint)?);
            }
            affects_start |= footprint.affects_start;
            loop {
                let size = selected.len();
                for unit_graph in &unit_graphs {
                    self.add_dependencies(unit_graph, &footprint, &mut selected)?;
                }
                if selected.len() == size {
                    break;
                }
            }
            selections.insert(destination.into(), selected);
        }
        Ok(Reach { changed, selections, affects_start })
    }

    /// Adds the units that the selected ones cannot come up without. What those need in turn takes another round.
    fn add_dependencies(&self, unit_graph: &UnitGraph, footprint: &Footprint, selected: &mut KeySet) -> Result<()> {
        selected.insert(bootstrap_key());
        let own: Vec<&UnitDefinition> = selected.iter().filter_map(|key| unit_graph.units.get(key)).collect();
        for unit in &own {
            selected.extend(unit.parent.clone());
            selected.extend(unit.needs.iter().filter_map(|need| unit_graph.declarer(need)).cloned());
            // A dependency that does not run is declared ready, for which its own object must be there.
            let dependencies = unit.depends_on.iter().filter_map(|key| unit_graph.units.get(key));
            selected.extend(dependencies.filter_map(|dependency| dependency.parent.clone()));
        }
        let awaited_kinds = self.kinds_defined_and_used(unit_graph, &own)?;
        for dependency in dependencies(unit_graph, &own).iter().map(|key| &unit_graph.units[key]) {
            if !selected.contains(&dependency.key)
                && self.bears_on(unit_graph, dependency, footprint, &awaited_kinds)?
            {
                selected.insert(dependency.key.clone());
            }
        }
        for name in self.lacking_namespaces(unit_graph, &own)? {
            selected.extend(self.namespace_creators(unit_graph, &name)?);
        }
        // A CRD is borrowed from a unit that does not run, unless that unit waits for the one that needs it.
        for (provider, crd) in self.providers(unit_graph, selected, footprint)?.crds {
            for user in &awaited(unit_graph, &provider) & selected {
                if self.load(unit_graph, &user)?.all().any(|object| Some(kind_of(object)) == defined_by(&crd)) {
                    selected.insert(provider.clone());
                }
            }
        }
        Ok(())
    }

    /// Whether a unit that others wait for can decide what becomes of a change. Otherwise the base shows that it comes up,
    /// and running it would only cost time. No CRD is borrowed for `awaited_kinds`, so the unit may be what brings one in time.
    fn bears_on(
        &self,
        unit_graph: &UnitGraph,
        dependency: &UnitDefinition,
        footprint: &Footprint,
        awaited_kinds: &BTreeSet<ObjectKind>,
    ) -> Result<bool> {
        let content = self.load(unit_graph, &dependency.key)?;
        let is_in_a_circle = || dependencies(unit_graph, &[dependency]).contains(&dependency.key);
        Ok(content.all().any(|object| is_admission_policy(&object.key()))
            || content.all().filter_map(defined_by).any(|kind| awaited_kinds.contains(&kind))
            || footprint.touches(dependency, &content)
            || is_in_a_circle())
    }

    /// The kinds of which `units` have both the CRD and an object.
    fn kinds_defined_and_used(
        &self,
        unit_graph: &UnitGraph,
        units: &[&UnitDefinition],
    ) -> Result<BTreeSet<ObjectKind>> {
        let contents = units.iter().map(|unit| self.load(unit_graph, &unit.key)).collect::<Result<Vec<_>>>()?;
        let objects = || contents.iter().flat_map(|content| content.all());
        let used: BTreeSet<ObjectKind> = objects().map(kind_of).collect();
        Ok(objects().filter_map(defined_by).filter(|kind| used.contains(kind)).collect())
    }

    /// The namespaces that `units` put objects into, and that neither they nor an empty cluster have.
    fn lacking_namespaces(&self, unit_graph: &UnitGraph, units: &[&UnitDefinition]) -> Result<BTreeSet<String>> {
        let mut used = BTreeSet::new();
        let mut created = BTreeSet::from(["default", "argocd"].map(String::from));
        for unit in units {
            let content = self.load(unit_graph, &unit.key)?;
            used.extend(content.all().filter_map(Object::namespace).map(String::from));
            used.extend(content.charts.iter().map(|chart| chart.namespace.clone()));
            let namespaces = content.all().filter(|object| object.kind() == "Namespace");
            created.extend(namespaces.map(|namespace| namespace.name().to_string()));
            created.extend(content.creates_namespace.clone());
        }
        used.retain(|name| !created.contains(name) && !name.starts_with("kube-"));
        Ok(used)
    }

    /// The units that deliver the Namespace of this name.
    fn namespace_creators(&self, unit_graph: &UnitGraph, name: &str) -> Result<Vec<ObjectKey>> {
        let key = ObjectKey::new("", "Namespace", None, name);
        if let Some(declarer) = unit_graph.declarer(&key) {
            return Ok(vec![declarer.clone()]);
        }
        let mut creators = Vec::new();
        for unit in unit_graph.units.values().filter(|unit| !unit.may_be_parent && may_create_namespace(unit, name)) {
            if self.load(unit_graph, &unit.key)?.all().any(|object| object.key() == key) {
                creators.push(unit.key.clone());
            }
        }
        Ok(creators)
    }
}

/// The units that `units` wait for through `dependsOn`, directly or not, with the units inside those.
fn dependencies(unit_graph: &UnitGraph, units: &[&UnitDefinition]) -> KeySet {
    let mut found = KeySet::new();
    let mut named: BTreeSet<&ObjectKey> = units.iter().flat_map(|unit| &unit.depends_on).collect();
    while !named.is_empty() {
        // What a unit waits for in another is often a release inside that.
        let is_awaited = |unit: &&UnitDefinition| {
            named.contains(&unit.key) || unit_graph.ancestors(&unit.key).any(|above| named.contains(above))
        };
        let further = unit_graph.units.values().filter(is_awaited).filter(|unit| found.insert(unit.key.clone()));
        named = further.flat_map(|unit| &unit.depends_on).collect();
    }
    found
}

/// Whether a unit's files make it worth loading to look for a Namespace, which is too slow to do for all.
fn may_create_namespace(unit: &UnitDefinition, name: &str) -> bool {
    let is_wanted = |object: &Value| object["kind"] == "Namespace" && object["metadata"]["name"] == name;
    let mut files = unit.inputs.iter().flat_map(Inputs::texts).filter(|file| file.contains("Namespace"));
    files.any(|file| match yaml::documents("", &file) {
        Ok(documents) if !file.contains("{{") => documents
            .iter()
            .any(|document| is_wanted(&document.value) || items(&document.value["items"]).iter().any(is_wanted)),
        // A template shows its objects only once it is rendered, and may take the name from the unit's values.
        _ => file.contains("kind: Namespace") && unit.mentions(&[name]),
    })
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
