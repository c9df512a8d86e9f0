//! `ignored-values` on small hand-built histories.

use serde_json::json;

use super::CHECK;
use crate::{
    checks::{
        Judgement,
        Severity::{Error, Note, Warning},
        shared::samples::{assert_one, config_map, web},
    },
    history::fixture::{Fixture, key, template},
    object::FieldPath,
    recording::{
        Origin,
        probe::{IgnoredValue, Probe, ShapingValue, UnreadValue, ValueEffects},
    },
};

/// What the check says of an upgrade whose probe of the values found these effects.
fn judged(effects: ValueEffects) -> Judgement {
    let web = web(json!({}));
    Fixture::helm().install(&[&web]).upgrading(&[&web]).probe(Probe::Values(effects)).end().judge(&CHECK)
}

#[test]
fn ignored_values_are_one_finding_that_names_their_effect_and_successor() {
    let value = |path: &str, field: &str, successor: Option<&str>| IgnoredValue {
        path: path.parse().unwrap(),
        shaped: vec![(key(&web(json!({}))), field.parse().unwrap())],
        successor: successor.map(|path| path.parse().unwrap()),
        superseded_by: None,
        is_charts_own: false,
    };
    let ignored = vec![value("replicaCount", "spec.replicas", Some("server.replicas")), value("enabled", "", None)];
    let pieces = [
        "app 2.0.0 ignores 2 values that app 1.0.0 used",
        "replicaCount decided spec.replicas of Deployment/web; its new name is probably server.replicas.",
        "enabled decided whether Deployment/web exists.",
    ];
    let finding =
        assert_one(judged(ValueEffects { ignored, ..Default::default() }).findings, Error, "upgrade", &pieces);
    assert_eq!(finding.template.as_deref(), Some("app/templates/deployment.yaml"));
}

#[test]
fn values_that_are_all_read_pass() {
    let judged = judged(ValueEffects::default());
    assert_eq!((judged.findings.len(), judged.not_checked.len()), (0, 0));
}

#[test]
fn a_value_that_was_not_examined_is_not_checked() {
    let judged = judged(ValueEffects { undecided: vec![FieldPath::of(&["a", "b"])], ..Default::default() });
    assert_eq!(judged.findings, []);
    assert_eq!(judged.not_checked, ["whether app 2.0.0 still reads the values a.b"]);
}

#[test]
fn an_unread_value_is_a_line_if_it_is_old_a_warning_if_it_is_new_and_an_error_if_it_loses_a_setting() {
    let judged = |is_new, replaces| {
        let meant = Some(FieldPath::of(&["replicas"]));
        let value = UnreadValue { path: FieldPath::of(&["replica"]), is_new, is_charts_own: false, meant, replaces };
        judged(ValueEffects { unread: vec![value], ..Default::default() })
    };
    let old = judged(false, None);
    assert_eq!(old.findings, []);
    assert_eq!(old.not_checked, ["the values that neither version reads: `replica` (did you mean `replicas`?)"]);
    let added = assert_one(judged(true, None).findings, Warning, "upgrade", &["sets replica, which has no effect."]);
    assert_eq!(added.remedy.unwrap(), "Move `replica` to `replicas`.");
    let shaped = vec![(key(&web(json!({}))), "spec.replicas".parse().unwrap())];
    let former = ShapingValue { path: FieldPath::of(&["replicas"]), is_new: false, shaped };
    assert_one(
        judged(true, Some(former)).findings,
        Error,
        "upgrade",
        &["drops replicas, which decided spec.replicas of"],
    );
}

#[test]
fn reused_values_warn_of_a_gap_and_of_an_old_image_and_only_note_another_old_default() {
    let findings = |name: &str, delivered: &str, wanted: &str, is_new: bool| {
        let version = |text: &str| web(json!({"containers": [{"name": "main", name: text}]}));
        let field = format!("spec.template.spec.containers[name=main].{name}").parse().unwrap();
        let default =
            ShapingValue { path: FieldPath::of(&["level"]), is_new, shaped: vec![(key(&version("")), field)] };
        let mut fixture = Fixture::helm();
        fixture.install(&[&version("")]).upgrading(&[&version(wanted)]);
        fixture.manifest(Origin::Stored { revision: 2 }, vec![template(&version(delivered))]);
        fixture.probe(Probe::UnusedDefaults(vec![default])).end().findings(&CHECK)
    };
    assert_one(
        findings("workingDir", "--v=", "--v=1", true),
        Warning,
        "upgrade",
        &["`--v=` for `--v=1`", "among them `level`"],
    );
    assert_one(
        findings("workingDir", "a: 1\nb: <nil>", "a: 1\nb: 2", true),
        Warning,
        "upgrade",
        &["`b: <nil>` for `b: 2`"],
    );
    assert_one(findings("image", "web:1", "web:2", false), Warning, "upgrade", &["runs the old chart's images"]);
    assert_one(findings("workingDir", "--v=1", "--v=10", false), Note, "upgrade", &[]);
    assert_eq!(findings("workingDir", "--v=1", "--v=1", true), []);
}

#[test]
fn reused_values_warn_of_an_object_that_a_new_default_would_bring() {
    let findings = |is_new: bool| {
        let default = ShapingValue { path: FieldPath::of(&["create"]), is_new, shaped: Vec::new() };
        let mut fixture = Fixture::helm();
        fixture.install(&[]).upgrading(&[&config_map("settings")]).manifest(Origin::Stored { revision: 2 }, Vec::new());
        fixture.probe(Probe::UnusedDefaults(vec![default])).end().findings(&CHECK)
    };
    assert_one(findings(true), Warning, "upgrade", &["delivers no ConfigMap/settings"]);
    assert_one(findings(false), Note, "upgrade", &[]);
}
