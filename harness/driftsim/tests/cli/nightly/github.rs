//! Runs the commands of the workflows and the action under .github, as those files have them.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use driftsim_core::{
    object::{items, text},
    yaml,
};
use serde_json::Value;

use super::workflow::{WorkflowStep, read, steps};
use crate::{
    repo::{commit_base, flux_bootstrap},
    support::{Execution, Project, config_map, deployment, repository},
    workflows::history::{git, release},
};

const SUITE: &str = "workflows/suite.yml";
pub const ACTION: &str = "actions/driftsim/action.yml";
const NIGHTLY: &str = "workflows/nightly.yml";
pub const RELEASE: &str = "workflows/release.yml";

/// A webhook that nothing serves.
pub const DEAD_WEBHOOK: &str = "# A comment first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- {name: guard.example.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: app, name: guard}}}
";

/// Text with the markup of every report format, quoted as a YAML scalar.
const HOSTILE: &str = r#""<script>x()</script> ]]> a|b `c`\n::error::forged \e[2J""#;

/// A project with one scenario that passes and one that fails.
pub fn project() -> Project {
    let scenario = |chart: &str| {
        format!(
            "version: 1\ndescription: {HOSTILE}\nreleases: {{app: }}\nsteps: [{{install: ../{chart}}}, uninstall]\n"
        )
    };
    let project = Project::new();
    project
        .chart("clean", "1.0.0", &[&config_map("settings", "{a: b}")])
        .chart("faulty", "1.0.0", &[DEAD_WEBHOOK])
        .write("scenarios/clean.scenario.yaml", scenario("clean"))
        .write("scenarios/faulty.scenario.yaml", scenario("faulty"));
    project
}

/// Runs the suite's planning step, and returns the jobs of its matrix.
fn plan(dir: &Path, select: &str, shards: &str) -> Vec<Value> {
    let done = WorkflowStep::new(SUITE, "list", dir, &[("inputs.select", select), ("inputs.shards", shards)]).exits(0);
    let matrix: Value = serde_json::from_str(done.outputs.strip_prefix("matrix=").unwrap()).unwrap();
    assert_eq!(done.outputs.lines().count(), 1);
    items(&matrix["include"]).to_vec()
}

/// The suite's step that runs one shard.
fn shard(dir: &Path, select: &str, flags: &str, shard: &str) -> WorkflowStep {
    WorkflowStep::new(SUITE, "run", dir, &[("inputs.select", select), ("inputs.flags", flags), ("matrix.shard", shard)])
}

#[test]
fn no_expression_reaches_a_shell_and_every_driftsim_command_is_one_that_a_test_runs() {
    let names = |dir: &str| {
        fs::read_dir(repository().join(".github").join(dir)).unwrap().map(|entry| entry.unwrap().file_name())
    };
    let files = (names("workflows").map(|name| format!("workflows/{}", name.display())))
        .chain(names("actions").map(|name| format!("actions/{}/action.yml", name.display())));
    let mut calling = Vec::new();
    for file in files {
        for step in steps(&file) {
            assert!(!text(&step["run"]).contains("${{"), "{file}: {step}");
            if text(&step["run"]).split([' ', '\n', '(']).any(|word| word == "driftsim") {
                calling.push(format!("{file} {}", text(&step["id"])));
            }
        }
    }
    calling.sort();
    let tested = [
        (ACTION, "run"),
        (NIGHTLY, "newest"),
        (NIGHTLY, "real"),
        (RELEASE, "pack"),
        (RELEASE, "try"),
        (SUITE, "list"),
        (SUITE, "merge"),
        (SUITE, "run"),
    ];
    assert_eq!(calling, tested.map(|(file, id)| format!("{file} {id}")));
}

#[test]
fn every_suite_of_the_nightly_has_bundled_trials_and_flags_that_run_takes() {
    let project = project();
    project
        .write("scenarios/remote.scenario.yaml", project.read("scenarios/clean.scenario.yaml") + "tags: [network]\n");
    for suite in items(&read(NIGHTLY)["jobs"]["suite"]["strategy"]["matrix"]["include"]) {
        let select = text(&suite["select"]);
        assert_eq!(plan(&repository(), select, &suite["shards"].to_string()).len(), suite["shards"], "{select}");
        // Even without programs, a trial on kind would go to the Docker engine.
        let done = shard(project.path(), &select.replace("kind", "local"), text(&suite["flags"]), "1/1")
            .without_programs()
            .exits(3);
        assert_eq!(done.summary, "", "only the merge writes a summary");
    }
}

