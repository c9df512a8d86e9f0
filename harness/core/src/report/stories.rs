//! What several trials of one scenario have in common, told once.

use super::TrialReport;
use crate::judge::Reported;

/// One fault, with what each trial that met it found. The first telling is the gravest.
pub(super) struct Story<'a>(pub Vec<(&'a TrialReport, &'a Reported)>);

impl<'a> Story<'a> {
    pub fn lead(&self) -> &'a Reported {
        self.0[0].1
    }

    pub fn in_trial(&self, trial: &TrialReport) -> Option<&'a Reported> {
        self.0.iter().find(|(own, _)| own.cell == trial.cell).map(|(_, found)| *found)
    }
}

/// Engines can meet one cause under different checks: Helm fails a step where Flux retries for ever.
pub(super) fn stories(trials: &[TrialReport]) -> Vec<Story<'_>> {
    let mut all: Vec<_> =
        trials.iter().flat_map(|trial| trial.judged.findings.iter().map(move |found| (trial, found))).collect();
    all.sort_by_key(|(_, found)| (found.accepted.is_some(), found.finding.severity, found.finding.step_index));
    let mut stories: Vec<Story> = Vec::new();
    for (trial, found) in all {
        let same = |story: &&mut Story| {
            let (lead, finding) = (&story.lead().finding, &found.finding);
            story.in_trial(trial).is_none()
                && lead.object == finding.object
                && (lead.check == finding.check || !lead.causes.is_disjoint(&finding.causes))
        };
        match stories.iter_mut().find(same) {
            Some(story) => story.0.push((trial, found)),
            None => stories.push(Story(vec![(trial, found)])),
        }
    }
    stories
}

/// Each distinct line that `lines` gives for some trial, with the trials that gave it.
pub(super) fn shared<'a>(
    trials: &'a [TrialReport],
    lines: impl Fn(&'a TrialReport) -> Vec<String>,
) -> Vec<(String, Vec<&'a TrialReport>)> {
    let mut distinct: Vec<(String, Vec<&TrialReport>)> = Vec::new();
    for trial in trials {
        for line in lines(trial) {
            match distinct.iter_mut().find(|(known, _)| *known == line) {
                Some((_, trials)) => trials.push(trial),
                None => distinct.push((line, vec![trial])),
            }
        }
    }
    distinct
}
