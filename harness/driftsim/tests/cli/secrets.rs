//! Planted secrets, sent through real charts, and searched for in everything that driftsim writes.

use std::{collections::BTreeMap, fs, io::Read, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

use crate::support::{Project, config_map};

/// Template functions that take text and give text.
const FUNCTIONS: [&str; 24] = [
    "b64enc",
    "b32enc",
    "b64enc | b64dec",
    "toJson",
    "toRawJson",
    "toYaml",
    "quote",
    "squote",
    "urlquery",
    "html",
    "js",
    "upper",
    "lower",
    "swapcase",
    "trim",
    "nindent 4",
    "repeat 2",
    "sha256sum",
    "trim | trunc 12",
    "regexQuoteMeta",
    r#"replace "a" "@""#,
    r#"printf "%x""#,
    r#"printf "bob:%s""#,
    r#"splitList "" | reverse | join """#,
];

/// How many kinds of place a secret can come from, such as a values file or a subchart.
const SOURCES: usize = 8;
/// How many secrets are planted, each with its own pipeline of functions.
const PIPELINES: usize = 96;

/// Every file below `dir`, and in the archives among them.
fn outputs(dir: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(outputs(&path));
        } else if path.extension().is_some_and(|ending| ending == "tgz") {
            for entry in tar::Archive::new(GzDecoder::new(fs::File::open(path).unwrap())).entries().unwrap() {
                let mut entry = entry.unwrap();
                let mut text = String::new();
                entry.read_to_string(&mut text).unwrap();
                files.insert(entry.path().unwrap().display().to_string(), text);
            }
        } else {
            files.insert(path.display().to_string(), fs::read_to_string(path).unwrap());
        }
    }
    files
}

/// Looks for each run of letters and digits, which no format escapes, and for the whole in base64.
#[track_caller]
fn assert_absent<'a>(files: &BTreeMap<String, String>, secrets: impl IntoIterator<Item = (String, &'a str)>) {
    for (origin, secret) in secrets {
        let encoded = BASE64_STANDARD.encode(secret);
        let runs = secret.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| run.len() >= 8);
        for needle in runs.chain([secret, &encoded]) {
            for (name, text) in files {
                let place = text.find(needle).map(|at| &text[text.floor_char_boundary(at.saturating_sub(200))..]);
                assert!(place.is_none(), "{needle} of {origin} is in {name}: {:.400}", place.unwrap_or_default());
            }
        }
    }
}

fn packed_subchart(values: &Value) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    let files =
        [("Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}".into()), ("values.yaml", values.to_string())];
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("sub/{name}"), text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

const SCENARIO: &str = "version: 1
releases: {app: }
steps:
- run: {command: [sh, -c, 'helm template app one -f values.yaml --set oracle=true -s templates/0.yaml > oracle']}
- install: {chart: one, valuesFiles: values.yaml}
- upgrade: {chart: two, continueOnFailure: true}
- upgrade: three
";

