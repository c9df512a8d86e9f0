//! A program that stays up to answer one question after another.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{Child, check_interrupted};

/// How long a read waits before it looks whether an answer can still come.
const PATIENCE: Duration = Duration::from_millis(100);

/// A running program whose standard output is read from this value. Dropping it kills the program.
pub(crate) struct Dialogue {
    child: Child,
    /// The other end of the program's standard input and output.
    socket: UnixStream,
    /// How long the program may stay silent while an answer is awaited.
    limit: Duration,
}

impl Dialogue {
    pub(super) fn new(child: Child, socket: UnixStream, limit: Duration) -> Result<Self> {
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(limit))?;
        Ok(Self { child, socket, limit })
    }

    /// Writes a line to the program's standard input.
    pub fn say(&mut self, line: &str) -> Result<()> {
        ensure!(!line.contains('\n'), "`{}` takes one line at a time", self.child.command);
        Ok(self.socket.write_all(format!("{line}\n").as_bytes())?)
    }

    /// Fails if an answer that has been awaited since `start` is no longer to be expected.
    fn ensure_hope(&self, start: Instant) -> Result<()> {
        check_interrupted()?;
        self.child.ensure_running()?;
        ensure!(start.elapsed() < self.limit, "`{}` gave no answer in {} s", self.child.command, self.limit.as_secs());
        Ok(())
    }
}

impl Read for Dialogue {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = Instant::now();
        loop {
            match self.socket.read(buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    self.ensure_hope(start).map_err(io::Error::other)?
                }
                outcome => return outcome,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Command;

    #[test]
    fn a_program_that_ends_or_stays_silent_is_reported() {
        for (script, seconds, message) in
            [("echo no such object >&2", 60, "no such object"), ("read _", 1, "no answer")]
        {
            let mut dialogue = Command::new("sh").args(["-c", script]).converse(Duration::from_secs(seconds)).unwrap();
            let error = dialogue.read(&mut [0]).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
