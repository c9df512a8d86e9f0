//! The model's decisions, as pure functions: which state a release is in, and what to do in that state.

use std::time::Duration;

use driftsim_core::scenario::engines::{
    FluxOptions,
    flux::{DriftMode, RemediationStrategy},
};

use crate::flux::{
    policy::{FailurePolicy, drift_mode, on},
    status::{ReleaseAction, ReleaseSnapshot, ReleaseStatus},
};

/// What the HelmRelease asks for. The chart is never rendered to find out whether that has changed.
#[derive(Clone, Debug, Default)]
pub struct DesiredRelease {
    pub chart_name: String,
    pub chart_version: String,
    /// The digest of the composed values.
    pub config_digest: String,
    /// Whether the spec is new, and its post-renderers or common metadata differ from those last tried.
    pub edits_changed: bool,
}

/// The state of a release, as Helm's storage and the HelmRelease's status show it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReleaseState {
    /// Helm's storage holds no revision, or the newest one is uninstalled.
    Absent,
    /// An action began and never ended.
    Locked,
    /// Someone else wrote the newest revision.
    Unmanaged,
    /// The newest revision has failed, or one of its tests has and that counts.
    Failed,
    /// The deployed revision has another chart, other values or other edits than the spec asks for.
    OutOfSync,
    /// Tests are enabled, and have not run on the deployed revision.
    Untested,
    /// The cluster differs from the deployed manifest.
    Drifted,
    InSync,
}

/// One thing that a pass can do to a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassAction {
    Install,
    Upgrade,
    /// Mark a revision that was left pending as failed.
    Unlock,
    Test,
    CorrectDrift,
    /// Roll back to this revision, as a remediation.
    RollBack(u64),
    /// Uninstall the release, as a remediation.
    Uninstall,
}

/// What a pass does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassDecision {
    Act(PassAction),
    /// Nothing is left to do.
    Done,
    /// Give up until the spec changes. The text is the reason for the Stalled condition.
    Stall(&'static str),
}

/// When the next pass is due, if nothing changes before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requeue {
    /// The spec has been dealt with for now.
    After(Duration),
    /// Something else must happen first.
    Await(Duration),
    /// The pass has failed, and is repeated after a delay that grows.
    Retry,
    /// Only a change starts another pass.
    Never,
}

/// The reason of the Stalled condition once an install or an upgrade has used up its retries.
pub const RETRIES_EXCEEDED: &str = "RetriesExceeded";

impl PassAction {
    /// Whether the action delivers the chart, which Flux calls a release action.
    pub fn is_release(self) -> bool {
        matches!(self, Self::Install | Self::Upgrade)
    }

    /// Whether the action undoes a failed release. A remediation is the last thing that a pass does.
    pub fn is_remediation(self) -> bool {
        matches!(self, Self::RollBack(_) | Self::Uninstall)
    }

    /// Whether an action of the same class is among those already `done`. A pass runs at most one of each class.
    pub fn repeats(self, done: &[Self]) -> bool {
        done.iter().any(|earlier| *earlier == self || (earlier.is_release() && self.is_release()))
    }
}

/// Finds the state of a release whose newest revision in Helm's storage is `stored`. A release that is `InSync` still
/// has to be checked for drift.
pub fn classify(
    stored: Option<&ReleaseSnapshot>,
    wanted: &DesiredRelease,
    options: &FluxOptions,
    status: &ReleaseStatus,
) -> Result<ReleaseState, String> {
    let Some(stored) = stored else { return Ok(ReleaseState::Absent) };
    let known = match status.latest() {
        _ if stored.status.starts_with("pending") => return Ok(ReleaseState::Locked),
        None if stored.status == "uninstalled" => return Ok(ReleaseState::Absent),
        Some(known) if known.digest == stored.digest => known,
        _ => return Ok(ReleaseState::Unmanaged),
    };
    let same = (&known.chart_name, &known.chart_version, &known.config_digest)
        == (&wanted.chart_name, &wanted.chart_version, &wanted.config_digest);
    let tests = on(options.test.as_ref().and_then(|test| test.enable));
    let tests_count = FailurePolicy::active(options, status).is_some_and(|policy| !policy.ignores_test_failures);
    Ok(match stored.status.as_str() {
        "failed" => ReleaseState::Failed,
        "uninstalled" => ReleaseState::Absent,
        "deployed" if !same || wanted.edits_changed => ReleaseState::OutOfSync,
        "deployed" if tests && known.test_hooks.is_none() => ReleaseState::Untested,
        "deployed" if tests && tests_count && known.failed_a_test() => ReleaseState::Failed,
        "deployed" => ReleaseState::InSync,
        other => return Err(format!("the newest revision has the status {other}")),
    })
}

