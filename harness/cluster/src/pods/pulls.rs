//! Finds the images that cannot be pulled. On an existing cluster, one of them ends the trial.

use std::{collections::BTreeMap, sync::Mutex};

use anyhow::{Result, bail};
use driftsim_host::clock::{Clock, Timer, Wait};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use super::not_ready::waiting;
use crate::{mirror::Snapshot, objects::PodExt};

/// Returns each image that the pod's kubelet has failed to pull, with its words for that.
pub fn failed_pulls(pod: &Pod) -> impl Iterator<Item = (&str, &str)> {
    pod.container_statuses().filter_map(|status| match waiting(status)? {
        ("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull", message) => Some((image_of(pod, status), message)),
        _ => None,
    })
}

/// Returns a container's image as the pod's spec names it.
fn image_of<'a>(pod: &'a Pod, status: &ContainerStatus) -> &'a str {
    let container = pod.containers().find(|container| container.name == status.name);
    container.and_then(|container| container.image.as_deref()).unwrap_or_default()
}

/// The images that the node has failed to pull and has not got since. A registry's state says nothing about the chart.
/// The failures are remembered, because an engine may delete a hook's pod before the step ends.
#[derive(Default)]
pub struct Pulls(Mutex<BTreeMap<String, FailedPull>>);

/// The first failure to pull one image.
struct FailedPull {
    retries: Timer,
    message: String,
}

impl Pulls {
    /// Notes the pulls that have failed, and forgets those whose container has since started.
    pub fn observe(&self, clock: &Clock, objects: &Snapshot) {
        let mut failed = self.0.lock().unwrap();
        for pod in objects.list::<Pod>() {
            for (image, message) in failed_pulls(&pod) {
                let message = format!("image {image} of {} cannot be pulled: {message}", pod.object.key());
                failed
                    .entry(image.into())
                    .or_insert(FailedPull { retries: clock.start(Wait::ImagePullRetry), message });
            }
            for status in pod.container_statuses().filter(|status| waiting(status).is_none()) {
                failed.remove(image_of(&pod, status));
            }
        }
    }

    /// Fails if the kubelet's retries have not brought an image in time.
    pub fn ensure_none_lasts(&self) -> Result<()> {
        self.ensure_none_that(|pull| pull.retries.has_expired())
    }

    /// Fails if any image is still missing.
    pub fn ensure_none(&self) -> Result<()> {
        self.ensure_none_that(|_| true)
    }

    fn ensure_none_that(&self, counts: impl Fn(&FailedPull) -> bool) -> Result<()> {
        if let Some(FailedPull { message, .. }) = self.0.lock().unwrap().values().find(|pull| counts(pull)) {
            bail!("{message}\n  help: check its name and the registry");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod_in(state: Value) -> Snapshot {
        let spec = json!({"containers": [{"name": "main", "image": "shop:1"}]});
        let status = json!({"containerStatuses": [{"name": "main", "state": state}]});
        Snapshot::from_iter([json!({"apiVersion": "v1", "kind": "Pod", "spec": spec, "status": status}).into()])
    }

    #[test]
    fn a_failed_pull_ends_the_trial_only_if_the_retries_do_not_bring_the_image() {
        let clock = Clock::manual();
        let pulls = Pulls::default();
        pulls.observe(&clock, &pod_in(json!({"waiting": {"reason": "ErrImagePull"}})));
        assert!(pulls.ensure_none_lasts().is_ok() && pulls.ensure_none().is_err());
        clock.advance(clock.duration(Wait::ImagePullRetry));
        assert!(pulls.ensure_none_lasts().unwrap_err().to_string().contains("image shop:1"));
        pulls.observe(&clock, &pod_in(json!({"running": {}})));
        assert!(pulls.ensure_none().is_ok());
    }
}
