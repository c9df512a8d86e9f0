//! What becomes of each changed file: a tested chart reads it, it deploys nothing, or it is untested.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use driftsim_core::report::{Account, Changed, Coverage};

use super::{
    Gate,
    base::{Base, has_edited},
    inventory::first_below,
    scope::GateScope,
    subject::GatedChart,
};
use crate::workflows::accounting::{CoverageEntry, account};

/// Says of each changed file whether a tested chart reads it.
struct ChartLedger<'a> {
    scope: &'a GateScope,
    base: &'a Base,
    /// The charts that were chosen, by their canonical folders. One that could not be planned has no subject.
    chosen: BTreeMap<PathBuf, Option<&'a GatedChart<'a>>>,
}

/// An account for each changed file. Where the command line names charts, only their files are listed. Without a base
/// nothing is.
pub(super) fn of(gate: &Gate, scope: &GateScope, subjects: &[GatedChart]) -> Vec<Account> {
    let Some((git, base)) = &scope.base else { return Vec::new() };
    let by_dir = BTreeMap::from_iter(subjects.iter().map(|subject| (&subject.drafts.dir, subject)));
    let chosen =
        scope.charts.iter().filter_map(|chart| Some((chart.dir.canonicalize().ok()?, by_dir.get(&chart.dir).copied())));
    let ledger = ChartLedger { scope, base, chosen: chosen.collect() };
    let name = |path: &Path| path.strip_prefix(&git.root).unwrap_or(path).display().to_string();

    let inputs = scope.inventory.inputs();
    let mut readers: BTreeMap<Option<&Path>, Vec<PathBuf>> = BTreeMap::new();
    let mut accounts = Vec::new();
    for file in &base.changed {
        // All files below one input have the same readers.
        let input = file.ancestors().find(|path| inputs.contains(*path));
        let readers =
            readers.entry(input).or_insert_with(|| input.map(|input| ledger.readers(input)).unwrap_or_default());
        if gate.charts.is_empty() || readers.iter().any(|dir| ledger.chosen.contains_key(dir)) {
            accounts.push(account(Changed::File(name(file)), ledger.entry_for(file, readers)));
        }
    }
    // One tested reader is enough for a file, unless the change itself may have left the others out.
    if gate.charts.is_empty() && scope.ct.file.as_ref().is_some_and(|file| has_edited(git, &base.commit, file)) {
        let reached = scope.inventory.reached(&base.changed, scope.ct.use_helmignore);
        let dependants = reached.keys().filter(|dir| first_below(&base.changed, dir).is_none());
        for dir in dependants.filter(|dir| ledger.is_installed(dir) && !ledger.chosen.contains_key(*dir)) {
            accounts.push(account(Changed::Unit(name(dir)), (Coverage::Untested, ledger.obstacle(dir))));
        }
    }
    accounts.sort();
    accounts
}

impl ChartLedger<'_> {
    /// The folders of the charts that take in `input`, at any depth.
    fn readers(&self, input: &Path) -> Vec<PathBuf> {
        self.scope.inventory.reached(&[input.into()].into(), false).into_keys().collect()
    }

    /// Whether users install the chart in `dir` by itself.
    fn is_installed(&self, dir: &Path) -> bool {
        !self.scope.inventory.is_subchart(dir) && !self.scope.inventory.is_library(dir)
    }

    /// How far `file` is tested, and why. `readers` are the folders of the charts that take it in.
    fn entry_for(&self, file: &Path, readers: &[PathBuf]) -> CoverageEntry {
        let chosen = Vec::from_iter(readers.iter().filter_map(|dir| self.chosen.get(dir)));
        let subjects = Vec::from_iter(chosen.iter().copied().flatten());
        let is_page = file.extension().is_some_and(|ending| ending == "md")
            && readers.iter().any(|dir| file.parent() == Some(dir));
        if readers.is_empty() {
            self.outside_charts(file)
        } else if self.scope.inventory.is_ignored(file) {
            (Coverage::DeploysNothing, ".helmignore keeps it out of its chart".into())
        } else if subjects.iter().any(|subject| subject.drafts.variants().leaves_out(file)) {
            (Coverage::Untested, "`ci` chooses other values files".into())
        } else if subjects.len() < chosen.len() {
            (Coverage::Untested, "a chart that reads it could not be prepared".into())
        } else if let Some(why) = subjects.iter().find_map(|subject| subject.lacks_upgrade.clone()).filter(|_| !is_page)
        {
            (Coverage::Untested, why)
        } else if !subjects.is_empty() {
            let titles = Vec::from_iter(subjects.iter().map(|subject| subject.drafts.title.as_str()));
            (Coverage::Tested, format!("it is read by {}", titles.join(", ")))
        } else if is_page {
            (Coverage::DeploysNothing, "it is a chart's documentation".into())
        } else {
            let library = || "it is in a library that no chart of the repository uses in this version".into();
            let installed = readers.iter().find(|dir| self.is_installed(dir));
            (Coverage::Untested, installed.map_or_else(library, |dir| self.obstacle(dir)))
        }
    }

    /// Says why the chart in `dir` is not tested.
    fn obstacle(&self, dir: &Path) -> String {
        let name = dir.file_name().unwrap_or_default().display();
        let reason =
            self.scope.passed_over.get(dir).unwrap_or(&"chart-testing's `chart-dirs` or `charts` do not have it");
        format!("the chart {name} is left out: {reason}")
    }

    /// The entry of a file that no chart of the working tree takes in.
    fn outside_charts(&self, file: &Path) -> CoverageEntry {
        let was_chart = |dir: &&Path| self.base.changed.contains(&dir.join("Chart.yaml"));
        match file.ancestors().skip(1).find(was_chart) {
            Some(dir) if dir.join("templates").exists() => {
                (Coverage::Untested, "its chart has lost its Chart.yaml, but not its templates".into())
            }
            Some(_) => (Coverage::DeploysNothing, "its chart is removed, so nobody gets a new version of it".into()),
            None if file.join("Chart.yaml").exists() => {
                (Coverage::Untested, "it is a submodule or a link that holds a chart".into())
            }
            None => (Coverage::DeploysNothing, "no chart reads it".into()),
        }
    }
}
