//! `breaking-crd` on small hand-built histories.

use serde_json::{Value, json};

use super::{CHECK, definition, schema};
use crate::{
    checks::{
        Severity::{Error, Note, Warning},
        shared::samples::{assert_one, crd_with, users_gadget, version, with},
    },
    history::fixture::Fixture,
    object::views::{CrdView, SchemaView},
    recording::{Actor, StepKind, probe::Operation},
};

fn narrowings(old: &Value, new: &Value) -> Vec<String> {
    schema::narrowings(SchemaView(old), SchemaView(new)).into_iter().map(|change| change.clause).collect()
}

fn breaks(old: &Value, new: &Value) -> Vec<String> {
    definition::breaks(CrdView(old), CrdView(new)).into_iter().map(|change| change.clause).collect()
}

fn old() -> Value {
    crd_with(json!({"size": {"type": "integer"}}))
}

fn bounded() -> Value {
    crd_with(json!({"size": {"type": "integer", "maximum": 5}}))
}

fn mine() -> Value {
    users_gadget(json!({"size": 9}))
}

fn upgrading(crd: &Value) -> Fixture {
    let mut fixture = Fixture::helm();
    fixture.install(&[&old()]).user_makes(&mine()).upgrading(&[crd]);
    fixture
}

#[test]
fn each_narrowing_is_named_and_its_reverse_is_silent() {
    let field = |schema: &Value| json!({"properties": {"a": schema}});
    for (wide, narrow, clause) in [
        (json!({"properties": {"b": {}}}), json!({}), "a.b is removed"),
        (json!({}), json!({"required": ["b"]}), "a.b is now required"),
        (json!({"type": "number"}), json!({"type": "integer"}), "a changes its type from number to integer"),
        (json!({"enum": [1, 2]}), json!({"enum": [1]}), "a no longer allows 2"),
        (json!({}), json!({"enum": [1]}), "a now allows only 1"),
        (json!({"maxLength": 9}), json!({"maxLength": 5}), "a now has maxLength 5 instead of 9"),
        (json!({}), json!({"minimum": 0}), "a now has minimum 0"),
        (json!({"minimum": 0}), json!({"minimum": 0, "exclusiveMinimum": true}), "a now excludes its minimum 0"),
        (json!({}), json!({"pattern": "^a"}), "a must now fit the pattern \"^a\""),
        (json!({"nullable": true}), json!({}), "a may no longer be null"),
        (json!({}), json!({"x-kubernetes-validations": [{"rule": "self > 1"}]}), "a has the new rule \"self > 1\""),
        (json!({}), json!({"oneOf": [{}]}), "a has a new oneOf constraint"),
        (json!({"x-kubernetes-preserve-unknown-fields": true}), json!({}), "a no longer keeps unknown fields"),
        (json!({"items": {}}), json!({"items": {"minItems": 1}}), "a[*] now has minItems 1"),
    ] {
        assert_eq!(narrowings(&field(&wide), &field(&narrow)), [clause]);
        assert!(narrowings(&field(&narrow), &field(&wide)).is_empty(), "{clause}");
    }
}

#[test]
fn defaults_and_merge_types_break_in_either_direction() {
    for change in
        [json!({"default": 1}), json!({"x-kubernetes-list-type": "set"}), json!({"x-kubernetes-map-type": "atomic"})]
    {
        assert_eq!((narrowings(&json!({}), &change).len(), narrowings(&change, &json!({})).len()), (1, 1), "{change}");
    }
}

#[test]
fn descriptions_and_restated_defaults_are_silent() {
    let new = json!({
        "description": "New.", "minLength": 0, "x-kubernetes-list-type": "atomic",
        "required": ["b"], "properties": {"b": {"default": 1}},
    });
    assert!(narrowings(&json!({}), &new).is_empty());
}

#[test]
fn scope_versions_and_conversion_are_compared() {
    let live = with(&old(), json!({"spec": {"scope": "Namespaced"}, "status": {"storedVersions": ["v1"]}}));
    let v1 = &old()["spec"]["versions"][0];
    let retired = with(v1, json!({"storage": false}));
    let v2 = with(v1, json!({"name": "v2"}));
    for (spec, clause) in [
        (json!({"scope": "Cluster"}), "its scope changes from Namespaced to Cluster"),
        (json!({"versions": [v2]}), "the stored version v1 is removed"),
        (json!({"versions": [with(&retired, json!({"served": false})), v2]}), "version v1 is no longer served"),
        (
            json!({"versions": [retired, v2], "conversion": {"strategy": "Webhook"}}),
            "its objects now depend on a conversion webhook",
        ),
        (
            json!({"versions": [retired, version("v2", json!({"type": "object"}))]}),
            "in the new storage version v2, with no conversion, spec.size is removed",
        ),
    ] {
        assert_eq!(breaks(&live, &with(&live, json!({"spec": spec}))), [clause]);
    }
}

