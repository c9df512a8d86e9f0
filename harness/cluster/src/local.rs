//! A real control plane as child processes, with simulated nodes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result, bail};
use driftsim_core::{
    copy::ClusterCopy,
    object::{Object, ObjectKey, items},
    recording::{Actor, Fidelity},
    scenario::ApiServerSettings,
};
use driftsim_host::{clock::Clock, process::Workspace, programs::Programs};

use crate::{
    access::Access,
    control_plane::{
        API_SERVER, ControlPlane, KubernetesPrograms, PlaneShape, Pool, PristineState, Reuse, START_LIMIT,
    },
    copied_state::CopiedState,
    copy::{EtcdContents, etcd_entries, nearest_version},
    credentials::AUDIT_LOG,
    loopback::LoopbackServer,
    mirror::Mirror,
    node,
    service_range::{Allocations, ServiceRange},
    simulation::Simulation,
    version_relay::report_version,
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
    /// The names of a copied cluster's webhooks that do not run here.
    pub absent_webhooks: BTreeSet<String>,
    /// The server through which programs see a copied cluster's version, and that version.
    pub relay: Option<(LoopbackServer, String)>,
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
        shape: PlaneShape,
        reuse: Option<Reuse>,
    ) -> Result<(Self, Access)> {
        let services = shape.services;
        let binaries = KubernetesPrograms::get(programs, kubernetes)?;
        let (plane, pristine, mirror) = match reuse.and_then(|reuse| reuse.take(&binaries, &shape)) {
            Some((plane, pristine, mirror)) => (plane, Some(pristine), mirror),
            None => {
                let plane = Arc::new(ControlPlane::start(programs, binaries, shape, &[])?);
                plane.start_controllers()?;
                let mirror = Mirror::from_the_beginning(&plane.apis[&Actor::Harness])?;
                (plane, None, mirror)
            }
        };
        Self::on_plane(plane, pristine, &mirror, services, reuse, None).inspect_err(|_| mirror.stop())
    }

    /// As [`Self::start`], on a new control plane that holds the copy. Without a version of `kubernetes`, it has the one
    /// nearest to the copy's, and reports the copy's.
    pub fn start_from(
        programs: &Programs,
        kubernetes: Option<&str>,
        features: ApiServerSettings,
        copy: &ClusterCopy,
    ) -> Result<(Self, Access)> {
        let reported = &copy.origin.version;
        let nearest = nearest_version(programs, reported);
        let binaries = KubernetesPrograms::get(programs, kubernetes.or(nearest.as_deref()))?;
        let services = ServiceRange::copied(&copy.surroundings.service_ranges);
        let contents = EtcdContents::of(copy);
        let preloaded = etcd_entries(&contents.first, &copy.objects);
        let plane = Arc::new(ControlPlane::start(
            programs,
            binaries,
            PlaneShape { services, features, ..PlaneShape::default() },
            &preloaded,
        )?);
        plane.put(&etcd_entries(&contents.admission, &copy.objects))?;
        // The controllers may delete what was on its way out, so the objects are read back before those start.
        let mirror = Mirror::from_lists(&plane.apis[&Actor::Harness])?;
        let go_on = || {
            ensure_loaded(&plane, &mirror, &contents)?;
            plane.start_controllers()?;
            let (mut local, access) =
                Self::on_plane(plane, None, &mirror, services, None, Some(CopiedState::of(copy)))?;
            local.absent_webhooks = contents.absent_webhooks;
            if kubernetes.is_none() && reported.trim_start_matches('v') != access.version {
                local.relay = Some((report_version(&access, reported)?, reported.clone()));
                let detail = format!("is {}, and reports itself as your cluster's {reported}", access.version);
                access.simulation.disclose("Kubernetes version", &detail);
            }
            Ok((local, access))
        };
        go_on().inspect_err(|_| mirror.stop())
    }

    /// Sets up one trial's simulation on a running control plane. `pristine` is given if the control plane has been
    /// used.
    fn on_plane(
        plane: Arc<ControlPlane>,
        pristine: Option<PristineState>,
        mirror: &Mirror,
        services: ServiceRange,
        reuse: Option<Reuse>,
        copied: Option<CopiedState>,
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
        let nodes = if copied.is_some() { "your cluster's nodes" } else { "three nodes" };
        let detail =
            format!("no container runs: on {nodes}, a pod that a real kubelet would start turns ready or succeeds");
        simulation.disclose("kubelet", &detail);
        if let Some(copied) = copied {
            simulation.start_from(copied);
        }
        if services.is_adapted() {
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
            absent_webhooks: BTreeSet::new(),
            relay: None,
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
            node::register(simulation, &self.plane.programs[API_SERVER], self.plane.shape.architecture)?;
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

/// Fails unless the API server serves every copied object of a kind that it knows.
fn ensure_loaded(plane: &ControlPlane, mirror: &Mirror, contents: &EtcdContents) -> Result<()> {
    let served = plane.apis[&Actor::Harness].discover()?;
    let is_served = |object: &&Object| served.iter().any(|kind| object.key().is(&kind.group, &kind.kind));
    let expected = Vec::from_iter(contents.first.iter().chain(&contents.admission).filter(is_served));
    mirror.barrier()?;
    let objects = mirror.snapshot();
    match expected.iter().find(|object| objects.get(&object.key()).is_none_or(|live| live.uid() != object.uid())) {
        Some(lost) => bail!("{} did not come through into the copy; please report this", lost.key()),
        None => Ok(()),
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
