//! How far Flux has got with a request, read from the HelmRelease alone.
//!
//! Flux's conditions hold traps: Ready=False is not final, a failure need not be Stalled,
//! some retries never end, and Ready=True can follow an upgrade that applied nothing.

use driftsim_core::scenario::engines::FluxOptions;
use driftsim_host::clock::Wait;

use super::{
    events::{self, FluxEvent},
    policy::{FailurePolicy, on},
    status::{READY, RECONCILING, RELEASED, REMEDIATED, ReleaseStatus, TEST_SUCCESS, Truth},
};

/// This many failures in a row are enough for a recording to show a loop.
pub const ROUNDS: i64 = 3;
/// A larger number of retries is followed no further than this.
const MOST_ROUNDS: i64 = 10;

/// What Flux was asked for, and how things stood.
pub struct ReconcileRequest {
    /// The value of `requestedAt`, which helm-controller copies to the status when it has handled the request.
    pub token: String,
    pub generation: i64,
    /// The value of `forceAt`, if the request forces an upgrade.
    pub force: Option<String>,
    pub options: FluxOptions,
    /// The status before, with the counters zeroed if the request zeroes them.
    pub before: ReleaseStatus,
    /// How many failures of a kind that has no limit make a loop.
    pub rounds: i64,
}

/// How far helm-controller has got with one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestProgress {
    Working,
    Finished,
    /// Flux will try again when its retry interval has passed, or when it is asked to.
    Resting,
    /// Flux waits for something that it names. That is the end if it lasts for this wait.
    Blocked(Wait),
    /// Flux goes in circles, and either writes to the release's objects each time or fails before it does.
    Looping {
        writes: bool,
    },
}

impl ReconcileRequest {
    /// Classifies a status. `events` are those since the request, and `chart_is_stalled` is about the HelmChart.
    pub fn progress(&self, status: &ReleaseStatus, events: &[FluxEvent], chart_is_stalled: bool) -> RequestProgress {
        let handled = status.last_handled_reconcile_at == self.token;
        let observed = handled && status.observed_generation == self.generation;
        // A pass that ends before it looks at the release answers the token too, and may leave no condition.
        let forced = self.force.as_ref().is_none_or(|token| status.last_handled_force_at == *token);
        if observed && (on(self.options.suspend) || (forced && status.condition(RECONCILING).is_none())) {
            return RequestProgress::Finished;
        }
        let policy = FailurePolicy::active(&self.options, status);
        let between_passes = status.reason(RECONCILING) == "ProgressingWithRetry";
        if status.last_attempted_generation == self.generation {
            let counted = |status: &ReleaseStatus| status.install_failures + status.upgrade_failures;
            let attempts = counted(status) - counted(&self.before);
            let limit = if policy.is_some_and(|policy| policy.is_unlimited()) { self.rounds } else { MOST_ROUNDS };
            let surplus = (attempts - limit).max(status.failures - self.before.failures - attempts - self.rounds);
            let writes = counted(status) > 0;
            // The remediation belongs to the round. A pass that ends in an error gives no sign of its end.
            if surplus >= 2 || (surplus >= 0 && (between_passes || !writes)) {
                return RequestProgress::Looping { writes };
            }
        }
        let repeats = |reason| events::count(events, reason) as i64 >= ROUNDS;
        if ["DriftCorrected", "DriftCorrectionFailed", "UpgradeSucceeded"].into_iter().any(repeats)
            && between_passes
            && status.failures == self.before.failures
        {
            return RequestProgress::Looping { writes: true };
        }
        let retries_later = policy.is_some_and(|policy| policy.retry_interval.is_some());
        if observed && retries_later && between_passes {
            return RequestProgress::Resting;
        }
        match status.reason(READY) {
            _ if !handled => RequestProgress::Working,
            "DependencyNotReady" | "ValuesError" | "StateError" => RequestProgress::Blocked(Wait::ReleaseBlocked),
            // Both also show for a moment while source-controller catches up.
            "SourceNotReady" if chart_is_stalled => RequestProgress::Blocked(Wait::ChartStalled),
            "ArtifactFailed" | "ChartMutateError" => RequestProgress::Blocked(Wait::ArtifactFailed),
            _ => RequestProgress::Working,
        }
    }

    pub fn wrote_a_revision(&self, status: &ReleaseStatus) -> bool {
        let identity =
            |status: &ReleaseStatus| status.latest().map(|latest| (latest.version, latest.last_deployed.clone()));
        identity(status) != identity(&self.before)
    }

    /// Why a finished request did not deliver the chart's `version`.
    pub fn failure(&self, status: &ReleaseStatus, events: &[FluxEvent], version: &str) -> Option<String> {
        if !status.is(READY, Truth::True) {
            return Some(explain(status, events));
        }
        if status.failures > self.before.failures
            && !self.wrote_a_revision(status)
            && let Some(event) = events::last(events, &["UpgradeFailed"])
        {
            return Some(format!("{}\nFlux then reported Ready, although it had applied nothing.", event.message));
        }
        let found = status.latest().map_or(("no revision", "none"), |latest| (&latest.status, &latest.chart_version));
        (found != ("deployed", version)).then(|| {
            format!("Flux reports Ready, but its newest revision is {} with chart version {}", found.0, found.1)
        })
    }
}

