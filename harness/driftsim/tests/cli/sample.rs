//! The bundled scenarios that every `cargo test` runs.

/// Folders below `scenarios`, each with a fault and its fixed twin.
/// Together they expect every check that any bundled scenario expects, which a test in `findings.rs` verifies.
pub const FOLDERS: &[&str] = &[
    "argocd3-tracking-orphan",
    "autoscaler-drops-replicas",
    "chart-refactored",
    "config-no-restart",
    "crd-dropped",
    "crds-in-two-sources",
    "field-newly-required",
    "finalizer-blocks-namespace",
    "flux-drift-modes",
    "flux-kustomization-renamed",
    "handover-regenerates-password",
    "helm4-scaled-by-hand",
    "hook-webhook-left",
    "operator-random-template",
    "pvc-renamed",
    "secret-key-missing",
    "selector-immutable",
    "static-conversion-service",
    "tag-lags",
];
