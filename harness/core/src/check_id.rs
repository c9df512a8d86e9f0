//! The names of checks and severities, which scenario files and recordings use as well as the checks.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::InputError;

/// Defines [`CheckId`] from a list of variants, each with the id that users see.
macro_rules! check_ids {
    ($($variant:ident $id:literal,)*) => {
        /// A check. Where one cause fits several, this order breaks the last tie.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum CheckId {
            $(#[serde(rename = $id)] $variant,)*
        }

        impl CheckId {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$variant => $id,)*
                }
            }
        }
    };
}

check_ids! {
    LeakedWebhook "leaked-webhook",
    OrphanedCrd "orphaned-crd",
    DeleteRecreate "delete-recreate",
    EndlessUpgrade "endless-upgrade",
    DataLoss "data-loss",
    UnreachableWebhook "unreachable-webhook",
    BreakingCrd "breaking-crd",
    StaleCrd "stale-crd",
    StuckDeletion "stuck-deletion",
    OwnershipConflict "ownership-conflict",
    Drift "drift",
    IgnoredValues "ignored-values",
    VersionMismatch "version-mismatch",
    BrokenReference "broken-reference",
    DeniedRequest "denied-request",
    StuckRollout "stuck-rollout",
    Downtime "downtime",
    StaleConfig "stale-config",
    FailedStep "failed-step",
    LeakedObject "leaked-object",
    UpgradeResidue "upgrade-residue",
    FailedAssertion "failed-assertion",
}

impl fmt::Display for CheckId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}

impl FromStr for CheckId {
    type Err = InputError;

    fn from_str(word: &str) -> Result<Self, InputError> {
        let found = Self::ALL.iter().copied().find(|check| check.id() == word);
        found.ok_or_else(|| InputError::unknown("check", word, Self::ALL.iter().map(|check| check.id())))
    }
}

/// How bad a finding is. Only errors fail a trial, unless `--deny warnings` is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}
