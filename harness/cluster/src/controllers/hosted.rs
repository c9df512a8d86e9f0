//! Runs a real controller as a process on this machine.

use std::{
    net::{Ipv4Addr, TcpStream},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use driftsim_core::{
    object::{Object, ObjectKey, text},
    recording::Simulated,
    scenario::controller::{Controller, HostProcess},
};
use driftsim_host::{
    clock::Wait,
    process::{Child, Command, free_port},
};

use super::active_pod::{ActivePod, never_ran};
use crate::Cluster;

/// Where controller-runtime looks for its certificate, below the temporary folder.
const CERT_DIR: &str = "k8s-webhook-server/serving-certs";

/// A real controller, run as a host process while its workload has a ready pod.
pub struct HostedController {
    entry: Controller,
    program: HostProcess,
    /// The scenario's folder, in which the program runs.
    dir: PathBuf,
    /// The name of the controller's folder in the workspace, and of its log.
    name: String,
    /// The loopback port for the controller's webhooks.
    port: u16,
    running: Option<RunningProcess>,
    has_run: bool,
}

/// The process that stands for one pod.
struct RunningProcess {
    child: Child,
    pod: Object,
    started_for: PodIdentity,
}

/// What a process was started for. A change to either restarts it.
#[derive(PartialEq)]
struct PodIdentity {
    account_uid: String,
    template_revision: String,
}

impl HostedController {
    pub fn new(
        cluster: &Cluster,
        entry: &Controller,
        program: &HostProcess,
        dir: &Path,
        number: usize,
    ) -> Result<Self> {
        let port = program.port.map_or_else(free_port, Ok)?;
        // Calls are routed from the start, so that the stand-in never admits a request in the controller's place.
        cluster.route_webhooks(entry, port);
        let name = format!("controller-{number}");
        Ok(Self {
            entry: entry.clone(),
            program: program.clone(),
            dir: dir.into(),
            name,
            port,
            running: None,
            has_run: false,
        })
    }

    /// Starts, restarts or stops the process. Fails if it has exited by itself.
    pub fn pass(&mut self, cluster: &Cluster) -> Result<()> {
        let active = ActivePod::of(cluster, &self.entry);
        let Some((account, pod)) = active.and_then(|ActivePod { pod, .. }| Some((account_of(cluster, &pod)?, pod)))
        else {
            self.running = None;
            return Ok(());
        };
        let revision = pod.label("pod-template-hash").or(pod.label("controller-revision-hash")).unwrap_or_default();
        let started_for = PodIdentity { account_uid: account.uid().into(), template_revision: revision.into() };
        if let Some(running) = self.running.as_ref().filter(|running| running.started_for == started_for) {
            return running.child.ensure_running().with_context(|| self.title());
        }
        self.running = None;
        if let Some(kubeconfig) = cluster.account_kubeconfig(&account)? {
            let child = self.start(cluster, &pod, &kubeconfig).with_context(|| self.title())?;
            self.running = Some(RunningProcess { child, pod, started_for });
            self.has_run = true;
        }
        Ok(())
    }

    /// Starts the process with the pod's rights and a serving certificate.
    fn start(&self, cluster: &Cluster, pod: &Object, kubeconfig: &str) -> Result<Child> {
        let workspace = cluster.workspace();
        let namespace = pod.namespace().unwrap_or_default();
        let identity = cluster.certificate_for_services_in(namespace)?;
        let home = workspace.dir(&self.name)?;
        for (file, pem) in
            [("tls.crt", identity.certificate), ("tls.key", identity.key), ("ca.crt", cluster.authority())]
        {
            workspace.write(&format!("{}/{CERT_DIR}/{file}", self.name), pem)?;
        }
        let given = [
            ("KUBECONFIG", workspace.write(&format!("{}/kubeconfig", self.name), kubeconfig)?.display().to_string()),
            ("POD_NAME", pod.name().into()),
            ("POD_NAMESPACE", namespace.into()),
            ("WEBHOOK_PORT", self.port.to_string()),
            ("WEBHOOK_CERT_DIR", home.join(CERT_DIR).display().to_string()),
        ];
        let expand = |word: &String| {
            given.iter().fold(word.clone(), |word, (name, value)| word.replace(&format!("$({name})"), value))
        };
        let (program, args) = self.program.command.split_first().context("`command` is empty")?;
        let program = if program.contains('/') { self.dir.join(program) } else { program.into() };
        let mut command =
            Command::new(program).args(args.iter().map(expand)).dir(&self.dir).env("HOME", &home).env("TMPDIR", &home);
        let own = self.program.env.iter().map(|(name, value)| (name.as_str(), expand(value)));
        for (name, value) in given.iter().cloned().chain(own) {
            command = command.env(name, value);
        }
        command.serve(&workspace.dir("logs")?.join(format!("{}.log", self.name)))
    }

    /// Waits until the process listens, if the API server has a webhook to call on it. Returns whether the process is
    /// running.
    pub fn await_listening(&self, cluster: &Cluster) -> Result<bool> {
        let Some(RunningProcess { child, pod, .. }) = &self.running else { return Ok(false) };
        if cluster.is_called(pod) {
            let what = format!("its webhooks on 127.0.0.1:{}, which it is given as $(WEBHOOK_PORT)", self.port);
            let listens = || TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok();
            child
                .wait_until(&what, cluster.clock().duration(Wait::HostedControllerStart), listens)
                .with_context(|| self.title())?;
        }
        Ok(true)
    }

    fn title(&self) -> String {
        format!("the controller of {}", self.entry.workload)
    }

    /// Describes the controller for the report.
    pub fn simulated(&self) -> Simulated {
        let detail = "is the real program, but runs as one host process, without its pod's volumes and variables";
        Simulated::new(format!("pod of {}", self.entry.workload), detail)
    }

    /// Says so if the controller never ran.
    pub fn shortcomings(&self) -> Vec<String> {
        if self.has_run { Vec::new() } else { vec![never_ran(&self.entry)] }
    }
}

/// Returns the pod's ServiceAccount, if it exists.
fn account_of(cluster: &Cluster, pod: &Object) -> Option<Object> {
    cluster.mirror().get(&ObjectKey::new(
        "",
        "ServiceAccount",
        pod.namespace(),
        text(&pod["spec"]["serviceAccountName"]),
    ))
}
