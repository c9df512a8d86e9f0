//! Follows the real containers, keeps what each said when it failed, and tells when no further wait will help.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use driftsim_core::{
    object::ObjectKey,
    pods::{key_lines, tells_of_failed_connection},
    recording::probe::ContainerFailure,
};
use driftsim_host::clock::{Clock, Wait};
use k8s_openapi::{
    api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::not_ready::waiting;
use crate::{
    mirror::{Snapshot, Typed},
    objects::{PodExt, SpecAndStatus, is, workload_of},
};

/// Reads what a container has logged, in its present run or, with `true`, in the one before.
pub type LogReader<'a> = &'a dyn Fn(&Typed<Pod>, &str, bool) -> String;

/// What has been seen of the real containers.
#[derive(Default)]
pub struct ContainerWatch(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    /// Each container, by its pod's UID and its name.
    containers: BTreeMap<(String, String), Runs>,
    /// How long the first pod of each workload took from its start until it was ready.
    start_times: BTreeMap<ObjectKey, Duration>,
    /// The last failure of each workload's container in this step.
    unrecorded: BTreeMap<(ObjectKey, String), ContainerFailure>,
}

/// The runs of one container of one pod.
#[derive(Default)]
struct Runs {
    exits: Vec<Exit>,
    /// The number of restarts before the present run, and when that run was first seen.
    present: Option<(i32, Instant)>,
    has_been_ready: bool,
}

/// One run that ended although it should not have.
struct Exit {
    /// The runtime's id of the run.
    id: Option<String>,
    /// When the run began and ended, in the node's seconds.
    span: [i64; 2],
    failure: ContainerFailure,
}

impl Exit {
    /// The code and the reason, without the numbers that differ from run to run.
    fn gist(&self) -> (Option<i32>, String) {
        (self.failure.code, key_lines(&self.failure.log).concat().replace(|letter: char| !letter.is_alphabetic(), ""))
    }
}

impl ContainerWatch {
    /// Notes each new start and exit. The log is read at once, because an engine may delete a hook's pod.
    pub fn observe(&self, clock: &Clock, objects: &Snapshot, read_log: LogReader) {
        let mut seen = self.0.lock().unwrap();
        for pod in real_pods(objects) {
            let workload = workload_of(objects, &pod.object);
            for (container, status) in containers_of(&pod) {
                let Seen { containers, unrecorded, start_times } = &mut *seen;
                let runs = containers.entry((pod.object.uid().into(), status.name.clone())).or_default();
                let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());
                if is_running && runs.present.is_none_or(|(restarts, _)| restarts != status.restart_count) {
                    runs.present = Some((status.restart_count, clock.now()));
                    runs.has_been_ready = false;
                }
                if let Some((_, since)) = runs.present.filter(|_| is_running && pod.object.is_ready_pod()) {
                    start_times.entry(workload.clone()).or_insert(clock.since(since));
                }
                runs.has_been_ready |= is_running && status.ready;
                for (state, is_past) in [(&status.last_state, true), (&status.state, false)] {
                    let Some(end) = state.as_ref().and_then(|state| state.terminated.as_ref()) else { continue };
                    let is_fault = end.exit_code != 0 || !is_meant_to_end(&pod, container);
                    if is_fault && runs.exits.iter().all(|known| known.id != end.container_id) {
                        let failure = failure_of(&workload, status, end, read_log(&pod, &status.name, is_past));
                        let ended = seconds(&end.finished_at);
                        // A container that could not be started has no time of its start.
                        let began = Some(seconds(&end.started_at)).filter(|began| *began > 0).unwrap_or(ended);
                        unrecorded.insert((workload.clone(), status.name.clone()), failure.clone());
                        runs.exits.push(Exit { id: end.container_id.clone(), span: [began, ended], failure });
                    }
                }
            }
        }
    }

    /// Whether one of the pod's containers is ready, but may be about to exit.
    pub fn is_on_probation(&self, clock: &Clock, pod: &Typed<Pod>) -> bool {
        let seen = self.0.lock().unwrap();
        let is_unproven = |(container, status): (&Container, &ContainerStatus)| {
            status.ready && seen.runs(pod, status).is_some_and(|runs| !runs.is_steady(clock, container, status))
        };
        !pod.runs_to_completion() && !pod.object.is_terminating() && containers_of(pod).any(is_unproven)
    }

    /// Returns each workload that fails for good, with the container that does. `is_blocked` tells the pods that cannot
    /// start at all. With `ends_slow_tasks`, a Job or an init container that goes on running counts too.
    pub fn lasting(
        &self,
        clock: &Clock,
        objects: &Snapshot,
        is_blocked: &dyn Fn(&Typed<Pod>) -> bool,
        ends_slow_tasks: bool,
    ) -> BTreeMap<ObjectKey, String> {
        let seen = self.0.lock().unwrap();
        if seen.containers.is_empty() {
            return BTreeMap::new();
        }
        let mut exits: BTreeMap<(ObjectKey, &str), Vec<&Exit>> = BTreeMap::new();
        let mut failing = BTreeMap::new();
        let mut latest_arrival = 0;
        let mut is_any_coming = false;
        let pods = Vec::from_iter(real_pods(objects));
        for pod in &pods {
            let workload = workload_of(objects, &pod.object);
            let is_over = |task: &ObjectKey| {
                let ends = ["Complete", "Failed"];
                task.kind == "Job"
                    && objects.get(task).is_none_or(|job| ends.iter().any(|end| job.condition_is_true(end)))
            };
            let mut is_troubled = false;
            for (container, status) in containers_of(pod).filter(|_| !is_over(&workload)) {
                let Some(runs) =
                    seen.runs(pod, status).filter(|runs| !runs.has_recovered(clock, pod, container, status))
                else {
                    continue;
                };
                let is_bare_and_ended = pod.has_ended() && workload.kind != "Job";
                let may_be_slow = pod.runs_to_completion() && !ends_slow_tasks;
                if !runs.exits.is_empty() && !is_bare_and_ended {
                    exits.entry((workload.clone(), &status.name)).or_default().extend(&runs.exits);
                    is_troubled = true;
                }
                if !may_be_slow && runs.is_overdue(clock, container, status, seen.start_times.get(&workload)) {
                    failing.insert(workload.clone(), status.name.clone());
                    is_troubled = true;
                }
            }
            match arrival(pod) {
                _ if is_troubled => {}
                Some(time) => latest_arrival = latest_arrival.max(time),
                None => is_any_coming |= !pod.has_ended() && !is_blocked(pod),
            }
        }
        // Many programs exit until their database is up.
        for ((workload, container), mut exits) in exits.into_iter().filter(|_| !is_any_coming) {
            exits.sort_by_key(|exit| exit.span);
            let [earlier @ .., before, last] = &exits[..] else { continue };
            let is_unconnected = tells_of_failed_connection(&last.failure.log);
            let margin =
                clock.duration(if is_unconnected { Wait::NeighbourListening } else { Wait::NeighbourReachable });
            let is_repeat =
                before.gist() == last.gist() || !earlier.is_empty() && before.failure.code == last.failure.code;
            if is_repeat && last.span[0] >= latest_arrival + margin.as_secs().cast_signed() {
                failing.insert(workload, container.into());
            }
        }
        failing
    }

    /// Notes how a container is doing that runs and gets no further. `message` is the last answer of its probe.
    pub fn note_unready(&self, workload: ObjectKey, container: &str, message: String, log: String) {
        let failure =
            ContainerFailure { workload, container: container.into(), code: None, reason: String::new(), message, log };
        self.0.lock().unwrap().unrecorded.entry((failure.workload.clone(), container.into())).or_insert(failure);
    }

    /// Returns the last failure of each container since the last call, and of each of the `failing` ones whenever it was.
    pub fn take_failures(&self, failing: &BTreeMap<ObjectKey, String>) -> Vec<ContainerFailure> {
        let mut seen = self.0.lock().unwrap();
        let mut failures = std::mem::take(&mut seen.unrecorded);
        let mut exits = Vec::from_iter(seen.containers.values().flat_map(|runs| &runs.exits));
        exits.sort_by_key(|exit| std::cmp::Reverse(exit.span));
        for Exit { failure, .. } in exits {
            if failing.get(&failure.workload) == Some(&failure.container) {
                failures.entry((failure.workload.clone(), failure.container.clone())).or_insert(failure.clone());
            }
        }
        failures.into_values().collect()
    }
}

