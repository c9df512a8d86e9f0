use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Finding;
use crate::{InputError, history::History};

pub struct Check {
    /// One line, for lists.
    pub summary: &'static str,
    /// Markdown without a title, with `###` headings: what it reports, why that hurts, a bad and a good example, its limits.
    pub explanation: &'static str,
    pub run: fn(&History, &mut Judgement),
}

/// What checks have said of one recording.
#[derive(Debug, Default)]
pub struct Judgement {
    pub findings: Vec<Finding>,
    /// Evidence that should be there and is not. Any of these keeps a trial from passing.
    pub unknown: Vec<String>,
    /// What was beyond a check's reach in this trial. Listed in the report; no effect on the verdict.
    pub not_checked: Vec<String>,
}

macro_rules! catalog {
    ($($variant:ident $module:ident $id:literal,)*) => {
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

            pub fn check(self) -> &'static Check {
                match self {
                    $(Self::$variant => &super::$module::CHECK,)*
                }
            }
        }
    };
}

catalog! {
    LeakedWebhook leaked_webhook "leaked-webhook",
    OrphanedCrd orphaned_crd "orphaned-crd",
    DeleteRecreate delete_recreate "delete-recreate",
    EndlessUpgrade endless_upgrade "endless-upgrade",
    DataLoss data_loss "data-loss",
    UnreachableWebhook unreachable_webhook "unreachable-webhook",
    BreakingCrd breaking_crd "breaking-crd",
    StaleCrd stale_crd "stale-crd",
    StuckDeletion stuck_deletion "stuck-deletion",
    OwnershipConflict ownership_conflict "ownership-conflict",
    Drift drift "drift",
    IgnoredValues ignored_values "ignored-values",
    VersionMismatch version_mismatch "version-mismatch",
    BrokenReference broken_reference "broken-reference",
    FailedStep failed_step "failed-step",
    LeakedObject leaked_object "leaked-object",
    UpgradeResidue upgrade_residue "upgrade-residue",
    FailedAssertion failed_assertion "failed-assertion",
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
