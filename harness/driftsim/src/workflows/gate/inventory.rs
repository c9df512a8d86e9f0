//! The charts of a repository, and those that a change reaches.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_host::sources::{Sibling, WorkTree, resolved};

use super::chart_testing::ChartTesting;

/// The charts and the symbolic links of a git work tree.
#[derive(Default)]
pub(super) struct Inventory {
    /// Every chart by its folder, subcharts too. One whose Chart.yaml cannot be read is a mistake only if it is to be
    /// tested.
    charts: BTreeMap<PathBuf, Option<Sibling>>,
    /// Each symbolic link, with what it leads to.
    links: Vec<(PathBuf, PathBuf)>,
}

/// Why a change concerns a chart.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum ChangeReason {
    Changed,
    DependsOn(PathBuf),
}

impl Inventory {
    pub fn of(git: &WorkTree) -> Result<Self> {
        let mut inventory = Self::default();
        for file in git.files()?.iter().map(|file| git.root.join(file)) {
            if let Some(dir) = file.parent().filter(|_| file.ends_with("Chart.yaml") && file.is_file()) {
                inventory.charts.insert(dir.into(), Sibling::read(dir).ok());
            }
            if file.is_symlink() {
                let target = resolved(&file.with_file_name(file.read_link()?));
                inventory.links.push((file, target));
            }
        }
        Ok(inventory)
    }

    /// The charts whose Chart.yaml could be read.
    pub fn charts(&self) -> impl Iterator<Item = &Sibling> {
        self.charts.values().flatten()
    }

    /// The folders of the charts that stand by themselves: for ct those right in a chart folder, and else all but subcharts.
    pub fn tested(&self, ct: &ChartTesting) -> Vec<PathBuf> {
        let is_tested = |dir: &&PathBuf| match &ct.chart_dirs {
            Some(parents) => parents.iter().any(|parent| dir.parent() == Some(parent) || *dir == parent),
            None => !self.is_subchart(dir),
        };
        self.charts.keys().filter(is_tested).cloned().collect()
    }

    pub fn is_subchart(&self, dir: &Path) -> bool {
        dir.ancestors().skip(1).any(|above| self.charts.contains_key(above))
    }

    pub fn is_library(&self, dir: &Path) -> bool {
        self.charts.get(dir).and_then(Option::as_ref).is_some_and(|chart| chart.is_library)
    }

    /// Whether `.helmignore` keeps `file` out of its chart. That file itself and the values in `ci/` count all the same.
    pub fn is_ignored(&self, file: &Path) -> bool {
        let in_chart = self.charts().find_map(|chart| Some((chart, file.strip_prefix(&chart.dir).ok()?)));
        in_chart.is_some_and(|(chart, below)| {
            chart.ignores(below) && !below.ends_with(".helmignore") && !below.starts_with("ci")
        })
    }

    /// Every file and folder that some chart takes in.
    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        let linked = self.links.iter().map(|(_, target)| target.clone());
        self.charts.keys().cloned().chain(linked).chain(self.charts().flat_map(Sibling::local_dependencies)).collect()
    }

    /// The charts that hold one of the `changed` files, and at any depth those that take it in or use such a library.
    pub fn reached(&self, changed: &[PathBuf], use_helmignore: bool) -> BTreeMap<PathBuf, ChangeReason> {
        let changed: Vec<&PathBuf> = changed.iter().filter(|file| !(use_helmignore && self.is_ignored(file))).collect();
        let own = self.charts.keys().filter(|dir| changed.iter().any(|file| file.starts_with(dir)));
        let mut reached: BTreeMap<_, _> = own.map(|dir| (dir.clone(), ChangeReason::Changed)).collect();
        loop {
            let differs =
                |input: &PathBuf| changed.iter().copied().chain(reached.keys()).any(|path| path.starts_with(input));
            let libraries = || self.charts().filter(|chart| chart.is_library && reached.contains_key(&chart.dir));
            let cause = |chart: &Sibling| {
                let links =
                    self.links.iter().filter(|(link, _)| link.starts_with(&chart.dir)).map(|(_, to)| to.clone());
                let library =
                    || libraries().find(|library| chart.depends_on(library)).map(|library| library.dir.clone());
                let subchart = || reached.keys().find(|dir| dir.starts_with(&chart.dir)).cloned();
                chart.local_dependencies().chain(links).find(differs).or_else(library).or_else(subchart)
            };
            let others = self.charts().filter(|chart| !reached.contains_key(&chart.dir));
            let more: Vec<_> =
                others.filter_map(|chart| Some((chart.dir.clone(), ChangeReason::DependsOn(cause(chart)?)))).collect();
            if more.is_empty() {
                return reached;
            }
            reached.extend(more);
        }
    }
}
