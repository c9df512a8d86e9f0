//! The files that may be deployed in a way that driftsim cannot follow.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    object::{Object, items, text},
    recording::unit_name,
    yaml,
};
use driftsim_host::sources::{Inputs, KUSTOMIZATIONS, Tree};
use serde_json::Value;

use super::{
    deployers,
    file_kinds::{is_deployable, is_inert},
    unit_loader::UnitLoader,
};
use crate::repository::{
    GitUse, Problem, RepositoryOrigin, UnitDefinition, UnitGraph, bootstrap_key, fixed_part, has_variable, is_engines,
    is_pinned, is_unit, key_of,
};

/// A file with one of these may declare a unit that reads any part of the repository.
const SIGNS_OF_UNITS: [&str; 4] =
    ["kustomize.toolkit.fluxcd.io/v1", "kind: GitRepository", "kind: Application", "repoURL:"];

/// A file or folder of the repository, with the files elsewhere that it leads to.
pub(super) struct SourcePath {
    tree: Arc<Tree>,
    path: PathBuf,
    inputs: Inputs,
    /// The path is named in full as the unit's own source. Otherwise the unit reads some unknown part of it, or
    /// nothing.
    pub is_certain: bool,
}

impl SourcePath {
    fn new(tree: &Arc<Tree>, path: PathBuf, is_certain: bool) -> Self {
        let is_everything = path == Path::new("") && !is_certain;
        let inputs = if is_everything { Inputs::new(tree) } else { Inputs::despite_refusals(tree, &path) };
        Self { tree: tree.clone(), path, inputs, is_certain }
    }

    /// Some unknown part of the whole repository.
    fn anywhere(tree: &Arc<Tree>) -> Self {
        Self::new(tree, PathBuf::new(), false)
    }

    /// Whether the path is the repository's top folder.
    pub fn is_everything(&self) -> bool {
        self.path == Path::new("")
    }

    /// Whether a unit with this source could deploy `file`.
    pub fn holds(&self, file: &Path) -> bool {
        (file.starts_with(&self.path) || self.inputs.has(file))
            && if self.is_certain { !is_inert(&self.tree, file) } else { is_deployable(&self.tree, file) }
    }

    /// Whether `folder` lies within the path, or the path within `folder`.
    pub fn overlaps(&self, folder: &Path) -> bool {
        folder.starts_with(&self.path) || self.path.starts_with(folder)
    }

    /// Whether the path's files declare units, leaving out the files of `known`.
    fn hides_units(&self, known: &BTreeSet<&Path>) -> bool {
        let files = self.tree.files_under(&self.path).map(PathBuf::as_path).chain(self.inputs.files());
        files.filter(|file| !known.contains(file) && self.holds(file)).any(|file| declares_units(&self.tree, file))
    }
}

/// Whether a file's text looks as if it declared a unit.
pub(super) fn declares_units(tree: &Tree, file: &Path) -> bool {
    tree.text(file).is_some_and(|text| SIGNS_OF_UNITS.iter().any(|sign| text.contains(sign)))
}

/// The parts of the repository under test that `object` names as a source.
pub(super) fn places(unit_graph: &UnitGraph, object: &Object) -> Vec<SourcePath> {
    let tree = &unit_graph.origin.tree;
    let mut places = Vec::new();
    for found in unit_graph.git_uses(object) {
        let is_own = found.plain_url().map(|url| unit_graph.origin.is_own(url));
        for (written, path) in found.paths.iter().filter_map(|path| Some((path, fixed_part(path)?))) {
            let exists = tree.dir.join(&path).exists();
            let is_plain = !found.is_handed_on && !has_variable(written);
            match is_own {
                Some(true) => places.push(SourcePath::new(tree, path, is_plain)),
                None if exists => places.push(SourcePath::new(tree, path, is_plain)),
                None => places.push(SourcePath::anywhere(tree)),
                // Another repository or an artifact may be made from this one.
                Some(false) if exists && path != Path::new("") => places.push(SourcePath::new(tree, path, false)),
                Some(false) => {}
            }
        }
    }
    places
}

