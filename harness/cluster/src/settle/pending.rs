//! Describes an object that is not at rest, and what it waits for.

use std::time::Duration;

use anyhow::Result;
use driftsim_core::object::{Object, items};
use driftsim_host::clock::Wait;
use serde_json::{Value, json};

use crate::{
    api::{Api, Patch, Write},
    objects::template_pod,
};

/// An object that is not at rest.
pub struct Pending {
    pub object: Object,
    /// The words for the object's state in the report.
    pub state: String,
    pub wait: WaitsFor,
}

/// What an object waits for, which decides how long settling waits with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitsFor {
    /// A controller will move the object on.
    Controller,
    /// A controller will move the object on, unless the API server refuses it this write.
    Write(ControllerWrite),
    /// A controller moves the object on soon or never, and nothing tells which.
    UncertainController,
    /// A scheduler, kubelet or volume driver moves the object on within this time, or never.
    Node(Duration),
    /// One of the workload's pods cannot start. The controllers get this long for the others, and a kubelet for its
    /// Events.
    Stuck(Wait),
    /// A lease runs out, or a container shows whether it stays up, within this time. This is never reported.
    Silently(Duration),
    /// The object stays as it is because the scenario says so, once the controllers have had their turn. This is never
    /// reported.
    Intended,
    /// Nothing will change the object.
    Never,
}

/// The write that a controller needs to make for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControllerWrite {
    CreatePod,
    Update,
    Delete,
}

impl Pending {
    pub fn new(object: &Object, state: impl Into<String>, wait: WaitsFor) -> Self {
        Self { object: object.clone(), state: state.into(), wait }
    }

    /// Returns the UID and the state, which stay equal for as long as the same object stays in the same state.
    pub fn id(&self) -> (String, String) {
        (self.object.uid().into(), self.state.clone())
    }
}

impl ControllerWrite {
    /// Tries the write as a dry run, and returns the server's reason if it refuses.
    /// Most controllers tell of a refusal only in an Event, and then back off.
    pub fn refusal(self, api: &Api, object: &Object) -> Result<Option<String>> {
        let write = Write::by("driftsim").dry_run();
        let (what, refusal) = match self {
            Self::CreatePod => ("its pods are refused", api.create(&next_pod(object), write)?.err()),
            Self::Update => ("it cannot be updated", api.patch_as(object, Patch::Merge(&json!({})), write)?.err()),
            Self::Delete => ("it cannot be deleted", api.delete_with(object, &json!({"dryRun": ["All"]}))?.err()),
        };
        Ok(refusal.filter(|refusal| ![404, 409].contains(&refusal.code)).map(|refusal| format!("{what}: {refusal}")))
    }
}

/// Builds the pod that a workload's controller would create next, with the claims of its templates.
fn next_pod(workload: &Object) -> Value {
    let mut pod = template_pod(workload).to_value();
    // A fixed name keeps the server's message the same from run to run.
    pod["metadata"]["name"] = format!("{}-next", workload.name()).into();
    let claims = items(&workload["spec"]["volumeClaimTemplates"]).iter().map(|claim| &claim["metadata"]["name"]);
    let mut volumes = items(&pod["spec"]["volumes"]).to_vec();
    for name in claims {
        volumes.retain(|volume| volume["name"] != *name);
        volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    }
    pod["spec"]["volumes"] = volumes.into();
    pod
}
