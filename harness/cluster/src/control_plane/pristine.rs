//! What a new control plane holds, and the way back to that after a trial.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::Actor,
};
use driftsim_host::process::pause;

use super::{ControlPlane, commands::ETCD_SOCKET, etcd::Checkpoint};
use crate::{
    api::{Api, Resource},
    mirror::{Mirror, Snapshot},
};

/// How often one control plane is reused. etcd's history and the API server's memory grow with each trial.
const MOST_RESTORES: usize = 50;
/// How long a restore waits for the API server, which renews its OpenAPI index every second. After that the trial gets
/// a new control plane, so this decides no verdict.
const LIMIT: Duration = Duration::from_secs(5);

/// The contents of a control plane before its first trial.
pub(crate) struct PristineState {
    /// etcd's revision at that time.
    revision: u64,
    objects: Snapshot,
    served: Vec<Resource>,
    /// etcd's keys at that revision, which are read when they are first needed.
    checkpoint: Option<Checkpoint>,
    restores: usize,
}

impl PristineState {
    /// Takes the state from the mirror of a control plane on which no trial has begun.
    pub fn of(mirror: &Mirror, api: &Api) -> Result<Self> {
        let (revision, objects) = mirror.consistent_snapshot()?;
        Ok(Self { revision, objects, served: api.discover()?, checkpoint: None, restores: 0 })
    }

    /// Puts etcd's contents back and starts the controllers. Returns a new mirror once the API server is seen to serve
    /// just what it did when it was new. After an error the control plane is of no further use.
    pub(super) fn restore(&mut self, plane: &ControlPlane) -> Result<Mirror> {
        self.restores += 1;
        ensure!(self.restores <= MOST_RESTORES, "it has served its trials");
        plane.ensure_running()?;
        let checkpoint = match &mut self.checkpoint {
            Some(checkpoint) => checkpoint,
            none => none.insert(Checkpoint::at(plane.path("cluster").join(ETCD_SOCKET), self.revision)?),
        };
        let api = &plane.apis[&Actor::Harness];
        checkpoint.restore()?;
        // The API server's own controllers answer the loss of a CRD with writes.
        eventually("discovery", || Ok(discovers(api, &self.served)? && checkpoint.restore()?))?;
        plane.apis.values().for_each(Api::forget_kinds);
        plane.clear_logs()?;
        let mirror = Mirror::from_lists(api)?;
        let go_on = || {
            if let Some(key) = first_difference(&self.objects, &mirror.snapshot()) {
                bail!("{key} is not as on a new control plane");
            }
            plane.start_controllers()?;
            eventually("the OpenAPI index", || describes_only(api, &self.served))
        };
        go_on().inspect_err(|_| mirror.stop())?;
        Ok(mirror)
    }
}

/// Waits until `is_as_new` holds. `what` names it in the error.
fn eventually(what: &str, mut is_as_new: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + LIMIT;
    while !is_as_new()? {
        ensure!(Instant::now() < deadline, "{what} is not as on a new control plane");
        pause(Duration::from_millis(25))?;
    }
    Ok(())
}

/// Whether discovery lists just the `wanted` resources.
fn discovers(api: &Api, wanted: &[Resource]) -> Result<bool> {
    let now = api.discover()?;
    Ok(now.len() == wanted.len() && now.iter().all(|resource| wanted.contains(resource)))
}

/// Whether the OpenAPI index has no group and version beyond the `wanted` ones. Helm validates and patches by OpenAPI.
fn describes_only(api: &Api, wanted: &[Resource]) -> Result<bool> {
    let index = api.get_path("/openapi/v3")??;
    let paths = index["paths"].as_object().into_iter().flat_map(|paths| paths.keys());
    let mut versions = paths.filter_map(|path| path.strip_prefix("apis/")?.split_once('/'));
    Ok(versions
        .all(|(group, version)| wanted.iter().any(|resource| resource.group == group && resource.version == version)))
}

/// Returns the first object that differs between two snapshots in more than its resource version.
fn first_difference(old: &Snapshot, new: &Snapshot) -> Option<ObjectKey> {
    let content = |object: &Object| {
        let mut value = object.to_value();
        value["metadata"]["resourceVersion"].take();
        value
    };
    let mut keys = old.iter().chain(new.iter()).map(|(key, _)| key);
    keys.find(|key| old.get(key) != new.get(key) && old.get(key).map(content) != new.get(key).map(content)).cloned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn listings_may_differ_in_resource_versions_alone() {
        let listing = |objects: &[(&str, &str, &str)]| {
            Snapshot::from_iter(objects.iter().map(|(name, uid, version)| {
                Object::from(
                    json!({"kind": "Node", "metadata": {"name": name, "uid": uid, "resourceVersion": version}}),
                )
            }))
        };
        let differing = |now| first_difference(&listing(&[("a", "1", "5")]), &listing(now)).map(|key| key.name);
        assert_eq!(differing(&[("a", "1", "9")]), None);
        assert_eq!(differing(&[("a", "2", "5")]).unwrap(), "a");
        assert_eq!(differing(&[]).unwrap(), "a");
        assert_eq!(differing(&[("a", "1", "5"), ("b", "2", "6")]).unwrap(), "b");
    }
}
