//! The `apply` step, made by the real kubectl so that its three-way merge is the one users get.

use std::time::Duration;

use anyhow::Result;
use driftsim_cluster::api::Resource;
use driftsim_core::{
    object::Object,
    plan::Applied,
    recording::{Actor, Outcome},
};
use driftsim_host::{process::Command, programs::Program};

use super::{exported::portable, session::Session};

const LIMIT: Duration = Duration::from_secs(120);

/// The objects, each with the namespace that it lands in.
fn placed<'a>(applied: &Applied, served: impl Iterator<Item = &'a Resource>) -> Vec<Object> {
    let objects: Vec<Object> = applied.objects.iter().cloned().map(Object::from).collect();
    let defined = objects.iter().filter(|object| object.key().is_crd()).flat_map(Resource::served_by);
    let clusterwide: Vec<Resource> = served.cloned().chain(defined).filter(|resource| !resource.namespaced).collect();
    let place = |object: &Object| {
        let mut value = object.to_value();
        if let Some(metadata) = value["metadata"].as_object_mut() {
            metadata.remove("namespace");
            if !clusterwide.iter().any(|resource| object.key().is(&resource.group, &resource.kind)) {
                metadata.insert("namespace".into(), object.namespace().unwrap_or(&applied.namespace).into());
            }
        }
        Object::from(value)
    };
    objects.iter().map(place).collect()
}

impl Session<'_> {
    /// The objects as this cluster is to get them.
    pub fn objects_of(&self, applied: &Applied) -> Vec<Object> {
        let mirror = self.context.cluster.mirror();
        let objects = placed(applied, self.recorder.kinds()).into_iter();
        objects.map(|object| portable(object, |key| mirror.get(key))).collect()
    }

    pub fn apply(&mut self, applied: &Applied) -> Result<Outcome> {
        let cluster = self.context.cluster.clone();
        let kubectl = Command::new(self.context.programs.get(Program::Kubectl, None)?.path)
            .env("HOME", cluster.workspace().dir("kubectl")?)
            .flag("kubeconfig", cluster.kubeconfig(Actor::User))
            .args(["apply", "--filename=-"])
            .args(applied.server_side.then_some(["--server-side", "--force-conflicts"]).into_iter().flatten())
            .args(applied.manager.iter().map(|manager| format!("--field-manager={manager}")));
        let objects = self.objects_of(applied);
        self.announce_own(&objects)?;
        // CRDs go first and are given time to be served, so that one file can hold a CRD and its objects.
        let (crds, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object.key().is_crd());
        for (index, objects) in [&crds, &others].into_iter().enumerate().filter(|(_, objects)| !objects.is_empty()) {
            if index > 0 && !crds.is_empty() {
                self.settle()?;
            }
            // kubectl validates a `List` on the client, which refuses the partial objects of a server-side apply.
            let stream: String = objects.iter().map(|object| format!("{}\n", **object)).collect();
            let output = kubectl.clone().stdin(stream).output(LIMIT)?;
            if !output.success() {
                return Ok(Outcome::Failed { message: output.stderr.trim().into() });
            }
        }
        Ok(Outcome::Succeeded)
    }
}
