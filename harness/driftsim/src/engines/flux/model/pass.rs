//! One pass over one HelmRelease: the prerequisites, then state and action in turn until there is nothing left to do.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use driftsim_core::object::{Object, ObjectKey, text};
use serde_json::json;

use super::{
    Environment,
    actions::{Ran, Target},
    decide::{self, Action, Decision, Next, RETRIES_EXCEEDED, State, Wanted},
    drift::{self, Difference},
    release::{AS_CONTROLLER, Release, digest},
    storage::Storage,
    worker::Stop,
};
use crate::engines::flux::{
    objects::{Address, FORCE_AT, REQUESTED_AT, RESET_AT, SOURCE_GROUP, generation, is_observed},
    policy::{FailurePolicy, on},
    status::{READY, RECONCILING, RELEASED, REMEDIATED, STALLED, Truth},
    values,
};

const FINALIZER: &str = "finalizers.fluxcd.io";
const AWAIT: Next = Next::Await(Duration::from_millis(500));
const SOURCE_WAIT: Duration = Duration::from_secs(2);
const LONGEST_HISTORY: usize = 5;

pub fn run(environment: &Environment, stop: &Stop, object: Object) -> Result<Next> {
    let mut release = Release::new(environment, stop, object)?;
    let mut finalizers: Vec<String> = release.object.finalizers().map(Into::into).collect();
    let (held, suspended) = (finalizers.iter().any(|name| name == FINALIZER), on(release.options.suspend));
    let next = if release.object.is_terminating() {
        if !held || suspended || release.finalize()? {
            finalizers.retain(|name| name != FINALIZER);
            release.patch("/metadata/finalizers", json!(finalizers), AS_CONTROLLER)?;
            return Ok(Next::Never);
        }
        Next::Retry
    } else {
        if !held {
            finalizers.push(FINALIZER.into());
            release.patch("/metadata/finalizers", json!(finalizers), AS_CONTROLLER)?;
        }
        if suspended { Next::Never } else { release.reconcile()? }
    };
    release.status.last_handled_reconcile_at = release.object.annotation(REQUESTED_AT).unwrap_or_default().into();
    if matches!(next, Next::After(_) | Next::Never) {
        release.status.observed_generation = release.generation();
    }
    release.save()?;
    Ok(next)
}

