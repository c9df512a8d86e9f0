//! Runs trials side by side and gathers their reports.

use std::{
    fs::{self, File},
    io::BufWriter,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use driftsim_core::{
    InputError,
    judge::{Policy, Verdict},
    plan::{Plan, Selection},
    report::TrialReport,
};

use crate::{
    charts::Charts,
    cluster::Provision,
    engines::{self, ControllerChoice},
    programs::{Program, Programs},
    progress::Progress,
    trial::{Finished, Tools, Trial},
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub offline: bool,
    pub controllers: ControllerChoice,
    pub provision: Provision,
    pub jobs: Option<usize>,
    pub policy: Policy,
    /// Where recordings and logs go.
    pub out: Option<PathBuf>,
}

pub struct Runner {
    tools: Tools,
    progress: Progress,
    options: Options,
    jobs: usize,
}

impl Runner {
    pub fn new(options: Options, progress: Progress) -> Result<Self> {
        // A trial keeps about one core busy, and takes about 400 MB.
        let usual = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
        let jobs = options.jobs.unwrap_or(usual);
        let max_clusters = match std::env::var("DRIFTSIM_MAX_CLUSTERS") {
            Ok(text) => (text.parse().ok().filter(|count| *count > 0)).ok_or_else(|| {
                InputError::new(format!("DRIFTSIM_MAX_CLUSTERS is `{text}`")).help("set it to a number from 1 up")
            })?,
            Err(_) => usual.max(jobs),
        };
        let programs = Arc::new(Programs::from_env(options.offline, progress.bars())?);
        let charts = Arc::new(Charts::new(programs.clone())?);
        let tools = Tools {
            programs,
            charts,
            controllers: options.controllers,
            provision: options.provision.clone(),
            max_clusters,
            keep_logs: options.out.is_some(),
        };
        Ok(Self { tools, progress, options, jobs })
    }

    /// A plan's trials, or the mistake that would keep one from running. Starts and downloads nothing.
    pub fn trials(&self, plan: &Arc<Plan>, selection: &Selection) -> Result<Vec<Trial>, InputError> {
        let (programs, cells) = (&self.tools.programs, plan.cells(selection)?);
        let matrix = &plan.file.scenario.matrix;
        for (axis, program, own, chosen) in [
            ("helm", Program::Helm, &matrix.helm, &selection.helm),
            ("argocd", Program::ArgoCd, &matrix.argocd, &selection.argocd),
            ("kubernetes", Program::KubeApiserver, &matrix.kubernetes, &selection.kubernetes),
        ] {
            chosen.iter().try_for_each(|version| programs.check_version(program, version))?;
            for (index, version) in own.iter().enumerate().filter(|_| chosen.is_empty()) {
                programs
                    .check_version(program, version)
                    .map_err(|error| plan.file.place(&format!("matrix.{axis}.{index}"), error))?;
            }
        }
        self.tools.provision.check(plan, &cells)?;
        cells.iter().try_for_each(|cell| engines::check(plan, cell, programs, self.tools.controllers))?;
        Ok(cells.into_iter().map(|cell| Trial { plan: plan.clone(), cell }).collect())
    }

    /// Fetches a plan's charts, and refuses a reference that is at fault. Any other failure is left to its trials, which it makes inconclusive.
    pub fn fetch_charts(&self, plan: &Plan) -> Result<(), InputError> {
        for (chart, path) in &plan.charts {
            if let Err(Ok(mistake)) = self.tools.charts.get(chart).map_err(anyhow::Error::downcast::<InputError>) {
                return Err(plan.file.place(path, mistake));
            }
        }
        Ok(())
    }

    pub fn charts(&self) -> &Charts {
        &self.tools.charts
    }

    /// The reports, in the order of `trials`.
    pub fn run(&self, trials: &[Trial]) -> Result<Vec<TrialReport>, InputError> {
        trials.chunk_by(|a, b| Arc::ptr_eq(&a.plan, &b.plan)).try_for_each(|same| self.fetch_charts(&same[0].plan))?;
        if let Some(out) = &self.options.out {
            fs::create_dir_all(out)
                .map_err(|error| InputError::new(format!("cannot create it: {error}")).in_file(out.display()))?;
        }
        let queue = Mutex::new(trials.iter().enumerate());
        let reports = Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            for _ in 0..self.jobs.min(trials.len()) {
                scope.spawn(|| {
                    while let Some((index, trial)) = { queue.lock().unwrap().next() } {
                        let report = self.run_one(trial, (index + 1, trials.len()));
                        reports.lock().unwrap().push((index, report));
                    }
                });
            }
        });
        let mut reports = reports.into_inner().unwrap();
        reports.sort_by_key(|(index, _)| *index);
        Ok(reports.into_iter().map(|(_, report)| report).collect())
    }

    fn run_one(&self, trial: &Trial, position: (usize, usize)) -> TrialReport {
        let line = self.progress.trial(&trial.name(), position);
        let finished = trial.run(&self.tools, &|stage| line.stage(stage));
        let mut report = TrialReport::of(&finished.recording, self.options.policy);
        if let Some(Err(error)) = self.options.out.as_deref().map(|out| save(&finished, out, &trial.name())) {
            report.judged.inconclusive.push(format!("{error:#}"));
            if report.judged.verdict == Verdict::Pass {
                report.judged.verdict = Verdict::Inconclusive;
            }
        }
        line.finish(&report);
        report
    }
}

/// Writes `NAME.jsonl` and `NAME.logs/`, where NAME is the trial's name made safe for a file.
fn save(finished: &Finished, out: &Path, name: &str) -> Result<()> {
    let words = name.split(|c: char| !(c.is_alphanumeric() || "-_.".contains(c))).filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("_");
    let (file, logs) = (out.join(format!("{stem}.jsonl")), out.join(format!("{stem}.logs")));
    let write = || {
        finished.recording.write(BufWriter::new(File::create(&file)?))?;
        finished
            .logs
            .iter()
            .try_for_each(|(name, log)| fs::create_dir_all(&logs).and_then(|()| fs::write(logs.join(name), log)))
    };
    write().with_context(|| format!("cannot save {}", file.display()))
}
