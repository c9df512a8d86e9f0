//! The keys of driftsim.yaml. The doc comments of these types are the text of its reference page.

use std::{collections::BTreeMap, num::NonZeroUsize, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::UpgradeNotes;
use crate::{
    check_id::CheckId,
    object::ObjectPattern,
    scenario::{
        Allow, ApiServerSettings, Architecture, ByHand, ClusterKind, EngineKind, EngineRange, OneOrMany, VersionSchema,
        engines::HelmOptions,
    },
};

/// Every key is optional, and paths start from the file's folder.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Config")]
pub struct ConfigFile {
    /// As `--engine`.
    pub engine: OneOrMany<EngineRange>,
    /// As `--helm`.
    #[schemars(with = "OneOrMany<VersionSchema>")]
    pub helm: OneOrMany<String>,
    /// As `--argocd`.
    #[schemars(with = "OneOrMany<VersionSchema>")]
    pub argocd: OneOrMany<String>,
    /// As `--kubernetes`.
    #[schemars(with = "OneOrMany<VersionSchema>")]
    pub kubernetes: OneOrMany<String>,
    /// As `--cluster`. Only the command line can choose an existing cluster.
    pub cluster: OneOrMany<ClusterKind>,
    /// The alpha and beta features and the node ports that your cluster has.
    pub api_server: Option<ApiServerSettings>,
    /// The processor of your nodes, which the simulated ones then have. The default is `amd64`.
    pub architecture: Option<Architecture>,
    /// As `--controllers`.
    pub controllers: Option<ControllerChoice>,
    /// As `--load-image`.
    pub images: Vec<String>,
    /// As `--deny`.
    pub deny: Option<Deny>,
    /// As `--mirror`: each address, with the folder or address to use in its place.
    pub mirrors: BTreeMap<String, String>,
    /// Registries to ask about images even where only a pull request or a bundle names them, as `HOST[:PORT]`.
    pub registries: Vec<String>,
    /// As `--var`, for `repo` and `bump`.
    pub variables: BTreeMap<String, String>,
    /// For `repo`: each file or folder that bootstraps a cluster, from the repository's top folder, with what else is done
    /// by hand. Without PATH, `repo` tests these and looks for no others.
    pub bootstraps: BTreeMap<String, Option<ByHand>>,
    /// For `repo`: files and folders that deploy nothing unless a unit is seen to read them. `*` stands for any text.
    pub undeployed: Vec<String>,

    /// As `--release`.
    pub release: Option<String>,
    /// As `--namespace`.
    pub namespace: Option<String>,
    /// As `--values`.
    pub values_files: OneOrMany<PathBuf>,
    /// Values, merged over those files.
    pub values: Option<Map<String, Value>>,
    /// As `--set`.
    pub set: OneOrMany<String>,
    /// As `--old-values`.
    pub old_values_files: OneOrMany<PathBuf>,
    /// The old version's values, merged over those files.
    pub old_values: Option<Map<String, Value>>,
    /// As `--old-set`.
    pub old_set: OneOrMany<String>,
    /// As `--reuse-values`.
    pub reuse_values: Option<bool>,
    /// As `--reset-then-reuse-values`.
    pub reset_then_reuse_values: Option<bool>,
    /// As `--reset-values`.
    pub reset_values: Option<bool>,
    /// As `--wait`.
    pub wait: Option<bool>,
    /// As `--atomic`.
    pub atomic: Option<bool>,
    /// As `--skip-crds`.
    pub skip_crds: Option<bool>,
    /// As `--take-ownership`.
    pub take_ownership: Option<bool>,
    /// As `--force-conflicts`.
    pub force_conflicts: Option<bool>,
    /// As `--server-side`.
    pub server_side: Option<bool>,
    /// As `--objects`: what your users have, applied after the install.
    pub objects: Option<OneOrMany<PathBuf>>,
    /// Installed in order before the chart, and never removed.
    pub prerequisites: Option<Vec<Prerequisite>>,
    /// Findings that fail no trial.
    pub allow: Vec<AllowFrom>,
    /// What the upgrade notes ask of users. `gate` and `upgrade` take these steps.
    pub upgrades: Vec<UpgradeNotes>,

    /// As `gate --from`.
    pub from: Option<String>,
    /// As `gate --last`.
    pub last: Option<NonZeroUsize>,
    /// As `gate --versions`.
    #[schemars(with = "Option<VersionSchema>")]
    pub versions: Option<String>,
    /// As `gate --prereleases`.
    pub prereleases: Option<bool>,
    /// What the chart's git tags start with, if they are not recognised.
    pub tag_prefix: Option<String>,
    /// As `gate --ci`. With an empty list, the chart's defaults are tested.
    pub ci: Option<OneOrMany<String>>,
    /// With `false`, `gate` also upgrades with a release's `ci/` files that the working tree no longer has.
    pub skip_missing_values: Option<bool>,
    /// As `gate --strict`.
    pub strict: Option<bool>,
    /// `gate` tests the chart only if the command line names it.
    pub skip: Option<bool>,
    /// As `gate --all`, in the file at the repository's root.
    pub all: Option<bool>,
    /// As `gate --since`, in the file at the repository's root.
    pub since: Option<String>,
    /// As `gate --ct-config`, in the file at the repository's root.
    pub ct_config: Option<PathBuf>,
    /// Overrides for single charts, each by its name or its folder.
    pub charts: BTreeMap<String, ConfigFile>,
}

/// Whether Flux's controllers and helm-operator are the real programs or our models.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ControllerChoice {
    /// The real programs if they are on this machine, else the model
    #[default]
    Auto,
    /// The real programs, never the model
    Real,
    /// The built-in model
    Model,
}

