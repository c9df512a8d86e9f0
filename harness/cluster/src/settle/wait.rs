//! The loop that waits until nothing is pending, or nothing that is can still change.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey},
    pods::pod_of,
    recording::Fidelity,
};
use driftsim_host::{
    clock::{Clock, Wait},
    process::pause,
};
use k8s_openapi::api::batch::v1::Job;
use serde_json::json;

use super::{
    churn::Churn,
    deletions::Deletions,
    pending::{ControllerWrite, Pending, WaitsFor},
    pods, services, volumes,
    workloads::{self, end_of, scale_target},
};
use crate::{
    api::{Patch, Write},
    copied_state::CopiedState,
    mirror::{Snapshot, Typed},
    objects::{SpecAndStatus, deployments_stopping_old_pods, lineage, pods_of},
    pods::{NotReady, last_warning},
    simulation::{Simulation, seconds_ago},
};

/// What settling needs from a cluster beside its objects.
pub trait SettleEnvironment {
    fn ensure_running(&self) -> Result<()>;
    /// Returns the objects that driftsim itself has yet to write to, each with its state until then.
    fn unwritten(&self, objects: &Snapshot) -> Vec<(Object, &'static str)>;
    /// Returns those of `workloads` with a pod that no wait will help, each with the time that the others get.
    fn stuck_workloads(&self, objects: &Snapshot, workloads: &[&Object]) -> BTreeMap<ObjectKey, Wait>;
    /// Returns the objects that exist outside the mirror, and may own something in it.
    fn foreign_objects(&self) -> Vec<Object>;
    /// Ends the back-off of Kubernetes' controllers, where that can be done.
    fn reset_back_off(&self) -> Result<()>;
}

/// Returns the workloads, Jobs and bare pods that are not done, unless the scenario means them to stay so.
pub fn unfinished(simulation: &Simulation, objects: &Snapshot) -> Vec<Pending> {
    let mut all = workloads::pending(simulation, objects);
    all.extend(pods::pending(simulation, objects));
    let is_neighbours = |pending: &Pending| {
        was_restless(simulation, pending) && simulation.needs().declared(&pending.object.key()).is_none()
    };
    all.retain(|pending| {
        pod_of(&pending.object).is_some()
            && !is_neighbours(pending)
            && !matches!(
                pending.wait,
                WaitsFor::Intended | WaitsFor::Silently(_) | WaitsFor::Write(ControllerWrite::Delete)
            )
    });
    all
}

/// Whether the cluster is a copy in which the object was in this very state before any step.
fn was_restless(simulation: &Simulation, pending: &Pending) -> bool {
    simulation.copied.get().is_some_and(|copied| copied.was_restless(&pending.object, &pending.state))
}

/// Waits for one cluster to come to rest, as often as a trial asks.
pub struct Settler {
    simulation: Arc<Simulation>,
    /// The UIDs and states that an earlier wait gave up on. Every step settles several times, and should not pay for them each time.
    timed_out: Mutex<BTreeSet<(String, String)>>,
}

impl Settler {
    pub fn new(simulation: Arc<Simulation>) -> Self {
        Self { simulation, timed_out: Mutex::default() }
    }

    /// Waits until nothing is pending, or nothing that is can still be expected to change. Returns what is still
    /// pending, with its last state.
    pub fn settle(&self, environment: &dyn SettleEnvironment) -> Result<Vec<(ObjectKey, String)>> {
        let mirror = &self.simulation.mirror;
        let has_real_pods = self.simulation.fidelity == Fidelity::RealPods;
        let deadline = self.simulation.clock.start(if has_real_pods { Wait::SettleWithRealPods } else { Wait::Settle });
        let mut poller = Poller::new(self, environment);
        mirror.barrier()?;
        let mut confirmed = false;
        loop {
            environment.ensure_running()?;
            let generation = mirror.generation();
            let (busy, left) = poller.poll(&mirror.snapshot(), confirmed)?;
            if !busy && confirmed || deadline.has_expired() {
                if let Some(copied) = self.simulation.copied.get() {
                    let state = |pending: &Pending| CopiedState::restless_state(&pending.object, &pending.state);
                    copied.restless.get_or_init(|| poller.pending(&mirror.snapshot()).iter().map(state).collect());
                }
                return Ok(left.into_iter().map(|(key, pending)| (key, self.explain(pending))).collect());
            }
            // Kinds reach the mirror separately, so rest counts only when it is seen before and after a barrier.
            confirmed = !busy;
            if busy {
                pause(Duration::from_millis(20))?;
                mirror.wait_for_change(generation, Duration::from_millis(100));
            } else {
                mirror.barrier()?;
            }
        }
    }

