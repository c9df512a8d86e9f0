//! Runs a step of a workflow or an action as GitHub's runner would.

use std::{fs, path::Path, process::Command};

use driftsim_core::{object::items, yaml};
use serde_json::Value;

use crate::support::{Execution, repository};

/// Parses a YAML file under .github.
pub fn read(file: &str) -> Value {
    let text = fs::read_to_string(repository().join(".github").join(file)).unwrap();
    yaml::parse(file, &text).unwrap().unwrap()
}

/// The steps of all jobs of a workflow, or those of an action.
pub fn steps(file: &str) -> Vec<Value> {
    let document = read(file);
    let jobs = document["jobs"].as_object().into_iter().flat_map(|jobs| jobs.values());
    jobs.chain([&document["runs"]]).flat_map(|job| items(&job["steps"]).to_vec()).collect()
}

/// The shell command of one `run` step, with the variables that the runner would give it.
pub struct WorkflowStep {
    pub command: Command,
    scratch: tempfile::TempDir,
}

/// What a step printed, and what it wrote to `GITHUB_OUTPUT` and to the job summary.
pub struct StepResult {
    pub run: Execution,
    pub outputs: String,
    pub summary: String,
}

impl WorkflowStep {
    /// The step with this id, to be run in `dir`. `context` has the value of each `${{ … }}` in its variables.
    pub fn new(file: &str, id: &str, dir: &Path, context: &[(&str, &str)]) -> Self {
        let step = steps(file).into_iter().find(|step| step["id"] == id).unwrap();
        let scratch = tempfile::tempdir().unwrap();
        let mut command = Command::new("bash");
        command
            .args(["--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"].as_str().unwrap()])
            .current_dir(dir);
        for (name, value) in [&read(file)["env"], &step["env"]].into_iter().filter_map(Value::as_object).flatten() {
            let expression = value.as_str().unwrap().trim_matches(['$', '{', '}', ' ']);
            command.env(name, context.iter().find(|(known, _)| *known == expression).expect(expression).1);
        }
        let programs = Path::new(env!("CARGO_BIN_EXE_driftsim")).parent().unwrap();
        command
            .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
            .env("DRIFTSIM_IMAGE_MIRROR", "127.0.0.1:1")
            .env("DRIFTSIM_ONLY_REGISTRIES", "127.0.0.1")
            .env_remove("GITHUB_BASE_REF")
            .env_remove("GITHUB_EVENT_NAME")
            .env("GITHUB_ACTIONS", "true")
            .env("GITHUB_WORKSPACE", dir)
            .env("GITHUB_OUTPUT", scratch.path().join("outputs"))
            .env("GITHUB_STEP_SUMMARY", scratch.path().join("summary"));
        Self { command, scratch }
    }

    /// Gives driftsim an empty cache and no network, so that every trial ends at once and is inconclusive.
    pub fn without_programs(mut self) -> Self {
        self.command.env("DRIFTSIM_OFFLINE", "1").env("DRIFTSIM_CACHE", self.scratch.path().join("cache"));
        self
    }

    #[track_caller]
    pub fn exits(mut self, code: i32) -> StepResult {
        let run = Execution::of(&mut self.command).exits(code);
        let written = |name: &str| fs::read_to_string(self.scratch.path().join(name)).unwrap_or_default();
        StepResult { run, outputs: written("outputs"), summary: written("summary") }
    }
}