/// Chooses what to do in `state`. `forced` is an open `forceAt` request, and `revisions` are the revisions that Helm's
/// storage still holds.
pub fn choose(
    state: &ReleaseState,
    forced: bool,
    revisions: &[u64],
    options: &FluxOptions,
    status: &ReleaseStatus,
) -> PassDecision {
    let within_retries = |kind, action| match FailurePolicy::of(options, kind).is_spent(status) && !forced {
        true => PassDecision::Stall(RETRIES_EXCEEDED),
        false => PassDecision::Act(action),
    };
    match state {
        ReleaseState::Absent => within_retries(ReleaseAction::Install, PassAction::Install),
        ReleaseState::OutOfSync => within_retries(ReleaseAction::Upgrade, PassAction::Upgrade),
        ReleaseState::Locked => PassDecision::Act(PassAction::Unlock),
        ReleaseState::Unmanaged => PassDecision::Act(PassAction::Upgrade),
        ReleaseState::Untested => PassDecision::Act(PassAction::Test),
        ReleaseState::Drifted if drift_mode(options) == DriftMode::Enabled => {
            PassDecision::Act(PassAction::CorrectDrift)
        }
        ReleaseState::InSync if forced => PassDecision::Act(PassAction::Upgrade),
        ReleaseState::Drifted | ReleaseState::InSync => PassDecision::Done,
        ReleaseState::Failed => match FailurePolicy::active(options, status) {
            Some(policy) if policy.retry_interval.is_none() && policy.failures(status) > 0 && !forced => {
                remediate(&policy, revisions, status)
            }
            _ => PassDecision::Act(PassAction::Upgrade),
        },
    }
}

/// Chooses how to undo a failed release. If Helm no longer stores the rollback target, Flux upgrades again.
fn remediate(policy: &FailurePolicy, revisions: &[u64], status: &ReleaseStatus) -> PassDecision {
    if policy.is_spent(status) && !policy.remediates_last_failure {
        return PassDecision::Stall(RETRIES_EXCEEDED);
    }
    match (policy.strategy, last_good(status, policy.ignores_test_failures)) {
        (RemediationStrategy::Uninstall, _) => PassDecision::Act(PassAction::Uninstall),
        (_, None) => PassDecision::Stall("MissingRollbackTarget"),
        (_, Some(good)) if revisions.contains(&good.version) => PassDecision::Act(PassAction::RollBack(good.version)),
        (_, Some(_)) => PassDecision::Act(PassAction::Upgrade),
    }
}

/// The newest revision before the current one that a rollback could go to.
pub fn last_good(status: &ReleaseStatus, ignores_tests: bool) -> Option<&ReleaseSnapshot> {
    let good = |snapshot: &&ReleaseSnapshot| {
        ["deployed", "superseded"].contains(&&*snapshot.status) && (ignores_tests || !snapshot.failed_a_test())
    };
    status.history.iter().skip(1).find(good)
}

