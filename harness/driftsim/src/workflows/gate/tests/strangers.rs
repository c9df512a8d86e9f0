//! A pull request cannot weaken its own gate.

use super::{
    scope::{depends, two_charts},
    *,
};
use crate::workflows::config::Config;

#[test]
fn a_change_cannot_choose_where_it_starts() {
    for (file, text) in
        [("driftsim.yaml", "since: HEAD"), ("ct.yaml", "target-branch: work"), ("ct.yaml", "remote: fork")]
    {
        let repository = two_charts();
        repository
            .named("charts/a", "1.1.0", "")
            .write(file, text)
            .commit()
            .git("update-ref refs/remotes/fork/main HEAD");
        assert_eq!(repository.changed().chosen(), ["a"], "{text}");
        assert_eq!(Gate { pull_request: Some("main".into()), ..repository.changed() }.chosen(), ["a"], "{text}");
    }
}

#[test]
fn the_base_says_what_is_tested_and_the_change_how_it_is_installed() {
    let repository = two_charts();
    repository.write("driftsim.yaml", "deny: warnings\nkubernetes: 1.30\ncharts: {a: {engine: flux}}").push("main");
    repository.named("charts/a", "1.1.0", "").write("charts/a/driftsim.yaml", "skip: true\nnamespace: shop");
    let gate = repository.git("rm driftsim.yaml").commit().changed();
    let runner = runner();
    let planned = PlannedGate::of(&gate, &runner).unwrap();
    let [trial] = &planned.trials[..] else { panic!("{} trials", planned.trials.len()) };
    assert_eq!(trial.name(), "a 1.0.0 to 1.1.0 [flux,k8s-1.30]");
    assert!(trial.policy.deny_warnings && trial.plan.namespaces["a"] == "shop");
    assert_eq!(gate.remarks().matches("counts once it is merged").count(), 2);
}

#[test]
fn a_dependant_that_the_change_excludes_is_untested() {
    let repository = two_charts();
    repository.named("charts/c", "1.0.0", &depends("a", "*", "file://../a")).push("main");
    repository.named("charts/a", "1.1.0", "").write("ct.yaml", "excluded-charts: [c]").commit();
    assert_eq!(repository.changed().accounts().last().unwrap(), "charts/c Untested");
}

#[test]
fn a_repository_keeps_the_bases_settings_when_the_file_is_deleted_or_renamed() {
    for command in ["rm driftsim.yaml", "mv driftsim.yaml .driftsim.yml"] {
        let repository = TestRepository::new();
        repository.write("driftsim.yaml", "deny: warnings").push("main").git(command).commit();
        let git = runner().sources().work_tree(repository.dir.path()).unwrap().unwrap();
        let config = Config::of_repository(&git.root, Some((&git, "origin/main"))).unwrap();
        assert!(config.get(|keys| &keys.deny).is_some(), "{command}");
    }
}

#[test]
fn a_change_cannot_name_the_machines_other_files() {
    let outside = TestRepository::new();
    outside.write("private.yaml", "word: planted").chart("chart", "1.0.0");
    let private = outside.path("private.yaml");
    let refuses = |edit: &dyn Fn(&TestRepository)| {
        let repository = two_charts();
        repository.named("charts/a", "1.1.0", "").write("charts/a/ci/first-values.yaml", "");
        edit(&repository);
        repository.commit().changed().refuses("leads out of the repository");
    };
    let link =
        |repository: &TestRepository, target, name| std::os::unix::fs::symlink(target, repository.path(name)).unwrap();
    refuses(&|repository| link(repository, private.clone(), "charts/a/ci/more-values.yaml"));
    refuses(&|repository| link(repository, "../../.git/config".into(), "charts/a/notes.txt"));
    refuses(&|repository| _ = repository.write("driftsim.yaml", &format!("valuesFiles: {}", private.display())));
    let dependency = format!(
        "dependencies: [{{name: app, version: 1.0.0, repository: 'file://{}'}}]",
        outside.path("chart").display()
    );
    refuses(&|repository| _ = repository.named("charts/a", "1.1.0", &dependency));
}
