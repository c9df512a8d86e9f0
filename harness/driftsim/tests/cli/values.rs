//! Values and manifests mean what they mean to Helm, under every engine.

use crate::support::{Project, config_map};

/// YAML on which readers disagree.
const ODD: &str = r##"usual: &usual {size: small, zone: a}
later: {size: large, <<: *usual}
earlier: {<<: [{zone: b}, *usual], size: large}
numbers: [098765432109, 0644, 0o17, 0x1F, -0b11, 1_000, 1e3, 1.50, .5, 1., +7, 1234e567, 1:30, 2024-01-01, 1.2.3]
words: [yes, Off, tRUE, nULL, !!str 5, !!int "6", !!binary aGk=, !own 7, =, x:]
1.10: "it\'s"# a comment
y: [
one, "two
three"]
"##;

#[test]
#[ignore = "nightly: the contract sends such values through each engine"]
fn odd_yaml_means_the_same_to_helm_and_to_every_engine() {
    // Helm reads the file that the chart holds; driftsim, the same text among the values and as a manifest.
    let template = r##"{{- $own := .Files.Get "odd.yaml" | fromYaml | toJson }}
{{- if ne $own (toJson .Values) }}{{ fail (print $own " is not " (toJson .Values)) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data:
  size: "{{ .Values.later.size }}"# Helm takes this comment
  account: "{{ first .Values.numbers }}"
"##;
    let project = Project::new();
    project.chart("chart", "1.0.0", &[template]).write("chart/odd.yaml", ODD).write("odd.yaml", ODD);
    let scenario = "version: 1
releases: {app: }
steps:
- install: {chart: chart, valuesFiles: odd.yaml}
- assert: {object: ConfigMap/app, fields: {data.size: small, data.account: '9.8765432109e+10'}}
";
    let run = project.run(scenario, "--engine helm,argocd,flux,terraform --controllers model").exits(0);
    assert_eq!((run.trials().len(), run.summary()), (4, vec![]));
}

#[test]
#[ignore = "nightly: unit tests cover the clock, and the bundled scenarios an unstable template"]
fn a_template_that_reads_the_clock_is_unstable_in_every_run() {
    let times = "{second: '{{ now | unixEpoch }}', day: '{{ dateInZone `2006-01-02` (now) `UTC` }}', \
        year: '{{ now.Year }}', told: '{{ tpl .Values.stamp . }}', text: '{{ `{{ now }}` }}'}";
    let project = Project::new();
    project.chart("chart", "1.0.0", &[&config_map("app", times)]);
    let scenario =
        "version: 1\nreleases: {app: }\nsteps:\n- install: {chart: chart, values: {stamp: '{{ now.Unix }}'}}\n";
    let warned = project.run(scenario, "--engine helm").exits(0);
    assert_eq!(warned.summary(), ["warning endless-upgrade ConfigMap/app install"]);
    assert!(warned.stdout.contains("differ in data.day, data.second and data.told of"), "{}", warned.stdout);
    let looping = project.run(scenario, "--engine helm-operator --controllers model --repeat 2").exits(1);
    assert_eq!(looping.summary(), ["error endless-upgrade ConfigMap/app install"; 2]);
}
