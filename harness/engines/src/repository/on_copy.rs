//! The engine's own part of a copied cluster.
//!
//! Its settings tell what a repository leaves open. Its units and CRDs are taken out of the copy, and the base is
//! delivered over the rest, so that the engine of the trial learns what is its own.

use std::sync::Arc;

use driftsim_core::{
    copy::ClusterCopy,
    object::{Object, ObjectKey},
    recording::UncopiedKind,
    scenario::EngineKind,
    stored_release::StoredRelease,
};

use super::{
    definition::Declarations,
    keys::{cluster_key, is_engines, is_unit, key_of},
};

/// The engine to which an object gives orders, or whose kind of such objects a CRD defines.
pub fn engine_behind(object: &Object) -> Option<EngineKind> {
    let crd = object.as_crd();
    let key = if object.key().is_crd() { ObjectKey::new(crd.group(), crd.kind(), None, "") } else { object.key() };
    is_engines(&key).then(|| if key.group == "argoproj.io" { EngineKind::ArgoCd } else { EngineKind::Flux })
}

/// The copy without the CRDs and the objects that `engine` brings along in a trial.
pub fn without_engine(copy: &Arc<ClusterCopy>, engine: EngineKind) -> Arc<ClusterCopy> {
    let (own, objects): (Vec<_>, Vec<_>) =
        copy.objects.iter().cloned().partition(|object| engine_behind(object) == Some(engine));
    if own.is_empty() {
        return copy.clone();
    }
    let mut rest = ClusterCopy { objects, ..ClusterCopy::clone(copy) };
    for crd in own.iter().filter(|object| object.key().is_crd()).map(|object| object.as_crd()) {
        let lack = UncopiedKind { group: crd.group().into(), kind: crd.kind().into(), namespace: None, refusal: None };
        rest.origin.uncopied.insert(lack);
    }
    rest.into()
}

/// The objects of a copy that decide how units are built: values, variables, sources, projects and the engine's setup.
pub fn declarations_of(copy: &ClusterCopy) -> Declarations {
    let decides = |object: &&Object| match (object.group(), object.kind()) {
        ("", "ConfigMap") | ("argoproj.io", "ArgoCD") | ("fluxcd.controlplane.io", "FluxInstance") => true,
        // The name and the address in a Secret that registers a cluster are substitutes.
        ("", "Secret") => {
            StoredRelease::of(object).is_none() && object.label("argocd.argoproj.io/secret-type").is_none()
        }
        ("apps", "Deployment" | "StatefulSet") => {
            matches!(object.label("app.kubernetes.io/part-of"), Some("argocd" | "flux"))
        }
        _ => engine_behind(object).is_some() && !is_unit(&object.key()) && object.kind() != "HelmChart",
    };
    copy.objects.iter().filter(decides).map(|object| (key_of(object), (object.clone(), cluster_key()))).collect()
}
