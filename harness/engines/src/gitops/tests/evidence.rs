use super::*;
use crate::Problem;

/// Why the first unit that the upgrade cannot run does not.
fn problem(site: &FluxSite) -> Option<Problem> {
    let [base, upgrade] = site.change().scopes();
    assert!(base.problems.is_empty(), "{:?}", base.problems);
    upgrade.problems.into_values().next()
}

fn site() -> FluxSite {
    let site = FluxSite::new();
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