/// Flux's words for what went wrong: the cause first, then what it did about it.
pub fn explain(status: &ReleaseStatus, events: &[FluxEvent]) -> String {
    let message = |kind| status.condition(kind).map(|condition| condition.message.clone());
    let failed = |kind| message(kind).filter(|_| status.is(kind, Truth::False));
    let blocked = ["DependencyNotReady", "ValuesError", "StateError", "SourceNotReady", "ArtifactFailed"];
    if blocked.contains(&status.reason(READY)) {
        return status.summary();
    }
    // While a retry runs, the conditions speak of that retry.
    let cause =
        events::last(events, &["InstallFailed", "UpgradeFailed", "TestFailed"]).map(|event| event.message.clone());
    let cause = cause.or_else(|| failed(RELEASED)).or_else(|| failed(TEST_SUCCESS));
    let drift = || events::last(events, &["DriftCorrectionFailed", "DriftDetected"]).map(|event| event.message.clone());
    let cause = cause.or_else(drift).unwrap_or_else(|| status.summary());
    [Some(cause), message(REMEDIATED)].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::flux::{
        objects::ReleaseAddress,
        status::{ReleaseAction, ReleaseSnapshot},
    };

    fn request(options: Value) -> ReconcileRequest {
        let options = serde_json::from_value(options).unwrap();
        ReconcileRequest {
            token: "7".into(),
            generation: 2,
            force: None,
            options,
            before: status(&[], 0, 0),
            rounds: ROUNDS,
        }
    }

    fn status(conditions: &[(&str, Truth, &str)], failures: i64, upgrade_failures: i64) -> ReleaseStatus {
        let latest = ReleaseSnapshot {
            version: 1,
            status: "deployed".into(),
            chart_version: "1".into(),
            ..ReleaseSnapshot::default()
        };
        let mut status = ReleaseStatus {
            observed_generation: 2,
            last_attempted_generation: 2,
            last_handled_reconcile_at: "7".into(),
            last_attempted_release_action: Some(ReleaseAction::Upgrade),
            history: vec![latest],
            failures,
            upgrade_failures,
            ..ReleaseStatus::default()
        };
        conditions.iter().for_each(|(kind, truth, reason)| status.set(kind, *truth, reason, "why", 2));
        status
    }

    const RETRYING: [(&str, Truth, &str); 2] =
        [(READY, Truth::False, "UpgradeFailed"), (RECONCILING, Truth::True, "ProgressingWithRetry")];

    #[test]
    fn a_failure_is_final_without_stalled_but_not_while_reconciling() {
        let request = request(json!({}));
        assert_eq!(request.progress(&status(&RETRYING[..1], 1, 1), &[], false), RequestProgress::Finished);
        assert_eq!(request.progress(&status(&RETRYING, 1, 1), &[], false), RequestProgress::Working);
    }

    #[test]
    fn the_answer_to_an_earlier_request_is_not_taken() {
        let stale =
            ReleaseStatus { last_handled_reconcile_at: "6".into(), ..status(&[(READY, Truth::True, "")], 0, 0) };
        assert_eq!(request(json!({})).progress(&stale, &[], false), RequestProgress::Working);
        let forcing = ReconcileRequest { force: Some("7".into()), ..request(json!({})) };
        assert_eq!(forcing.progress(&status(&[(READY, Truth::True, "")], 0, 0), &[], false), RequestProgress::Working);
    }

    #[test]
    fn only_retries_without_a_limit_are_a_loop() {
        let with = |retries: i64| request(json!({"upgrade": {"remediation": {"retries": retries}}}));
        assert_eq!(with(5).progress(&status(&RETRYING, 3, 3), &[], false), RequestProgress::Working);
        assert_eq!(with(-1).progress(&status(&RETRYING, 2, 2), &[], false), RequestProgress::Working);
        assert_eq!(with(-1).progress(&status(&RETRYING, 3, 3), &[], false), RequestProgress::Looping { writes: true });
        assert_eq!(with(5).progress(&status(&RETRYING, 3, 0), &[], false), RequestProgress::Looping { writes: false });
    }

    #[test]
    fn a_retry_interval_is_not_sat_out() {
        let request = request(json!({"upgrade": {"strategy": {"name": "RetryOnFailure"}}}));
        assert_eq!(request.progress(&status(&RETRYING, 1, 1), &[], false), RequestProgress::Resting);
    }

    #[test]
    fn ready_with_nothing_applied_is_a_failure() {
        let request = request(json!({}));
        let ready = [(READY, Truth::True, "UpgradeSucceeded")];
        let events = [FluxEvent {
            release: ReleaseAddress::new("a", "b"),
            reason: "UpgradeFailed".into(),
            message: "no".into(),
        }];
        assert!(request.failure(&status(&ready, 1, 0), &events, "1").unwrap().starts_with("no\n"));
        assert!(request.failure(&status(&ready, 0, 0), &[], "2").unwrap().contains("chart version 1"));
        assert_eq!(request.failure(&status(&ready, 0, 0), &events, "1"), None);
    }
}
