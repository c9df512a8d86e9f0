//! Trials that start on the copy of a cluster: its manual changes, and what it lacks.

use super::*;
use crate::{
    checks::Fate,
    history::fixture::{RELEASE, namespaced, template},
    recording::{Actor, CopyOrigin, Origin, UncopiedKind},
};

fn settings(mode: &str) -> Value {
    namespaced("v1", "ConfigMap", "settings", json!({"data": {"mode": mode}}))
}

/// The ConfigMap after `manager` has written another mode into it.
fn edited_by(manager: &str) -> Value {
    let mut edited = settings("fast");
    let entry = json!({"manager": manager, "time": "2026-04-01T10:00:00Z", "fieldsV1": {"f:data": {"f:mode": {}}}});
    edited["metadata"]["managedFields"] = json!([entry]);
    edited
}

/// A release that delivered the mode `safe`, on a copy that has `live`. The upgrade has begun.
fn upgrading(live: &Value, uncopied: &[UncopiedKind]) -> Fixture {
    let mut fixture = Fixture::helm();
    let uncopied = uncopied.iter().cloned().collect();
    fixture.recording.header.copy =
        Some(CopyOrigin { namespaces: [RELEASE.into()].into(), uncopied, ..CopyOrigin::default() });
    let delivered = || vec![template(&settings("safe"))];
    fixture.write(Actor::Harness, "driftsim", live);
    fixture
        .begin_with(StepKind::Install, "copy", |start| start.copied = true)
        .manifest(Origin::Rendered, delivered())
        .end();
    fixture.begin(StepKind::Upgrade, "upgrade").manifest(Origin::Rendered, delivered());
    fixture
}

fn end(fixture: &mut Fixture) -> Judged {
    judged(fixture.event(Event::Probe(fresh())).end(), json!([]), json!([]))
}

fn fates(judged: &Judged) -> Vec<Fate> {
    judged.manual_changes.iter().map(|change| change.fate).collect()
}

#[test]
fn a_manual_change_is_a_warning_only_if_the_upgrade_undoes_it() {
    let kept = end(&mut upgrading(&edited_by("kubectl-edit"), &[]));
    assert_eq!((fates(&kept), kept.findings.len()), (vec![Fate::Kept], 0));
    let undone = end(upgrading(&edited_by("kubectl-edit"), &[]).write(Actor::Engine, "helm", &settings("safe")));
    assert_eq!((fates(&undone), undone.verdict), (vec![Fate::Undone], Verdict::Pass));
    assert!(undone.findings[0].finding.message.contains("kubectl-edit wrote `data.mode` at 2026-04-01T10:00:00Z"));
}

#[test]
fn what_an_engine_or_kubernetes_wrote_is_no_manual_change() {
    for manager in ["helm", "kube-controller-manager", "argocd-controller"] {
        assert_eq!(fates(&end(&mut upgrading(&edited_by(manager), &[]))), [], "{manager}");
    }
}

#[test]
fn a_kind_that_may_not_be_listed_is_named_and_counts_only_where_the_outcome_depends_on_it() {
    for (kind, verdict) in [("ResourceQuota", Verdict::Inconclusive), ("PersistentVolume", Verdict::Pass)] {
        let lack =
            UncopiedKind { group: String::new(), kind: kind.into(), namespace: None, refusal: Some("no".into()) };
        let judged = end(&mut upgrading(&settings("safe"), &[lack]));
        assert_eq!(judged.verdict, verdict, "{:?}", judged.inconclusive);
        assert!(judged.not_checked.contains(&format!("kinds that could not be listed: {kind}")));
    }
}
