//! The pieces of work that are timed.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    fs,
    path::PathBuf,
    process::Command,
    thread,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    bare,
    bare_flux::BareFlux,
    charts::VALUES,
    gate, inputs,
    kind::{KindSetup, pause_image},
    measure::{Sample, run, timed, watched, watched_to_a_verdict},
    plane::BarePlane,
    programs::BenchPrograms,
    recording, repository, source,
};

/// A piece of work that is timed. [`Benchmark::title`] says what each is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Helm,
    Floor,
    ArgoCd,
    FluxModel,
    FluxReal,
    BareFlux,
    Kind,
    TrialOnKind,
    SuiteOnKind,
    Suite,
    ArgoCdSuite,
    SmallChart,
    LargeChart,
    LargeFloor,
    /// One side for the public chart with this number. The two sides sort together, so one is timed right after the other.
    Public(usize, Side),
    OneAlone,
    OneOfMany,
    SmallRepository,
    LargeRepository,
    FirstPlan,
    KeptPlan,
    EarlierPlan,
    ArgoCdPlan,
    ShortReplay,
    LongReplay,
    Parse,
    Rehearsal,
    Snapshot,
    SmallGate,
    LargeGate,
}

/// A trial, or the bare programs that it is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Trial,
    Floor,
}

/// One run of the benchmark: the binary under test, and the inputs that have been prepared.
pub struct Benchmark {
    driftsim: PathBuf,
    /// An earlier driftsim to compare with.
    pub earlier: Option<PathBuf>,
    /// The folders of the public charts.
    pub charts: Vec<PathBuf>,
    /// Whether to run each piece once, at a tenth of its size, only to see that it works.
    quick: bool,
    dir: TempDir,
    kind: OnceCell<KindSetup>,
    flux: OnceCell<BareFlux>,
    /// The clusters that are copied.
    sources: RefCell<BTreeMap<Work, BarePlane>>,
}

impl Benchmark {
    /// Makes one trial, which installs and warms the programs that all work needs, and leaves a recording.
    pub fn new(driftsim: PathBuf, quick: bool) -> Result<Self> {
        let driftsim = std::path::absolute(driftsim)?;
        let dir = TempDir::new()?;
        let bench = Self {
            driftsim,
            earlier: None,
            charts: Vec::new(),
            quick,
            dir,
            kind: OnceCell::new(),
            flux: OnceCell::new(),
            sources: RefCell::default(),
        };
        inputs::pair(bench.dir.path(), "one", 1)?;
        inputs::pair(bench.dir.path(), "few", 10)?;
        run(&mut bench.driftsim("upgrade few/old few/new --out seed"))?;
        Ok(bench)
    }

    /// How many samples to take of a piece of work.
    pub fn runs(&self, work: Work) -> usize {
        match work {
            _ if self.quick => 1,
            Work::Helm | Work::Floor | Work::ShortReplay | Work::LongReplay | Work::Parse | Work::Rehearsal => 5,
            Work::Kind | Work::TrialOnKind | Work::FluxReal | Work::BareFlux | Work::SmallChart => 2,
            Work::Suite
            | Work::SuiteOnKind
            | Work::ArgoCdSuite
            | Work::LargeChart
            | Work::LargeFloor
            | Work::Public(..)
            | Work::EarlierPlan
            | Work::LargeRepository => 1,
            _ => 3,
        }
    }

    /// The size of a piece of work, in trials, objects, releases or events.
    pub fn size(&self, work: Work) -> usize {
        let full = match work {
            Work::Suite | Work::ArgoCdSuite => 40,
            Work::SmallChart => 200,
            Work::LargeChart | Work::LargeFloor => 2000,
            Work::SmallRepository | Work::SuiteOnKind => 10,
            Work::OneOfMany | Work::LargeRepository => 100,
            Work::FirstPlan | Work::KeptPlan | Work::EarlierPlan | Work::ArgoCdPlan => 1000,
            Work::Snapshot => 20_000,
            Work::SmallGate => 100,
            Work::LargeGate => 1000,
            Work::ShortReplay => 10_000,
            Work::LongReplay | Work::Parse => 100_000,
            _ => return 1,
        };
        if self.quick { full / 10 } else { full }
    }

    /// How many trials one sample covers.
    pub fn trials(&self, work: Work) -> usize {
        if matches!(work, Work::Suite | Work::ArgoCdSuite | Work::SuiteOnKind) { self.size(work) } else { 1 }
    }

