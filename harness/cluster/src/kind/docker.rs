//! The calls to the Docker client.

use std::{os::unix::process::CommandExt, path::Path, time::Duration};

use anyhow::{Result, bail, ensure};
use driftsim_host::{clock::Wait, process::Command};

const LIMIT: Duration = Wait::DockerCommand.unscaled();

/// The label with which kind marks a cluster's node.
const NODE_LABEL: &str = "io.x-k8s.kind.cluster";
/// The label with which driftsim marks a cluster's companions.
pub const COMPANION_LABEL: &str = "driftsim.cluster";

/// The variables that the Docker client needs to find its engine, and kind to hand the node a proxy.
const PASSED_ON: [&str; 14] = [
    "DOCKER_CERT_PATH",
    "DOCKER_CONFIG",
    "DOCKER_CONTEXT",
    "DOCKER_HOST",
    "DOCKER_TLS_VERIFY",
    "HOME",
    "XDG_RUNTIME_DIR",
    "KIND_EXPERIMENTAL_DOCKER_NETWORK",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// Starts the command line of docker, or of a program that calls it.
pub fn command(program: impl AsRef<Path>) -> Command {
    let settings = PASSED_ON.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let command = Command::new(program.as_ref()).env("KIND_EXPERIMENTAL_PROVIDER", "docker");
    settings.fold(command, |command, (name, value)| command.env(name, value))
}

/// Starts the command line of a program that runs in a cluster's node.
pub fn in_node(cluster: &str) -> Command {
    command("docker").args(["exec", &format!("{cluster}-control-plane")])
}

/// Returns the address of the Docker engine, if the user has set one.
pub fn host() -> Option<String> {
    std::env::var("DOCKER_HOST").ok()
}

/// Returns the engine's version. The error says what to install.
pub fn version() -> Result<String> {
    let why = match command("docker").args(["version", "--format", "{{.Server.Version}}"]).output(LIMIT) {
        Ok(output) if output.success() => return Ok(output.stdout.trim().into()),
        Ok(output) => output.stderr.trim().into(),
        Err(error) => format!("{error:#}"),
    };
    driftsim_host::process::check_interrupted()?;
    bail!(
        "--cluster kind needs a running Docker engine: {why}\n  \
         help: install Docker Engine (the package docker.io on Debian and Ubuntu) or Docker Desktop, start it, and check that \
         `docker version` works for your user; or use --cluster local, which needs none"
    )
}

pub fn has_image(image: &str) -> Result<bool> {
    Ok(command("docker").args(["image", "inspect", "--", image]).output(LIMIT)?.success())
}

/// Removes a cluster's containers, which is all that `kind delete cluster` does. This works after Ctrl-C, and a second
/// Ctrl-C does not reach it.
pub fn remove(name: &str, docker_host: Option<String>) -> Result<()> {
    ensure!(docker_host == host(), "it was made with DOCKER_HOST={}", docker_host.unwrap_or_default());
    let docker = |args: &[&str]| {
        let client = duct::cmd("docker", args).stdin_null().stdout_capture().stderr_capture().unchecked();
        let own_group = |command: &mut std::process::Command| {
            command.process_group(0);
            Ok(())
        };
        let running = client.before_spawn(own_group).start()?;
        let Some(output) = running.wait_timeout(LIMIT)? else {
            running.kill()?;
            bail!("`docker {}` was still running after {LIMIT:?}", args[0]);
        };
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    for label in [COMPANION_LABEL, NODE_LABEL] {
        let listed = docker(&["ps", "--all", "--quiet", "--filter", &format!("label={label}={name}")])?;
        for container in listed.split_whitespace() {
            docker(&["rm", "--force", "--volumes", container])?;
        }
    }
    Ok(())
}
