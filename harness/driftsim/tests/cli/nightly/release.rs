//! A release as its workflow packs it, served on loopback, and each way to install from it.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use driftsim_core::{
    object::{items, text},
    yaml,
};
use driftsim_host::programs::{Program, Programs};
use serde_json::Value;

use super::{
    github::{ACTION, DEAD_WEBHOOK, RELEASE, project},
    workflow::WorkflowStep,
};
use crate::{
    support::{Execution, Project, config_map, repository},
    workflows::history::{git, release, serve},
};

const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));

/// A checkout with little in it, whose release is at `address`.
struct PackedRelease {
    checkout: Project,
    address: String,
}

impl PackedRelease {
    fn new() -> Self {
        let checkout = project();
        for file in ["Cargo.toml", "plugin.yaml", "tools/helm-plugin", "tools/install", "tools/source-digest"] {
            fs::copy(repository().join(file), checkout.write(file, "").path().join(file)).unwrap();
        }
        for file in ["LICENSE", "README.md", "Cargo.lock", "harness/main.rs", ".github/actions/driftsim/action.yml"] {
            checkout.write(file, "");
        }
        // A debug build is too large to pack and unpack so often.
        let program = format!("#!/bin/sh\nexec '{}' \"$@\"\n", env!("CARGO_BIN_EXE_driftsim"));
        let echo = "#!/bin/sh\necho \"${0##*/}\" \"$1\"\n";
        for (name, script) in [("bin/driftsim", &*program), ("bin/cargo", echo), ("bin/rustup", echo)] {
            fs::set_permissions(checkout.write(name, script).path().join(name), PermissionsExt::from_mode(0o755))
                .unwrap();
        }
        let released = Self { address: serve(checkout.path().join("dist")), checkout };
        released.step(RELEASE, "pack", &[("github.ref_name", TAG)]).exits(0);
        released
    }

    fn step(&self, file: &str, id: &str, context: &[(&str, &str)]) -> WorkflowStep {
        let mut step = WorkflowStep::new(file, id, self.checkout.path(), context);
        step.command.env("PATH", self.path());
        step
    }

    fn path(&self) -> String {
        format!("{}/bin:{}", self.checkout.path().display(), std::env::var("PATH").unwrap())
    }

    fn archive() -> String {
        format!("driftsim-{TAG}-{}-linux.tar.gz", std::env::consts::ARCH)
    }
}

