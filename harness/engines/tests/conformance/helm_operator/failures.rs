//! Installs and upgrades that the API server refuses.

use super::{
    bench::OperatorBench,
    charts::{CLAIM, HOOK, REJECTED, job, map, role},
};

const ROLE: &str = "ClusterRole.rbac.authorization.k8s.io/NS";

pub fn row_07_a_failed_install_is_uninstalled_and_tried_again(bench: &mut OperatorBench) {
    bench.start(&[&map("name: main", "1"), REJECTED, &role(&format!("name: NS, {HOOK}"))]);
    bench.wait("it has tried three times", |bench| bench.incarnations("ConfigMap", "main").len() >= 3);
    bench.fails_with(&["InstallError", "99999"]);
    assert!(bench.incarnations("Secret", "sh.helm.release.v1.app.v2").is_empty());
    assert_eq!((bench.history(), bench.resource().finalizers().count()), (String::new(), 0));
    bench.uninstall();
    assert_eq!(bench.existing(&["ConfigMap/main", ROLE]), [ROLE]);
}

pub fn row_08_a_failed_upgrade_is_rolled_back_and_tried_again(bench: &mut OperatorBench) {
    let main = map("name: main", "1");
    bench.deliver(&[&main]);
    bench.start(&[&main, &map("name: added", "1"), REJECTED]);
    bench.wait("it has rolled back three times", |bench| bench.revision() >= 7);
    assert!(bench.resource().condition_is_true("Deployed") && bench.resource().condition_is_true("ReleaseFailed"));
    bench.fails_with(&["UpgradeError", "99999"]);
    let last = bench.revision();
    assert_eq!(bench.history(), format!("{} superseded, {} failed, {last} deployed", last - 2, last - 1));
    bench.wait("each try has created the object", |bench| {
        bench.incarnations("ConfigMap", "added").len() as u64 == last / 2
    });
    assert!(bench.find("ConfigMap/added").is_none());
}

/// Delivers `new`, whose upgrade and rollback must both fail. Leaves the operator stopped after at least two tries.
fn fail_to_roll_back(bench: &mut OperatorBench, new: &[&str], words: &[&str]) {
    bench.set(new);
    bench.fails_with(&[&["UpgradeError", "99999", "rollback failed"], words].concat());
    bench.fails_with(&["UpgradeError"]);
    assert_eq!(bench.history(), "1 deployed, 2 superseded, 3 failed");
    assert!(bench.find("ConfigMap/added").is_some());
}

pub fn row_09_the_rollback_fails_if_the_upgrade_drops_an_object(bench: &mut OperatorBench) {
    bench.deliver(&[&map("name: old", "1")]);
    for force in [true, false] {
        bench.options.rollback_force = Some(force);
        fail_to_roll_back(bench, &[&map("name: added", "1"), REJECTED], &[r#"no ConfigMap with the name "old" found"#]);
    }
}

pub fn row_10_a_forced_rollback_fails_on_a_claim_and_a_job(bench: &mut OperatorBench) {
    let job = job("name: seed", "");
    bench.deliver(&[CLAIM, &job]);
    bench.wait("the claim is bound", |bench| bench.get("PersistentVolumeClaim/data")["status"]["phase"] == "Bound");
    let new = [CLAIM, &job, &map("name: added", "1"), REJECTED];
    fail_to_roll_back(bench, &new, &[r#"PersistentVolumeClaim "data" is invalid"#, r#"Job.batch "seed" is invalid"#]);
    bench.options.rollback_force = Some(false);
    bench.set(&new);
    bench.fails_with(&["UpgradeError"]);
    assert!(bench.history().ends_with("deployed") && bench.find("ConfigMap/added").is_none(), "{}", bench.history());
}

pub fn row_11_what_a_failed_rollback_left_leaks_if_cluster_scoped(bench: &mut OperatorBench) {
    let old = map("name: old", "1");
    let added = ["ConfigMap/added", ROLE];
    bench.deliver(&[&old]);
    fail_to_roll_back(bench, &[&map("name: added", "1"), &role("name: NS"), REJECTED], &[]);
    bench.deliver(&[&old]);
    assert_eq!((bench.history(), bench.existing(&added)), ("1 deployed".into(), added.into()));
    bench.uninstall();
    bench.wait("only the cluster-scoped object is left", |bench| bench.existing(&added) == [ROLE]);
}
