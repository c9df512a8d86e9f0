//! `denied-request` on small hand-built histories.

use serde_json::json;

use super::*;
use crate::{
    checks::shared::samples::{assert_one, web},
    history::fixture::{Fixture, key},
    recording::{Event, Obstacle, Provider, Stuck, probe::Probe},
};

fn denied(times: usize) -> Probe {
    let target = RequestTarget {
        verb: "list".into(),
        group: "policy".into(),
        version: "v1".into(),
        resource: "poddisruptionbudgets".into(),
        namespace: None,
    };
    let account = ObjectKey::new("", "ServiceAccount", Some("app"), "operator");
    let workload = key(&web(json!({})));
    Probe::Denied(DeniedRequest { workload, account, target, is_unserved: false, times, message: "forbidden".into() })
}

/// An open upgrade, after an install in which `before` was refused.
fn upgrading(before: Option<Probe>) -> Fixture {
    let workload = web(json!({}));
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[&workload]);
    before.into_iter().fold(&mut fixture, Fixture::probe).end().upgrading(&[&workload]);
    fixture
}

#[test]
fn a_repeated_refusal_is_a_warning_unless_the_old_version_had_it() {
    let piece = "may not `list poddisruptionbudgets.policy` in the whole cluster";
    assert_one(upgrading(None).probe(denied(2)).end().findings(&CHECK), Severity::Warning, "upgrade", &[piece]);
    assert_eq!(upgrading(None).probe(denied(1)).end().findings(&CHECK), []);
    assert_eq!(upgrading(Some(denied(1))).probe(denied(5)).end().findings(&CHECK), []);
}

#[test]
fn a_refusal_is_an_error_if_the_pods_do_not_come_up() {
    let obstacle = Obstacle::Fails { container: "main".into() };
    let stuck = Stuck { workload: key(&web(json!({}))), obstacle, evidence: Provider::Nobody.into() };
    let findings = upgrading(None).probe(denied(1)).event(Event::Stuck(stuck)).end().findings(&CHECK);
    assert_one(findings, Severity::Error, "upgrade", &["does not come up"]);
}
