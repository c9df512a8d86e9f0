//! Secrets that reach an object from elsewhere, on hand-built renderings.

use std::convert::Infallible;

use serde_json::{Value, json};

use super::{Redactor, RenderInputs, Traces};
use crate::{
    history::fixture::{Fixture, namespaced},
    object::text,
    recording::{Declared, Role, StepKind},
};

fn declared(object: Value) -> Vec<Declared> {
    vec![Declared::new(object.into(), "unit", Role::Resource)]
}

fn inputs(values: Value) -> RenderInputs {
    RenderInputs { values, ..RenderInputs::default() }
}

/// A chart that shows its value `licence` only in hexadecimal.
fn chart(inputs: &RenderInputs) -> Vec<Declared> {
    let data = json!({"seat": hex::encode(text(&inputs.values["licence"])), "colour": inputs.values["colour"]});
    declared(namespaced("v1", "ConfigMap", "desk", json!({"data": data})))
}

/// The redacted recording of an install of `object`.
fn recorded(traces: Traces, object: &Value) -> String {
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[object]).end();
    let mut bytes = Vec::new();
    Redactor::new([0; 32], traces).redact(fixture.finished(), std::iter::empty()).write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn recorded_chart(mut traces: Traces, licence: &str) -> String {
    let values = inputs(json!({"licence": licence, "colour": "dark-red"}));
    let objects = chart(&values);
    traces.trace(&values, Some(&objects), &|varied| Ok::<_, Infallible>(Ok(chart(varied)))).unwrap();
    recorded(traces, &objects[0].object)
}

#[test]
fn a_value_from_a_secret_is_hidden_in_any_encoding() {
    let encoded = hex::encode("seat-4711");
    assert!(recorded_chart(Traces::default(), "seat-4711").contains(&encoded));
    for entry in ["licence: seat-4711", "seat-4711\n", "'seat-4711'"] {
        let mut traces = Traces::default();
        traces.hold(entry);
        let recording = recorded_chart(traces, "seat-4711");
        assert!(!recording.contains(&encoded) && recording.contains("dark-red"), "{entry}");
    }
}

#[test]
fn a_secret_variable_is_followed_through_a_releases_values_into_its_chart() {
    let release = |inputs: &RenderInputs| {
        let values =
            json!({"licence": text(&inputs.values["API_TOKEN"]).to_uppercase(), "colour": inputs.values["COLOUR"]});
        declared(namespaced("helm.toolkit.fluxcd.io/v2", "HelmRelease", "desk", json!({"spec": {"values": values}})))
    };
    let variables = inputs(json!({"API_TOKEN": "seat-4711", "COLOUR": "dark-red"}));
    let mut traces = Traces::default();
    traces
        .trace_variables(&variables, &release(&variables), &|varied| Ok::<_, Infallible>(Ok(release(varied))))
        .unwrap();
    let recording = recorded_chart(traces, "SEAT-4711");
    assert!(!recording.contains(&hex::encode("SEAT-4711")) && recording.contains("dark-red"));
}

#[test]
fn the_name_of_a_key_stays_readable_and_a_secret_key_does_not() {
    let spec = json!({
        "data": [{"secretKey": "admin-user", "remoteRef": {"key": "till"}}],
        "login": {"secretName": "till", "secretKey": "api-word"},
        "bucket": {"accessKey": "sesame-1", "secretKey": "sesame-2"},
    });
    let recording = recorded(Traces::default(), &namespaced("example.test/v1", "Store", "till", json!({"spec": spec})));
    assert!(recording.contains("admin-user") && recording.contains("api-word") && !recording.contains("sesame"));
}
