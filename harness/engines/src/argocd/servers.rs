//! Argo CD's programs as host processes, closed to other users and to the network.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, Result};
use driftsim_cluster::Cluster;
use driftsim_core::recording::Actor;
use driftsim_host::{
    clock::Wait,
    process::{Child, Command, Isolation, Network},
};

use super::settings::{BACK_OFF_SECONDS, NAMESPACE, SET_NAMESPACE};
use crate::exposure::serve;

const START_LIMIT: Duration = Wait::ArgoCdStart.unscaled();

/// What Argo CD's servers are started from.
pub(super) struct ServerBinaries<'a> {
    pub argocd: &'a Path,
    pub redis: &'a Path,
    /// All that the repo server finds on its PATH, by name.
    pub tools: &'a [(&'a str, &'a Path)],
    /// The repo server's way to other hosts.
    pub network: &'a Network,
    /// False only where the user has accepted the exposure.
    pub isolated: bool,
}

/// The running programs of one Argo CD. The fields drop in the order in which the programs must stop.
pub(super) struct Servers {
    controller: Option<Child>,
    set_controller: Option<Child>,
    repo_server: Child,
    redis: Child,
    /// The private socket that Redis listens on.
    pub socket: PathBuf,
    controller_command: Command,
    set_controller_command: Command,
    controller_log: PathBuf,
    controller_isolation: Option<Isolation>,
}

impl Servers {
    /// Starts all but the controller, which needs its settings first.
    pub fn start(cluster: &Cluster, binaries: &ServerBinaries) -> Result<Self> {
        let workspace = cluster.workspace();
        // The next version starts while the last one still runs.
        let name = if workspace.path().join("argocd/bin").exists() { "argocd-next" } else { "argocd" };
        let dir = |below: &str| workspace.dir(&format!("{name}/{below}"));
        let home = workspace.dir(name)?;
        let bin = dir("bin")?;
        let tmp = dir("tmp")?;
        let logs = workspace.dir("logs")?;
        for (name, program) in binaries.tools {
            symlink(program, bin.join(name)).with_context(|| format!("cannot link to {}", program.display()))?;
        }
        let socket = home.join("redis.sock");
        let redis = Command::new(binaries.redis)
            .args(["--port", "0", "--save", "", "--unixsocketperm", "700", "--unixsocket"])
            .arg(&socket)
            .dir(&home)
            .serve(&logs.join("redis.log"))?;
        redis.wait_until("Redis to listen", START_LIMIT, || socket.exists())?;

        let mut argocd = Command::new(binaries.argocd)
            .dir(&home)
            .env("HOME", &home)
            .env("PATH", &bin)
            .env("TMPDIR", &tmp)
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ALLOW_PROTOCOL", "file")
            .env("ARGOCD_GPG_ENABLED", "false")
            .env("ARGOCD_ASK_PASS_SOCK", home.join("ask.sock"))
            // The programs live for about a minute, so memory is cheaper than collecting it.
            .env("GOGC", "400")
            .env("GOMEMLIMIT", "1GiB")
            .flag("redis", &socket)
            .flag("redis-compress", "none")
            .flag("logformat", "text")
            .flag("metrics-port", "0");
        for name in ["GNUPGHOME", "TLS_DATA_PATH", "SSH_DATA_PATH", "PLUGINSOCKFILEPATH", "GPG_DATA_PATH"] {
            argocd = argocd.env(format!("ARGOCD_{name}"), dir(&name.to_lowercase())?);
        }
        // The repo server can listen only on TCP, and asks its clients for nothing.
        let isolation = binaries.isolated.then_some(Isolation::OwnerOnly { port: 0 });
        // Only with submodules on, as by default, does the repo server clear away the dependencies that it fetched for the last commit.
        // The gateway's trees have none.
        let offline = argocd.clone().network(binaries.network).env("ARGOCD_GIT_MODULES_ENABLED", "true");
        let (repo_server, port) =
            start_repo_server(&offline, isolation, &logs.join(format!("{name}-repo-server.log")))?;
        Ok(Self {
            controller: None,
            set_controller: None,
            socket,
            set_controller_command: set_controller(binaries.argocd, &home, &cluster.kubeconfig(Actor::Engine), port),
            repo_server,
            redis,
            controller_command: controller(argocd, &cluster.kubeconfig(Actor::Engine), port),
            controller_log: logs.join("argocd-application-controller.log"),
            // The controller's metrics address is fixed at 0.0.0.0, and it exits if it cannot listen there.
            controller_isolation: binaries.isolated.then_some(Isolation::Sealed),
        })
    }

