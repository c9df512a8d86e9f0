//! What became of each changed file. `bump` follows only releases, so any other changed object is untested.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use driftsim_core::{
    object::{Object, ObjectKey, text},
    plan::Plan,
    recording::StepRole,
    report::{Account, Changed, Coverage, TrialReport},
};
use driftsim_engines::{ChangedFile, UnitGraph};
use driftsim_host::sources::{Tree, below};

use super::files::{FoundObject, FoundObjects};
use crate::workflows::accounting::{CoverageEntry, Ledger, account};

/// A release, or a group of releases that replace each other, and how it differs from the base.
pub(super) struct Compared {
    /// The scenario that tests the change. `None` if the releases deliver the same as before.
    pub plan: Option<Arc<Plan>>,
    /// The base lacks the release, so the scenario's install delivers the change.
    pub is_new: bool,
    /// The units that differ.
    pub changed: BTreeSet<ObjectKey>,
    /// The releases of both sides, with their sources and values.
    pub objects: Vec<Object>,
    /// The change's files, as its units see them.
    pub files: Vec<ChangedFile>,
    pub unit_graph: Arc<UnitGraph>,
}

/// Both sides of a change to the user's paths.
pub(super) struct BumpChange {
    pub before: BumpSide,
    pub now: BumpSide,
    /// The user's paths, from the repository's top folder.
    pub paths: Vec<PathBuf>,
    /// The user has chosen a release or a version, and asks about nothing else.
    pub is_narrowed: bool,
    pub compared: Vec<Compared>,
}

/// The base or the working tree.
pub(super) struct BumpSide {
    pub tree: Arc<Tree>,
    /// The objects in and around the user's paths.
    pub objects: FoundObjects,
}

const ONLY_RELEASES: &str = "`bump` tests only releases; `driftsim repo` tests the rest";

impl BumpChange {
    /// The report's account of each changed unit and file. What belongs to the trials of another shard or engine is
    /// left to their report.
    pub fn accounts(&self, trials: &[TrialReport]) -> Vec<Account> {
        let ledger_of = |compared: &Compared| match &compared.plan {
            None => Some(Ledger::default()),
            Some(plan) => {
                let role = if compared.is_new { StepRole::Baseline } else { StepRole::Change };
                let own = Vec::from_iter(trials.iter().filter(|trial| trial.scenario == plan.file.name));
                (!own.is_empty()).then(|| Ledger::new(&compared.changed, own, role))
            }
        };
        let ledgers = Vec::from_iter(self.compared.iter().map(ledger_of));
        let mut accounts = Vec::from_iter(ledgers.iter().flatten().flat_map(Ledger::accounts));
        let before = &self.before.tree;
        let now = &self.now.tree;
        for path in before.differences(now).union(&before.omitted_differences(now)) {
            let entry = self.entry_for(path, &ledgers);
            accounts.extend(entry.map(|entry| account(Changed::File(path.display().to_string()), entry)));
        }
        accounts
    }

    /// How far one changed file was tested. `ledgers` has one for each compared release, or `None` where this shard ran
    /// no trial of it.
    fn entry_for(&self, path: &Path, ledgers: &[Option<Ledger>]) -> Option<CoverageEntry> {
        let objects = self.changed_objects(path);
        let mut entries = Vec::new();
        let mut doubt = None;
        let mut is_read = false;
        let mut is_deployable = false;
        let mut is_in_another_shard = false;
        for (compared, ledger) in self.compared.iter().zip(ledgers) {
            let Some(file) = compared.files.iter().find(|file| file.path == path) else { continue };
            let declares_it = objects.iter().any(|found| compared.has(&found.object));
            is_read |= !file.readers.is_empty();
            is_deployable |= file.is_deployable;
            doubt = doubt.or(file.doubt.clone());
            match ledger {
                _ if file.readers.is_empty() && !declares_it => {}
                None => is_in_another_shard = true,
                Some(ledger) if declares_it => entries.extend(ledger.worst()),
                Some(ledger) => entries.extend(ledger.entry_for(file, &self.before.tree, &compared.unit_graph)),
            }
        }
        if !is_read && !self.is_narrowed {
            let is_followed = !entries.is_empty() || is_in_another_shard;
            let gap = self.gap(path, &objects, is_deployable).or(doubt.filter(|_| !is_followed));
            entries.extend(gap.map(|why| (Coverage::Untested, why)));
        }
        let idle = (Coverage::DeploysNothing, "it alters no release in the paths that were given".to_string());
        let worst = entries.into_iter().max_by_key(|(status, _)| *status);
        match worst {
            Some((Coverage::DeploysNothing, _)) | None if is_in_another_shard => None,
            _ => worst.or((!self.is_narrowed).then_some(idle)),
        }
    }

    /// The objects that come from a file, and that the other side does not have in the same form.
    fn changed_objects(&self, path: &Path) -> Vec<&FoundObject> {
        let sides = [&self.before.objects, &self.now.objects];
        let is_changed = |found: &&FoundObject| {
            let copies =
                |side: &BumpSide| side.objects.found.iter().filter(|other| other.object == found.object).count();
            copies(&self.before) != copies(&self.now)
        };
        sides.into_iter().flat_map(|files| files.made_from(path)).filter(is_changed).collect()
    }

    /// Why a file that no release reads may deploy something all the same.
    fn gap(&self, path: &Path, objects: &[&FoundObject], is_deployable: bool) -> Option<String> {
        let sides = [&self.before.objects, &self.now.objects];
        let is_asked = self.paths.iter().any(|asked| path.starts_with(asked));
        let is_stray = |found: &&&FoundObject| {
            (found.is_asked || self.delivers_the_paths(&found.object))
                && !self.compared.iter().any(|compared| compared.has(&found.object))
        };
        if let Some(found) = objects.iter().find(is_stray) {
            return Some(format!("it changes {}, and {ONLY_RELEASES}", found.object.key()));
        } else if sides.iter().any(|files| files.unread.iter().any(|file| file == path)) {
            return Some(
                "it is a template, an ApplicationSet or no valid YAML, and `driftsim repo` builds those".into(),
            );
        }
        let is_known = sides.iter().any(|files| files.made_from(path).next().is_some());
        let may_be_read = sides.iter().any(|files| !files.unread.is_empty() || files.unbuilt.contains(path));
        (is_asked && is_deployable && !is_known && may_be_read)
            .then(|| format!("no release reads it, and {ONLY_RELEASES}"))
    }

    /// Whether the object is a Flux Kustomization of one of the user's paths, whose patches and variables shape the
    /// releases.
    fn delivers_the_paths(&self, object: &Object) -> bool {
        let folder = below(Path::new(""), Path::new(text(&object["spec"]["path"]).trim_start_matches('/')));
        let overlaps =
            |folder: PathBuf| self.paths.iter().any(|path| path.starts_with(&folder) || folder.starts_with(path));
        object.key().is("kustomize.toolkit.fluxcd.io", "Kustomization") && folder.is_some_and(overlaps)
    }
}

impl Compared {
    /// Whether the object is one of the releases, or their source or values. A source or a Secret may get its namespace
    /// only from the release that names it.
    fn has(&self, object: &Object) -> bool {
        let is_same = |own: &Object| {
            own.kind() == object.kind()
                && own.name() == object.name()
                && own.namespace().zip(object.namespace()).is_none_or(|(one, other)| one == other)
        };
        self.objects.iter().any(is_same)
    }
}
