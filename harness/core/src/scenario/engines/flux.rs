//! The fields of a HelmRelease's `spec` (`helm.toolkit.fluxcd.io/v2`).

mod actions;
mod check;
mod selector;

use std::collections::BTreeMap;

pub use actions::{
    ActionStrategy, ActionStrategyName, ApplyMode, CrdPolicy, FluxInstall, FluxRollback, FluxTest, FluxUninstall,
    FluxUpgrade, Propagation, Remediation, RemediationStrategy, TestFilter,
};
use schemars::JsonSchema;
pub use selector::Selector;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::scenario::Span;

/// Fields of a HelmRelease's `spec`. The chart, the values, the release's name and its namespace come from the scenario.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FluxOptions {
    /// The time between passes. The default is `1h`, because driftsim asks for each pass that it needs.
    pub interval: Option<Span>,
    /// The limit on each wait of a Helm action. The default is `60s`, where Flux's own is `5m`.
    pub timeout: Option<Span>,
    /// Flux leaves the release alone, even when the HelmRelease is deleted.
    pub suspend: Option<bool>,
    /// How many revisions Helm's storage keeps. The default is 5.
    pub max_history: Option<u32>,
    /// A ServiceAccount in the release's namespace for Flux to act as.
    pub service_account_name: Option<String>,
    /// Keep one Kubernetes client for a whole pass. The model refuses `false`.
    pub persistent_client: Option<bool>,
    /// HelmReleases that must be ready first. Each release's HelmRelease has the release's name and namespace.
    pub depends_on: Option<Vec<Dependency>>,
    /// How to install.
    pub install: Option<FluxInstall>,
    /// How to upgrade.
    pub upgrade: Option<FluxUpgrade>,
    /// Whether and how to run the chart's tests.
    pub test: Option<FluxTest>,
    /// How to roll back a failed upgrade.
    pub rollback: Option<FluxRollback>,
    /// How to uninstall.
    pub uninstall: Option<FluxUninstall>,
    /// What to do about changes made behind Flux's back.
    pub drift_detection: Option<DriftDetection>,
    /// ConfigMaps and Secrets with values, merged in order under the step's own.
    pub values_from: Option<Vec<ValuesReference>>,
    /// Edits to the rendered objects, in order. Hooks and `crds/` are not edited.
    pub post_renderers: Option<Vec<PostRenderer>>,
    /// Labels and annotations for every rendered object.
    pub common_metadata: Option<CommonMetadata>,
    /// How readiness is judged.
    pub wait_strategy: Option<WaitStrategy>,
    /// Readiness rules for custom resources, in CEL. Needs the real controllers.
    pub health_check_exprs: Option<Vec<HealthCheck>>,

    // A scenario may not set the rest. They are read so that `check` can say where they belong, and for the model.
    #[schemars(skip)]
    pub chart: Option<Value>,
    #[schemars(skip)]
    pub chart_ref: Option<Value>,
    #[schemars(skip)]
    pub values: Option<Value>,
    #[schemars(skip)]
    pub release_name: Option<String>,
    #[schemars(skip)]
    pub target_namespace: Option<String>,
    #[schemars(skip)]
    pub storage_namespace: Option<String>,
    #[schemars(skip)]
    pub kube_config: Option<Value>,
}

/// A HelmRelease to wait for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Dependency {
    /// The HelmRelease's name.
    pub name: String,
    /// The default is the namespace of the release that waits.
    pub namespace: Option<String>,
    /// A CEL expression over `self` and `dep` that replaces the test for Ready. Needs the real controllers.
    pub ready_expr: Option<String>,
}

/// Flux's comparison of the cluster with the stored manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DriftDetection {
    /// The default is `disabled`.
    pub mode: Option<DriftMode>,
    /// What to leave out of the comparison.
    pub ignore: Option<Vec<IgnoreRule>>,
}

/// Whether drift is passed over, reported, or reported and corrected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DriftMode {
    #[default]
    Disabled,
    Warn,
    Enabled,
}

/// Fields that may drift.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IgnoreRule {
    /// JSON Pointers, such as `/spec/replicas`. The empty one stands for the whole object.
    pub paths: Vec<String>,
    /// The objects that the rule is for. The default is all.
    pub target: Option<Selector>,
}

/// Values in a ConfigMap or Secret of the release's namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ValuesReference {
    /// The object's kind.
    pub kind: ValuesKind,
    /// The object's name.
    pub name: String,
    /// The key that holds the values. The default is `values.yaml`.
    pub values_key: Option<String>,
    /// Take the key's text as one value, and put it here as `--set` would.
    pub target_path: Option<String>,
    /// Go on if the object or the key is missing.
    pub optional: Option<bool>,
}

/// A kind that can hold values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ValuesKind {
    ConfigMap,
    Secret,
}

/// One round of edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PostRenderer {
    /// The edits, as Kustomize takes them.
    pub kustomize: Kustomize,
}

/// The part of a kustomization that Flux takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kustomize {
    /// Strategic merge patches and JSON patches.
    pub patches: Vec<KustomizePatch>,
    /// Images to replace.
    pub images: Vec<KustomizeImage>,
}

/// A Kustomize patch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KustomizePatch {
    /// The patch, as YAML in a string.
    pub patch: String,
    /// The objects to patch. The default is the one that the patch names.
    pub target: Option<Selector>,
}

/// A replacement for an image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KustomizeImage {
    /// The image to replace, without its tag.
    pub name: String,
    /// The image's new name.
    pub new_name: Option<String>,
    /// The image's new tag.
    pub new_tag: Option<String>,
    /// A digest in place of its tag.
    pub digest: Option<String>,
}

/// Metadata that replaces the chart's own where the keys are equal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommonMetadata {
    /// The labels.
    pub labels: BTreeMap<String, String>,
    /// The annotations.
    pub annotations: BTreeMap<String, String>,
}

/// The rules for readiness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitStrategy {
    /// The default is `poller`.
    pub name: WaitStrategyName,
}

/// kstatus's rules (`poller`) or Helm 3's (`legacy`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WaitStrategyName {
    Poller,
    Legacy,
}

/// CEL expressions that judge one kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HealthCheck {
    /// The kind's group and version.
    pub api_version: String,
    /// The kind.
    pub kind: String,
    /// True for an object that is ready.
    pub current: String,
    /// True for an object that is on its way.
    pub in_progress: Option<String>,
    /// True for an object that has failed.
    pub failed: Option<String>,
}
