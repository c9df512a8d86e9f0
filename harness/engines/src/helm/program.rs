use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result};
use driftsim_cluster::Cluster;
use driftsim_core::{recording::Actor, values::Values};
use driftsim_host::{
    process::{Command, Network, Output},
    programs::Installed,
    sources::helm_error,
};

/// A helm binary with private folders, bound to one cluster.
#[derive(Clone, Debug)]
pub struct Helm {
    pub program: Installed,
    home: PathBuf,
    kubeconfig: PathBuf,
    network: Network,
}

impl Helm {
    /// It acts as the engine, and reaches nothing but the cluster.
    pub fn new(program: Installed, cluster: &Cluster) -> Result<Self> {
        let home = cluster.workspace().dir(&format!("helm-{}", program.version))?;
        Ok(Self { program, home, kubeconfig: cluster.kubeconfig(Actor::Engine), network: Network::closed() })
    }

    /// With a gateway's network, which then answers for the addresses in a values schema.
    pub fn through(self, network: &Network) -> Self {
        Self { network: network.clone(), ..self }
    }

    /// For an engine's other programs, which have Helm built in.
    pub(crate) fn network(&self) -> &Network {
        &self.network
    }

    /// Helm 4 renames flags, applies on the server and takes post-renderers only as plugins.
    pub fn is_v4(&self) -> bool {
        !self.program.version.starts_with("3.")
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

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
            // It lives for a moment, so memory is cheaper than collecting it.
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