impl Seen {
    fn runs(&self, pod: &Typed<Pod>, status: &ContainerStatus) -> Option<&Runs> {
        self.containers.get(&(pod.object.uid().into(), status.name.clone()))
    }
}

impl Runs {
    /// How long the container has been in its present run. `None` if it does not run.
    fn uptime(&self, clock: &Clock, status: &ContainerStatus) -> Option<Duration> {
        status.state.as_ref()?.running.as_ref()?;
        self.present.map(|(_, since)| clock.since(since))
    }

    /// Whether a ready container has run long enough for that to mean something.
    fn is_steady(&self, clock: &Clock, container: &Container, status: &ContainerStatus) -> bool {
        let last_run = self.exits.last().map(|exit| Duration::from_secs(exit.span[1].abs_diff(exit.span[0])));
        let is_probed = container.readiness_probe.is_some() || container.startup_probe.is_some();
        let least = last_run.unwrap_or_default().min(LONGEST_PROBATION) + clock.duration(Wait::ContainerSteady);
        is_probed && last_run.is_none() || self.uptime(clock, status).is_none_or(|uptime| uptime >= least)
    }

    /// Whether the container has done its work, or is doing it.
    fn has_recovered(&self, clock: &Clock, pod: &Pod, container: &Container, status: &ContainerStatus) -> bool {
        match status.state.as_ref().and_then(|state| state.terminated.as_ref()) {
            Some(end) => end.exit_code == 0 && is_meant_to_end(pod, container),
            None => status.ready && !pod.runs_to_completion() && self.is_steady(clock, container, status),
        }
    }

