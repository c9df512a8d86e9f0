//! The instructions for hand-built routes.

use driftsim_core::{
    checks::{CheckId, Finding, Severity},
    config::NoteStep,
    object::ObjectKey,
    yaml,
};

use super::*;
use crate::workflows::{
    config::ConfigLayer,
    fix::route::{Candidate, CandidateKind},
};

fn answer(engine: EngineKind, chart: &str, steps: &str) -> CellAnswer {
    let steps: Vec<NoteStep> = yaml::parse("", steps).unwrap().unwrap();
    let candidates = steps.into_iter().map(|step| Candidate::new(CandidateKind::Patch, "Do it", [step])).collect();
    let target = UpgradeTarget {
        name: "app".into(),
        versions: ["1.0.0".into(), "2.0.0".into()],
        cell: engine.to_string(),
        engine,
        moves: Vec::new(),
        runs_pods: false,
        release: "app".into(),
        namespace: "ns".into(),
        flags: Default::default(),
        context: None,
        has_new_values: false,
        chart: ChartRef::parse(chart, "".as_ref(), None).unwrap(),
        chart_name: "app".into(),
        has_subcharts: false,
        crd_folders: ["crds".into()].into(),
        range: Some("<2.0.0".into()),
        given_notes: Vec::new(),
    };
    let fails = Assessment { unrelated: vec![leak()], ..Assessment::default() };
    let route = FixRoute { candidates, ..FixRoute::default() };
    let tried = vec![
        TriedRoute { route: FixRoute::default(), stops: Vec::new(), assessment: fails },
        TriedRoute { route, stops: Vec::new(), assessment: Assessment::default() },
    ];
    CellAnswer { target, tried, found: Some(1), limit: 20, ending: Ending::Complete }
}

fn blocks(answer: &CellAnswer) -> Vec<String> {
    let all = instructions::of(&answer.tried[1].route, &[], &answer.target);
    all.into_iter().flat_map(|instruction| instruction.blocks).map(|block| block.text).collect()
}

const CHART: &str = "https://user:hunter2@charts.example.test/repo#app@2.0.0";
const PIN: &str = "pinValue: {value: auth.password, secret: db, key: password}";

#[test]
fn helm_reads_a_credential_when_it_runs_and_the_address_has_no_login() {
    let printed = blocks(&answer(EngineKind::Helm, CHART, &format!("[applyCrds, {PIN}]"))).join("\n");
    let expected = r#"chart=$(mktemp -d) &&
helm pull app --repo https://charts.example.test/repo --version 2.0.0 --untar --untardir "$chart" &&
kubectl apply --server-side --force-conflicts --recursive --filename "$chart"/app/crds
pinned_1=$(kubectl get secret/db --namespace ns --output 'go-template={{index .data "password" | base64decode}}') &&
helm upgrade app app --repo https://charts.example.test/repo --version 2.0.0 --namespace ns --reset-then-reuse-values --set-literal auth.password="$pinned_1""#;
    assert_eq!(printed, expected);
}

#[test]
fn a_shell_reads_odd_names_as_they_are() {
    let name = "a b'$(x);`y`\"!";
    let steps = format!("[delete: {}]", serde_json::json!(format!("RoleBinding.rbac.authorization.k8s.io/ns/{name}")));
    let [delete, upgrade] = &blocks(&answer(EngineKind::Helm, "oci://r.example.test/app@2.0.0", &steps))[..] else {
        panic!()
    };
    assert_eq!(shlex::split(delete).unwrap()[2], format!("rolebinding.rbac.authorization.k8s.io/{name}"));
    assert!(upgrade.starts_with("helm upgrade app oci://r.example.test/app --version 2.0.0 "), "{upgrade}");
}

#[test]
fn other_engines_get_their_own_terms() {
    let settings =
        "[configure: {argocd: {syncPolicy: {syncOptions: [A=true]}}, flux: {upgrade: {crds: CreateReplace}}},
        configure: {argocd: {syncPolicy: {syncOptions: [B=true, A=true]}}}]";
    let printed = |engine, steps: &str| blocks(&answer(engine, CHART, steps));
    assert_eq!(
        printed(EngineKind::ArgoCd, settings),
        ["spec:\n  syncPolicy:\n    syncOptions:\n      - A=true\n      - B=true"]
    );
    assert_eq!(printed(EngineKind::Flux, settings), ["spec:\n  upgrade:\n    crds: CreateReplace"]);
    assert_eq!(
        printed(EngineKind::Terraform, &format!("[set: 'claim=a${{b}}', {PIN}]"))[0],
        "version = \"2.0.0\"\nset = [{ name = \"claim\", value = \"a$${b}\" }]\n\
         set_sensitive = [{ name = \"auth.password\", value = var.pinned_1 }]"
    );
}

