//! What all trials of a run share: the options, the programs and sources, and scratch files.

mod copied;
mod execution;
mod source;

use std::{
    any::Any,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::Result;
use driftsim_cluster::Provision;
use driftsim_core::{
    InputError,
    judge::Policy,
    plan::{Cell, Plan, Selection},
    report::printable,
    scenario::ends,
};
use driftsim_engines as engines;
use driftsim_engines::UnitLoader;
use driftsim_host::{
    process::Workspace,
    programs::{Program, Programs},
    sources::{Chart, SourceMirror, Sources, refuse_library},
};
use sha2::{Digest, Sha256};

use self::source::CopySource;
use crate::{
    progress::Progress,
    saving::Stems,
    trial::{Tools, Trial},
};

/// How a run starts its clusters, and where it leaves its results.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub offline: bool,
    pub mirrors: Vec<SourceMirror>,
    pub allow_exposed_servers: bool,
    pub provision: Provision,
    /// How many trials run at once. Without it, the number of cores decides.
    pub jobs: Option<usize>,
    /// Where recordings and logs go.
    pub out: Option<PathBuf>,
    /// Run no further trials to learn which move of the platform a finding comes from.
    pub skip_controls: bool,
    /// Start a new control plane for every trial.
    pub no_reuse: bool,
}

/// Plans trials, runs them side by side with their control trials, and saves their recordings.
pub struct Runner {
    tools: Tools,
    progress: Progress,
    options: Options,
    /// How many trials run at once.
    jobs: usize,
    stems: Stems,
    scratch: Workspace,
    /// Where the run's copies come from, once one has been asked for.
    source: OnceLock<CopySource>,
    /// What plans refer to, and so must not be dropped before the run ends.
    kept_alive: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Runner {
    pub fn new(options: Options, progress: Progress) -> Result<Self> {
        // A trial keeps about one core busy, and takes about 400 MB.
        let usual = driftsim_host::threads::usual_count();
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
            source: OnceLock::new(),
            kept_alive: Mutex::default(),
        })
    }

    /// The same runner, but one that leaves the clusters of its next trials up.
    pub fn keeping(mut self) -> Self {
        self.options.provision.keep = true;
        self.tools.provision.keep = true;
        self
    }

    /// A plan's trials, or the mistake that would keep one from running. Starts nothing. It downloads only the charts of
    /// a plan that runs on a copy.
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
            if program == Program::KubeApiserver && cells.iter().all(|cell| cell.cluster.runs_pods()) {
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
        self.tools.provision.check(plan, &cells, plan.copy.is_some() || self.source.get().is_some())?;
        let controllers = selection.controllers.unwrap_or_default();
        let policy = Policy { deny_warnings: selection.deny_warnings };
        cells.iter().try_for_each(|cell| engines::check(plan, cell, programs, controllers))?;
        let plan = copied::bind(plan, self.sources())?;
        let trial = |cell: Cell| Trial { plan: copied::under(&plan, &cell), cell, controllers, policy };
        Ok(cells.into_iter().map(trial).collect())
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

    /// Keeps `files`, such as an unpacked bundle, for as long as the runner lives.
    pub fn keep_alive(&self, files: Arc<dyn Any + Send + Sync>) {
        self.kept_alive.lock().unwrap().push(files);
    }

    /// Adds to the run's progress what a workflow has found or decided.
    pub fn tell(&self, text: &str) {
        self.progress.print(&printable(text));
    }

    /// The options that the runner was made with.
    pub fn options(&self) -> &Options {
        &self.options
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
}
