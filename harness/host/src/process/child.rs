//! A running program, and the ways to wait for it.

use std::{
    convert::Infallible,
    fs::File,
    os::unix::fs::FileExt,
    process::ExitStatus,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};

use super::{check_interrupted, group::Group, pause};

/// How much of the end of a program's errors is read for a message.
const TAIL_BYTES: u64 = 1 << 20;
/// The longest line that a message quotes.
const LINE_BYTES: usize = 4096;
const TAIL_LINES: usize = 12;
/// The free bytes on a disk below which a write may have failed already.
const LEAST_ROOM: u64 = 4 << 20;

/// A running program. Dropping it kills the program and everything that it started.
pub struct Child {
    pub(super) handle: duct::Handle,
    pub(super) command: String,
    pub(super) stdout: File,
    pub(super) stderr: File,
    pub(super) _group: Group,
}

/// What a finished program left.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn success(&self) -> bool {
        self.status.success()
    }
}

impl Child {
    /// Waits for the program's own exit. Death by a signal is an error: it says nothing about the program's input.
    pub fn wait(self, limit: Duration) -> Result<Output> {
        Ok(self.wait_unless(limit, || Ok(None::<Infallible>))?.unwrap_or_else(|never| match never {}))
    }

    /// Waits like [`wait`](Self::wait), but ends with the first answer or error of `reason`, and leaves the program
    /// running then.
    pub fn wait_unless<T>(
        &self,
        limit: Duration,
        mut reason: impl FnMut() -> Result<Option<T>>,
    ) -> Result<Result<Output, T>> {
        let deadline = Instant::now() + limit;
        loop {
            if let Some(output) = self.handle.wait_timeout(Duration::from_millis(100))? {
                let status = output.status;
                self.ensure_room()?;
                if status.code().is_none() {
                    bail!("`{}` was killed ({status}){}", self.command, self.tail());
                }
                return Ok(Ok(Output { status, stdout: read(&self.stdout, 0)?, stderr: read(&self.stderr, 0)? }));
            }
            check_interrupted()?;
            if let Some(reason) = reason()? {
                return Ok(Err(reason));
            }
            if Instant::now() > deadline {
                bail!("`{}` was still running after {} s{}", self.command, limit.as_secs(), self.tail());
            }
        }
    }

    /// Asks a server to finish its work and exit, and kills it if it has not after `limit`.
    pub fn terminate(self, limit: Duration) {
        if !self.has_exited() {
            for pid in self.handle.pids().into_iter().filter_map(|id| rustix::process::Pid::from_raw(id.cast_signed()))
            {
                let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
            }
            let _ = self.handle.wait_timeout(limit);
        }
    }

    pub fn has_exited(&self) -> bool {
        !matches!(self.handle.try_wait(), Ok(None))
    }

    /// Fails with the command and the end of its log if a server has exited.
    pub fn ensure_running(&self) -> Result<()> {
        self.ensure_room()?;
        match self.handle.try_wait()? {
            None => Ok(()),
            Some(output) => bail!("`{}` stopped ({}){}", self.command, output.status, self.tail()),
        }
    }

    /// Polls `ready` until it holds. An early exit is reported as such, not as a timeout.
    pub fn wait_until(&self, what: &str, limit: Duration, mut ready: impl FnMut() -> bool) -> Result<()> {
        let deadline = Instant::now() + limit;
        while !ready() {
            self.ensure_running()?;
            if Instant::now() > deadline {
                bail!("waited {} s for {what}; `{}` is running{}", limit.as_secs(), self.command, self.tail());
            }
            pause(Duration::from_millis(25))?;
        }
        Ok(())
    }

    /// Fails if the disk is full. Helm then cuts its output short and the API server drops audit lines, and neither
    /// fails.
    fn ensure_room(&self) -> Result<()> {
        let disk = rustix::fs::fstatvfs(&self.stdout);
        // A file system without a size reports none.
        if disk.is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < LEAST_ROOM) {
            let dir = std::env::temp_dir();
            bail!("the disk that holds {} is full; free some space, or set TMPDIR to another folder", dir.display());
        }
        Ok(())
    }

    /// Returns the end of the program's errors, as the end of a sentence about the program.
    fn tail(&self) -> String {
        let size = self.stderr.metadata().map_or(0, |metadata| metadata.len());
        let text = read(&self.stderr, size.saturating_sub(TAIL_BYTES)).unwrap_or_default();
        let mut lines: Vec<&str> = text.lines().collect();
        // A Go program that crashes says why before pages of stack traces.
        let crash = lines.iter().rposition(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "));
        lines.truncate(crash.map_or(lines.len(), |index| index + 1));
        // Lines stay whole or go, so that no secret is cut in two and missed.
        lines.retain(|line| line.len() <= LINE_BYTES);
        match &lines[lines.len().saturating_sub(TAIL_LINES)..] {
            [] => ", and printed no error".into(),
            last => format!("; its output ends:\n{}", last.join("\n")),
        }
    }
}

/// Reads a file from a position on, without moving the cursor that the child shares.
fn read(file: &File, from: u64) -> Result<String> {
    let mut bytes = vec![0; usize::try_from(file.metadata()?.len().saturating_sub(from))?];
    file.read_exact_at(&mut bytes, from)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.handle.kill();
        let _ = self.handle.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Command;

    const LIMIT: Duration = Duration::from_secs(60);

    fn shell(script: &str) -> Command {
        Command::new("sh").args(["-c", script])
    }

    #[test]
    fn a_child_gets_its_input_but_not_the_users_environment() {
        let output = shell("cat; echo \"[$HOME]\" >&2; exit 4").stdin("in").output(LIMIT).unwrap();
        assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(4), "in", "[]\n"));
    }

    #[test]
    fn a_server_that_exits_early_is_reported_with_its_log() {
        let child = shell("echo no such port >&2; exit 1").start().unwrap();
        let error = child.wait_until("the port", LIMIT, || false).unwrap_err().to_string();
        assert!(error.contains("stopped") && error.ends_with("no such port"), "{error}");
    }

    #[test]
    fn a_crash_is_reported_with_its_reason_and_not_its_stack() {
        let child = shell("(echo 'panic: no space'; seq 5000) >&2; exit 2").start().unwrap();
        let error = child.wait_until("the port", LIMIT, || false).unwrap_err().to_string();
        assert!(error.ends_with("ends:\npanic: no space"), "{error}");
    }

    #[test]
    fn death_by_signal_is_not_an_answer() {
        let error = shell("kill -KILL $$").output(LIMIT).unwrap_err().to_string();
        assert!(error.contains("was killed"), "{error}");
    }
}
