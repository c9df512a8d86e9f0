//! The custom resource as one pass edits it.

use std::time::SystemTime;

use anyhow::Result;
use driftsim_cluster::api::{Api, Reply};
use driftsim_core::object::{Object, items};
use driftsim_core::stored_release::StoredRelease;
use serde_json::{Value, json};

use super::objects::WRITE;
use crate::helm_operator::resource::PREFIX;

/// The status and the finalizer of the custom resource during one pass. Every write names the resource version that the
/// pass began with, and so is lost if someone else has written since.
pub struct ResourceStatus<'a> {
    api: &'a Api,
    resource: Object,
    conditions: Vec<Value>,
    deployed_release: Value,
}

/// The name of the operator's finalizer.
fn finalizer() -> String {
    format!("{PREFIX}uninstall-release")
}

impl<'a> ResourceStatus<'a> {
    pub fn of(api: &'a Api, resource: &Object) -> Self {
        let status = &resource["status"];
        let conditions = items(&status["conditions"]).to_vec();
        let deployed_release = status["deployedRelease"].clone();
        Self { api, resource: resource.clone(), conditions, deployed_release }
    }

    /// Sets a condition. Its transition time stays unless its status changes.
    pub fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        let old = self.conditions.iter().position(|condition| condition["type"] == kind);
        let since = match old.map(|index| &self.conditions[index]) {
            Some(old) if old["status"] == status => old["lastTransitionTime"].clone(),
            _ => humantime::format_rfc3339_seconds(SystemTime::now()).to_string().into(),
        };
        let condition =
            json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since});
        match old {
            Some(index) => self.conditions[index] = condition,
            None => self.conditions.push(condition),
        }
    }

    /// Removes a condition.
    pub fn clear(&mut self, kind: &str) {
        self.conditions.retain(|condition| condition["type"] != kind);
    }

    /// Reports `stored` as the deployed revision.
    pub fn set_deployed(&mut self, stored: &StoredRelease) -> Result<()> {
        self.set("Deployed", true, if stored.revision == 1 { "InstallSuccessful" } else { "UpgradeSuccessful" }, "");
        self.deployed_release = json!({"name": stored.name, "manifest": stored.payload()?["manifest"]});
        Ok(())
    }

    /// The manifest that was last deployed. It outlasts Helm's storage.
    pub fn manifest(&self) -> Option<&str> {
        self.deployed_release["manifest"].as_str()
    }

    pub fn has_finalizer(&self) -> bool {
        self.resource.finalizers().any(|name| name == finalizer())
    }

    /// Adds or removes the operator's finalizer in the cluster.
    pub fn set_finalizer(&mut self, present: bool) -> Result<Reply<()>> {
        if self.has_finalizer() == present {
            return Ok(Ok(()));
        }
        let others = self.resource.finalizers().map(String::from).filter(|name| *name != finalizer());
        let mut resource = self.resource.to_value();
        resource["metadata"]["finalizers"] = others.chain(present.then(finalizer)).collect();
        Ok(self.api.replace(&resource, WRITE)?.map(|written| self.resource = written))
    }

    /// Writes the status to the cluster, if it has changed.
    pub fn write(&mut self) -> Result<Reply<()>> {
        let mut resource = self.resource.to_value();
        resource["status"] = json!({"conditions": self.conditions, "deployedRelease": self.deployed_release});
        if resource["status"] == self.resource["status"] {
            return Ok(Ok(()));
        }
        Ok(self.api.replace(&resource, WRITE.to("status"))?.map(|written| self.resource = written))
    }
}
