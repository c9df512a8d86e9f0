//! Plans made from small scenario files.

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::{
    InputError,
    recording::StepRole,
    scenario::{EngineKind, ScenarioFile},
};

const HEAD: &str = "version: 1\nreleases: {app: }\n";

/// Plans a scenario in a folder with the charts `a` and `b` and a values file.
fn plan(text: impl AsRef<[u8]>) -> (Result<Plan, InputError>, TempDir) {
    let dir = TempDir::new().unwrap();
    for chart in ["a", "b"] {
        std::fs::create_dir(dir.path().join(chart)).unwrap();
        std::fs::write(dir.path().join(chart).join("Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0\n")
            .unwrap();
    }
    std::fs::write(dir.path().join("values.yaml"), "a: {b: 1, c: 1}\n").unwrap();
    std::fs::write(dir.path().join("broken.yaml"), "a: 1\nb: [\n").unwrap();
    let path = dir.path().join("s.yaml");
    std::fs::write(&path, text).unwrap();
    (ScenarioFile::read("s", &path).and_then(Plan::new), dir)
}

fn good(text: impl AsRef<[u8]>) -> Plan {
    plan(text).0.unwrap_or_else(|error| panic!("{error}"))
}

fn labels(plan: &Plan, selection: &Selection) -> Vec<String> {
    plan.cells(selection).unwrap().iter().map(Cell::label).collect()
}

#[test]
fn mistakes_are_refused_with_their_place_and_a_suggestion() {
    let install = "steps:\n- install: a\n";
    let cases = [
        format!("{HEAD}stpes: []\n"),
        format!("{HEAD}steps:\n- instal: a\n"),
        format!("{HEAD}{install}- uninstal\n"),
        format!("{HEAD}steps:\n- install: {{chart: a, valeus: {{}}}}\n"),
        format!("{HEAD}steps:\n- install:\n  chart: a\n"),
        format!("{HEAD}steps:\n- install: {{chart: a, release: ap}}\n"),
        format!("{HEAD}steps:\n- install: {{chart: a, valuesFiles: [missing.yaml]}}\n"),
        format!("{HEAD}steps:\n- install: {{chart: a, valuesFiles: broken.yaml}}\n"),
        format!("{HEAD}steps:\n- install: {{chart: a, helm: {{timeout: 30}}}}\n"),
        format!("{HEAD}steps:\n- install: {{chart: a, helm: {{reuseValues: true, resetValues: true}}}}\n"),
        format!("{HEAD}steps:\n- install: {{chart: a, vlaues: {{dbPassword: hunter2}}}}\n"),
        format!("{HEAD}steps:\n- upgrade: a\n"),
        format!("{HEAD}{install}- rollback\n"),
        format!("{HEAD}{install}- delete: web\n"),
        format!("{HEAD}{install}- patch: {{object: Deployment/web}}\n"),
        format!("{HEAD}{install}- assert\n"),
        format!("{HEAD}{install}expect:\n- check: leaked-webhooks\n"),
        format!("{HEAD}{install}expect:\n- {{check: drift, step: instal}}\n"),
        format!("{HEAD}{install}allow:\n- check: drift\n"),
        format!("{HEAD}{install}matrix: {{engine: [helm]}}\nexpect:\n- {{check: drift, engine: flux}}\n"),
        format!("{HEAD}{install}matrix: {{engine: [helm, argo]}}\n"),
        format!("{HEAD}{install}steps: []\n"),
        format!("{HEAD}{install}---\n{HEAD}{install}"),
        format!("{HEAD}steps: []\n"),
        format!("version: 1\nreleases: {{one: , two: }}\n{install}"),
        format!("version: 1\nreleases:\n  My_App: {{}}\n{install}"),
        "version: 2\nnew: key\n".into(),
        "# nothing\n".into(),
    ];
    let refusal = |text: &String| {
        let (plan, dir) = plan(text);
        plan.err()
            .unwrap_or_else(|| panic!("accepted:\n{text}"))
            .to_string()
            .replace(&format!("{}/", dir.path().display()), "")
    };
    insta::assert_snapshot!(cases.iter().map(refusal).collect::<Vec<_>>().join("\n\n"));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = format!("{HEAD}matrix:\n  kubernetes: ['1.30']\n  helm: ['3']\nsteps:\n- install: a\n- uninstall\n");
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        format!("# note\n---\n---\n{clean}...\n---\n# end\n").into_bytes(),
        clean.replace('\'', "").into_bytes(),
        clean.replace("['", "").replace("']", "  # note").into_bytes(),
        clean.replace("uninstall", "uninstall:").into_bytes(),
        clean.replace("install: a", "install: {chart: a}").replace("{app: }", "{app: {}}").into_bytes(),
        utf16,
    ] {
        assert_eq!(good(&variant).file.scenario, good(&clean).file.scenario, "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn values_carry_over_until_a_step_gives_others_and_a_rollback_passes_repeats() {
    let plan = good(format!(
        "{HEAD}steps:
- install: {{chart: a, valuesFiles: values.yaml, values: {{a: {{b: on}}}}, set: a.d=2}}
- upgrade: b
- upgrade
- rollback
- upgrade: {{values: {{}}}}
"
    ));
    let first = json!({"a": {"b": true, "c": 1, "d": 2}});
    let seen: Vec<_> = plan
        .deliveries()
        .map(|step| (&*step.step, step.source.as_chart().unwrap()))
        .map(|(step, source)| (step, source.chart.to_string().pop().unwrap(), source.values.tree()))
        .collect();
    let expected = [
        ("install", 'a', &first),
        ("upgrade", 'b', &first),
        ("upgrade-2", 'b', &first),
        ("rollback", 'a', &first),
        ("upgrade-3", 'a', &json!({})),
    ];
    assert_eq!(seen, expected);
    assert_eq!(plan.deliveries().nth(3).unwrap().restores.as_deref(), Some("install"));
}

#[test]
fn a_step_with_only_set_is_told_which_values_it_drops() {
    let remarks = |upgrade: &str| {
        good(format!(
            "{HEAD}steps:\n- install: {{chart: a, valuesFiles: values.yaml, set: d=1}}\n- upgrade: {upgrade}\n"
        ))
        .remarks
    };
    assert!(remarks("{set: a.b=2}")[0].contains("it drops `a.c`, `d`;"));
    for meant in ["b", "{set: [a=1, d=2]}", "{set: d=2, values: {}}", "{set: d=2, helm: {reuseValues: true}}"] {
        assert_eq!(remarks(meant), [""; 0], "{meant}");
    }
}

#[test]
fn a_steps_engine_block_holds_for_that_step_only() {
    let plan = good(
        "version: 1\nreleases: {app: {helm: {wait: true}}}\nsteps:\n- install: {chart: a, helm: {skip-crds: true}}\n- upgrade: b\n",
    );
    let flags: Vec<_> =
        plan.deliveries().map(|step| &step.unit.settings.helm).map(|helm| (helm.wait, helm.skip_crds)).collect();
    assert_eq!(flags, [(Some(true), Some(true)), (Some(true), None)]);
}

#[test]
fn versions_multiply_only_their_engine_and_the_command_line_has_the_last_word() {
    let plan =
        good(format!("{HEAD}matrix: {{engine: [helm, flux], helm: [3, 4], kubernetes: 1.30}}\nsteps:\n- install: a\n"));
    assert_eq!(labels(&plan, &Selection::default()), ["helm-3,k8s-1.30", "helm-4,k8s-1.30", "flux,k8s-1.30"]);
    let selection = Selection {
        engines: vec![EngineKind::Helm.into(), EngineKind::ArgoCd.into()],
        helm: vec!["3.18".into()],
        ..Selection::default()
    };
    assert_eq!(labels(&plan, &selection), ["helm-3.18,k8s-1.30"]);
    assert!(version_fits("1.30", "v1.30.3") && !version_fits("1.3", "1.30.3"));
}

#[test]
fn limits_are_refused() {
    let versions = (0..300).map(|minor| format!("'1.{minor}'")).collect::<Vec<_>>().join(",");
    let aliases: String =
        (1..30).map(|level| format!("      l{level}: &l{level} [*l{0}, *l{0}, *l{0}]\n", level - 1)).collect();
    let with_values = |values: &str| format!("{HEAD}steps:\n- install:\n    chart: a\n    values:\n{values}");
    for (text, cause) in [
        (format!("{HEAD}matrix: {{kubernetes: [{versions}]}}\nsteps:\n- install: a\n"), "limit of 256 cells"),
        (format!("{HEAD}#{}", " ".repeat(16 << 20)), "limit of 16 mib"),
        (with_values(&format!("      a: {}{}\n", "[".repeat(120), "]".repeat(120))), "limit of 100 levels"),
        (with_values(&format!("      l0: &l0 [x]\n{aliases}")), "limit"),
    ] {
        let error = plan(text).0.unwrap_err().to_string();
        assert!(error.to_lowercase().contains(cause), "{error}");
    }
}

#[test]
fn whatever_starts_a_program_is_noticed() {
    let executes = |steps: &str| good(format!("{HEAD}steps:\n{steps}")).executes;
    assert_eq!(executes("- install: a\n"), None);
    assert_eq!(executes("- install: a\n- run: {command: [ls]}\n").as_deref(), Some("steps.1.run"));
    assert_eq!(executes("- install: {chart: a, helm: {postRenderer: [cat]}}\n").as_deref(), Some("steps.0.install"));
}

#[test]
fn pins_last_as_long_as_the_other_values() {
    let pin = "pinValues: [{value: a.b, secret: db, key: password}]";
    let plan = good(format!("{HEAD}steps: [install: a, upgrade: {{{pin}}}, upgrade: b, upgrade: {{set: a=1}}]"));
    assert_eq!(Vec::from_iter(plan.deliveries().map(|step| step.source.as_chart().unwrap().pins.len())), [0, 1, 1, 0]);
}

#[test]
fn a_selector_that_is_not_understood_deletes_nothing() {
    let with = |text: &str| plan(format!("{HEAD}steps: [install: a, delete: {{object: Pod/*, selector: '{text}'}}]")).0;
    let Action::Edit { selector: Some(selector), .. } = &with("a=b, c!=d").unwrap().steps[1].action else { panic!() };
    let labels = [json!({"a": "b"}), json!({"a": "b", "c": "d"}), json!({})];
    assert_eq!(labels.map(|labels| crate::object::picks(selector, &labels)), [true, false, false]);
    for text in ["", "a", "a==b", "a in (b)", "=b"] {
        assert!(with(text).unwrap_err().to_string().contains("no label selector"), "{text}");
    }
}

#[test]
fn the_baseline_ends_before_the_first_step_that_tests_something() {
    let apply = "apply: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: own}}]}";
    for (steps, count) in [
        ("install: a, upgrade: b".to_string(), 1),
        (format!("{apply}, install: a, {apply}, upgrade: b, {apply}"), 3),
        ("install: a, upgrade: {chart: b, released: true}, upgrade: a".to_string(), 2),
        ("install: a, uninstall, install: b".to_string(), 1),
    ] {
        assert_eq!(good(format!("{HEAD}steps: [{steps}]")).baseline(), Baseline::Installed { steps: count }, "{steps}");
    }
}

#[test]
fn a_role_comes_from_the_command_and_never_from_a_name() {
    let (named, _dir) = plan(format!("{HEAD}steps: [install: {{chart: a, name: fresh-install}}]"));
    let named = named.unwrap();
    assert_eq!(named.steps[0].role, StepRole::Other);

    let built = Plan::built(named.file, &[(0, StepRole::FreshInstall)].into(), None).unwrap();
    assert_eq!(built.delivery(StepRole::FreshInstall).unwrap().step, "fresh-install");
    assert_eq!(built.baseline(), Baseline::Empty);
}

#[test]
fn only_a_repositorys_own_objects_can_drift_once_it_is_there() {
    let drift_of = |release: &str| {
        let text = format!(
            "version: 1
releases: {{app: , site: }}
steps:
- install: {{release: app, chart: a}}
- install: {{release: site, repository: {{root: b, path: .}}}}
- drift: {{release: {release}, object: ConfigMap/settings, delete: true}}
"
        );
        plan(text).0
    };
    assert_eq!(drift_of("site").unwrap().steps.len(), 3);
    assert!(drift_of("app").unwrap_err().to_string().contains("no other release can drift"));
}
