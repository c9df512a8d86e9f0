//! What became of each part of a change. A run passes only if none is left untested.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Report, sections::short_list};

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
}

impl Report {
    /// The report of a command that compared with `base` and found no trial to run.
    pub fn without_trials(base: &str, accounts: Vec<Account>) -> Self {
        let mut report = Self::new(Vec::new(), Vec::new());
        report.account(accounts);
        if report.inconclusive.is_empty() {
            report.unchanged = true;
            report
                .remarks
                .push(format!("Nothing that is deployed has changed since {base}, so there is nothing to test."));
        }
        report
    }

    /// Lists the parts of the change. Each untested one makes the run inconclusive.
    pub fn account(&mut self, accounts: Vec<Account>) {
        self.inconclusive.extend(Account::doubts(&accounts));
        self.accounting.extend(accounts);
        self.accounting.sort();
    }

    /// A line for each reason why something deploys nothing.
    pub(super) fn idle_parts(&self) -> Vec<String> {
        let lines = by_reason(&self.accounting, Coverage::DeploysNothing);
        lines.map(|(names, reason)| format!("{names}: {reason}")).collect()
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{judge::Verdict, report::TextOptions};

    fn file(name: &str, status: Coverage, reason: &str) -> Account {
        Account { subject: Changed::File(name.into()), status, reason: reason.into() }
    }

    #[test]
    fn a_change_that_deploys_nothing_passes_and_says_why() {
        let report =
            Report::without_trials("main", vec![file("README.md", Coverage::DeploysNothing, "no unit reads it")]);
        assert_eq!(report.verdict(), Verdict::Pass);
        assert!(report.markdown(TextOptions::default()).contains("README.md: no unit reads it"));
        assert_eq!(
            serde_json::to_value(&report).unwrap()["accounting"],
            json!([{"file": "README.md", "status": "deploys_nothing", "reason": "no unit reads it"}])
        );
    }

    #[test]
    fn one_untested_file_keeps_a_run_from_passing() {
        let untested = |name| file(name, Coverage::Untested, "the root cannot be loaded");
        let report = Report::without_trials("main", vec![untested("a.yaml"), untested("b.yaml")]);
        assert_eq!(report.verdict(), Verdict::Inconclusive);
        assert_eq!(report.inconclusive, ["a.yaml, b.yaml: not tested, because the root cannot be loaded"]);
        assert!(!report.unchanged && report.remarks.is_empty());
    }
}
