//! A scenario's `matrix`: the engines, clusters and versions that it runs with.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EngineRange, OneOrMany, forms::is_default};
use crate::InputError;

/// The engines and program versions to run with. A version is a prefix, and stands for the newest pinned one that fits, or else
/// the newest release.
/// With a range, such as `3..4`, the trial starts on the first end and its `platform` step moves to the second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Matrix {
    /// The default is `helm`. A range is a handover.
    #[serde(skip_serializing_if = "is_default")]
    pub engine: OneOrMany<EngineRange>,
    /// Helm versions, such as `3` or `4.2.0`. They multiply only the `helm` engine's trials.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "OneOrMany<VersionSchema>")]
    pub helm: OneOrMany<String>,
    /// Argo CD versions, such as `2.12`. They multiply only the `argocd` engine's trials.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "OneOrMany<VersionSchema>")]
    pub argocd: OneOrMany<String>,
    /// Kubernetes versions, such as `1.30`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "OneOrMany<VersionSchema>")]
    pub kubernetes: OneOrMany<String>,
    /// The default is `local`. `existing` can be chosen only on the command line.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: OneOrMany<ClusterKind>,
}

/// Where a trial runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClusterKind {
    #[default]
    Local,
    Kind,
    /// The local cluster, and then kind for a trial that passes and changes a container.
    Auto,
    #[schemars(skip)]
    Existing,
}

impl ClusterKind {
    pub const ALL: [Self; 4] = [Self::Local, Self::Kind, Self::Auto, Self::Existing];

    /// The word for the cluster in files and on the command line.
    pub fn id(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Kind => "kind",
            Self::Auto => "auto",
            Self::Existing => "existing",
        }
    }

    /// Whether pods really run on the cluster, and are not simulated. Under `auto`, that holds only for a second trial.
    pub fn runs_pods(self) -> bool {
        matches!(self, Self::Kind | Self::Existing)
    }
}

impl FromStr for ClusterKind {
    type Err = InputError;

    fn from_str(word: &str) -> Result<Self, InputError> {
        let found = Self::ALL.into_iter().find(|cluster| cluster.id() == word);
        found.ok_or_else(|| InputError::unknown("cluster", word, Self::ALL.map(Self::id)))
    }
}

/// The schema of a version, which tells editors that it needs no quotes.
#[derive(JsonSchema)]
#[schemars(inline, description = "", extend("type" = ["string", "number"]))]
pub(crate) struct VersionSchema;
