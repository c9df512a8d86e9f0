//! Whose fault a finding is: the change's, a past release's, the base's, or that of a move of the platform.
//!
//! Each question differs only in the baseline that it hands to [`is_new`].

use std::collections::BTreeSet;

use super::{
    base_hooks,
    comparison::{Wording, is_new},
    controls, copied,
};
use crate::{
    checks::{Cause, CheckId, Finding, Inherited, Severity, Topic, all_checks},
    history::{History, Step},
    recording::{ControlPurpose, FindingKey, Moved, StepKind},
};

/// What the verdict must know of the findings that [`attribute`] has turned into warnings.
#[derive(Default)]
pub(super) struct InheritedFaults {
    pub past_release_has_error: bool,
    pub base_has_error: bool,
    /// The names of the steps with a finding that the target branch has too.
    pub target_branch_steps: BTreeSet<String>,
}

/// Names the moves behind each finding, and turns each inherited fault into a warning that says whose it is.
/// `as_checked` are the same findings in the same order, as the checks made them.
pub(super) fn attribute(history: &History, as_checked: &[Finding], findings: &mut [Finding]) -> InheritedFaults {
    let header = history.header;
    let on_target_branch = control_findings(history, &ControlPurpose::TargetBranch);
    let in_base = findings_in(history, as_checked, Step::delivers_base);
    let in_past_release = findings_in(history, as_checked, installs_past_release);
    let without_moves: Vec<MoveControl> = header.moves.iter().map(|moved| MoveControl::of(history, moved)).collect();
    let mut inherited = InheritedFaults::default();
    for (checked, finding) in as_checked.iter().zip(findings).filter(|(checked, _)| checked.severity != Severity::Note)
    {
        let causes = without_moves.iter().filter(|control| control.lacks(history, checked));
        finding.moves = causes.map(|control| control.moved.title.clone()).collect();
        let is_error = checked.severity == Severity::Error;
        // What only the old release has, or only going back to it shows, says nothing of the way forward.
        let same_way = on_target_branch.iter().filter(|old| old.under_past_release == checked.under_past_release);
        if let Some(version) = past_release_with(history, checked, &in_past_release) {
            inherited.past_release_has_error |= is_error;
            let sentence = format!("This fault is in the released version {version}, which can no longer be changed.");
            mark(finding, Inherited::Release(version), &sentence);
            continue;
        }
        if !is_new(checked, same_way, Wording::Comparable) || header.known.contains(&key(checked)) {
            inherited.target_branch_steps.insert(checked.step.clone());
        } else if !(is_in_base(checked, &in_base) || base_hooks::lose_the_same(history, checked))
            || copied::is_released_by_change(history, checked)
        {
            continue;
        }
        inherited.base_has_error |= is_error;
        mark(finding, Inherited::Base, "The base has this fault already.");
    }
    inherited
}

/// For a repository's start on an empty cluster: the faults that its control trials show in the base.
pub(super) fn faults_of_repository_base(history: &History) -> Vec<Finding> {
    let mut faults = Vec::new();
    for control in controls::histories(history.header, &ControlPurpose::RepositoryBase) {
        let findings = all_checks(&control).findings;
        let in_base = findings_in(&control, &findings, Step::delivers_base);
        let inherited = findings.iter().filter(|finding| is_in_base(finding, &in_base));
        faults.extend(inherited.filter(|finding| finding.severity != Severity::Note).cloned());
    }
    faults
}

/// Whether the trial has an error or a warning from its `platform` step on. If not, its moves need no control trial.
pub fn has_findings_since_move(history: &History) -> bool {
    let counts = |finding: &Finding| finding.severity != Severity::Note && is_since_move(history, finding);
    all_checks(history).findings.iter().any(counts)
}

/// Turns a finding into a warning whose message starts with `sentence`.
fn mark(finding: &mut Finding, owner: Inherited, sentence: &str) {
    finding.severity = Severity::Warning;
    finding.message = format!("{sentence} {}", finding.message);
    finding.inherited = Some(owner);
}

/// The findings of all control trials that have this purpose.
fn control_findings(history: &History, purpose: &ControlPurpose) -> Vec<Finding> {
    controls::histories(history.header, purpose).iter().flat_map(|control| all_checks(control).findings).collect()
}

