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
}
