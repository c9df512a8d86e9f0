//! What `upgrade` and `fix` say of the user's values, with the real Helm.

use crate::support::{Project, config_map, deployment};

/// The Deployment `web` with more keys in its container.
fn web_with(keys: &str) -> String {
    deployment("web").replace("name: main,", &format!("name: main, {keys},"))
}

#[test]
fn a_value_that_the_api_server_refuses_is_pointed_at_in_its_file() {
    let template = web_with("resources: {{ toJson .Values.resources }}");
    let project = Project::new();
    project.chart("a", "1.0.0", &[&template]).chart("b", "1.1.0", &[&template]);
    project.write("old.yaml", "resources: {}").write("new.yaml", "# production\nresources:\n  limit: {cpu: 1}\n");
    let run = project.driftsim("upgrade a b --old-values old.yaml -f new.yaml").exits(1);
    assert!(run.stdout.contains("Remedy: Correct or remove `resources.limit` at new.yaml:3."), "{}", run.stdout);
    assert!(!run.stdout.contains("post-renderer"), "{}", run.stdout);
}

#[test]
fn a_value_is_pointed_at_also_where_a_dry_run_would_pass_it() {
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {type: NodePort, ports: [{port: 80, nodePort: {{ .Values.port }}}]}";
    let project = Project::new();
    project.chart("a", "1.0.0", &[service]).write("new.yaml", "port: 8080");
    let run = project.driftsim("upgrade a a --old-values /dev/null -f new.yaml").exits(1);
    assert!(run.stdout.contains("Correct or remove `port` at new.yaml:1."), "{}", run.stdout);
    assert!(!run.stdout.contains("driftsim fix"), "{}", run.stdout);
}

#[test]
fn reused_values_leave_a_gap_and_the_report_has_the_images_the_diff_and_the_unread_values() {
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: 'hunter-{{ .Chart.Version }}'}";
    let project = Project::new();
    project.chart("a", "1.0.0", &[&deployment("web"), secret]).write("a/values.yaml", "size: 1");
    project
        .chart("b", "1.1.0", &[&web_with("args: ['--level={{ .Values.level }}']"), secret])
        .write("b/values.yaml", "level: 1");
    project.write("driftsim.yaml", "{reuseValues: true, set: colour=red, valuesFiles: mine.yaml}");
    project.write("mine.yaml", "small: &small {cpu: 1}");
    let run = project.driftsim("upgrade a b --out out").exits(0);
    for piece in [
        "`--level=` for `--level=1`",
        "`level`",
        "Images: example.invalid/web:1.0.0 to 1.1.0",
        "neither version reads: `colour`",
    ] {
        assert!(run.stdout.split_whitespace().collect::<Vec<_>>().join(" ").contains(piece), "{piece}: {}", run.stdout);
    }
    assert!(!run.stdout.contains("Field diff") && !run.stdout.contains("`small`"), "{}", run.stdout);
    for format in ["txt", "md", "html", "xml", "json"] {
        let report = project.read(&format!("out/report.{format}"));
        assert!(report.contains("containers[name=main].image") && report.contains("data.password"), "{format}");
        assert!(!report.contains("hunter") && !report.contains("aHVudGVy"), "{format}");
    }
}

#[test]
fn helms_flags_are_refused_where_no_trial_would_use_them() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[]).chart("b", "1.1.0", &[]);
    assert!(project.driftsim("upgrade a b --atomic --engine argocd").exits(2).stderr.contains("no trial runs Helm"));
    project.driftsim("fix a b --reuse-values --reset-values").exits(2);
}

#[test]
fn an_object_that_the_user_turns_on_gets_its_api_and_one_that_comes_with_a_platform_does_not() {
    let gated = |condition: &str, api: &str, kind: &str| {
        format!(
            "{{{{ if and {condition} (.Capabilities.APIVersions.Has \"{api}\") }}}}\napiVersion: {api}\nkind: {kind}\nmetadata: {{name: app}}\n{{{{ end }}}}"
        )
    };
    let monitor = gated(".Values.monitor", "monitoring.coreos.com/v1", "PrometheusRule");
    let route = gated("true", "route.openshift.io/v1", "Route");
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("app", "{}"), &monitor, &route]);
    let run = project.driftsim("upgrade a a --old-set monitor=false --set monitor=true --format json").exits(0);
    let trial = &run.trials()[0];
    assert_eq!(run.summary(), Vec::<String>::new());
    assert_eq!(trial["effects"][0]["created"][0]["kind"], "PrometheusRule");
    assert!(!trial["simulated"].to_string().contains("routes"), "{}", trial["simulated"]);
}

