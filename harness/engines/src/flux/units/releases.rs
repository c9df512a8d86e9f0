//! Follows one request to helm-controller on a thread of its own, so that other units go on meanwhile.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use driftsim_cluster::{Awaited, Worker};
use driftsim_core::object::Object;
use serde_json::json;

use crate::{
    flux::{
        follow::{RequestEnd, RequestFollower},
        installation::Installation,
        objects::{REQUESTED_AT, RESET_AT, ReleaseAddress, WATCHED, generation},
        progress::{ROUNDS, explain},
        status::{READY, Truth},
    },
    repository::{Progress, Retry},
};

pub(super) struct Request {
    /// The UID and generation that it is about.
    edition: (String, i64),
    progress: Arc<Mutex<Progress>>,
    worker: Worker,
}

impl Request {
    /// With `afresh` its failures so far are forgotten.
    pub fn start(flux: &Arc<Installation>, release: &Object, version: &str, afresh: bool) -> Result<Option<Self>> {
        let mark = flux.events.mark();
        let token = flux.token();
        let mut patch = json!({"metadata": {"labels": {WATCHED: "true"}, "annotations": {REQUESTED_AT: token, RESET_AT: afresh.then_some(&token)}}});
        // A suspended release gets a turn only in the base of a change that resumes it.
        if release["spec"]["suspend"] == true {
            patch["spec"] = json!({"suspend": null});
        }
        let Ok(written) = flux.edit(&ReleaseAddress::from(release), &patch)? else { return Ok(None) };
        let edition = (written.uid().into(), generation(&written));
        let progress = Arc::new(Mutex::new(Progress::Working));
        let flux = flux.clone();
        let version = version.to_string();
        let result = progress.clone();
        let worker = Worker::spawn("the watch on a HelmRelease", move |stop| {
            // The real controller cannot be told to stop waiting, and the user's time-out may be long.
            let is_real = !flux.controllers().is_model();
            let watch = Mutex::new(flux.cluster.watch_for_stall(Awaited { workloads: true, jobs: true }));
            let stall = Mutex::new(None);
            let ends = || {
                *stall.lock().unwrap() = is_real.then(|| watch.lock().unwrap().poll().ok().flatten()).flatten();
                stop.is_set() || stall.lock().unwrap().is_some()
            };
            let mut follower = RequestFollower::new(&flux, &written, mark, ROUNDS)?;
            let followed = follower.follow(&ends)?;
            let message = || explain(&followed.status, &followed.events);
            let is_blocked = ["DependencyNotReady", "SourceNotReady", "ValuesError", "ArtifactFailed"]
                .contains(&followed.status.reason(READY));
            *result.lock().unwrap() = match followed.end {
                RequestEnd::Finished if !followed.status.is(READY, Truth::True) => {
                    Progress::Failed(message(), Retry::No)
                }
                RequestEnd::Finished => match follower.request.failure(&followed.status, &followed.events, &version) {
                    Some(failure) => Progress::Failed(failure, Retry::No),
                    None => Progress::Ready,
                },
                RequestEnd::Endless if is_blocked => Progress::Failed(message(), Retry::No),
                RequestEnd::Endless => Progress::Failed(message(), Retry::Endless),
                RequestEnd::Silent | RequestEnd::Stopped => {
                    Progress::Waiting(stall.lock().unwrap().take().unwrap_or_else(message))
                }
            };
            flux.cluster.mirror().wake();
            Ok(())
        });
        Ok(Some(Self { edition, progress, worker }))
    }

    /// The mirror may still show an earlier generation.
    pub fn is_about(&self, release: &Object) -> bool {
        self.edition.0 == release.uid() && self.edition.1 >= generation(release)
    }

    pub fn progress(&self) -> Result<Progress> {
        let has_ended = self.worker.has_ended();
        let progress = self.progress.lock().unwrap().clone();
        if has_ended && progress == Progress::Working {
            self.worker.ensure_running()?;
        }
        Ok(progress)
    }
}
