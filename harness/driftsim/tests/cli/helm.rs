//! Helm's options, on both major versions.

use crate::support::{Project, config_map};

const OPTIONS: &str = "
version: 1
matrix: {helm: [3, 4]}
releases: {app: }
steps:
- apply: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}]}
- install:
    chart: one
    values: {a: user, mode: 0644, flag: on}
    set: big=1000000
    helm: {takeOwnership: true, skipCrds: true, forceConflicts: true}
- assert: {object: CustomResourceDefinition/*, absent: true}
- assert: {object: ConfigMap/settings, fields: {data.typed: 420 true 1000000}}
- upgrade: {name: reuse, chart: two, values: {c: x}, helm: {reuseValues: true}}
- assert: {object: ConfigMap/settings, fields: {data.words: user old x}}
- upgrade: {name: both, values: {c: z}, helm: {resetThenReuseValues: true}}
- assert: {object: ConfigMap/settings, fields: {data.words: user new z}}
- upgrade: {name: clear, values: {}}
- assert: {object: ConfigMap/settings, fields: {data.words: default new none}}
- upgrade: {name: rendered, values: {c: raw}, helm: {postRenderer: [sed, s/raw/cooked/]}}
- assert: {object: ConfigMap/settings, fields: {data.words: default new cooked}}
- patch: {object: ConfigMap/settings, merge: {data: {extra: x}}}
- upgrade: {name: forced, values: {c: f}, helm: {force: true}}
- assert: {object: ConfigMap/settings, fields: {data.extra: null}}
- upgrade: {name: atomic, values: {c: lost, port: 99999}, helm: {atomic: true}, continueOnFailure: true}
- assert: {object: ConfigMap/settings, fields: {data.words: default new f}}
expect:
- {check: failed-step, step: atomic, object: Service/web}
allow:
- {check: upgrade-residue, step: reuse, reason: reuseValues keeps the old defaults}
";

#[test]
#[ignore = "nightly: the contract runs both versions of Helm"]
fn options_have_their_effect_on_helm_3_and_4() {
    let settings = config_map(
        "settings",
        "{words: '{{ .Values.a }} {{ .Values.b }} {{ .Values.c }}', typed: '{{ .Values.mode }} {{ .Values.flag }} {{ .Values.big }}'}",
    );
    let service = "{{ with .Values.port }}\napiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: {{ . }}}]}\n{{ end }}";
    let crd =
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: never.applied.test}\n";
    let project = Project::new();
    project
        .chart("one", "1.0.0", &[&settings])
        .write("one/values.yaml", "{a: default, b: old, c: none}")
        .write("one/crds/crd.yaml", crd);
    project.chart("two", "2.0.0", &[&settings, service]).write("two/values.yaml", "{a: default, b: new, c: none}");
    let run = project.run(OPTIONS, "--allow-exec").exits(0);
    let versions: Vec<_> =
        run.trials().iter().map(|trial| trial["programs"]["helm"].as_str().unwrap()[..2].to_string()).collect();
    assert_eq!(versions, ["3.", "4."]);
}

#[test]
fn a_wait_that_runs_out_names_what_it_waited_for() {
    let stuck = crate::support::deployment("web")
        .replace("metadata: {labels", "metadata: {annotations: {driftsim/pod: unready}, labels");
    let project = Project::new();
    project.chart("one", "1.0.0", &[&stuck]);
    let scenario =
        "version: 1\nmatrix: {helm: 3}\nreleases: {app: {helm: {wait: true, timeout: 2s}}}\nsteps: [install: one]";
    let run = project.run(scenario, "").exits(1);
    assert_eq!(run.summary(), ["error failed-step Deployment/web install"]);
}
