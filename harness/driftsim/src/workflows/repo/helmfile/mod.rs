//! `repo` on a helmfile: its releases before and after the change, delivered by the Helm engine.

mod accounting;
mod scenario;
mod selection;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    plan::{RepositorySource, Selection},
    report::{Report, counted},
    scenario::EngineKind,
};
use driftsim_engines::helmfile::{Helmfile, HelmfileState};
use driftsim_host::sources::Tree;

use self::{accounting::HelmfileLedger, scenario::ScenarioWriter, selection::ReleaseChange};
use super::{Commits, Repo};
use crate::{runner::Runner, workflows::save::save};

/// The environment that Helmfile takes if it is given none.
const DEFAULT: &str = "default";
/// How the name of a step starts that installs a release as the base has it.
const BASE_STEP: &str = "base of";

/// What a helmfile comes to in one environment, before and after the change.
struct EnvironmentChange {
    name: String,
    old: HelmfileState,
    new: HelmfileState,
}

impl Repo {
    /// Tests the change to the helmfile at `path`. `before` and `now` are the files of the base and of the working tree.
    pub(super) fn run_helmfile(
        &self,
        runner: &Runner,
        commits: &Commits,
        path: &Path,
        before: Option<&Arc<Tree>>,
        now: &Arc<Tree>,
    ) -> Result<Report> {
        self.refuse_for_helmfile()?;
        let selection = commits.config.selection_at_rest(&self.selection);
        let selection = Selection { engines: vec![EngineKind::Helm.into()], ..selection };
        let environments = environments(runner, &commits.head, path, before, now)?;
        let mut ledger = HelmfileLedger::default();
        let mut plans = Vec::new();
        for EnvironmentChange { name, old, new } in &environments {
            let mut place = self.path.display().to_string();
            place.extend((name != DEFAULT).then(|| format!(" in {name}")));
            if let Some(disorder) = &new.disorder {
                return Err(InputError::new(format!("Helmfile would refuse to sync it: {disorder}"))
                    .in_file(place)
                    .into());
            }
            let changes = ReleaseChange::all(name, old, new);
            let changed = changes.iter().filter(|change| change.is_changed()).count();
            runner.tell(&format!(
                "{place} has {}, of which the change alters {changed}",
                counted(new.releases.len(), "release")
            ));
            let title = match before {
                Some(_) => format!("{place} since {}", self.base_name()),
                None => format!("{place} on an empty cluster"),
            };
            let writer = ScenarioWriter { runner, commits, title };
            plans.extend(writer.plans(changes, self.all, &mut ledger)?);
        }
        self.save.as_deref().map_or(Ok(()), |path| save(runner, &plans, &selection, path))?;
        let trials = plans.iter().map(|plan| runner.trials(plan, &selection)).collect::<Result<Vec<_>, _>>()?.concat();
        let trials = runner.repeat(&trials, self.times)?;
        let helmfiles = environments.iter().flat_map(|both| both.old.files.iter().chain(&both.new.files));
        let mut accounts = ledger.of_releases(&trials);
        accounts.extend(
            before
                .into_iter()
                .flat_map(|before| ledger.of_files(&trials, before, now, &helmfiles.clone().collect(), &self.path)),
        );
        let mut report = match before {
            Some(_) => Report::of_change(self.base_name(), trials, Vec::new(), accounts),
            None => Report::new(trials, Vec::new()),
        };
        report.is_of_a_helmfile = true;
        report.next.extend(ledger.advice());
        Ok(report)
    }

    /// Refuses a helmfile that the user has not allowed to run, and the flags that make no sense for one.
    pub(super) fn refuse_for_helmfile(&self) -> Result<(), InputError> {
        let error = if !self.allow_exec {
            InputError::new("a helmfile can start any program, and reading its releases runs it")
                .help("read it, and if you trust it pass --allow-exec; never do so for a stranger's pull request")
        } else if self.live || self.selection.has_range() {
            InputError::new("a helmfile cannot be tested on a copy of a cluster, or across a range of versions")
                .help("test one of its releases with `driftsim upgrade`")
        } else if self.selection.engines.iter().any(|engine| *engine != EngineKind::Helm.into()) {
            InputError::new("Helm delivers a helmfile's releases").help("leave out --engine")
        } else {
            return Ok(());
        };
        Err(error.in_file(self.path.display()))
    }
}

/// The releases in each environment that driftsim.yaml lists, or else in each that either side declares.
fn environments(
    runner: &Runner,
    head: &RepositorySource,
    path: &Path,
    before: Option<&Arc<Tree>>,
    now: &Arc<Tree>,
) -> Result<Vec<EnvironmentChange>> {
    let open = |tree| Helmfile::at(path, tree, &head.variables, runner.programs(), runner.sources());
    let old = before.map(open).transpose()?.flatten();
    let new = open(now)?;
    let state = |helmfile: &Option<Helmfile>, name: &str| {
        helmfile.as_ref().map_or(Ok(HelmfileState::default()), |own| own.state(name))
    };
    let both = |name: &String| -> Result<EnvironmentChange> {
        let (old, new) = std::thread::scope(|scope| {
            let old = scope.spawn(|| state(&old, name));
            let new = state(&new, name);
            (old.join().expect("reading releases does not panic"), new)
        });
        let new = new?;
        // The error is no mistake in the change, which may well be the one that mends the base.
        let old = old.map_err(|error| anyhow::anyhow!("the base cannot be compared with: {error:#}"))?;
        Ok(EnvironmentChange { name: name.clone(), old, new })
    };
    if !head.by_hand.environments.is_empty() {
        return head.by_hand.environments.iter().map(both).collect();
    }
    let default = both(&DEFAULT.into())?;
    let declared = BTreeSet::from_iter(default.old.environments.iter().chain(&default.new.environments).cloned());
    let mut all = declared.iter().filter(|name| *name != DEFAULT).map(both).collect::<Result<Vec<_>>>()?;
    // Helmfile leaves a file out of each environment that the file does not declare.
    let is_elsewhere =
        |file: &PathBuf| all.iter().any(|other| other.old.files.contains(file) || other.new.files.contains(file));
    if declared.contains(DEFAULT) || !default.old.files.iter().chain(&default.new.files).all(is_elsewhere) {
        all.insert(0, default);
    }
    Ok(all)
}
