//! The handle through which a trial and its engine use a cluster of any kind.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern, text},
    plan::{Cell, Plan},
    recording::{Actor, Fidelity, Simulated, Stuck},
    scenario::ClusterKind,
};
use driftsim_host::{
    clock::{Clock, Wait},
    process::{Heeding, Workspace},
    programs::Programs,
};

use crate::{
    access::Access,
    admission::Admission,
    api::Api,
    control_plane::{API_SERVER, PlaneShape, Reuse},
    credentials::{AUDIT_LOG, actor_of, kubeconfig_name},
    existing::ExistingCluster,
    garbage_collector::CollectorResync,
    kind::KindCluster,
    local::LocalCluster,
    mirror::{Mirror, Snapshot},
    node,
    pods::{self, Pulls},
    provision::Provision,
    service_range::ServiceRange,
    settle::{SettleEnvironment, Settler},
    simulation::Simulation,
    stall::{Awaited, StallWatch},
    stuck::ObstacleSearch,
    worker::Worker,
};

/// One trial's cluster. Dropping it stops the watches, removes the cluster or what the trial put into it, and then its folder.
pub struct Cluster {
    workers: Vec<Worker>,
    pub(crate) backend: Backend,
    settler: Settler,
    admission: Arc<Admission>,
    pulls: Arc<Pulls>,
    /// What the cluster held at the start: the UIDs of all objects, and the user names of its components'
    /// ServiceAccounts.
    built_in: BTreeSet<String>,
    /// The versions of the programs that an upgrade of Kubernetes has put in place of those in `access`.
    pub(crate) upgraded: Mutex<BTreeMap<String, String>>,
    access: Access,
}

/// What runs the cluster, and removes it when dropped.
pub(crate) enum Backend {
    Local(Box<LocalCluster>),
    Kind(KindCluster),
    Existing(ExistingCluster),
}

impl Cluster {
    /// Starts the cluster for one cell, ready for the first step. Only a local cluster that is no copy takes `services`
    /// and `reuse`.
    pub fn provide(
        programs: &Programs,
        provision: &Provision,
        plan: &Plan,
        cell: &Cell,
        services: ServiceRange,
        reuse: Option<Reuse>,
    ) -> Result<Self> {
        let kubernetes = cell.first_kubernetes();
        match cell.cluster {
            ClusterKind::Local | ClusterKind::Auto => {
                let features = plan.file.scenario.api_server.clone();
                let architecture = plan.file.scenario.architecture;
                let (local, access) = match &plan.copy {
                    Some(copy) => LocalCluster::start_from(programs, kubernetes, features, copy)?,
                    None => LocalCluster::start(
                        programs,
                        kubernetes,
                        PlaneShape { services, features, architecture },
                        reuse,
                    )?,
                };
                Ok(Self::new(Backend::Local(local.into()), access))
            }
            ClusterKind::Kind => {
                let node_image = provision.node_image.clone();
                let (kind, access) = KindCluster::start(
                    programs,
                    node_image,
                    &provision.load_image,
                    provision.allow_egress,
                    plan,
                    kubernetes,
                )?;
                Ok(Self::new(Backend::Kind(kind), access))
            }
            ClusterKind::Existing => {
                let (kubeconfig, context) = provision.target()?;
                let (existing, access) = ExistingCluster::start(programs, kubeconfig, context, plan)?;
                Ok(Self::new(Backend::Existing(existing), access))
            }
        }
    }

    /// Starts a local cluster with the default range for Services.
    pub fn start(programs: &Programs, kubernetes: Option<&str>) -> Result<Self> {
        let (local, access) = LocalCluster::start(programs, kubernetes, PlaneShape::default(), None)?;
        Ok(Self::new(Backend::Local(local.into()), access))
    }

    /// Starts the workers that simulate what the back end lacks.
    fn new(backend: Backend, access: Access) -> Self {
        let simulation = access.simulation.clone();
        let mirror = &access.simulation.mirror;
        let mut built_in = built_in_names(&mirror.snapshot());
        built_in.retain(|name| !simulation.copied.get().is_some_and(|copied| copied.holds(name)));
        let settler = Settler::new(simulation.clone());
        let mut resync = CollectorResync::new(backend.local().map(|local| local.plane.clone()), simulation.clone());
        let pulls = Arc::<Pulls>::default();
        let observed_pulls = pulls.clone();
        let mut workers = vec![
            Worker::on_change("the garbage collector's resync", mirror, move || resync.pass()),
            Worker::on_change("the simulated nodes", mirror, move || {
                // On a cluster of the trial's own, a failed pull is a finding, or its workload is set aside.
                if !simulation.is_private {
                    observed_pulls.observe(&simulation.clock, &simulation.mirror.snapshot());
                }
                node::reconcile(&simulation)
            }),
        ];
        if let Some(webhooks) = backend.local().map(|local| local.webhooks.clone()) {
            workers.push(Worker::on_change("the simulated CA injector", mirror, move || webhooks.inject()));
        }
        let admission = backend.local().map(|local| local.plane.admission.clone()).unwrap_or_default();
        Self { workers, backend, settler, admission, pulls, built_in, upgraded: Mutex::default(), access }
    }

