//! Hands a program arguments that other users of the machine cannot read.
//!
//! Everyone can read a command line, but only its owner can read an environment. So such an argument goes into a variable, and
//! the command line has that variable's name in its place. The program is traced until it has been loaded. Before its first
//! instruction, its pointer to the name is turned to the variable's value, which the kernel's view of the command line ignores.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::{Command, trace};
use crate::clock::Wait;

const LIMIT: Duration = Wait::ArgumentConcealing.unscaled();

/// Conceals the arguments of a program that a shell script turns into, where another program starts that script.
///
/// The script exports the variables, writes its process id as a line to [`requests`](Self::requests), and stops itself.
/// It is then continued, and is traced until its `exec`.
pub struct Concealer {
    path: PathBuf,
    pipe: File,
}

impl Concealer {
    /// Starts to serve scripts. The named pipe is made in `dir`, which must be private.
    pub fn start(dir: &Path) -> Result<Self> {
        let path = tempfile::tempdir_in(dir)?.keep().join("requests");
        Command::new("mkfifo").arg(&path).read(LIMIT)?;
        let pipe = File::options().read(true).write(true).open(&path).context("cannot open a named pipe")?;
        let lines = BufReader::new(pipe.try_clone()?).lines();
        std::thread::spawn(move || {
            for pid in lines.map_while(|line| line.ok()?.parse().ok()) {
                // A script that could not be served has been ended, and its caller tells of that.
                let _ = trace::release_script(pid);
            }
        });
        Ok(Self { path, pipe })
    }

    /// Returns the path of the named pipe to which a script writes its process id.
    pub fn requests(&self) -> &Path {
        &self.path
    }
}

impl Drop for Concealer {
    fn drop(&mut self) {
        // A line without a number ends the thread.
        let _ = self.pipe.write_all(b"\n");
        let _ = fs::remove_file(&self.path);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::process::CONCEALED;

    /// A script that prints its first argument, and then its command line as others see it.
    const SHOW: &str = r#"echo "$0"; tr '\0' ' ' </proc/$$/cmdline; :"#;

    fn assert_concealed(said: &str) {
        let (argument, command_line) = said.split_once('\n').unwrap();
        assert_eq!(argument, "--set=pin=48213977");
        assert!(command_line.contains(CONCEALED) && !command_line.contains("48213977"), "{command_line}");
    }

    #[test]
    fn a_child_gets_an_argument_that_its_command_line_lacks() {
        let command = Command::new("/bin/sh").concealing("--set=").args(["-c", SHOW, "--set=pin=48213977"]);
        assert!(!command.to_string().contains("48213977"));
        assert_concealed(&command.read(LIMIT).unwrap());
    }

    #[test]
    fn the_program_that_a_grandchild_turns_into_gets_a_concealed_argument_too() {
        let dir = tempfile::tempdir().unwrap();
        let concealer = Concealer::start(dir.path()).unwrap();
        let script = format!(
            r#"export {CONCEALED}1="$WORD"; echo $$ >"$PIPE"; kill -STOP $$; exec /bin/sh -c "$SHOW" {CONCEALED}1"#
        );
        let parent = Command::new("/bin/sh").args(["-c", r#"/bin/sh -c "$0"; :"#, &script]);
        let parent = parent.env("WORD", "--set=pin=48213977").env("PIPE", concealer.requests()).env("SHOW", SHOW);
        assert_concealed(&parent.read(LIMIT).unwrap());
    }
}
