//! Turns passes into what a step reports. The operator itself never says that it has finished or given up.

use std::time::Duration;

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Actor, EngineState, Outcome, Phase},
};

use super::{
    installation::{OperatorRelease, PassEnd},
    log,
    resource::{self, PassVerdict},
};

/// How many times in a row a pass must fail for the failure to count as lasting.
const TRIES: usize = 3;

/// How many further upgrades a delivery may bring about. A chart that prints `.Release.IsUpgrade` is upgraded once more
/// after its install, and then rests.
const FOLLOW_UPS: usize = 2;

/// The time between two looks at a custom resource that is being deleted.
const NUDGE: Duration = Duration::from_secs(1);

/// The message for a failure that the operator goes on retrying.
fn retrying(reason: &str, message: &str) -> String {
    format!("{message}\nhelm-operator reports {reason} and retries without limit")
}

impl OperatorRelease {
    /// Makes passes until the delivery that has been set is done. Returns its outcome, and whether the operator has
    /// come to rest.
    ///
    /// Every pass that upgrades starts another with its status write. Those passes belong to the delivery: a chart that
    /// installs and then fails every dry run has not been delivered.
    pub fn deliver(&mut self) -> Result<(Outcome, bool)> {
        let mut failures = Vec::new();
        let mut revisions = Vec::new();
        loop {
            match self.pass()? {
                PassEnd::Verdict(PassVerdict::Failed { reason, message }) => failures.push(retrying(&reason, &message)),
                PassEnd::Hanging(state) => {
                    return Ok((Outcome::Stalled { message: failures.into_iter().next().unwrap_or(state) }, false));
                }
                _ => {
                    failures.clear();
                    let revision = self.revision()?;
                    let rests = revisions.last() == Some(&revision);
                    if rests || revisions.len() == FOLLOW_UPS {
                        return Ok((Outcome::Succeeded, rests));
                    }
                    revisions.push(revision);
                }
            }
            if failures.len() == TRIES {
                return Ok((Outcome::Stalled { message: failures.swap_remove(0) }, false));
            }
        }
    }

    /// Forces one pass. Returns what it did, and whether the operator has come to rest, which is when the pass neither
    /// failed nor stored a revision.
    pub fn reconcile(&mut self) -> Result<(EngineState, bool)> {
        let cluster = self.host.cluster.clone();
        let api = cluster.api(Actor::Harness);
        let before = self.revision()?;
        let mut suspects = Vec::new();
        for wanted in self.maintained()? {
            let key = wanted.object.key();
            // An object that cannot be read fails the pass, which says why.
            let Ok(live) = api.get(&key) else { continue };
            if live.as_ref().is_none_or(|live| wanted.differs_from(live)) {
                suspects.push((key, live.as_ref().map(edit_fingerprint)));
            }
        }
        let end = self.pass()?;
        let after = self.revision()?;
        let mut differing: Vec<ObjectKey> = Vec::new();
        let (phase, summary) = match end {
            PassEnd::Verdict(PassVerdict::Failed { reason, message }) => (Phase::Retrying, retrying(&reason, &message)),
            PassEnd::Hanging(state) => (Phase::Retrying, state),
            _ if after != before => {
                (Phase::Acted, "Deployed=True; its dry run differed from the deployed manifest, so it upgraded".into())
            }
            _ => {
                for (key, old) in suspects {
                    if old.is_none() || api.get(&key)?.as_ref().map(edit_fingerprint) != old {
                        differing.push(key);
                    }
                }
                if differing.is_empty() {
                    (Phase::Settled, "Deployed=True".into())
                } else {
                    (Phase::Acted, "Deployed=True; it restored objects to the deployed manifest".into())
                }
            }
        };
        let rests = after == before && phase != Phase::Retrying;
        Ok((EngineState { unit: self.watch.resource.name.clone(), phase, summary, differing }, rests))
    }

    /// Deletes the custom resource, and waits until it is gone. Whatever it still owned is left to the garbage collector.
    pub fn uninstall(&mut self) -> Result<Outcome> {
        let Some(resource) = self.resource()? else { return Ok(Outcome::Succeeded) };
        // A hanging pass would keep the operator from ever seeing the deletion, and a retry would race with it.
        self.stop();
        let position = self.log.end();
        self.host.cluster.api(Actor::Engine).delete(&resource.key())??;
        let timer = self.host.cluster.clock().start_for(self.timeout().length());
        while let Some(held) = self.resource()? {
            self.start()?;
            self.ensure_running()?;
            let excerpt = self.log.since(position)?;
            let errors = [excerpt.errors(log::UNINSTALL_FAILED), excerpt.errors(log::NO_MANAGER)].concat();
            if errors.len() >= TRIES || timer.has_expired() {
                let message = match errors.first() {
                    Some(error) => retrying("UninstallError", error),
                    None => {
                        let state = self.uninstall_state(&held)?;
                        self.timeout().require_obstacle(&self.host.cluster, &state, Some(&self.watch.resource))?;
                        state
                    }
                };
                return Ok(Outcome::Stalled { message });
            }
            let mirror = self.host.cluster.mirror();
            let gone = mirror.wait_for(NUDGE, || Ok(mirror.get(&resource.key()).is_none().then_some(())))?;
            // Under `uninstall-wait` the operator would look again only after its period.
            if gone.is_none() && resource::flag(&held, "uninstall-wait") == Some(true) {
                self.trigger()?;
            }
        }
        self.stop();
        Ok(Outcome::Succeeded)
    }

    /// Describes what an uninstall that has not ended is waiting for.
    fn uninstall_state(&self, resource: &Object) -> Result<String> {
        let objects = self.host.cluster.mirror().all();
        let held = objects.iter().filter(|object| object.is_terminating() && object.uid() != resource.uid());
        let held: Vec<String> = held
            .filter(|object| object.annotation("meta.helm.sh/release-name") == Some(resource.name()))
            .map(|object| format!("{} ({})", object.key(), object.finalizers().collect::<Vec<_>>().join(", ")))
            .collect();
        if held.is_empty() {
            return self.last_state();
        }
        Ok(format!("helm-operator waits without limit for the deletion of {}", held.join(", ")))
    }
}

/// A value that changes when the object is edited, but where possible not when only its status changes.
fn edit_fingerprint(object: &Object) -> (u64, String) {
    let metadata = &object["metadata"];
    let generation = metadata["generation"].as_u64().unwrap_or(object.resource_version());
    (generation, format!("{}{}", metadata["labels"], metadata["annotations"]))
}
