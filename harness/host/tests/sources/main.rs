//! Every kind of source, with the real git and helm and with servers on loopback.

mod archives;
mod folders;
mod git;
mod repositories;
#[path = "../../src/programs/tests/servers.rs"]
#[allow(dead_code, reason = "the unit tests of programs use the rest")]
mod servers;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{InputError, chart_ref::ChartRef};

use driftsim_host::{
    process::{self, Command, Workspace},
    programs::{Program, Programs},
    sources::{Chart, Sources},
};
use indicatif::{MultiProgress, ProgressDrawTarget};
use servers::LIMIT;

fn hidden() -> MultiProgress {
    MultiProgress::with_draw_target(ProgressDrawTarget::hidden())
}

/// A user's machine: a folder for charts, with a home folder in it.
struct Machine {
    dir: Workspace,
    variables: Vec<(&'static str, PathBuf)>,
    offline: bool,
}

impl Machine {
    fn new() -> Self {
        let dir = Workspace::new().unwrap();
        Self { variables: vec![("HOME", dir.dir("home").unwrap())], dir, offline: false }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        self.dir.write(name, content).unwrap();
        self
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    /// A chart named after its folder, which renders a ConfigMap `NAME-VERSION`. `more` is added to Chart.yaml.
    fn chart(&self, dir: &str, version: &str, more: &str) -> &Self {
        let name = dir.rsplit('/').next().unwrap();
        let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}-{{ .Chart.Version }}\n";
        self.write(&format!("{dir}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: {version}\n{more}"))
            .write(&format!("{dir}/templates/map.yaml"), template)
    }

    /// The charts of one run.
    fn sources(&self) -> Sources {
        let variables = self.variables.iter().map(|(name, value)| (name.into(), value.into()));
        let programs = Programs::from_env(self.offline, hidden()).unwrap();
        Sources::with_environment(Arc::new(programs), variables).unwrap()
    }

    fn get(&self, charts: &Sources, text: &str) -> Result<Arc<Chart>> {
        charts.chart(&ChartRef::parse(text, self.dir.path(), None)?)
    }

    /// The names of what Helm renders from our copy of the chart.
    #[track_caller]
    fn renders(&self, text: &str) -> Vec<String> {
        let charts = self.sources();
        self.rendering(&self.get(&charts, text).unwrap().dir)
    }

    fn rendering(&self, chart: &Path) -> Vec<String> {
        let text = self.helm().arg("template").arg(chart).read(LIMIT).unwrap();
        let mut names: Vec<String> =
            text.lines().filter_map(|line| Some(line.strip_prefix("  name: ")?.into())).collect();
        names.sort();
        names
    }

    /// The user's own helm.
    fn helm(&self) -> Command {
        let helm = Programs::from_env(false, hidden()).unwrap().get(Program::Helm, None).unwrap();
        Command::new(helm.path).env("HOME", self.path("home")).dir(self.dir.path())
    }

    /// Asserts that fetching a chart fails with `message`, as bad input.
    #[track_caller]
    fn refuses(&self, text: &str, message: &str) {
        self.failure(text, message, true);
    }

    /// Asserts that fetching a chart fails with `message`, as a fault of the server or the network.
    #[track_caller]
    fn cannot_fetch(&self, text: &str, message: &str) {
        self.failure(text, message, false);
    }

    #[track_caller]
    fn failure(&self, text: &str, message: &str, input: bool) {
        let error = self.get(&self.sources(), text).unwrap_err();
        let shown = format!("{error:#}");
        assert!(shown.contains(message), "`{message}` is not in: {shown}");
        assert_eq!(error.is::<InputError>(), input, "{shown}");
        assert!(!shown.contains("open%3A") && !shown.contains("open:"), "a password shows: {shown}");
    }
}

/// Every file below `dir`, by relative path. There must be no link.
fn snapshot(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let path = entry.path();
        let name = entry.file_name().into_string().unwrap();
        assert!(!path.is_symlink(), "{path:?}");
        if path.is_dir() {
            files.extend(snapshot(&path).into_iter().map(|(below, bytes)| (format!("{name}/{below}"), bytes)));
        } else {
            files.insert(name, fs::read(path).unwrap());
        }
    }
    files
}