#[test]
fn a_rendering_takes_no_api_for_served_that_only_helm_assumes() {
    for question in [r#"Has "policy/v1beta1""#, r#"Has (print "policy/" "v1beta1")"#] {
        let answer = format!("{{answer: is-{{{{ .Capabilities.APIVersions.{question} }}}}}}");
        let project = Project::new();
        project.chart("a", "1.0.0", &[&config_map("app", &answer)]);
        project.driftsim("upgrade a a --old-set round=1 --set round=2 --helm 4 --out out").exits(0);
        let saved = std::fs::read_dir(project.path().join("out")).unwrap().map(|entry| entry.unwrap().path());
        let mut recordings = saved.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
        let recording = std::fs::read_to_string(recordings.next().unwrap()).unwrap();
        assert!(recording.contains("is-false") && !recording.contains("is-true"), "{question}");
    }
}

#[test]
fn argo_cd_knows_the_kind_of_an_api_that_is_stood_in_for() {
    let monitor = r#"{{ if and .Values.monitor (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/PrometheusRule") }}
{apiVersion: monitoring.coreos.com/v1, kind: PrometheusRule, metadata: {name: app, labels: {app: v{{ .Chart.Version }}}}}
{{ end }}"#;
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("app", "{}"), monitor]).chart(
        "b",
        "1.1.0",
        &[&config_map("app", "{}"), monitor],
    );
    let run = project.driftsim("upgrade a b --set monitor=true --engine argocd --format json").exits(0);
    assert_eq!(run.trials()[0]["effects"][0]["changed"][0]["kind"], "PrometheusRule");
}

#[test]
#[ignore = "nightly: unit tests cover the search, and other tests run `fix`"]
fn fix_sets_the_value_that_keeps_the_old_shape() {
    let labelled = "{{ if eq .Values.labels \"short\" }}app: web{{ else }}app: web, part: front{{ end }}";
    let project = Project::new();
    project.chart("a", "1.0.0", &[&deployment("web")]);
    project.chart("b", "2.0.0", &[&deployment("web").replace("{app: web}", &format!("{{ {labelled} }}"))]);
    project.write("b/values.yaml", "labels: long");
    let run = project.driftsim("fix a b --wait").exits(0);
    assert!(run.stdout.contains("--reset-then-reuse-values --set labels=short --wait"), "{}", run.stdout);
}

#[test]
fn a_change_without_any_effect_says_so() {
    let project = Project::new();
    project.chart("a", "1.0.0", &[&config_map("app", "{a: b}")]).chart("b", "1.1.0", &[&config_map("app", "{a: b}")]);
    let run = project.driftsim("upgrade a b").exits(0);
    assert!(run.stdout.contains("No effect: app 1.0.0 to 1.1.0 changes nothing in the cluster"), "{}", run.stdout);
}

#[test]
fn an_existing_secret_that_the_upgrade_looks_up_is_made_up_and_a_new_key_of_it_still_warns() {
    let guard = r#"{{ $found := lookup "v1" "Secret" .Release.Namespace .Values.existingSecret }}
{{ if and .Release.IsUpgrade (not (dig "data" "root-password" "" $found)) }}{{ fail "give the password" }}{{ end }}"#;
    let reading = |key: &str| {
        web_with(&format!("env: [{{name: A, valueFrom: {{secretKeyRef: {{name: login, key: \"{key}\"}}}}}}]"))
    };
    let project = Project::new();
    project.chart("a", "1.0.0", &[&reading("root-password"), guard]);
    project.chart("b", "1.1.0", &[&reading("admin-password"), guard]);
    let run = project.driftsim("upgrade a b --set existingSecret=login --format json").exits(0);
    assert_eq!(run.summary(), ["warning stuck-rollout Deployment/web upgrade"]);
    assert!(run.stdout.contains("the key admin-password of Secret/login"), "{}", run.stdout);
}
