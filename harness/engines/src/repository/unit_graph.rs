//! The units of one state of a repository.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{
    object::{Object, ObjectKey, text},
    scenario::EngineKind,
};

use super::{
    addresses::{GitUse, git_uses},
    definition::{Declarations, UnitDefinition},
    keys::{SOURCE_GROUP, cluster_key},
    origin::RepositoryOrigin,
};

/// The most units that a repository may have.
pub const MAX_UNITS: usize = 5_000;

/// The declared objects of one kind.
pub fn declared_of_kind<'a>(
    declared: &'a Declarations,
    group: &'a str,
    kind: &'a str,
) -> impl Iterator<Item = &'a Object> {
    let from_first = declared.range(ObjectKey::new(group, kind, None, "")..);
    from_first.take_while(move |(key, _)| key.is(group, kind)).map(|(_, (object, _))| object)
}

/// All units of one state of a repository, and which of them declares what.
pub struct UnitGraph {
    pub engine: EngineKind,
    /// The version of Argo CD that renders.
    pub argocd: Option<String>,
    pub origin: RepositoryOrigin,
    /// The units by their keys. The bootstrap is among them, and declares what is applied by hand and by no unit.
    pub units: BTreeMap<ObjectKey, UnitDefinition>,
    /// What the bootstrap and the units that may declare further units hold. Other units are loaded on demand.
    /// On a copy of a cluster, it also has the settings, sources and values that only that cluster has.
    pub declared: Declarations,
    /// All objects that are applied by hand, and the units that stand for the `expanded` objects.
    pub bootstrap: Vec<Object>,
    /// The ResourceSets and k3s's HelmCharts whose work a unit does, with the objects that give them their inputs.
    /// Each has the key of that unit.
    pub expanded: BTreeMap<ObjectKey, ObjectKey>,
}

impl UnitGraph {
    /// The unit's parent, that parent's parent, and so on up to the bootstrap.
    pub fn ancestors<'a>(&'a self, key: &ObjectKey) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
        let parent = |key: &ObjectKey| self.units.get(key)?.parent.as_ref();
        std::iter::successors(parent(key), move |key| parent(key))
    }

    /// The units that declare others.
    pub fn parents(&self) -> BTreeSet<&ObjectKey> {
        self.units.values().filter_map(|unit| unit.parent.as_ref()).collect()
    }

    /// The sources of files that an object names.
    pub fn git_uses(&self, object: &Object) -> Vec<GitUse> {
        git_uses(object, &|reference| {
            let namespace = reference["namespace"].as_str().or(object.namespace());
            let key = ObjectKey::new(SOURCE_GROUP, text(&reference["kind"]), namespace, text(&reference["name"]));
            self.declared.get(&key).map(|(source, _)| source)
        })
    }

    /// The unit that declares an object, if a loaded parent or the bootstrap does.
    pub fn declarer(&self, key: &ObjectKey) -> Option<&ObjectKey> {
        self.declared.get(key).map(|(_, unit)| unit).filter(|unit| **unit != cluster_key())
    }
}
