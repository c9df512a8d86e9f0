//! The `apply` step, made by the real kubectl so that its three-way merge is the one users get.

use anyhow::Result;
use driftsim_cluster::{ExpectedObjects, api::Resource};
use driftsim_core::{
    object::Object,
    plan::Applied,
    recording::{Actor, Declared, Outcome, Role},
};
use driftsim_host::{clock::Wait, process::Command, programs::Program};

use super::{exported::portable, testbed::Testbed};

/// The objects of an `apply` step, each with the namespace that it lands in. `served` are the kinds that the cluster knows.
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

/// The objects of an `apply` step, as this cluster is to get them.
pub(super) fn objects_of(testbed: &Testbed, applied: &Applied) -> Vec<Object> {
    let mirror = testbed.cluster().mirror();
    let objects = placed(applied, testbed.recorder.kinds()).into_iter();
    objects.map(|object| portable(object, |key| mirror.get(key))).collect()
}

/// Applies the objects as the user.
pub(super) fn run(testbed: &mut Testbed, applied: &Applied) -> Result<Outcome> {
    let objects = objects_of(testbed, applied);
    let declared = objects.iter().map(|object| Declared::new(object.clone(), "", Role::Resource)).collect();
    testbed.cluster().expect(ExpectedObjects { objects: Some(declared), ..ExpectedObjects::default() })?;
    // CRDs go first and are given time to be served, so that one file can hold a CRD and its objects.
    let (crds, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object.key().is_crd());
    let outcome = kubectl_apply(testbed, applied, &crds)?;
    if outcome != Outcome::Succeeded {
        return Ok(outcome);
    }
    if !crds.is_empty() && !others.is_empty() {
        testbed.settle()?;
    }
    kubectl_apply(testbed, applied, &others)
}

/// Gives `objects` to kubectl, with the flags that the step asks for.
fn kubectl_apply(testbed: &Testbed, applied: &Applied, objects: &[Object]) -> Result<Outcome> {
    if objects.is_empty() {
        return Ok(Outcome::Succeeded);
    }
    let cluster = testbed.cluster();
    let mut kubectl = Command::new(testbed.context.programs.get(Program::Kubectl, None)?.path)
        .env("HOME", cluster.workspace().dir("kubectl")?)
        .flag("kubeconfig", cluster.kubeconfig(Actor::User))
        .args(["apply", "--filename=-"]);
    if applied.server_side {
        kubectl = kubectl.args(["--server-side", "--force-conflicts"]);
    }
    if let Some(manager) = &applied.manager {
        kubectl = kubectl.flag("field-manager", manager);
    }
    // kubectl validates a `List` on the client, which refuses the partial objects of a server-side apply.
    let stream: String = objects.iter().map(|object| format!("{}\n", **object)).collect();
    let output = kubectl.stdin(stream).output(cluster.clock().duration(Wait::KubectlApply))?;
    Ok(if output.success() { Outcome::Succeeded } else { Outcome::Failed { message: output.stderr.trim().into() } })
}