#[test]
fn the_config_reads_back_as_the_same_steps_without_their_namespace() {
    let steps = |place: &str| {
        format!(
            "[stopAutoSync, applyCrds, adopt: ConfigMap/{place}a, keep: Secret/other/b, {PIN}, moveValue: {{from: a, to: b.c}},
            patch: {{object: Deployment.apps/{place}a, merge: {{spec: {{strategy: {{rollingUpdate: null}}}}}}}},
            delete: {{object: 'ReplicaSet.apps/{place}*', selector: 'a=b,c!=d', cascade: orphan}},
            configure: {{helm: {{forceConflicts: true}}}}]"
        )
    };
    let answer = answer(EngineKind::Helm, CHART, &steps("ns/"));
    let config = instructions::config(&answer.tried[1].route, &answer.target).unwrap();
    let notes = &ConfigLayer::parse("driftsim.yaml".as_ref(), config).unwrap().keys.upgrades[0];
    assert_eq!((&*notes.from, &notes.steps), ("<2.0.0", &yaml::parse("", &steps("")).unwrap().unwrap()));
}

#[test]
fn a_version_that_stays_is_named_once() {
    let mut answers = [answer(EngineKind::Helm, CHART, "[delete: Job/a]")];
    answers[0].target.versions[1] = "1.0.0".into();
    assert_eq!(text(&answers, false).lines().next(), Some("app 1.0.0 [helm]"));
    assert_eq!(markdown(&answers, false).lines().next(), Some("## Upgrading `app` `1.0.0` with Helm"));
}

#[test]
fn in_markdown_the_charts_words_stay_in_code() {
    let mut answer = answer(EngineKind::Helm, CHART, "[delete: 'Job/a```b']");
    answer.target.name = "<b>`x`\n# @team".into();
    let page = markdown(&[answer], false);
    assert!(page.starts_with("## Upgrading `` <b>`x` # @team `` from `1.0.0` to `2.0.0` with Helm\n"), "{page}");
    assert!(
        page.contains("   ````sh\n   kubectl delete 'job/a```b' ") && page.contains("-not-found\n   ````\n"),
        "{page}"
    );
}

/// A Job that is left after the uninstall.
fn leak() -> Finding {
    Finding {
        check: CheckId::LeakedObject,
        severity: Severity::Error,
        object: ObjectKey::new("batch", "Job", Some("app"), "seed"),
        step: "uninstall".into(),
        message: String::new(),
        remedy: None,
        headline: String::new(),
        evidence: String::new(),
        cause: None,
        output: None,
        remedies: Default::default(),
        field: None,
        template: None,
        value_place: None,
        inherited: None,
        moves: Vec::new(),
        under_past_release: false,
        step_index: 0,
        causes: BTreeSet::new(),
        faults: BTreeSet::new(),
    }
}

#[test]
fn steps_that_leave_a_failure_are_no_route() {
    let mut answer = answer(EngineKind::Helm, CHART, "[applyCrds]");
    answer.tried[1].assessment.unrelated.push(leak());
    let report = driftsim_core::report::Report::new(Vec::new(), Vec::new());
    let document: serde_json::Value = serde_json::from_str(&json(&[answer], &report).unwrap()).unwrap();
    let entry = &document["fix"][0];
    let told = "leaked-object on `Job/seed` in step `uninstall`";
    assert!(
        entry["verdict"] == "fail" && entry["route"].is_null() && entry["partial"]["failures"][0] == told,
        "{entry}"
    );
}

#[test]
fn a_subcharts_crds_are_found_under_its_name() {
    let files = ["crds/a.yaml", "crds/more/b.yaml", "charts/db-1.0.0.unpacked/crds/c.yaml"].map(String::from);
    let texts = [("charts/db-1.0.0.unpacked/Chart.yaml".into(), "name: db".into())].into();
    assert_eq!(Vec::from_iter(crd_folders(files.iter(), &texts)), ["charts/db/crds", "crds"]);
}
