//! The part of a cluster that is the same for every back end.

use std::{collections::BTreeMap, sync::Arc};

use driftsim_core::recording::Actor;
use driftsim_host::process::Workspace;

use crate::{api::Api, simulation::Simulation};

/// The connections, versions and folder that every back end provides.
pub struct Access {
    pub apis: BTreeMap<Actor, Api>,
    /// The version of Kubernetes at the start.
    pub version: String,
    /// The version of each of the cluster's programs at the start.
    pub programs: BTreeMap<String, String>,
    pub simulation: Arc<Simulation>,
    /// The trial's folder, which holds each actor's kubeconfig and the audit log.
    pub workspace: Workspace,
}
