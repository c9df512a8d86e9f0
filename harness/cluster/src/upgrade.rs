//! Upgrades Kubernetes under a running cluster.

use anyhow::{Context, Result};
use driftsim_core::{
    object::Object,
    recording::{Actor, probe::RemovedApi},
};
use driftsim_host::{clock::Wait, programs::Programs};

use crate::{api::Resource, handle::Cluster};

impl Cluster {
    /// Restarts the control plane in another version on the same etcd, and returns the APIs that it no longer serves.
    /// [`Self::drain`] upgrades the nodes.
    pub fn upgrade(&self, programs: &Programs, version: &str) -> Result<Vec<RemovedApi>> {
        let plane = &self.backend.local().context("only a local cluster can be upgraded")?.plane;
        let api = self.api(Actor::Harness);
        let mirror = self.mirror();
        mirror.barrier()?;
        let before = api.discover()?;
        *self.upgraded.lock().unwrap() = plane.upgrade(programs, version)?;

        // The server is ready before it has read the CRDs.
        let crds = mirror.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
        let is_served = |crd: &&Object| crd.condition_is_true("Established") && !crd.is_terminating();
        let custom: Vec<Resource> = crds.iter().filter(is_served).flat_map(Resource::served_by).collect();
        let is_among = |one: &Resource, all: &[Resource]| all.iter().any(|other| other.path(None) == one.path(None));
        let complete = |now: &Vec<Resource>| custom.iter().all(|one| is_among(one, now));
        let limit = self.clock().duration(Wait::CrdsServed);
        let now = mirror
            .wait_for(limit, || self.ensure_running().and_then(|()| Ok(Some(api.discover()?).filter(complete))))?;
        let now = now.with_context(|| format!("Kubernetes {version} did not serve the CRDs within {limit:?}"))?;
        mirror.follow_upgrade(&now);

        // Helm would go on believing its list of the old server's kinds.
        for home in std::fs::read_dir(self.workspace().path())?.flatten() {
            let _ = std::fs::remove_dir_all(home.path().join(".kube/cache"));
        }
        let removed = before.iter().filter(|old| old.watchable && !is_among(old, &now)).map(|old| RemovedApi {
            api_version: old.api_version(),
            kind: old.kind.clone(),
            kubernetes: self.version(),
            successor: now
                .iter()
                .find(|new| (&new.group, &new.kind) == (&old.group, &old.kind))
                .map(Resource::api_version),
        });
        Ok(removed.collect())
    }
}
