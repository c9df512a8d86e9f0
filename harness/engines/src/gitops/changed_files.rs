//! Which units read each file of a change, and which could without driftsim's knowing.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, PoisonError},
};

use anyhow::Result;
use driftsim_core::{InputError, object::ObjectKey, recording::unit_name};
use driftsim_host::{process::check_interrupted, sources::Tree};

use super::{
    blind_spots::{BlindSpot, SourcePath, declares_units, has_own_source, places, remote_bases},
    file_kinds::{FileDifference, is_deployable, is_inert},
    unit_loader::UnitLoader,
};
use crate::repository::{UnitDefinition, UnitGraph, bootstrap_key};

/// A file that a change adds, alters or deletes.
#[derive(Clone, Debug)]
pub struct ChangedFile {
    pub path: PathBuf,
    /// The units that are built from the file, before or after the change.
    pub readers: BTreeSet<ObjectKey>,
    /// Why the file may be deployed in some other way too, which no trial shows.
    pub doubt: Option<String>,
    /// The file's name and place allow that some unit deploys it.
    pub is_deployable: bool,
}

/// The two sides of a change. There is no `old` unit graph if the base lacks the bootstrap.
struct Sides<'a> {
    before: &'a Arc<Tree>,
    old: Option<&'a UnitGraph>,
    new: &'a UnitGraph,
}

impl UnitLoader {
    /// Every file that differs between `before`, which `old` is the unit graph of, and `new`. A file that a unit could
    /// read and that is past a limit is an error, so that no trial has to be waited for.
    pub fn changed_files(
        &self,
        before: &Arc<Tree>,
        old: Option<&UnitGraph>,
        new: &UnitGraph,
    ) -> Result<Vec<ChangedFile>> {
        let sides = Sides { before, old, new };
        let now = &new.origin.tree;
        let mut files = Vec::new();
        for difference in self.differences(before, now)?.iter() {
            let readers = sides.readers(difference);
            let FileDifference { path, is_deployable, .. } = difference;
            files.push(ChangedFile { path: path.clone(), readers, doubt: None, is_deployable: *is_deployable });
        }
        for spot in self.unloaded_units(new)?.into_iter().chain(remote_bases(new)) {
            cast_doubt(&mut files, &spot, |file, place| place.is_certain || file.readers.is_empty());
        }
        // Deployers come before generators: that a generator looks at a file does not show that nothing else deploys it.
        if files.iter().any(ChangedFile::is_unexplained) {
            for spot in self.unfollowed_objects(new)? {
                cast_doubt(&mut files, &spot, |file, _| file.readers.is_empty());
            }
        }
        if files.iter().any(ChangedFile::is_unexplained) {
            sides.add_generators(&mut files);
        }
        for file in files.iter_mut().filter(|file| file.is_unexplained()) {
            file.doubt = sides.published_copy(&file.path).or_else(|| sides.earlier_bootstrap(&file.path));
        }
        for file in files.iter().filter(|file| file.doubt.is_some() || !file.readers.is_empty()) {
            now.documents_in(&file.path).map_err(InputError::new)?;
        }
        for path in before.omitted_differences(now) {
            let is_reader = |definition: &&UnitDefinition| {
                places(new, &definition.object).iter().any(|place| place.is_certain && place.overlaps(&path))
            };
            let doubt = new.units.values().find(is_reader).map(|definition| {
                let unit = unit_name(&definition.key);
                format!("{unit} could read it, and driftsim follows no submodule and no link that leads out of the repository")
            });
            files.push(ChangedFile { path, readers: BTreeSet::new(), doubt, is_deployable: true });
        }
        Ok(files)
    }

    /// Whether the change touches a file that a unit could read, which is all that can be told of one that does not load.
    pub(super) fn touches(&self, old: &UnitGraph, new: &UnitGraph, unit: &UnitDefinition) -> Result<bool> {
        let places = places(new, &unit.object);
        let earlier = old.units.get(&unit.key).into_iter().flat_map(|earlier| &earlier.inputs);
        let inputs = Vec::from_iter(earlier.chain(&unit.inputs));
        Ok(self.differences(&old.origin.tree, &new.origin.tree)?.iter().any(|FileDifference { path, .. }| {
            let is_read = inputs.iter().any(|inputs| inputs.has(path)) && !is_inert(&new.origin.tree, path);
            is_read || places.iter().any(|place| place.is_certain && place.holds(path))
        }))
    }

