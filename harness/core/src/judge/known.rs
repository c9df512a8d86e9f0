//! Whether other findings tell of the same faults as one, with the same causes.

use std::collections::BTreeSet;

use crate::{
    checks::{Cause, Finding, Topic},
    object::ObjectKey,
};

/// Whether the findings of the same check in `base` have each fault of `finding`, and at least as severely.
pub fn is_known<'a>(finding: &Finding, base: impl IntoIterator<Item = &'a Finding>) -> bool {
    let alike = base
        .into_iter()
        .filter(|old| old.check == finding.check && (old.was_error || old.severity <= finding.severity));
    faults(finding).is_subset(&alike.flat_map(faults).collect())
}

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