    /// Returns an object's state with what only an Event tells, such as a volume that cannot be mounted or a probe that
    /// fails.
    fn explain(&self, Pending { object, state, wait }: Pending) -> String {
        if !matches!(wait, WaitsFor::Node(_) | WaitsFor::Stuck(_)) {
            return state;
        }
        let pods = pods_of(&self.simulation.mirror.snapshot(), &object);
        let subject = pods.iter().find(|pod| NotReady::of(pod).is_some()).map_or(&object, |pod| &pod.object);
        match last_warning(&self.simulation.api, subject).filter(|warning| !state.contains(warning)) {
            Some(warning) => format!("{state}; its last warning: {warning}"),
            None => state,
        }
    }

    /// Whether an object still gets time. One that has used up `limit` in this state before gets only a moment.
    fn is_within(&self, limit: Duration, pending: &Pending, waited: Duration) -> bool {
        let mut timed_out = self.timed_out.lock().unwrap();
        let id = pending.id();
        if waited >= limit {
            timed_out.insert(id.clone());
        }
        waited < self.simulation.clock.duration(Wait::ControllersTurn) || !timed_out.contains(&id)
    }
}

/// What one wait remembers from poll to poll.
struct Poller<'a> {
    settler: &'a Settler,
    environment: &'a dyn SettleEnvironment,
    /// What is known of each pending object, by its [id](Pending::id).
    seen: BTreeMap<(String, String), PendingSince>,
    churn: Churn,
    /// The Jobs whose time to live was cut short.
    aged: BTreeSet<String>,
    has_reset_back_off: bool,
}

/// How long an object has been in one state.
struct PendingSince {
    since: Instant,
    /// When the write that the object waits for was last tried as a dry run.
    probed: Instant,
    /// The API server's refusal of that dry run.
    refusal: Option<String>,
}

impl<'a> Poller<'a> {
    fn new(settler: &'a Settler, environment: &'a dyn SettleEnvironment) -> Self {
        Self {
            settler,
            environment,
            seen: BTreeMap::new(),
            churn: Churn::default(),
            aged: BTreeSet::new(),
            has_reset_back_off: false,
        }
    }