    pub fn has_controller(&self) -> bool {
        self.controller.is_some()
    }

    pub fn start_controller(&mut self) -> Result<()> {
        self.controller = Some(serve(&self.controller_command, self.controller_isolation, &self.controller_log)?);
        Ok(())
    }

    /// Starts the ApplicationSet controller unless it runs.
    pub fn start_set_controller(&mut self) -> Result<()> {
        if self.set_controller.is_none() {
            let log = self.controller_log.with_file_name("argocd-applicationset-controller.log");
            self.set_controller = Some(serve(&self.set_controller_command, self.controller_isolation, &log)?);
        }
        Ok(())
    }

    pub fn kill_controller(&mut self) {
        self.controller = None;
    }

    pub fn ensure_running(&self) -> Result<()> {
        [&self.redis, &self.repo_server]
            .into_iter()
            .chain(&self.controller)
            .chain(&self.set_controller)
            .try_for_each(Child::ensure_running)
    }
}

/// Starts the repo server on a free port of loopback, and returns it with that port.
fn start_repo_server(argocd: &Command, isolation: Option<Isolation>, log: &Path) -> Result<(Child, u16)> {
    let command = (argocd.clone().env("ARGOCD_BINARY_NAME", "argocd-repo-server"))
        .env("ARGOCD_EXEC_TIMEOUT", "5m")
        .args(["--address=127.0.0.1", "--port=0", "--metrics-address=127.0.0.1", "--disable-tls"]);
    let child = serve(&command, isolation, log)?;
    let logged_port = || {
        let text = fs::read_to_string(log).ok()?;
        let (_, rest) = text.split_once("is listening on 127.0.0.1:")?;
        rest.split_once(|c: char| !c.is_ascii_digit())?.0.parse().ok()
    };
    child.wait_until("Argo CD's repo server to listen", START_LIMIT, || logged_port().is_some())?;
    Ok((child, logged_port().with_context(|| format!("cannot read {}", log.display()))?))
}

/// Returns the command for the application controller. Settings that only some versions have go in the environment,
/// which the others ignore.
fn controller(argocd: Command, kubeconfig: &Path, repo_server_port: u16) -> Command {
    argocd
        .env("ARGOCD_BINARY_NAME", "argocd-application-controller")
        .env("ARGOCD_FAKE_IN_CLUSTER", "true")
        .env("KUBECONFIG", kubeconfig)
        .env("ARGOCD_K8S_CLIENT_QPS", "1000")
        .env("ARGOCD_ENABLE_K8S_EVENT", "none")
        .env("ARGOCD_CLUSTER_CACHE_BATCH_EVENTS_PROCESSING", "false")
        .env("ARGOCD_APPLICATION_CONTROLLER_SELF_HEAL_BACKOFF_TIMEOUT_SECONDS", "0")
        // With no delay, the next wave could read a workload's health from before the change.
        .env("ARGOCD_SYNC_WAVE_DELAY", "1")
        .flag("namespace", NAMESPACE)
        .flag("repo-server", format!("127.0.0.1:{repo_server_port}"))
        .flag("self-heal-timeout-seconds", BACK_OFF_SECONDS.to_string())
        .args(["--repo-server-plaintext", "--repo-server-timeout-seconds=300", "--repo-error-grace-period-seconds=0"])
        .args(["--status-processors=2", "--operation-processors=2"])
}

/// Returns the command for the ApplicationSet controller.
fn set_controller(argocd: &Path, home: &Path, kubeconfig: &Path, repo_server_port: u16) -> Command {
    Command::new(argocd)
        .dir(home)
        .env("HOME", home)
        .env("ARGOCD_BINARY_NAME", "argocd-applicationset-controller")
        .env("ARGOCD_FAKE_IN_CLUSTER", "true")
        .env("KUBECONFIG", kubeconfig)
        .env("ARGOCD_K8S_CLIENT_QPS", "1000")
        .env("ARGOCD_GPG_ENABLED", "false")
        .flag("namespace", SET_NAMESPACE)
        .flag("argocd-repo-server", format!("127.0.0.1:{repo_server_port}"))
        .args(["--repo-server-plaintext", "--enable-scm-providers=false", "--logformat=text"])
        .args(["--metrics-addr=0", "--probe-addr=0", "--webhook-addr=127.0.0.1:0"])
}