    /// The name of a piece of work in the tables.
    pub fn title(&self, work: Work) -> String {
        let size = self.size(work);
        match work {
            Work::Helm => "Helm trial".into(),
            Work::Floor => "floor".into(),
            Work::ArgoCd => "Argo CD trial".into(),
            Work::FluxModel => "Flux model trial".into(),
            Work::FluxReal => "real Flux trial".into(),
            Work::BareFlux => "bare Flux".into(),
            Work::Kind => "kind and ct".into(),
            Work::TrialOnKind => "trial on kind".into(),
            Work::SuiteOnKind => format!("suite of {size} trials on kind"),
            Work::Suite => format!("suite of {size} Helm trials"),
            Work::ArgoCdSuite => format!("suite of {size} Argo CD trials"),
            Work::LargeFloor => "floor of the large chart".into(),
            Work::Public(number, Side::Trial) => {
                format!("chart {}", self.charts[number].file_name().unwrap_or_default().display())
            }
            Work::Public(number, Side::Floor) => format!("floor of {}", self.title(Work::Public(number, Side::Trial))),
            Work::Parse => "parsing the long recording".into(),
            Work::SmallChart => format!("small chart: {size} objects"),
            Work::LargeChart => format!("large chart: {size} objects"),
            Work::Rehearsal => "upgrade of a running release".into(),
            Work::Snapshot => format!("snapshot of one release among {size} objects"),
            Work::OneAlone => "one change in a repository of 1 release".into(),
            Work::OneOfMany => format!("one change in a repository of {size} releases"),
            Work::SmallRepository => format!("small repository: {size} releases"),
            Work::LargeRepository => format!("large repository: {size} releases"),
            Work::FirstPlan => format!("first plan of {size} Kustomizations"),
            Work::KeptPlan => "the same plan with kept builds".into(),
            Work::EarlierPlan => "the same plan by the earlier driftsim".into(),
            Work::ArgoCdPlan => format!("plan of {size} Applications"),
            Work::SmallGate | Work::LargeGate => format!("gate --dry-run of {size} changed charts"),
            Work::ShortReplay => format!("short replay: {size} events"),
            Work::LongReplay => format!("long replay: {size} events"),
        }
    }