/// The least severity that fails a trial.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Deny {
    Errors,
    Warnings,
}

/// A chart to install, or a file of objects to apply, before the chart under test.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Prerequisite {
    /// Any chart reference.
    pub chart: Option<String>,
    /// In place of a chart: a file of objects.
    pub objects: Option<PathBuf>,
    /// The default is the chart's name.
    pub release: Option<String>,
    /// The default is the release's name for a chart, and the tested release's namespace for objects.
    pub namespace: Option<String>,
    /// The chart's values files.
    pub values_files: OneOrMany<PathBuf>,
    /// Values, merged over those files.
    pub values: Option<Map<String, Value>>,
}

/// A finding that is accepted if it appears. Every key that is given must fit.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Allow")]
pub struct AllowFrom {
    /// The check that reports it.
    pub check: CheckId,
    /// Why it is acceptable.
    pub reason: String,
    /// The object that it names.
    pub object: Option<ObjectPattern>,
    /// The name of the step that it belongs to.
    pub step: Option<String>,
    /// Allow it only under these engines.
    #[serde(default)]
    pub engine: OneOrMany<EngineKind>,
    /// Allow it only under the `helm` engine with this major version.
    #[schemars(with = "Option<VersionSchema>")]
    pub helm: Option<String>,
    /// Allow it only in upgrades from this range of versions, such as `<2.0.0`.
    #[schemars(with = "Option<VersionSchema>")]
    pub from: Option<String>,
}

impl ConfigFile {
    /// The JSON Schema, in the draft that editors know best.
    pub fn schema() -> Value {
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<Self>().into()
    }

    /// The flags that the file gives to `helm upgrade`.
    pub fn upgrade_flags(&self) -> HelmOptions {
        HelmOptions {
            reuse_values: self.reuse_values,
            reset_then_reuse_values: self.reset_then_reuse_values,
            reset_values: self.reset_values,
            wait: self.wait,
            atomic: self.atomic,
            skip_crds: self.skip_crds,
            take_ownership: self.take_ownership,
            force_conflicts: self.force_conflicts,
            ..HelmOptions::default()
        }
    }
}

impl AllowFrom {
    /// The entry as a scenario holds it. The caller has checked that `from` fits, so that range is dropped.
    pub fn entry(&self) -> Allow {
        let Self { check, reason, object, step, engine, helm, from: _ } = self.clone();
        Allow { check, reason, object, step, engine, helm }
    }
}
