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
    links: BTreeMap<PathBuf, PathBuf>,
    /// What each readable chart takes in from elsewhere, by its folder.
    intakes: BTreeMap<PathBuf, Intake>,
    /// The folders of the charts that have a path in their intake, by that path.
    takers: BTreeMap<PathBuf, Vec<PathBuf>>,
}

/// What a chart takes in beside its own files.
struct Intake {
    /// Its `file://` dependencies, and then the targets of its links.
    paths: Vec<PathBuf>,
    /// The folders of the repository's libraries that it depends on.
    libraries: Vec<PathBuf>,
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
                inventory.links.insert(file, target);
            }
        }
        let libraries = Vec::from_iter(inventory.charts().filter(|chart| chart.is_library));
        let intakes = inventory.charts().map(|chart| (chart.dir.clone(), inventory.intake(chart, &libraries)));
        inventory.intakes = intakes.collect();
        for (dir, intake) in &inventory.intakes {
            for path in intake.paths.iter().chain(&intake.libraries) {
                inventory.takers.entry(path.clone()).or_default().push(dir.clone());
            }
        }
        Ok(inventory)
    }

    fn intake(&self, chart: &Sibling, libraries: &[&Sibling]) -> Intake {
        let links = self.links.range(chart.dir.clone()..).take_while(|(link, _)| link.starts_with(&chart.dir));
        let used = libraries.iter().filter(|library| chart.depends_on(library));
        Intake {
            paths: chart.local_dependencies().chain(links.map(|(_, target)| target.clone())).collect(),
            libraries: used.map(|library| library.dir.clone()).collect(),
        }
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
        let outermost = file.ancestors().filter_map(|dir| self.charts.get(dir)?.as_ref()).last();
        let in_chart = outermost.and_then(|chart| Some((chart, file.strip_prefix(&chart.dir).ok()?)));
        in_chart.is_some_and(|(chart, below)| {
            chart.ignores(below) && !below.ends_with(".helmignore") && !below.starts_with("ci")
        })
    }

    /// Every file and folder that some chart takes in.
    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        let linked = self.links.values().cloned();
        self.charts.keys().cloned().chain(linked).chain(self.charts().flat_map(Sibling::local_dependencies)).collect()
    }

    /// The charts that hold one of the `changed` files, and at any depth those that take it in or use such a library.
    pub fn reached(&self, changed: &BTreeSet<PathBuf>, use_helmignore: bool) -> BTreeMap<PathBuf, ChangeReason> {
        let mut news =
            Vec::from_iter(changed.iter().filter(|file| !(use_helmignore && self.is_ignored(file))).cloned());
        let own = news.iter().flat_map(|file| file.ancestors()).filter(|dir| self.charts.contains_key(*dir));
        let mut reached = BTreeMap::from_iter(own.map(|dir| (dir.to_path_buf(), ChangeReason::Changed)));
        // The changed files, and the folders of the charts that are reached so far.
        let mut differing = BTreeSet::new();
        news.extend(reached.keys().cloned());
        while !news.is_empty() {
            differing.extend(news.iter().cloned());
            let mut more = BTreeMap::new();
            for dir in self.near(&news).into_iter().filter(|dir| !reached.contains_key(*dir)) {
                more.extend(
                    self.cause(dir, &differing).map(|cause| (dir.to_path_buf(), ChangeReason::DependsOn(cause))),
                );
            }
            news = more.keys().cloned().collect();
            reached.extend(more);
        }
        reached
    }

    /// The folders that a difference in one of `paths` may concern: those above it, and the charts that take one of those in.
    fn near<'a>(&'a self, paths: &'a [PathBuf]) -> BTreeSet<&'a Path> {
        let above = BTreeSet::from_iter(paths.iter().flat_map(|path| path.ancestors()));
        let takers = above.iter().filter_map(|path| self.takers.get(*path)).flatten();
        takers.map(PathBuf::as_path).chain(above.iter().copied()).collect()
    }

    /// The input, library or subchart through which the `differing` paths reach the chart in `dir`, which holds no
    /// changed file.
    fn cause(&self, dir: &Path, differing: &BTreeSet<PathBuf>) -> Option<PathBuf> {
        let Intake { paths, libraries } = self.intakes.get(dir)?;
        let input = paths.iter().find(|path| first_below(differing, path).is_some());
        let library = || libraries.iter().find(|library| differing.contains(*library));
        input.or_else(library).or_else(|| first_below(differing, dir)).cloned()
    }
}

/// The first of `paths` that is `dir` or lies below it.
pub(super) fn first_below<'a>(paths: &'a BTreeSet<PathBuf>, dir: &Path) -> Option<&'a PathBuf> {
    paths.range(dir.to_path_buf()..).next().filter(|path| path.starts_with(dir))
}
