//! What is new or fixed against an earlier result.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{SavedReport, SavedTrial, TrialReport, groups::is_open};
use crate::object::ObjectKey;

/// How a run differs from an earlier result.
#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Changes {
    new: Vec<ComparedFinding>,
    fixed: Vec<ComparedFinding>,
    verdicts: Vec<VerdictChange>,
    /// The trials that only the earlier result has.
    gone: Vec<String>,
}

/// An open error or warning, by as much as a saved report says of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct ComparedFinding {
    trial: String,
    check: String,
    object: ObjectKey,
    severity: String,
}

/// A trial whose verdict is not the earlier one.
#[derive(Clone, Debug, Serialize)]
struct VerdictChange {
    trial: String,
    from: String,
    to: String,
}

impl Changes {
    /// Compares each of the `trials` with the earlier trial of the same name.
    pub fn between(earlier: &SavedReport, trials: &[TrialReport]) -> Self {
        let mut before: BTreeMap<&str, &SavedTrial> =
            earlier.trials.iter().map(|trial| (&*trial.name, trial)).collect();
        let mut changes = Self::default();
        for trial in trials {
            changes.add(trial, before.remove(&*trial.name));
        }
        changes.gone = before.into_keys().map(Into::into).collect();
        changes
    }

    /// Compares one trial with the `earlier` one of its name, if there was one.
    fn add(&mut self, trial: &TrialReport, earlier: Option<&SavedTrial>) {
        let fault = |check: &str, object: &ObjectKey, severity: String| ComparedFinding {
            trial: trial.name.clone(),
            check: check.into(),
            object: object.clone(),
            severity,
        };
        let findings = &trial.judged.findings;
        let now: BTreeSet<ComparedFinding> =
            (findings.iter().filter(|found| is_open(found)).map(|found| &found.finding))
                .map(|found| fault(found.check.id(), &found.object, found.severity.to_string()))
                .collect();
        let then: BTreeSet<ComparedFinding> = (earlier.iter().flat_map(|earlier| &earlier.findings))
            .filter(|found| found.accepted.is_none() && found.severity != "note")
            .map(|found| fault(&found.check, &found.object, found.severity.clone()))
            .collect();
        self.new.extend(now.difference(&then).cloned());
        // A finding is not fixed by being accepted, by being told under another's name, or by a trial cut short.
        let seen = findings.iter().flat_map(|found| [&found.finding].into_iter().chain(&found.related));
        let seen: Vec<_> = seen.map(|finding| (finding.check.id(), &finding.object)).collect();
        if trial.judged.inconclusive.is_empty() {
            self.fixed.extend(then.into_iter().filter(|old| !seen.contains(&(&old.check, &old.object))));
        }
        let to = trial.judged.verdict.to_string();
        if let Some(earlier) = earlier.filter(|earlier| earlier.verdict != to) {
            self.verdicts.push(VerdictChange { trial: trial.name.clone(), from: earlier.verdict.clone(), to });
        }
    }

    /// The changes as titled lists of lines.
    pub fn lists(&self) -> Vec<(&'static str, Vec<String>)> {
        let faults = |faults: &[ComparedFinding]| {
            let line = |ComparedFinding { trial, check, object, severity }: &ComparedFinding| {
                format!("{trial}: {severity} {check} on {object}")
            };
            faults.iter().map(line).collect()
        };
        let change = |VerdictChange { trial, from, to }: &VerdictChange| format!("{trial}: was {from}, is {to}");
        let lists: Vec<(_, Vec<String>)> = vec![
            ("New since the earlier result", faults(&self.new)),
            ("Fixed since the earlier result", faults(&self.fixed)),
            ("Changed verdicts", self.verdicts.iter().map(change).collect()),
            ("Only in the earlier result", self.gone.clone()),
        ];
        match lists.iter().all(|(_, items)| items.is_empty()) {
            true => vec![("Against the earlier result", vec!["nothing is new, and nothing is fixed".into()])],
            false => lists,
        }
    }
}
