//! When a source, a project or a branch that the repository lacks is held against a unit.

use super::*;
use crate::Problem;

/// Why the first unit that the upgrade cannot run does not.
fn problem(site: &RepositoryFixture) -> Option<Problem> {
    let [base, upgrade] = site.change().scopes();
    assert!(base.problems.is_empty(), "{:?}", base.problems);
    upgrade.problems.into_values().next()
}

fn site() -> RepositoryFixture {
    let site = RepositoryFixture::new();
    site.unit("shop", "", &settings("shop", "red")).commit();
    site
}

#[test]
fn a_source_that_the_repository_lacks_is_a_fault_unless_the_base_has_it_too() {
    for (name, words) in
        [("platfrom", "did you mean GitRepository/flux-system/platform?"), ("other", "declares its other sources")]
    {
        let site = site();
        let found = problem(site.replace("cluster/shop.yaml", "platform", name));
        assert!(matches!(&found, Some(Problem::Broken(why)) if why.contains(words)), "{found:?}");
        assert_eq!(problem(site.commit().replace("shop/all.yaml", "red", "blue")), None);
    }
}

#[test]
fn a_new_branch_or_address_is_not_taken_for_the_one_under_test() {
    let edited = |old, new| problem(site().replace("cluster/sync.yaml", old, new));
    for branch in ["branch: mian", "branch: master"] {
        let found = edited("branch: main", branch);
        assert!(matches!(&found, Some(Problem::Missing(why)) if why.contains("did you mean `main`")), "{found:?}");
    }
    for (old, new) in [("branch: main", "branch: production"), ("site.git", "sight.git")] {
        assert!(matches!(edited(old, new), Some(Problem::Unavailable(_))), "{new}");
    }
}

#[test]
fn a_branch_that_the_base_follows_need_not_be_in_the_clone() {
    let site = site();
    site.replace("cluster/sync.yaml", "branch: main", "branch: live").commit();
    assert_eq!(problem(site.replace("shop/all.yaml", "red", "blue")), None);
}

#[test]
fn a_project_that_the_repository_lacks_is_a_fault_if_it_is_misspelt_or_others_are_declared() {
    let project = object("argoproj.io/v1alpha1", "AppProject", "argocd/retail", "spec: {}");
    for (projects, name, expected) in [
        ("", "other", None),
        ("", "defualt", Some("its project defualt is not in the repository; did you mean default?")),
        (&*project, "retial", Some("its project retial is not in the repository; did you mean retail?")),
        (&*project, "other", Some("its project other is not in the repository, which declares its other projects")),
    ] {
        let site = RepositoryFixture::for_argo_cd(&(application("shop", "in-cluster") + projects));
        site.write("shop/all.yaml", &settings("shop", "red")).commit();
        let found = problem(site.replace("cluster/sync.yaml", "project: default", &format!("project: {name}")));
        assert_eq!(found, expected.map(|why| Problem::Broken(why.into())), "{name}");
    }
}
