//! Redaction as a whole. A closure stands in for the chart; the command-line tests use real Helm.

use std::{cell::Cell, convert::Infallible};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::recording::as_text;
use crate::{
    history::{
        History,
        fixture::{Fixture, key, namespaced, template},
    },
    object::text,
    recording::{Actor, Declared, Recording, Redactor, RenderInputs, SecretClass, StepKind, Traces},
};

/// Renders values into objects or into an error, as a chart does.
type FakeChart<'a> = &'a dyn Fn(&Value) -> Result<Vec<Value>, String>;

/// The fixture's recording, redacted with what `values` tell and with no traces of a rendering.
fn redacted(fixture: &Fixture, values: Value) -> Recording {
    redacted_with(Traces::default(), fixture.finished(), &values)
}

/// The recording, redacted with what `values` and the `traces` of a rendering tell.
fn redacted_with(traces: Traces, recording: Recording, values: &Value) -> Recording {
    let mut redactor = Redactor::new([7; 32], traces);
    redactor.learn_values(values);
    redactor.redact(recording, [].into_iter())
}

/// The redacted recording of an install of `chart`, and how many renderings it took to trace its secrets.
fn installed(chart: FakeChart, values: Value) -> (Recording, usize) {
    let mut fixture = Fixture::helm();
    let mut traces = Traces::default();
    let count = Cell::new(0);
    let render = |values: &Value| chart(values).map(|objects| objects.iter().map(template).collect::<Vec<_>>());
    let counted = |inputs: &RenderInputs| {
        count.set(count.get() + 1);
        Ok::<_, Infallible>(render(&inputs.values))
    };
    let inputs = RenderInputs { values: values.clone(), ..RenderInputs::default() };
    let Ok(()) = traces.trace(&inputs, render(&values).as_deref().ok(), &counted);
    match chart(&values) {
        Ok(objects) => fixture.install(&objects.iter().collect::<Vec<_>>()),
        Err(error) => fixture.begin(StepKind::Install, "install").fail(&error),
    };
    (redacted_with(traces, fixture.finished(), &values), count.get())
}

/// A Secret with `data` under `field`, which is `data` or `stringData`.
fn secret(name: &str, field: &str, data: Value) -> Value {
    namespaced("v1", "Secret", name, json!({field: data}))
}

/// The ConfigMap `settings` with this data.
fn settings(data: Value) -> Value {
    namespaced("v1", "ConfigMap", "settings", json!({"data": data}))
}

fn pod(labels: Value, container: Value) -> Value {
    namespaced("v1", "Pod", "db", json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}}))
}

/// The text backwards. It stands for any way in which a chart can disguise a secret.
fn reversed(value: &Value) -> String {
    text(value).chars().rev().collect()
}

/// The recorded copy of `object` after the first step.
fn live(recording: &Recording, object: &Value) -> Value {
    History::new(recording).steps[0].after[&key(object)].to_value()
}

/// Asserts that none of `leaks` is anywhere in the recording's file.
#[track_caller]
fn assert_hidden(recording: &Recording, leaks: &[&str]) {
    let text = as_text(recording);
    leaks.iter().for_each(|leak| assert!(!text.contains(leak), "{leak} in {text}"));
}