#[test]
fn no_pipeline_of_template_functions_carries_a_secret_into_any_output() {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(12), ..Config::default() });
    let letters = || vec(select(Vec::from_iter("abcdefghkmnpqrstuvwxyzABCDEFGHKMNPQRS0123456789".chars())), 10);
    let marks = select(vec!["", "&", "\"", "'", "\\", " ", "#", "/", "<", "%", "\n", "é", ": "]);
    let case = (letters(), marks, letters(), vec(select(&FUNCTIONS[..]), 1..4), 0..4_usize);
    let cases = vec(case, PIPELINES).new_tree(&mut runner).unwrap().current();

    let mut values = json!({"env": []});
    let mut defaults = json!({});
    let mut sub = json!({});
    let mut secrets = Vec::new();
    let mut expressions = Vec::new();
    let mut held = String::new();
    let mut sinks: [String; 4] = Default::default();
    let project = Project::new();
    for (number, (start, mark, end, functions, sink)) in cases.iter().enumerate() {
        let name = format!("s{number}");
        let kind = number % SOURCES;
        let secret =
            format!("{}{}{}", String::from_iter(start), if kind > 4 { "" } else { mark }, String::from_iter(end));
        let source = match kind {
            0 => {
                values[&name] = json!({"password": secret});
                format!(".Values.{name}.password")
            }
            1 => {
                defaults[&name] = json!({"apiKey": secret});
                format!(".Values.{name}.apiKey")
            }
            2 => {
                sub[&name] = json!({"token": secret});
                format!(".Values.sub.{name}.token")
            }
            3 => {
                values["env"].as_array_mut().unwrap().push(json!({"name": format!("{name}_PASS"), "value": secret}));
                format!("(index .Values.env {}).value", number / SOURCES)
            }
            4 => {
                values[&name] = secret.as_str().into();
                held += &format!("  {name}: {{{{ .Values.{name} | b64enc }}}}\n");
                format!(".Values.{name}")
            }
            5 => {
                values[&name] = format!("https://me:{secret}@host/path").into();
                format!(r#"(urlParse .Values.{name}).userinfo | trimPrefix "me:""#)
            }
            6 => {
                values[&name] = json!({"secret": BASE64_STANDARD.encode(json!({"key": secret}).to_string())});
                format!("(.Values.{name}.secret | b64dec | fromJson).key")
            }
            _ => {
                for dir in ["one", "two", "three"] {
                    project.write(&format!("{dir}/files/{name}.ini"), format!("password={secret}"));
                }
                format!(r#".Files.Get "files/{name}.ini" | trimPrefix "password=""#)
            }
        };
        let expression = format!("({source} | {})", functions.join(" | "));
        sinks[*sink] += &match sink {
            0 | 1 => format!("{name}: {{{{ {expression} | toJson }}}}, "),
            2 => format!("{{name: {name}, value: {{{{ {expression} | toJson }}}} }}, "),
            _ => format!("{{{{ {expression} | toJson }}}}, "),
        };
        secrets.push(secret);
        expressions.push(expression);
    }

    let [data, annotations, env, args] = &sinks;
    let list = expressions.join(" ");
    let oracle = format!("{{{{ if .Values.oracle }}}}{{{{ dict \"all\" (list {list}) | toJson }}}}{{{{ end }}}}");
    let secret = format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: held}}\ndata:\n{held}");
    let pod = format!(
        "{{metadata: {{labels: {{app: web}}, annotations: {{ {annotations} }} }}, spec: {{restartPolicy: POLICY, containers: \
         [{{name: main, image: example.invalid/web, env: [{env}], args: [{args}]}}]}} }}"
    );
    let deployment = format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\n\
         spec: {{selector: {{matchLabels: {{app: web}} }}, template: {} }}",
        pod.replace("POLICY", "Always")
    );
    // A Job's template is immutable, and the refusal quotes all of it.
    let job = format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: once}}\nspec: {{template: {} }}",
        pod.replace("POLICY", "Never")
    );
    let settings = config_map("settings", &format!("{{ {data} version: 'v{{{{ .Chart.Version }}}}' }}"));
    let failing = format!("{{{{ fail (list {list} | join \" \") }}}}");
    project
        .chart("one", "1.0.0", &[&oracle, &secret, &deployment, &settings, &job])
        .chart("two", "2.0.0", &[&oracle, &secret, &deployment, &settings, &job.replace("/web", "/other")])
        .chart("three", "3.0.0", &[&failing])
        .write("values.yaml", values.to_string());
    for dir in ["one", "two", "three"] {
        project.write(&format!("{dir}/values.yaml"), defaults.to_string());
        project.write(&format!("{dir}/charts/sub-1.0.0.tgz"), packed_subchart(&sub));
    }

    let run = project.run(SCENARIO, "--allow-exec --out out").exits(1);
    assert_eq!(run.summary(), ["error failed-step Job/once upgrade", "error failed-step Release/app upgrade-2"]);
    let recording = format!("out/{}", run.trials()[0]["recording"].as_str().unwrap());
    project.driftsim(&format!("bundle test.scenario.yaml --recording {recording} --output out/b.tgz")).exits(0);
    assert_eq!(project.driftsim("replay out/b.tgz --format json").exits(1).summary(), run.summary());
    let mut files = outputs(&project.path().join("out"));
    files.extend([("stdout".into(), run.stdout), ("stderr".into(), run.stderr)]);
    for ending in [".txt", ".json", ".xml", ".md", ".html", ".jsonl", ".log", "files/s7.ini", "sub-1.0.0/values.yaml"] {
        assert!(files.keys().any(|name| name.ends_with(ending)), "no {ending} in {:?}", files.keys());
    }
    assert!(project.read(&recording).contains(r#""version":"v2.0.0""#));

    let rendered: Value = serde_json::from_str(project.read("oracle").trim_end().lines().last().unwrap()).unwrap();
    let transformed = rendered["all"].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
    assert_eq!(transformed.len(), PIPELINES);
    assert_absent(&files, expressions.iter().cloned().zip(secrets.iter().map(String::as_str)));
    assert_absent(&files, expressions.iter().cloned().zip(transformed));
}

#[test]
fn the_engines_own_objects_are_not_recorded() {
    let project = Project::new();
    project.chart("chart", "1.0.0", &[&config_map("settings", "{a: b}")]);
    let scenario = "version: 1\nreleases: {app: }\nsteps: [install: {chart: chart, values: {unused: neverrendered}}]\n";
    let run = project.run(scenario, "--engine flux,helm-operator --controllers model --out out").exits(0);
    assert_eq!(run.trials().len(), 2);
    assert_absent(&outputs(&project.path().join("out")), [("the values".into(), "neverrendered")]);
}

#[test]
fn checks_see_what_a_secret_changes_and_what_it_does_not() {
    let secret = r#"apiVersion: v1
kind: Secret
metadata: {name: db}
data: {login: {{ dig "data" "login" (b64enc .Values.password) (lookup "v1" "Secret" "app" "db") }} }"#;
    let looked_up =
        r#"{{ dig "data" "login" (b64enc .Values.password) (lookup "v1" "Secret" "app" "db") | b64dec | upper }}"#;
    let frozen = |name: &str, value: &str| config_map(name, &format!("{{a: '{value}'}}\nimmutable: true"));
    let templates = [secret, &frozen("same", looked_up), &frozen("other", "{{ .Values.password | repeat 2 | upper }}")];
    let project = Project::new();
    project.chart("chart", "1.0.0", &templates);
    project.write("chart/values.schema.json", r#"{"properties": {"password": {"pattern": "^planted"}}}"#);
    let scenario = "version: 1\nreleases: {app: }\nsteps:
- install: {chart: chart, values: {password: plantedfirst}}
- upgrade: {values: {password: plantedsecond}}\n";
    let run = project.run(scenario, "--out out").exits(1);
    assert_eq!(run.summary(), ["error failed-step ConfigMap/other upgrade"]);
    assert!(run.findings()[0]["message"].as_str().unwrap().contains("data.a"), "{}", run.stdout);
    let secrets = ["PLANTEDFIRST", "PLANTEDSECOND", "plantedfirst"].map(|text| ("the password".into(), text));
    assert_absent(&outputs(&project.path().join("out")), secrets);
}