/// The [`places`] of an object that driftsim cannot build. If one of them declares further units, in files other than
/// those of `known`, those units could read anything.
fn readable_places(unit_graph: &UnitGraph, object: &Object, known: &BTreeSet<&Path>) -> Vec<SourcePath> {
    let mut places = places(unit_graph, object);
    if places.iter().any(|place| place.hides_units(known)) {
        places.push(SourcePath::anywhere(&unit_graph.origin.tree));
    }
    places
}

/// Something that driftsim cannot see into, with the files that it could read.
pub(super) struct BlindSpot {
    /// A clause that names the blind spot and says what is in the way.
    pub reason: String,
    pub places: Vec<SourcePath>,
}

impl UnitLoader {
    /// The units that may declare further objects for the engine, and that cannot be loaded to see which.
    pub(super) fn unloaded_parents<'s>(&self, unit_graph: &'s UnitGraph) -> Result<Vec<&'s UnitDefinition>> {
        let mut unloaded = Vec::new();
        for unit in unit_graph.units.values().filter(|unit| unit.may_be_parent) {
            // A unit whose source is undeclared must not excuse itself.
            let is_unavailable = matches!(self.load(unit_graph, &unit.key)?.problem, Some(Problem::Unavailable(_)));
            let lacks_source =
                unit.needs.iter().any(|need| is_engines(need) && !unit_graph.declared.contains_key(need));
            if is_unavailable && !lacks_source {
                unloaded.push(unit);
            }
        }
        Ok(unloaded)
    }

    /// The units that are known not to load. A unit is loaded for this only if its files cannot be told otherwise.
    pub(super) fn unloaded_units(&self, unit_graph: &UnitGraph) -> Result<Vec<BlindSpot>> {
        let mut known: BTreeSet<&Path> = BTreeSet::new();
        let mut unloaded = Vec::new();
        let mut reads_the_repository = false;
        for unit in unit_graph.units.values() {
            let content = (unit.may_be_parent || has_placeholder(unit_graph, unit))
                .then(|| self.load(unit_graph, &unit.key))
                .transpose()?;
            match content.map_or(unit.problem.clone(), |content| content.problem.clone()) {
                Some(_) if unit.is_suspended && !unit.may_be_parent => {}
                Some(problem) => unloaded.push((unit, problem)),
                None => {
                    known.extend(unit.inputs.iter().flat_map(Inputs::files));
                    reads_the_repository |= has_own_source(unit_graph, unit);
                }
            }
        }
        let mut spots = Vec::new();
        for (unit, problem) in unloaded {
            let mut places = readable_places(unit_graph, &unit.object, &known);
            // A root that comes from an artifact may be this repository, published.
            if unit.may_be_parent && !reads_the_repository {
                places.push(SourcePath::anywhere(&unit_graph.origin.tree));
            }
            let reason = format!("{} could read it, and cannot be loaded: {problem}", unit_name(&unit.key));
            spots.push(BlindSpot { reason, places });
        }
        Ok(spots)
    }

    /// The deployers, and the units that only a chart makes. The charts that look as if they had one are rendered.
    pub(super) fn unfollowed_objects(&self, unit_graph: &UnitGraph) -> Result<Vec<BlindSpot>> {
        let signs = Vec::from_iter(deployers::groups().chain(SIGNS_OF_UNITS));
        let known: BTreeSet<&Path> =
            unit_graph.units.values().flat_map(|unit| &unit.inputs).flat_map(Inputs::files).collect();
        let mut spots = Vec::new();
        let mut add = |object: &Object, why: &str| {
            let places = readable_places(unit_graph, object, &known);
            spots.push(BlindSpot { reason: format!("{} could read it, and {why}", unit_name(&object.key())), places });
        };
        for unit in unit_graph.units.values() {
            let is_told_of_the_repository = names_the_repository(&unit.object["spec"]["values"], &unit_graph.origin);
            if !unit.may_be_parent
                && unit.key != bootstrap_key()
                && !is_told_of_the_repository
                && !unit.mentions(&signs)
            {
                continue;
            }
            let content = self.load(unit_graph, &unit.key)?;
            if let Some(problem) = content.problem.as_ref().filter(|_| !unit.may_be_parent) {
                add(&unit.object, &format!("cannot be loaded: {problem}"));
            }
            for object in content.all() {
                if deployers::is_deployer(object) && !unit_graph.expanded.contains_key(&object.key()) {
                    add(object, deployers::REASON);
                } else if is_unit(&key_of(object)) && !unit_graph.units.contains_key(&key_of(object)) {
                    add(object, MADE_BY_A_CHART);
                }
            }
        }
        Ok(spots)
    }
}