/// When to go on after a pass that could not finish its work, or `None` if the retries are spent.
pub fn next_attempt(remediated: bool, options: &FluxOptions, status: &ReleaseStatus) -> Option<Requeue> {
    match FailurePolicy::active(options, status) {
        Some(FailurePolicy { retry_interval: Some(interval), .. }) => Some(Requeue::After(interval)),
        Some(policy) if policy.is_spent(status) && !(remediated && policy.reinstalls()) => None,
        _ => Some(Requeue::Retry),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{PassAction::*, PassDecision::*, *};

    fn snapshot(version: u64, status: &str) -> ReleaseSnapshot {
        ReleaseSnapshot {
            version,
            status: status.into(),
            digest: format!("{version} {status}"),
            ..ReleaseSnapshot::default()
        }
    }

    fn options(options: Value) -> FluxOptions {
        serde_json::from_value(options).unwrap()
    }

    fn failed_upgrade(upgrade_failures: i64) -> ReleaseStatus {
        ReleaseStatus {
            history: vec![snapshot(3, "failed"), snapshot(2, "failed"), snapshot(1, "deployed")],
            last_attempted_release_action: Some(ReleaseAction::Upgrade),
            upgrade_failures,
            ..ReleaseStatus::default()
        }
    }

    #[test]
    fn the_newest_revision_decides_the_state() {
        let state = |stored: &str, known: &str, wanted: &DesiredRelease| {
            let status = ReleaseStatus { history: vec![snapshot(1, known)], ..ReleaseStatus::default() };
            classify(Some(&snapshot(1, stored)), wanted, &options(json!({})), &status)
        };
        let same = DesiredRelease::default();
        let newer = DesiredRelease { chart_version: "2".into(), ..DesiredRelease::default() };
        assert_eq!(state("pending-upgrade", "deployed", &same), Ok(ReleaseState::Locked));
        assert_eq!(state("failed", "deployed", &same), Ok(ReleaseState::Unmanaged));
        assert_eq!(state("failed", "failed", &newer), Ok(ReleaseState::Failed));
        assert_eq!(state("uninstalled", "uninstalled", &same), Ok(ReleaseState::Absent));
        assert_eq!(state("deployed", "deployed", &newer), Ok(ReleaseState::OutOfSync));
        assert_eq!(state("deployed", "deployed", &same), Ok(ReleaseState::InSync));
        assert!(state("uninstalling", "uninstalling", &same).is_err());
    }

    #[test]
    fn a_failed_test_fails_the_release_unless_it_is_ignored() {
        let state = |test: Value, phase: Option<&str>| {
            let test_hooks = phase.map(|phase| [("t".into(), json!({"phase": phase}))].into());
            let known = ReleaseSnapshot { test_hooks, ..snapshot(1, "deployed") };
            let status = ReleaseStatus { history: vec![known.clone()], ..failed_upgrade(0) };
            classify(Some(&known), &DesiredRelease::default(), &options(json!({"test": test})), &status).unwrap()
        };
        assert_eq!(state(json!({"enable": true}), None), ReleaseState::Untested);
        assert_eq!(state(json!({"enable": true}), Some("Failed")), ReleaseState::Failed);
        assert_eq!(state(json!({"enable": true, "ignoreFailures": true}), Some("Failed")), ReleaseState::InSync);
    }

    #[test]
    fn a_failed_upgrade_is_remediated_as_its_settings_say() {
        for (remediation, failures, revisions, expected) in [
            (json!({}), 0, &[1, 2, 3][..], Act(Upgrade)),
            (json!({}), 1, &[1, 2, 3], Stall(RETRIES_EXCEEDED)),
            (json!({"retries": 1}), 2, &[1, 2, 3], Act(RollBack(1))),
            (json!({"retries": 1, "remediateLastFailure": false}), 2, &[1, 2, 3], Stall(RETRIES_EXCEEDED)),
            (json!({"retries": -1}), 99, &[1, 2, 3], Act(RollBack(1))),
            (json!({"retries": 1}), 1, &[2, 3], Act(Upgrade)),
            (json!({"retries": 1, "strategy": "uninstall"}), 1, &[1, 2, 3], Act(Uninstall)),
        ] {
            let options = options(json!({"upgrade": {"remediation": remediation}}));
            let decision = choose(&ReleaseState::Failed, false, revisions, &options, &failed_upgrade(failures));
            assert_eq!(decision, expected, "{remediation} after {failures}");
        }
    }

    #[test]
    fn a_force_overrides_spent_retries_but_not_drift() {
        let decide = |state, forced| choose(&state, forced, &[], &options(json!({})), &failed_upgrade(1));
        assert_eq!(decide(ReleaseState::OutOfSync, false), Stall(RETRIES_EXCEEDED));
        assert_eq!(decide(ReleaseState::OutOfSync, true), Act(Upgrade));
        assert_eq!(decide(ReleaseState::InSync, true), Act(Upgrade));
        assert_eq!(decide(ReleaseState::Drifted, true), Done);
    }

    #[test]
    fn spent_retries_end_the_attempts_unless_an_install_is_still_to_come() {
        let next = |upgrade: Value| next_attempt(true, &options(json!({"upgrade": upgrade})), &failed_upgrade(1));
        assert_eq!(next(json!({})), None);
        assert_eq!(next(json!({"remediation": {"strategy": "uninstall"}})), Some(Requeue::Retry));
        let retrying = json!({"strategy": {"name": "RetryOnFailure", "retryInterval": "9s"}});
        assert_eq!(next(retrying), Some(Requeue::After(Duration::from_secs(9))));
    }
}