    /// The files in which two trees differ. They are worked out once, however many units and releases ask.
    fn differences(&self, before: &Arc<Tree>, now: &Arc<Tree>) -> Result<Arc<[FileDifference]>> {
        let mut known = self.differences.lock().unwrap_or_else(PoisonError::into_inner);
        let commits = format!("{}..{}", before.commit, now.commit);
        if !known.contains_key(&commits) {
            let describe = |path: PathBuf| -> Result<FileDifference> {
                check_interrupted()?;
                let is_deployable = is_deployable(before, &path) || is_deployable(now, &path);
                let is_inert = is_inert(before, &path) && is_inert(now, &path);
                Ok(FileDifference { path, is_deployable, is_inert })
            };
            known.insert(commits.clone(), before.differences(now).into_iter().map(describe).collect::<Result<_>>()?);
        }
        Ok(known[&commits].clone())
    }
}

impl ChangedFile {
    /// Whether the file could be deployed, and nothing has yet been found that reads it.
    fn is_unexplained(&self) -> bool {
        self.is_deployable && self.readers.is_empty() && self.doubt.is_none()
    }
}

/// Gives the reason of `spot` to each file that one of its places holds, where `counts` allows that.
fn cast_doubt(files: &mut [ChangedFile], spot: &BlindSpot, counts: impl Fn(&ChangedFile, &SourcePath) -> bool) {
    for file in files.iter_mut().filter(|file| file.doubt.is_none()) {
        if spot.places.iter().any(|place| counts(file, place) && place.holds(&file.path)) {
            file.doubt = Some(spot.reason.clone());
        }
    }
}

impl Sides<'_> {
    /// Whether anything that a unit is built from differs. Nothing does for a unit that is pinned to a tag.
    fn sees_the_change(&self, key: &ObjectKey) -> bool {
        let fingerprint = |unit_graph: &UnitGraph| unit_graph.units.get(key).map(|unit| unit.fingerprint.clone());
        *key == bootstrap_key() || self.old.and_then(fingerprint) != fingerprint(self.new)
    }

    /// The units that are built from a changed file, on either side.
    fn readers(&self, difference: &FileDifference) -> BTreeSet<ObjectKey> {
        let mut readers = BTreeSet::new();
        let FileDifference { path: file, is_inert, .. } = difference;
        for unit_graph in self.old.into_iter().chain([self.new]) {
            let reads = |unit: &&UnitDefinition| {
                // A plain folder gives only its manifests, while a chart can read any of its files.
                let mut inputs = unit.inputs.iter().filter(|inputs| !is_inert || inputs.has_chart_around(file));
                let is_filtered = file.ends_with(".sourceignore") && unit.key.group.ends_with(".fluxcd.io");
                is_filtered || inputs.any(|inputs| inputs.has_copy_of(&unit_graph.origin.tree, file))
            };
            let own = unit_graph.units.values().filter(reads).map(|unit| &unit.key);
            readers.extend(own.filter(|key| self.sees_the_change(key)).cloned());
        }
        readers
    }

    /// Makes an ApplicationSet a reader of the files that its git generator looks at and none of its Applications
    /// reads.
    fn add_generators(&self, files: &mut [ChangedFile]) {
        for set in self.new.units.values().filter(|unit| unit.key.kind == "ApplicationSet") {
            let generators = serde_json::json!({"spec": set.object["spec"]["generators"]}).into();
            let places = places(self.new, &generators);
            for file in files.iter_mut().filter(|file| file.is_deployable && file.doubt.is_none()) {
                let is_unread = file.readers.iter().all(|reader| reader.kind == set.key.kind);
                if is_unread && places.iter().any(|place| place.holds(&file.path)) {
                    file.readers.insert(set.key.clone());
                }
            }
        }
    }

    /// The doubt about a file whose folder a unit takes from an artifact or a mirror, which may get the change once
    /// that is published.
    fn published_copy(&self, file: &Path) -> Option<String> {
        let folder = file.parent().filter(|folder| *folder != Path::new(""));
        let is_beside = |other: &Path| other == file || (folder.is_some() && other.parent() == folder);
        let has_a_copy = |definition: &&UnitDefinition| {
            definition.key != bootstrap_key()
                && !has_own_source(self.new, definition)
                && match &definition.inputs[..] {
                    // An Application's files in another repository are not looked at.
                    [] => places(self.new, &definition.object)
                        .iter()
                        .any(|place| !place.is_everything() && place.holds(file)),
                    all => all.iter().any(|inputs| inputs.files().any(is_beside)),
                }
        };
        let unit = unit_name(&self.new.units.values().find(has_a_copy)?.key);
        Some(format!("{unit} takes the same folder from another source, which may be made from this repository"))
    }

    /// The doubt about a deleted file that declared units, when the base has no bootstrap to show whether they were
    /// deployed.
    fn earlier_bootstrap(&self, file: &Path) -> Option<String> {
        let is_gone = !self.new.origin.tree.dir.join(file).exists();
        (self.old.is_none() && is_gone && declares_units(self.before, file)).then(|| {
            "it declared units, and the base has no bootstrap at this path to tell whether they were deployed".into()
        })
    }
}
