//! The report of a whole run.

use serde::Serialize;

use super::{
    Account, NotRun, SavedReport, ShardInfo, TrialReport,
    changes::Changes,
    inert_json,
    repeats::{Repeated, repeats},
};
use crate::judge::Verdict;

/// The JSON report. Fields may be added; none is renamed or removed.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    version: u32,
    pub trials: Vec<TrialReport>,
    pub not_run: Vec<NotRun>,
    /// Why the run as a whole proves less than it should. A run with any of these does not pass.
    pub inconclusive: Vec<String>,
    /// Each changed file and unit, and whether it was tested. Only a command that compares with a base fills it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accounting: Vec<Account>,
    /// What the command has to say beside its trials.
    pub remarks: Vec<String>,
    /// What to do next, as sentences in which backticks enclose a command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<String>,
    /// Whether the command compared with a base, and what differs gave it or its shard no trial to run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unchanged: bool,
    /// The trials test one change to a repository, although their steps deliver plain releases.
    #[serde(skip)]
    pub is_of_a_helmfile: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardInfo>,
    /// How many results `merge` joined into this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) changes: Option<Changes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) repeats: Vec<Repeated>,
}

impl Report {
    pub fn new(trials: Vec<TrialReport>, not_run: Vec<NotRun>) -> Self {
        Self {
            version: 1,
            repeats: repeats(&trials),
            trials,
            not_run,
            inconclusive: Vec::new(),
            accounting: Vec::new(),
            remarks: Vec::new(),
            next: Vec::new(),
            unchanged: false,
            is_of_a_helmfile: false,
            shard: None,
            merged: None,
            changes: None,
        }
    }

    /// The report of a command that compared with `base`. It passes without a trial only if none was called for.
    pub fn of_change(base: &str, trials: Vec<TrialReport>, not_run: Vec<NotRun>, accounts: Vec<Account>) -> Self {
        let mut report = Self::new(trials, not_run);
        report.account(accounts);
        if report.trials.is_empty() && report.not_run.is_empty() && report.inconclusive.is_empty() {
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

    /// Notes what is new or fixed against an earlier result. The verdict stays as it is.
    pub fn compare(&mut self, earlier: &SavedReport) {
        self.changes = Some(Changes::between(earlier, &self.trials));
    }

    /// The worst verdict of the trials. A run without trials passes only if nothing has changed.
    pub fn verdict(&self) -> Verdict {
        match (self.count(Verdict::Fail), self.count(Verdict::Inconclusive), self.trials.len()) {
            (1.., _, _) => Verdict::Fail,
            (0, 0, trials) if self.inconclusive.is_empty() && (trials > 0 || self.unchanged) => Verdict::Pass,
            _ => Verdict::Inconclusive,
        }
    }

    /// The report as JSON, in which neither a terminal nor a CI runner finds anything to obey.
    pub fn json(&self) -> String {
        inert_json(&serde_json::to_string_pretty(self).expect("a report is plain JSON")) + "\n"
    }

    /// How many trials have this verdict.
    pub(super) fn count(&self, verdict: Verdict) -> usize {
        self.trials.iter().filter(|trial| trial.judged.verdict == verdict).count()
    }

    /// Whether the report tells of one repository, whose change and fresh start belong together.
    pub(super) fn is_of_a_repository(&self) -> bool {
        !self.trials.is_empty() && (self.is_of_a_helmfile || self.trials.iter().all(TrialReport::has_units))
    }

    /// The trials of each scenario, in the order run.
    pub(super) fn scenarios(&self) -> impl Iterator<Item = &[TrialReport]> {
        self.trials.chunk_by(|a, b| a.scenario == b.scenario)
    }

    /// The trials whose findings are told together: those of one repository, of one chart in a gate, or of one scenario.
    pub(super) fn subjects(&self) -> impl Iterator<Item = &[TrialReport]> {
        let is_one = self.is_of_a_repository() && self.trials.iter().all(|trial| trial.description.is_none());
        self.trials.chunk_by(move |a, b| {
            is_one || a.scenario == b.scenario || (a.gated_chart.is_some() && a.gated_chart == b.gated_chart)
        })
    }
}
