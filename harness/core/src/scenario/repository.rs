//! A step's `repository`: a whole GitOps repository as the thing to deliver.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::OneOrMany;

/// A GitOps repository. A step keeps the previous step's settings, except for `revision`, unless it gives its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Repository {
    /// The repository's top folder. It need not be a git repository.
    pub root: Option<PathBuf>,
    /// A git commit of `root`. The default is the files as they are.
    pub revision: Option<String>,
    /// A branch that this state stands for, beside `main`, `master` and those that the bootstrap follows.
    pub branch: Option<String>,
    /// The file or folder that is applied by hand to bootstrap a cluster, from `root`.
    pub path: Option<PathBuf>,
    /// Objects that are applied by hand, in place of `path` or beside it.
    pub objects: Option<Vec<Map<String, Value>>>,
    /// The repository's own addresses, beside those of its git remotes and its bootstrap source.
    pub url: OneOrMany<String>,
    /// Run only these units, such as `Application/shop` or `HelmRelease/shop/web`. The default is all.
    pub units: Option<Vec<String>>,
    /// What Flux puts for `${NAME}`, over what the repository says.
    pub variables: BTreeMap<String, String>,
    /// What is done by hand, beyond applying `path`.
    pub by_hand: Option<ByHand>,
}

/// What a person or a script does to bootstrap a cluster, and the repository does not say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ByHand {
    /// If the bootstrap is a chart, its release's name. The default is the folder's name.
    pub release: Option<String>,
    /// The namespace for the objects that name none. The default is `argocd` or `flux-system`.
    pub namespace: Option<String>,
    /// If the bootstrap is a chart, its values files, from the repository's top folder.
    pub values_files: OneOrMany<String>,
    /// Values, merged over those files.
    pub values: Option<Map<String, Value>>,
    /// Texts in the bootstrap's objects, such as `${cluster}`, each with what is put in its place.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub placeholders: BTreeMap<String, String>,
    /// The clusters that are registered with Argo CD, by name. The one that it runs in is `in-cluster`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<String, RegisteredCluster>,
    /// Argo CD's plugins that do no more than one of its own builders, by name. No plugin is ever run.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, BuiltInBuilder>,
    /// If the bootstrap is a helmfile, the environments that are deployed. The default is all that it declares.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub environments: Vec<String>,
}

/// A cluster as Argo CD's cluster generators see it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RegisteredCluster {
    /// The address by which Applications name it. It is never dialled.
    pub server: Option<String>,
    /// The labels of its Secret.
    pub labels: BTreeMap<String, String>,
    /// The annotations of its Secret.
    pub annotations: BTreeMap<String, String>,
}

/// One of the ways in which Argo CD itself builds a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BuiltInBuilder {
    /// `kustomize build --enable-helm`
    Kustomize,
    /// `helm template`, with the chart's own values
    Helm,
    /// The folder's manifests as they are
    Directory,
}