#[test]
fn the_job_for_the_newest_versions_runs_trials_with_them() {
    let project = project();
    let mut step = WorkflowStep::new(NIGHTLY, "newest", project.path(), &[]).without_programs();
    step.command.envs([("KUBERNETES", "1.33.4"), ("HELM", "4.1.3"), ("ARGOCD", "3.3.6")]);
    assert!(step.exits(3).run.stdout.contains("1.33.4 is not in"));
}

#[test]
fn the_conformance_job_starts_with_a_trial_that_needs_the_real_programs() {
    let step = WorkflowStep::new(NIGHTLY, "real", &repository(), &[("matrix.engine", "helm-operator")]);
    assert!(step.without_programs().exits(3).run.stdout.contains("1 inconclusive"));
}

#[test]
#[ignore = "nightly: another test merges shards"]
fn the_nightly_runs_in_shards_and_its_merge_tells_what_is_new() {
    let project = project();
    let select = "--allow-exec";
    let dir = project.path();
    let merge = || WorkflowStep::new(SUITE, "merge", project.path(), &[("inputs.select", select)]);
    let jobs = plan(dir, select, "8");
    assert_eq!(jobs.len(), 2);
    fs::create_dir(dir.join("shards")).unwrap();
    let run_job = |job: &Value, code| {
        shard(dir, select, "", text(&job["shard"])).exits(code);
        fs::rename(dir.join("shard"), dir.join("shards").join(text(&job["id"]))).unwrap();
    };

    run_job(&jobs[0], 0);
    let lacking = merge().exits(3);
    assert!(lacking.summary.contains("⚠️ driftsim: inconclusive") && lacking.summary.contains("shard 2/2 is missing"));
    assert!(project.read("merged/report.xml").contains("errors=\"1\""));

    run_job(&jobs[1], 1);
    let whole = merge().exits(1);
    let new = "### New since the earlier result\n\n- scenarios/faulty \\[helm\\]: error unreachable-webhook on";
    assert!(whole.summary.contains(new), "{}", whole.summary);
    let commands: Vec<_> =
        whole.run.stderr.lines().chain(whole.run.stdout.lines()).filter(|line| line.trim().starts_with("::")).collect();
    assert!(
        matches!(commands[..], [only] if only.starts_with("::error file=faulty/templates/0.yaml,line=3,title=unreachable-webhook")),
        "{commands:?}"
    );
    assert_eq!(project.read("merged/report.html").matches("<svg class=\"timeline\"").count(), 2);
    for format in ["txt", "md", "xml", "html"] {
        let saved = project.read(&format!("merged/report.{format}"));
        assert!(
            saved.contains("forged") && !saved.contains('\u{1b}') && (format == "txt" || !saved.contains("<script")),
            "{saved}"
        );
    }

    let mut json = project.command("merge shards --format json");
    let json = Execution::of(json.env("GITHUB_ACTIONS", "true").env_remove("GITHUB_STEP_SUMMARY")).exits(1);
    assert!(json.trials().len() == 2 && json.stderr.starts_with("::error "), "{}", json.stderr);
}

