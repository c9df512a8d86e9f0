//! Waits for Flux to finish with a request, to give up, or to go in circles.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use driftsim_core::{object::Object, scenario::engines::FluxOptions};
use driftsim_host::clock::Wait;

use super::{
    events::FluxEvent,
    installation::Installation,
    objects::{DEFAULT_TIMEOUT, FORCE_AT, REQUESTED_AT, ReleaseAddress, generation, is_observed},
    progress::{ReconcileRequest, RequestProgress},
    status::{RECONCILING, ReleaseStatus},
    versions::options_of,
};

/// How the following of a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestEnd {
    Finished,
    /// Flux would go on waiting or retrying.
    Endless,
    /// Nothing was to be seen for the whole of [`longest_action`].
    Silent,
    /// The caller's own condition held.
    Stopped,
}

/// The end of a request, with the HelmRelease's last status and the events since the request.
pub struct Followed {
    pub end: RequestEnd,
    pub status: ReleaseStatus,
    pub events: Vec<FluxEvent>,
}

/// Returns the longest time that one Helm action may take. A timeout holds for each hook and each wait in it.
pub fn longest_action(options: &FluxOptions) -> Duration {
    let timeouts = [
        options.timeout.or(Some(DEFAULT_TIMEOUT)),
        options.install.as_ref().and_then(|install| install.timeout),
        options.upgrade.as_ref().and_then(|upgrade| upgrade.timeout),
        options.test.as_ref().and_then(|test| test.timeout),
        options.rollback.as_ref().and_then(|rollback| rollback.timeout),
        options.uninstall.as_ref().and_then(|uninstall| uninstall.timeout),
    ];
    let longest = timeouts.into_iter().flatten().map(|timeout| timeout.0).max().unwrap_or_default();
    longest * 5 + Wait::HelmControllerSlack.unscaled()
}

/// Returns the longest time that one request may take, with ten tries and their remediations.
pub fn longest_request(options: &FluxOptions) -> Duration {
    longest_action(options) * 20
}

/// One request on its way.
pub struct RequestFollower<'a> {
    flux: &'a Installation,
    release: ReleaseAddress,
    /// The resource version of the newest state seen.
    version: u64,
    /// The place among helm-controller's events just before the request.
    mark: usize,
    pub request: ReconcileRequest,
}

impl<'a> RequestFollower<'a> {
    /// `written` is the server's answer to the request, and `mark` the place among the events just before it.
    pub fn new(flux: &'a Installation, written: &Object, mark: usize, rounds: i64) -> Result<Self> {
        let mut before = ReleaseStatus::of(written)?;
        if before.last_attempted_generation != generation(written) {
            before.clear_failures();
        }
        let options = options_of(written).context("cannot read the HelmRelease's spec")?;
        let force = Some(token(written)).filter(|token| written.annotation(FORCE_AT) == Some(token));
        let request =
            ReconcileRequest { token: token(written), generation: generation(written), force, options, before, rounds };
        Ok(Self { flux, release: written.into(), version: written.resource_version(), mark, request })
    }

    /// Waits for the request's end, or until `stop` holds. A loop that writes is halted, so that the cluster can settle.
    /// With `halts_any_loop`, so is one that fails before it does, since each of its passes still applies the chart's CRDs.
    pub fn follow(&mut self, stop: &dyn Fn() -> bool, halts_any_loop: bool) -> Result<Followed> {
        let clock = self.flux.cluster.clock();
        let mirror = self.flux.cluster.mirror();
        let action_limit = longest_action(&self.request.options);
        let mut status = self.request.before.clone();
        let mut progress = RequestProgress::Working;
        let mut failures = 0;
        // Runs since the progress or the number of failures last changed.
        let mut unchanged = clock.start_for(action_limit);
        let end = self.flux.wait_for(longest_request(&self.request.options), || {
            if stop() {
                return Ok(Some(RequestEnd::Stopped));
            }
            if let Some(seen) = mirror.get(&self.release.release_key())
                && seen.resource_version() > self.version
            {
                status = ReleaseStatus::of(&seen)?;
                self.version = seen.resource_version();
            }
            let chart = mirror.get(&self.release.chart_key());
            let chart_is_stalled = chart.is_some_and(|chart| is_observed(&chart) && chart.condition_is_true("Stalled"));
            let now = self.request.progress(&status, &self.events(), chart_is_stalled);
            if now != progress || status.failures != failures {
                progress = now;
                failures = status.failures;
                unchanged.restart();
            }
            Ok(match progress {
                RequestProgress::Finished => Some(RequestEnd::Finished),
                RequestProgress::Looping { .. } => Some(RequestEnd::Endless),
                RequestProgress::Blocked(wait) => {
                    (unchanged.elapsed() > clock.duration(wait)).then_some(RequestEnd::Endless)
                }
                RequestProgress::Working => unchanged.has_expired().then_some(RequestEnd::Silent),
                RequestProgress::Resting => {
                    self.request.token = token(&self.flux.poke(&self.release)??);
                    None
                }
            })
        })?;
        let end = end.unwrap_or(RequestEnd::Silent);
        let is_taken_up =
            status.conditions.iter().any(|condition| condition.observed_generation == self.request.generation);
        ensure!(
            end != RequestEnd::Silent || is_taken_up,
            "helm-controller did not take up HelmRelease/{} in {} s",
            self.release.name,
            action_limit.as_secs()
        );
        if end == RequestEnd::Endless
            && matches!(progress, RequestProgress::Looping { writes } if writes || halts_any_loop)
        {
            status = self.halt(action_limit)?.unwrap_or(status);
        }
        Ok(Followed { end, status, events: self.events() })
    }

    fn events(&self) -> Vec<FluxEvent> {
        self.flux.events.since(self.mark, &self.release)
    }

    /// Lets the running pass end, and returns the status that it leaves.
    fn halt(&self, limit: Duration) -> Result<Option<ReleaseStatus>> {
        let Ok(hidden) = self.flux.hide(&self.release)? else { return Ok(None) };
        let mut version = hidden.resource_version();
        let mut unchanged = self.flux.cluster.clock().start(Wait::LastPassOfALoop);
        self.flux.wait_for(limit, || {
            let Some(seen) = self.flux.cluster.mirror().get(&hidden.key()) else { return Ok(None) };
            if seen.resource_version() != version {
                version = seen.resource_version();
                unchanged.restart();
            }
            if !unchanged.has_expired() {
                return Ok(None);
            }
            // Another pass may have begun just before. Flux cannot update the conditions of an object that it does not see.
            let status = ReleaseStatus::of(&seen)?;
            let newest = self.flux.newest_revision_of(&seen)?;
            let is_busy = newest
                .is_some_and(|revision| revision.status.starts_with("pending") || revision.status == "uninstalling");
            Ok((!is_busy || status.reason(RECONCILING) != "Progressing").then_some(status))
        })
    }
}

fn token(release: &Object) -> String {
    release.annotation(REQUESTED_AT).unwrap_or_default().into()
}
