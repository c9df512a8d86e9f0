//! Keeps a release's self-deleting Jobs in place while the helm program waits.
//!
//! Flux's wait passes a Job with `ttlSecondsAfterFinished` that has gone. The helm
//! program's would time out, if the Job goes before the other objects are ready.

use anyhow::Result;
use driftsim_cluster::api::{Patch, Write};
use driftsim_core::{object::Object, recording::Actor};
use serde_json::{Value, json};

use super::release::ReleasePass;

const FINALIZER: &str = "driftsim/wait";

/// Holds a release's self-deleting Jobs with a finalizer. Dropping the hold lets the Jobs go.
pub struct JobHold<'a> {
    release: &'a ReleasePass<'a>,
    held: Vec<Object>,
}

impl<'a> JobHold<'a> {
    pub fn new(release: &'a ReleasePass<'a>) -> Self {
        Self { release, held: Vec::new() }
    }

    /// Puts the finalizer on each such Job that has appeared since the last call. Hooks have no origin labels, and are
    /// not held.
    pub fn hold_new(&mut self) -> Result<()> {
        let origin = self.release.address.origin_labels();
        for job in self.release.environment.cluster.mirror().of_kind("batch", "Job") {
            let ours = origin.as_object().into_iter().flatten().all(|(name, value)| job.label(name) == value.as_str());
            let expires = job["spec"]["ttlSecondsAfterFinished"].is_number() && !job.is_terminating();
            if ours && expires && self.held.iter().all(|held| held.uid() != job.uid()) {
                self.patch(&job, json!({"finalizers": [FINALIZER]}))?;
                self.held.push(job);
            }
        }
        Ok(())
    }

    /// Merges `metadata` into a Job. The write is the harness's, so that no check takes it for the engine's.
    fn patch(&self, job: &Object, metadata: Value) -> Result<()> {
        let api = self.release.environment.cluster.api(Actor::Harness);
        // A Job that has gone needs no hold.
        let _ = api.patch_as(job, Patch::Strategic(&json!({"metadata": metadata})), Write::by("driftsim"))?;
        Ok(())
    }
}

impl Drop for JobHold<'_> {
    fn drop(&mut self) {
        for job in &self.held {
            let _ = self.patch(job, json!({"$deleteFromPrimitiveList/finalizers": [FINALIZER]}));
        }
    }
}
