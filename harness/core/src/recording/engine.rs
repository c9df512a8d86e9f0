//! What a recording says of the engine.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::scenario::EngineKind;

/// The engine that is in charge during one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EngineInfo {
    pub kind: EngineKind,
    pub facts: EngineFacts,
    /// The version of each of the engine's programs.
    pub programs: BTreeMap<String, String>,
}

/// How an engine behaves, so that checks need not ask for its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EngineFacts {
    /// The engine passes over a unit again and again without being asked.
    pub reconciles: bool,
    /// The engine renders against the cluster, so templates can use `lookup` and `.Release.IsUpgrade`.
    pub looks_up: bool,
    /// The engine keeps a rendering until the next commit or hard refresh.
    pub caches_rendering: bool,
    /// The engine keeps its own record of what it delivered, and reads that to upgrade or remove a unit.
    pub stores_manifest: bool,
    /// The engine applies, owns and prunes what is in `crds/` like any template.
    pub manages_crd_folder: bool,
    /// The engine's uninstall deletes CRDs that are templates.
    pub deletes_crds: bool,
    /// The engine prunes an object even if it has an owner reference.
    pub prunes_owned: bool,
    /// The engine obeys `Prune=false` and `Delete=false` in the annotation `argocd.argoproj.io/sync-options`.
    pub reads_sync_options: bool,
}

impl EngineFacts {
    /// Helm's facts. Every engine that has Helm built in shares them, apart from `reconciles`.
    pub const HELM: Self = Self {
        reconciles: false,
        looks_up: true,
        caches_rendering: false,
        stores_manifest: true,
        manages_crd_folder: false,
        deletes_crds: true,
        prunes_owned: true,
        reads_sync_options: false,
    };

    pub const ARGO_CD: Self = Self {
        reconciles: true,
        looks_up: false,
        caches_rendering: true,
        stores_manifest: false,
        manages_crd_folder: true,
        deletes_crds: false,
        prunes_owned: false,
        reads_sync_options: true,
    };
}
