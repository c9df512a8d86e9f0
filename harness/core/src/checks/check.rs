//! What a check is, and where it puts what it has to say.

use super::Finding;
use crate::history::History;

/// One check, with its texts for `driftsim explain`.
pub struct Check {
    /// One line, for lists.
    pub summary: &'static str,
    /// Markdown without a title, with `###` headings: what it reports, why that hurts, a bad and a good example, its
    /// limits.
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

impl Judgement {
    /// Adds `finding` unless its check has said something as severe of the same object and field. A fault that a new
    /// version takes over from a past release is told again.
    pub(super) fn report_once(&mut self, finding: Finding) {
        let covers = |told: &Finding| {
            (told.check, &told.object, &told.field) == (finding.check, &finding.object, &finding.field)
                && told.severity <= finding.severity
                && (finding.under_past_release || !told.under_past_release)
        };
        if !self.findings.iter().any(covers) {
            self.findings.push(finding);
        }
    }

    /// [`Judgement::report_once`] for each of `findings`.
    pub(super) fn report_each_once(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.report_once(finding);
        }
    }
}
