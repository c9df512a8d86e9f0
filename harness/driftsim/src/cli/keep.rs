//! `--keep`: a second process that does the work and then stays behind, so that its clusters outlive the command.

use std::{
    fs::{self, File},
    path::Path,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Context, Result};
use driftsim_cluster::{Record, StateFile};
use driftsim_core::report::printable;
use driftsim_host::{
    process::{Workspace, check_interrupted, interrupt_on_signals, pause},
    programs::Programs,
    stderr::say,
};
use rustix::process::{Pid, Signal, kill_process};

use crate::{progress::Progress, trial::kept};

/// The environment variable that marks the process which does the work of a run with `--keep`. It names the file that
/// takes the exit code.
const KEEPER: &str = "DRIFTSIM_INTERNAL_KEEPER";
/// The pause between two looks at the exit code's file or at the state file.
const LOOK: Duration = Duration::from_millis(200);

/// Runs `command`. A cluster lives only as long as the process that made it, so with
/// `--keep` a copy of this process does the work, hands back its exit code, and stays.
pub fn keeping(command: impl FnOnce() -> ExitCode) -> Result<ExitCode> {
    let Some(file) = std::env::var_os(KEEPER) else { return delegate() };
    // Out of reach of the terminal's Ctrl-C and hang-up.
    let _ = rustix::process::setsid();
    let code = command();
    stay(code, file.as_ref()).map(|()| code)
}

/// Starts the copy of this process, and waits for its exit code. The copy inherits standard input and every other open
/// pipe, since values may come through them.
fn delegate() -> Result<ExitCode> {
    interrupt_on_signals()?;
    let workspace = Workspace::new()?;
    let file = workspace.write("exit-code", "")?;
    let keeper = Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).env(KEEPER, &file).spawn();
    let mut keeper = keeper.context("cannot start the process that keeps the cluster")?;
    let mut signal_forwarded = false;
    loop {
        if let [code] = fs::read(&file)?[..] {
            return Ok(code.into());
        }
        if let Some(status) = keeper.try_wait()? {
            return Ok(status.code().map_or(3, |code| code as u8).into());
        }
        if pause(LOOK).is_err() && !signal_forwarded {
            signal_forwarded = true;
            kill_process(Pid::from_child(&keeper), Signal::TERM)?;
        }
    }
}

/// Says how to reach the kept clusters, hands the exit code over through `file`, and holds the clusters until `driftsim
/// clean --kept` or a signal ends them.
fn stay(code: ExitCode, file: &Path) -> Result<()> {
    let kept = kept::take();
    if kept.is_empty() || check_interrupted().is_err() {
        return Ok(());
    }
    let state = StateFile::create(Programs::from_env(true, Progress::on_stderr().bars())?.cache(), &Record::Kept)?;
    for cluster in &kept {
        let trial = printable(&cluster.trial);
        let kubeconfig = cluster.kubeconfig();
        say(format!("kept the cluster of {trial}:\n  export KUBECONFIG={}", kubeconfig.display()));
    }
    say("remove with:\n  driftsim clean --kept");
    // Whoever reads our output waits until it is closed.
    let nowhere = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nowhere)?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    rustix::stdio::dup2_stderr(&nowhere)?;
    let number = (0..3).find(|number| ExitCode::from(*number) == code).unwrap_or(3);
    let _ = fs::write(file, [number]);
    while state.records() == [Record::Kept] && pause(LOOK).is_ok() {}
    drop(kept);
    state.close();
    Ok(())
}
