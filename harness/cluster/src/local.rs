//! A real control plane as child processes, with simulated nodes.

use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result, bail};
use driftsim_core::{
    object::{ObjectKey, items},
    recording::{Actor, Fidelity},
};
use driftsim_host::{clock::Clock, process::Workspace, programs::Programs};

use crate::{
    access::Access,
    control_plane::{API_SERVER, ControlPlane, KubernetesPrograms, Pool, PristineState, Reuse, START_LIMIT},
    credentials::AUDIT_LOG,
    mirror::Mirror,
    node,
    service_range::{Allocations, ServiceRange},
    simulation::Simulation,
    webhooks::{EgressProxy, WebhookServer, claim_resize},
    worker::Worker,
};

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

/// A control plane on this machine, with the servers that answer for its pods.
pub(crate) struct LocalCluster {
    _supervisor: Worker,
    pub webhooks: Arc<WebhookServer>,
    egress: EgressProxy,
    /// Watches for a Service that the range of addresses cannot serve.
    allocations: Mutex<Allocations>,
    pub plane: Arc<ControlPlane>,
    /// Whether an earlier trial has used the control plane.
    pub is_reused: bool,
    afterwards: Option<PoolReturn>,
}

/// The pool that takes the control plane after the trial, and the state that it must then be brought back to.
struct PoolReturn {
    pool: Weak<Pool>,
    pristine: PristineState,
}

impl LocalCluster {
    /// Returns once the control plane is ready, its controllers run, and the built-in objects are in the mirror.
    pub fn start(
        programs: &Programs,
        kubernetes: Option<&str>,
        services: ServiceRange,
        reuse: Option<Reuse>,
    ) -> Result<(Self, Access)> {
        let binaries = KubernetesPrograms::get(programs, kubernetes)?;
        let (plane, pristine, mirror) = match reuse.and_then(|reuse| reuse.take(&binaries, services)) {
            Some((plane, pristine, mirror)) => (plane, Some(pristine), mirror),
            None => {
                let plane = Arc::new(ControlPlane::start(programs, binaries, services)?);
                plane.start_controllers()?;
                let mirror = Mirror::from_the_beginning(&plane.apis[&Actor::Harness])?;
                (plane, None, mirror)
            }
        };
        Self::on_plane(plane, pristine, &mirror, services, reuse).inspect_err(|_| mirror.stop())
    }

    /// Sets up one trial's simulation on a running control plane. `pristine` is given if the control plane has been
    /// used.
    fn on_plane(
        plane: Arc<ControlPlane>,
        pristine: Option<PristineState>,
        mirror: &Mirror,
        services: ServiceRange,
        reuse: Option<Reuse>,
    ) -> Result<(Self, Access)> {
        let supervised = plane.clone();
        let supervisor = Worker::on_change("the control plane's supervisor", mirror, move || {
            supervised.supervise();
            Ok(())
        });
        let workspace = Workspace::new()?;
        plane.link_into(&workspace)?;
        let allocations = Mutex::new(Allocations::follow(&workspace.path().join(AUDIT_LOG), services)?);
        let apis = plane.apis.clone();
        let programs = plane.programs.clone();
        let api = apis[&Actor::Kubernetes].clone();
        let authority = plane.authority.clone();
        let simulation =
            Simulation::new(Clock::from_env()?, Fidelity::SimulatedPods, true, api, mirror.clone(), authority);
        simulation.disclose(
            "kubelet",
            "no container runs: on three nodes, a pod that a real kubelet would start turns ready or succeeds",
        );
        if services != ServiceRange::default() {
            let detail = format!("is {services}, to suit the chart's Services; yours must suit them too");
            simulation.disclose("Service range", &detail);
        }
        let webhooks = Arc::new(WebhookServer::new(simulation.clone(), services));
        let egress = EgressProxy::listen(&plane.egress_socket(), webhooks.clone())?;
        let mut local = Self {
            _supervisor: supervisor,
            webhooks,
            egress,
            allocations,
            plane,
            is_reused: pristine.is_some(),
            afterwards: None,
        };
        local.populate(&simulation)?;
        if let Some(Reuse { pool, .. }) = reuse {
            let pristine = pristine.map_or_else(|| PristineState::of(mirror, &apis[&Actor::Harness]), Ok)?;
            local.afterwards = Some(PoolReturn { pool: Arc::downgrade(pool), pristine });
        }
        let version = programs[API_SERVER].clone();
        Ok((local, Access { apis, version, programs, simulation, workspace }))
    }

    /// Registers the simulated nodes on a new control plane, and waits for the objects that every cluster has.
    fn populate(&self, simulation: &Simulation) -> Result<()> {
        if self.is_reused {
            // The return of this account shows that the controller manager is at work.
            simulation.api.delete(&ObjectKey::new("", "ServiceAccount", Some("kube-node-lease"), "default"))??;
            simulation.mirror.barrier()?;
        } else {
            node::register(simulation, &self.plane.programs[API_SERVER])?;
            claim_resize::register(simulation)?;
        }
        let built_in = simulation.mirror.wait_for(START_LIMIT, || {
            self.ensure_running()?;
            Ok(has_built_in_objects(&simulation.mirror).then_some(()))
        })?;
        built_in.with_context(|| {
            let limit = START_LIMIT.as_secs();
            format!("kube-controller-manager runs, but has not made the default ServiceAccounts after {limit} s")
        })
    }

    /// Returns the range with which a new cluster would have an address for a Service that this one has refused.
    pub fn wanted_service_range(&self) -> Option<ServiceRange> {
        self.allocations.lock().unwrap().first_refused().ok()??.needs
    }

    pub fn ensure_running(&self) -> Result<()> {
        self.plane.ensure_running()?;
        if let Some(refused) = self.allocations.lock().unwrap().first_refused()? {
            bail!("{refused}");
        }
        self.egress.ensure_running()
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        if let Some(PoolReturn { pool, pristine }) = self.afterwards.take()
            && let Some(pool) = pool.upgrade()
        {
            pool.put(self.plane.clone(), pristine);
        }
    }
}

/// Whether the controllers have made the default ServiceAccounts, root certificates, roles and Service.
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
