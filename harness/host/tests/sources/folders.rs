//! Charts in folders, with their links and their dependencies.

use std::sync::Arc;

use super::{Machine, snapshot};
use crate::servers::LIMIT;

fn depends(name: &str, version: &str, repository: &str) -> String {
    format!("dependencies: [{{name: {name}, version: '{version}', repository: '{repository}'}}]\n")
}

#[test]
fn a_copy_has_the_files_that_helm_would_package() {
    let machine = Machine::new();
    (machine.chart("app", "1.0.0", "appVersion: 0.9\nappVersion: 1.10\n").chart("app/charts/sub", "2.0.0", ""))
        .write("app/.helmignore", "*.bak\nci/\n")
        .write("app/templates/old.bak", "{{")
        .write("app/templates/.swap", "{{")
        .write("app/charts/sub/ci/values.yaml", "")
        .write("apis/crds/a.yaml", "kind: A")
        .link("app/crds", "../apis/crds")
        .link("app/values.yaml", "../apis/crds/a.yaml");
    let charts = machine.sources();
    let chart = machine.get(&charts, "app").unwrap();
    assert_eq!(machine.rendering(&chart.dir), ["app-1.0.0", "sub-2.0.0"]);
    assert!(Arc::ptr_eq(&chart, &machine.get(&charts, "./app/").unwrap()));

    machine.helm().args(["package", "app"]).read(LIMIT).unwrap();
    let packaged = machine.get(&charts, "app-1.0.0.tgz").unwrap();
    assert_eq!([&chart, &packaged].map(|chart| chart.info.app_version.as_deref()), [Some("1.1"); 2]);
    assert!(snapshot(&chart.dir).keys().eq(snapshot(&packaged.dir).keys()));
    assert_eq!(snapshot(&chart.dir)["crds/a.yaml"], b"kind: A");

    let dir = chart.dir.clone();
    drop(charts);
    assert!(!dir.exists());
}

#[test]
fn a_package_is_the_same_chart_unless_its_version_is_changed() {
    let machine = Machine::new();
    machine.chart("app", "1.0.0", "").write(&format!("app/files/{}", "long".repeat(40)), "x");
    let charts = machine.sources();
    let chart = machine.get(&charts, "app").unwrap();
    chart.package(None, &machine.path("same.tgz")).unwrap();
    chart.package(Some("1.0.0+2"), &machine.path("other.tgz")).unwrap();
    let same =
        ["same.tgz", "other.tgz"].map(|text| machine.get(&charts, text).unwrap().info.digest == chart.info.digest);
    assert_eq!(same, [true, false]);
    assert_eq!(machine.rendering(&machine.path("other.tgz")), ["app-1.0.0+2"]);
}

#[test]
fn local_dependencies_are_built_in_the_copy_only() {
    let machine = Machine::new();
    machine
        .chart("src/app", "1.0.0", &depends("lib", "2.x.x", "file://../lib"))
        .chart("src/lib", "2.1.0", &depends("base", "3.0.0", "file://../base"))
        .chart("src/base", "3.0.0", "")
        .write("src/app/.helmignore", "charts/\n");
    let before = snapshot(&machine.path("src"));
    assert_eq!(machine.renders("src/app"), ["app-1.0.0", "base-3.0.0", "lib-2.1.0"]);
    assert_eq!(snapshot(&machine.path("src")), before);
}

#[test]
fn a_vendored_dependency_is_not_fetched() {
    let mut machine = Machine::new();
    machine.offline = true;
    machine.chart("app", "1.0.0", &depends("lib", "2.0.0", "https://example.invalid")).chart("lib", "2.0.0", "");
    machine.refuses("app", "dependency lib: --offline forbids fetching from https://example.invalid");
    machine.helm().args(["package", "lib", "--destination=app/charts"]).read(LIMIT).unwrap();
    assert_eq!(machine.renders("app"), ["app-1.0.0", "lib-2.0.0"]);
}

#[test]
fn offline_refuses_remote_sources() {
    let mut machine = Machine::new();
    machine.offline = true;
    for text in
        ["oci://example.invalid/a@1.0.0", "https://example.invalid#a@1.0.0", "git+https://example.invalid/r#a@v1"]
    {
        machine.refuses(text, "--offline forbids");
    }
}

