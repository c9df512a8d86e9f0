//! What people use today: a kind cluster, and `ct install --upgrade` on it.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{self, Command},
};

use anyhow::{Context, Result};

use super::{
    inputs::{self, VERSIONS},
    measure::{Sample, run, timed},
    programs::BenchPrograms,
};

/// A git repository whose one chart has changed since `origin/main`, and the programs to test it with.
pub struct KindSetup {
    dir: PathBuf,
    /// The node image.
    image: String,
}

impl KindSetup {
    /// Links the programs into a folder, and commits both versions of the chart.
    pub fn prepare(programs: &BenchPrograms, dir: &Path) -> Result<Self> {
        let kind = Self { dir: dir.join("kind"), image: node_image()? };
        fs::create_dir_all(kind.dir.join("bin"))?;
        for name in ["kind", "ct", "kubectl", "helm"] {
            symlink(std::path::absolute(programs.path(name)?)?, kind.dir.join("bin").join(name))?;
        }
        let pause = pause_image()?;
        let git =
            |args: &str| run(&mut kind.command("git", &format!("-c user.name=bench -c user.email=b@invalid {args}")));
        git("init --quiet --initial-branch=main")?;
        git("remote add origin .")?;
        for version in VERSIONS {
            inputs::chart(&kind.dir.join("charts/app"), version, 1, &pause)?;
            git("add charts")?;
            git(&format!("commit --quiet --message={version}"))?;
        }
        git("update-ref refs/remotes/origin/main HEAD~")?;
        Ok(kind)
    }

    /// Times a new cluster and chart-testing's upgrade on it. The cluster's removal is not timed.
    pub fn sample(&self) -> Result<Sample> {
        let name = format!("--name=driftsim-bench-{}", process::id());
        let sample = timed(|| {
            run(&mut self.command("kind", &format!("create cluster {name} --image={} --wait=5m", self.image)))?;
            let said = run(&mut self.command("ct", "install --upgrade --target-branch=main"))?;
            anyhow::ensure!(said.contains("has been upgraded"), "ct upgraded nothing\n{said}");
            Ok(())
        });
        run(&mut self.command("kind", &format!("delete cluster {name}"))).and(sample)
    }

    /// A command in the repository with a clean environment. `args` is split at spaces.
    fn command(&self, program: &str, args: &str) -> Command {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([self.dir.join("bin")].into_iter().chain(env::split_paths(&inherited)));
        let mut command = Command::new(program);
        command.args(args.split(' ')).current_dir(&self.dir).env_clear().env("PATH", path.unwrap_or(inherited));
        command.env("HOME", &self.dir).env("KUBECONFIG", self.dir.join("kubeconfig"));
        command.envs(env::var_os("DOCKER_HOST").map(|host| ("DOCKER_HOST", host)));
        command
    }
}

fn node_image() -> Result<String> {
    env::var("DRIFTSIM_NODE_IMAGE").ok().context("DRIFTSIM_NODE_IMAGE names no node image")
}

/// The node's own pause image, which the pods run so that nothing is pulled.
pub fn pause_image() -> Result<String> {
    let mut docker = Command::new("docker");
    docker.args(["run", "--rm", "--pull=never", "--network=none", "--entrypoint=cat", &node_image()?]);
    let config = run(docker.arg("/etc/containerd/config.toml")).context("Docker cannot run the node image")?;
    let pause = config.lines().find(|line| line.contains("sandbox_image")).and_then(|line| line.split('"').nth(1));
    pause.map(Into::into).context("the node image names no sandbox image")
}
