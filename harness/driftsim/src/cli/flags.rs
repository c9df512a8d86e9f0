//! The flags that several commands share.

use std::{ffi::OsStr, num::NonZeroUsize, path::PathBuf};

use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
    error::ErrorKind,
};
use driftsim_cluster::Provision;
use driftsim_core::{
    InputError,
    config::ControllerChoice,
    judge::Policy,
    plan::Selection,
    report::Shard,
    scenario::{ClusterKind, EngineRange, engines::HelmOptions},
};
use driftsim_host::sources::SourceMirror;

use crate::{
    runner::Options,
    workflows::{FanOut, ReleaseOptions, scenarios::Filter},
};

/// The flags that choose scenarios, for `run` and `list`.
#[derive(Debug, Args)]
pub struct ScenarioFlags {
    /// Scenario files, bundles, or folders searched for *.scenario.yaml and *.scenario.yml
    #[arg(default_value = "scenarios")]
    pub paths: Vec<PathBuf>,
    /// Only trials whose name, such as `pvc-renamed/fault [helm-3]`, holds one of these; `*` stands for any text
    #[arg(long, value_name = "TEXT")]
    pub name: Vec<String>,
    /// Only scenarios with one of these tags
    #[arg(long, value_delimiter = ',')]
    pub tag: Vec<String>,
    /// Only each scenario's first matrix cell
    #[arg(long)]
    pub quick: bool,
    /// From folders, also take scenarios that need the network
    #[arg(long)]
    pub network: bool,
    /// Let scenarios start programs: `run` steps, real controllers and post-renderers
    #[arg(long)]
    pub allow_exec: bool,
}

/// The flags that describe the release under test, for the commands that build their own scenarios.
#[derive(Debug, Args)]
#[command(next_help_heading = "Release")]
pub struct ReleaseFlags {
    /// The release's name [default: the chart's name]
    #[arg(long, value_name = "NAME")]
    pub release: Option<String>,
    /// Its namespace [default: the release's name; for release:NAME, as for helm]
    #[arg(short, long, value_name = "NS")]
    pub namespace: Option<String>,
    /// A values file; later ones win
    #[arg(short = 'f', long, value_name = "FILE")]
    pub values: Vec<PathBuf>,
    /// A value, as for helm
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// A value that stays a string, as for helm; it wins over --set
    #[arg(long, value_name = "KEY=VALUE")]
    pub set_string: Vec<String>,
    /// helm engine: have Helm 4 apply on the server, even for a release that Helm 3 made
    #[arg(long)]
    pub server_side: bool,
    /// Your own objects, applied after the install
    #[arg(long, value_name = "FILE")]
    pub objects: Vec<PathBuf>,
    /// The settings' file [default, except for drift and bump: each driftsim.yaml at the repository's root, above the chart and in it]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Also write the scenario to this file, or several to this folder, for `run`
    #[arg(long, value_name = "PATH")]
    pub save: Option<PathBuf>,
}

/// The flags that say how `upgrade` and `fix` get from the old version to the new one.
#[derive(Debug, Args)]
#[command(next_help_heading = "Upgrade")]
pub struct UpgradeFlags {
    /// A values file for FROM, which then gets none of --values, --set and --set-string
    #[arg(long, value_name = "FILE")]
    pub old_values: Vec<PathBuf>,
    /// A value for FROM, which then gets neither --set nor --set-string
    #[arg(long, value_name = "KEY=VALUE")]
    pub old_set: Vec<String>,
    /// helm engine: keep the previous values, and the previous chart's defaults
    #[arg(long, group = "previous_values")]
    pub reuse_values: bool,
    /// helm engine: keep the previous values, over the new chart's defaults
    #[arg(long, group = "previous_values")]
    pub reset_then_reuse_values: bool,
    /// helm engine: drop the previous values
    #[arg(long, group = "previous_values")]
    pub reset_values: bool,
    /// helm engine: wait until the workloads are ready
    #[arg(long)]
    pub wait: bool,
    /// helm engine: wait, and roll back if the upgrade fails
    #[arg(long, visible_alias = "rollback-on-failure")]
    pub atomic: bool,
    /// helm engine: leave the crds/ folders out, in the install too
    #[arg(long)]
    pub skip_crds: bool,
    /// helm engine: adopt objects that exist already
    #[arg(long)]
    pub take_ownership: bool,
    /// helm engine: have Helm 4 overwrite fields that another writer owns
    #[arg(long)]
    pub force_conflicts: bool,
}

