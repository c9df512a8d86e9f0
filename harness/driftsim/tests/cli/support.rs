//! A scratch project to run driftsim in, and a view of what it printed.
#![allow(dead_code)]

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

/// The top folder of driftsim's own checkout.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A one-replica Deployment whose pods carry the label `app: NAME` and the chart's version as image tag.
pub fn deployment(name: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers: [{{name: main, image: 'example.invalid/{name}:{{{{ .Chart.Version }}}}'}}]
"
    )
}

/// A ConfigMap with `data` as written, such as `{a: b}`.
pub fn config_map(name: &str, data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {data}\n")
}

/// A temporary folder in which a test writes charts and scenarios, and runs driftsim.
pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// A chart named `app` in the folder `dir`, with one template file for each text.
    pub fn chart(&self, dir: &str, version: &str, templates: &[&str]) -> &Self {
        self.write(&format!("{dir}/Chart.yaml"), format!("apiVersion: v2\nname: app\nversion: {version}\n"));
        for (index, template) in templates.iter().enumerate() {
            self.write(&format!("{dir}/templates/{index}.yaml"), template);
        }
        self
    }

    /// The command that starts driftsim in this folder, with arguments split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_driftsim"));
        command.current_dir(self.path()).args(args.split_whitespace());
        // No test may reach a public image registry.
        command.env("DRIFTSIM_RELEASE_MIRROR", "http://127.0.0.1:1");
        command.env("DRIFTSIM_IMAGE_MIRROR", "127.0.0.1:1").env("DRIFTSIM_ONLY_REGISTRIES", "127.0.0.1");
        // No test may write into the annotations or the job summary of the CI that runs it.
        command.env_remove("GITHUB_ACTIONS").env_remove("GITHUB_BASE_REF");
        command
    }

    /// Runs driftsim in this folder to its end.
    pub fn driftsim(&self, args: &str) -> Execution {
        Execution::of(&mut self.command(args))
    }

    /// Runs `scenario` with `--format json` and further arguments.
    pub fn run(&self, scenario: &str, args: &str) -> Execution {
        self.write("test.scenario.yaml", scenario).driftsim(&format!("run test.scenario.yaml --format json {args}"))
    }
}

/// The exit code and the output of a command that has ended.
#[derive(Debug)]
pub struct Execution {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Execution {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Execution {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// Asserts the exit code, and shows all output if it is another.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{}\n{}", self.stdout, self.stderr))
    }

    pub fn trials(&self) -> Vec<Value> {
        self.json()["trials"].as_array().unwrap().clone()
    }

    /// The findings of all trials in the JSON report.
    pub fn findings(&self) -> Vec<Value> {
        self.trials().iter().flat_map(|trial| trial["findings"].as_array().unwrap().clone()).collect()
    }

    /// Each changed file and unit as `name status`.
    pub fn accounting(&self) -> Vec<String> {
        let line = |entry: &Value| {
            let name = entry["file"].as_str().or(entry["unit"].as_str()).unwrap();
            format!("{name} {}", entry["status"].as_str().unwrap())
        };
        self.json()["accounting"].as_array().unwrap().iter().map(line).collect()
    }

    /// Each finding as `severity check Kind/name step`.
    pub fn summary(&self) -> Vec<String> {
        let line = |found: &Value| {
            let field = |pointer: &str| found.pointer(pointer).unwrap().as_str().unwrap();
            let check = field("/check");
            let object = format!("{}/{}", field("/object/kind"), field("/object/name"));
            // A failed test shows this, so that a rare finding can be understood from CI's log.
            println!("{check} {object}: {}", found["message"]);
            format!("{} {check} {object} {}", field("/severity"), field("/step"))
        };
        self.findings().iter().map(line).collect()
    }
}
