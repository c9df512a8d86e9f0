//! Says of each changed release and file of a helmfile whether a trial has tested it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use driftsim_core::report::{Account, Changed, Coverage, StepOutcome, TrialReport};
use driftsim_engines::is_inert;
use driftsim_host::sources::Tree;

use super::{BASE_STEP, DEFAULT, selection::ReleaseChange};
use crate::workflows::{
    accounting::{CoverageEntry, account},
    repo::unread_by,
};

/// What has been planned for each release.
#[derive(Default)]
pub(super) struct HelmfileLedger<'a>(Vec<ReleaseEntry<'a>>);

struct ReleaseEntry<'a> {
    change: ReleaseChange<'a>,
    /// Why the release cannot be delivered.
    obstacle: Option<String>,
    /// The scenarios and the steps that deliver its change.
    steps: Vec<(String, String)>,
}

impl<'a> HelmfileLedger<'a> {
    pub fn expect(&mut self, changes: &[ReleaseChange<'a>]) {
        self.0.extend(changes.iter().map(|change| ReleaseEntry { change: *change, obstacle: None, steps: Vec::new() }));
    }

    pub fn note_obstacle(&mut self, change: &ReleaseChange, why: String) {
        self.entry(change).obstacle = Some(why);
    }

    pub fn note_step(&mut self, change: &ReleaseChange, scenario: &str, step: &str) {
        self.entry(change).steps.push((scenario.into(), step.into()));
    }

    fn entry(&mut self, change: &ReleaseChange) -> &mut ReleaseEntry<'a> {
        let is_own =
            |entry: &&mut ReleaseEntry| entry.change.id == change.id && entry.change.environment == change.environment;
        self.0.iter_mut().find(is_own).expect("every release has been announced")
    }

    /// An account for each release that the change alters or drops.
    pub fn of_releases(&self, trials: &[TrialReport]) -> Vec<Account> {
        self.0.iter().filter_map(|entry| Some(account(Changed::Unit(entry.name()), entry.coverage(trials)?))).collect()
    }

    /// An account for each changed file. Helmfile has read whatever it needs, so a file that alters no release deploys nothing.
    pub fn of_files(
        &self,
        trials: &[TrialReport],
        before: &Arc<Tree>,
        now: &Arc<Tree>,
        helmfiles: &BTreeSet<&PathBuf>,
        shown: &Path,
    ) -> Vec<Account> {
        let code =
            String::from_iter(helmfiles.iter().flat_map(|file| [before, now].map(|tree| tree.text(file))).flatten());
        let of_file = |file: &PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let readers = Vec::from_iter(self.0.iter().filter(|entry| entry.reads(file)));
            let is_shared =
                readers.is_empty() && (helmfiles.contains(file) || (code.contains(&*name) && !is_inert(now, file)));
            let concerned = if is_shared { self.0.iter().collect() } else { readers };
            let worst = concerned.iter().filter_map(|entry| entry.coverage(trials)).max_by_key(|(status, _)| *status);
            match (self.0.iter().find(|entry| entry.has_hook_for(file)), worst) {
                (Some(entry), _) => {
                    (Coverage::Untested, format!("a hook of {} may read it, and no trial runs hooks", entry.name()))
                }
                (None, Some(worst)) => worst,
                (None, None) if concerned.is_empty() => unread_by(shown.display()),
                (None, None) => (Coverage::DeploysNothing, "the releases that read it are the same as before".into()),
            }
        };
        let of_omitted =
            |path: &PathBuf| match path.file_name().is_some_and(|name| code.contains(&*name.to_string_lossy())) {
                true => (
                    Coverage::Untested,
                    "driftsim follows no submodule and no link that leads out of the repository".into(),
                ),
                false => unread_by(shown.display()),
            };
        let files = before.differences(now).into_iter().map(|file| (of_file(&file), file));
        let omitted = before.omitted_differences(now).into_iter().map(|path| (of_omitted(&path), path));
        files.chain(omitted).map(|(entry, file)| account(Changed::File(file.display().to_string()), entry)).collect()
    }

    /// A sentence for each release that the change takes out of the helmfile.
    pub fn advice(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|entry| entry.change.is_abandoned()).map(|entry| {
            format!(
                "To remove {}, keep it in the helmfile with `installed: false`. Helmfile leaves a release running that it no longer lists.",
                entry.name()
            )
        })
    }
}

impl ReleaseEntry<'_> {
    fn name(&self) -> String {
        let ReleaseChange { environment, id, .. } = self.change;
        let mut name = id.to_string();
        name.extend((environment != DEFAULT).then(|| format!(" in {environment}")));
        name.extend((!id.context.is_empty()).then(|| format!(" for {}", id.context)));
        name
    }

    fn reads(&self, file: &Path) -> bool {
        self.change.old.iter().chain(&self.change.new).any(|release| release.files.contains(file))
    }

    /// Whether one of the release's hooks names the file, or the folder that it is in.
    fn has_hook_for(&self, file: &Path) -> bool {
        let Some(hooks) = self.change.wanted().and_then(|release| release.omissions.get("hooks")) else { return false };
        let last_parts = hooks.split(['"', ' ']).filter_map(|word| Path::new(word.trim_end_matches('*')).file_name());
        let own = Vec::from_iter(file.iter().rev().take(2));
        !self.reads(file) && last_parts.into_iter().any(|part| own.contains(&part))
    }

    /// How far the release's change was tested, or `None` if it has none.
    fn coverage(&self, trials: &[TrialReport]) -> Option<CoverageEntry> {
        let name = self.name();
        if self.change.is_abandoned() {
            return Some((Coverage::DeploysNothing, format!("Helmfile leaves {name} running as it is")));
        } else if !self.change.is_changed() {
            return None;
        }
        let altered_omission = self.change.running().zip(self.change.wanted()).and_then(|(old, new)| {
            old.omissions
                .keys()
                .chain(new.omissions.keys())
                .find(|what| old.omissions.get(*what) != new.omissions.get(*what))
        });
        let outcomes = |(scenario, step): &(String, String), of_base: bool| {
            let step = if of_base { format!("{BASE_STEP} {}", self.change.id.name) } else { step.clone() };
            let steps = trials.iter().filter(|trial| trial.scenario == *scenario).flat_map(|trial| &trial.steps);
            Vec::from_iter(steps.filter(|own| own.name == step).map(|own| own.outcome))
        };
        let has_run =
            self.steps.iter().flat_map(|step| outcomes(step, false)).any(|outcome| outcome != StepOutcome::Skipped);
        let has_base =
            self.steps.iter().flat_map(|step| outcomes(step, true)).all(|outcome| outcome == StepOutcome::Succeeded);
        let doubt = match (&self.obstacle, altered_omission) {
            (Some(why), _) => format!("{name} did not run: {why}"),
            _ if !has_run => "its trial ended before the change was delivered".into(),
            _ if !has_base => format!("{name} does not come up in the base"),
            (_, Some(what)) => format!("the change alters the {what} of {name}, which no trial has"),
            _ => return Some((Coverage::Tested, format!("a trial delivered {name}"))),
        };
        Some((Coverage::Untested, doubt))
    }
}
