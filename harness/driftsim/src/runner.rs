//! Runs trials side by side and gathers their reports.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::Result;
use driftsim_cluster::{Provision, Reuse};
use driftsim_core::{
    InputError,
    judge::{Policy, Verdict, caused_by_move},
    plan::{Plan, Selection},
    recording::Recording,
    report::{TrialReport, printable, repetition},
    scenario::{ClusterKind, ends},
};
use driftsim_engines as engines;
use driftsim_engines::UnitLoader;
use driftsim_host::{
    process::Workspace,
    programs::{Program, Programs},
    sources::{Chart, SourceMirror, Sources, refuse_library},
};
use sha2::{Digest, Sha256};

use crate::{
    progress::Progress,
    saving::{self, Stems},
    trial::{Finished, Tools, Trial, confirmed},
};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub offline: bool,
    pub mirrors: Vec<SourceMirror>,
    pub allow_exposed_servers: bool,
    pub provision: Provision,
    pub jobs: Option<usize>,
    /// Where recordings and logs go.
    pub out: Option<PathBuf>,
    /// Run no further trials to learn which move of the platform a finding comes from.
    pub skip_controls: bool,
    /// Start a new control plane for every trial.
    pub no_reuse: bool,
}

pub struct Runner {
    tools: Tools,
    progress: Progress,
    options: Options,
    jobs: usize,
    stems: Stems,
    scratch: Workspace,
    annotators: Mutex<Vec<(Arc<Plan>, Annotator)>>,
    advisor: Option<Advisor>,
    advice: Mutex<BTreeSet<String>>,
}

/// Says what to do about a trial that has failed.
type Advisor = Box<dyn Fn(&Runner, &Trial, &Recording) -> Option<String> + Send + Sync>;

type Annotator = Box<dyn Fn(&mut Recording) + Send>;

pub type Review<'a> = &'a (dyn Fn(&Trial, &mut Recording) + Sync);

