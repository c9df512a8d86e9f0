//! Table tests of how `bump` finds releases among objects, pairs them with the base's and edits their versions.

use driftsim_host::{programs::Programs, sources::Sources};
use serde_json::{Value, json};

use super::{
    files::FoundObject,
    pairing::pairs,
    release::{self, ReleaseManifests},
    version,
};

/// An object in `file`, which the user has asked about if it is below `apps`.
fn found(file: &str, api_version: &str, kind: &str, name: &str, spec: Value) -> FoundObject {
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}).into();
    FoundObject { object, file: file.into(), is_asked: file.starts_with("apps/"), is_named: false }
}

fn helm_release(file: &str, name: &str) -> FoundObject {
    let chart = json!({"chart": "shop", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "team"}});
    found(file, "helm.toolkit.fluxcd.io/v2", "HelmRelease", name, json!({"chart": {"spec": chart}}))
}

/// The HelmRepository `team`, whose address is the name of its file.
fn helm_repository(file: &str) -> FoundObject {
    found(file, "source.toolkit.fluxcd.io/v1", "HelmRepository", "team", json!({"url": file}))
}

/// A HelmRelease for each word such as `prod/shop`, which is in the file `apps/prod/shop`.
fn releases(words: &str) -> Vec<ReleaseManifests> {
    let release = |word: &str| helm_release(&format!("apps/{word}"), word.rsplit('/').next().unwrap());
    release::all(&Vec::from_iter(words.split_whitespace().map(release)))
}

fn files_of(releases: &[ReleaseManifests]) -> String {
    Vec::from_iter(releases.iter().map(|release| release.file.strip_prefix("apps").unwrap().to_str().unwrap()))
        .join(" ")
}

#[test]
fn a_patch_or_a_release_outside_the_paths_is_no_release_to_test() {
    let patch = found("apps/patch", "helm.toolkit.fluxcd.io/v2", "HelmRelease", "shop", json!({"values": {}}));
    let objects = [patch, helm_release("other/wiki", "wiki"), helm_release("apps/shop", "shop")];
    assert_eq!(files_of(&release::all(&objects)), "shop");
}

#[test]
fn a_release_takes_the_nearest_source_of_the_name() {
    for (candidates, expected) in [
        (["apps/prod/shop", "apps/prod/source"], "apps/prod/shop"),
        (["apps/test/source", "sources/team"], "apps/test/source"),
        (["apps/prod/source", "apps/test/source"], "apps/prod/source"),
    ] {
        let mut objects = Vec::from(candidates.map(helm_repository));
        objects.push(helm_release("apps/prod/shop", "shop"));
        assert_eq!(release::all(&objects)[0].support[0]["spec"]["url"], expected);
    }
}

#[test]
fn a_version_is_for_the_releases_of_one_name() {
    for (now, before, name, names_a_version, expected) in [
        ("shop wiki", "", None, false, Ok("shop wiki")),
        ("shop wiki", "", Some("wiki"), true, Ok("wiki")),
        ("prod/shop test/shop", "", None, true, Ok("prod/shop test/shop")),
        ("wiki", "shop wiki", Some("shop"), false, Ok("")),
        ("shop wiki", "", None, true, Err("the files hold 2 releases, and a version is for one")),
        ("shop", "", Some("shpo"), false, Err("did you mean `shop`?")),
        ("", "shop", None, true, Err("the files hold no Argo CD Application and no Flux HelmRelease")),
    ] {
        match (release::choose(releases(now), &releases(before), name, names_a_version), expected) {
            (Ok(chosen), Ok(files)) => assert_eq!(files_of(&chosen), files),
            (Err(error), Err(words)) => assert!(error.to_string().contains(words), "{error}"),
            _ => panic!("{now} with {name:?} does not give {expected:?}"),
        }
    }
}

#[test]
fn releases_are_paired_by_name_and_file_and_the_rest_replace_each_other() {
    for (before, now, counts_removals, expected) in [
        ("shop", "shop wiki", true, &["shop: shop > shop", "wiki:  > wiki"][..]),
        ("old/shop", "new/shop", true, &["shop: old/shop > new/shop"]),
        ("a/shop b/shop", "b/shop", true, &["shop: b/shop > b/shop", "shop: a/shop > "]),
        (
            "a/shop b/shop",
            "b/shop a/shop",
            true,
            &["shop (apps/b/shop): b/shop > b/shop", "shop (apps/a/shop): a/shop > a/shop"],
        ),
        ("shop till", "store", true, &["shop, till: shop till > store"]),
        ("shop", "store", false, &["store:  > store"]),
    ] {
        let pairs = pairs(releases(before), &releases(now), counts_removals);
        let lines =
            pairs.iter().map(|pair| format!("{}: {} > {}", pair.label, files_of(&pair.old), files_of(&pair.new)));
        assert_eq!(Vec::from_iter(lines), expected);
    }
}

#[test]
fn a_version_is_written_where_the_manifests_hold_theirs() {
    let sources = Sources::new(Programs::from_env(true, Default::default()).unwrap().into()).unwrap();
    let charts = json!({"sources": [{"repoURL": "a", "chart": "shop"}, {"repoURL": "a", "chart": "wiki"}]});
    let application = found("apps/shop", "argoproj.io/v1alpha1", "Application", "shop", charts);
    let shop = helm_release("apps/shop", "shop");
    for (objects, chart, expected) in [
        (vec![shop.clone(), helm_repository("apps/source")], None, Ok("/spec/chart/spec/version")),
        (vec![application.clone()], Some("wiki"), Ok("/spec/sources/1/targetRevision")),
        (vec![application], None, Err("choose one with --chart: shop, wiki")),
        (vec![shop], None, Err("the source of its chart is not in the files")),
    ] {
        let mut release = release::all(&objects).remove(0);
        match (version::set(&mut release, "2.0.0", chart, &sources), expected) {
            (Ok(()), Ok(place)) => assert_eq!(release.object.pointer(place).unwrap(), "2.0.0"),
            (Err(error), Err(words)) => assert!(error.to_string().contains(words), "{error}"),
            (result, _) => panic!("{result:?} is not {expected:?}"),
        }
    }
}
