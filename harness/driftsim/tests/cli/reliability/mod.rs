//! What goes wrong around a trial ends with its cause: never in a pass, a false finding or a hang.

#[cfg(target_os = "linux")]
mod exposure;
mod files;
mod kills;
mod limits;
mod neighbours;
pub mod processes;

use std::process::{Child, Command, Stdio};

use crate::support::{Project, config_map};

/// A hook whose pod never ends, so the engine is still at work when a test strikes.
const ENDLESS_HOOK: &str = "apiVersion: batch/v1
kind: Job
metadata: {name: hang, annotations: {helm.sh/hook: pre-upgrade}}
spec:
  template:
    metadata: {annotations: {driftsim/pod: unready}}
    spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/hang}]}
";

/// A project with the scenarios `hangs.yaml`, whose upgrade does not end, and `fine.yaml`.
fn project() -> Project {
    let project = Project::new();
    let settings = config_map("settings", "{}");
    let fine = "version: 1\nreleases: {app: {helm: {timeout: 10m}}}\nsteps:\n- install: one\n";
    project.chart("one", "1.0.0", &[&settings]).chart("two", "2.0.0", &[&settings, ENDLESS_HOOK]);
    project.write("fine.yaml", fine).write("hangs.yaml", format!("{fine}- upgrade: two\n"));
    project
}

fn spawn(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// driftsim, started by a shell that first runs `prelude`. `shell` is the command line up to its `-c`.
pub fn after(project: &Project, shell: &[&str], prelude: &str, args: &str) -> Command {
    let inner = project.command(args);
    let mut command = Command::new(shell[0]);
    command.args(&shell[1..]).arg("-c").arg(format!("{prelude} && exec \"$0\" \"$@\""));
    command.arg(inner.get_program()).args(inner.get_args()).current_dir(project.path());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command
}