/// One run of a trial.
struct Job<'a> {
    trial: &'a Trial,
    cell: String,
    name: String,
    stem: String,
    /// Repeats count how often a race strikes, so none of them is run twice.
    may_reuse: bool,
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
        // A bad DRIFTSIM_WAIT_SCALE is a mistake in the input, and must not show as one failure per trial.
        driftsim_host::clock::Clock::from_env()?;
        let programs = Programs::from_env(options.offline, progress.bars())?;
        let programs = Arc::new(programs.allow_exposed_servers(options.allow_exposed_servers));
        let sources = Arc::new(Sources::new(programs.clone())?);
        sources.add_mirrors(&options.mirrors);
        let tools = Tools {
            unit_loader: UnitLoader::new(programs.clone(), sources.clone()).into(),
            programs,
            sources,
            provision: options.provision.clone(),
            max_clusters,
            keep_logs: options.out.is_some(),
            planes: Arc::default(),
        };
        Ok(Self {
            tools,
            progress,
            options,
            jobs,
            stems: Stems::default(),
            scratch: Workspace::new()?,
            annotators: Mutex::default(),
            advisor: None,
            advice: Mutex::default(),
        })
    }

    /// Asks `advisor` about each trial that fails, while its recording is at hand.
    pub fn advised_by(
        self,
        advisor: impl Fn(&Runner, &Trial, &Recording) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { advisor: Some(Box::new(advisor)), ..self }
    }

    /// The same runner, but one that leaves the clusters of its next trials up.
    pub fn keeping(mut self) -> Self {
        self.options.provision.keep = true;
        self.tools.provision.keep = true;
        self
    }

    /// What the advisor has said so far, sorted.
    pub fn advice(&self) -> Vec<String> {
        self.advice.lock().unwrap().iter().cloned().collect()
    }

    /// A plan's trials, or the mistake that would keep one from running. Starts and downloads nothing.
    pub fn trials(&self, plan: &Arc<Plan>, selection: &Selection) -> Result<Vec<Trial>, InputError> {
        let programs = &self.tools.programs;
        let cells = plan.cells(selection)?;
        for (chart, path) in &plan.charts {
            refuse_library(chart).map_err(|mistake| plan.file.place(path, mistake))?;
        }
        let matrix = &plan.file.scenario.matrix;
        for (axis, program, own, chosen) in [
            ("helm", Program::Helm, &matrix.helm, &selection.helm),
            ("argocd", Program::ArgoCd, &matrix.argocd, &selection.argocd),
            ("kubernetes", Program::KubeApiserver, &matrix.kubernetes, &selection.kubernetes),
        ] {
            // Other clusters bring their own Kubernetes.
            if program == Program::KubeApiserver && cells.iter().all(|cell| cell.cluster != ClusterKind::Local) {
                continue;
            }
            let check =
                |version: &String| ends(version).iter().try_for_each(|end| programs.check_version(program, end));
            chosen.iter().try_for_each(check)?;
            for (index, version) in own.iter().enumerate().filter(|_| chosen.is_empty()) {
                check(version).map_err(|error| plan.file.place(&format!("matrix.{axis}.{index}"), error))?;
            }
        }
        let mut upgrades = cells.iter().flat_map(|cell| cell.kubernetes_upgrades());
        upgrades.try_for_each(|version| programs.check_version(Program::KubeApiserver, &version))?;
        self.tools.provision.check(plan, &cells)?;
        let controllers = selection.controllers.unwrap_or_default();
        let policy = Policy { deny_warnings: selection.deny_warnings };
        cells.iter().try_for_each(|cell| engines::check(plan, cell, programs, controllers))?;
        Ok(cells.into_iter().map(|cell| Trial { plan: plan.clone(), cell, controllers, policy }).collect())
    }

    /// Fetches a plan's sources, and refuses a reference that is at fault. Any other failure is left to its trials, which it makes inconclusive.
    pub fn fetch_sources(&self, plan: &Plan) -> Result<(), InputError> {
        for (chart, path) in &plan.charts {
            self.tools.sources.installable(chart).map_err(|mistake| plan.file.place(path, mistake))?;
        }
        for source in plan.repositories() {
            if let Err(Ok(mistake)) =
                self.unit_loader().engine_of(source).map_err(anyhow::Error::downcast::<InputError>)
            {
                return Err(mistake);
            }
        }
        for (dir, path) in &plan.manifests {
            if let Err(Ok(mistake)) = self.tools.sources.manifests(dir).map_err(anyhow::Error::downcast::<InputError>) {
                return Err(plan.file.place(path, mistake));
            }
        }
        Ok(())
    }

    pub fn sources(&self) -> &Sources {
        &self.tools.sources
    }

    pub fn unit_loader(&self) -> &UnitLoader {
        &self.tools.unit_loader
    }

    pub fn programs(&self) -> &Programs {
        &self.tools.programs
    }

    /// Lets `annotate` complete each recording of `plan` before it is judged. What it holds lives as long as the runner.
    pub fn annotate(&self, plan: Arc<Plan>, annotate: impl Fn(&mut Recording) + Send + 'static) {
        self.annotators.lock().unwrap().push((plan, Box::new(annotate)));
    }

    /// Adds to the run's progress what a workflow has found or decided.
    pub fn tell(&self, text: &str) {
        self.progress.print(&printable(text));
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Runs a trial only to learn what happens. It is not counted, saved or kept.
    pub fn rehearse(&self, trial: &Trial) -> Recording {
        let provision = Provision { keep: false, ..self.tools.provision.clone() };
        trial.run(&Tools { provision, ..self.tools.clone() }, self.reuse(false), &|_| ()).recording
    }

    fn reuse(&self, accepts_used: bool) -> Option<Reuse<'_>> {
        let is_wanted = !self.options.no_reuse && !self.options.provision.keep;
        is_wanted.then_some(Reuse { pool: &self.tools.planes, accepts_used })
    }

    /// Writes a values file that lasts only as long as this run.
    pub fn scratch_file(&self, text: &str) -> Result<PathBuf> {
        self.scratch.write(&format!("{}.yaml", hex::encode(Sha256::digest(text))), text)
    }

    /// Packs a chart under another version into an archive that lasts only as long as this run.
    pub fn scratch_chart(&self, chart: &Chart, version: &str) -> Result<PathBuf> {
        let file = tempfile::Builder::new().suffix(".tgz").tempfile_in(self.scratch.path())?.into_temp_path().keep()?;
        chart.package(Some(version), &file).map(|()| file)
    }

    /// Whether a later run can read `file` again: it is no pipe and no scratch file.
    pub fn outlasts(&self, file: &Path) -> bool {
        let descriptor = file == Path::new("/dev/stdin") || file.starts_with("/dev/fd");
        file.is_file() && !descriptor && !file.starts_with(self.scratch.path())
    }

    /// The reports, in the order of `trials`.
    pub fn run(&self, trials: &[Trial]) -> Result<Vec<TrialReport>, InputError> {
        self.repeat(trials, 1)
    }

    /// Runs each trial `times` times, each time on a new cluster.
    pub fn repeat(&self, trials: &[Trial], times: usize) -> Result<Vec<TrialReport>, InputError> {
        self.repeat_with(trials, times, &|_, _| ())
    }

    /// `review` may complete each recording before it is judged, and may rehearse other trials for that.
    pub fn repeat_with(&self, trials: &[Trial], times: usize, review: Review) -> Result<Vec<TrialReport>, InputError> {
        trials.chunk_by(|a, b| Arc::ptr_eq(&a.plan, &b.plan)).try_for_each(|same| self.fetch_sources(&same[0].plan))?;
        self.options.out.as_deref().map_or(Ok(()), saving::prepare)?;
        let runs = trials.iter().flat_map(|trial| (1..=times).map(move |number| (trial, number)));
        let jobs = runs.map(|(trial, number)| {
            let cell = if times > 1 { repetition(&trial.cell.label(), number) } else { trial.cell.label() };
            let name = format!("{} [{cell}]", trial.plan.file.name);
            Job { trial, stem: self.stems.take(&name), cell, name, may_reuse: times == 1 }
        });
        let jobs: Vec<Job> = jobs.collect();
        let queue = Mutex::new(jobs.iter().enumerate());
        let reports = Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            for _ in 0..self.jobs.min(jobs.len()) {
                scope.spawn(|| {
                    while let Some((index, job)) = { queue.lock().unwrap().next() } {
                        let report = self.run_one(job, (index + 1, jobs.len()), review);
                        reports.lock().unwrap().push((index, report));
                    }
                });
            }
        });
        let mut reports = reports.into_inner().unwrap();
        reports.sort_by_key(|(index, _)| *index);
        Ok(reports.into_iter().map(|(_, report)| report).collect())
    }

    fn attempt(&self, job: &Job, accepts_used: bool, progress: &dyn Fn(&str)) -> Finished {
        let mut finished = job.trial.run(&self.tools, self.reuse(accepts_used), progress);
        finished.recording.header.cell.clone_from(&job.cell);
        let annotators = self.annotators.lock().unwrap();
        if let Some((_, annotate)) = annotators.iter().find(|(own, _)| Arc::ptr_eq(own, &job.trial.plan)) {
            annotate(&mut finished.recording);
        }
        finished
    }

    fn run_one(&self, job: &Job, position: (usize, usize), review: Review) -> TrialReport {
        let Job { trial, name, stem, .. } = job;
        let line = self.progress.trial(name, position);
        let attempt = |accepts_used| self.attempt(job, accepts_used, &|stage| line.stage(stage));
        let mut finished = confirmed(attempt(job.may_reuse), trial.policy, || attempt(false));
        for (index, one) in trial.cell.moves().into_iter().enumerate().filter(|_| !self.options.skip_controls) {
            finished.recording.header.moves[index].causes = caused_by_move(&finished.recording, || {
                line.stage(&format!("trying it without the move from {}", one.title));
                self.rehearse(&Trial { cell: one.control, ..Trial::clone(trial) })
            });
        }
        review(trial, &mut finished.recording);
        let mut report = TrialReport::illustrated(&finished.recording, trial.policy);
        if let Some(advisor) = self.advisor.as_ref().filter(|_| report.judged.verdict == Verdict::Fail) {
            let advice = advisor(self, trial, &finished.recording);
            self.advice.lock().unwrap().extend(advice);
        }
        match &self.options.out {
            Some(out) => match saving::save(&finished, out, stem) {
                Ok(file) => report.recording = Some(file),
                Err(error) => report.doubt(format!("{error:#}")),
            },
            // The pods' logs are what explains such a trial, and they are gone with its cluster.
            None if trial.cell.cluster.runs_pods()
                && report.judged.verdict != Verdict::Pass
                && !finished.logs.is_empty() =>
            {
                report.remarks.push(match saving::save_aside(&finished, stem) {
                    Ok(dir) => format!("the recording and the logs are in {}", dir.display()),
                    Err(error) => format!("{error:#}"),
                });
            }
            None => {}
        }
        line.finish(&report);
        report
    }
}
