//! JUnit XML: a suite for each scenario and a case for each trial.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{
    Report, TextOptions, TrialReport,
    groups::is_open,
    limits::limits,
    printable,
    sections::{self, Section},
};
use crate::judge::Verdict;

impl Report {
    /// The report as JUnit XML. An inconclusive trial is an `error`, because CI servers show a skipped case as
    /// harmless.
    pub fn junit(&self) -> String {
        let mut report = quick_junit::Report::new("driftsim");
        for trials in self.scenarios() {
            let mut suite = TestSuite::new(printable(&trials[0].scenario));
            suite.add_test_cases(trials.iter().map(trial)).set_time(time(trials));
            report.add_test_suite(suite);
        }
        report.set_time(time(&self.trials)).add_test_suite(self.whole_run());
        report.to_string().expect("XML can be written to memory") + "\n"
    }

    /// The suite for what concerns no single trial: scenarios that were not run, doubts and limits.
    fn whole_run(&self) -> TestSuite {
        let mut suite = TestSuite::new("driftsim");
        for entry in &self.not_run {
            let mut status = TestCaseStatus::skipped();
            status.set_message(printable(&entry.reason));
            suite.add_test_case(case(&entry.scenario, &entry.scenario, status));
        }
        let mut reasons = self.inconclusive.clone();
        if self.trials.is_empty() {
            reasons.push("no trial was run".into());
        }
        if !reasons.is_empty() {
            suite.add_test_case(case("the whole run", "driftsim", unsuccessful(Verdict::Inconclusive, &reasons)));
        }
        let list = |Section { title, items, .. }| {
            format!("{title}\n{}", items.iter().map(|item| format!("  - {}\n", printable(item))).collect::<String>())
        };
        let lists = sections::notices(self).into_iter().chain(limits(self));
        suite.set_system_out(lists.map(list).collect::<Vec<_>>().join("\n"));
        suite
    }
}

fn time(trials: &[TrialReport]) -> Duration {
    Duration::try_from_secs_f64(trials.iter().map(|trial| trial.seconds).sum()).unwrap_or_default()
}

fn case(name: &str, class: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(printable(class));
    case
}

/// The status of a case that does not pass. The first reason is its message.
fn unsuccessful(verdict: Verdict, reasons: &[String]) -> TestCaseStatus {
    let kind = if verdict == Verdict::Fail { NonSuccessKind::Failure } else { NonSuccessKind::Error };
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(verdict.to_string()).set_message(printable(reasons.first().map_or("", String::as_str)));
    status.set_description(printable(&reasons.join("\n\n")));
    status
}

/// The case of one trial, with the trial's text report as its output.
fn trial(trial: &TrialReport) -> TestCase {
    let judged = &trial.judged;
    let faults = (judged.findings.iter().filter(|found| is_open(found)).map(|found| &found.finding))
        .filter(|finding| finding.fails(trial.deny_warnings))
        .map(|finding| format!("[{}] {}", finding.check, finding.message));
    let missing = judged.missing.iter().map(|entry| format!("expected, but not found: {entry}"));
    let status = match judged.verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => unsuccessful(Verdict::Fail, &faults.chain(missing).collect::<Vec<_>>()),
        Verdict::Inconclusive => unsuccessful(Verdict::Inconclusive, &judged.inconclusive),
    };
    let mut case = case(&trial.name, &trial.scenario, status);
    // quick-junit takes our colours out; a user's escapes are spelt out by then.
    let told = Report::new(vec![trial.clone()], Vec::new()).text(TextOptions { verbose: true });
    case.set_time(time(std::slice::from_ref(trial))).set_system_out(told);
    case
}
