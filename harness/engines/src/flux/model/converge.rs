//! The loop of one pass: observe the release's state and act on it, until nothing is left to do or the pass must end.

use anyhow::Result;
use driftsim_cluster::api::Refusal;
use driftsim_core::object::text;

use super::{
    actions::ActionProgress,
    decide::{self, DesiredRelease, PassAction, PassDecision, RETRIES_EXCEEDED, ReleaseState, Requeue},
    drift::{self, ObjectDrift},
    release::ReleasePass,
    storage::HelmStorage,
    target::ReleaseTarget,
};
use crate::flux::{
    objects::{DEFAULT_INTERVAL, FORCE_AT},
    policy::FailurePolicy,
    status::{READY, RECONCILING, RELEASED, REMEDIATED, STALLED, Truth},
};

/// How many revisions the status lists while there is none to roll back to.
const LONGEST_HISTORY: usize = 5;

/// What a look at Helm's storage and at the cluster has found.
struct Observation {
    state: ReleaseState,
    storage: HelmStorage,
    /// The objects that have drifted. The list is empty in every state but `Drifted`.
    differences: Vec<ObjectDrift>,
}

impl ReleasePass<'_> {
    /// Acts on the release until it matches `target` or the pass must end. Returns when the next pass is due.
    pub fn converge(&mut self, mut target: ReleaseTarget) -> Result<Requeue> {
        let interval = Requeue::After(self.options.interval.unwrap_or(DEFAULT_INTERVAL).0);
        let mut done = Vec::new();
        loop {
            let Observation { state, storage, differences } = match self.observe(&mut target.wanted)? {
                Ok(observed) => observed,
                Err(why) => {
                    self.mark(READY, Truth::False, "StateError", &format!("the release's state is unknown: {why}"));
                    return Ok(Requeue::Retry);
                }
            };
            let (token, forced) = self.request(FORCE_AT, &self.status.last_handled_force_at);
            self.status.last_handled_force_at = token;
            let decision = decide::choose(&state, forced, &storage.numbers(), &self.options, &self.status);
            self.environment.log(&self.address, &format!("{state:?}, so {decision:?}"))?;
            self.note_state(&state, &differences)?;
            let action = match decision {
                PassDecision::Act(action) if action.repeats(&done) => {
                    return Ok(self.break_off(false).unwrap_or(interval));
                }
                PassDecision::Act(action) => action,
                PassDecision::Stall(reason) => return Ok(self.stall(reason)),
                PassDecision::Done => {
                    self.status.remove(RECONCILING);
                    self.summarize();
                    return Ok(interval);
                }
            };
            let running = format!("running {action:?}");
            self.mark(RECONCILING, Truth::True, "Progressing", &running);
            if action.is_release() || action == PassAction::CorrectDrift {
                self.mark(READY, Truth::Unknown, "Progressing", &running);
            }
            self.save()?;
            let ran = self.act(action, &mut target, &storage, &differences)?;
            let retries_without_limit = FailurePolicy::active(&self.options, &self.status)
                .is_some_and(|policy| policy.retry_interval.is_some());
            if ran == ActionProgress::NotAtAll && !retries_without_limit {
                return Ok(Requeue::Retry);
            }
            if ran == ActionProgress::NotAtAll || action.is_remediation() {
                return Ok(self.break_off(true).unwrap_or_else(|| self.stall(RETRIES_EXCEEDED)));
            }
            done.push(action);
        }
    }

    /// Reads Helm's storage, classifies the release and looks for drift. The inner error says why the state is unknown.
    fn observe(&self, wanted: &mut DesiredRelease) -> Result<Result<Observation, String>> {
        let storage = match HelmStorage::read(self, &self.name) {
            Ok(storage) => storage,
            Err(error) => return Ok(Err(error.downcast::<Refusal>()?.message)),
        };
        let seen =
            (self.status.observed_post_renderers_digest.clone(), self.status.observed_common_metadata_digest.clone());
        wanted.edits_changed = self.status.observed_generation != self.generation() && self.edit_digests() != seen;
        Ok(match decide::classify(storage.snapshot().as_ref(), wanted, &self.options, &self.status) {
            Ok(ReleaseState::InSync) => drift::detect(self, text(&storage.payload["manifest"]))?.map(|differences| {
                let state = if differences.is_empty() { ReleaseState::InSync } else { ReleaseState::Drifted };
                Observation { state, storage, differences }
            }),
            state => state.map(|state| Observation { state, storage, differences: Vec::new() }),
        })
    }

    /// Updates the status for the state that the release was found in, whatever is then done about that state.
    fn note_state(&mut self, state: &ReleaseState, differences: &[ObjectDrift]) -> Result<()> {
        let ignores_tests =
            FailurePolicy::active(&self.options, &self.status).is_some_and(|policy| policy.ignores_test_failures);
        let good = decide::last_good(&self.status, ignores_tests).map(|good| good.version);
        let recovered = match (self.status.is(REMEDIATED, Truth::True), self.status.reason(RELEASED)) {
            (true, _) | (_, "UpgradeFailed") => Some("UpgradeSucceeded"),
            (_, "InstallFailed") => Some("InstallSucceeded"),
            _ => None,
        };
        match state {
            ReleaseState::Unmanaged => self.status.history.clear(),
            ReleaseState::Drifted => {
                self.environment.emit(&self.address, "DriftDetected", &drift::describe(differences))?
            }
            ReleaseState::InSync | ReleaseState::Untested => {
                if let Some(reason) = recovered {
                    self.status.remove(REMEDIATED);
                    self.mark(RELEASED, Truth::True, reason, "the deployed revision is the one that the spec asks for");
                }
            }
            _ => {}
        }
        // The history keeps the newest entry and the rollback target. With no such target, it keeps the newest few.
        let mut position = 0;
        self.status.history.retain(|snapshot| {
            position += 1;
            good.map_or(position <= LONGEST_HISTORY, |good| position == 1 || snapshot.version == good)
        });
        Ok(())
    }

    /// Ends a pass that has more to do. Returns when to go on, or `None` if the retries are spent.
    fn break_off(&mut self, remediated: bool) -> Option<Requeue> {
        let next = decide::next_attempt(remediated, &self.options, &self.status);
        match next {
            Some(_) => self.mark(RECONCILING, Truth::True, "ProgressingWithRetry", "another attempt follows"),
            None => self.status.remove(RECONCILING),
        }
        next
    }

    /// Marks the release as stalled, so that no pass follows until its spec changes.
    fn stall(&mut self, reason: &str) -> Requeue {
        self.mark(STALLED, Truth::True, reason, "no further attempt is made until the spec changes");
        Requeue::Never
    }
}