    /// Whether the container has run for too long without turning ready. `usual` is what its workload took before.
    fn is_overdue(
        &self,
        clock: &Clock,
        container: &Container,
        status: &ContainerStatus,
        usual: Option<&Duration>,
    ) -> bool {
        let probes = || [&container.startup_probe, &container.readiness_probe].into_iter().flatten();
        let delays: i32 = probes().map(|probe| probe.initial_delay_seconds.unwrap_or(0)).sum();
        // A startup probe says how long the program may take.
        let granted = container.startup_probe.as_ref().map(|probe| {
            probe.failure_threshold.unwrap_or(3).saturating_mul(probe.period_seconds.unwrap_or(10)).min(120)
        });
        let allowance = match usual.filter(|_| probes().next().is_some() && self.exits.is_empty()) {
            Some(usual) => *usual * 3 + clock.duration(Wait::LaterReadiness),
            None => clock.duration(Wait::FirstReadiness),
        };
        let extra = Duration::from_secs(delays.max(granted.unwrap_or(0)).unsigned_abs().into());
        !self.has_been_ready && self.uptime(clock, status).is_some_and(|uptime| uptime > allowance + extra)
    }
}

/// The most of a previous run's length that the next run has to outlast.
const LONGEST_PROBATION: Duration = Duration::from_secs(30);

/// Returns the pods that a kubelet runs or is about to, other than those that a scenario's outage has stopped.
fn real_pods(objects: &Snapshot) -> impl Iterator<Item = Typed<Pod>> {
    let is_stopped =
        |pod: &Pod| pod.container_statuses().filter_map(waiting).any(|(reason, _)| reason == "InvalidImageName");
    objects.list::<Pod>().filter(move |pod| pod.is_scheduled() && !pod.object.is_terminating() && !is_stopped(pod))
}

fn containers_of(pod: &Pod) -> impl Iterator<Item = (&Container, &ContainerStatus)> {
    pod.container_statuses().filter_map(|status| Some((pod.containers().find(|own| own.name == status.name)?, status)))
}

/// Whether the container is a task's or an init container, and no sidecar.
fn is_meant_to_end(pod: &Pod, container: &Container) -> bool {
    pod.runs_to_completion() || !pod.spec().containers.contains(container) && !is(&container.restart_policy, "Always")
}

/// Returns when the pod turned ready or ended well, in the node's seconds.
fn arrival(pod: &Typed<Pod>) -> Option<i64> {
    let ready = pod.status().conditions.iter().flatten().find(|condition| condition.type_ == "Ready")?;
    let has_arrived = if pod.runs_to_completion() { pod.phase() == "Succeeded" } else { pod.object.is_ready_pod() };
    has_arrived.then(|| seconds(&ready.last_transition_time))
}

fn seconds(time: &Option<Time>) -> i64 {
    time.as_ref().map_or(0, |time| time.0.as_second())
}

fn failure_of(
    workload: &ObjectKey,
    status: &ContainerStatus,
    end: &ContainerStateTerminated,
    log: String,
) -> ContainerFailure {
    let said = end.message.as_deref().unwrap_or_default().trim();
    // The runtime wraps its reason in the names of its own layers, and a kubelet may fill the message from the log.
    let said = said.rsplit("unable to start container process: ").next().filter(|said| !log.contains(said));
    ContainerFailure {
        workload: workload.clone(),
        container: status.name.clone(),
        code: Some(end.exit_code),
        reason: end.reason.clone().unwrap_or_default(),
        message: said.unwrap_or_default().trim_end_matches(": unknown").into(),
        log,
    }
}

#[cfg(test)]
mod tests;
