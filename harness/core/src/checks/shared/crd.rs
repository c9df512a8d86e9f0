//! CRDs and their objects.

use crate::{
    history::{State, Step},
    object::{Object, ObjectKey},
    recording::probe::{Probe, Resources},
};

/// What the probes after a step found out about a CRD's objects.
pub fn resources<'r>(step: &Step<'r>, crd: &ObjectKey) -> Option<&'r Resources> {
    step.probes.iter().find_map(|probe| match probe {
        Probe::Resources(found) if found.crd == *crd => Some(found),
        _ => None,
    })
}

/// The objects in `state` whose kind `crd` defines.
pub fn instances<'a>(crd: &Object, state: &'a State) -> Vec<&'a ObjectKey> {
    state.keys().filter(|key| crd.as_crd().defines(key)).collect()
}

/// The CRD in `state` that defines the kind of the object `key`.
pub fn crd_of<'r>(key: &ObjectKey, state: &State<'r>) -> Option<&'r Object> {
    let crds = state.range(ObjectKey::new("apiextensions.k8s.io", "CustomResourceDefinition", None, "")..);
    crds.take_while(|(own, _)| own.is_crd()).map(|(_, crd)| *crd).find(|crd| crd.as_crd().defines(key))
}
