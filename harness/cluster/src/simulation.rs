//! The state that the simulated nodes, the webhooks and settling share.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::{Duration, Instant},
};

use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern},
    recording::{
        Fidelity, Need, Provider, Simulated, StandIn, Stuck,
        probe::{ImageAnswer, UnrunWorkload},
    },
};
use driftsim_host::clock::{Clock, Timer, Wait};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use crate::{
    api::{Api, Reply},
    authority::Authority,
    copied_state::CopiedState,
    mirror::{Mirror, Snapshot, Typed},
    needs::{ExpectedObjects, Needs},
    objects::{PodExt, lineage, pods_by_workload, workload_of},
    pods::{ContainerWatch, last_probe_answer, read_log},
};

/// The time after which a write that was refused, or that the mirror does not show, is made again.
const RETRY: Duration = Duration::from_secs(1);

/// What registries have said, by the image's name. An image that is not listed is taken to be sound.
pub type KnownImages = Arc<BTreeMap<String, ImageAnswer>>;

/// The workloads that a trial has given up running.
#[derive(Default)]
pub struct UnrunWorkloads {
    pub all: BTreeSet<ObjectKey>,
    /// Those that the recorder has yet to take.
    pub unrecorded: Vec<UnrunWorkload>,
}

/// What the simulated parts of a cluster share.
pub struct Simulation {
    pub clock: Clock,
    pub fidelity: Fidelity,
    /// Whether the cluster is the trial's own, so that driftsim may stand in for its load balancer, namespaces and CRDs.
    pub is_private: bool,
    /// The connection that writes as Kubernetes itself.
    pub api: Api,
    pub mirror: Mirror,
    pub authority: Authority,
    pub recent_writes: RecentWrites,
    /// The stuck workloads that have stalled an engine in this step.
    pub stalled: Mutex<Vec<Stuck>>,
    pub images: Mutex<KnownImages>,
    pub containers: ContainerWatch,
    /// The workloads that cannot run on kind, and whose pods are therefore simulated.
    pub unrun: Mutex<UnrunWorkloads>,
    /// The copy that the cluster started from.
    pub copied: OnceLock<CopiedState>,
    needs: Mutex<Needs>,
    /// The pods of each workload that the current delivery drops.
    dropped: Mutex<BTreeMap<ObjectKey, Vec<ObjectKey>>>,
    /// The Service of each webhook call that is waiting for a pod.
    pub called_services: Mutex<Vec<Object>>,
    /// The timer of each wait that has been asked about, by the wait and its subject.
    waits: Mutex<BTreeMap<(Wait, String), Timer>>,
    /// The workloads whose pods the scenario keeps unready.
    outages: Mutex<Vec<ObjectPattern>>,
    /// The report's line on each thing that was simulated, by its name.
    simulated: Mutex<BTreeMap<String, String>>,
}

/// What the ready pods of dropped workloads wait for. Of several workloads, the last variant that applies counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pruning {
    /// No dropped workload has a ready pod.
    Done,
    /// The workload is still there. The engine may be about to delete it, or wait for the new pods first, or keep it.
    AwaitsEngine,
    /// The engine has deleted the workload, so its pods are sure to go.
    AwaitsGarbageCollector,
}

impl Simulation {
    pub fn new(
        clock: Clock,
        fidelity: Fidelity,
        is_private: bool,
        api: Api,
        mirror: Mirror,
        authority: Authority,
    ) -> Arc<Self> {
        Arc::new(Self {
            clock,
            fidelity,
            is_private,
            api,
            mirror,
            authority,
            recent_writes: RecentWrites::default(),
            stalled: Mutex::default(),
            images: Mutex::default(),
            containers: ContainerWatch::default(),
            unrun: Mutex::default(),
            copied: OnceLock::new(),
            needs: Mutex::default(),
            dropped: Mutex::default(),
            called_services: Mutex::default(),
            waits: Mutex::default(),
            outages: Mutex::default(),
            simulated: Mutex::default(),
        })
    }

    /// Takes the cluster for a copy of the user's, where nothing is stood in for that the copy would hold.
    pub fn start_from(&self, copied: CopiedState) {
        self.needs().know(copied.origin.clone(), &copied.met_needs);
        self.copied.get_or_init(|| copied);
    }

    /// Whether pods really run, on a cluster that is the trial's own.
    pub fn is_kind(&self) -> bool {
        self.fidelity == Fidelity::RealPods && self.is_private
    }