impl Release<'_> {
    /// Whether the HelmRelease may go.
    fn finalize(&mut self) -> Result<bool> {
        let account = self.options.service_account_name.as_ref();
        let account = account.map(|name| ObjectKey::new("", "ServiceAccount", Some(&self.address.namespace), name));
        let can_act = account.map(|key| self.own_api().get(&key)).transpose()?.is_none_or(|found| found.is_some());
        if can_act && self.uninstall(RELEASED)? != Ran::Fully {
            return Ok(false);
        }
        let _ = self.own_api().delete(&self.address.chart_key())?;
        Ok(true)
    }

    fn reconcile(&mut self) -> Result<Next> {
        let chart = self.apply_chart()?;
        self.mark(RECONCILING, Truth::True, "Progressing", "looking at what the release needs");
        self.save()?;
        if let Some(message) = self.unready_dependency()? {
            self.announce(READY, Truth::False, "DependencyNotReady", &message)?;
            return Ok(AWAIT);
        }
        let Some(archive) = self.await_artifact(&chart)? else {
            self.mark(READY, Truth::False, "SourceNotReady", &format!("{} has no artifact for its spec", chart.key()));
            return Ok(AWAIT);
        };
        let (references, inline) =
            (self.options.values_from.as_deref().unwrap_or_default(), self.options.values.clone());
        let values =
            match values::compose(self.own_api(), &self.address.namespace, references, &inline.unwrap_or(json!({})))? {
                Ok(values) => values,
                Err(message) => {
                    return self.announce(READY, Truth::False, "ValuesError", &message).map(|()| Next::Retry);
                }
            };
        if ["DependencyNotReady", "SourceNotReady", "ValuesError"].contains(&self.status.reason(READY)) {
            self.mark(READY, Truth::Unknown, "Progressing", "the release has what it needs");
        }
        let wanted = Wanted {
            chart_name: text(&chart["spec"]["chart"]).into(),
            chart_version: text(&chart["spec"]["version"]).into(),
            config_digest: digest(&values),
            edits_changed: false,
        };
        if self.status.latest().is_some_and(|old| old.name != self.name || old.chart_name != wanted.chart_name) {
            if self.uninstall(RELEASED)? == Ran::Fully {
                self.status.history.clear();
                self.status.clear_failures();
            }
            return Ok(Next::Retry);
        }
        self.note_attempt(&wanted);
        self.converge(Target { archive, values, wanted })
    }

    fn apply_chart(&self) -> Result<Object> {
        let (key, template) = (self.address.chart_key(), &self.object["spec"]["chart"]);
        let mut chart = json!({
            "apiVersion": format!("{SOURCE_GROUP}/v1"), "kind": key.kind, "spec": template["spec"],
            "metadata": {"name": key.name, "namespace": key.namespace, "labels": template["metadata"]["labels"]},
        });
        chart["spec"]["interval"] = self.object["spec"]["interval"].clone();
        Ok(self.own_api().apply(&chart, true, AS_CONTROLLER)??)
    }

    fn unready_dependency(&self) -> Result<Option<String>> {
        for dependency in self.options.depends_on.iter().flatten() {
            let namespace = dependency.namespace.as_ref().unwrap_or(&self.address.namespace);
            let state = match self.own_api().get(&Address::new(namespace, &dependency.name).release_key())? {
                None => "was not found",
                Some(other) if !is_observed(&other) || !other.condition_is_true(READY) => "is not ready",
                Some(_) => continue,
            };
            return Ok(Some(format!("the dependency {namespace}/{} {state}", dependency.name)));
        }
        Ok(None)
    }

    /// Waiting a moment here spares a second pass.
    fn await_artifact(&self, chart: &Object) -> Result<Option<PathBuf>> {
        let mirror = self.environment.cluster.mirror();
        let current = |it: &Object| it.uid() == chart.uid() && generation(it) == generation(chart) && is_observed(it);
        let built =
            mirror.wait_for(SOURCE_WAIT, || self.stop.check().map(|()| mirror.get(&chart.key()).filter(current)))?;
        Ok(built.and_then(|built| built["status"]["artifact"]["path"].as_str().map(Into::into)))
    }

    /// Anything new to try gets a fresh budget of retries.
    fn note_attempt(&mut self, wanted: &Wanted) {
        let (token, reset) = self.request(RESET_AT, &self.status.last_handled_reset_at);
        let attempt = (self.generation(), wanted.chart_version.clone(), wanted.config_digest.clone());
        let status = &mut self.status;
        let last = (
            status.last_attempted_generation,
            status.last_attempted_revision.clone(),
            status.last_attempted_config_digest.clone(),
        );
        if reset || attempt != last {
            status.clear_failures();
        }
        (status.last_attempted_generation, status.last_attempted_revision, status.last_attempted_config_digest) =
            attempt;
        status.last_handled_reset_at = token;
    }

    fn converge(&mut self, mut target: Target) -> Result<Next> {
        let interval = Next::After(self.options.interval.map_or(Duration::MAX, |span| span.0));
        let mut done = Vec::new();
        loop {
            let (state, storage, differences) = match self.observe(&mut target.wanted)? {
                Ok(observed) => observed,
                Err(why) => {
                    self.mark(READY, Truth::False, "StateError", &format!("the release's state is unknown: {why}"));
                    return Ok(Next::Retry);
                }
            };
            let (token, forced) = self.request(FORCE_AT, &self.status.last_handled_force_at);
            self.status.last_handled_force_at = token;
            let decision = decide::choose(&state, forced, &storage.numbers(), &self.options, &self.status);
            self.environment.log(&self.address, &format!("{state:?}, so {decision:?}"))?;
            self.take_note(&state, &differences)?;
            let action = match decision {
                Decision::Act(action) if action.repeats(&done) => return Ok(self.break_off(false).unwrap_or(interval)),
                Decision::Act(action) => action,
                Decision::Stall(reason) => return Ok(self.stall(reason)),
                Decision::Done => {
                    self.status.remove(RECONCILING);
                    self.summarize();
                    return Ok(interval);
                }
            };
            let running = format!("running {action:?}");
            self.mark(RECONCILING, Truth::True, "Progressing", &running);
            if action.is_release() || action == Action::CorrectDrift {
                self.mark(READY, Truth::Unknown, "Progressing", &running);
            }
            self.save()?;
            let ran = self.act(action, &mut target, &storage, &differences)?;
            let retries =
                FailurePolicy::active(&self.options, &self.status).is_some_and(|it| it.retry_interval.is_some());
            if ran == Ran::NotAtAll && !retries {
                return Ok(Next::Retry);
            }
            if ran == Ran::NotAtAll || action.is_remediation() {
                return Ok(self.break_off(true).unwrap_or_else(|| self.stall(RETRIES_EXCEEDED)));
            }
            done.push(action);
        }
    }

    fn observe(&self, wanted: &mut Wanted) -> Result<Result<(State, Storage, Vec<Difference>), String>> {
        let storage = match Storage::read(self, &self.name) {
            Ok(storage) => storage,
            Err(error) => return Ok(Err(error.downcast::<crate::api::Refusal>()?.message)),
        };
        let seen =
            (self.status.observed_post_renderers_digest.clone(), self.status.observed_common_metadata_digest.clone());
        wanted.edits_changed = self.status.observed_generation != self.generation() && self.edit_digests() != seen;
        Ok(match decide::classify(storage.snapshot().as_ref(), wanted, &self.options, &self.status) {
            Ok(State::InSync) => drift::detect(self, text(&storage.payload["manifest"]))?.map(|differences| {
                (if differences.is_empty() { State::InSync } else { State::Drifted }, storage, differences)
            }),
            state => state.map(|state| (state, storage, Vec::new())),
        })
    }

    /// What finding a release in a state does to its status, whatever is then done about it.
    fn take_note(&mut self, state: &State, differences: &[Difference]) -> Result<()> {
        let ignores_tests =
            FailurePolicy::active(&self.options, &self.status).is_some_and(|it| it.ignores_test_failures);
        let good = decide::last_good(&self.status, ignores_tests).map(|good| good.version);
        let recovered = match (self.status.is(REMEDIATED, Truth::True), self.status.reason(RELEASED)) {
            (true, _) | (_, "UpgradeFailed") => Some("UpgradeSucceeded"),
            (_, "InstallFailed") => Some("InstallSucceeded"),
            _ => None,
        };
        match state {
            State::Unmanaged => self.status.history.clear(),
            State::Drifted => self.environment.emit(&self.address, "DriftDetected", &drift::describe(differences))?,
            State::InSync | State::Untested => {
                if let Some(reason) = recovered {
                    self.status.remove(REMEDIATED);
                    self.mark(RELEASED, Truth::True, reason, "the deployed revision is the one that the spec asks for");
                }
            }
            _ => {}
        }
        let mut kept = 0;
        self.status.history.retain(|snapshot| {
            kept += 1;
            good.map_or(kept <= LONGEST_HISTORY, |good| kept == 1 || snapshot.version == good)
        });
        Ok(())
    }

    /// Ends a pass that has more to do. `None` if the retries are spent.
    fn break_off(&mut self, remediated: bool) -> Option<Next> {
        let next = decide::next_attempt(remediated, &self.options, &self.status);
        match next {
            Some(_) => self.mark(RECONCILING, Truth::True, "ProgressingWithRetry", "another attempt follows"),
            None => self.status.remove(RECONCILING),
        }
        next
    }

    fn stall(&mut self, reason: &str) -> Next {
        self.mark(STALLED, Truth::True, reason, "no further attempt is made until the spec changes");
        Next::Never
    }
}
