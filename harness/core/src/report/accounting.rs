//! What became of each part of a change. A run passes only if none is left untested.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::words::short_list;

/// A scenario or a chart that the run leaves out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotRun {
    pub scenario: String,
    pub reason: String,
}

/// One changed file or unit, and what the run knows of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    #[serde(flatten)]
    pub subject: Changed,
    pub status: Coverage,
    /// A clause that says what tested it, why it deploys nothing, or why it was not tested.
    pub reason: String,
}

/// A part of a change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Changed {
    /// By its path from the repository's top folder.
    File(String),
    /// A unit of a repository, or a chart in a gate.
    Unit(String),
}

/// How far a run covers a part of a change. Where several apply, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    DeploysNothing,
    Tested,
    Untested,
}

impl fmt::Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::File(name) | Self::Unit(name)) = self;
        f.write_str(name)
    }
}

impl Account {
    /// A sentence for each reason why something is untested.
    pub fn doubts(accounts: &[Self]) -> Vec<String> {
        by_reason(accounts, Coverage::Untested)
            .map(|(names, reason)| format!("{names}: not tested, because {reason}"))
            .collect()
    }

    /// A line for each reason why something deploys nothing.
    pub(super) fn idle_parts(accounts: &[Self]) -> Vec<String> {
        by_reason(accounts, Coverage::DeploysNothing).map(|(names, reason)| format!("{names}: {reason}")).collect()
    }
}

/// The names of the parts with this status, for each reason.
fn by_reason(accounts: &[Account], status: Coverage) -> impl Iterator<Item = (String, &str)> {
    let mut names: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for account in accounts.iter().filter(|account| account.status == status) {
        names.entry(&account.reason).or_default().push(account.subject.to_string());
    }
    names.into_iter().map(|(reason, names)| (short_list(names), reason))
}