#[test]
fn the_action_gates_a_chart_and_no_shell_reads_its_inputs() {
    let project = Project::new();
    let chart = "my $(touch forged) chart";
    project.chart(chart, "1.0.0", &[&config_map("settings", "{a: b}")]);
    for args in ["init -q", "add .", "-c user.name=a -c user.email=a@example.test commit -qm one", "tag v1.0.0"] {
        let mut git = Command::new("git");
        Execution::of(git.args(args.split(' ')).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(project.path()))
            .exits(0);
    }
    project.chart(chart, "1.1.0", &[&config_map("settings", "{a: b}"), DEAD_WEBHOOK]);
    let defaults = &read(ACTION)["inputs"];
    let action = |args: &str| {
        let command = text(&defaults["command"]["default"]);
        let out = text(&defaults["out"]["default"]);
        let inputs = [
            ("inputs.command", command),
            ("inputs.path", chart),
            ("inputs.engine", "helm"),
            ("inputs.args", args),
            ("inputs.out", out),
        ];
        WorkflowStep::new(ACTION, "run", project.path(), &inputs)
    };
    let done = action("--last=1\n\n  --format=json\n").exits(1);
    assert_eq!(done.outputs, "verdict=fail\n");
    assert!(done.run.summary()[0].starts_with("error unreachable-webhook"), "{}", done.run.stdout);
    assert!(done.run.stderr.contains(&format!("::error file={chart}/templates/1.yaml,line=3,")), "{}", done.run.stderr);
    assert!(done.summary.contains("❌ driftsim: fail") && project.path().join("driftsim-report/report.html").exists());
    assert_eq!(action("--last=1; touch forged").exits(2).outputs, "verdict=bad-input\n");
    assert!(!project.path().join("forged").exists());
}

/// The step is the manual's own, and the repository is as actions/checkout leaves it for a pull request.
#[test]
#[ignore = "nightly: another test runs the action on a gate"]
fn the_manuals_first_lines_gate_the_changed_charts_of_a_repository() {
    let page = fs::read_to_string(repository().join("docs/guides/gate.md")).unwrap();
    let lines: Value = yaml::parse("", page.split("```").nth(1).unwrap().trim_start_matches("yaml")).unwrap().unwrap();
    let own =
        items(&lines["steps"]).iter().find(|step| text(&step["uses"]).contains("/.github/actions/driftsim@")).unwrap();
    assert_eq!(lines["steps"][0]["with"]["fetch-depth"], 0);

    let project = Project::new();
    let chart = |name: &str, version: &str, more: &str, template: &str| {
        project.write(
            &format!("charts/{name}/Chart.yaml"),
            format!("apiVersion: v2\nname: {name}\nversion: {version}\n{more}"),
        );
        project.write(&format!("charts/{name}/templates/_own.tpl"), template);
    };
    chart("lib", "1.0.0", "type: library", "{{ define \"label\" }}app: web{{ end }}");
    chart("web", "1.0.0", "dependencies: [{name: lib, version: '*', repository: 'file://../lib'}]", "");
    chart("idle", "1.0.0", "", "{{ fail \"never tested\" }}");
    project
        .write("charts/web/templates/web.yaml", deployment("web").replace("app: web", " {{ include \"label\" . }} "));
    release(project.write("ct.yaml", "target-branch: live\nvalidate-maintainers: false"), "web-1.0.0");
    git(&project, "update-ref refs/remotes/origin/live HEAD");
    let action = || {
        let defaults = &read(ACTION)["inputs"];
        let inputs = ["command", "path", "engine", "args", "out"]
            .map(|name| (format!("inputs.{name}"), text(own["with"].get(name).unwrap_or(&defaults[name]["default"]))));
        WorkflowStep::new(ACTION, "run", project.path(), &inputs.each_ref().map(|(name, value)| (&**name, *value)))
    };
    assert!(action().exits(0).summary.contains("No chart has changed"));
    chart("lib", "1.1.0", "type: library", "{{ define \"label\" }}name: web{{ end }}");
    chart("new", "0.1.0", "", "");
    project.write("charts/new/templates/settings.yaml", config_map("settings", "{a: b}"));
    let done = action().exits(1);
    assert!(done.outputs == "verdict=fail\n" && done.summary.contains("1 passed, 1 failed"), "{}", done.summary);
    assert!(done.run.stdout.contains("charts/web (depends on charts/lib)"), "{}", done.run.stdout);
}

#[test]
fn the_action_compares_a_repository_with_the_pull_requests_base() {
    let project = Project::new();
    project.write("cluster/sync.yaml", flux_bootstrap());
    commit_base(&project);
    let action = || {
        let inputs = [("command", "repo"), ("path", "cluster"), ("engine", ""), ("args", ""), ("out", "out")];
        let inputs = inputs.map(|(name, value)| (format!("inputs.{name}"), value));
        let mut step =
            WorkflowStep::new(ACTION, "run", project.path(), &inputs.each_ref().map(|(name, value)| (&**name, *value)));
        step.command.env("GITHUB_BASE_REF", "live");
        step
    };
    assert!(action().exits(2).run.stdout.contains("fetch-depth: 0"));
    git(&project, "update-ref refs/remotes/origin/live base");
    let done = action().exits(0);
    assert!(done.outputs == "verdict=pass\n" && done.summary.contains("Nothing that is deployed has changed"));
}

