//! A HelmRelease's settings for failure and drift, with Flux's defaults filled in.

use std::time::Duration;

use driftsim_core::{
    object::Object,
    recording::EngineFacts,
    scenario::engines::{
        FluxOptions,
        flux::{ActionStrategyName, DriftMode, RemediationStrategy},
    },
};

use super::{
    objects::HELM_GROUP,
    status::{ReleaseAction, ReleaseStatus},
};

/// How Flux behaves, for the checks. It runs Helm, and unlike Helm it acts by itself.
pub const FACTS: EngineFacts = EngineFacts { reconciles: true, ..EngineFacts::HELM };

const DEFAULT_RETRY_INTERVAL: Duration = Duration::from_secs(300);

/// Whether an optional switch is set to true.
pub fn on(flag: Option<bool>) -> bool {
    flag == Some(true)
}

/// What follows a failed install or upgrade.
#[derive(Clone, Copy, Debug)]
pub struct FailurePolicy {
    action: ReleaseAction,
    pub retries: i64,
    pub strategy: RemediationStrategy,
    pub remediates_last_failure: bool,
    pub ignores_test_failures: bool,
    /// The pause of the strategy `RetryOnFailure`, which takes the place of remediation. `None` under any other.
    pub retry_interval: Option<Duration>,
}

impl FailurePolicy {
    /// Returns the policy for a failed `action`.
    pub fn of(options: &FluxOptions, action: ReleaseAction) -> Self {
        let installs = action == ReleaseAction::Install;
        let (strategy, remediation) = if installs {
            options.install.clone().map(|install| (install.strategy, install.remediation)).unwrap_or_default()
        } else {
            options.upgrade.clone().map(|upgrade| (upgrade.strategy, upgrade.remediation)).unwrap_or_default()
        };
        let remediation = remediation.unwrap_or_default();
        let retries = remediation.retries.unwrap_or(0);
        let usual = if installs { RemediationStrategy::Uninstall } else { RemediationStrategy::Rollback };
        let ignored_anyway = options.test.as_ref().and_then(|test| test.ignore_failures);
        Self {
            action,
            retries,
            strategy: remediation.strategy.unwrap_or(usual),
            remediates_last_failure: remediation.remediate_last_failure.unwrap_or(!installs && retries > 0),
            ignores_test_failures: on(remediation.ignore_test_failures.or(ignored_anyway)),
            retry_interval: (strategy.filter(|strategy| strategy.name == ActionStrategyName::RetryOnFailure))
                .map(|strategy| strategy.retry_interval.map_or(DEFAULT_RETRY_INTERVAL, |span| span.0)),
        }
    }

    /// The policy of the action that was tried last.
    pub fn active(options: &FluxOptions, status: &ReleaseStatus) -> Option<Self> {
        status.last_attempted_release_action.map(|action| Self::of(options, action))
    }

    pub fn failures(&self, status: &ReleaseStatus) -> i64 {
        match self.action {
            ReleaseAction::Install => status.install_failures,
            ReleaseAction::Upgrade => status.upgrade_failures,
        }
    }

    /// Whether the retries are used up.
    pub fn is_spent(&self, status: &ReleaseStatus) -> bool {
        self.retries >= 0 && self.failures(status) > self.retries
    }

    /// Whether Flux retries for ever.
    pub fn is_unlimited(&self) -> bool {
        self.retries < 0 || self.retry_interval.is_some()
    }

    /// Whether a failed upgrade is undone by an uninstall. An install then follows, whatever the retries.
    pub fn reinstalls(&self) -> bool {
        self.action == ReleaseAction::Upgrade && self.strategy == RemediationStrategy::Uninstall
    }
}

pub fn drift_mode(options: &FluxOptions) -> DriftMode {
    options.drift_detection.as_ref().and_then(|drift| drift.mode).unwrap_or_default()
}

/// The JSON Pointers that the ignore rules give for an object of the manifest.
pub fn ignored_paths<'a>(options: &'a FluxOptions, desired: &Object) -> Vec<&'a str> {
    let rules = options.drift_detection.iter().flat_map(|drift| drift.ignore.iter().flatten());
    (rules.filter(|rule| rule.target.as_ref().is_none_or(|target| target.matches(desired))))
        .flat_map(|rule| rule.paths.iter().map(String::as_str))
        .collect()
}

/// Whether a label or an annotation turns drift detection off for an object.
pub fn opts_out_of_drift_detection(object: &Object) -> bool {
    let key = format!("{HELM_GROUP}/driftDetection");
    [object.label(&key), object.annotation(&key)].contains(&Some("disabled"))
}

/// A key as a JSON Pointer spells it.
pub fn pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
