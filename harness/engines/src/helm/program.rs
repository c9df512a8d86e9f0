//! Runs the helm program, away from the user's own settings.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
use driftsim_cluster::Cluster;
use driftsim_core::{plan::EngineSpec, recording::Actor, scenario::EngineKind, values::Values};
use driftsim_host::{
    clock::Wait,
    process::{Command, Network, Output},
    programs::{Installed, Program, Programs},
    sources::{Sources, helm_error},
};

const TEMPLATE_LIMIT: Duration = Wait::Rendering.unscaled();

/// A helm binary with private folders, bound to at most one cluster.
#[derive(Clone, Debug)]
pub struct Helm {
    pub program: Installed,
    home: PathBuf,
    kubeconfig: PathBuf,
    network: Network,
}

impl Helm {
    /// A Helm that acts as the engine, and reaches nothing but the cluster.
    pub fn new(program: Installed, cluster: &Cluster) -> Result<Self> {
        let home = cluster.workspace().dir(&format!("helm-{}", program.version))?;
        Ok(Self { program, home, kubeconfig: cluster.kubeconfig(Actor::Engine), network: Network::closed() })
    }

    /// A Helm that renders charts before any cluster exists. It reaches no network.
    pub fn without_cluster(program: Installed, sources: &Sources) -> Result<Self> {
        let home = sources.scratch()?;
        Ok(Self { program, kubeconfig: home.join("no-kubeconfig"), home, network: Network::closed() })
    }

    /// The version of Helm that an engine renders with, as a prefix. `None` is the default Helm.
    pub fn version_for(engine: &EngineSpec, programs: &Programs) -> Result<Option<String>> {
        Ok(match engine.kind {
            EngineKind::Helm => engine.helm.clone(),
            EngineKind::Flux => Some("4".into()),
            EngineKind::Terraform | EngineKind::HelmOperator => Some("3".into()),
            EngineKind::ArgoCd => {
                let argocd = programs.get(Program::ArgoCd, engine.argocd.as_deref())?;
                let (helm, _remark) = programs.shipped_with(&argocd, Program::Helm)?;
                Some(helm.version)
            }
        })
    }

    /// The same Helm with other credentials.
    pub(super) fn with_kubeconfig(&self, kubeconfig: &Path) -> Self {
        Self { kubeconfig: kubeconfig.into(), ..self.clone() }
    }

    /// Runs `helm template`, and returns its output or Helm's error. `flags` come after `values`, and so win over them.
    pub fn template(
        &self,
        release: &str,
        namespace: &str,
        chart: &Path,
        values: &Values,
        flags: &[&str],
    ) -> Result<Result<String, String>> {
        let command = self.command().arg("template").flag("namespace", namespace).args(self.values_args(values)?);
        let output = command.args(flags).args(["--", release]).arg(chart).output(TEMPLATE_LIMIT)?;
        Ok(if output.success() { Ok(output.stdout) } else { Err(helm_error(&output)) })
    }

    /// The same Helm with a gateway's network, which then answers for the addresses in a values schema.
    pub fn through(self, network: &Network) -> Self {
        Self { network: network.clone(), ..self }
    }

    /// Helm's network, for an engine's other programs that have Helm built in.
    pub(crate) fn network(&self) -> &Network {
        &self.network
    }

    /// Whether this is Helm 4, which renames flags, applies on the server and takes post-renderers only as plugins.
    pub fn is_v4(&self) -> bool {
        !self.program.version.starts_with("3.")
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// A command line for helm, to which the caller adds the arguments.
    pub fn command(&self) -> Command {
        Command::new(&self.program.path)
            .network(&self.network)
            .concealing("--set=")
            .env("HOME", &self.home)
            .env("HELM_PLUGINS", self.home.join("plugins"))
            .env("KUBECONFIG", &self.kubeconfig)
            // The client's own rate limit would only slow a private cluster down.
            .env("HELM_QPS", "1000")
            .env("HELM_BURST_LIMIT", "2000")
            // Helm lives for a moment, so memory is cheaper than collecting it.
            .env("GOGC", "400")
    }

    /// The arguments that hand Helm `values`. Other users can read a command line, so all goes in private files.
    /// The whole numbers of `--set` are given again, as arguments that [`command`](Self::command) conceals.
    pub fn values_args(&self, values: &Values) -> Result<Vec<String>> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let mut args = Vec::new();
        let mut files = Values::default();
        files.push_as_files(values);
        for text in files.files() {
            let path = self.home.join(format!("values-{}.yaml", NEXT.fetch_add(1, Ordering::Relaxed)));
            std::fs::write(&path, &**text).with_context(|| format!("cannot write {}", path.display()))?;
            args.push(format!("--values={}", path.display()));
        }
        args.extend(values.set_integers().iter().map(|(name, number)| format!("--set={name}={number}")));
        Ok(args)
    }

    /// A failed command's own error, without the warnings and log lines before it.
    pub fn error(output: &Output) -> String {
        helm_error(output)
    }
}
