//! The writes that the simulated nodes make.

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Need, StandIn},
};
use http::Request;
use serde_json::{Value, json};

use crate::{
    api::{Api, Patch, Reply, Write},
    simulation::{Simulation, seconds_ago},
};

pub(super) const WRITE: Write = Write::by("driftsim-node");

/// Something that the nodes have yet to do for an object.
pub struct NodeAction {
    pub object: Object,
    /// The words for the object's state until the action is done.
    pub state: &'static str,
    pub(super) operation: NodeOperation,
}

/// What an action does.
pub(super) enum NodeOperation {
    /// Does nothing, until a controller or the scheduler has had its turn.
    Wait,
    /// Binds the pod to the node of this name.
    Bind(String),
    /// Merges this into the object's status.
    Status(Value),
    /// Writes a pod's status. `event` is the reason and the message of a warning, and `started` is the pod's workload
    /// if the pod has started.
    Report { status: Value, event: Option<(&'static str, String)>, started: Option<ObjectKey> },
    /// Merges this into the object's spec.
    Patch(Value),
    /// Removes all finalizers but these.
    Finalizers(Vec<Value>),
    /// Creates this other object.
    Create(Value),
    /// Merges this into the object that it names.
    Amend(Value),
    /// Deletes the object without a grace period.
    Delete,
    /// Deletes a finished Job in the place of a hook.
    Sweep { job: Object, hook: ObjectKey },
    /// Takes a need as met, after the write that meets it if there is one.
    StandIn(StandIn, Option<Box<NodeOperation>>),
}

impl NodeAction {
    pub(super) fn new(object: &Object, state: &'static str, operation: NodeOperation) -> Self {
        Self { object: object.clone(), state, operation }
    }

    /// Returns the status that this action would write to its pod.
    #[cfg(test)]
    pub fn reported_status(&self) -> Value {
        let NodeOperation::Report { status, .. } = &self.operation else { panic!("the action is no report") };
        status.clone()
    }

    /// Makes the action's write, and notes its result so that it is not made again too soon.
    pub(super) fn perform(&self, simulation: &Simulation) -> Result<()> {
        let reply = match &self.operation {
            NodeOperation::Wait => return Ok(()),
            // The mirror may not show an object yet that has just been made.
            NodeOperation::StandIn(StandIn { need: Need::Object(key), .. }, None)
                if simulation.api.get(key)?.is_some() =>
            {
                return Ok(());
            }
            NodeOperation::StandIn(stand_in, write) => {
                let reply = write.as_ref().map_or(Ok(Ok(None)), |write| self.write(write, &simulation.api))?;
                if reply.is_ok() {
                    simulation.stand_in(stand_in);
                    // Unless it is bound by now, the object's next write is due at once.
                    if !matches!(write.as_deref(), Some(NodeOperation::Bind(_))) {
                        return Ok(());
                    }
                }
                reply
            }
            NodeOperation::Report { started: Some(workload), .. } => {
                simulation.needs().note_start(workload.clone());
                self.write(&self.operation, &simulation.api)?
            }
            NodeOperation::Sweep { job, hook } => match self.write(&self.operation, &simulation.api)? {
                // The pod's next write is due at once.
                Ok(_) => {
                    let detail =
                        format!("deleted once it had finished, because the hook {hook} may do that and is told to");
                    simulation.disclose(&format!("Job {}", job.name()), &detail);
                    return Ok(());
                }
                refused => refused,
            },
            write => self.write(write, &simulation.api)?,
        };
        simulation.recent_writes.note(&self.object, reply);
        Ok(())
    }

    /// Makes one write. Each names the UID, because a StatefulSet's next pod has the same name.
    fn write(&self, operation: &NodeOperation, api: &Api) -> Result<Reply<Option<Object>>> {
        let object = &self.object;
        let uid = self.object.uid();
        Ok(match operation {
            NodeOperation::Bind(node) => {
                let namespace = object.namespace().unwrap_or_default();
                let name = object.name();
                let binding = json!({
                    "apiVersion": "v1",
                    "kind": "Binding",
                    "metadata": {"name": name, "uid": uid},
                    "target": {"kind": "Node", "name": node},
                });
                let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/binding?fieldManager={}", WRITE.manager);
                let request = Request::post(path).header("content-type", "application/json");
                api.send(request.body(serde_json::to_vec(&binding)?)?)?.map(|_| None)
            }
            NodeOperation::Status(status) | NodeOperation::Report { status, .. } => {
                if let NodeOperation::Report { event: Some((reason, message)), .. } = operation {
                    // A kubelet, too, goes on if its Event is refused.
                    let _ = api.create(&warning(object, reason, message), WRITE)?;
                }
                let patch = json!({"metadata": {"uid": uid}, "status": status});
                api.patch_as(object, Patch::Merge(&patch), WRITE.to("status"))?.map(Some)
            }
            NodeOperation::Patch(spec) => {
                let patch = json!({"metadata": {"uid": uid}, "spec": spec});
                api.patch_as(object, Patch::Strategic(&patch), WRITE)?.map(Some)
            }
            NodeOperation::Finalizers(kept) => {
                let patch = json!({"metadata": {"uid": uid, "finalizers": kept}});
                api.patch_as(object, Patch::Merge(&patch), WRITE)?.map(|_| None)
            }
            NodeOperation::Create(other) => api.create(other, WRITE)?.map(|_| None),
            NodeOperation::Amend(other) => api.patch_as(other, Patch::Merge(other), WRITE)?.map(|_| None),
            NodeOperation::Delete => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                api.delete_with(object, &options)?.map(|()| None)
            }
            NodeOperation::Sweep { job, hook } => {
                // A deletion has no field manager, but findings name the one in its query as the client.
                let query = form_urlencoded::Serializer::new(String::new())
                    .append_pair("fieldManager", &hook.to_string())
                    .finish();
                let path = format!(
                    "/apis/batch/v1/namespaces/{}/jobs/{}?{query}",
                    job.namespace().unwrap_or_default(),
                    job.name()
                );
                let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": job.uid()}});
                let request = Request::delete(path).header("content-type", "application/json");
                api.send(request.body(serde_json::to_vec(&options)?)?)?.map(|_| None)
            }
            NodeOperation::Wait | NodeOperation::StandIn(..) => Ok(None),
        })
    }
}

/// Builds the Event with which a kubelet warns of a pod.
fn warning(pod: &Object, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{}.{}", pod.uid(), pod.resource_version()), "namespace": pod.namespace()},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid()},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": "kubelet", "host": pod["spec"]["nodeName"]},
        "lastTimestamp": seconds_ago(0),
    })
}
