//! The top-level keys of a scenario file. The doc comments of these types are the text of its reference page.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Allow, ApiServerSettings, Architecture, ClusterKind, Companion, Expect, Matrix, OneOrMany, WrittenStep,
    controller::Controller,
    engines::{ArgoCdOptions, FluxOptions, HelmOperatorOptions, HelmOptions, TerraformOptions},
    forms::{self, is_default},
};

/// The one version of the format that this driftsim reads and writes.
pub const SCENARIO_VERSION: u32 = 1;

/// A driftsim scenario. Paths in it are relative to its file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Scenario {
    /// The format's version: 1.
    #[schemars(range(min = 1, max = 1))]
    pub version: u32,
    /// What the scenario shows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Words to select it by. `network` marks a need for the network that its chart references do not show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    /// One trial runs for each combination.
    #[serde(default, skip_serializing_if = "is_default")]
    pub matrix: Matrix,
    /// Short for `matrix.cluster`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: OneOrMany<ClusterKind>,
    /// A file that `driftsim snapshot` wrote. The trial runs on that copy of a cluster, where an `install` of the chart
    /// `release:NAME` takes over the release that runs there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub snapshot: Option<PathBuf>,
    /// Alpha and beta features to switch on, and node ports to allow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_server: ApiServerSettings,
    /// The processor of the local cluster's nodes. The default is `amd64`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub architecture: Architecture,
    /// Images to load from the local Docker engine into a kind cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<String>,
    /// Containers that run beside a kind cluster, by the name under which pods reach them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub companions: BTreeMap<String, Companion>,
    /// The releases, by name.
    #[serde(deserialize_with = "forms::map_of_optional")]
    #[schemars(with = "BTreeMap<String, Option<Release>>")]
    pub releases: BTreeMap<String, Release>,
    /// What the chart's pods would do. Not used on a cluster where pods run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub controllers: Vec<Controller>,
    /// Run in order. After a step fails, only `uninstall` steps run.
    pub steps: Vec<WrittenStep>,
    /// The trial passes only if each of these findings appears.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expect: Vec<Expect>,
    /// Findings that do not fail the trial. An unused entry is reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow: Vec<Allow>,
    /// What the scenario knowingly leaves out. Reports list it under "Not checked".
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_checked: Vec<String>,
}

impl Scenario {
    /// The clusters that the scenario names, under `cluster` or else under `matrix.cluster`.
    pub fn clusters(&self) -> &[ClusterKind] {
        if self.cluster.is_empty() { &self.matrix.cluster } else { &self.cluster }
    }

    /// The JSON Schema, in the draft that editors know best.
    pub fn schema() -> serde_json::Value {
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Self>().into()
    }
}

/// Where a release goes and how each engine delivers it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Release {
    /// Created before the first step. The default is the release's name.
    pub namespace: Option<String>,
    /// Flags for the `helm` engine.
    pub helm: Option<HelmOptions>,
    /// Application fields for the `argocd` engine.
    pub argocd: Option<ArgoCdOptions>,
    /// HelmRelease fields for the `flux` engine.
    pub flux: Option<FluxOptions>,
    /// `helm_release` attributes for the `terraform` engine.
    pub terraform: Option<TerraformOptions>,
    /// Settings for the `helm-operator` engine.
    #[serde(alias = "helm-operator")]
    pub helm_operator: Option<HelmOperatorOptions>,
}
