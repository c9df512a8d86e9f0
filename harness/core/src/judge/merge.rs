//! One cause, one finding.

use crate::checks::{Cause, CheckId, Finding, Inherited, Topic};

/// Groups findings that share a cause. A group is led by its most severe finding,
/// then a new one, then the base's before a past release's, then the one of the earliest step, then the first check in the catalogue.
///
/// A finding joins only a leader that it shares a cause with itself, so a chain of links cannot swallow an unrelated fault.
pub(super) fn by_cause(mut findings: Vec<Finding>) -> Vec<(Finding, Vec<Finding>)> {
    findings.sort_by(|a, b| {
        let age = |own: &Finding| own.inherited.as_ref().map(|owner| *owner != Inherited::Base);
        let rank = |own: &Finding| (own.severity, age(own), own.step_index, own.check);
        (rank(a), &a.object).cmp(&(rank(b), &b.object))
    });
    let mut groups: Vec<(Finding, Vec<Finding>)> = Vec::new();
    for finding in findings {
        match groups.iter_mut().find(|(leader, _)| leads(leader, &finding)) {
            Some((leader, others))
                if repeats(leader, &finding) || others.iter().any(|told| repeats(told, &finding)) => {}
            Some((_, others)) => others.push(finding),
            None => groups.push((finding, Vec::new())),
        }
    }
    groups
}

/// Whether `finding` is told as part of `leader`.
fn leads(leader: &Finding, finding: &Finding) -> bool {
    // One check's findings on different objects are each worth a line, and each needs its own `allow`.
    (leader.check != finding.check || leader.object == finding.object)
        && leader.causes.iter().any(|own| finding.causes.iter().any(|other| same(own, other)))
}

/// Whether two causes are one. A field is one cause with its parts.
fn same(Cause(own_object, own): &Cause, Cause(object, other): &Cause) -> bool {
    own_object == object
        && match (own, other) {
            (Topic::Field(a), Topic::Field(b)) => a.starts_with(b) || b.starts_with(a),
            _ => own == other,
        }
}

/// Whether `finding` adds nothing to `told`. A fault that lasts is told once, but every step that it made fail is
/// named.
fn repeats(told: &Finding, finding: &Finding) -> bool {
    told.check == finding.check
        && told.object == finding.object
        && (finding.check != CheckId::FailedStep || told.step == finding.step)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        checks::{CheckId::*, Severity},
        history::{History, fixture::Fixture},
        object::ObjectKey,
        recording::StepKind,
    };

    fn key(name: &str) -> ObjectKey {
        ObjectKey::new("", "Secret", None, name)
    }

    fn found(check: CheckId, severity: Severity, step: usize, name: &str) -> Finding {
        let recording = Fixture::helm().install(&[]).deliver(StepKind::Upgrade, "upgrade", &[]).end().finished();
        Finding::new(check, severity, &History::new(&recording).steps[step], &key(name), "")
    }

    fn checks(findings: Vec<Finding>) -> Vec<Vec<CheckId>> {
        let groups = by_cause(findings).into_iter();
        groups.map(|(leader, rest)| [leader].iter().chain(&rest).map(|found| found.check).collect()).collect()
    }

    #[test]
    fn the_most_severe_leads_then_the_earliest_then_the_first_in_the_catalogue() {
        let findings = [
            found(LeakedWebhook, Severity::Warning, 0, "a"),
            found(OrphanedCrd, Severity::Error, 1, "a"),
            found(FailedStep, Severity::Error, 0, "a"),
            found(DataLoss, Severity::Error, 0, "a"),
        ];
        let findings = findings.map(|finding| finding.about(Topic::Removed)).to_vec();
        assert_eq!(checks(findings), [[DataLoss, FailedStep, OrphanedCrd, LeakedWebhook]]);
    }

    #[test]
    fn a_field_is_one_cause_with_its_parts_but_not_with_its_siblings() {
        let on = |check, path: &str| found(check, Severity::Error, 0, "a").about(Topic::Field(path.parse().unwrap()));
        let findings = vec![on(EndlessUpgrade, "data.a"), on(DataLoss, "data"), on(Drift, "data.b")];
        assert_eq!(checks(findings), [vec![EndlessUpgrade, DataLoss], vec![Drift]]);
    }

    #[test]
    fn a_chain_of_links_does_not_join_its_ends() {
        let findings = vec![
            found(LeakedWebhook, Severity::Error, 0, "a").about(Topic::Leftover),
            found(DataLoss, Severity::Error, 0, "b").about(Topic::Removed).because(&key("a"), Topic::Leftover),
            found(Drift, Severity::Error, 0, "b").about(Topic::Removed),
        ];
        assert_eq!(checks(findings), [vec![LeakedWebhook, DataLoss], vec![Drift]]);
    }

    #[test]
    fn a_lasting_fault_is_told_once_but_each_failed_step_is_kept() {
        let twice = |check| [0, 1].map(|step| found(check, Severity::Error, step, "a").about(Topic::Refused)).to_vec();
        assert_eq!(checks(twice(StaleCrd)), [[StaleCrd]]);
        assert_eq!(checks(twice(FailedStep)), [[FailedStep, FailedStep]]);
    }
}
