//! Bundles that try to read or write outside their own folder. Each is refused before anything starts.

use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use tar::{EntryType, Header};

use crate::support::{Project, config_map};

const CHART: &str = "apiVersion: v2\nname: app\nversion: 1.0.0\n";

/// A bundle with these steps and then `more`, written without tar's own checks of names.
fn bundle(steps: &str, more: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let charts = json!({"charts/app": {"reference": "app", "tag": null}});
    let manifest = json!({"version": 1, "driftsim": "0", "scenario": "s", "charts": charts, "trials": []}).to_string();
    let scenario = format!("version: 1\nreleases: {{values: }}\nsteps: [{steps}]\n");
    let own =
        [("b/bundle.json", &*manifest), ("b/bundled.scenario.yaml", &scenario), ("b/charts/app/Chart.yaml", CHART)];
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, kind, content) in own.map(|(name, content)| (name, EntryType::Regular, content)).iter().chain(more) {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        let bytes = if kind.is_file() { content.as_bytes() } else { &[] };
        if !kind.is_file() {
            header.set_link_name(content).unwrap();
        }
        header.set_size(if *content == "huge" { 1 << 40 } else { bytes.len() as u64 });
        header.set_cksum();
        archive.append(&header, bytes).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

#[track_caller]
fn assert_refused(project: &Project, bundle: &[u8], cause: &str) {
    let run = project.write("b.tgz", bundle).driftsim("run b.tgz").exits(2);
    assert!(run.stderr.starts_with("error: b.tgz") && run.stderr.contains(cause), "{cause}: {}", run.stderr);
}

#[test]
fn a_bundle_cannot_write_outside_its_folder_or_past_its_limit() {
    let project = Project::new();
    let steps = "install: charts/app";
    project.write("b.tgz", bundle(steps, &[])).driftsim("validate b.tgz").exits(0);
    let folder = project.path().display().to_string();
    let target = project.path().join("forged").display().to_string();
    for (entries, cause) in [
        (vec![(&*format!("b/../../../..{target}"), EntryType::Regular, "x")], "lies outside"),
        (vec![(&*target, EntryType::Regular, "x")], "lies outside"),
        (
            vec![("b/link", EntryType::Symlink, &*folder), ("b/link/forged", EntryType::Regular, "x")],
            "not a regular file",
        ),
        (vec![("b/link", EntryType::Link, &*target)], "not a regular file"),
        (vec![("b/bundle.json", EntryType::Regular, "{}")], "is there twice"),
        (vec![("b/bundle.json/x", EntryType::Regular, "x")], "is below a file"),
        (vec![("b/large", EntryType::Regular, "huge")], "past the limit of 200 MiB"),
    ] {
        assert_refused(&project, &bundle(steps, &entries), cause);
        assert!(!project.path().join("forged").exists());
    }
    let whole = bundle(steps, &[]);
    assert_refused(&project, &whole[..whole.len() - 6], "not a whole bundle");
}

#[test]
fn a_bundle_cannot_read_outside_its_folder() {
    let project = Project::new();
    project.chart("chart", "1.0.0", &[]).write("private.yaml", config_map("private", "{a: b}"));
    let chart = project.path().join("chart").display().to_string();
    let file = project.path().join("private.yaml").display().to_string();
    for steps in [
        format!("install: {chart}"),
        format!("install: 'git+file://{chart}#.@main'"),
        format!("install: {{chart: charts/app, valuesFiles: [{file}]}}"),
        format!("install: charts/app, apply: ../../..{file}"),
        format!("install: {{chart: charts/app, argocd: {{sources: [chart: {chart}]}}}}"),
        format!("install: {{chart: charts/app, argocd: {{source: {{helm: {{valueFiles: [{file}]}}}}}}}}"),
        format!(
            "install: {{chart: charts/app, argocd: {{source: {{helm: {{fileParameters: [{{name: a, path: {file}}}]}}}}}}}}"
        ),
    ] {
        assert_refused(&project, &bundle(&steps, &[]), "outside the bundle");
    }
    let schema = json!({"properties": {"a": {"$ref": format!("file://{file}")}}}).to_string();
    let with_schema =
        bundle("install: charts/app", &[("b/charts/app/values.schema.json", EntryType::Regular, &schema)]);
    assert_refused(&project, &with_schema, "refers to a file or an address outside it");
}
