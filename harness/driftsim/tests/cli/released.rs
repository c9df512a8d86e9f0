//! Recordings, bundles and snapshots that earlier releases wrote must open whole, and be judged as those releases judged them.
//!
//! Each folder in tests/released is named after the commit that wrote its files, and holds that commit's own reports.
//! The only edit is in f61ca53's gate, where the path of the checkout was replaced by `/srv/charts`. A format
//! that no release has written yet has a folder with its own name.

use std::{fs, io::Read};

use flate2::read::GzDecoder;
use serde_json::Value;

use crate::support::{Project, repository};

/// The folder of the first snapshot. Its release has a password, and a field that was edited by hand.
const FIRST_SNAPSHOT: &str = "snapshot-1";

/// A copy of one release's files, in which each `NAME.gz` is unpacked to `NAME`.
fn files_of(release: &str) -> Project {
    let project = Project::new();
    let folder = repository().join("harness/driftsim/tests/released").join(release);
    for file in fs::read_dir(folder).unwrap().flatten() {
        let name = file.file_name().into_string().unwrap();
        let bytes = fs::read(file.path()).unwrap();
        if let Some(plain_name) = name.strip_suffix(".gz") {
            let mut text = String::new();
            GzDecoder::new(&bytes[..]).read_to_string(&mut text).unwrap();
            project.write(plain_name, text);
        } else {
            project.write(&name, bytes);
        }
    }
    project
}

/// The trial at `index` in a report that the release wrote.
fn reported_trial(files: &Project, report: &str, index: usize) -> Value {
    serde_json::from_str::<Value>(&files.read(report)).unwrap()["trials"][index].clone()
}

/// The given fields of each item in one of a trial's lists.
fn fields_of_each(trial: &Value, list: &str, keys: &[&str]) -> Value {
    let fields = |item: &Value| keys.iter().map(|key| item[key].clone()).collect::<Value>();
    trial[list].as_array().unwrap().iter().map(fields).collect()
}

/// What a trial's report says happened, without the words of its findings.
fn facts(trial: &Value) -> Vec<Value> {
    let mut facts = ["engine", "verdict", "drifts"].map(|key| trial[key].clone()).to_vec();
    facts.push(fields_of_each(trial, "findings", &["check", "severity", "object", "step"]));
    facts.push(fields_of_each(trial, "steps", &["name", "kind", "release", "outcome"]));
    facts
}

/// The further facts that f61ca53 reported: known faults, moves of the platform, units, effects and stand-ins.
fn further_facts(trial: &Value) -> Vec<Value> {
    let keys = ["inconclusive", "missing", "not_checked", "programs", "simulated", "simulations"];
    let mut facts = keys.map(|key| trial[key].clone()).to_vec();
    facts.push(fields_of_each(trial, "findings", &["accepted", "field", "moves", "released", "template"]));
    facts.push(fields_of_each(trial, "steps", &["units"]));
    let of_effects =
        ["step", "created", "deleted", "recreated", "restarted", "changed", "relabelled", "endpoints", "units"];
    facts.push(fields_of_each(trial, "effects", &of_effects));
    facts
}

#[test]
fn the_files_of_c9afeb6_replay_as_it_reported_them() {
    let files = files_of("c9afeb6");
    for (index, file) in ["helm.tgz", "argocd.jsonl"].into_iter().enumerate() {
        let reported = reported_trial(&files, "report.json", index);
        let replayed = &files.driftsim(&format!("replay {file} --format json")).exits(1).trials()[0];
        assert_eq!(facts(replayed), facts(&reported), "{file}");
        assert_eq!(replayed["simulated"], reported["simulated"]);
    }
}

#[test]
fn the_files_of_f61ca53_replay_as_it_reported_them() {
    let files = files_of("f61ca53");
    // The last two columns say what each file is there to show, and where the report shows it.
    for (file, report, code, pointer, expected) in [
        ("chart.tgz", "chart.json", 1, "/simulated/1", "Secret site-login"),
        ("repository.tgz", "repository.json", 0, "/steps/1/units/0/standing", "removed"),
        ("argocd.jsonl", "argocd.json", 0, "/steps/1/units/0/standing", "removed"),
        ("platform.jsonl", "platform.json", 0, "/findings/0/moves/0", "Helm 3 to 4"),
        ("gate.jsonl", "gate.json", 0, "/findings/0/released", "base"),
    ] {
        let reported = reported_trial(&files, report, 0);
        let replayed = &files.driftsim(&format!("replay {file} --format json")).exits(code).trials()[0];
        assert_eq!(facts(replayed), facts(&reported), "{file}");
        assert_eq!(further_facts(replayed), further_facts(&reported), "{file}");
        assert_eq!(replayed.pointer(pointer).unwrap(), expected, "{file}");
    }
}

#[test]
fn the_bundles_of_earlier_releases_run_again() {
    for (release, bundle, report, code) in [
        ("c9afeb6", "helm.tgz", "report.json", 1),
        ("f61ca53", "chart.tgz", "chart.json", 1),
        ("f61ca53", "repository.tgz", "repository.json", 0),
    ] {
        let files = files_of(release);
        let again = files.driftsim(&format!("run {bundle} --controllers model --format json")).exits(code);
        assert_eq!(facts(&again.trials()[0]), facts(&reported_trial(&files, report, 0)), "{release}/{bundle}");
    }
}

#[test]
fn a_snapshot_of_format_1_starts_a_cluster_with_its_release_and_its_history() {
    let run = files_of(FIRST_SNAPSHOT).driftsim("drift release:app --snapshot shop.snapshot --format json").exits(1);
    assert_eq!(run.summary(), ["error failed-step ConfigMap/limits upgrade"]);
    let change = &run.trials()[0]["manual_changes"][0];
    assert_eq!([&change["manager"], &change["live"], &change["fate"]], ["kubectl-patch", "200", "conflicts"]);
}