#[test]
fn a_secret_is_replaced_wherever_it_hides() {
    let stored = "s3cr\"et-value";
    let given = "hunter-two";
    let in_url = "opensesame";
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
        as_text(&redacted(&fixture, json!({"db": {"adminPassword": given, "url": format!("pg://me:{in_url}@db/x")}})));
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

#[test]
fn no_secret_costs_no_rendering_and_many_cost_one() {
    let chart = |values: &Value| {
        Ok(vec![settings(json!({"a": reversed(&values["password"]), "b": reversed(&values["url"]), "c": values["c"]}))])
    };
    assert_eq!(installed(&chart, json!({"c": "plain-value", "existingSecret": "mine"})).1, 0);
    let (recording, count) = installed(&chart, json!({"password": "abc", "url": "pg://u:sesame@db", "c": "kept-1"}));
    assert_hidden(&recording, &["\"cba\"", "emases"]);
    assert_eq!((count, &live(&recording, &settings(json!({})))["data"]["c"]), (1, &json!("kept-1")));
}

#[test]
fn a_value_that_lands_in_a_secret_is_one_however_short_or_disguised() {
    let chart = |values: &Value| {
        let held = json!({"config": format!("pin={}", values["pin"]), "seed": reversed(&values["seed"])});
        let shown = json!({"pin": format!("#{}", values["pin"]), "seed": values["seed"], "size": values["size"]});
        Ok(vec![secret("db", "stringData", held), settings(shown)])
    };
    let (recording, _) = installed(&chart, json!({"pin": 471, "seed": "sesame", "size": "small"}));
    assert_hidden(&recording, &["#471", "sesame"]);
    assert_eq!(live(&recording, &settings(json!({})))["data"]["size"], "small");
}

#[test]
fn names_ports_and_everyday_words_stay_as_they_are() {
    let chart = |values: &Value| {
        let held = json!({"user": values["user"], "port": values["port"].to_string(), "tls": "true"});
        let env = json!([
            {"name": "USER", "value": values["user"]}, {"name": "TLS", "value": "true"},
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": values["tlsSecret"], "key": values["secretKey"]}}},
            {"name": "LOGIN", "value": values["password"]},
        ]);
        let container =
            json!({"name": "main", "image": "postgres:15", "ports": [{"containerPort": values["port"]}], "env": env});
        Ok(vec![pod(json!({"app": "postgres"}), container), secret("db", "stringData", held)])
    };
    let values = json!({"user": "postgres", "password": "postgres", "port": 5432, "tlsSecret": "my-tls-1", "secretKey": "tls.key"});
    let rendered = chart(&values).unwrap().remove(0);
    let recorded = live(&installed(&chart, values).0, &rendered);
    let changes = crate::object::missing_from(&rendered, &recorded);
    let paths: Vec<_> = changes.iter().map(|change| change.path.to_string()).collect();
    assert_eq!(paths, ["spec.containers[name=main].env[name=LOGIN].value"]);
}

#[test]
fn a_name_or_key_made_from_a_secret_is_replaced_alike_everywhere() {
    let chart = |values: &Value| {
        let word = reversed(&values["password"]);
        let reference = json!({"configMapKeyRef": {"name": format!("conf-{word}"), "key": format!("{word}.ini")}});
        Ok(vec![
            namespaced("v1", "ConfigMap", &format!("conf-{word}"), json!({"data": {format!("{word}.ini"): "a"}})),
            pod(json!({"rev": word}), json!({"name": "main", "env": [{"name": "A", "valueFrom": reference}]})),
        ])
    };
    let (recording, _) = installed(&chart, json!({"password": "sesame42"}));
    assert_hidden(&recording, &["24emases"]);
    let history = History::new(&recording);
    let pod = live(&recording, &pod(json!({}), json!({})));
    let reference = &pod["spec"]["containers"][0]["env"][0]["valueFrom"]["configMapKeyRef"];
    let wanted = key(&namespaced("v1", "ConfigMap", text(&reference["name"]), json!({})));
    assert!(wanted.name.starts_with("conf-secret-") && history.steps[0].requests_to(&wanted).count() == 1);
    assert!(history.steps[0].after[&wanted]["data"][text(&reference["key"])].is_string());
}

#[test]
fn a_chart_that_refuses_a_changed_secret_or_every_one_gives_none_away() {
    let values = json!({"token": "sk_sesame42", "password": "hunter42"});
    let data =
        |values: &Value| json!({"a": reversed(&values["token"]), "b": reversed(&values["password"]), "c": "kept"});
    for (prefix, keeps) in [("sk_", true), ("sk_sesame42", false)] {
        let picky = |values: &Value| {
            text(&values["token"]).starts_with(prefix).then(|| vec![settings(data(values))]).ok_or("no".into())
        };
        let (recording, _) = installed(&picky, values.clone());
        assert_hidden(&recording, &["24emases", "24retnuh"]);
        assert_eq!(as_text(&recording).contains("kept"), keeps);
    }
    let broken = |values: &Value| Err(format!("a.yaml:3: cannot use {} here", reversed(&values["password"])));
    let (recording, _) = installed(&broken, values);
    assert_hidden(&recording, &["24retnuh"]);
    assert!(as_text(&recording).contains("a.yaml:3: cannot use <secret:"));
}

#[test]
fn an_unstable_field_is_hidden_whatever_the_engine_rendered_there() {
    let rendered = |salt: &str| settings(json!({"hash": format!("{salt}-24emases"), "time": "2024-05-01T10:00:00Z"}));
    let unstable = ["data.hash", "data.time"].map(|path| path.parse().unwrap()).into();
    let declared = [Declared { unstable, ..template(&rendered("ours")) }];
    let mut traces = Traces::default();
    let inputs = RenderInputs { values: json!({"token": "x"}), ..RenderInputs::default() };
    let Ok(()) = traces.trace(&inputs, Some(&declared), &|_| Ok::<_, Infallible>(Ok(declared.to_vec())));
    let recording = redacted_with(traces, Fixture::helm().install(&[&rendered("theirs")]).finished(), &json!({}));
    assert_hidden(&recording, &["theirs"]);
    assert_eq!(live(&recording, &rendered(""))["data"]["time"], "2024-05-01T10:00:00Z");
}

#[test]
fn a_delivery_that_was_cut_short_shows_no_new_text() {
    let mut fixture = Fixture::helm();
    fixture.install(&[&settings(json!({"a": "kept"}))]).begin(StepKind::Upgrade, "upgrade");
    fixture.write(Actor::Engine, "helm", &settings(json!({"a": "kept", "b": "emases"})));
    let recording = redacted(&fixture, json!({}));
    assert_hidden(&recording, &["emases"]);
    assert!(as_text(&recording).contains(r#""a":"kept","b":"<secret:"#));
}

#[test]
fn a_value_that_no_object_shows_is_not_in_a_log_or_a_dump() {
    let mut redactor = Redactor::new([7; 32], Traces::default());
    redactor.learn_values(&json!({"unused": "sesame-42", "used": "shown-42"}));
    let mut fixture = Fixture::helm();
    fixture.deliver(StepKind::Install, "install", &[&settings(json!({"a": "shown-42"}))]);
    fixture.fail(r#"cannot patch {"values":{"unused":"sesame-42"}}: `helm --set unused=sesame-42` failed"#);
    let mut log = "values: sesame-42 shown-42".to_string();
    assert_hidden(&redactor.redact(fixture.finished(), [&mut log].into_iter()), &["sesame"]);
    assert!(log.starts_with("values: <secret:") && log.ends_with("> shown-42"), "{log}");
}