/// The flags that choose the cells of the matrix.
#[derive(Debug, Args)]
#[command(next_help_heading = "Matrix")]
pub struct MatrixFlags {
    /// The engines, or a handover; for a scenario that lists its own, those of them to keep [default: helm]
    #[arg(long, value_delimiter = ',', value_parser = engine_names())]
    pub engine: Vec<EngineRange>,
    /// Helm versions for the helm engine: 3, 4, X.Y.Z, or a move such as 3..4 [default: the newest]
    #[arg(long, value_delimiter = ',', value_name = "VERSION")]
    pub helm: Vec<String>,
    /// Argo CD versions, or a move such as 2.12..3.4 [default: the newest]
    #[arg(long, value_delimiter = ',', value_name = "X.Y")]
    pub argocd: Vec<String>,
    /// Kubernetes versions, or a move such as 1.31..1.34 [default: the newest]
    #[arg(long, value_delimiter = ',', value_name = "X.Y")]
    pub kubernetes: Vec<String>,
    /// Where trials run (auto: local, then kind if containers change); for a scenario that names its own, those of them to keep [default: local]
    #[arg(long, value_delimiter = ',', value_parser = cluster_names())]
    pub cluster: Vec<ClusterKind>,
}

/// The flags that say how to make or reach a cluster.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Skip the closing uninstall, leave the cluster up, and print how to reach and remove it
    #[arg(long)]
    pub keep: bool,
    /// kind: the node image [default: kind's image for the Kubernetes version]
    #[arg(long, value_name = "IMAGE", env = "DRIFTSIM_NODE_IMAGE")]
    pub node_image: Option<String>,
    /// kind: an image to load from the local Docker engine
    #[arg(long, value_name = "IMAGE")]
    pub load_image: Vec<String>,
    /// kind: let pods reach beyond their cluster and its companions
    #[arg(long)]
    pub allow_egress: bool,
    /// The kubeconfig file, for release:NAME, --live and --cluster existing [default for the first two: as for kubectl]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The context in it
    #[arg(long, value_name = "NAME", visible_alias = "kube-context")]
    pub context: Option<String>,
    /// A file that `snapshot` wrote, to read in place of the cluster
    #[arg(long, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// existing: confirm that driftsim may install and delete objects there
    #[arg(long)]
    pub allow_changes: bool,
}

/// The flags of every command that runs trials.
#[derive(Debug, Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub cells: MatrixFlags,
    #[command(flatten)]
    pub clusters: ClusterFlags,
    /// What stands behind the flux and helm-operator engines [default: auto]
    #[arg(long, value_enum, help_heading = "Running")]
    pub controllers: Option<ControllersFlag>,
    /// Run Argo CD and Flux's source-controller even where the kernel cannot close them to other users and to the network
    #[arg(long, help_heading = "Running")]
    pub allow_exposed_servers: bool,
    /// Fetch what is below the address FROM from the folder or address TO
    #[arg(long, value_name = "FROM=TO", value_parser = Discreet(mirror), help_heading = "Running")]
    pub mirror: Vec<SourceMirror>,
    /// Trials at once [default: the number of cores, from 2 to 8]
    #[arg(short, long, value_name = "N", help_heading = "Running")]
    pub jobs: Option<NonZeroUsize>,
    /// Start a new control plane for every trial
    #[arg(long, help_heading = "Running")]
    pub no_reuse: bool,
    /// Run only the I-th of N equal parts of the trials; `merge` joins the results
    #[arg(long, value_name = "I/N", help_heading = "Running")]
    pub shard: Option<Shard>,
    /// Run each trial N times, and show how often each finding appears
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000), help_heading = "Running")]
    pub repeat: Option<u16>,
    /// Save the reports, the recordings and the programs' logs in this folder
    #[arg(long, value_name = "DIR", help_heading = "Report")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub reporting: ReportFlags,
}

/// The flags that say how trials are judged and reported.
#[derive(Debug, Args)]
#[command(next_help_heading = "Report")]
pub struct ReportFlags {
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Let warnings fail a trial too
    #[arg(long, value_enum)]
    pub deny: Option<DenyFlag>,
    /// Tell notes, every object of a finding, the field diff and all that was simulated, in scenarios that passed too
    #[arg(short, long)]
    pub verbose: bool,
    /// Under GitHub Actions, write no annotations and no job summary
    #[arg(long)]
    pub no_github: bool,
}

/// The values of `--format`.
#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Junit,
    Markdown,
    Html,
}

/// The values of `--deny`.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum DenyFlag {
    Warnings,
}

/// The values of `--controllers`.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum ControllersFlag {
    /// The real programs if they are on this machine, else the model
    Auto,
    /// The real programs, never the model
    Real,
    /// The built-in model
    Model,
}

