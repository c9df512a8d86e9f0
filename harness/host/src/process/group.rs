//! Ties the life of child processes to that of the harness.

use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};

/// A process group that dies with this value, or with the harness however that ends.
///
/// The group's leader is a shell that reads a pipe which only the harness holds
/// open, and kills the group when the pipe closes. Linux's parent-death signal
/// would follow the spawning thread and miss grandchildren, and a library user
/// has no driftsim binary to run as a supervisor.
pub(super) struct Group(Child);

impl Group {
    pub(super) fn new() -> Result<Self> {
        Command::new("/bin/sh")
            .args(["-c", "trap '' HUP INT TERM; read -r _; kill -KILL 0"])
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
            .context("cannot start /bin/sh to supervise a child process")
    }

    pub(super) fn id(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // `wait` closes the pipe first. The leader is reaped only here, so the group's id is never someone else's.
        let _ = self.0.wait();
    }
}
