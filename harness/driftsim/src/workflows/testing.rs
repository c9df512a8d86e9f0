//! A git repository to plan scenarios in, with no cluster.

use std::{path::PathBuf, time::Duration};

use driftsim_host::process::{Command, Workspace};

use crate::{
    progress::Progress,
    runner::{Options, Runner},
};

/// A runner that is offline, so that nothing is fetched from the addresses that tests make up.
pub fn runner() -> Runner {
    Runner::new(Options { offline: true, ..Options::default() }, Progress::downloads_only()).unwrap()
}

/// A git repository in a temporary folder, on the branch `work`.
pub struct TestRepository {
    pub dir: Workspace,
}

impl TestRepository {
    pub fn new() -> Self {
        let repository = Self { dir: Workspace::new().unwrap() };
        repository.git("init --initial-branch=work");
        repository
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) -> &Self {
        self.dir.write(name, content).unwrap();
        self
    }

    /// Writes a chart named `app`.
    pub fn chart(&self, dir: &str, version: &str) -> &Self {
        self.write(&format!("{dir}/Chart.yaml"), &format!("apiVersion: v2\nname: app\nversion: {version}\n"))
    }

    /// Runs git with `args`, which are split at spaces.
    pub fn git(&self, args: &str) -> &Self {
        let git =
            Command::new("git").dir(self.dir.path()).args(["-c", "user.name=T", "-c", "user.email=t@example.invalid"]);
        git.args(args.split(' ')).read(Duration::from_secs(120)).unwrap();
        self
    }

    /// Commits all files.
    pub fn commit(&self) -> &Self {
        self.git("add --all").git("commit --allow-empty --message=change")
    }
}
