//! The fields of an Argo CD Application that bear on a delivery.

mod check;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{InputError, values::Values};

/// Fields of the Application, and Argo CD's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ArgoCdOptions {
    /// `spec.syncPolicy`. The default is automated sync with prune and self-heal.
    pub sync_policy: Option<SyncPolicy>,
    /// `spec.ignoreDifferences`.
    pub ignore_differences: Option<Vec<IgnoreDifferences>>,
    /// `spec.source`: how the step's chart is rendered.
    pub source: Option<OwnSource>,
    /// Further sources, after the step's chart. Of two copies of an object, Argo CD takes the later.
    pub sources: Option<Vec<FurtherSource>>,
    /// The Application's annotations, such as `argocd.argoproj.io/compare-options`.
    pub annotations: Option<BTreeMap<String, String>>,
    /// The Application's `operation`, for manual syncs.
    pub operation: Option<ApplicationOperation>,
    /// Keys of the `argocd-cm` ConfigMap, such as `application.resourceTrackingMethod`. They hold for all releases.
    #[serde(alias = "argocd-cm")]
    pub argocd_cm: Option<Map<String, Value>>,
}

/// When and how Argo CD syncs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SyncPolicy {
    /// Sync each new commit. Without it, each step is a manual sync.
    pub automated: Option<Automated>,
    /// Such as `ServerSideApply=true`.
    pub sync_options: Option<Vec<String>>,
    /// How often a failed sync is tried again. The default is 5 times for automated syncs, and never for manual ones.
    pub retry: Option<SyncRetry>,
    /// Labels and annotations for the release's namespace. Needs `CreateNamespace=true`.
    pub managed_namespace_metadata: Option<NamespaceMetadata>,
}

/// Automated sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Automated {
    /// `false` turns automated sync off.
    pub enabled: Option<bool>,
    /// Delete objects that are no longer rendered.
    pub prune: Option<bool>,
    /// Sync when the cluster changes, too.
    pub self_heal: Option<bool>,
    /// Sync even if that prunes every object.
    pub allow_empty: Option<bool>,
}

/// Retries of a failed sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SyncRetry {
    /// A negative number means no limit.
    pub limit: Option<i64>,
    /// Accepted but not waited for: a retry starts once the cluster has settled.
    pub backoff: Option<SyncBackoff>,
    /// Retry with the newest commit. Argo CD 3.2 and later.
    pub refresh: Option<bool>,
}

/// The time between retries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SyncBackoff {
    /// The first pause.
    pub duration: Option<String>,
    /// What each pause is multiplied by.
    pub factor: Option<u32>,
    /// The longest pause.
    pub max_duration: Option<String>,
}

/// What Argo CD sets on the release's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NamespaceMetadata {
    /// The namespace's labels.
    pub labels: Option<BTreeMap<String, String>>,
    /// The namespace's annotations.
    pub annotations: Option<BTreeMap<String, String>>,
}

/// Fields that Argo CD leaves out when it compares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct IgnoreDifferences {
    /// The API group, or `*`. The default is the core group.
    pub group: Option<String>,
    /// The kind, or `*`. Required.
    pub kind: Option<String>,
    /// Only the object of this name.
    pub name: Option<String>,
    /// Only objects in this namespace.
    pub namespace: Option<String>,
    /// Such as `/spec/replicas`.
    pub json_pointers: Vec<String>,
    /// Such as `.webhooks[]?.clientConfig.caBundle`.
    pub jq_path_expressions: Vec<String>,
    /// The fields that these field managers own.
    pub managed_fields_managers: Vec<String>,
}

/// The source that holds the step's chart or manifests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OwnSource {
    /// How a chart is rendered.
    pub helm: Option<SourceHelm>,
    /// How a folder of plain manifests is read.
    pub directory: Option<SourceDirectory>,
}

/// How Argo CD reads a folder that has no kustomization.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SourceDirectory {
    /// Read its subfolders too.
    pub recurse: Option<bool>,
}

/// Another chart in the same Application. It does not get the step's values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FurtherSource {
    /// A chart reference.
    pub chart: String,
    /// How it is rendered.
    pub helm: Option<SourceHelm>,
}

/// A source's `helm` block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SourceHelm {
    /// `.Release.Name`. The default is the release's name.
    pub release_name: Option<String>,
    /// Leave out the chart's `crds/` folder.
    pub skip_crds: Option<bool>,
    /// Leave out the chart's tests. Not in Argo CD 2.12.
    pub skip_tests: Option<bool>,
    /// Do not check values against `values.schema.json`. Not in Argo CD 2.12.
    pub skip_schema_validation: Option<bool>,
    /// Values files inside the chart, such as `values-prod.yaml`.
    pub value_files: Option<Vec<String>>,
    /// Pass over `valueFiles` that the chart lacks.
    pub ignore_missing_value_files: Option<bool>,
    /// Values as YAML text, merged over the files and under the step's values.
    pub values: Option<String>,
    /// Values as a map. It replaces `values`.
    pub values_object: Option<Map<String, Value>>,
    /// `--set` arguments, which override all other values.
    pub parameters: Option<Vec<HelmParameter>>,
    /// `--set-file` arguments.
    pub file_parameters: Option<Vec<FileParameter>>,
}

/// One `--set` argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HelmParameter {
    /// Such as `image.tag`.
    pub name: String,
    /// Write `$$` for a dollar sign.
    pub value: String,
    /// Use `--set-string`.
    #[serde(default)]
    pub force_string: bool,
}

/// One `--set-file` argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileParameter {
    /// The key to set.
    pub name: String,
    /// A file inside the chart.
    pub path: String,
}

/// A manual operation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Operation")]
pub struct ApplicationOperation {
    /// What `argocd app sync` would be given.
    pub sync: Option<ManualSync>,
}

/// A manual sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ManualSync {
    /// `--prune`. The default is `true`.
    pub prune: Option<bool>,
}

impl ArgoCdOptions {
    /// The charts of further sources, as written, each with the dotted path to it in this block.
    pub fn other_charts(&self) -> Vec<(String, &str)> {
        let sources = self.sources.iter().flatten().enumerate();
        sources.map(|(index, source)| (format!("sources.{index}.chart"), source.chart.as_str())).collect()
    }

    /// The automated sync in force, or `None` if syncs are manual.
    pub fn automated(&self) -> Option<Automated> {
        let Some(policy) = &self.sync_policy else {
            return Some(Automated { prune: Some(true), self_heal: Some(true), ..Automated::default() });
        };
        policy.automated.clone().filter(|automated| automated.enabled != Some(false))
    }

    /// The `helm` block of the step's own chart.
    pub fn own_helm(&self) -> Option<&SourceHelm> {
        self.source.as_ref()?.helm.as_ref()
    }
}

impl SourceHelm {
    /// The values written in the block itself.
    pub fn inline_values(&self) -> Result<Values, InputError> {
        let mut values = Values::default();
        match (&self.values_object, &self.values) {
            (Some(map), _) => values.push_tree(map.clone().into()),
            (None, Some(text)) => values.push_text("values", text)?,
            (None, None) => {}
        }
        Ok(values)
    }
}

impl HelmParameter {
    /// The expression that Argo CD hands to Helm: commas split only a `{list}`.
    pub fn expression(&self) -> String {
        let value = self.value.replace("$$", "$");
        let is_list = value.starts_with('{') && value.ends_with('}');
        format!("{}={}", self.name, if is_list { value } else { value.replace(r"\,", ",").replace(',', r"\,") })
    }
}
