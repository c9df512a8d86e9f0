//! The file and the line at which a repository declares an object.

use std::path::Path;

use anyhow::Result;
use driftsim_core::{
    FileLine,
    object::{FieldPath, ObjectKey, Segment, items, text},
    yaml::{self, Document},
};
use driftsim_host::sources::is_manifest;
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
        changed: &[&Path],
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
        // A unit that is itself generated has no line, and a changed file that it reads says more than a unit far above.
        let changed_input = || {
            let inputs = &unit_graph.units.get(holder)?.inputs;
            let file =
                changed.iter().filter(|file| is_manifest(file)).find(|file| inputs.iter().any(|own| own.has(file)))?;
            Some(ObjectPlace { line: FileLine { file: file.display().to_string(), line: 1 }, is_own: false })
        };
        let mut pairs = lineage.windows(2);
        Ok(pairs.by_ref().take(2).find_map(declaration).or_else(changed_input).or_else(|| pairs.find_map(declaration)))
    }
}

/// The place of an object among the files that a unit reads from the repository.
fn in_files(
    unit_graph: &UnitGraph,
    unit: &UnitDefinition,
    object: &ObjectKey,
    field: Option<&FieldPath>,
    changed: &[&Path],
) -> Option<FileLine> {
    let mut files =
        Vec::from_iter(unit.inputs.iter().flat_map(|inputs| inputs.files()).filter(|file| is_manifest(file)));
    // A patch declares the object too, and the file that the change edits is the likelier cause.
    files.sort_by_key(|file| !changed.contains(file));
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
