use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::*;
use crate::history::{
    History,
    fixture::{Fixture, key, namespaced},
};

fn written(recording: &Recording) -> String {
    let mut bytes = Vec::new();
    recording.write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn redacted(fixture: &Fixture, values: Value) -> Recording {
    let mut redactor = Redactor::new([7; 32]);
    redactor.learn_values(&values);
    redactor.redact(fixture.finished(), [].into_iter())
}

fn secret(name: &str, field: &str, data: Value) -> Value {
    namespaced("v1", "Secret", name, json!({field: data}))
}

fn small() -> Recording {
    Fixture::helm().install(&[&namespaced("v1", "ConfigMap", "a", json!({"data": {"b": "c\nd"}}))]).finished()
}

#[test]
fn a_recording_reads_back_whole_however_it_was_saved() {
    let text = written(&small());
    for text in [text.clone(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
        assert_eq!(Recording::read("r", text.as_bytes()).unwrap(), small());
    }
}

#[test]
fn a_recording_cut_anywhere_is_refused_or_flawed() {
    let text = written(&small());
    for length in 0..text.trim_end().len() {
        if let Ok(recording) = Recording::read("r", &text.as_bytes()[..length]) {
            assert!(History::new(&recording).flaws[0].contains("cut short"), "at {length}");
        }
    }
}

#[test]
fn a_damaged_line_and_a_newer_format_are_named() {
    let error = |text: String| Recording::read("r", text.as_bytes()).unwrap_err().to_string();
    assert!(error(written(&small()).replacen("step_start", "nonsense", 1)).starts_with("r:2:"));
    assert!(error("{\"format\": 99}".into()).contains("format 99 is newer"));
}

#[test]
fn a_secret_is_replaced_wherever_it_hides() {
    let (stored, given, in_url) = ("s3cr\"et-value", "hunter-two", "opensesame");
    let last_applied =
        json!({"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "shortpin"}}});
    let objects = [
        secret("db", "data", json!({"dsn": BASE64_STANDARD.encode(stored), "pin": "c2hvcnRwaW4="})),
        namespaced("v1", "ConfigMap", "conf", json!({"data": {"conf": format!("a={stored} b={given} c={in_url}")}})),
        namespaced("v1", "ConfigMap", "applied", last_applied),
    ];
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &objects.each_ref());
    fixture.fail(&format!("invalid value {:?}, {}", stored, BASE64_STANDARD.encode(given)));
    let text =
        written(&redacted(&fixture, json!({"db": {"adminPassword": given, "url": format!("pg://me:{in_url}@db/x")}})));
    for leak in ["et-value", given, in_url, "shortpin", "c2hvcnRwaW4", &BASE64_STANDARD.encode(given)] {
        assert!(!text.contains(leak), "{leak} in {text}");
    }
}

#[test]
fn equal_secrets_stay_equal_and_names_stay_whole() {
    let certificate = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n";
    let objects = [
        secret("postgres", "stringData", json!({"password": "postgres", "ca.crt": certificate, "empty": ""})),
        secret("other", "data", json!({"password": BASE64_STANDARD.encode("postgres")})),
        namespaced(
            "v1",
            "ConfigMap",
            "trust",
            json!({"data": {"bundle": BASE64_STANDARD.encode(certificate), "host": "postgres"}}),
        ),
    ];
    let recording = redacted(Fixture::helm().install(&objects.each_ref()), json!({}));
    let history = History::new(&recording);
    let [first, second, trust] = objects.map(|object| history.steps[0].after[&key(&object)]["data"].clone());
    assert_eq!(first["password"], second["password"]);
    assert_eq!(SecretClass::of_digest(first["password"].as_str().unwrap()), Some(SecretClass::Other));
    assert_eq!(SecretClass::of_digest(first["ca.crt"].as_str().unwrap()), Some(SecretClass::Certificate));
    assert_eq!((&trust["bundle"], &trust["host"], &first["empty"]), (&first["ca.crt"], &json!("postgres"), &json!("")));
}
