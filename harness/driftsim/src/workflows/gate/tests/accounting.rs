//! Each changed file is tested, deploys nothing, or makes the run inconclusive.

use super::{
    scope::{depends, two_charts},
    *,
};

impl Gate {
    /// Each entry as `NAME STATUS`.
    pub(super) fn accounts(&self) -> Vec<String> {
        let accounting = PlannedGate::of(self, &runner()).unwrap().accounting;
        accounting.iter().map(|account| format!("{} {:?}", account.subject, account.status)).collect()
    }
}

#[test]
fn a_file_is_tested_through_its_chart_and_any_other_deploys_nothing() {
    let repository = two_charts();
    repository.write("README.md", "").write("charts/a/values.yaml", "a: 1").git("rm -r charts/b");
    assert_eq!(
        repository.changed().accounts(),
        ["README.md DeploysNothing", "charts/a/values.yaml Tested", "charts/b/Chart.yaml DeploysNothing"]
    );
    assert_eq!(repository.gate("charts/a").accounts(), ["charts/a/values.yaml Tested"]);
}

#[test]
fn a_chart_that_is_left_out_is_untested_but_for_its_documentation() {
    let repository = two_charts();
    repository.named("examples/c", "1.0.0", "").write("ct.yaml", "excluded-charts: [a]").push("main");
    assert_eq!(repository.write("charts/a/README.md", "").changed().accounts(), ["charts/a/README.md DeploysNothing"]);
    let gate = repository.write("charts/a/values.yaml", "").write("examples/c/values.yaml", "").changed();
    assert_eq!(gate.accounts()[1..], ["charts/a/values.yaml Untested", "examples/c/values.yaml Untested"]);
    let runner = runner();
    let report =
        PlannedGate::of(&gate, &runner).unwrap().run(crate::workflows::FanOut { shard: None, times: 1 }).unwrap();
    assert_eq!(report.verdict(), driftsim_core::judge::Verdict::Inconclusive);
}

#[test]
fn a_library_is_tested_only_if_a_chart_uses_it() {
    let repository = two_charts();
    repository.named("lib/used", "1.0.0", "type: library").named("lib/idle", "1.0.0", "type: library");
    repository.named("charts/c", "1.0.0", &depends("used", "*", "file://../../lib/used")).push("main");
    repository.write("lib/used/templates/_a.tpl", "").write("lib/idle/templates/_a.tpl", "");
    assert_eq!(
        repository.changed().accounts(),
        ["lib/idle/templates/_a.tpl Untested", "lib/used/templates/_a.tpl Tested"]
    );
}

#[test]
fn a_chart_is_reached_by_the_deletion_of_what_it_takes_in() {
    let repository = two_charts();
    repository.named("charts/c", "1.0.0", &depends("a", "*", "file://../a")).write("shared/values.yaml", "");
    std::os::unix::fs::symlink("../../shared/values.yaml", repository.path("charts/b/values.yaml")).unwrap();
    repository.push("main").git("rm -r charts/a").changed().refuses("does not exist");
    repository.git("reset --hard").git("rm -r shared").changed().refuses("cannot follow the link");
}

#[test]
fn values_that_are_not_chosen_and_an_upgrade_that_is_skipped_are_untested() {
    let repository = two_charts();
    repository.write("driftsim.yaml", "charts: {a: {ci: one}, b: {versions: '>=5'}}");
    repository.write("charts/a/ci/one-values.yaml", "").push("main");
    repository.write("charts/a/ci/two-values.yaml", "a: 1").write("charts/b/values.yaml", "a: 1");
    assert_eq!(
        repository.changed().accounts(),
        ["charts/a/ci/two-values.yaml Untested", "charts/b/values.yaml Untested"]
    );
}
