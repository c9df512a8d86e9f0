//! etcd and the three programs of Kubernetes, as child processes.

mod commands;
mod etcd;
mod health_relay;
mod pool;
mod pristine;
mod seed;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use driftsim_core::{
    recording::Actor,
    scenario::{ApiServerSettings, Architecture},
};
use driftsim_host::{
    clock::Wait,
    process::{Alarm, Child, Workspace, free_port},
    programs::{Installed, Program, Programs},
};
use serde_json::json;

pub use self::pool::{Pool, Reuse};
pub(crate) use self::pristine::PristineState;
use self::{
    commands::{
        EGRESS_SOCKET, ETCD_SOCKET, api_server_command, etcd_command, manager_command, scheduler_command,
        write_settings,
    },
    health_relay::WITHOUT_SLEEPERS,
    seed::Seed,
};
use crate::{
    admission::Admission,
    api::{Api, Write},
    authority::Authority,
    credentials::{AUDIT_LOG, Tokens, kubeconfig, kubeconfig_name, random_token},
    loopback::LoopbackServer,
    service_range::ServiceRange,
};

pub const START_LIMIT: Duration = Wait::ControlPlaneStart.unscaled();
/// How many free ports the API server is started on, since another process can take each first.
const PORT_ATTEMPTS: usize = 5;

pub(crate) const API_SERVER: &str = "kube-apiserver";
const MANAGER: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";
const ETCD: &str = "etcd";

const MANAGER_USER: &str = "system:kube-controller-manager";
pub(crate) const MANAGER_KUBECONFIG: &str = "cluster/manager.kubeconfig";
/// The same credentials, with the address of the [`health_relay`].
const RELAYED_KUBECONFIG: &str = "cluster/relayed-manager.kubeconfig";

/// A running etcd with Kubernetes' programs. It can outlast a trial, so it has a folder of its own. Dropping it stops
/// the programs, etcd last.
pub struct ControlPlane {
    kubernetes: Mutex<Kubernetes>,
    etcd: Child,
    pub(crate) shape: PlaneShape,
    /// The API server's port on loopback.
    pub port: u16,
    /// The version of each program at the control plane's start.
    pub programs: BTreeMap<String, String>,
    pub apis: BTreeMap<Actor, Api>,
    pub authority: Authority,
    /// The alarm that [`Self::supervise`] raises when a program dies.
    pub alarm: Alarm,
    /// What the API server was last seen to enforce. That outlasts a trial by a moment, so the next trial must know of
    /// it.
    pub(crate) admission: Arc<Admission>,
    /// The first controller manager's way to an API server that has started on a seed.
    _relay: Option<LoopbackServer>,
    workspace: Workspace,
}

/// What differs between the control planes of one version. Only trials that agree on them can share a control plane.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct PlaneShape {
    pub services: ServiceRange,
    pub features: ApiServerSettings,
    /// The processor of the simulated nodes, which stay from trial to trial.
    pub architecture: Architecture,
}

/// The three programs of one version, and those of them that run.
struct Kubernetes {
    scheduler: Option<Child>,
    manager: Option<Child>,
    api_server: Option<Child>,
    binaries: KubernetesPrograms,
    /// The kubeconfig that the next controller manager gets.
    manager_kubeconfig: &'static str,
}

impl Kubernetes {
    fn stopped(binaries: KubernetesPrograms) -> Self {
        Self { scheduler: None, manager: None, api_server: None, binaries, manager_kubeconfig: MANAGER_KUBECONFIG }
    }

    fn ensure_running(&self) -> Result<()> {
        [&self.api_server, &self.scheduler, &self.manager].into_iter().flatten().try_for_each(Child::ensure_running)
    }
}

/// The installed API server, controller manager and scheduler of one version.
pub(crate) struct KubernetesPrograms {
    server: Installed,
    manager: Installed,
    scheduler: Installed,
}

impl KubernetesPrograms {
    pub fn get(programs: &Programs, version: Option<&str>) -> Result<Self> {
        Ok(Self {
            server: programs.get(Program::KubeApiserver, version)?,
            manager: programs.get(Program::KubeControllerManager, version)?,
            scheduler: programs.get(Program::KubeScheduler, version)?,
        })
    }

    fn versions(&self) -> BTreeMap<String, String> {
        let all = [(API_SERVER, &self.server), (MANAGER, &self.manager), (SCHEDULER, &self.scheduler)];
        all.map(|(name, program)| (name.into(), program.version.clone())).into()
    }
}

