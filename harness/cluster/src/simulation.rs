use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern},
    recording::{Fidelity, Need, Provider, Simulated, StandIn, Stuck},
};
use driftsim_host::clock::{Clock, Timer, Wait};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use crate::{
    api::{Api, Reply},
    authority::Authority,
    mirror::{Mirror, Snapshot},
    needs::{ExpectedObjects, Needs},
    objects::{lineage, pods_by_workload},
};

const RETRY: Duration = Duration::from_secs(1);

/// What the simulated parts of a cluster share.
pub struct Simulation {
    pub clock: Clock,
    pub fidelity: Fidelity,
    /// Whether the cluster is the trial's own, so that driftsim may stand in for its load balancer, namespaces and CRDs.
    pub is_private: bool,
    /// Writes as Kubernetes itself.
    pub api: Api,
    pub mirror: Mirror,
    pub authority: Authority,
    pub expectations: Expectations,
    /// What has stalled an engine in this step.
    pub stalled: Mutex<Vec<Stuck>>,
    needs: Mutex<Needs>,
    /// The pods of the workloads that the current delivery drops.
    pruned: Mutex<Vec<ObjectKey>>,
    /// The timer of each wait that has been asked about, by the wait and its subject.
    waits: Mutex<BTreeMap<(Wait, String), Timer>>,
    outages: Mutex<Vec<ObjectPattern>>,
    simulated: Mutex<BTreeMap<String, String>>,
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
            expectations: Expectations::default(),
            stalled: Mutex::default(),
            needs: Mutex::default(),
            pruned: Mutex::default(),
            waits: Mutex::default(),
            outages: Mutex::default(),
            simulated: Mutex::default(),
        })
    }

    pub fn needs(&self) -> MutexGuard<'_, Needs> {
        self.needs.lock().unwrap()
    }

    pub fn expect(&self, expected: ExpectedObjects, objects: &Snapshot) {
        let kept: BTreeSet<ObjectKey> = expected.declared().iter().map(|declared| declared.object.key()).collect();
        let mut needs = self.needs();
        let is_change = expected.is_change;
        needs.expect(expected);
        let mut pods = pods_by_workload(objects);
        let dropped = needs.own_keys().filter(|key| is_change && key.group == "apps" && !kept.contains(key));
        *self.pruned.lock().unwrap() =
            dropped.filter_map(|key| pods.remove(key)).flatten().map(|pod| pod.object.key()).collect();
    }

    /// Whether a workload that the current delivery drops still has a ready pod.
    pub fn is_pruning(&self, objects: &Snapshot) -> bool {
        self.pruned.lock().unwrap().iter().any(|key| objects.get(key).is_some_and(Object::is_ready_pod))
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

    pub fn set_outage(&self, workload: &ObjectPattern, down: bool) {
        let mut outages = self.outages.lock().unwrap();
        outages.retain(|other| other != workload);
        outages.extend(down.then(|| workload.clone()));
        self.mirror.wake();
    }

    /// Whether an outage covers this pod or workload.
    pub fn is_down(&self, objects: &Snapshot, object: &Object) -> bool {
        let outages = self.outages.lock().unwrap();
        !outages.is_empty()
            && lineage(objects, object).iter().any(|key| outages.iter().any(|outage| outage.matches(key)))
    }

    /// What a pod's annotation asks of the simulated kubelet: `unready` or `fail`.
    pub fn mark_of<'a>(&self, pod: &'a Object) -> Option<&'a str> {
        let mark = pod.annotation("driftsim/pod").filter(|mark| ["unready", "fail"].contains(mark));
        mark.filter(|_| self.fidelity == Fidelity::SimulatedPods)
    }

    /// Whether the scenario keeps this pod from turning ready, by an outage or an annotation.
    pub fn keeps_unready(&self, objects: &Snapshot, pod: &Object) -> bool {
        self.mark_of(pod).is_some() || self.is_down(objects, pod)
    }

    /// Notes for the report that something was simulated.
    pub fn disclose(&self, name: &str, detail: &str) {
        self.simulated.lock().unwrap().insert(name.into(), detail.into());
    }

    pub fn simulated(&self) -> Vec<Simulated> {
        self.simulated.lock().unwrap().iter().map(|(name, detail)| Simulated::new(name, detail)).collect()
    }
}

/// The last write made on account of each object. The mirror trails the
/// server, so without this a write would be made again before it shows.
#[derive(Default)]
pub struct Expectations(Mutex<BTreeMap<String, Expectation>>);

struct Expectation {
    at: Instant,
    /// The object's resource version from which on the write shows.
    shows_at: u64,
    refusal: Option<String>,
}

impl Expectations {
    pub fn is_due(&self, object: &Object) -> bool {
        self.0.lock().unwrap().get(object.uid()).is_none_or(|last| {
            last.at.elapsed() > RETRY || last.refusal.is_none() && object.resource_version() >= last.shows_at
        })
    }

    /// `reply` holds the object's new state, if the write was to the object itself.
    pub fn note(&self, object: &Object, reply: Reply<Option<Object>>) {
        let written = reply.as_ref().ok().and_then(Option::as_ref).map_or(0, Object::resource_version);
        // Not found and conflict mean only that the object has moved on.
        let refusal = reply.err().filter(|refusal| ![404, 409].contains(&refusal.code)).map(|refusal| refusal.message);
        let last = Expectation { at: Instant::now(), shows_at: written.max(object.resource_version() + 1), refusal };
        self.0.lock().unwrap().insert(object.uid().into(), last);
    }

    pub fn refusal(&self, object: &Object) -> Option<String> {
        self.0.lock().unwrap().get(object.uid())?.refusal.clone()
    }
}

pub fn seconds_ago(seconds: i64) -> Time {
    Time(Timestamp::from_second((Timestamp::now().as_second() - seconds).max(0)).unwrap_or_default())
}
