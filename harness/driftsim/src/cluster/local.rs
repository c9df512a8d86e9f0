//! A real control plane as child processes, with a simulated node.

use std::sync::Arc;

use anyhow::{Context, Result};
use driftsim_core::{
    object::{ObjectKey, items},
    recording::Actor,
    scenario::ClusterKind,
};

use super::{
    Cluster,
    authority::Authority,
    control_plane::{ControlPlane, START_LIMIT},
    handle::{Access, Backend},
    node,
    scene::Scene,
    stand_in::{Egress, StandIn},
};
use crate::{mirror::Mirror, process::Workspace, programs::Programs};

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

pub(super) struct Local {
    pub stand_in: Arc<StandIn>,
    egress: Egress,
    pub plane: Arc<ControlPlane>,
}

impl Local {
    pub fn ensure_running(&self) -> Result<()> {
        self.plane.ensure_running()?;
        self.egress.ensure_running()
    }
}

impl Cluster {
    /// A local cluster. Returns once the control plane is ready, its controllers run, and the built-in objects are in the mirror.
    pub fn start(programs: &Programs, kubernetes: Option<&str>) -> Result<Self> {
        let workspace = Workspace::new()?;
        let authority = Authority::new()?;
        let socket = workspace.path().join("egress.sock");
        let plane = Arc::new(ControlPlane::start(programs, kubernetes, &workspace, &authority, &socket)?);
        let access =
            Access { apis: plane.apis.clone(), version: plane.version.clone(), programs: plane.programs.clone() };
        let mirror = Mirror::from_the_beginning(&plane.apis[&Actor::Harness])?;
        let scene = Scene::new(ClusterKind::Local, plane.apis[&Actor::Kubernetes].clone(), mirror.clone(), authority);
        let stand_in = Arc::new(StandIn::new(scene.clone()));
        let egress = Egress::listen(&socket, stand_in.clone()).inspect_err(|_| mirror.stop())?;
        let local = Local { stand_in: stand_in.clone(), egress, plane };
        let mut cluster = Self::assemble(Backend::Local(local), scene, access, workspace)?;

        node::register(&cluster.scene, cluster.version())?;
        cluster.keep_at("the simulated CA injector", move || stand_in.inject())?;
        let built_in = mirror.wait_for(START_LIMIT, || {
            cluster.ensure_running()?;
            Ok(has_built_in_objects(&mirror).then_some(()))
        })?;
        built_in.with_context(|| {
            let limit = START_LIMIT.as_secs();
            format!("kube-controller-manager runs, but has not made the default ServiceAccounts after {limit} s")
        })?;
        Ok(cluster)
    }
}

fn has_built_in_objects(mirror: &Mirror) -> bool {
    let get = |group, kind, namespace, name| mirror.get(&ObjectKey::new(group, kind, namespace, name));
    let furnished = |namespace| {
        get("", "ServiceAccount", Some(namespace), "default").is_some()
            && get("", "ConfigMap", Some(namespace), "kube-root-ca.crt").is_some()
    };
    let admin = get("rbac.authorization.k8s.io", "ClusterRole", None, "admin");
    BUILT_IN_NAMESPACES.into_iter().all(furnished)
        && admin.is_some_and(|role| !items(&role["rules"]).is_empty())
        && get("", "Service", Some("default"), "kubernetes").is_some()
}