    /// Returns the clock that measures every wait of this trial.
    pub fn clock(&self) -> &Clock {
        &self.simulation().clock
    }

    /// Whether a stuck workload has stalled an engine in this step.
    pub fn has_stalled_an_engine(&self) -> bool {
        !self.simulation().stalled.lock().unwrap().is_empty()
    }

    /// Whether the cluster's pods are simulated or real.
    pub fn fidelity(&self) -> Fidelity {
        self.simulation().fidelity
    }

    /// Whether an earlier trial has used this cluster's API server.
    pub fn is_reused(&self) -> bool {
        self.backend.local().is_some_and(|local| local.is_reused)
    }

    pub(crate) fn simulation(&self) -> &Simulation {
        &self.access.simulation
    }

    /// Returns the trial's private folder, which has a short path.
    pub fn workspace(&self) -> &Workspace {
        &self.access.workspace
    }

    /// Returns the live copy of the cluster's objects. On an existing cluster the copy holds only what the trial made,
    /// and the releases' namespaces.
    pub fn mirror(&self) -> &Mirror {
        &self.simulation().mirror
    }

    /// Returns the objects of an existing cluster that the trial did not make.
    pub fn foreign_objects(&self) -> Vec<Object> {
        match &self.backend {
            Backend::Existing(existing) => existing.foreign_objects(),
            _ => Vec::new(),
        }
    }

    /// Returns a connection with all rights, under the actor's own user name.
    pub fn api(&self, actor: Actor) -> &Api {
        &self.access.apis[&actor]
    }

    /// Returns the path of a kubeconfig with all rights, under the actor's own user name.
    pub fn kubeconfig(&self, actor: Actor) -> PathBuf {
        self.access.workspace.path().join(kubeconfig_name(actor))
    }

    /// Returns the path of the audit log. It holds JSON Lines at level Metadata: every completed write, and every
    /// request of a ServiceAccount, logged before its response ends.
    pub fn audit_log(&self) -> PathBuf {
        self.access.workspace.path().join(AUDIT_LOG)
    }

    /// Returns the actor behind a user name in the audit log.
    pub fn actor_of(&self, user: &str) -> Actor {
        if self.built_in.contains(user) { Actor::Kubernetes } else { actor_of(user) }
    }

    /// Returns a test for whether a UID is or was that of one of the trial's objects.
    pub(crate) fn own_uids(&self) -> impl Fn(&str) -> bool {
        let mut known = self.mirror().snapshot().all().map(|object| object.uid().into()).collect::<BTreeSet<String>>();
        known.extend(self.mirror().deleted());
        move |uid| known.contains(uid) && !self.built_in.contains(uid)
    }

    /// Returns each new state of an Event about the trial's objects since the last call, oldest first. Call it after a
    /// barrier. An Event that is still on its way then comes with the next call.
    pub fn take_events(&self) -> Vec<Object> {
        let mut events = match &self.backend {
            Backend::Existing(existing) => existing.take_events(),
            _ => self.mirror().take_events(),
        };
        let is_own = self.own_uids();
        events.retain(|event| is_own(text(&event["involvedObject"]["uid"])));
        events
    }

    /// Returns the present version of Kubernetes, such as `1.34.3`.
    pub fn version(&self) -> String {
        self.upgraded.lock().unwrap().get(API_SERVER).unwrap_or(&self.access.version).clone()
    }

    /// Returns the version that Helm is told, which on a copy is that of the user's cluster.
    pub fn reported_version(&self) -> String {
        let relay = self.backend.local().and_then(|local| local.relay.as_ref());
        relay.map_or_else(|| self.version(), |(_, reported)| reported.clone())
    }

    /// Returns the present version of each of the cluster's programs.
    pub fn programs(&self) -> BTreeMap<String, String> {
        self.access.programs.clone().into_iter().chain(self.upgraded.lock().unwrap().clone()).collect()
    }

