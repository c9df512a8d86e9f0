//! `ignored-values` on small hand-built histories.

use serde_json::json;

use super::CHECK;
use crate::{
    checks::{
        Judgement,
        Severity::Error,
        shared::samples::{assert_one, web},
    },
    history::fixture::{Fixture, key},
    object::FieldPath,
    recording::probe::{IgnoredValue, Probe, ValueEffects},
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
    };
    let ignored = vec![value("replicaCount", "spec.replicas", Some("server.replicas")), value("enabled", "", None)];
    let pieces = [
        "app 2.0.0 ignores 2 values that app 1.0.0 used",
        "replicaCount decided spec.replicas of Deployment/web; its new name is probably server.replicas.",
        "enabled decided whether Deployment/web exists.",
    ];
    let finding =
        assert_one(judged(ValueEffects { ignored, undecided: Vec::new() }).findings, Error, "upgrade", &pieces);
    assert_eq!(finding.template.as_deref(), Some("app/templates/deployment.yaml"));
}

#[test]
fn values_that_are_all_read_pass() {
    let judged = judged(ValueEffects::default());
    assert_eq!((judged.findings.len(), judged.not_checked.len()), (0, 0));
}

#[test]
fn a_value_that_was_not_examined_is_not_checked() {
    let judged = judged(ValueEffects { ignored: Vec::new(), undecided: vec![FieldPath::of(&["a", "b"])] });
    assert_eq!(judged.findings, []);
    assert_eq!(judged.not_checked, ["whether app 2.0.0 still reads the values a.b"]);
}
