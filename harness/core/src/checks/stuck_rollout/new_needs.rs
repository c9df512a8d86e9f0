//! What a new version needs of the user's cluster, and the old one did not.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{source, template_of},
    },
    history::{History, Step},
    object::ObjectKey,
    recording::{Need, Provider, StandIn},
};

/// One finding for each object with a new need. A spare node is left out for the objects of `surging`, whose own
/// finding tells of it.
pub(super) fn findings(history: &History, step: &Step, surging: &[Finding]) -> Vec<Finding> {
    let mut needs: BTreeMap<&ObjectKey, BTreeSet<&Need>> = BTreeMap::new();
    for StandIn { object, need, .. } in
        step.stand_ins.iter().filter(|stand_in| stand_in.evidence.provider() == Provider::Assumed)
    {
        if !(matches!(need, Need::Nodes(_)) && surging.iter().any(|told| told.object == *object)) {
            needs.entry(object).or_default().insert(need);
        }
    }
    needs.into_iter().map(|(object, needs)| finding(history, step, object, &needs)).collect()
}

fn finding(history: &History, step: &Step, object: &ObjectKey, needs: &BTreeSet<&Need>) -> Finding {
    let keys = || needs.iter().filter_map(|need| need.object());
    let headline = match &*object.kind {
        _ if needs.iter().any(|need| matches!(need, Need::Version(..)))
            || keys().any(|key| key.is_crd() || key.is("", "Namespace")) =>
        {
            "The upgrade fails unless your cluster meets a new need"
        }
        "PersistentVolumeClaim" => "A claim gets no volume unless your cluster meets a new need",
        _ => "Pods do not come up unless your cluster meets a new need",
    };
    let needed = Vec::from_iter(needs.iter().map(ToString::to_string)).join(", ");
    let for_author = match step.has_users() {
        true => "Say in the upgrade notes that the cluster must have it.",
        false if keys().next().is_none() => "Ask for less, unless your cluster can meet the need.",
        false => "Correct the name, or add it to the repository, unless your cluster has it from elsewhere.",
    };
    let finding = Finding::new(CheckId::StuckRollout, Severity::Warning, step, object, headline)
        .evidence(format!("With {}, {object} has a new need. The trial stood in for it and went on.", source(step)))
        .cause(format!("There is a need that the release does not meet: {needed}."))
        .faults(needs.iter().map(|need| (object, need)))
        .for_author(for_author)
        .for_deployer("Make sure that the cluster has it before you upgrade.")
        .template(step.after.get(object).and_then(|live| template_of(history, step, live)));
    keys().fold(finding, |finding, key| finding.because(key, Topic::Removed))
}
