//! What is made of Helmfile's output, and which files count as helmfiles.

use std::{fs, path::Path, sync::Arc};

use driftsim_host::{
    programs::Programs,
    sources::{Sources, Tree},
};
use serde_json::{Value, json};

use super::{
    release::{PrintedFile, in_order, without_lookups},
    *,
};

/// Gives `test` a tree of the `files`.
fn with_tree(files: &[(&str, &str)], test: impl FnOnce(&Arc<Tree>)) {
    let sources = Sources::new(Programs::from_env(true, Default::default()).unwrap().into()).unwrap();
    let dir = sources.scratch().unwrap();
    for (name, text) in files {
        fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        fs::write(dir.join(name), text).unwrap();
    }
    test(&sources.tree(Some(&dir), None).unwrap());
}

/// The releases of a printed file that has no values files.
fn releases(tree: &Arc<Tree>, state: &Value) -> Vec<HelmfileRelease> {
    let repositories = [
        &json!({"name": "web", "url": "https://charts.example.test/"}),
        &json!({"name": "hub", "url": "hub.example.test/charts", "oci": true}),
    ];
    let path = Path::new("helmfile.yaml");
    PrintedFile { tree, path, listed: state, embedded: state, repositories: &repositories }.releases().unwrap()
}

#[test]
fn a_chart_is_found_where_helmfile_would_take_it_from() {
    with_tree(&[("shop/Chart.yaml", "name: shop"), ("plain/kustomization.yaml", "{}")], |tree| {
        for (release, expected) in [
            (json!({"chart": "./shop"}), Some("shop")),
            (json!({"chart": "web/shop", "version": "1.30"}), Some("https://charts.example.test#shop@1.30")),
            (json!({"chart": "hub/shop"}), Some("oci://hub.example.test/charts/shop@*")),
            (
                json!({"chart": "oci://hub.example.test:5000/shop:1.0.0"}),
                Some("oci://hub.example.test:5000/shop@1.0.0"),
            ),
            (json!({"chart": "unknown/shop"}), None),
            (json!({"chart": "./plain"}), None),
            (json!({"chart": "./shop", "jsonPatches": [{}]}), None),
        ] {
            let shown =
                releases(tree, &json!({"releases": [&release]})).remove(0).chart.ok().map(|chart| match chart {
                    HelmfileChart::Own(path) => path.display().to_string(),
                    HelmfileChart::Published(reference) => reference.to_string(),
                });
            assert_eq!(shown.as_deref(), expected, "{release}");
        }
    });
}

#[test]
fn a_release_takes_the_defaults_and_helmfiles_spelling_of_set() {
    with_tree(&[("motto.txt", "a,b")], |tree| {
        let set = json!([{"name": "a", "value": "x,y"}, {"name": "b", "values": ["1", "2"]}, {"name": "c", "file": "motto.txt"}]);
        let own = json!({"name": "shop", "needs": ["wiki"], "wait": false, "set": set, "setString": [{"name": "d", "value": "4"}]});
        let off = json!({"name": "wiki", "condition": "wiki.enabled"});
        let state = json!({"helmDefaults": {"wait": true, "atomic": true}, "releases": [own, off], "renderedvalues": {"wiki": {"enabled": false}}});
        let [release] = &releases(tree, &state)[..] else { panic!("a release whose condition fails is left out") };
        assert_eq!(release.flags.upgrade_switches(), ["--reset-values", "--atomic"]);
        assert_eq!(release.needs, []);
        assert_eq!(release.set, [r"a=x\,y", "b={1,2}"]);
        assert_eq!(Vec::from_iter(release.values.iter().map(|layer| &layer.text)), [r#"{"c":"a,b"}"#, r#"{"d":"4"}"#]);
    });
}

#[test]
fn releases_follow_those_that_they_need() {
    with_tree(&[], |tree| {
        let order = |needs_of_store: Value| {
            let shop = json!({"name": "shop", "namespace": "web", "needs": ["data/store"]});
            let store = json!({"name": "store", "namespace": "data", "needs": needs_of_store});
            let (ordered, disorder) = in_order(releases(tree, &json!({"releases": [shop, store]})));
            disorder.unwrap_or_else(|| Vec::from_iter(ordered.iter().map(|release| release.id.name.as_str())).join(" "))
        };
        assert_eq!(order(json!([])), "store shop");
        assert_eq!(order(json!(["shop"])), "Release/data/store needs Release/data/shop, which is not declared");
        assert_eq!(order(json!(["web/shop"])), "the `needs` of Release/web/shop lead in a circle");
    });
}

#[test]
fn no_secret_is_looked_up_and_another_look_up_is_another_value() {
    let replaced = ["a: ref+vault://kv/one#/key", "a: ref+vault://kv/{{ .Release.Name }}#/key"].map(without_lookups);
    assert!(replaced.iter().all(|text| !text.contains(['#', '/', '{'])) && replaced[0] != replaced[1], "{replaced:?}");
}

#[test]
fn the_helmfiles_are_those_that_no_other_includes() {
    let list = "releases:\n  # The shop.\n  - name: shop\n    chart: web/shop\n";
    let files = [
        ("helmfile.yaml.gotmpl", "helmfiles:\n- path: teams/*/helmfile.yaml\n"),
        ("teams/a/helmfile.yaml", list),
        ("clusters/live.yaml", list),
        ("more/helmfile.d/1.yaml", list),
        ("more/helmfile.d/2.yaml", list),
        ("test.scenario.yaml", "releases:\n  shop: {}\nsteps:\n- install: {chart: shop}\n"),
    ];
    with_tree(&files, |tree| {
        assert_eq!(
            find_helmfiles(tree),
            ["clusters/live.yaml", "helmfile.yaml.gotmpl", "more/helmfile.d"].map(Path::new)
        );
        assert!(is_helmfile(tree, Path::new("more")) && !is_helmfile(tree, Path::new("clusters")));
    });
}

#[test]
fn a_release_that_cannot_run_still_changes_with_its_version_and_its_second_declaration() {
    with_tree(&[], |tree| {
        let first = |all: Value| in_order(releases(tree, &json!({"releases": all}))).0.remove(0);
        let patched = |version| json!([{"name": "shop", "chart": "web/shop", "version": version, "jsonPatches": [{}]}]);
        assert!(
            first(patched("1")).is_like(&first(patched("1"))) && !first(patched("1")).is_like(&first(patched("2")))
        );
        let twice = |size| json!([{"name": "shop", "chart": "web/shop"}, {"name": "shop", "values": [{"size": size}]}]);
        assert!(!first(twice(1)).is_like(&first(twice(2))));
    });
}