    /// Whether the current delivery brings a version that is known to run, on a cluster that may lack what it needs.
    pub fn excuses_failures(&self) -> bool {
        self.is_kind() && self.needs().current().is_some_and(|delivery| delivery.is_baseline)
    }

    /// Keeps the log and the probe's answer of each container of the pod that runs and is not done or ready.
    pub fn note_unready(&self, objects: &Snapshot, pod: &Typed<Pod>) {
        let running = pod
            .container_statuses()
            .filter(|status| status.state.as_ref().is_some_and(|state| state.running.is_some()));
        for status in running.filter(|status| !status.ready || pod.runs_to_completion()) {
            let answer = last_probe_answer(&self.api, &pod.object).unwrap_or_default();
            let log = read_log(&self.api, &pod.object, &status.name, false).unwrap_or_default();
            self.containers.note_unready(workload_of(objects, &pod.object), &status.name, answer, log);
        }
    }

    /// Whether the cluster is a copy that would hold this object if the user's cluster did.
    pub fn covers(&self, key: &ObjectKey) -> bool {
        self.copied.get().is_some_and(|copied| copied.origin.covers(key))
    }

    /// Whether the cluster is a copy with all the nodes that the user's pods can get.
    pub fn has_all_nodes(&self) -> bool {
        self.copied.get().is_some_and(|copied| copied.origin.has_all_nodes())
    }

    /// Locks the record of what has been declared and stood in for.
    pub fn needs(&self) -> MutexGuard<'_, Needs> {
        self.needs.lock().unwrap()
    }

    /// Notes what is about to be delivered, and the pods of the workloads that it drops.
    pub fn expect(&self, delivery: ExpectedObjects, objects: &Snapshot) {
        let kept: BTreeSet<ObjectKey> = delivery.declared().iter().map(|declared| declared.object.key()).collect();
        let is_change = delivery.is_change;
        let mut needs = self.needs();
        needs.expect(delivery);
        let all_pods = pods_by_workload(objects);
        let with_pods = |workload: &ObjectKey| {
            let pods = all_pods.get(workload)?.iter().map(|pod| pod.object.key());
            Some((workload.clone(), pods.collect()))
        };
        let dropped = needs.own_keys().filter(|key| is_change && key.group == "apps" && !kept.contains(key));
        *self.dropped.lock().unwrap() = dropped.filter_map(with_pods).collect();
        self.waits.lock().unwrap().retain(|(wait, _), _| *wait != Wait::EngineBeforePrune);
    }

    /// Tells how far the removal has come of the workloads that the current delivery drops.
    pub fn pruning(&self, objects: &Snapshot) -> Pruning {
        let dropped = self.dropped.lock().unwrap();
        let of_one = |(workload, pods): (&ObjectKey, &Vec<ObjectKey>)| {
            // A pod that was orphaned stays. One whose ReplicaSet has gone ahead of it is about to follow.
            let goes_with_workload = |pod: &Object| {
                let owners = lineage(objects, pod);
                owners.contains(workload) || owners.last().is_some_and(|top| objects.get(top).is_none())
            };
            let mut pods = pods.iter().filter_map(|key| objects.get(key));
            if !pods.any(|pod| pod.is_ready_pod() && goes_with_workload(pod)) {
                Pruning::Done
            } else if objects.get(workload).is_some_and(|workload| !workload.is_terminating()) {
                Pruning::AwaitsEngine
            } else {
                Pruning::AwaitsGarbageCollector
            }
        };
        dropped.iter().map(of_one).max().unwrap_or(Pruning::Done)
    }

    /// Returns a number that changes when one of the current delivery's objects is created, deleted or given a new spec.
    pub fn engine_progress(&self, objects: &Snapshot) -> u64 {
        let mut hasher = DefaultHasher::new();
        for declared in self.needs().current().into_iter().flat_map(ExpectedObjects::declared) {
            let live = objects.get(&declared.object.key());
            live.map(|live| (live.uid(), live["metadata"]["generation"].as_u64())).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Takes a need as met, and notes that for the report.
    pub fn stand_in(&self, stand_in: &StandIn) {
        let StandIn { object, need, evidence } = stand_in;
        if self.needs().stand_in(stand_in) {
            let name = match need {
                Need::Object(key) => format!("{} {}", key.kind, key.name),
                _ => need.to_string(),
            };
            let ground = match evidence.provider() {
                Provider::Creator(creator) => format!("{creator} may make it"),
                _ => "your cluster is taken to have it".into(),
            };
            self.disclose(&name, &format!("stood in for, because {object} needs it and {ground}"));
        }
        self.mirror.wake();
    }

    /// Whether `wait` has passed since it was first asked about for this subject.
    pub fn has_waited(&self, wait: Wait, subject: &str) -> bool {
        let mut waits = self.waits.lock().unwrap();
        waits.entry((wait, subject.into())).or_insert_with(|| self.clock.start(wait)).has_expired()
    }

    /// Starts or ends an outage of the matching workloads.
    pub fn set_outage(&self, workload: &ObjectPattern, down: bool) {
        let mut outages = self.outages.lock().unwrap();
        outages.retain(|other| other != workload);
        if down {
            outages.push(workload.clone());
        }
        self.mirror.wake();
    }

    /// Whether an outage covers this pod or workload.
    pub fn is_down(&self, objects: &Snapshot, object: &Object) -> bool {
        let outages = self.outages.lock().unwrap();
        !outages.is_empty()
            && lineage(objects, object).iter().any(|key| outages.iter().any(|outage| outage.matches(key)))
    }

    /// Returns what a pod's annotation `driftsim/pod` asks of the simulated kubelet: `unready` or `fail`.
    pub fn scripted_state_of<'a>(&self, pod: &'a Object) -> Option<&'a str> {
        let mark = pod.annotation("driftsim/pod").filter(|mark| ["unready", "fail"].contains(mark));
        mark.filter(|_| self.fidelity == Fidelity::SimulatedPods)
    }

    /// Whether the scenario keeps this pod from turning ready, by an outage or an annotation.
    pub fn keeps_unready(&self, objects: &Snapshot, pod: &Object) -> bool {
        self.scripted_state_of(pod).is_some() || self.is_down(objects, pod)
    }

    /// Notes for the report that something was simulated.
    pub fn disclose(&self, name: &str, detail: &str) {
        self.simulated.lock().unwrap().insert(name.into(), detail.into());
    }

    /// Lists what has been [disclosed](Self::disclose) so far.
    pub fn simulated(&self) -> Vec<Simulated> {
        self.simulated.lock().unwrap().iter().map(|(name, detail)| Simulated::new(name, detail)).collect()
    }
}

