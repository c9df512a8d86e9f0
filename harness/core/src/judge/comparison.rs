//! The one answer to "is this fault new?".

use std::collections::BTreeSet;

use crate::{
    checks::{Cause, Finding, Topic},
    object::ObjectKey,
};

/// Whether one fault is told in the same words on both sides of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wording {
    /// The same programs took the same steps, so other words mean another fault.
    Comparable,
    /// The programs or the steps differ. Each has its own words for a fault, so only the fault's place can be compared.
    Incomparable,
}

/// Whether `finding` tells of a fault that the `baseline` lacks.
///
/// The baseline has a fault if one of its findings has it from the same check, on the same object and at least as
/// severely. A finding that tells of several faults is new if one of them is.
pub fn is_new<'a>(finding: &Finding, baseline: impl IntoIterator<Item = &'a Finding>, wording: Wording) -> bool {
    let mut alike = baseline.into_iter().filter(|old| old.check == finding.check && old.severity <= finding.severity);
    match wording {
        Wording::Comparable => !faults(finding).is_subset(&alike.flat_map(faults).collect()),
        Wording::Incomparable => !alike.any(|old| has_same_place(old, finding)),
    }
}

/// Each single thing that the finding says is wrong, with its object.
fn faults(finding: &Finding) -> BTreeSet<(ObjectKey, String)> {
    let Finding { object, field, headline, cause, .. } = finding;
    if !finding.faults.is_empty() {
        return finding.faults.clone();
    }
    // The key of a failed step, and the objects that it merely left behind, are no faults.
    let causes = (finding.causes.iter())
        .filter(|Cause(key, topic)| !key.is("", "Step") && (*topic != Topic::Leftover || key == object))
        .map(|Cause(key, topic)| (key.clone(), format!("{topic:?}")));
    causes.chain([(object.clone(), format!("{headline} {field:?} {cause:?}"))]).collect()
}

/// Whether both findings are on one object, and do not name different fields of it. Not every program names the field.
fn has_same_place(old: &Finding, new: &Finding) -> bool {
    old.object == new.object && (old.field == new.field || old.field.is_none() || new.field.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        checks::{CheckId, Severity},
        history::{History, fixture::Fixture},
    };

    fn key(name: &str) -> ObjectKey {
        ObjectKey::new("", "Secret", None, name)
    }

    #[test]
    fn a_fault_is_new_unless_the_baseline_has_the_same_one_as_severely() {
        let recording = Fixture::helm().install(&[]).finished();
        let history = History::new(&recording);
        let plain = || Finding::new(CheckId::DataLoss, Severity::Error, &history.steps[0], &key("a"), "It is lost");
        let warning = || Finding { severity: Severity::Warning, ..plain() };
        let at = |field: &str| plain().field(&field.parse().unwrap());
        let object = key("a");
        let naming = |faults: &str| plain().faults(faults.chars().map(|fault| (&object, fault)));
        // Each row ends with whether the finding is new with comparable wording, and with incomparable wording.
        let table = [
            ("no baseline", plain(), vec![], [true, true]),
            ("the same", plain(), vec![plain()], [false, false]),
            ("at another step", Finding { step: "upgrade".into(), ..plain() }, vec![plain()], [false, false]),
            ("other evidence", plain().evidence("It went at noon."), vec![plain()], [false, false]),
            ("another check", Finding { check: CheckId::Drift, ..plain() }, vec![plain()], [true, true]),
            ("another object", Finding { object: key("b"), ..plain() }, vec![plain()], [true, true]),
            ("worse", plain(), vec![warning()], [true, true]),
            ("milder", warning(), vec![plain()], [false, false]),
            ("another field", at("data.x"), vec![at("data.y")], [true, true]),
            ("a field that only one names", at("data.x"), vec![plain()], [true, false]),
            ("another cause", plain().cause("Flux prunes."), vec![plain().cause("Helm deletes.")], [true, false]),
            ("a further object", plain().because(&key("b"), Topic::Removed), vec![plain()], [true, false]),
            ("a mere leftover", plain().because(&key("b"), Topic::Leftover), vec![plain()], [false, false]),
            ("fewer faults", naming("x"), vec![naming("xy")], [false, false]),
            ("one more fault", naming("xy"), vec![naming("x")], [true, false]),
            ("faults of two findings", naming("xy"), vec![naming("x"), naming("y")], [false, false]),
        ];
        for (name, finding, baseline, expected) in table {
            let found =
                [Wording::Comparable, Wording::Incomparable].map(|wording| is_new(&finding, &baseline, wording));
            assert_eq!(found, expected, "{name}");
        }
    }
}
