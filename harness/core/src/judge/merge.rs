//! One cause, one finding.

use std::collections::BTreeMap;

use crate::checks::{Cause, Finding};

/// Groups findings that share a cause. A group is led by its most severe finding,
/// then the one of the earliest step, then the first check in the catalogue.
///
/// A finding joins only a leader that it shares a cause with itself, so a chain of links cannot swallow an unrelated fault.
pub(super) fn by_cause(mut findings: Vec<Finding>) -> Vec<(Finding, Vec<Finding>)> {
    findings.sort_by(|a, b| {
        (a.severity, a.step_index, a.check, &a.object).cmp(&(b.severity, b.step_index, b.check, &b.object))
    });
    let mut groups: Vec<(Finding, Vec<Finding>)> = Vec::new();
    let mut leaders: BTreeMap<Cause, Vec<usize>> = BTreeMap::new();
    for finding in findings {
        let candidates = finding.causes.iter().filter_map(|cause| leaders.get(cause)).flatten();
        // One check's findings on different objects are each worth a line, and each needs its own `allow`.
        let leader = candidates
            .filter(|index| groups[**index].0.check != finding.check || groups[**index].0.object == finding.object);
        match leader.min().copied() {
            Some(index) => {
                let (leader, others) = &mut groups[index];
                let repeats = |told: &Finding| told.check == finding.check && told.object == finding.object;
                if !repeats(leader) && !others.iter().any(repeats) {
                    others.push(finding);
                }
            }
            None => {
                finding.causes.iter().for_each(|cause| leaders.entry(cause.clone()).or_default().push(groups.len()));
                groups.push((finding, Vec::new()));
            }
        }
    }
    groups
}
