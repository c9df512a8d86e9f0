//! Waits for Flux to finish with a request, to give up, or to go in circles.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use driftsim_cluster::{Awaited, StallWatch};
use driftsim_core::{object::Object, scenario::engines::FluxOptions};

use super::{
    events::FluxEvent,
    installation::Installation,
    objects::{DEFAULT_TIMEOUT, FORCE_AT, REQUESTED_AT, ReleaseAddress, generation, is_observed},
    progress::{ReconcileRequest, RequestProgress},
    status::{RECONCILING, ReleaseStatus},
    versions::options_of,
};

/// How long a HelmRelease must stay as it is to show that no pass is running.
const QUIET: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestEnd {
    Finished,
    /// Flux would go on waiting or retrying.
    Endless,
    /// Nothing was to be seen for the whole of [`patience`].
    Silent,
    /// The caller's own condition held.
    Stopped,
}

pub struct Followed {
    pub end: RequestEnd,
    pub status: ReleaseStatus,
    pub events: Vec<FluxEvent>,
}

/// A timeout holds for each hook and each wait, so one action may take several times as long.
pub fn patience(options: &FluxOptions) -> Duration {
    let timeouts = [
        options.timeout.or(Some(DEFAULT_TIMEOUT)),
        options.install.as_ref().and_then(|it| it.timeout),
        options.upgrade.as_ref().and_then(|it| it.timeout),
        options.test.as_ref().and_then(|it| it.timeout),
        options.rollback.as_ref().and_then(|it| it.timeout),
        options.uninstall.as_ref().and_then(|it| it.timeout),
    ];
    timeouts.into_iter().flatten().map(|span| span.0).max().unwrap_or_default() * 5 + Duration::from_secs(120)
}

/// One request on its way.
pub struct RequestFollower<'a> {
    flux: &'a Installation,
    release: ReleaseAddress,
    /// The resource version of the newest state seen.
    version: u64,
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

    /// A loop that writes is halted before this returns, so that the cluster can be looked at in peace.
    pub fn follow(&mut self, stop: &dyn Fn() -> bool) -> Result<Followed> {
        let patience = patience(&self.request.options);
        let mut status = self.request.before.clone();
        let mut phase = (RequestProgress::Working, 0);
        let mut since = Instant::now();
        // The model ends its own waits. The real controller cannot be told to, but what it waits for is noted before a
        // remediation takes that away.
        let is_real = !self.flux.controllers().is_model();
        let mut watch = is_real.then(|| self.flux.cluster.watch_for_stall(Awaited { workloads: true, jobs: true }));
        let end = self.flux.wait_for(patience * 20, || {
            watch.as_mut().map(StallWatch::poll).transpose()?;
            if stop() {
                return Ok(Some(RequestEnd::Stopped));
            }
            let mirror = self.flux.cluster.mirror();
            if let Some(seen) =
                mirror.get(&self.release.release_key()).filter(|it| it.resource_version() > self.version)
            {
                status = ReleaseStatus::of(&seen)?;
                self.version = seen.resource_version();
            }
            let stalled = mirror
                .get(&self.release.chart_key())
                .is_some_and(|it| is_observed(&it) && it.condition_is_true("Stalled"));
            let progress = self.request.progress(&status, &self.events(), stalled);
            if (progress, status.failures) != phase {
                phase = (progress, status.failures);
                since = Instant::now();
            }
            Ok(match progress {
                RequestProgress::Finished => Some(RequestEnd::Finished),
                RequestProgress::Looping { .. } => Some(RequestEnd::Endless),
                RequestProgress::Blocked(grace) => (since.elapsed() > grace).then_some(RequestEnd::Endless),
                RequestProgress::Working => (since.elapsed() > patience).then_some(RequestEnd::Silent),
                RequestProgress::Resting => {
                    self.request.token = token(&self.flux.poke(&self.release)??);
                    None
                }
            })
        })?;
        let end = end.unwrap_or(RequestEnd::Silent);
        ensure!(
            end != RequestEnd::Silent
                || status.conditions.iter().any(|it| it.observed_generation == self.request.generation),
            "helm-controller did not take up HelmRelease/{} in {} s",
            self.release.name,
            patience.as_secs()
        );
        if end == RequestEnd::Endless && phase.0 == (RequestProgress::Looping { writes: true }) {
            status = self.halt(patience)?.unwrap_or(status);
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
        let mut since = Instant::now();
        self.flux.wait_for(limit, || {
            let Some(seen) = self.flux.cluster.mirror().get(&hidden.key()) else { return Ok(None) };
            if seen.resource_version() != version {
                version = seen.resource_version();
                since = Instant::now();
            }
            if since.elapsed() < QUIET {
                return Ok(None);
            }
            // Another pass may have begun just before. Flux cannot update the conditions of an object that it does not see.
            let status = ReleaseStatus::of(&seen)?;
            let newest = self.flux.newest_revision(&ReleaseAddress::of_release(&seen))?;
            let busy = newest.is_some_and(|it| it.status.starts_with("pending") || it.status == "uninstalling");
            Ok((!busy || status.reason(RECONCILING) != "Progressing").then_some(status))
        })
    }
}

fn token(release: &Object) -> String {
    release.annotation(REQUESTED_AT).unwrap_or_default().into()
}
