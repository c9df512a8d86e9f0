//! When the operator upgrades, and when it never stops.

use std::time::Duration;

use driftsim_core::{
    object::text,
    scenario::{Span, engines::helm_operator::DryRunOption},
};
use serde_json::json;

use super::{
    bench::OperatorBench,
    charts::{HOOK, map, secret},
};

const LOOKUP_OR_GENERATE: &str =
    r#"{{ dig "data" "password" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" .Release.Namespace "login") }}"#;

pub fn row_01_a_stable_chart_rests_at_the_first_revision(bench: &mut OperatorBench) {
    let subchart = "# charts/part/Chart.yaml\napiVersion: v2\nname: part\nversion: 1.0.0\n";
    let part = format!("# charts/part/templates/map.yaml\n{}", map("name: part", "{{ .Values.count }}"));
    bench.spec = json!({"part": {"count": 1_000_000}});
    bench.deliver(&[&map("name: main", "1"), subchart, &part]);
    let before = ["ConfigMap/main", "ConfigMap/part"].map(|name| bench.get(name));
    assert_eq!(bench.pass(), "InstallSuccessful");
    assert_eq!(bench.history(), "1 deployed");
    assert_eq!(["ConfigMap/main", "ConfigMap/part"].map(|name| bench.get(name)), before);
    assert_eq!(before[1]["data"]["value"], "1000000");
    assert_eq!(before[0].owners()[0]["uid"], bench.resource().uid());
    assert_eq!(before[0].label("helm.sdk.operatorframework.io/chart"), Some("app"));
}

pub fn row_02_a_random_template_upgrades_back_to_back(bench: &mut OperatorBench) {
    for unstable in ["{{ randAlphaNum 8 }}", "{{ now }}", "{{ .Release.Revision }}"] {
        let start = bench.revision();
        bench.start(&[&map("name: main", unstable)]);
        bench.wait("it has upgraded twice", |bench| bench.revision() >= start + 3);
        let early = bench.resource();
        bench.wait("it has upgraded twice more", |bench| bench.revision() >= start + 5);
        bench.installation.stop();
        let late = bench.resource();
        let since = |resource: &driftsim_core::object::Object| {
            resource.condition("Deployed").map(|deployed| deployed["lastTransitionTime"].clone())
        };
        assert!(late.condition_is_true("Deployed") && since(&late) == since(&early));
        assert_ne!(late["status"]["deployedRelease"]["manifest"], early["status"]["deployedRelease"]["manifest"]);
        assert!(bench.installation.revisions().unwrap().len() <= 2, "{}", bench.history());
    }
}

pub fn row_03_a_lookup_or_generate_secret_upgrades_in_every_pass(bench: &mut OperatorBench) {
    bench.start(&[&secret(LOOKUP_OR_GENERATE)]);
    bench.wait("revision 3 is deployed", |bench| bench.revision() >= 3);
    bench.rest();
    assert_eq!(bench.revision(), 3);
    let secret_before = bench.get("Secret/login");
    let resource_before = bench.resource();
    bench.options.reconcile_period = Some(Span(Duration::from_millis(200)));
    bench.start(&[&secret(LOOKUP_OR_GENERATE)]);
    bench.wait("the period has brought three more", |bench| bench.revision() >= 6);
    assert_eq!(bench.get("Secret/login"), secret_before);
    assert_eq!(bench.resource()["status"], resource_before["status"]);
}

pub fn row_04_a_server_dry_run_ends_the_quiet_loop(bench: &mut OperatorBench) {
    bench.options.dry_run_option = Some(DryRunOption::Server);
    bench.deliver(&[&secret(LOOKUP_OR_GENERATE)]);
    assert_eq!((bench.pass(), bench.history()), ("InstallSuccessful".into(), "1 deployed".into()));
}

/// The clock ticks every 15 s, since on a busy machine no two renderings fall in the same second.
pub fn row_05_a_timestamp_rests_until_the_next_trigger(bench: &mut OperatorBench) {
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / 15;
    let tick = |bench: &OperatorBench| text(&bench.get("ConfigMap/main")["data"]["value"]).parse::<u64>().unwrap();
    bench.start(&[&map("name: main", "{{ div (now | unixEpoch | atoi) 15 }}")]);
    bench.rest();
    bench.wait("it has let a tick go by", |bench| now() > tick(bench));
    let rested = bench.revision();
    let old = tick(bench);
    assert_eq!(bench.pass(), "UpgradeSuccessful");
    assert!(bench.revision() > rested && tick(bench) > old);
}

pub fn row_06_only_the_manifests_text_makes_a_revision(bench: &mut OperatorBench) {
    let main = map("name: main", "1");
    let hook = |value| map(&format!("name: hook, {HOOK}"), value);
    bench.deliver(&[&main, &hook("first")]);
    bench.spec = json!({"unused": true});
    bench.deliver(&[&main, &hook("{{ randAlphaNum 8 }}")]);
    let stored = |bench: &OperatorBench| {
        let payload = bench.installation.revisions().unwrap().pop().unwrap().payload().unwrap();
        (payload["chart"]["metadata"]["version"].clone(), payload["config"]["unused"] == true)
    };
    assert_eq!((bench.history(), stored(bench)), ("1 deployed".into(), (json!("1.0.0"), false)));
    assert_eq!(bench.get("ConfigMap/hook")["data"]["value"], "first");
    bench.deliver(&[&format!("{main}# a comment\n"), &hook("third")]);
    assert_eq!((bench.history(), stored(bench)), ("2 deployed".into(), (json!("3.0.0"), true)));
    assert_eq!(bench.get("ConfigMap/hook")["data"]["value"], "third");
}
