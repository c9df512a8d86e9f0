//! A HelmRelease's settings for each Helm action.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::scenario::Span;

/// A HelmRelease's `install`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FluxInstall {
    /// The default is the HelmRelease's `timeout`.
    pub timeout: Option<Span>,
    /// Whether a failure is remediated or just retried.
    pub strategy: Option<ActionStrategy>,
    /// What to do after a failure.
    pub remediation: Option<Remediation>,
    /// What to do with `crds/`. The default is `Create`.
    pub crds: Option<CrdPolicy>,
    /// Do not wait for the objects to be ready.
    pub disable_wait: Option<bool>,
    /// Do not wait for Jobs to complete.
    pub disable_wait_for_jobs: Option<bool>,
    /// Run no hooks.
    pub disable_hooks: Option<bool>,
    /// Refuse objects that exist and belong to no release or to another.
    pub disable_take_ownership: Option<bool>,
    /// Do not validate objects against the cluster's schemas.
    #[serde(rename = "disableOpenAPIValidation")]
    pub disable_open_api_validation: Option<bool>,
    /// Do not validate the values against the chart's schema.
    pub disable_schema_validation: Option<bool>,
    /// The default is `true`.
    pub server_side_apply: Option<bool>,
    /// Reuse the name of a release that was uninstalled with `keepHistory`.
    pub replace: Option<bool>,
    /// It has no effect, because driftsim creates the namespace.
    pub create_namespace: Option<bool>,
    /// It has no effect in Flux 2.8; use `crds: Skip`.
    #[serde(rename = "skipCRDs")]
    pub skip_crds: Option<bool>,
}

/// A HelmRelease's `upgrade`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FluxUpgrade {
    /// The default is the HelmRelease's `timeout`.
    pub timeout: Option<Span>,
    /// Whether a failure is remediated or just retried.
    pub strategy: Option<ActionStrategy>,
    /// What to do after a failure.
    pub remediation: Option<Remediation>,
    /// What to do with `crds/`. The default is `Create`.
    pub crds: Option<CrdPolicy>,
    /// Do not wait for the objects to be ready.
    pub disable_wait: Option<bool>,
    /// Do not wait for Jobs to complete.
    pub disable_wait_for_jobs: Option<bool>,
    /// Run no hooks.
    pub disable_hooks: Option<bool>,
    /// Refuse objects that exist and belong to no release or to another.
    pub disable_take_ownership: Option<bool>,
    /// Do not validate objects against the cluster's schemas.
    #[serde(rename = "disableOpenAPIValidation")]
    pub disable_open_api_validation: Option<bool>,
    /// Do not validate the values against the chart's schema.
    pub disable_schema_validation: Option<bool>,
    /// The default is `auto`: as the stored revision was applied.
    pub server_side_apply: Option<ApplyMode>,
    /// Replace objects whole. It has no effect under server-side apply.
    pub force: Option<bool>,
    /// After a failure, delete the objects that this action created.
    pub cleanup_on_fail: Option<bool>,
    /// Merge the values over the previous revision's.
    pub preserve_values: Option<bool>,
}

/// A HelmRelease's `rollback`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FluxRollback {
    /// The default is the HelmRelease's `timeout`.
    pub timeout: Option<Span>,
    /// Do not wait for the objects to be ready.
    pub disable_wait: Option<bool>,
    /// Do not wait for Jobs to complete.
    pub disable_wait_for_jobs: Option<bool>,
    /// Run no hooks.
    pub disable_hooks: Option<bool>,
    /// The default is `auto`: as the stored revision was applied.
    pub server_side_apply: Option<ApplyMode>,
    /// Replace objects whole. It has no effect under server-side apply.
    pub force: Option<bool>,
    /// After a failure, delete the objects that this action created.
    pub cleanup_on_fail: Option<bool>,
    /// It has no effect in Flux 2.8.
    pub recreate: Option<bool>,
}

/// A HelmRelease's `uninstall`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FluxUninstall {
    /// The default is the HelmRelease's `timeout`.
    pub timeout: Option<Span>,
    /// Do not wait for the objects to go.
    pub disable_wait: Option<bool>,
    /// Run no hooks.
    pub disable_hooks: Option<bool>,
    /// Keep the revisions in Helm's storage.
    pub keep_history: Option<bool>,
    /// The default is `background`.
    pub deletion_propagation: Option<Propagation>,
}

/// A HelmRelease's `test`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FluxTest {
    /// Run the tests after each install and upgrade.
    pub enable: Option<bool>,
    /// The default is the HelmRelease's `timeout`.
    pub timeout: Option<Span>,
    /// A failed test does not fail the release.
    pub ignore_failures: Option<bool>,
    /// The tests to run or to leave out.
    pub filters: Option<Vec<TestFilter>>,
}

/// One test, by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestFilter {
    /// The name of the test's hook.
    pub name: String,
    /// Leave it out.
    pub exclude: Option<bool>,
}

/// The answer to a failed install or upgrade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ActionStrategy {
    /// The default is `RemediateOnFailure`.
    pub name: ActionStrategyName,
    /// The time between retries under `RetryOnFailure`. driftsim asks for them sooner.
    pub retry_interval: Option<Span>,
}

/// Follow `remediation`, or upgrade again without limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ActionStrategyName {
    RemediateOnFailure,
    RetryOnFailure,
}

/// How a failed install or upgrade is undone and tried again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Remediation {
    /// How often to try again. The default is 0; a negative number is no limit.
    pub retries: Option<i64>,
    /// Undo the last failure too. The default is `true` only for an upgrade with `retries` above 0.
    pub remediate_last_failure: Option<bool>,
    /// The default is `test.ignoreFailures`.
    pub ignore_test_failures: Option<bool>,
    /// For upgrades only. The default is `rollback`.
    pub strategy: Option<RemediationStrategy>,
}

/// How a failed upgrade is undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RemediationStrategy {
    Rollback,
    Uninstall,
}

/// Leave `crds/` alone, create what is missing, or also replace what exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CrdPolicy {
    Skip,
    Create,
    CreateReplace,
}

/// Whether objects are applied on the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApplyMode {
    Auto,
    Enabled,
    Disabled,
}

/// What a deletion does to the objects that the deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}
