//! Clusters other than a fresh local one: kind, an existing cluster, and one that `--keep` leaves.

mod containers;
pub mod existing;
mod kind;

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::symlink,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Execution, Project};

/// A project with a cache of its own, so that `clean` meets only what its test left. The programs are shared.
pub struct ProjectWithCache(pub Project);

impl ProjectWithCache {
    pub fn new() -> Self {
        let project = Project::new();
        let shared = std::env::var_os("DRIFTSIM_CACHE").map(PathBuf::from);
        let programs = shared.unwrap_or_else(|| dirs::cache_dir().unwrap().join("driftsim")).join("programs");
        for dir in [&programs, &project.path().join("cache")] {
            std::fs::create_dir_all(dir).unwrap();
        }
        symlink(programs, project.path().join("cache/programs")).unwrap();
        Self(project)
    }

    fn command(&self, args: &str) -> Command {
        let mut command = self.0.command(args);
        command.env("DRIFTSIM_CACHE", self.0.path().join("cache"));
        command
    }

    pub fn driftsim(&self, args: &str) -> Execution {
        Execution::of(&mut self.command(args))
    }

    /// Starts a run, and returns when it has reached this stage.
    fn at_stage(&self, args: &str, stage: &str) -> Child {
        let mut child = self.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut progress = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        let reached = progress.any(|line| line.unwrap().ends_with(&format!(": {stage}")));
        assert!(reached, "{:?}", Execution::from(child.wait_with_output().unwrap()));
        child
    }
}

impl Drop for ProjectWithCache {
    fn drop(&mut self) {
        let _ = self.command("clean --kept").output();
    }
}

/// The node image for the tests on kind. Without one kind would pull its public image, which no test may do.
pub fn node_image() -> String {
    std::env::var("DRIFTSIM_NODE_IMAGE").expect("set DRIFTSIM_NODE_IMAGE; see docs/guides/kind.md")
}

/// Sends the signal to a run, and waits for its end.
fn stop(child: Child, signal: Signal) -> Execution {
    kill_process(Pid::from_child(&child), signal).unwrap();
    child.wait_with_output().unwrap().into()
}
