//! Follows one request to helm-controller on a thread of its own, so that other units go on meanwhile.

use std::{
    cell::RefCell,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Result, bail};
use driftsim_cluster::{Awaited, Stop, Worker};
use driftsim_core::object::Object;

use super::{
    follow::{Followed, RequestEnd, RequestFollower, longest_request},
    installation::Installation,
    objects::generation,
    progress::{ReconcileRequest, explain},
    status::READY,
    versions::options_of,
};
use crate::driver::{Retry, UnitProgress};

/// The reasons of the `Ready` condition with which helm-controller waits for something outside the release.
const BLOCKED: [&str; 4] = ["DependencyNotReady", "SourceNotReady", "ValuesError", "ArtifactFailed"];

/// How a request is to be followed.
pub(super) struct WatchOptions {
    /// The place among helm-controller's events just before the request was written.
    pub mark: usize,
    /// The chart version that the request must deliver.
    pub version: String,
    /// How many failures of a kind that has no limit make a loop.
    pub rounds: i64,
    /// The release is one of a repository's, which driftsim itself has tried again when another unit comes up.
    ///
    /// Every loop of it is then halted. Its watch also ends when the real helm-controller waits for pods that cannot start:
    /// that cannot be told to stop waiting, and a timeout that driftsim has not chosen may be long.
    pub is_in_repository: bool,
}

/// How a request ended.
pub(super) struct WatchEnd {
    pub progress: UnitProgress,
    pub followed: Followed,
    pub request: ReconcileRequest,
}

/// One request on its way through helm-controller.
pub(super) struct ReleaseWatch {
    /// The HelmRelease as the request left it.
    pub written: Object,
    /// The longest time that following this request may take.
    pub limit: Duration,
    end: Arc<OnceLock<WatchEnd>>,
    worker: Worker,
}

impl ReleaseWatch {
    pub fn start(flux: &Arc<Installation>, written: Object, options: WatchOptions) -> Result<Self> {
        let limit = longest_request(&options_of(&written)?);
        let end = Arc::new(OnceLock::new());
        let work = {
            let flux = flux.clone();
            let written = written.clone();
            let end = end.clone();
            move |stop: &Stop| {
                let ended = follow(&flux, &written, &options, stop)?;
                end.get_or_init(|| ended);
                flux.cluster.mirror().wake();
                Ok(())
            }
        };
        Ok(Self { written, limit, end, worker: Worker::spawn("the watch on a HelmRelease", work) })
    }

    /// Whether the request is about this state of the HelmRelease. The mirror may still show an earlier generation.
    pub fn is_about(&self, release: &Object) -> bool {
        self.written.uid() == release.uid() && generation(&self.written) >= generation(release)
    }

    pub fn end(&self) -> Option<&WatchEnd> {
        self.end.get()
    }

    /// Returns the request's progress, or the error that ended the watch.
    pub fn progress(&self) -> Result<UnitProgress> {
        let has_ended = self.worker.has_ended();
        match self.end() {
            Some(end) => Ok(end.progress.clone()),
            None if has_ended => self.worker.ensure_running().map(|()| UnitProgress::Working),
            None => Ok(UnitProgress::Working),
        }
    }
}

fn follow(flux: &Installation, written: &Object, options: &WatchOptions, stop: &Stop) -> Result<WatchEnd> {
    // The model ends its own waits. What the real controller waits for is noted before a remediation takes that away.
    let is_real = !flux.controllers().is_model();
    let stall_watch = RefCell::new(flux.cluster.watch_for_stall(Awaited { workloads: true, jobs: true }));
    let stall = RefCell::new(None);
    let should_stop = || {
        if is_real && let Ok(Some(obstacle)) = stall_watch.borrow_mut().poll() {
            stall.replace(Some(obstacle));
        }
        stop.is_set() || (options.is_in_repository && stall.borrow().is_some())
    };
    let mut follower = RequestFollower::new(flux, written, options.mark, options.rounds)?;
    let followed = follower.follow(&should_stop, options.is_in_repository)?;
    let Followed { status, events, .. } = &followed;
    let progress = match (followed.end, stall.take()) {
        (RequestEnd::Finished, _) => match follower.request.failure(status, events, &options.version) {
            Some(failure) => UnitProgress::Failed(failure, Retry::No),
            None => UnitProgress::Ready,
        },
        (RequestEnd::Endless, _) if BLOCKED.contains(&status.reason(READY)) => {
            UnitProgress::Failed(explain(status, events), Retry::No)
        }
        (RequestEnd::Endless, _) => UnitProgress::Failed(explain(status, events), Retry::Endless),
        (RequestEnd::Silent | RequestEnd::Stopped, Some(obstacle)) => UnitProgress::Waiting(obstacle),
        (RequestEnd::Silent | RequestEnd::Stopped, None) => {
            bail!("helm-controller outlasted its own timeouts on {}: {}", written.key(), explain(status, events))
        }
    };
    Ok(WatchEnd { progress, followed, request: follower.request })
}