/// The change breaks the chart's Chart.yaml, so a gate that sees it ends before any cluster starts.
#[test]
fn under_other_events_the_action_tests_the_change_or_does_not_pass() {
    let project = Project::new();
    release(project.chart("charts/app", "1.0.0", &[]), "base");
    git(&project, "update-ref refs/remotes/origin/main base");
    release(project.write("charts/app/Chart.yaml", "name: ["), "change");
    let payload =
        r#"{"pull_request": {"head": {"sha": "change"}}, "merge_group": {"base_sha": "base", "head_sha": "change"}}"#;
    project.write(".git/event.json", payload);
    let action = |event: &str| {
        let inputs = ["path", "engine", "args"].map(|name| format!("inputs.{name}"));
        let inputs = inputs.iter().map(|name| (&**name, "")).chain([("inputs.command", "gate"), ("inputs.out", "out")]);
        let mut step = WorkflowStep::new(ACTION, "run", project.path(), &Vec::from_iter(inputs));
        step.command.env("GITHUB_EVENT_NAME", event).env("GITHUB_EVENT_PATH", ".git/event.json");
        step.command.env("GITHUB_BASE_REF", if event == "merge_group" { "" } else { "main" });
        step
    };
    for event in ["pull_request_target", "merge_group"] {
        git(&project, "checkout base");
        assert_eq!(action(event).exits(3).outputs, "verdict=inconclusive\n");
        git(&project, "checkout change");
        assert!(action(event).exits(2).run.stderr.contains("Chart.yaml"), "{event}");
    }
    release(project.write("out/report.md", "All is well."), "planted");
    assert!(action("pull_request").exits(2).run.stdout.contains("holds files of the repository"));
}

/// `gh` is a script that lists comments.json, and notes each write with its body.
#[test]
fn the_action_keeps_one_comment_of_its_own() {
    let project = Project::new();
    let gh =
        "#!/bin/sh\ncase $2 in user) exit 1;; --paginate) cat comments.json;; *) { echo $4 $5; cat; } >sent;; esac\n";
    project.write("bin/gh", gh).write("out/report.md", "The report.\n");
    fs::set_permissions(project.path().join("bin/gh"), PermissionsExt::from_mode(0o755)).unwrap();
    let comment = |comments: &str, verdict: &str| {
        project.write("comments.json", comments).write("sent", "");
        let context = [
            ("inputs.token", "none"),
            ("github.event.pull_request.number", "7"),
            ("steps.run.outputs.verdict", verdict),
            ("inputs.path", "cluster"),
            ("inputs.out", "out"),
        ];
        let mut step = WorkflowStep::new(ACTION, "comment", project.path(), &context);
        (step.command.env("GITHUB_REPOSITORY", "a/b"))
            .env("GITHUB_ACTION_PATH", repository().join(".github/actions/driftsim"))
            .env("PATH", format!("{}/bin:{}", project.path().display(), std::env::var("PATH").unwrap()));
        step.exits(0).run.stdout + &project.read("sent")
    };
    let first = comment("[]", "pass");
    let (request, body) = first.split_once('\n').unwrap();
    assert!(request == "POST repos/a/b/issues/7/comments" && body.ends_with("-->\nThe report.\n"), "{first}");
    let page =
        |id: u8, login: &str| serde_json::json!([{"id": id, "user": {"login": login}, "body": body}]).to_string();
    let second = comment(&(page(1, "stranger") + &page(2, "github-actions[bot]")), "bad-input");
    assert!(second.starts_with("PATCH repos/a/b/issues/comments/2\n") && second.contains("no result"), "{second}");
    assert!(comment(&page(3, "our-app[bot]"), "pass").starts_with("PATCH repos/a/b/issues/comments/3\n"));
    assert!(comment("[]", "").contains("no result"));
    assert!(comment("not JSON", "pass").starts_with("::warning::"));
}