    fn clock(&self) -> &'a Clock {
        &self.settler.simulation.clock
    }

    /// Looks at the cluster once. Returns whether to go on waiting, and what to report otherwise. The last poll takes
    /// no earlier refusal for granted.
    fn poll(&mut self, objects: &Snapshot, is_last: bool) -> Result<(bool, BTreeMap<ObjectKey, Pending>)> {
        let restless = self.churn.restless(objects.all());
        let rewritten = |object| Pending::new(object, "keeps being rewritten", WaitsFor::Never);
        let mut left: BTreeMap<_, _> = restless.iter().map(|(key, object)| (key.clone(), rewritten(object))).collect();
        let mut busy = false;
        let mut earlier = std::mem::take(&mut self.seen);
        let stopping_old_pods = LazyCell::new(|| deployments_stopping_old_pods(objects));
        for pending in self.pending(objects) {
            let object = &pending.object;
            if lineage(objects, object).iter().chain([&scale_target(object)]).any(|key| restless.contains_key(key)) {
                continue;
            }
            objects.typed(object).map_or(Ok(()), |job| self.age_job(&job))?;
            let id = pending.id();
            let now = self.clock().now();
            let mut seen = earlier.remove(&id).unwrap_or(PendingSince { since: now, probed: now, refusal: None });
            busy |= self.is_worth_waiting(&pending, &mut seen, is_last)?;
            // A rollout that cannot finish still stops the old pods that its strategy lets it spare.
            busy |= matches!(pending.wait, WaitsFor::Stuck(_) | WaitsFor::Intended)
                && self.clock().since(seen.since) < self.clock().duration(Wait::OldPodsStopping)
                && stopping_old_pods.contains(&object.key());
            if !matches!(pending.wait, WaitsFor::Intended | WaitsFor::Silently(_)) {
                let state = seen.refusal.clone().unwrap_or(pending.state);
                left.entry(object.key()).or_insert(Pending::new(object, state, pending.wait));
            }
            self.seen.insert(id, seen);
        }
        Ok((busy, left))
    }

    /// Returns every object that is not at rest.
    fn pending(&self, objects: &Snapshot) -> Vec<Pending> {
        let simulation = &*self.settler.simulation;
        let unwritten = self.environment.unwritten(objects);
        let own = unwritten.iter().map(|(object, state)| match simulation.recent_writes.refusal(object) {
            Some(refusal) => Pending::new(object, format!("{state}: {refusal}"), WaitsFor::UncertainController),
            None => Pending::new(object, *state, WaitsFor::Controller),
        });
        let foreign = self.environment.foreign_objects();
        let others = (workloads::pending(simulation, objects).into_iter())
            .chain(volumes::pending(simulation, objects))
            .chain(objects.all().filter_map(|object| services::pending(objects, object)))
            .chain(Deletions::new(objects, simulation.mirror.deleted()).with_foreign_owners(&foreign).pending())
            .chain(pods::pending(simulation, objects));
        // Our own write comes first, and its refusal says more than the state that it leaves.
        let uids: BTreeSet<&str> = unwritten.iter().map(|(object, _)| object.uid()).collect();
        let mut all: Vec<Pending> = own.chain(others.filter(|pending| !uids.contains(pending.object.uid()))).collect();
        all.retain(|pending| !was_restless(simulation, pending));
        let on_nodes = all.iter().filter(|pending| matches!(pending.wait, WaitsFor::Node(_)));
        let stuck = self.environment.stuck_workloads(objects, &Vec::from_iter(on_nodes.map(|pending| &pending.object)));
        for pending in &mut all {
            pending.wait = stuck.get(&pending.object.key()).map_or(pending.wait, |wait| WaitsFor::Stuck(*wait));
        }
        all
    }

    /// Whether the object can still be expected to leave its state.
    fn is_worth_waiting(&mut self, pending: &Pending, seen: &mut PendingSince, is_last: bool) -> Result<bool> {
        let clock = self.clock();
        let waited = clock.since(seen.since);
        let is_within = |wait| waited < clock.duration(wait);
        let write = match pending.wait {
            WaitsFor::Controller => return Ok(is_within(Wait::Controller)),
            WaitsFor::UncertainController => {
                return Ok(self.settler.is_within(clock.duration(Wait::UncertainController), pending, waited));
            }
            WaitsFor::Node(limit) | WaitsFor::Silently(limit) => {
                return Ok(self.settler.is_within(limit, pending, waited));
            }
            WaitsFor::Stuck(wait) => return Ok(self.settler.is_within(clock.duration(wait), pending, waited)),
            WaitsFor::Intended => return Ok(is_within(Wait::ControllersTurn)),
            WaitsFor::Never => return Ok(false),
            WaitsFor::Write(write) => write,
        };
        if clock.since(seen.probed) > clock.duration(Wait::BeforeDryRun) || is_last && seen.refusal.is_some() {
            seen.refusal = write.refusal(&self.settler.simulation.api, &pending.object)?;
            seen.probed = clock.now();
        }
        if seen.refusal.is_some() {
            return Ok(false);
        }
        let was_refused = write == ControllerWrite::CreatePod && pending.object.condition("ReplicaFailure").is_some();
        if !self.has_reset_back_off && !is_within(if was_refused { Wait::BackOffAfterRefusal } else { Wait::BackOff }) {
            self.has_reset_back_off = true;
            self.environment.reset_back_off()?;
        }
        Ok(is_within(Wait::Controller))
    }

    /// Moves a finished Job's end into the past, so that the real controller finds its time to live over.
    fn age_job(&mut self, job: &Typed<Job>) -> Result<()> {
        let object = &job.object;
        let life = job.spec().ttl_seconds_after_finished.filter(|life| *life > 0);
        let Some((life, end)) = life.zip(end_of(job)).filter(|_| !object.is_terminating()) else { return Ok(()) };
        if self.aged.insert(object.uid().into()) {
            let simulation = &self.settler.simulation;
            let time = seconds_ago(i64::from(life) + 1);
            let patch = json!([
                {"op": "test", "path": "/metadata/uid", "value": object.uid()},
                {"op": "replace", "path": format!("/status/conditions/{end}/lastTransitionTime"), "value": time},
            ]);
            if simulation.api.patch_as(object, Patch::Json(&patch), Write::by("driftsim-clock").to("status"))?.is_ok() {
                simulation.disclose("Job TTL", "a finished Job's ttlSecondsAfterFinished passes before its step ends");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{OfflineSimulation, SCALES, changed, deployment, object, pod_of, ready};

    /// A cluster in which driftsim has nothing to write, and every workload that waits for a node is stuck.
    struct IdleEnvironment;

    impl SettleEnvironment for IdleEnvironment {
        fn ensure_running(&self) -> Result<()> {
            Ok(())
        }

        fn unwritten(&self, _: &Snapshot) -> Vec<(Object, &'static str)> {
            Vec::new()
        }

        fn stuck_workloads(&self, _: &Snapshot, workloads: &[&Object]) -> BTreeMap<ObjectKey, Wait> {
            workloads.iter().map(|workload| (workload.key(), Wait::ControllersTurn)).collect()
        }

        fn foreign_objects(&self) -> Vec<Object> {
            Vec::new()
        }

        fn reset_back_off(&self) -> Result<()> {
            Ok(())
        }
    }

    /// Polls until nothing is worth waiting for. Returns the time that took, and the states that are then reported.
    fn settle(test: &OfflineSimulation, settler: &Settler) -> (Duration, Vec<String>) {
        let mut poller = Poller::new(settler, &IdleEnvironment);
        let mut states = Vec::new();
        let waited = test.time_until(|| {
            let (is_busy, left) = poller.poll(&test.0.mirror.snapshot(), false).unwrap();
            states = left.into_values().map(|pending| pending.state).collect();
            !is_busy
        });
        (waited.unwrap(), states)
    }

    #[test]
    fn a_wait_that_ends_by_time_reports_the_last_state_and_an_uncertain_one_is_paid_only_once() {
        let quota = object("v1", "ResourceQuota", "limits", json!({"spec": {"hard": {"pods": "1"}}}));
        let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "pools.example.com", json!({}));
        for scale in SCALES {
            for (object, state, waits) in [
                (&quota, "has not been counted yet", [Wait::UncertainController, Wait::ControllersTurn]),
                (&crd, "is not established", [Wait::Controller, Wait::Controller]),
            ] {
                let test = OfflineSimulation::new(scale);
                let settler = Settler::new(test.0.clone());
                test.put(&[object]);
                for wait in waits {
                    let (waited, states) = settle(&test, &settler);
                    assert_eq!(states, [state]);
                    assert!(waited.abs_diff(test.0.clock.duration(wait)).as_millis() <= 50, "{wait:?} at {scale}");
                }
            }
        }
    }

    #[test]
    fn a_stuck_rollout_is_not_at_rest_while_it_can_still_stop_an_old_pod() {
        for (unavailable, wait) in [(0, Wait::ControllersTurn), (1, Wait::OldPodsStopping)] {
            let test = OfflineSimulation::new(1.0);
            let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": unavailable}});
            let web =
                changed(&deployment("web"), json!({"spec": {"strategy": strategy}, "status": {"readyReplicas": 1}}));
            let pod = |hash| changed(&pod_of(&web, hash), json!({"metadata": {"labels": {"pod-template-hash": hash}}}));
            let reported = json!({"status": {"containerStatuses": [{"name": "main"}]}});
            test.put(&[&web, &ready(&pod("old")), &changed(&pod("new"), reported)]);
            assert_eq!(settle(&test, &Settler::new(test.0.clone())).0, test.0.clock.duration(wait));
        }
    }
}
