//! The public Rust API: scenarios as `cargo test` cases.

use std::{path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    judge::Verdict,
    plan::{Plan, Selection},
    report::{Report, TextOptions},
    scenario::{ClusterKind, ScenarioFile, find},
};
use libtest_mimic::{Arguments, Failed};

use crate::{
    progress::Progress,
    runner::{Options, Runner},
    trial::Trial,
};

/// A folder of scenarios as `cargo test` cases, one for each matrix cell. It works under cargo-nextest too.
///
/// Give the test target `harness = false` in Cargo.toml, and this as its whole file:
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     driftsim::Suite::new("scenarios").run()
/// }
/// ```
///
/// A case fails unless its verdict is `pass`. Cases that need the network or Docker are ignored unless asked for with `--include-ignored`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Suite {
    path: PathBuf,
    allow_exec: bool,
    quick: bool,
    /// If set, the only folders whose scenarios are not ignored.
    sample: Option<&'static [&'static str]>,
}

impl Suite {
    /// `path` is a folder or a scenario file. Cargo runs tests in the package's folder.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), allow_exec: false, quick: false, sample: None }
    }

    /// Lets scenarios start programs, as `--allow-exec` does. Without it they are ignored.
    pub fn allow_exec(self) -> Self {
        Self { allow_exec: true, ..self }
    }

    /// Ignores every cell but each scenario's first, unless asked with `--include-ignored`.
    pub fn quick(self) -> Self {
        Self { quick: true, ..self }
    }

    /// Ignores the scenarios outside these folders. It is for driftsim's own tests, and no part of the stable API.
    #[doc(hidden)]
    pub fn sample(self, folders: &'static [&'static str]) -> Self {
        Self { sample: Some(folders), ..self }
    }

    /// Takes libtest's arguments from the command line. Return the result from `main`.
    pub fn run(self) -> ExitCode {
        let mut arguments = Arguments::from_args();
        // libtest reads this variable, and its mimic does not.
        let threads = std::env::var("RUST_TEST_THREADS").ok().and_then(|count| count.parse().ok());
        arguments.test_threads = arguments.test_threads.or(threads);
        match self.cases() {
            Ok(cases) => libtest_mimic::run(&arguments, cases).exit_code(),
            Err(error) => crate::exit::fail(&error),
        }
    }

    /// A case for each cell of each scenario, and a failing one for each file that cannot be planned.
    fn cases(&self) -> Result<Vec<libtest_mimic::Trial>> {
        let runner = Arc::new(Runner::new(Options::default(), Progress::downloads_only())?);
        let mut cases = Vec::new();
        for (name, path) in find(&self.path)? {
            let planned = ScenarioFile::read(&name, &path).and_then(Plan::new);
            // One broken file fails as a case of its own, and leaves the others to run.
            match planned.and_then(|plan| runner.trials(&plan.into(), &Selection::default())) {
                Ok(trials) => {
                    cases.extend(trials.into_iter().enumerate().map(|(index, trial)| self.case(&runner, trial, index)))
                }
                Err(error) => cases.push(libtest_mimic::Trial::test(name, move || Err(error.into()))),
            }
        }
        Ok(cases)
    }

    /// The case of the trial that is number `index` of its scenario, counted from 0.
    fn case(&self, runner: &Arc<Runner>, trial: Trial, index: usize) -> libtest_mimic::Trial {
        let forbidden = trial.plan.executes.is_some() && !self.allow_exec;
        let is_in = |folder: &&str| trial.name().starts_with(&format!("{folder}/"));
        let is_in_sample = self.sample.is_none_or(|folders| folders.iter().any(is_in));
        let reasons = [
            (forbidden, "needs allow_exec"),
            (trial.plan.needs_network(), "needs the network"),
            (trial.cell.cluster == ClusterKind::Kind, "needs Docker"),
            (self.quick && index > 0, "full matrix only"),
            (!is_in_sample, "nightly only"),
        ];
        let reason = reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason);
        // libtest-mimic's list has no place for a reason, and a case that ignores itself at run time passes under nextest.
        let name = trial.name() + &reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        let runner = runner.clone();
        let run = move || {
            if forbidden {
                return Err(Failed::from("the scenario starts a program; call Suite::allow_exec if you trust it"));
            }
            let report = Report::new(runner.run(&[trial])?, Vec::new());
            match report.verdict() {
                Verdict::Pass => Ok(()),
                _ => Err(anstream::adapter::strip_str(&report.text(TextOptions::default())).into()),
            }
        };
        libtest_mimic::Trial::test(name, run).with_ignored_flag(reason.is_some())
    }
}