    /// Lists what has been simulated so far, for the report.
    pub fn simulated(&self) -> Vec<Simulated> {
        self.simulation().simulated()
    }

    /// Fails with the cause if one of the cluster's programs or simulations has stopped, or the cluster cannot give the
    /// chart a fair trial.
    pub fn ensure_running(&self) -> Result<()> {
        match &self.backend {
            Backend::Local(local) => local.ensure_running()?,
            Backend::Kind(_) => {}
            Backend::Existing(existing) => existing.ensure_running()?,
        }
        self.pulls.ensure_none_lasts()?;
        self.workers.iter().try_for_each(Worker::ensure_running)
    }

    /// Makes every wait of the calling thread fail with the cause once a program of a local control plane has died.
    #[must_use]
    pub fn heed_failures(&self) -> Option<Heeding> {
        self.backend.local().map(|local| local.plane.alarm.heed())
    }

    /// Returns the range for Services with which the trial must start again, if this cluster's has refused an address.
    pub fn wanted_service_range(&self) -> Option<ServiceRange> {
        self.backend.local()?.wanted_service_range()
    }

    /// Fails if a webhook call of this step was refused by time alone. Call it when the step has failed and the cluster
    /// has settled, before [`Self::close_step`]: such a failure says nothing about the change.
    pub fn ensure_no_webhook_timed_out(&self) -> Result<()> {
        self.backend.local().map_or(Ok(()), |local| local.webhooks.ensure_no_call_timed_out())
    }

    /// Ends a step: saves the logs of real pods, which the next step may delete, and fails if an image never came.
    pub fn close_step(&self) -> Result<()> {
        self.save_logs();
        if let Some(local) = self.backend.local() {
            local.webhooks.forget_time_outs();
        }
        self.pulls.ensure_none()?;
        self.ensure_running()
    }

    /// Adds the logs of real pods, and the events, to the folder `logs`.
    pub fn save_logs(&self) {
        if self.fidelity() == Fidelity::RealPods {
            // Logs only illustrate a verdict, so a failure to save them is no error.
            let _ =
                pods::save_logs(self.api(Actor::Harness), self.workspace(), &self.mirror().snapshot(), self.own_uids());
        }
    }

    /// Waits until Kubernetes' controllers and the node have nothing left to do, and the admission settings are in force.
    /// Returns what did not come to rest, each with its last state.
    pub fn settle(&self) -> Result<Vec<(ObjectKey, String)>> {
        // A controller's write that a removed policy still refuses would count as refused for good.
        self.await_admission()?;
        let mut unsettled = self.settler.settle(self)?;
        unsettled.extend(self.await_admission()?);
        Ok(unsettled)
    }

    /// Waits until the admission settings are in force, and returns those of which that could not be shown. An existing
    /// cluster is passed over, because the proof needs cluster-wide admission settings of driftsim's own.
    fn await_admission(&self) -> Result<Vec<(ObjectKey, String)>> {
        if !self.simulation().is_private {
            return Ok(Vec::new());
        }
        self.mirror().barrier()?;
        self.admission.await_in_force(self.clock(), self.api(Actor::Harness), &self.mirror().snapshot())
    }

    /// Starts to watch for workloads that would make one of an engine's commands time out.
    pub fn watch_for_stall(&self, awaited: Awaited) -> StallWatch<'_> {
        StallWatch::new(self.simulation(), awaited, || self.foreign_objects())
    }

    /// Returns what is stuck now that the cluster has settled, and what has stalled an engine since the last call.
    pub fn take_stuck(&self) -> Result<Vec<Stuck>> {
        let simulation = self.simulation();
        let stalled = std::mem::take(&mut *simulation.stalled.lock().unwrap());
        let objects = &self.mirror().snapshot();
        let search = ObstacleSearch { simulation, objects, foreign_objects: &|| self.foreign_objects() };
        let all =
            search.failed_containers().into_iter().chain(search.unfinished(true)?.into_iter().flatten()).chain(stalled);
        let by_workload: BTreeMap<ObjectKey, Stuck> = all.map(|stuck| (stuck.workload.clone(), stuck)).collect();
        Ok(by_workload.into_values().collect())
    }

    /// Keeps the pods of matching workloads unready, present and future ones, or ends that.
    pub fn set_outage(&self, workload: &ObjectPattern, down: bool) {
        self.simulation().set_outage(workload, down);
    }

    /// Gives pods in this namespace the names of the scenario's companions.
    pub fn introduce_companions(&self, namespace: &str) -> Result<()> {
        match &self.backend {
            Backend::Kind(kind) => kind.introduce_companions(self.api(Actor::Harness), namespace),
            _ => Ok(()),
        }
    }

    /// Takes the trial's objects off an existing cluster. Returns a line on each that stays.
    pub fn clean_up(&self) -> Vec<String> {
        match &self.backend {
            Backend::Existing(existing) => existing.clean_up(),
            _ => Vec::new(),
        }
    }
}

