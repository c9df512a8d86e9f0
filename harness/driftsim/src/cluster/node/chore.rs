use anyhow::Result;
use driftsim_core::{
    object::{Object, items},
    scenario::ClusterKind,
};
use http::Request;
use serde_json::{Value, json};

use super::{machine::NODE_NAME, outage, pods, volumes};
use crate::{
    api::{Api, Patch, Reply, Write},
    cluster::{network, scene::Scene},
};

pub(super) const WRITE: Write = Write::by("driftsim-node");

/// Something that the node has yet to do for an object.
pub struct Chore {
    pub object: Object,
    /// The object's state until then.
    pub state: &'static str,
    pub(super) action: Action,
}

pub(super) enum Action {
    Bind,
    Status(Value),
    Patch(Value),
    Create(Value),
    Remove,
}

/// Where pods run, little is left to simulate: outages, and on kind the load balancer that it lacks.
pub fn chores(scene: &Scene) -> Vec<Chore> {
    let mirror = &scene.mirror;
    let all = mirror.of_kind("", "Pod").into_iter();
    let mut chores: Vec<Chore> = match scene.kind {
        ClusterKind::Local => all.filter_map(|pod| pods::chore(scene, pod)).chain(volumes::chores(mirror)).collect(),
        _ => all.filter_map(|pod| outage::chore(scene, pod)).collect(),
    };
    if scene.kind != ClusterKind::Existing {
        let mut exposed = mirror.of_kind("", "Service");
        exposed.retain(|service| service["spec"]["type"] == "LoadBalancer");
        exposed.extend(mirror.of_kind("networking.k8s.io", "Ingress"));
        chores.extend(exposed.into_iter().filter_map(address));
    }
    chores
}

fn address(object: Object) -> Option<Chore> {
    let wants_one = !object.is_terminating() && object.annotation("driftsim/address") != Some("none");
    let lacks_one = wants_one && items(&object["status"]["loadBalancer"]["ingress"]).is_empty();
    let action = Action::Status(json!({"loadBalancer": {"ingress": [{"ip": network::LOAD_BALANCER}]}}));
    lacks_one.then_some(Chore { object, state: "has no address", action })
}

/// One pass over everything that is due.
pub fn work(scene: &Scene) -> Result<()> {
    for chore in chores(scene).iter().filter(|chore| scene.attempts.is_due(&chore.object)) {
        if scene.kind.runs_pods() && matches!(chore.action, Action::Status(_)) {
            scene.disclose("load balancer", "LoadBalancer Services and Ingresses get an address that leads nowhere");
        }
        scene.attempts.note(&chore.object, chore.perform(&scene.api)?);
    }
    Ok(())
}

impl Chore {
    // Each write names the UID, because a StatefulSet's next pod has the same name.
    fn perform(&self, api: &Api) -> Result<Reply<Option<Object>>> {
        let (object, uid) = (&self.object, self.object.uid());
        Ok(match &self.action {
            Action::Bind => {
                let (namespace, name) = (object.namespace().unwrap_or_default(), object.name());
                let binding = json!({
                    "apiVersion": "v1",
                    "kind": "Binding",
                    "metadata": {"name": name, "uid": uid},
                    "target": {"kind": "Node", "name": NODE_NAME},
                });
                let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/binding?fieldManager={}", WRITE.manager);
                let request = Request::post(path).header("content-type", "application/json");
                api.send(request.body(serde_json::to_vec(&binding)?)?)?.map(|_| None)
            }
            Action::Status(status) => {
                let patch = json!({"metadata": {"uid": uid}, "status": status});
                api.patch_as(object, Patch::Merge(&patch), WRITE.to("status"))?.map(Some)
            }
            Action::Patch(spec) => {
                let patch = json!({"metadata": {"uid": uid}, "spec": spec});
                api.patch_as(object, Patch::Strategic(&patch), WRITE)?.map(Some)
            }
            Action::Create(other) => api.create(other, WRITE)?.map(|_| None),
            Action::Remove => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                api.delete_with(object, &options)?.map(|()| None)
            }
        })
    }
}