/// The last write made on account of each object. The mirror trails the
/// server, so without this a write would be made again before it shows.
#[derive(Default)]
pub struct RecentWrites(Mutex<BTreeMap<String, RecentWrite>>);

/// The last write made on account of one object.
struct RecentWrite {
    at: Instant,
    /// The object's resource version from which on the write shows.
    shows_at: u64,
    /// The API server's reason, if it refused the write.
    refusal: Option<String>,
}

impl RecentWrites {
    /// Whether the next write for this object may be made: the last one shows in the mirror, or is old enough to retry.
    pub fn is_due(&self, object: &Object) -> bool {
        self.0.lock().unwrap().get(object.uid()).is_none_or(|last| {
            last.at.elapsed() > RETRY || last.refusal.is_none() && object.resource_version() >= last.shows_at
        })
    }

    /// Remembers a write made on account of `object`. `reply` holds the object's new state, if the write was to the
    /// object itself.
    pub fn note(&self, object: &Object, reply: Reply<Option<Object>>) {
        let written = reply.as_ref().ok().and_then(Option::as_ref).map_or(0, Object::resource_version);
        // Not found and conflict mean only that the object has moved on.
        let refusal = reply.err().filter(|refusal| ![404, 409].contains(&refusal.code)).map(|refusal| refusal.message);
        let last = RecentWrite { at: Instant::now(), shows_at: written.max(object.resource_version() + 1), refusal };
        self.0.lock().unwrap().insert(object.uid().into(), last);
    }

    /// Returns the API server's reason for refusing the last write for this object, if it did.
    pub fn refusal(&self, object: &Object) -> Option<String> {
        self.0.lock().unwrap().get(object.uid())?.refusal.clone()
    }
}

/// Returns a timestamp this many seconds in the past.
pub fn seconds_ago(seconds: i64) -> Time {
    Time(Timestamp::from_second((Timestamp::now().as_second() - seconds).max(0)).unwrap_or_default())
}