impl ControlPlane {
    /// Returns once the API server is ready. The [other two](Self::start_controllers) do not run yet. `preloaded`
    /// are keys with their values, which etcd holds before that server starts.
    pub(crate) fn start(
        programs: &Programs,
        binaries: KubernetesPrograms,
        shape: PlaneShape,
        preloaded: &[(String, String)],
    ) -> Result<Self> {
        let store = programs.get(Program::Etcd, None)?;
        let workspace = Workspace::new()?;
        let authority = Authority::new()?;
        let dir = workspace.dir("cluster")?;
        logs().try_for_each(|log| workspace.write(&log, "").map(drop))?;

        let seed = Seed::of(programs.cache(), [&store, &binaries.server])
            .filter(|_| preloaded.is_empty() && shape == PlaneShape::default());
        let is_seeded = seed.as_ref().is_some_and(|seed| seed.restore(&dir).is_ok());
        let readiness = format!("/readyz{}", if is_seeded { WITHOUT_SLEEPERS } else { "" });
        let etcd = etcd_command(&store, &dir).serve(&workspace.path().join(log_name(ETCD)))?;
        let tokens = Tokens::new()?;
        let manager_token = random_token()?;
        let users = format!("{}{manager_token},{MANAGER_USER},{MANAGER_USER}\n", tokens.file());
        write_settings(&workspace, &authority, users)?;
        etcd.wait_until("etcd's socket", START_LIMIT, || dir.join(ETCD_SOCKET).exists())?;
        etcd::put(dir.join(ETCD_SOCKET), preloaded)?;

        let log = workspace.path().join(log_name(API_SERVER));
        let mut attempts = 0;
        let (api_server, port, apis) = loop {
            let port = free_port()?;
            let child =
                api_server_command(&binaries.server, &dir, port, shape.services, &shape.features).serve(&log)?;
            let apis = tokens.connect(&workspace, &authority.pem(), port)?;
            // Another cluster that won the port cannot pass for this one: it has another authority.
            let ready = || etcd.has_exited() || matches!(apis[&Actor::Harness].get_path(&readiness), Ok(Ok(_)));
            let outcome = child.wait_until("the API server to be ready", START_LIMIT, ready);
            etcd.ensure_running()?;
            attempts += 1;
            match outcome {
                Ok(()) => break (child, port, apis),
                Err(error) if attempts < PORT_ATTEMPTS && error.to_string().contains("address already in use") => {
                    fs::remove_file(&log)?;
                }
                Err(error) => return Err(error),
            }
        };

        if let Some(seed) = seed.filter(|_| !is_seeded) {
            let own_service = "/api/v1/namespaces/default/services/kubernetes";
            let is_stored = || matches!(apis[&Actor::Harness].get_path(own_service), Ok(Ok(_)));
            api_server.wait_until("the API server's own Service", START_LIMIT, is_stored)?;
            // If the seed cannot be saved, the next start is a first one too.
            let _ = seed.save(&dir);
        }
        authorize_manager(&apis[&Actor::Kubernetes])?;
        workspace.write(MANAGER_KUBECONFIG, kubeconfig(port, &authority.pem(), &manager_token, "default"))?;
        let relay = is_seeded.then(|| health_relay::start(&authority, port)).transpose()?;
        if let Some(relay) = &relay {
            workspace.write(RELAYED_KUBECONFIG, kubeconfig(relay.port, &authority.pem(), &manager_token, "default"))?;
        }
        let programs = binaries.versions().into_iter().chain([(ETCD.into(), store.version)]).collect();
        let manager_kubeconfig = if is_seeded { RELAYED_KUBECONFIG } else { MANAGER_KUBECONFIG };
        let kubernetes =
            Kubernetes { api_server: Some(api_server), manager_kubeconfig, ..Kubernetes::stopped(binaries) };
        Ok(Self {
            kubernetes: kubernetes.into(),
            etcd,
            shape,
            port,
            programs,
            apis,
            authority,
            alarm: Alarm::default(),
            admission: Arc::default(),
            _relay: relay,
            workspace,
        })
    }

    /// Puts the kubeconfigs and the logs into a trial's folder.
    pub fn link_into(&self, trial: &Workspace) -> Result<()> {
        ["cluster", "logs"].into_iter().try_for_each(|dir| trial.dir(dir).map(drop))?;
        let kubeconfigs = self.apis.keys().map(|actor| kubeconfig_name(*actor)).chain([MANAGER_KUBECONFIG.into()]);
        for name in kubeconfigs.chain(logs()) {
            fs::hard_link(self.path(&name), trial.path().join(&name)).with_context(|| format!("cannot link {name}"))?;
        }
        Ok(())
    }

    /// Returns the socket that gets every connection that the API server opens, except those to etcd.
    pub fn egress_socket(&self) -> PathBuf {
        self.path(EGRESS_SOCKET)
    }

    /// Starts the scheduler and the controller manager.
    pub fn start_controllers(&self) -> Result<()> {
        self.start_scheduler_and_manager(&mut self.kubernetes.lock().unwrap())
    }

    fn start_scheduler_and_manager(&self, running: &mut Kubernetes) -> Result<()> {
        let scheduler = scheduler_command(&running.binaries.scheduler, &self.workspace)?;
        running.scheduler = Some(scheduler.serve(&self.path(&log_name(SCHEDULER)))?);
        self.replace_manager(running)
    }

