use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use driftsim_core::{
    object::{ObjectKey, ObjectPattern, items},
    recording::{Actor, Simulated},
};

use super::{
    authority::Authority,
    control_plane::{AUDIT_LOG, ControlPlane, START_LIMIT},
    credentials::kubeconfig_name,
    node,
    scene::Scene,
    settle::{GivenUp, Reminder, settle},
    stand_in::{Egress, StandIn},
    worker::Worker,
};
use crate::{api::Api, mirror::Mirror, process::Workspace, programs::Programs};

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

/// One fresh cluster. Dropping it stops the watches, then the programs, and removes its folder.
pub struct Cluster {
    workers: Vec<Worker>,
    pub(super) stand_in: Arc<StandIn>,
    egress: Egress,
    pub(super) scene: Arc<Scene>,
    pub(super) plane: Arc<ControlPlane>,
    pub(super) given_up: Mutex<GivenUp>,
    workspace: Workspace,
}

impl Cluster {
    /// Returns once the control plane is ready, its controllers run, and the built-in objects are in the mirror.
    pub fn start(programs: &Programs, kubernetes: Option<&str>) -> Result<Self> {
        let workspace = Workspace::new()?;
        let authority = Authority::new()?;
        let socket = workspace.path().join("egress.sock");
        let plane = Arc::new(ControlPlane::start(programs, kubernetes, &workspace, &authority, &socket)?);
        let mirror = Mirror::start(&plane.apis[&Actor::Harness])?;
        let scene = Arc::new(Scene::new(plane.apis[&Actor::Kubernetes].clone(), mirror.clone(), authority));
        let stand_in = Arc::new(StandIn::new(scene.clone()));
        let egress = Egress::listen(&socket, stand_in.clone()).inspect_err(|_| mirror.stop())?;
        let mut cluster =
            Self { workers: Vec::new(), stand_in, egress, scene, plane, given_up: Mutex::default(), workspace };

        node::register(&cluster.scene, cluster.version())?;
        let (scene, stand_in) = (cluster.scene.clone(), cluster.stand_in.clone());
        let mut reminder = Reminder::new(cluster.plane.clone(), scene.clone());
        cluster.workers = vec![
            Worker::start("the simulated node", &mirror, move || node::work(&scene))?,
            Worker::start("the simulated CA injector", &mirror, move || stand_in.inject())?,
            Worker::start("the garbage collector's reminder", &mirror, move || reminder.pass())?,
        ];
        let built_in = mirror.wait_for(START_LIMIT, || {
            cluster.ensure_running()?;
            Ok(cluster.has_built_in_objects().then_some(()))
        })?;
        built_in.with_context(|| {
            let limit = START_LIMIT.as_secs();
            format!("kube-controller-manager runs, but has not made the default ServiceAccounts after {limit} s")
        })?;
        Ok(cluster)
    }

    fn has_built_in_objects(&self) -> bool {
        let get = |group, kind, namespace, name| self.mirror().get(&ObjectKey::new(group, kind, namespace, name));
        let furnished = |namespace| {
            get("", "ServiceAccount", Some(namespace), "default").is_some()
                && get("", "ConfigMap", Some(namespace), "kube-root-ca.crt").is_some()
        };
        let admin = get("rbac.authorization.k8s.io", "ClusterRole", None, "admin");
        BUILT_IN_NAMESPACES.into_iter().all(furnished)
            && admin.is_some_and(|role| !items(&role["rules"]).is_empty())
            && get("", "Service", Some("default"), "kubernetes").is_some()
    }

    /// The trial's private folder, with a short path.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    pub fn mirror(&self) -> &Mirror {
        &self.scene.mirror
    }

    /// A connection with all rights, under the actor's own user name.
    pub fn api(&self, actor: Actor) -> &Api {
        &self.plane.apis[&actor]
    }

    pub fn kubeconfig(&self, actor: Actor) -> PathBuf {
        self.workspace.path().join(kubeconfig_name(actor))
    }

    /// JSON Lines at level Metadata: every completed write request, logged before its response ends.
    pub fn audit_log(&self) -> PathBuf {
        self.workspace.path().join(AUDIT_LOG)
    }

    /// Such as `1.34.3`.
    pub fn version(&self) -> &str {
        &self.plane.version
    }

    pub fn programs(&self) -> BTreeMap<String, String> {
        self.plane.programs.clone()
    }

    /// What has been simulated so far.
    pub fn simulated(&self) -> Vec<Simulated> {
        self.scene.simulated()
    }

    /// Fails with the cause if one of its programs or simulations has stopped.
    pub fn ensure_running(&self) -> Result<()> {
        self.plane.ensure_running()?;
        self.egress.ensure_running()?;
        self.workers.iter().try_for_each(Worker::ensure_running)
    }

    /// Waits until Kubernetes' controllers and the simulated node have nothing left to do.
    /// Returns what did not come to rest, each with its last state.
    pub fn settle(&self) -> Result<Vec<(ObjectKey, String)>> {
        settle(self)
    }

    /// Keeps the pods of matching workloads unready, present and future ones, or ends that.
    pub fn set_outage(&self, workload: &ObjectPattern, down: bool) {
        self.scene.set_outage(workload, down);
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.workers.clear();
        self.mirror().stop();
    }
}