#[test]
fn a_narrowing_is_a_warning_until_an_object_is_harmed() {
    let findings = |refused, refusal| upgrading(&bounded()).reads(&mine(), refused, refusal).end().findings(&CHECK);
    assert_one(findings(&[], ""), Warning, "upgrade", &["in v1 spec.size now has maximum 5"]);
    assert_one(findings(&[Operation::Update], "failed calling webhook"), Warning, "upgrade", &[]);
    assert_one(findings(&[Operation::Create], "too big"), Error, "upgrade", &["Gadget/mine would now be refused"]);
    let stuck = findings(&[Operation::Update, Operation::RemoveFinalizers], "too big");
    assert_one(stuck, Error, "upgrade", &["Gadget/mine can be neither updated nor deleted", "too big"]);
}

#[test]
fn an_object_written_in_a_version_that_is_no_longer_served_is_harmed() {
    let moved =
        with(&old(), json!({"spec": {"versions": [with(&old()["spec"]["versions"][0], json!({"name": "v2"}))]}}));
    let read = with(&mine(), json!({"apiVersion": "example.com/v2"}));
    let findings = upgrading(&moved).reads(&read, &[], "").end().findings(&CHECK);
    assert_one(findings, Error, "upgrade", &["Gadget/mine can no longer be read or applied as written, in v1"]);
}

#[test]
fn a_widening_and_its_harmless_rollback_pass() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&bounded()]).upgrading(&[&old()]).end().deliver(StepKind::Rollback, "rollback", &[&bounded()]);
    assert_eq!(fixture.end().findings(&CHECK), []);
}

#[test]
fn without_probes_the_harm_is_unknown() {
    assert!(upgrading(&bounded()).end().judge(&CHECK).unknown[0].contains("not probed"));
}

#[test]
fn a_removed_version_may_be_stored_elsewhere_unless_the_trial_has_migrated_it() {
    let retired = with(&version("v1alpha1", json!({})), json!({"served": false, "storage": false}));
    let versions = json!([retired, old()["spec"]["versions"][0]]);
    let storing =
        |stored: &[&str]| with(&old(), json!({"spec": {"versions": versions}, "status": {"storedVersions": stored}}));
    let findings = |at_first: &[&str]| {
        let mut fixture = Fixture::helm();
        fixture.install(&[&storing(at_first)]);
        fixture.begin(StepKind::Patch, "migrate").write(Actor::User, "kubectl", &storing(&["v1"])).end();
        fixture.upgrading(&[&old()]).end().findings(&CHECK)
    };
    assert_one(findings(&["v1"]), Warning, "upgrade", &["v1alpha1 is removed", "status.storedVersions"]);
    assert_eq!(findings(&["v1alpha1", "v1"]), []);
}

#[test]
fn a_change_that_can_hardly_harm_an_existing_object_is_remote() {
    let ruled =
        |rule: &str| json!({"properties": {"old": {}, "new": {}}, "x-kubernetes-validations": [{"rule": rule}]});
    for (field, new, is_remote) in [
        ("status", json!({"required": ["ready"]}), true),
        ("spec", json!({"required": ["ready"]}), false),
        ("spec", json!({"default": {}}), true),
        ("spec", json!({"minimum": 0}), true),
        ("spec", json!({"minimum": 1}), false),
        ("peerPort", json!({"minimum": 1}), true),
        ("peerPort", json!({"minimum": 1024}), false),
        ("spec", ruled("self == oldSelf"), true),
        ("spec", ruled("!has(self.new) || has(self.old)"), true),
        ("spec", ruled("!has(self.old) || has(self.new)"), false),
        ("spec", ruled("self.new > 1"), false),
        ("spec", ruled("self.old > 1"), false),
    ] {
        let old = json!({"properties": {field: {"properties": {"old": {}}}}});
        let found = schema::narrowings(SchemaView(&old), SchemaView(&with(&old, json!({"properties": {field: new}}))));
        assert_eq!(Vec::from_iter(found.iter().map(|change| change.is_remote)), [is_remote], "{found:?}");
    }
}

#[test]
fn a_remote_change_is_a_note_until_an_object_is_harmed() {
    let new = crd_with(json!({"size": {"type": "integer", "minimum": 0}}));
    let findings = |refused, refusal| upgrading(&new).reads(&mine(), refused, refusal).end().findings(&CHECK);
    assert_one(findings(&[], ""), Note, "upgrade", &["now has minimum 0"]);
    assert_one(findings(&[Operation::Create], "too small"), Error, "upgrade", &[]);
}

#[test]
fn an_enum_that_moves_from_a_list_to_its_items_narrows_nothing() {
    let old = json!({"type": "array", "enum": ["a", "b"], "items": {"type": "string"}});
    let moved = |words: Value| json!({"type": "array", "items": {"type": "string", "enum": words}});
    assert_eq!(narrowings(&old, &moved(json!(["b", "a"]))), [""; 0]);
    assert_eq!(narrowings(&old, &moved(json!(["a"]))), [r#"[*] no longer allows "b""#]);
}