impl SettleEnvironment for Cluster {
    fn ensure_running(&self) -> Result<()> {
        self.ensure_running()
    }

    fn unwritten(&self, objects: &Snapshot) -> Vec<(Object, &'static str)> {
        let actions = node::actions(self.simulation(), objects).into_iter().map(|action| (action.object, action.state));
        let uninjected = self.backend.local().into_iter().flat_map(|local| local.webhooks.awaiting_injection());
        actions.chain(uninjected.map(|object| (object, "has no usable caBundle"))).collect()
    }

    fn stuck_workloads(&self, objects: &Snapshot, workloads: &[&Object]) -> BTreeMap<ObjectKey, Wait> {
        let foreign_objects = &|| self.foreign_objects();
        ObstacleSearch { simulation: self.simulation(), objects, foreign_objects }.stuck_among(workloads)
    }

    fn foreign_objects(&self) -> Vec<Object> {
        self.foreign_objects()
    }

    fn reset_back_off(&self) -> Result<()> {
        self.backend.local().map_or(Ok(()), |local| local.plane.restart_manager())
    }
}

impl Backend {
    pub(crate) fn local(&self) -> Option<&LocalCluster> {
        match self {
            Self::Local(local) => Some(local),
            _ => None,
        }
    }
}

/// Returns the UIDs of a new cluster's objects, and the user names of its components' ServiceAccounts.
fn built_in_names(objects: &Snapshot) -> BTreeSet<String> {
    let accounts = objects.of_kind("", "ServiceAccount").filter(|account| account.name() != "default");
    let users = accounts
        .map(|account| format!("system:serviceaccount:{}:{}", account.namespace().unwrap_or_default(), account.name()));
    users.chain(objects.all().map(|object| object.uid().into())).collect()
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.workers.clear();
        self.mirror().stop();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::{api::Write, control_plane::MANAGER_KUBECONFIG, mirror::Notice};

    /// The test makes the aggregation controller's own request, at the moment at which that loses the race with an
    /// uninstall.
    #[test]
    #[ignore = "CI: starts a cluster"]
    fn the_controller_manager_fills_a_cluster_role_but_cannot_bring_a_deleted_one_back() {
        let cluster = Cluster::start(&Programs::from_env(false, Default::default()).unwrap(), None).unwrap();
        let manager = Api::connect(&cluster.workspace().path().join(MANAGER_KUBECONFIG)).unwrap();
        let mut role =
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "all"}});
        let key = cluster.api(Actor::Engine).create(&role, Write::by("helm")).unwrap().unwrap().key();
        role["rules"] = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]}]);
        let fill = || manager.apply(&role, true, Write::by("clusterrole-aggregation-controller")).unwrap();
        fill().unwrap();
        cluster.api(Actor::Engine).delete(&key).unwrap().unwrap();
        assert_eq!(fill().unwrap_err().code, 403);
    }

    #[test]
    #[ignore = "CI: starts a cluster"]
    fn events_are_handed_over_once_and_are_no_change_of_the_cluster() {
        let cluster = Cluster::start(&Programs::from_env(false, Default::default()).unwrap(), None).unwrap();
        let api = cluster.api(Actor::User);
        let mirror = cluster.mirror();
        let create = |mut object: serde_json::Value| {
            object["apiVersion"] = "v1".into();
            object["metadata"] = json!({"name": "one", "namespace": "default"});
            api.create(&object, Write::by("test")).unwrap().unwrap()
        };
        let subject = json!({"namespace": "default", "uid": create(json!({"kind": "ConfigMap"})).uid()});
        cluster.settle().unwrap();
        let event = create(json!({"kind": "Event", "involvedObject": subject}));
        let taken = mirror.wait_for(Duration::from_secs(60), || Ok(cluster.take_events().pop())).unwrap();
        assert_eq!(taken, Some(event.clone()));
        assert_eq!(cluster.take_events(), []);
        assert_eq!(mirror.get(&event.key()), None);
        assert!(
            !mirror.take_notices().iter().any(|notice| matches!(notice, Notice::Change(_, object) if *object == event))
        );
    }
}