/// Parses a value that may hold a password. clap's own error would repeat it.
#[derive(Clone)]
pub struct Discreet<T>(fn(&str) -> Result<T, String>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Discreet<T> {
    type Value = T;

    fn parse_ref(&self, command: &clap::Command, flag: Option<&clap::Arg>, value: &OsStr) -> Result<T, clap::Error> {
        value.to_str().ok_or("it is not UTF-8".into()).and_then(self.0).map_err(|cause| {
            let flag = flag.map(ToString::to_string).unwrap_or_default();
            command.clone().error(ErrorKind::ValueValidation, format!("invalid value for '{flag}': {cause}"))
        })
    }
}

/// Parses the `FROM=TO` of `--mirror`.
fn mirror(text: &str) -> Result<SourceMirror, String> {
    let (from, to) = text.split_once('=').ok_or("write FROM=TO")?;
    SourceMirror::new(from, to, "".as_ref()).map_err(|error| error.to_string())
}

/// The parser for the `NAME=VALUE` of `--var`.
pub fn variable() -> Discreet<(String, String)> {
    Discreet(|text| {
        let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
        Ok((name.into(), value.into()))
    })
}

/// The parser for `--engine`, which lets `--help` and completions list the engines and handovers.
fn engine_names() -> impl TypedValueParser<Value = EngineRange> {
    PossibleValuesParser::new(EngineRange::all().map(|engine| &*String::from(engine).leak()))
        .try_map(|name| name.parse())
}

/// The parser for `--cluster`, which lets `--help` and completions list the clusters.
fn cluster_names() -> impl TypedValueParser<Value = ClusterKind> {
    PossibleValuesParser::new(ClusterKind::ALL.map(ClusterKind::id)).try_map(|name| name.parse::<ClusterKind>())
}

impl From<ScenarioFlags> for Filter {
    fn from(ScenarioFlags { paths, name, tag, quick, network, allow_exec }: ScenarioFlags) -> Self {
        Self { paths, name, tag, quick, network, allow_exec }
    }
}

impl From<ReleaseFlags> for ReleaseOptions {
    fn from(
        ReleaseFlags { release, namespace, values, set, set_string, server_side, objects, config, save }: ReleaseFlags,
    ) -> Self {
        Self { release, namespace, values, set, set_string, server_side, objects, config, save, ..Self::default() }
    }
}

impl UpgradeFlags {
    /// The options for `release`, with these flags added.
    pub fn with(self, release: ReleaseFlags) -> ReleaseOptions {
        let given = |is_on: bool| is_on.then_some(true);
        let helm = HelmOptions {
            reuse_values: given(self.reuse_values),
            reset_then_reuse_values: given(self.reset_then_reuse_values),
            reset_values: given(self.reset_values),
            wait: given(self.wait),
            atomic: given(self.atomic),
            skip_crds: given(self.skip_crds),
            take_ownership: given(self.take_ownership),
            force_conflicts: given(self.force_conflicts),
            ..HelmOptions::default()
        };
        ReleaseOptions { old_values: self.old_values, old_set: self.old_set, helm, ..release.into() }
    }
}

impl From<ClusterFlags> for Provision {
    fn from(
        ClusterFlags { keep, node_image, load_image, allow_egress, kubeconfig, context, snapshot, allow_changes }: ClusterFlags,
    ) -> Self {
        Self { keep, node_image, load_image, allow_egress, kubeconfig, context, snapshot, allow_changes }
    }
}

impl MatrixFlags {
    pub fn selection(&self) -> Selection {
        let Self { engine, helm, argocd, kubernetes, cluster } = self;
        Selection {
            engines: engine.clone(),
            helm: helm.clone(),
            argocd: argocd.clone(),
            kubernetes: kubernetes.clone(),
            clusters: cluster.clone(),
            ..Selection::default()
        }
    }
}

impl ReportFlags {
    /// How strictly findings are judged.
    pub fn policy(&self) -> Policy {
        Policy { deny_warnings: self.deny.is_some() }
    }
}

/// Keeps some of the [`RunFlags`] out of the help of a command that refuses them.
pub fn hiding(refused: &[&str]) -> impl Fn(clap::Arg) -> clap::Arg {
    move |flag| if refused.contains(&flag.get_id().as_str()) { flag.hide(true) } else { flag }
}

impl RunFlags {
    /// Refuses `--shard` and `--repeat`, for a command whose trials cannot be split or repeated.
    pub fn refuse_fan_out(&self, command: &str) -> Result<(), InputError> {
        match (self.shard, self.repeat) {
            (None, None) => Ok(()),
            _ => Err(InputError::new(format!("`{command}` takes neither --shard nor --repeat"))
                .help("it chooses each trial by the result of the one before")),
        }
    }

    /// How the trials are split into shards and repeated.
    pub fn fan_out(&self) -> FanOut {
        FanOut { shard: self.shard, times: self.repeat.map_or(1, usize::from) }
    }

    pub fn selection(&self) -> Selection {
        let controllers = self.controllers.map(|choice| match choice {
            ControllersFlag::Auto => ControllerChoice::Auto,
            ControllersFlag::Real => ControllerChoice::Real,
            ControllersFlag::Model => ControllerChoice::Model,
        });
        Selection { controllers, deny_warnings: self.reporting.policy().deny_warnings, ..self.cells.selection() }
    }

    /// The runner's options that these flags ask for.
    pub fn options(&self, offline: bool) -> Options {
        Options {
            offline,
            mirrors: self.mirror.clone(),
            allow_exposed_servers: self.allow_exposed_servers,
            provision: self.clusters.clone().into(),
            jobs: self.jobs.map(usize::from),
            out: self.out.clone(),
            skip_controls: false,
            no_reuse: self.no_reuse,
        }
    }
}
