//! Runs one action on a release, and records its result in the HelmRelease's status.

use anyhow::Result;
use serde_json::json;

use super::{
    decide::PassAction,
    drift::{self, ObjectDrift},
    helm_run,
    release::{ReleasePass, digest},
    storage::HelmStorage,
    target::ReleaseTarget,
};
use crate::flux::{
    policy::{FailurePolicy, on},
    status::{RELEASED, REMEDIATED, ReleaseAction, ReleaseSnapshot, TEST_SUCCESS, Truth},
};

/// How far an action got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionProgress {
    /// The action succeeded.
    Fully,
    /// The action failed, and Helm's storage shows that.
    Partly,
    /// The action failed before it wrote to Helm's storage. That uses up no retry, so it repeats without end.
    NotAtAll,
}

impl ActionProgress {
    /// Classifies an action by its result, and by whether it `wrote` to Helm's storage.
    fn of(result: &Result<(), String>, wrote: bool) -> Self {
        match result {
            Ok(()) => Self::Fully,
            Err(_) if wrote => Self::Partly,
            Err(_) => Self::NotAtAll,
        }
    }
}

impl ReleasePass<'_> {
    /// Runs `action`. `before` is Helm's storage as the pass found it, and `drift` is what `CorrectDrift` undoes.
    pub fn act(
        &mut self,
        action: PassAction,
        target: &mut ReleaseTarget,
        before: &HelmStorage,
        drift: &[ObjectDrift],
    ) -> Result<ActionProgress> {
        let ran = match action {
            PassAction::Install => self.deliver(ReleaseAction::Install, target, before)?,
            PassAction::Upgrade => self.deliver(ReleaseAction::Upgrade, target, before)?,
            PassAction::RollBack(revision) => self.roll_back(revision, before)?,
            PassAction::Test => self.test()?,
            PassAction::Unlock => self.unlock(before)?,
            // An uninstall and a correction of drift leave Ready as it is.
            PassAction::Uninstall => return self.uninstall(REMEDIATED),
            PassAction::CorrectDrift => return drift::correct(self, drift).map(|()| ActionProgress::Fully),
        };
        self.summarize();
        Ok(ran)
    }

    /// Installs or upgrades the release, and counts a failure against its retries.
    fn deliver(
        &mut self,
        action: ReleaseAction,
        target: &mut ReleaseTarget,
        before: &HelmStorage,
    ) -> Result<ActionProgress> {
        let installs = action == ReleaseAction::Install;
        self.status.last_attempted_release_action = Some(action);
        self.status.remove(TEST_SUCCESS);
        self.status.remove(REMEDIATED);
        let result = if installs {
            self.status.history.clear();
            helm_run::install(self, target)?
        } else {
            helm_run::upgrade(self, target, before)?
        };
        let after = HelmStorage::read(self, &self.name)?;
        if !installs && on(self.options.upgrade.as_ref().and_then(|upgrade| upgrade.preserve_values)) {
            // Helm adds the old values to the new ones. The next pass starts from the spec again, and so finds a difference.
            let mut merged = before.payload["config"].as_object().map_or(json!({}), |old| json!(old));
            driftsim_core::values::merge(&mut merged, &target.values);
            target.wanted.config_digest = digest(&merged);
        }
        let wrote = self.record(before, &after, &target.wanted.config_digest);
        let chart = format!("{}@{}", target.wanted.chart_name, target.wanted.chart_version);
        self.conclude(RELEASED, if installs { "Install" } else { "Upgrade" }, &chart, &result)?;
        match result {
            Err(_) if wrote => self.use_a_retry(),
            Ok(()) if FailurePolicy::of(&self.options, action).retry_interval.is_some() => self.status.clear_failures(),
            _ => {}
        }
        if result.is_ok() && on(self.options.test.as_ref().and_then(|test| test.enable)) {
            self.mark(TEST_SUCCESS, Truth::Unknown, "AwaitingTests", "the tests have not run yet");
        }
        Ok(ActionProgress::of(&result, wrote))
    }

    /// Rolls the release back to `revision`, as a remediation.
    fn roll_back(&mut self, revision: u64, before: &HelmStorage) -> Result<ActionProgress> {
        let good =
            self.status.history.iter().find(|snapshot| snapshot.version == revision).cloned().unwrap_or_default();
        let result = helm_run::roll_back(self, revision, before)?;
        let wrote = self.record(before, &HelmStorage::read(self, &self.name)?, &good.config_digest);
        self.conclude(REMEDIATED, "Rollback", &chart_of(&good), &result)?;
        Ok(ActionProgress::of(&result, wrote))
    }

    /// Runs the chart's tests, and records their results in the newest entry of the history.
    fn test(&mut self) -> Result<ActionProgress> {
        let result = helm_run::test(self)?;
        let after = HelmStorage::read(self, &self.name)?;
        after.update(&mut self.status.history);
        let tested = ReleaseSnapshot { test_hooks: Some(after.tests().collect()), ..self.status.history[0].clone() };
        let ran = ActionProgress::of(&result, tested.failed_a_test());
        self.conclude(TEST_SUCCESS, "Test", &chart_of(&tested), &result)?;
        if ran != ActionProgress::NotAtAll {
            self.status.history[0] = tested;
        }
        let failure_counts =
            FailurePolicy::active(&self.options, &self.status).is_some_and(|policy| !policy.ignores_test_failures);
        if ran == ActionProgress::Partly && failure_counts {
            self.use_a_retry();
        }
        Ok(ran)
    }

    /// Marks a revision that was left pending as failed, so that Helm accepts the next action.
    fn unlock(&mut self, before: &HelmStorage) -> Result<ActionProgress> {
        before.unlock(self)?;
        HelmStorage::read(self, &self.name)?.update(&mut self.status.history);
        self.announce(
            RELEASED,
            Truth::False,
            "PendingRelease",
            "an action never ended; its revision is now marked as failed",
        )?;
        Ok(ActionProgress::Fully)
    }

    /// Uninstalls the release that the history names. The result goes to `condition`, which is Remediated for a
    /// remediation and Released otherwise.
    pub fn uninstall(&mut self, condition: &str) -> Result<ActionProgress> {
        let Some(latest) = self.status.latest().cloned() else { return Ok(ActionProgress::Fully) };
        // The spec may name another namespace by now.
        self.namespace.clone_from(&latest.namespace);
        if HelmStorage::read(self, &latest.name)?.snapshot().is_none_or(|stored| stored.status == "uninstalled") {
            return Ok(ActionProgress::Fully);
        }
        let result = helm_run::uninstall(self, &latest.name)?;
        let after = HelmStorage::read(self, &latest.name)?;
        self.status.history[0].status = "uninstalled".into();
        after.update(&mut self.status.history);
        self.conclude(condition, "Uninstall", &chart_of(&latest), &result)?;
        if condition == RELEASED {
            for released in self.status.conditions.iter_mut().filter(|condition| condition.kind == RELEASED) {
                released.status = Truth::False;
            }
            self.status.remove(REMEDIATED);
            self.status.remove(TEST_SUCCESS);
            self.summarize();
        }
        Ok(ActionProgress::of(&result, self.status.history[0] != latest))
    }

    /// Adds the revision that an action wrote to the history. Returns false if the action wrote none.
    fn record(&mut self, before: &HelmStorage, after: &HelmStorage, config_digest: &str) -> bool {
        let identity = |snapshot: &ReleaseSnapshot| (snapshot.version, snapshot.last_deployed.clone());
        let old = before.snapshot().as_ref().map(identity);
        let Some(new) = after.snapshot().filter(|new| Some(identity(new)) != old) else { return false };
        after.update(&mut self.status.history);
        // The digest of the values as they were given: the helm program stores large integers as floats.
        self.status.history.insert(0, ReleaseSnapshot { config_digest: config_digest.into(), ..new });
        true
    }

    /// Reports an action's result in `condition` and in an event, with a reason such as `UpgradeFailed`.
    fn conclude(&mut self, condition: &str, action: &str, chart: &str, result: &Result<(), String>) -> Result<()> {
        let subject = format!("Helm's {} of {}/{} ({chart})", action.to_lowercase(), self.namespace, self.name);
        match result {
            Ok(()) => {
                self.announce(condition, Truth::True, &format!("{action}Succeeded"), &format!("{subject} succeeded"))
            }
            Err(why) => {
                self.status.failures += 1;
                self.announce(condition, Truth::False, &format!("{action}Failed"), &format!("{subject} failed: {why}"))
            }
        }
    }

    /// Counts a failure against the install or the upgrade that was attempted last.
    fn use_a_retry(&mut self) {
        match self.status.last_attempted_release_action {
            Some(ReleaseAction::Install) => self.status.install_failures += 1,
            Some(ReleaseAction::Upgrade) => self.status.upgrade_failures += 1,
            None => {}
        }
    }
}

/// A revision's chart, as `name@version`.
fn chart_of(snapshot: &ReleaseSnapshot) -> String {
    format!("{}@{}", snapshot.chart_name, snapshot.chart_version)
}