    /// Stops the controller manager if it runs, and starts a new one.
    fn replace_manager(&self, running: &mut Kubernetes) -> Result<()> {
        running.manager = None;
        let command = manager_command(&running.binaries.manager, &self.path("cluster"));
        let kubeconfig = std::mem::replace(&mut running.manager_kubeconfig, MANAGER_KUBECONFIG);
        let command = command.flag("kubeconfig", self.path(kubeconfig));
        running.manager = Some(command.serve(&self.path(&log_name(MANAGER)))?);
        Ok(())
    }

    /// Writes keys with their values straight into etcd.
    pub(crate) fn put(&self, entries: &[(String, String)]) -> Result<()> {
        etcd::put(self.path("cluster").join(ETCD_SOCKET), entries)
    }

    pub(crate) fn stop_controllers(&self) {
        let mut running = self.kubernetes.lock().unwrap();
        running.scheduler = None;
        running.manager = None;
    }

    /// Replaces all but etcd with another version, at the same address. Returns the new programs' versions.
    pub fn upgrade(&self, programs: &Programs, version: &str) -> Result<BTreeMap<String, String>> {
        let binaries = KubernetesPrograms::get(programs, Some(version))?;
        let mut running = self.kubernetes.lock().unwrap();
        let _paused: Vec<_> = self.apis.values().map(Api::pause).collect();
        *running = Kubernetes::stopped(binaries);
        let server = &running.binaries.server;
        let command =
            api_server_command(server, &self.path("cluster"), self.port, self.shape.services, &self.shape.features);
        let api_server = command.serve(&self.path(&log_name(API_SERVER)))?;
        let api = Api::connect(&self.path(&kubeconfig_name(Actor::Harness)))?;
        let what = format!("the API server of Kubernetes {} to be ready", server.version);
        api_server.wait_until(&what, START_LIMIT, || matches!(api.get_path("/readyz"), Ok(Ok(_))))?;
        running.api_server = Some(api_server);
        self.start_scheduler_and_manager(&mut running)?;
        Ok(running.binaries.versions())
    }

    /// Restarts the controller manager. A fresh one knows every CRD and has no back-off, and nothing else hurries it
    /// on.
    pub fn restart_manager(&self) -> Result<()> {
        let mut running = self.kubernetes.lock().unwrap();
        if running.manager.is_some() { self.replace_manager(&mut running) } else { Ok(()) }
    }

    pub fn ensure_running(&self) -> Result<()> {
        self.etcd.ensure_running()?;
        let running = self.kubernetes.lock().unwrap();
        self.alarm.check()?;
        running.ensure_running()
    }

    /// Raises the alarm if a program has died. It then stops the API server, which would otherwise hold every request
    /// until its time-out when etcd is gone.
    pub fn supervise(&self) {
        // An upgrade holds the lock for long, and watches the programs that it starts.
        let running = self.kubernetes.try_lock().ok();
        let health =
            self.etcd.ensure_running().and_then(|()| running.as_deref().map_or(Ok(()), Kubernetes::ensure_running));
        if let Err(cause) = health {
            self.alarm.raise(format!("{cause:#}"));
            if let Some(mut running) = running {
                running.api_server = None;
            }
        }
    }

    /// Whether this control plane started with these programs and flags, and has not been upgraded.
    fn is_like(&self, binaries: &KubernetesPrograms, shape: &PlaneShape) -> bool {
        let now = self.kubernetes.lock().unwrap().binaries.versions();
        self.shape == *shape && now == binaries.versions() && now[API_SERVER] == self.programs[API_SERVER]
    }

    /// Empties the logs. Each program appends to its log, so it goes on at the new end.
    fn clear_logs(&self) -> Result<()> {
        logs().try_for_each(|log| Ok(File::create(self.path(&log)).map(drop)?))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.workspace.path().join(name)
    }
}

fn log_name(program: &str) -> String {
    format!("logs/{program}.log")
}

/// Lists the paths of all logs in a workspace.
fn logs() -> impl Iterator<Item = String> {
    [ETCD, API_SERVER, MANAGER, SCHEDULER].into_iter().map(log_name).chain([AUDIT_LOG.into()])
}

/// Lets the controller manager do anything but create RBAC objects, as on a real cluster. Its aggregation controller
/// writes by server-side apply, which would otherwise bring back a ClusterRole that has just been deleted.
fn authorize_manager(api: &Api) -> Result<()> {
    let version = "rbac.authorization.k8s.io/v1";
    let name = "driftsim:controller-manager";
    let verbs = ["get", "list", "watch", "update", "patch", "delete", "deletecollection", "escalate"];
    let created = ["", "apps", "batch", "discovery.k8s.io", "events.k8s.io"];
    let role = json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": name}, "rules": [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": verbs},
        {"apiGroups": created, "resources": ["*"], "verbs": ["create"]},
    ]});
    let binding = json!({
        "apiVersion": version,
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": MANAGER_USER}],
    });
    for object in [role, binding] {
        api.apply(&object, true, Write::by("driftsim"))?.context("cannot give the controller manager its rights")?;
    }
    Ok(())
}
