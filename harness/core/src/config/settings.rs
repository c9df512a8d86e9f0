//! The engines' settings that upgrade notes may change. A pull request can edit them, so they are few: none starts a
//! program or names a file or a host.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::engines::{
    argocd::IgnoreDifferences,
    flux::{CrdPolicy, PostRenderer, ValuesReference},
};

/// Each block is spelt as in a scenario, and counts only under its engine. The lists of several steps add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EngineSettings {
    /// Flags for the `helm` engine.
    helm: Option<HelmSettings>,
    /// Application fields.
    argocd: Option<ArgoCdSettings>,
    /// HelmRelease fields.
    flux: Option<FluxSettings>,
}

/// The flags of the `helm` engine that upgrade notes may set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct HelmSettings {
    /// Helm 4's `--force-conflicts`.
    force_conflicts: Option<bool>,
    /// `--reset-then-reuse-values`, in place of `--reuse-values`.
    reset_then_reuse_values: Option<bool>,
}

/// The fields of an Application that upgrade notes may set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ArgoCdSettings {
    /// `spec.syncPolicy`. Syncs stay automated.
    sync_policy: Option<SyncSettings>,
    /// `spec.ignoreDifferences`.
    ignore_differences: Option<Vec<IgnoreDifferences>>,
}

/// The part of an Application's sync policy that upgrade notes may set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SyncSettings {
    /// Such as `ServerSideApply=true`.
    sync_options: Option<Vec<String>>,
}

/// The fields of a HelmRelease that upgrade notes may set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct FluxSettings {
    /// `spec.upgrade`.
    upgrade: Option<UpgradeSettings>,
    /// `spec.valuesFrom`.
    values_from: Option<Vec<ValuesReference>>,
    /// `spec.postRenderers`.
    post_renderers: Option<Vec<PostRenderer>>,
}

/// The part of a HelmRelease's `upgrade` that upgrade notes may set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct UpgradeSettings {
    /// What an upgrade does with `crds/`.
    crds: Option<CrdPolicy>,
}