/// The findings of the steps that `is_wanted` picks.
fn findings_in<'f, 'r>(
    history: &History<'r>,
    findings: &'f [Finding],
    is_wanted: impl Fn(&Step<'r>) -> bool,
) -> Vec<&'f Finding> {
    findings.iter().filter(|finding| is_wanted(&history.steps[finding.step_index])).collect()
}

/// The name by which a header of an earlier release refers to the finding.
fn key(finding: &Finding) -> FindingKey {
    let Finding { check, object, step, field, .. } = finding;
    FindingKey { check: *check, object: object.clone(), step: step.clone(), field: field.clone() }
}

/// Whether a repository's base has the fault, or renders the fault's fields anew each time. The values of such fields
/// are lost on every commit, not on this one alone.
fn is_in_base(finding: &Finding, in_base: &[&Finding]) -> bool {
    let is_unstable =
        |cause: &Cause| in_base.iter().any(|old| old.check == CheckId::EndlessUpgrade && old.causes.contains(cause));
    let fields = || finding.causes.iter().filter(|Cause(_, topic)| matches!(topic, Topic::Field(_)));
    let follows_from_unstable = finding.check != CheckId::EndlessUpgrade
        && fields().filter(|Cause(object, _)| *object == finding.object).all(is_unstable)
        && fields().any(is_unstable);
    follows_from_unstable || !is_new(finding, in_base.iter().copied(), Wording::Comparable)
}

/// Whether the step delivers a past release, or moves the platform under one.
fn installs_past_release(step: &Step) -> bool {
    step.released || (step.kind == StepKind::Platform && step.runs_past_release)
}

/// The name and version of the past release whose own fault the finding is.
fn past_release_with(history: &History, finding: &Finding, in_past_release: &[&Finding]) -> Option<String> {
    let is_its_own = match finding.check {
        _ if !finding.under_past_release => false,
        // This is the fault of how releases are tagged and published, which can be mended.
        CheckId::VersionMismatch => false,
        // A fight needs a second delivery to show, which may be the rollback.
        CheckId::OwnershipConflict => true,
        // A fault of the release stays its own, however severe the rollback makes it. Anything that only the rollback
        // shows is the harm of going back from the new version.
        _ => {
            let at_mildest = Finding { severity: Severity::Note, ..finding.clone() };
            !is_new(&at_mildest, in_past_release.iter().copied(), Wording::Incomparable)
        }
    };
    let earlier = &history.steps[..=finding.step_index];
    let step = earlier.iter().rfind(|step| step.released && !step.delivers_base()).filter(|_| is_its_own)?;
    let Some(chart) = &step.chart else { return Some(format!("of step {}", step.name)) };
    // In a repository of charts, a tag starts with the chart's name.
    let tag = chart.tag.as_ref().filter(|tag| !tag.contains(&chart.name));
    Some(format!("{} {}", chart.name, tag.unwrap_or(&chart.version)))
}

fn is_since_move(history: &History, finding: &Finding) -> bool {
    history.ran().any(|step| step.kind == StepKind::Platform && step.index <= finding.step_index)
}

/// What the trial shows without one move of the platform.
struct MoveControl<'r> {
    moved: &'r Moved,
    findings: Vec<Finding>,
    /// The names of the steps that the control trial got to.
    steps_run: BTreeSet<String>,
}

impl<'r> MoveControl<'r> {
    fn of(history: &History, moved: &'r Moved) -> Self {
        let mut control = Self { moved, findings: Vec::new(), steps_run: BTreeSet::new() };
        for without in controls::histories(history.header, &ControlPurpose::WithoutMove(moved.title.clone())) {
            control.findings.extend(all_checks(&without).findings);
            control.steps_run.extend(without.ran().map(|step| step.name.clone()));
        }
        control
    }

    /// Whether the finding comes with the move. A step that the control did not get to says nothing.
    fn lacks(&self, history: &History, finding: &Finding) -> bool {
        // A lasting fault is told at the first step that shows it, which the move may bring forward. A failure is its step's.
        let baseline = self.findings.iter().filter(|old| old.check != CheckId::FailedStep || old.step == finding.step);
        let is_comparable = is_since_move(history, finding) && self.steps_run.contains(&finding.step);
        (is_comparable && is_new(finding, baseline, Wording::Incomparable)) || self.moved.causes.contains(&key(finding))
    }
}
