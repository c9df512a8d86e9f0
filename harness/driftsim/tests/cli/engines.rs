//! The contract that every engine keeps, in one scenario.

use crate::support::{Project, config_map, deployment};

const SETTINGS: &str = "{version: '{{ .Chart.Version }}', word: {{ .Values.word | default \"none\" | quote }}}";

/// What the chart makes of values that YAML readers disagree on.
const MEANING: &str = "{scalars: '{{ .Values.flag }} {{ .Values.mode }} {{ .Values.tag }} {{ .Values.commit }} \
    {{ hasKey .Values \"dropped\" }}', numbers: '{{ .Values.million }} {{ .Values.huge }}'}";

/// A hook whose pod never ends, so an upgrade is still waiting for it when the engine is killed.
const ENDLESS_HOOK: &str = "{{- if .Values.hang }}
apiVersion: batch/v1
kind: Job
metadata:
  name: hang
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  template:
    metadata: {annotations: {driftsim/pod: unready}}
    spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/hang}]}
{{- end }}
";

/// A release's whole life. `NUMBERS` and `CHECK` stand for what differs between the engines.
const LIFE: &str = "
version: 1
releases:
  app:
    namespace: shop
    helm: {forceConflicts: true}
    flux: {driftDetection: {mode: enabled}}
steps:
- install:
    chart: one
    values:
      word: 'a ${b} %{c} \"d\", e'
      flag: on
      mode: 0644
      tag: 1.10
      commit: 1234e567
      million: 1000000
      huge: 9007199254740993
      dropped: null
- assert: {object: ConfigMap/old, fields: {data: {scalars: true 420 1.1 1234e567 false, numbers: NUMBERS}}}
- assert: {object: ConfigMap/shop/settings, fields: {data: {version: 1.0.0, word: 'a ${b} %{c} \"d\", e'}}}
- upgrade: {chart: two, values: {word: new}}
- assert: {object: ConfigMap/settings, fields: {data: {version: 2.0.0, word: new}}}
- assert: {object: ConfigMap/old, absent: true}
- drift: {object: ConfigMap/settings, merge: {data: {word: edited}}}
- rollback
- assert: {object: ConfigMap/settings, fields: {data.version: 1.0.0}}
- assert: {object: ConfigMap/old}
- upgrade: {name: same-version, chart: edited}
- assert: {object: ConfigMap/added}
- upgrade: {name: refused, chart: invalid}
- uninstall
- assert: {name: skipped, object: ConfigMap/settings}
expect:
- {check: CHECK, object: Service/invalid, message: '99999'}
";

/// `drift` is the engine's response to a manual change, and `refusal` is the check that reports a refused upgrade.
fn keeps_the_contract(engine: &str, arguments: &str, drift: &str, refusal: &str) {
    let settings = config_map("settings", SETTINGS);
    let old = config_map("old", MEANING);
    let invalid = "apiVersion: v1\nkind: Service\nmetadata: {name: invalid}\nspec: {ports: [{port: 99999}]}\n";
    let added = config_map("added", "{}");
    let project = Project::new();
    project
        .chart("one", "1.0.0", &[&settings, &old])
        .chart("two", "2.0.0", &[&settings])
        .chart("edited", "1.0.0", &[&settings, &old, &added])
        .chart("invalid", "3.0.0", &[&settings, &old, &added, invalid])
        .write("one/values.yaml", "dropped: default");
    // Helm reads a file's numbers as floats. helm-operator reads them from its custom resource, as integers.
    let numbers = if engine == "helm-operator" { "1000000 9007199254740993" } else { "1e+06 9.007199254740992e+15" };
    let scenario = LIFE.replace("CHECK", refusal).replace("NUMBERS", numbers);
    let run = project.run(&scenario, &format!("--engine {engine} {arguments} --out out")).exits(0);
    let trial = &run.trials()[0];
    assert_eq!((&trial["engine"], &trial["drifts"][0]["response"]), (&engine.into(), &drift.into()));
    assert_eq!(run.findings().len(), 1, "{:?}", run.summary());
    let outcomes: Vec<_> = trial["steps"].as_array().unwrap().iter().rev().map(|step| &step["outcome"]).collect();
    assert_eq!(outcomes[..2], ["skipped", "succeeded"]);
}

/// Kills the engine in the middle of an upgrade, upgrades again, and returns the errors.
fn can_be_interrupted(engine: &str, arguments: &str) -> Vec<String> {
    let project = Project::new();
    project.chart("one", "1.0.0", &[&config_map("settings", SETTINGS)]);
    project.chart("two", "2.0.0", &[&config_map("settings", SETTINGS), &deployment("web"), ENDLESS_HOOK]);
    let scenario = "
version: 1
releases: {app: }
steps:
- install: one
- interrupt: {chart: two, values: {hang: true}}
- assert: {object: ConfigMap/settings, fields: {data.version: 1.0.0}}
- delete: Job/hang
- upgrade: {name: retry, values: {hang: false}}
- assert: {object: Deployment/web}
";
    let run = project.run(scenario, &format!("--engine {engine} {arguments}"));
    assert_eq!(run.trials()[0]["steps"][1]["outcome"], "interrupted", "{}", run.stdout);
    run.summary().into_iter().filter(|finding| finding.starts_with("error")).collect()
}

/// Makes the two tests of one engine. The attributes go to the test of an interrupt.
macro_rules! contract {
    ($(#[$tier:meta])* $name:ident, $engine:literal $arguments:literal, drift $drift:literal, refusal $refusal:literal, retry $errors:expr) => {
        mod $name {
            #[test]
            fn keeps_the_contract() {
                super::keeps_the_contract($engine, $arguments, $drift, $refusal);
            }

            #[test]
            $(#[$tier])*
            fn can_be_interrupted() {
                let errors: &[&str] = &$errors;
                assert_eq!(super::can_be_interrupted($engine, $arguments), errors);
            }
        }
    };
}

// A killed Helm leaves its release locked; the controllers unlock it themselves.
const LOCKED: [&str; 1] = ["error failed-step Release/app retry"];

contract!(
    #[ignore = "nightly: Helm 4 leaves the same lock"]
    helm3, "helm" "--helm 3", drift "missed", refusal "failed-step", retry super::LOCKED
);
contract!(helm4, "helm" "--helm 4", drift "missed", refusal "failed-step", retry super::LOCKED);
contract!(argocd, "argocd" "", drift "healed", refusal "failed-step", retry []);
contract!(
    #[ignore = "nightly: it sits out a timeout, and the conformance suite kills the controller too"]
    flux, "flux" "--controllers model", drift "healed", refusal "failed-step", retry []
);
contract!(
    #[ignore = "nightly: Helm 4 leaves the same lock"]
    terraform, "terraform" "", drift "missed", refusal "failed-step", retry super::LOCKED
);
contract!(helm_operator, "helm-operator" "--controllers model", drift "healed", refusal "endless-upgrade", retry []);