    /// Does what is not timed. An error says why the work cannot be measured on this machine.
    pub fn prepare(&self, work: Work) -> Result<()> {
        let dir = self.dir.path();
        let size = self.size(work);
        let programs = BenchPrograms::of(&self.driftsim)?;
        if matches!(work, Work::FluxReal | Work::BareFlux) {
            let mut controllers = ["source-controller", "helm-controller"].into_iter();
            (controllers.try_for_each(|name| programs.path(name).map(drop)))
                .context("set DRIFTSIM_SOURCE_CONTROLLER and DRIFTSIM_HELM_CONTROLLER")?;
        }
        let lacks = |name| programs.path(name).is_err();
        match work {
            // A first trial downloads its programs.
            Work::ArgoCd if lacks("argocd") || lacks("redis-server") => self.sample(work).map(drop)?,
            Work::FluxModel | Work::FluxReal if lacks("flux") => self.sample(work).map(drop)?,
            Work::BareFlux => drop(self.flux.set(BareFlux::prepare(&programs, &dir.join("one"))?)),
            Work::Kind => drop(self.kind.set(KindSetup::prepare(&programs, dir)?)),
            Work::TrialOnKind | Work::SuiteOnKind => {
                inputs::suite(&dir.join(format!("{work:?}")), size, &pause_image()?)?
            }
            Work::Suite => inputs::suite(dir, size, inputs::NO_IMAGE)?,
            Work::Rehearsal | Work::Snapshot => {
                self.sources.borrow_mut().insert(work, source::start(&programs, &dir.join("one"), size)?);
            }
            Work::ArgoCdSuite => self.prepare(Work::ArgoCd)?,
            Work::SmallChart | Work::LargeChart => inputs::pair(dir, &size.to_string(), size)?,
            Work::OneAlone | Work::OneOfMany | Work::SmallRepository | Work::LargeRepository => {
                repository::write(&dir.join(format!("{work:?}")), size)?;
                if lacks("flux") {
                    self.sample(work)?;
                }
            }
            Work::EarlierPlan => self.earlier.as_ref().context("name an earlier driftsim with --earlier").map(drop)?,
            Work::SmallGate | Work::LargeGate => gate::write(&dir.join(format!("{work:?}")), size)?,
            Work::KeptPlan => self.sample(work).map(drop)?,
            Work::ShortReplay | Work::LongReplay => {
                let mut saved = fs::read_dir(dir.join("seed"))?.flatten().map(|entry| entry.path());
                let seed = saved.find(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
                let seed = seed.context("the first trial left no recording")?;
                recording::multiply(&seed, &dir.join(format!("{size}.jsonl")), size)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Does a piece of work once, and measures it.
    pub fn sample(&self, work: Work) -> Result<Sample> {
        let size = self.size(work);
        let programs = BenchPrograms::of(&self.driftsim)?;
        let trial = "upgrade one/old one/new --engine";
        let source = self.sources.borrow().get(&work).map(|plane| plane.dir().join("kubeconfig")).unwrap_or_default();
        watched(&mut self.driftsim(&match work {
            Work::Floor => return timed(|| bare::floor(&programs, &self.dir.path().join("one"))),
            Work::LargeFloor => return timed(|| bare::floor(&programs, &self.dir.path().join(size.to_string()))),
            Work::Public(number, Side::Floor) => return timed(|| bare::floor(&programs, &self.charts[number])),
            Work::Public(number, Side::Trial) => {
                let mut command = self.driftsim(&format!("upgrade old new --values {VALUES} --offline"));
                return watched_to_a_verdict(command.current_dir(&self.charts[number]));
            }
            Work::Parse => return bare::parse(&self.dir.path().join(format!("{size}.jsonl"))),
            Work::BareFlux => return timed(|| self.flux.get().context("not prepared")?.run(&programs)),
            Work::Kind => return self.kind.get().context("not prepared")?.sample(),
            Work::FirstPlan | Work::KeptPlan | Work::EarlierPlan | Work::ArgoCdPlan => return self.plan(work),
            Work::SmallGate | Work::LargeGate => {
                return gate::dry_run(&self.driftsim, &self.dir.path().join(format!("{work:?}")));
            }
            Work::Helm => format!("{trial} helm"),
            Work::ArgoCd => format!("{trial} argocd"),
            Work::FluxModel => format!("{trial} flux --controllers model"),
            Work::FluxReal => format!("{trial} flux --controllers real"),
            Work::Rehearsal => format!("upgrade release:app one/new --kubeconfig {}", source.display()),
            Work::Snapshot => format!("snapshot saved.snapshot --kubeconfig {}", source.display()),
            Work::Suite => "run suite".into(),
            Work::TrialOnKind | Work::SuiteOnKind => format!("run {work:?}/suite --cluster kind --offline"),
            Work::ArgoCdSuite => "run suite --engine argocd".into(),
            Work::SmallChart | Work::LargeChart => format!("upgrade {size}/old {size}/new"),
            Work::OneAlone | Work::OneOfMany => format!("repo {work:?}/cluster --controllers model --base HEAD"),
            Work::SmallRepository | Work::LargeRepository => format!("repo {work:?}/cluster --controllers model"),
            Work::ShortReplay | Work::LongReplay => format!("replay {size}.jsonl"),
        }))
    }

    /// Measures the planning of one change in a new repository.
    fn plan(&self, work: Work) -> Result<Sample> {
        let dir = TempDir::new_in(&self.dir)?;
        let engine = if work == Work::ArgoCdPlan { "argocd" } else { "flux" };
        let salt = if work == Work::KeptPlan { self.dir.path() } else { dir.path() };
        repository::write_units(dir.path(), engine, self.size(work), &salt.to_string_lossy())?;
        let program = self.earlier.as_ref().filter(|_| work == Work::EarlierPlan).unwrap_or(&self.driftsim);
        watched(Command::new(program).args(["repo", "cluster", "--base", "HEAD"]).current_dir(&dir))
    }

    /// Describes the machine and the programs in one line.
    pub fn setting(&self) -> String {
        let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
        let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let versions = BenchPrograms::of(&self.driftsim).map(|programs| {
            ["kube-apiserver", "etcd", "helm", "argocd", "flux"]
                .map(|name| format!("{name} {}", programs.version(name)))
        });
        let model = model.map_or("an unknown processor", |(_, model)| model);
        format!("{cores} cores of {model}; {}.", versions.unwrap_or_default().join(", "))
    }

    /// A driftsim command in the benchmark's folder. `args` is split at spaces.
    fn driftsim(&self, args: &str) -> Command {
        let mut command = Command::new(&self.driftsim);
        // The wait for another process's cluster is not driftsim's speed.
        command.args(args.split(' ')).current_dir(&self.dir).env("DRIFTSIM_MAX_CLUSTERS", "64");
        command.env_remove("GITHUB_ACTIONS");
        command
    }
}
