//! The timeouts of Helm, Flux, Terraform and helm-operator, and what it proves when one of them runs out.
//!
//! A timeout that the scenario sets is the user's, and running out of it fails the step. Where the scenario sets none,
//! driftsim chooses one. Running out of that fails the step only if something in the cluster would have outlasted a
//! longer wait too. Otherwise the machine was slow, and the trial is inconclusive. A rollback leaves nothing by which
//! to tell the two apart, so the failure that set it off stands.

use std::time::Duration;

use anyhow::{Result, ensure};
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::Outcome,
};
use driftsim_host::clock::Wait;

use crate::kstatus::is_current;

/// How many hooks and waits of one command may each use up their whole timeout.
const WAITS_IN_A_COMMAND: u32 = 5;

/// The words in which Helm's library says that a wait has run out.
const TIMED_OUT: [&str; 3] = ["timed out", "deadline exceeded", "would exceed context deadline"];

/// The limit on each hook and each wait of an engine.
#[derive(Clone, Copy)]
pub(crate) struct EngineTimeout {
    length: Duration,
    /// Running out of the timeout fails a step whatever the cluster looks like afterwards.
    is_binding: bool,
}

impl EngineTimeout {
    /// The timeout that the scenario has `given`, or else driftsim's `default`.
    pub fn new(given: Option<Duration>, default: Wait) -> Self {
        Self { length: given.unwrap_or(default.unscaled()), is_binding: given.is_some() }
    }

    /// Notes whether the engine undoes a failed action. That removes whatever it waited for, so the failure stands.
    pub fn with_rollback(self, rolls_back: bool) -> Self {
        Self { is_binding: self.is_binding || rolls_back, ..self }
    }

    pub fn length(self) -> Duration {
        self.length
    }

    /// The deadline for a whole command, which may wait several times.
    pub fn command_limit(self) -> Duration {
        self.length * WAITS_IN_A_COMMAND + Wait::CommandWork.unscaled()
    }

    /// Passes on the outcome of a command that `took` so long, unless it failed by driftsim's timeout alone. `own` is
    /// the engine's own object, if it has one.
    pub fn vet(self, cluster: &Cluster, took: Duration, outcome: Outcome, own: Option<&ObjectKey>) -> Result<Outcome> {
        if let Some(message) = outcome.failure()
            && self.has_run_out(took, message)
        {
            self.require_obstacle(cluster, message, own)?;
        }
        Ok(outcome)
    }

    /// Whether this timeout is what ended a command that failed with `message`.
    fn has_run_out(self, took: Duration, message: &str) -> bool {
        took >= self.length && TIMED_OUT.iter().any(|words| message.contains(words))
    }

    /// Fails if a timeout of driftsim's choice has run out, and nothing is left to wait for once the cluster has
    /// settled. `state` is what the engine last said or did. `own` is the engine's own object, which explains nothing.
    pub fn require_obstacle(self, cluster: &Cluster, state: &str, own: Option<&ObjectKey>) -> Result<()> {
        // A stall that is on record explains the timeout, even if its cause has gone since.
        if self.is_binding || cluster.has_stalled_an_engine() {
            return Ok(());
        }
        cluster.settle()?;
        let objects = cluster.mirror().snapshot();
        ensure!(
            objects.all().any(|object| holds_up_a_wait(object) && Some(&object.key()) != own),
            "driftsim's default timeout of {} s ran out, and nothing in the cluster explains that: {state}\n  \
             help: set the engine's `timeout` in the scenario, which also makes running out of it a failure",
            self.length.as_secs()
        );
        Ok(())
    }
}

/// Whether Helm could be waiting for this object: it is not ready, has not run to its end, or has not gone yet.
fn holds_up_a_wait(object: &Object) -> bool {
    let spec = &object["spec"];
    let status = &object["status"];
    // A suspended Job, a running hook pod and a load balancer without an address are all current to kstatus.
    let is_unfinished = match (object.group(), object.kind()) {
        ("batch", "Job") => !object.condition_is_true("Complete"),
        ("", "Pod") => spec["restartPolicy"] != "Always" && !["Succeeded", "Failed"].contains(&text(&status["phase"])),
        ("", "Service") => spec["type"] == "LoadBalancer" && items(&status["loadBalancer"]["ingress"]).is_empty(),
        _ => false,
    };
    is_unfinished || !is_current(object)
}

#[cfg(test)]
mod tests {
    use driftsim_core::values::merge;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_late_failure_in_the_words_of_a_timeout_is_one() {
        let timeout = EngineTimeout::new(None, Wait::HelmWait);
        for (seconds, message, expected) in [
            (61, "post-upgrade hooks failed: context deadline exceeded", true),
            (61, "timed out waiting for the condition", true),
            (61, "spec.selector: field is immutable", false),
            (11, "failed calling webhook: context deadline exceeded", false),
        ] {
            assert_eq!(timeout.has_run_out(Duration::from_secs(seconds), message), expected, "{message}");
        }
    }

    #[test]
    fn only_an_object_that_is_not_done_explains_a_timeout() {
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let running =
            |policy| json!({"spec": {"restartPolicy": policy}, "status": {"phase": "Running", "conditions": ready}});
        let pods = |ready| json!({"status": {"replicas": 1, "updatedReplicas": 1, "readyReplicas": ready}});
        for (api_version, kind, fields, expected) in [
            ("v1", "ConfigMap", json!({}), false),
            ("v1", "ConfigMap", json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), true),
            ("apps/v1", "Deployment", pods(1), false),
            ("apps/v1", "Deployment", pods(0), true),
            ("batch/v1", "Job", json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}), false),
            ("batch/v1", "Job", json!({"spec": {"suspend": true}}), true),
            ("v1", "Pod", running("Always"), false),
            ("v1", "Pod", running("Never"), true),
            ("v1", "Service", json!({"spec": {"type": "ClusterIP"}}), false),
            ("v1", "Service", json!({"spec": {"type": "LoadBalancer"}}), true),
            ("example.com/v1", "Widget", json!({"status": {"observedGeneration": -1}}), true),
        ] {
            let mut object =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "generation": 1}});
            merge(&mut object, &fields);
            assert_eq!(holds_up_a_wait(&object.into()), expected, "{kind} {fields}");
        }
    }
}