#[test]
fn faulty_dependencies_are_named() {
    let machine = Machine::new();
    machine.chart("lib", "2.0.0", "");
    for (dependency, message) in [
        (depends("lib", "2.0.0", ""), "dependency lib: it is not in charts/ and names no repository"),
        (depends("lib", "2.0.0", "file://../gone"), "../gone does not exist"),
        (depends("lib", "^1", "file://../lib"), "holds lib 2.0.0, not lib ^1"),
        (depends("app", "1.0.0", "file://."), "depends on itself"),
        (depends("lib", "2.0.0", "@stable"), "knows no repository named `stable`"),
        (depends("lib", "2.0.0", "s3://bucket"), "needs a Helm plugin"),
    ] {
        machine.chart("app", "1.0.0", &dependency).refuses("app", message);
    }
    machine.chart("app", "1.0.0", &depends("lib", "2.0.0", "file://../lib"));
    machine.write("app/Chart.lock", depends("lib", "1.0.0", "file://../lib"));
    machine.refuses("app", "the lock file has lib 1.0.0, but the chart asks for 2.0.0");
}

#[test]
fn faulty_folders_are_named() {
    let machine = Machine::new();
    machine.chart("up", "1.0.0", "").link("up/templates/top", "..").refuses("up", "templates/top makes a loop");
    machine.chart("own", "1.0.0", "").link("own/a", "a").refuses("own", "cannot follow the link a to a");
    machine.chart("dead", "1.0.0", "").link("dead/a", "gone").refuses("dead", "cannot follow the link a to gone");
    machine.chart("device", "1.0.0", "").link("device/a", "/dev/null").refuses("device", "neither a file nor a folder");
    machine.write("bad/Chart.yaml", "name: bad\n").refuses("bad", "Chart.yaml has no `version`");
    machine.write("bad/Chart.yaml", "name: ../bad\nversion: 1.0.0").refuses("bad", "cannot be a chart's name");
    std::fs::File::create(machine.chart("big", "1.0.0", "").path("big/data")).unwrap().set_len(1 << 40).unwrap();
    machine.refuses("big", "data takes the chart past the limit of 100 MiB");
}

#[test]
fn the_requirements_files_win_as_in_helm() {
    let machine = Machine::new();
    machine.chart("one/lib", "1.0.0", "").chart("two/lib", "2.0.0", "");
    machine.chart("app", "1.0.0", &depends("lib", "1.0.0", "file://../one/lib"));
    machine.write("app/Chart.lock", depends("lib", "1.0.0", "file://../one/lib"));
    assert_eq!(machine.write("app/requirements.yaml", "# Moved.\n").renders("app"), ["app-1.0.0", "lib-1.0.0"]);
    assert_eq!(machine.write("app/requirements.yaml", "dependencies: []").renders("app"), ["app-1.0.0"]);
    machine.write("app/requirements.yaml", "dependencies: [{name: lib}]");
    assert_eq!(machine.renders("app"), ["app-1.0.0", "lib-1.0.0"]);
    let second = depends("lib", "2.0.0", "file://../two/lib");
    machine.write("app/requirements.yaml", &second).write("app/requirements.lock", &second);
    assert_eq!(machine.renders("app"), ["app-1.0.0", "lib-2.0.0"]);
}

#[test]
fn a_charts_files_may_be_utf16() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let machine = Machine::new();
    machine.chart("app", "1.0.0", "").chart("lib", "2.0.0", "");
    for (name, version) in [("app", "1.0.0"), ("lib", "2.0.0")] {
        let text = format!("apiVersion: v1\r\nname: {name}\r\nversion: {version}\r\n");
        machine.write(&format!("{name}/Chart.yaml"), utf16(&text));
    }
    let listed = utf16(&depends("lib", "2.0.0", "file://../lib"));
    machine.write("app/requirements.yaml", &listed).write("app/requirements.lock", &listed);
    assert_eq!(machine.renders("app"), ["app-1.0.0", "lib-2.0.0"]);
}
