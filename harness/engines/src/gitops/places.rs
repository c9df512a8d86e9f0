//! The file and the line at which a repository declares an object.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use driftsim_core::{
    FileLine,
    object::{FieldPath, ObjectKey, Segment, items, text},
    yaml::{self, Document},
};
use driftsim_host::sources::{Tree, is_manifest};
use serde_json::Value;

use super::{expansion::is_expandable, unit_loader::UnitLoader};
use crate::repository::{UnitDefinition, UnitGraph, is_unit, key_of};

/// Where a repository declares an object.
pub struct ObjectPlace {
    pub line: FileLine,
    /// The line is in the object's own manifest, and not in that of a unit which makes the object.
    pub is_own: bool,
}

impl UnitLoader {
    /// The line of an object's manifest, or of `field` in it. For an object that a chart or a generator makes, it is the
    /// line of the nearest unit above it. `units` are those that may hold the object, and `changed` the files to prefer.
    pub fn place_of(
        &self,
        unit_graph: &UnitGraph,
        units: &[&ObjectKey],
        object: &ObjectKey,
        field: Option<&FieldPath>,
        changed: &EditedFiles,
    ) -> Result<Option<ObjectPlace>> {
        let mut holder = unit_graph.declarer(object);
        for unit in units.iter().filter(|unit| unit_graph.units.contains_key(unit)) {
            if holder.is_none() && self.load(unit_graph, unit)?.all().any(|own| key_of(own) == *object) {
                holder = Some(unit);
            }
        }
        let Some(holder) = holder else { return Ok(None) };
        let is_original = |(key, unit): &(&ObjectKey, &ObjectKey)| {
            [holder, object].contains(unit) && unit_graph.declared.get(key).is_some_and(|(own, _)| is_expandable(own))
        };
        if let Some((original, _)) =
            unit_graph.expanded.iter().find(is_original).filter(|(original, _)| *original != object)
        {
            let place = self.place_of(unit_graph, &[], original, None, changed)?;
            return Ok(place.map(|place| ObjectPlace { is_own: false, ..place }));
        }
        let lineage = Vec::from_iter([object, holder].into_iter().chain(unit_graph.ancestors(holder)));
        let declaration = |pair: &[&ObjectKey]| {
            let is_own = pair[0] == object;
            let line =
                in_files(unit_graph, unit_graph.units.get(pair[1])?, pair[0], field.filter(|_| is_own), changed)?;
            Some(ObjectPlace { line, is_own: is_own && !is_unit(object) })
        };
        // A unit that is itself generated has no line, and a changed file that makes it says more than a unit far above.
        let changed_input = || {
            let makers = lineage[1..].iter().filter_map(|unit| unit_graph.units.get(unit));
            let inputs = Vec::from_iter(makers.flat_map(|unit| &unit.inputs));
            let read = changed.paths.iter().filter(|file| is_manifest(file) && inputs.iter().any(|own| own.has(file)));
            let lines = read.map(|file| (file, changed.line_for(&unit_graph.origin.tree, file, &holder.name)));
            let (file, line) = lines.min_by_key(|(_, line)| line.is_none())?;
            let line = FileLine { file: file.display().to_string(), line: line.unwrap_or(1) };
            Some(ObjectPlace { line, is_own: false })
        };
        let mut pairs = lineage.windows(2);
        Ok(pairs.by_ref().take(2).find_map(declaration).or_else(changed_input).or_else(|| pairs.find_map(declaration)))
    }
}

/// The files that a change edits.
pub struct EditedFiles<'a> {
    pub paths: Vec<&'a Path>,
    /// The repository before the change.
    pub before: Option<&'a Tree>,
}

impl EditedFiles<'_> {
    /// The number of the line of `file` in `tree` that most likely alters the unit `name`: the first new one after a line
    /// that gives this name, or else the first new one.
    pub(super) fn line_for(&self, tree: &Tree, file: &Path, name: &str) -> Option<usize> {
        let old = self.before.and_then(|before| before.text(file)).unwrap_or_default();
        let old: BTreeSet<&str> = old.lines().collect();
        let new = tree.text(file)?;
        let gives_name =
            |line: &str| line.split_once(": ").is_some_and(|(_, value)| value.trim_matches([' ', '"', '\'']) == name);
        let start = new.lines().position(gives_name).unwrap_or_default();
        let added = || new.lines().enumerate().filter(|(_, line)| !old.contains(line)).map(|(index, _)| index);
        Some(added().find(|index| *index >= start).or(added().next())? + 1)
    }
}

/// The place of an object among the files that a unit reads from the repository.
fn in_files(
    unit_graph: &UnitGraph,
    unit: &UnitDefinition,
    object: &ObjectKey,
    field: Option<&FieldPath>,
    changed: &EditedFiles,
) -> Option<FileLine> {
    let mut files =
        Vec::from_iter(unit.inputs.iter().flat_map(|inputs| inputs.files()).filter(|file| is_manifest(file)));
    // A patch declares the object too, and the file that the change edits is the likelier cause.
    files.sort_by_key(|file| !changed.paths.contains(file));
    files.into_iter().find_map(|file| {
        let content = unit_graph.origin.tree.text(file).filter(|content| content.contains(&object.name))?;
        let is_it = |document: &Document| {
            let metadata = &document.value["metadata"];
            let is_elsewhere = metadata["namespace"]
                .as_str()
                .zip(object.namespace.as_deref())
                .is_some_and(|(own, wanted)| own != wanted);
            document.value["kind"] == object.kind && text(&metadata["name"]) == object.name && !is_elsewhere
        };
        let document = yaml::documents("", &content).ok()?.into_iter().find(is_it)?;
        let line = field.and_then(|field| line_of(&content, &document, field)).unwrap_or(document.line);
        Some(FileLine { file: file.display().to_string(), line })
    })
}

/// The line of a field in one document of a file, or of the deepest part of its path that the document has.
fn line_of(content: &str, document: &Document, field: &FieldPath) -> Option<usize> {
    let mut node = &document.value;
    let mut path = Vec::new();
    for segment in &field.0 {
        let index = match segment {
            Segment::Key(key) => {
                node = &node[key];
                path.push(key.clone());
                continue;
            }
            Segment::Index(index) => *index,
            Segment::Named(name) => items(node).iter().position(|item| item["name"] == *name).unwrap_or(usize::MAX),
        };
        node = node.get(index).unwrap_or(&Value::Null);
        path.push(index.to_string());
    }
    let lines = content.lines().skip(document.line - 1).take_while(|line| !line.starts_with("---"));
    let (line, _) = yaml::locate(&Vec::from_iter(lines).join("\n"), &path.join("."))?;
    Some(document.line + line - 1)
}
