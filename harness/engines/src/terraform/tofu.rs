//! The tofu program, offline, in folders of its own.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use driftsim_cluster::Cluster;
use driftsim_core::{plan::Unit, recording::Actor};
use driftsim_host::{
    process::{Command, Network, Output},
    programs::{Installed, Program, Programs},
};

use super::{
    configuration::{self, Configuration, PROVIDER},
    messages::TofuMessages,
    planned::PlannedChanges,
};

const PLAN_FILE: &str = "saved.plan";

/// Runs OpenTofu with the Helm provider, with one folder and one state for each release.
pub struct Tofu {
    pub program: Installed,
    pub provider: Installed,
    cluster: Arc<Cluster>,
    home: PathBuf,
    network: Network,
}

/// What came of `tofu plan`.
pub enum PlanResult {
    Empty,
    Changes(PlannedChanges),
    Failed(String),
}

/// The deadline for one tofu command on a release.
pub fn limit(release: &Unit) -> Duration {
    configuration::timeout(release).command_limit()
}

/// This machine's operating system and architecture as Go names them, such as `linux_amd64`.
fn platform() -> String {
    let os = std::env::consts::OS.replace("macos", "darwin");
    format!("{os}_{}", std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"))
}

impl Tofu {
    /// Gets the two programs, and links the provider into a plugin folder so that `tofu init` downloads nothing.
    pub fn new(programs: &Programs, cluster: Arc<Cluster>, network: Network) -> Result<Self> {
        let program = programs.get(Program::OpenTofu, None)?;
        let provider = programs.get(Program::HelmProvider, None)?;
        let workspace = cluster.workspace();
        let plugin = workspace.dir(&format!("tofu/plugins/{PROVIDER}/{}/{}", provider.version, platform()))?;
        std::os::unix::fs::symlink(fs::canonicalize(&provider.path)?, plugin.join("terraform-provider-helm"))
            .context("cannot link the Helm provider into the plugin folder")?;
        workspace.write("tofu/tofurc", "")?;
        Ok(Self { program, provider, home: workspace.dir("tofu")?, cluster, network })
    }

    /// Writes the release's files, and prepares its folder if that is new.
    pub fn configure(&self, release: &Unit, configuration: &Configuration) -> Result<()> {
        for (name, content) in configuration.files(&self.cluster.kubeconfig(Actor::Engine)) {
            self.cluster.workspace().write(&format!("tofu/releases/{}/{name}", release.name), content.to_string())?;
        }
        if !self.dir(release).join(".terraform").exists() {
            let init = self.command(release).args(["init", "-no-color"]);
            init.flag("plugin-dir", self.home.join("plugins")).read(limit(release))?;
        }
        Ok(())
    }

    /// The command that plans and applies in one go.
    pub fn apply(&self, release: &Unit) -> Command {
        self.command(release).args(["apply", "-json", "-auto-approve"])
    }

    /// The command that destroys a release. It makes no refresh, which would plan an upgrade first and fail wherever
    /// that does.
    pub fn destroy(&self, release: &Unit) -> Command {
        self.command(release).args(["destroy", "-json", "-auto-approve", "-refresh=false"])
    }

    /// Makes a plan and saves it for [`Self::apply_plan`].
    pub fn plan(&self, release: &Unit) -> Result<PlanResult> {
        let plan = self.command(release).args(["plan", "-json", "-detailed-exitcode"]).flag("out", PLAN_FILE);
        let output = plan.output(limit(release))?;
        Ok(match self.error(&output)? {
            Some(message) => PlanResult::Failed(message),
            None if output.success() => PlanResult::Empty,
            None => {
                let shown = self.command(release).args(["show", "-json", PLAN_FILE]).read(limit(release))?;
                PlanResult::Changes(PlannedChanges::of(&serde_json::from_str(&shown).context("cannot read the plan")?))
            }
        })
    }

    /// The command that applies the saved plan.
    pub fn apply_plan(&self, release: &Unit) -> Command {
        self.command(release).args(["apply", "-json", PLAN_FILE])
    }

    /// Logs a finished command, and returns what the provider refused, if anything.
    pub fn error(&self, output: &Output) -> Result<Option<String>> {
        let messages = TofuMessages::parse(&output.stdout);
        let log = self.cluster.workspace().dir("logs")?.join("terraform.log");
        (File::options().create(true).append(true).open(&log))
            .and_then(|mut file| file.write_all(messages.log().as_bytes()))
            .with_context(|| format!("cannot write {}", log.display()))?;
        let errors = messages.errors();
        if errors.is_empty() && matches!(output.status.code(), Some(0 | 2)) && !output.stderr.contains("panic:") {
            return Ok(None);
        }
        // Neither a control plane nor a provider that died is the chart's fault.
        self.cluster.ensure_running()?;
        let broke = ["Plugin did not respond", "Failed to load plugin schemas", "Request cancelled", "Plugin error"];
        ensure!(!broke.iter().any(|summary| errors.contains(summary)), "the Helm provider stopped: {errors}");
        ensure!(output.success() || !errors.is_empty(), "OpenTofu failed: {}", output.stderr.trim());
        Ok((!output.success()).then_some(errors))
    }

    /// The folder with a release's configuration and state.
    fn dir(&self, release: &Unit) -> PathBuf {
        self.home.join("releases").join(&release.name)
    }

    /// A tofu command in the release's folder, with none of the user's settings.
    fn command(&self, release: &Unit) -> Command {
        Command::new(&self.program.path)
            .dir(self.dir(release))
            .network(&self.network)
            .env("HOME", &self.home)
            // The provider's socket goes here.
            .env("TMPDIR", &self.home)
            .env("TF_CLI_CONFIG_FILE", self.home.join("tofurc"))
            .env("CHECKPOINT_DISABLE", "1")
            .env("TF_IN_AUTOMATION", "1")
            .env("TF_INPUT", "0")
    }
}
