//! What a copy of the cluster tells of a release that its own file leaves out.

use std::collections::BTreeMap;

use driftsim_core::{
    copy::ClusterCopy,
    object::{Object, ObjectKey},
};
use driftsim_engines::variables_of;

use super::release::ReleaseManifests;

const KUSTOMIZE_GROUP: &str = "kustomize.toolkit.fluxcd.io";

/// The groups whose objects are copied from every namespace, since a file need not say where its release is.
pub(super) const UNIT_GROUPS: [&str; 3] = ["argoproj.io", "helm.toolkit.fluxcd.io", KUSTOMIZE_GROUP];

/// The Application or HelmRelease that runs for a release, unless the copy has none or several.
pub(super) fn running<'a>(copy: &'a ClusterCopy, release: &ReleaseManifests) -> Option<&'a Object> {
    let own = &release.object;
    let fits = |object: &&Object| {
        object.key().is(own.group(), own.kind())
            && object.name() == own.name()
            && own.namespace().is_none_or(|namespace| object.namespace() == Some(namespace))
    };
    let [only] = copy.objects.iter().filter(fits).collect::<Vec<_>>()[..] else { return None };
    Some(only)
}

/// The Kustomization that has applied a running release.
pub(super) fn applier(running: &Object) -> Option<ObjectKey> {
    let name = running.label(&format!("{KUSTOMIZE_GROUP}/name"))?;
    Some(ObjectKey::new(KUSTOMIZE_GROUP, "Kustomization", running.label(&format!("{KUSTOMIZE_GROUP}/namespace")), name))
}

/// Puts a release into the namespace in which it runs, and returns the variables that it gets there.
pub(super) fn complete(copy: &ClusterCopy, release: &mut ReleaseManifests) -> BTreeMap<String, String> {
    let Some(running) = running(copy, release) else { return BTreeMap::new() };
    if release.object.namespace().is_none() {
        let unplaced = release.support.iter_mut().filter(|object| object.namespace() == Some("default"));
        for object in unplaced.chain([&mut release.object]) {
            let mut placed = object.to_value();
            placed["metadata"]["namespace"] = running.namespace().into();
            *object = placed.into();
        }
    }
    applier(running).map(|kustomization| variables_of(copy, &kustomization)).unwrap_or_default()
}
