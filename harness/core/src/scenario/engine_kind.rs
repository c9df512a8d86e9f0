//! The names of the engines.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::InputError;

/// The tool that delivers the chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EngineKind {
    Helm,
    #[serde(rename = "argocd")]
    ArgoCd,
    Flux,
    Terraform,
    HelmOperator,
}

impl EngineKind {
    pub const ALL: [Self; 5] = [Self::Helm, Self::ArgoCd, Self::Flux, Self::Terraform, Self::HelmOperator];

    /// The word for the engine in files and on the command line.
    pub fn id(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::ArgoCd => "argocd",
            Self::Flux => "flux",
            Self::Terraform => "terraform",
            Self::HelmOperator => "helm-operator",
        }
    }

    /// The engine's name as it is written in prose.
    pub fn title(self) -> &'static str {
        match self {
            Self::Helm => "Helm",
            Self::ArgoCd => "Argo CD",
            Self::Flux => "Flux",
            Self::Terraform => "Terraform",
            Self::HelmOperator => "helm-operator",
        }
    }
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}

impl FromStr for EngineKind {
    type Err = InputError;

    fn from_str(word: &str) -> Result<Self, InputError> {
        let found = Self::ALL.into_iter().find(|engine| engine.id() == word);
        found.ok_or_else(|| InputError::unknown("engine", word, Self::ALL.map(Self::id)))
    }
}
