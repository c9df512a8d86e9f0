//! Which units a step runs, and why the others do not.

use super::*;
use crate::gitops::scoping::adopting_units;

/// Each unit of the upgrade but the root, with whether it runs and has changed, or why it does not run.
fn upgrade(site: &RepositoryFixture) -> Vec<String> {
    let [_, scope] = site.change().scopes();
    let keys = scope.unit_graph.units.keys().filter(|key| key.kind != "Bootstrap" && key.name != "cluster");
    keys.map(|key| match scope.problems.get(key) {
        Some(problem) => format!("{}: {problem}", key.name),
        None if scope.changed.contains(key) => format!("{} runs, changed", key.name),
        None => format!("{} runs", key.name),
    })
    .collect()
}

#[test]
fn a_unit_runs_unless_it_or_a_unit_around_it_cannot() {
    let from_variables = ", postBuild: {substituteFrom: [{kind: ConfigMap, name: variables}]}";
    let site = RepositoryFixture::new();
    site.write("cluster/variables.yaml", &object("v1", "ConfigMap", "flux-system/variables", "data: {A: b}"));
    site.unit("apps", from_variables, &kustomization("shop", ""));
    site.write("shop/all.yaml", &settings("shop", "red")).commit();
    for (file, old, new, expected) in [
        ("shop/all.yaml", "red", "blue", ["apps runs", "shop runs, changed"]),
        ("apps/all.yaml", "prune: true", "suspend: true", ["apps runs, changed", "shop: suspended"]),
        ("cluster/apps.yaml", "prune: true", "suspend: true", ["apps: suspended", "shop: suspended"]),
        (
            "cluster/variables.yaml",
            "name: variables",
            "name: renamed",
            [
                "apps: it needs ConfigMap/variables, which the repository no longer declares",
                "shop: it is inside Kustomization/flux-system/apps, which does not run",
            ],
        ),
    ] {
        assert_eq!(upgrade(site.replace(file, old, new)), expected, "{file}");
        site.git("checkout .");
    }
}

#[test]
fn a_unit_that_could_not_be_loaded_in_the_base_is_not_installed_by_the_upgrade() {
    let site = RepositoryFixture::new();
    site.unit("shop", "", &settings("shop", "red"));
    site.write("shop/kustomization.yaml", "resources: [../../outside]").commit();
    let units = upgrade(site.write("shop/kustomization.yaml", "resources: [all.yaml]"));
    assert!(units[0].ends_with("leads out of the repository"), "{units:?}");
}

#[test]
fn a_unit_that_adopts_an_object_is_held_back_unless_the_old_owner_waits_for_it() {
    for (old_owners_spec, expected) in [("", &["new"][..]), (", dependsOn: [{name: new}]", &[])] {
        let site = RepositoryFixture::new();
        site.unit("old", old_owners_spec, &settings("shop", "red")).unit("new", "", "").commit();
        site.write("old/all.yaml", "").write("new/all.yaml", &settings("shop", "red"));
        let [base, upgrade] = site.change().scopes();
        assert_eq!(Vec::from_iter(adopting_units(&base, &upgrade).into_iter().map(|key| key.name)), expected);
    }
}

#[test]
fn a_unit_waits_for_a_running_one_through_those_that_do_not_run() {
    let site = RepositoryFixture::new();
    site.unit("shop", ", dependsOn: [{name: middle}]", &settings("shop", "red"));
    site.unit("middle", ", dependsOn: [{name: base}]", "").unit("base", "", "").commit();
    let [mut scope, _] = site.change().scopes();
    let key = |name: &str| scope.unit_graph.units.keys().find(|key| key.name == name).unwrap().clone();
    let [shop, middle, base] = ["shop", "middle", "base"].map(key);
    assert_eq!(scope.running_dependencies(&shop), [&middle]);
    scope.running.remove(&middle);
    assert_eq!(scope.running_dependencies(&shop), [&base]);
}

#[test]
fn a_kind_that_a_resting_unit_uses_is_known_to_be_served() {
    let custom = |kind: &str, place: &str| object("example.test/v1", kind, place, "");
    let site = RepositoryFixture::new();
    site.unit("shop", "", &(custom("Till", "shop/one") + &custom("Shelf", "shop/one")));
    site.unit("wiki", "", &custom("Till", "wiki/one")).commit();
    let SiteChange { unit_loader, new, .. } = site.change();
    let running = new.units.keys().filter(|key| key.name != "wiki").cloned().collect();
    let providers = unit_loader.providers(&new, &running, &crate::gitops::footprint::Footprint::of_a_start()).unwrap();
    assert_eq!(Vec::from_iter(providers.used_elsewhere), [("example.test".into(), "Till".into())]);
}