#[test]
fn a_release_holds_the_program_and_completions_that_bash_loads() {
    let released = PackedRelease::new();
    let step = |id: &str, tag: &str| released.step(RELEASE, id, &[("github.ref_name", tag)]);
    assert!(step("pack", "v99.0.0").exits(1).run.stdout.contains("The tag is v99.0.0"));
    let complete = "(cd dist && sha256sum --quiet --check SHA256SUMS) && source driftsim-v*/completions/driftsim.bash
        COMP_WORDS=(driftsim merge --ag) COMP_CWORD=2; _driftsim driftsim --ag merge; echo \"${COMPREPLY[@]}\"";
    let completed =
        Execution::of(Command::new("bash").args(["-c", complete]).current_dir(released.checkout.path())).exits(0);
    assert_eq!(completed.stdout, "--against\n");
    assert!(step("try", TAG).without_programs().exits(3).run.stdout.contains("2 inconclusive"));
    let plugin: Value = yaml::parse("", &released.checkout.read("plugin.yaml")).unwrap().unwrap();
    assert_eq!(plugin["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_action_takes_the_binary_of_its_own_sources_refuses_a_changed_one_and_else_builds() {
    let released = PackedRelease::new();
    let checkout = &released.checkout;
    // Returns whether the step built driftsim from source, and whether it installed the released binary.
    let install = |code| {
        let home = Project::new();
        let mut step = released.step(ACTION, "install", &[("github.action_repository", "a/b")]);
        (step.command.env("HOME", home.path()).env("GITHUB_SERVER_URL", &released.address))
            .env("GITHUB_ACTION_PATH", checkout.path().join(".github/actions/driftsim"));
        let said = step.exits(code).run.stdout;
        (
            said.contains("rustup toolchain\ncargo install"),
            home.path().join(".cache/driftsim-action/bin/driftsim").exists(),
        )
    };
    assert_eq!(install(0), (false, true));
    checkout.write(&format!("dist/{}", PackedRelease::archive()), "another");
    assert_eq!(install(1), (false, false));
    checkout.write("harness/main.rs", "// changed");
    assert_eq!(install(0), (true, false));
    fs::remove_dir_all(checkout.path().join("dist")).unwrap();
    assert_eq!(install(0), (true, false));
}

#[test]
fn both_helms_install_the_plugin_from_the_archive_and_from_a_checkout() {
    let released = PackedRelease::new();
    let checkout = &released.checkout;
    let archive = format!("{}/{}", released.address, PackedRelease::archive());
    git(checkout, "init");
    git(checkout, &format!("remote add origin {}/a/b.git", released.address));
    let programs = Programs::from_env(false, Default::default()).unwrap();
    let unpack = format!("mkdir unpacked && tar -xzf dist/{} -C unpacked", PackedRelease::archive());
    Execution::of(Command::new("sh").args(["-c", &unpack]).current_dir(checkout.path())).exits(0);
    for (version, source) in [("3.14", "./unpacked"), ("4", &archive), ("3", "."), ("4", ".")] {
        let program = programs.get(Program::Helm, Some(version)).unwrap();
        let home = Project::new();
        let helm = |args: &[&str]| {
            let mut command = Command::new(&program.path);
            command.env_clear().env("HOME", home.path()).env("PATH", released.path()).env("DRIFTSIM_OFFLINE", "1");
            Execution::of(command.args(args).current_dir(checkout.path()))
        };
        let mut install = vec!["plugin", "install", source];
        if version == "4" {
            install.push("--verify=false");
        }
        helm(&install).exits(0);
        // driftsim has no programs in that home folder, so the trial is inconclusive.
        let saved = home.path().join("saved.yaml");
        helm(&["driftsim", "upgrade", "clean", "clean", "-n", "shop", "--save", saved.to_str().unwrap()]).exits(3);
        assert!(home.read("saved.yaml").contains("namespace: shop"), "Helm {version}, {source}");
    }
}

/// The script is the manual's own.
#[test]
#[ignore = "nightly: another test runs the same gate through the action"]
fn the_gitlab_job_gates_a_merge_request_and_leaves_junit() {
    let page = fs::read_to_string(repository().join("docs/guides/gitlab.md")).unwrap();
    let file: Value =
        yaml::parse("", page.split("```yaml").nth(1).unwrap().split("```").next().unwrap()).unwrap().unwrap();
    let job = &file["driftsim"];
    let released = PackedRelease::new();
    let project = Project::new();
    release(project.chart("charts/app", "1.0.0", &[&config_map("app", "{a: b}")]), "app-1.0.0");
    project.chart("charts/app", "1.1.0", &[&config_map("app", "{a: b}"), DEAD_WEBHOOK]);
    let mut shell = Command::new("bash");
    shell.args(["-ec", &Vec::from_iter(items(&job["script"]).iter().map(text)).join("\n")]).current_dir(project.path());
    shell.env("RELEASE", text(&job["variables"]["RELEASE"]).replace("REPOSITORY", &released.address));
    shell.env("CI_MERGE_REQUEST_DIFF_BASE_SHA", "HEAD").env("TMPDIR", released.checkout.path());
    Execution::of(
        shell
            .env("DRIFTSIM_IMAGE_MIRROR", "127.0.0.1:1")
            .env("DRIFTSIM_ONLY_REGISTRIES", "127.0.0.1")
            .env_remove("GITHUB_ACTIONS"),
    )
    .exits(1);
    assert!(project.read(text(&job["artifacts"]["reports"]["junit"])).contains("[unreachable-webhook]"));
}
