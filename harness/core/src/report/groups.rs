//! One cause, told once across objects, steps, engines and old versions.

use std::fmt;

use super::TrialReport;
use crate::{
    checks::{Finding, Inherited, Severity},
    judge::{Accepted, Reported},
    recording::StepRole,
    scenario::EngineKind,
};

/// One fault, with every finding that shows it.
pub(super) struct FindingGroup<'a> {
    /// Each finding with the trial that gave it, the gravest first.
    pub sightings: Vec<(&'a TrialReport, &'a Reported)>,
}

impl<'a> FindingGroup<'a> {
    /// The gravest finding, which speaks for the group.
    pub fn lead(&self) -> &'a Reported {
        let (_, lead) = self.sightings[0];
        lead
    }

    /// The trial that gave the lead.
    pub fn lead_trial(&self) -> &'a TrialReport {
        let (trial, _) = self.sightings[0];
        trial
    }

    /// The lead's place among its trial's findings.
    pub fn lead_index(&self) -> Option<usize> {
        self.lead_trial().judged.findings.iter().position(|own| std::ptr::eq(own, self.lead()))
    }

    /// The group's first finding in this trial.
    pub fn in_trial(&self, trial: &TrialReport) -> Option<&'a Reported> {
        self.sightings.iter().find(|(own, _)| std::ptr::eq(*own, trial)).map(|(_, found)| *found)
    }

    /// Whether the group says what is by design, and no scenario asks for it.
    pub fn is_note(&self) -> bool {
        FindingStatus::of(self.lead()) == FindingStatus::Note
    }

    /// Whether the group fails a trial.
    pub fn fails(&self) -> bool {
        self.sightings.iter().any(|(trial, found)| found.accepted.is_none() && found.finding.fails(trial.deny_warnings))
    }
}

/// The word that a finding is shown under: its severity, or why it does not count. The variants sort as their words do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FindingStatus {
    Allowed,
    Error,
    Expected,
    /// The base has the fault too.
    Known,
    Note,
    Warning,
}

impl FindingStatus {
    pub fn of(found: &Reported) -> Self {
        match (found.accepted, found.finding.severity) {
            (Some(Accepted::Expected), _) => Self::Expected,
            (Some(Accepted::Allowed), _) => Self::Allowed,
            (None, _) if found.finding.inherited == Some(Inherited::Base) => Self::Known,
            (None, Severity::Error) => Self::Error,
            (None, Severity::Warning) => Self::Warning,
            (None, Severity::Note) => Self::Note,
        }
    }
}

impl fmt::Display for FindingStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Allowed => "allowed",
            Self::Error => "error",
            Self::Expected => "expected",
            Self::Known => "known",
            Self::Note => "note",
            Self::Warning => "warning",
        })
    }
}

/// Whether the finding is an error or a warning that nobody has accepted.
pub(super) fn is_open(found: &Reported) -> bool {
    found.accepted.is_none() && found.finding.severity != Severity::Note
}

/// Whether the finding is an error that an `allow` entry accepts. A change can bring its own entry, so its reviewers
/// must see this. An error that some of the `trials` show in the base is no news.
pub(super) fn is_allowed_error(found: &Reported, trials: &[TrialReport]) -> bool {
    let Finding { check, object, severity, .. } = &found.finding;
    let is_known =
        |other: &Finding| other.inherited == Some(Inherited::Base) && other.check == *check && other.object == *object;
    let all = trials.iter().flat_map(|trial| &trial.judged.findings);
    found.accepted == Some(Accepted::Allowed)
        && *severity == Severity::Error
        && is_of_a_change(trials)
        && !all.flat_map(|other| other.related.iter().chain([&other.finding])).any(is_known)
}

/// Whether the trials are of a gate or of a repository, where the settings may come from the change itself.
fn is_of_a_change(trials: &[TrialReport]) -> bool {
    trials.iter().any(|trial| trial.gated_chart.is_some() || trial.has_units())
}

/// Sorts the findings of the trials into one group for each fault, the gravest first.
pub(super) fn groups(trials: &[TrialReport]) -> Vec<FindingGroup<'_>> {
    let mut all: Vec<_> =
        trials.iter().flat_map(|trial| trial.judged.findings.iter().map(move |found| (trial, found))).collect();
    all.sort_by_key(|(trial, found)| {
        let Finding { severity, inherited, step, step_index, .. } = &found.finding;
        // A repository's change matters more than its start on an empty cluster, which is a trial's first step.
        let is_afterthought = trial.has_units() && trial.role_of(step) == Some(StepRole::FreshInstall);
        (found.accepted.is_some(), *severity, *inherited == Some(Inherited::Base), is_afterthought, *step_index)
    });
    let mut groups: Vec<(Option<String>, FindingGroup)> = Vec::new();
    for (trial, found) in all {
        let cause = general_cause(&found.finding);
        let belongs = |(own, group): &&mut (Option<String>, FindingGroup)| {
            is_alike(group.lead(), found, *own == cause)
                || is_in_another_cell(group, trial, found)
                || is_same_refusal(group, trial, found)
        };
        match groups.iter_mut().find(belongs) {
            Some((_, group)) => group.sightings.push((trial, found)),
            None => groups.push((cause, FindingGroup { sightings: vec![(trial, found)] })),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

/// The cause without the engine's name.
fn general_cause(finding: &Finding) -> Option<String> {
    let without = |cause: String, engine: &EngineKind| cause.replace(engine.title(), "");
    finding.cause.clone().map(|cause| EngineKind::ALL.iter().fold(cause, without))
}

/// Whether `found` is told together with `lead`. One field of one object has one fault, whatever its old value was.
/// Otherwise a program's other words may tell of another cause.
fn is_alike(lead: &Reported, found: &Reported, same_cause: bool) -> bool {
    let a = &lead.finding;
    let b = &found.finding;
    let same_field = a.object == b.object && a.field == b.field && a.field.is_some();
    (a.check, &a.headline, a.inherited.is_some()) == (b.check, &b.headline, b.inherited.is_some())
        && (FindingStatus::of(lead), &lead.reason) == (FindingStatus::of(found), &found.reason)
        && (same_field || (same_cause && a.output == b.output))
}

/// Whether the group has the finding's fault from another cell of the same scenario, or from another trial of the same
/// repository. Engines can meet one cause under different checks: Helm fails a step where Flux retries for ever.
fn is_in_another_cell(group: &FindingGroup, trial: &TrialReport, found: &Reported) -> bool {
    let finding = &found.finding;
    let mut on_object = group.sightings.iter().filter(|(_, own)| own.finding.object == finding.object);
    let is_same = |told: &Finding| match told.check == finding.check {
        true => told.headline == finding.headline || (trial.has_units() && told.cause == finding.cause),
        false => !told.causes.is_disjoint(&finding.causes),
    };
    on_object.clone().all(|(own, _)| !std::ptr::eq(*own, trial))
        && on_object.any(|(own, told)| {
            let is_comparable = own.scenario == trial.scenario
                || (trial.has_units() && FindingStatus::of(told) == FindingStatus::of(found));
            is_comparable && is_same(&told.finding)
        })
}

/// Whether another trial of the same repository has failed with the same words of a program.
fn is_same_refusal(group: &FindingGroup, trial: &TrialReport, found: &Reported) -> bool {
    let lead = group.lead();
    trial.has_units()
        && group.in_trial(trial).is_none()
        && FindingStatus::of(lead) == FindingStatus::of(found)
        && found.finding.output.is_some()
        && lead.finding.output == found.finding.output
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