/// Why a unit that only a chart's rendering shows does not run.
pub(super) const MADE_BY_A_CHART: &str =
    "it is made by a chart, which driftsim did not take for a parent of other units";

/// Whether the address or a path of a unit's own source holds a pattern or a variable.
fn has_placeholder(unit_graph: &UnitGraph, unit: &UnitDefinition) -> bool {
    let uses = unit_graph.git_uses(&unit.object);
    let mut own = uses.iter().filter(|found| !found.is_handed_on);
    own.any(|found| found.url.iter().chain(&found.paths).any(|written| has_variable(written)))
}

/// The folders that a unit's kustomizations take from a branch of this very repository, by its address.
/// Kustomize fetches those from the server, which does not have the change yet.
pub(super) fn remote_bases(unit_graph: &UnitGraph) -> Vec<BlindSpot> {
    let tree = &unit_graph.origin.tree;
    let place_of = |entry: &str| {
        let (address, query) = entry.split_once('?').unwrap_or((entry, ""));
        let revision = query.split('&').find_map(|pair| pair.strip_prefix("ref=").or(pair.strip_prefix("version=")));
        let mut ends = address.match_indices('/').map(|(end, _)| end).chain([address.len()]);
        let end = ends.find(|end| address[..*end].contains('.') && unit_graph.origin.is_own(&address[..*end]))?;
        let folder = fixed_part(&address[end..]).filter(|_| !revision.is_some_and(is_pinned))?;
        Some(SourcePath::new(tree, folder, true))
    };
    let spot_of = |unit: &UnitDefinition| {
        let files = unit.inputs.iter().flat_map(Inputs::files);
        let texts = files
            .filter(|file| KUSTOMIZATIONS.iter().any(|name| file.ends_with(name)))
            .filter_map(|file| tree.text(file));
        let documents = Vec::from_iter(texts.flat_map(|text| yaml::documents("", &text).unwrap_or_default()));
        let entries = documents
            .iter()
            .flat_map(|document| ["resources", "bases", "components"].map(|field| items(&document.value[field])));
        let reason = format!(
            "{} fetches it by the repository's address, which has the change only after a merge",
            unit_name(&unit.key)
        );
        BlindSpot { reason, places: entries.flatten().map(text).filter_map(place_of).collect() }
    };
    unit_graph.units.values().map(spot_of).collect()
}

/// Whether one of a unit's sources is the repository under test. A source that nothing declares is taken to be.
pub(super) fn has_own_source(unit_graph: &UnitGraph, unit: &UnitDefinition) -> bool {
    let is_own =
        |found: &GitUse| !found.is_handed_on && found.url.as_ref().is_none_or(|url| unit_graph.origin.is_own(url));
    unit_graph.git_uses(&unit.object).iter().any(is_own)
}

/// Whether any text in `value` is the address of the repository under test.
fn names_the_repository(value: &Value, origin: &RepositoryOrigin) -> bool {
    match value {
        Value::String(word) => word.contains(':') && origin.is_own(word),
        Value::Array(list) => list.iter().any(|item| names_the_repository(item, origin)),
        Value::Object(map) => map.values().any(|item| names_the_repository(item, origin)),
        _ => false,
    }
}
