//! The local cluster: a real control plane as child processes, with a simulated node.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::{
    object::{ObjectKey, ObjectPattern},
    recording::{Actor, Simulated},
};

use crate::{api::Api, mirror::Mirror, process::Workspace, programs::Programs};

/// One fresh cluster. Dropping it stops the watches, then the programs, and removes its folder.
pub struct Cluster {
    mirror: Mirror,
    workspace: Workspace,
}

/// The actor behind a user name in the audit log.
pub fn actor_of(_user: &str) -> Actor {
    Actor::Kubernetes
}

impl Cluster {
    /// Returns once the control plane is ready, its controllers run, and the built-in objects are in the mirror.
    pub fn start(_programs: &Programs, _kubernetes: Option<&str>) -> Result<Self> {
        anyhow::bail!("not written yet")
    }

    /// The trial's private folder, with a short path.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    pub fn mirror(&self) -> &Mirror {
        &self.mirror
    }

    /// A connection with all rights, under the actor's own user name.
    pub fn api(&self, _actor: Actor) -> &Api {
        unimplemented!()
    }

    pub fn kubeconfig(&self, _actor: Actor) -> PathBuf {
        unimplemented!()
    }

    /// JSON Lines at level Metadata: every completed write request, logged before its response ends.
    pub fn audit_log(&self) -> PathBuf {
        unimplemented!()
    }

    /// Such as `1.34.3`.
    pub fn version(&self) -> &str {
        unimplemented!()
    }

    pub fn programs(&self) -> BTreeMap<String, String> {
        unimplemented!()
    }

    /// What has been simulated so far.
    pub fn simulated(&self) -> Vec<Simulated> {
        unimplemented!()
    }

    /// Fails with the cause if one of its programs or simulations has stopped.
    pub fn ensure_running(&self) -> Result<()> {
        unimplemented!()
    }

    /// Waits until Kubernetes' controllers and the simulated node have nothing left to do.
    /// Returns what did not come to rest, each with its last state.
    pub fn settle(&self) -> Result<Vec<(ObjectKey, String)>> {
        unimplemented!()
    }

    /// Keeps the pods of matching workloads unready, present and future ones, or ends that.
    pub fn set_outage(&self, _workload: &ObjectPattern, _down: bool) {
        unimplemented!()
    }
}
