//! Repeated runs, shards, and the comparison with an earlier result.

use serde_json::Value;

use super::{plain, trial};
use crate::{
    report::{Report, SavedReport, ShardInfo, TrialReport, check_parts, repetition},
    scenario::EngineKind,
};

fn helm(scenario: &str, fails: bool) -> TrialReport {
    trial(EngineKind::Helm, scenario, fails.then_some("gone"))
}

fn saved(report: &Report) -> SavedReport {
    SavedReport::read("report.json", report.json().as_bytes()).unwrap()
}

#[test]
fn a_run_that_was_cut_short_does_not_count_against_a_finding() {
    let run = |(number, fails)| TrialReport { cell: repetition("helm", number), ..helm("web", fails) };
    let mut runs = [(1, true), (2, false), (3, true), (4, false)].map(run);
    runs[3].doubt("etcd died".into());
    let text = plain(&Report::new(runs.into(), Vec::new())).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.contains("web [helm]: 1 passed, 2 failed, 1 inconclusive"), "{text}");
    assert!(text.contains("Service/web appeared in 2 of 3 runs that could show it, so it is intermittent"), "{text}");
}

#[test]
fn only_a_whole_trial_shows_that_a_finding_is_fixed() {
    let earlier = [("broken", false), ("mended", true), ("still", true), ("unknown", true), ("removed", true)];
    let earlier = saved(&Report::new(earlier.map(|(name, fails)| helm(name, fails)).into(), Vec::new()));
    let mut now = [("broken", true), ("mended", false), ("still", true), ("unknown", false)]
        .map(|(name, fails)| helm(name, fails));
    now[3].doubt("etcd died".into());
    let mut report = Report::new(now.into(), Vec::new());
    report.compare(&earlier);
    let changes = &serde_json::from_str::<Value>(&report.json()).unwrap()["changes"];
    let trials = |list: &str| {
        changes[list].as_array().unwrap().iter().map(|item| item["trial"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!((trials("new"), trials("fixed")), (vec!["broken [helm]"], vec!["mended [helm]"]));
    assert_eq!(trials("verdicts"), ["broken [helm]", "mended [helm]", "unknown [helm]"]);
    assert_eq!(changes["gone"][0], "removed [helm]");
}

#[test]
fn shards_must_be_all_there_once_and_of_one_run() {
    let shard = |index: usize, run: &str, names: &[&str]| {
        let mut report = Report::new(names.iter().map(|name| helm(name, false)).collect(), Vec::new());
        report.shard = (index > 0).then(|| ShardInfo { index, count: 2, total: 3, run: run.into() });
        (format!("{index}{run}"), saved(&report))
    };
    let first = shard(1, "a", &["x", "z"]);
    let second = shard(2, "a", &["y"]);
    let check = |others: &[&(String, SavedReport)]| {
        let results: Vec<_> = others.iter().copied().cloned().collect();
        check_parts(&results).map_or_else(|error| error.to_string(), |missing| missing.join("; "))
    };
    assert_eq!(check(&[&first, &second]), "");
    assert_eq!(check(&[&second]), "shard 1/2 is missing, with 2 trials");
    assert_eq!(check(&[&shard(1, "a", &["x"]), &second]), "shard 1/2 holds only 1 of its 2 trials");
    assert!(check(&[&first, &second, &second]).contains("shard 2/2 is in 2a too"));
    assert!(check(&[&first, &shard(2, "b", &["y"])]).contains("not a shard of the same run"));
    assert!(check(&[&first, &shard(0, "", &["y"])]).contains("not a shard of the same run"));
    assert!(check(&[&shard(0, "a", &["y"]), &shard(0, "b", &["y"])]).contains("trial y [helm] is in 0a too"));
}
