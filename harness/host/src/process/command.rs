//! Describes a program to run, and starts it.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fmt,
    fs::File,
    io::{Read, Seek},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use anyhow::{Context, Result};

use super::{CONCEALED, Child, Dialogue, Isolation, Network, Output, group::Group, isolation::Confinement, trace};
use crate::clock::Wait;

/// The variables of the user's environment that every child gets.
const PASSED_ON: [&str; 3] = ["PATH", "LANG", "TZ"];

/// A program to run in a process group of its own. It starts with an almost
/// empty environment, so no ambient kubeconfig, Helm folder or proxy reaches it.
#[derive(Clone, Debug)]
pub struct Command {
    program: PathBuf,
    args: Vec<OsString>,
    env: BTreeMap<OsString, OsString>,
    dir: Option<PathBuf>,
    stdin: Vec<u8>,
    confinement: Confinement,
    /// The start of each argument that other users must not read.
    private_start: Option<&'static str>,
}

impl Command {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        let env = PASSED_ON.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))).collect();
        Self {
            program: program.into(),
            args: Vec::new(),
            env,
            dir: None,
            stdin: Vec::new(),
            confinement: Confinement::default(),
            private_start: None,
        }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for arg in args {
            let arg = arg.as_ref();
            let is_private =
                self.private_start.is_some_and(|start| arg.as_encoded_bytes().starts_with(start.as_bytes()));
            if is_private && can_conceal() {
                let name = OsString::from(format!("{CONCEALED}{}", self.args.len()));
                self.env.insert(name.clone(), arg.into());
                self.args.push(name);
            } else {
                self.args.push(arg.into());
            }
        }
        self
    }

    /// Keeps each further argument that begins with `start` off the command line that other users can read, where the machine
    /// [allows that](can_conceal).
    pub fn concealing(mut self, start: &'static str) -> Self {
        self.private_start = Some(start);
        self
    }

    /// Adds `--name=value` as one argument, so that a value cannot be taken for another flag.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut arg = OsString::from(format!("--{name}="));
        arg.push(value);
        self.arg(arg)
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.dir = Some(dir.into());
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// Limits the network of a program that reads a chart or a manifest. The limit holds for all that the program
    /// starts.
    pub fn network(mut self, network: &Network) -> Self {
        self.confinement.network = Some(network.clone());
        self.envs(&network.variables)
    }

    /// Closes a server to other users and to the network, if an isolation is given.
    pub fn isolated(mut self, isolation: Option<Isolation>) -> Self {
        self.confinement.isolation = isolation;
        self
    }

    /// Runs to the end. A failing exit status is a value; passing `limit` is an error.
    pub fn output(&self, limit: Duration) -> Result<Output> {
        self.start()?.wait(limit)
    }

    /// Runs to the end and returns standard output. A failing exit status is an error.
    pub fn read(&self, limit: Duration) -> Result<String> {
        let output = self.output(limit)?;
        anyhow::ensure!(output.success(), "`{self}` failed:\n{}", output.stderr.trim_end());
        Ok(output.stdout)
    }

    /// Runs like [`read`](Self::read), for output that is no text.
    pub fn read_bytes(&self, limit: Duration) -> Result<Vec<u8>> {
        let mut file = tempfile::tempfile()?;
        let mut bytes = Vec::new();
        let output = self.spawn(None, file.try_clone()?, tempfile::tempfile()?)?.wait(limit)?;
        anyhow::ensure!(output.success(), "`{self}` failed:\n{}", output.stderr.trim_end());
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        Ok(bytes)
    }

    pub fn envs(self, variables: &[(&str, String)]) -> Self {
        variables.iter().fold(self, |command, (name, value)| command.env(name, value))
    }

    /// Starts the program with its output kept for [`Child::wait`].
    pub fn start(&self) -> Result<Child> {
        let open = || tempfile::tempfile().with_context(|| format!("cannot write in {}", env::temp_dir().display()));
        self.spawn(None, open()?, open()?)
    }

    /// Starts a program that answers each line of its input. It may take `limit` for an answer.
    pub(crate) fn converse(&self, limit: Duration) -> Result<Dialogue> {
        let (ours, theirs) = UnixStream::pair()?;
        let theirs = File::from(OwnedFd::from(theirs));
        Dialogue::new(self.spawn(Some(theirs.try_clone()?), theirs, tempfile::tempfile()?)?, ours, limit)
    }

    /// Starts a server, with both output streams appended to `log`.
    pub fn serve(&self, log: &Path) -> Result<Child> {
        let open = || {
            let file = File::options().create(true).read(true).append(true).open(log);
            file.with_context(|| format!("cannot write {}", log.display()))
        };
        self.spawn(None, open()?, open()?)
    }

    /// Starts the program. Its output goes to files and not to pipes: a grandchild that holds a pipe open would make
    /// the end of a command wait for it. `stdin` takes the place of the command's own input.
    fn spawn(&self, stdin: Option<File>, stdout: File, stderr: File) -> Result<Child> {
        let group = Group::new()?;
        let id = group.id();
        let conceals = self.env.keys().any(|name| name.as_encoded_bytes().starts_with(CONCEALED.as_bytes()));
        // The program is passed as a string, so that duct looks a bare name up on PATH.
        let mut expression = duct::cmd(self.program.as_os_str(), &self.args)
            .full_env(&self.env)
            .stdout_file(stdout.try_clone()?)
            .stderr_file(stderr.try_clone()?)
            .unchecked()
            .before_spawn(move |command| {
                command.process_group(id);
                if conceals {
                    trace::stop_at_start(command);
                }
                Ok(())
            });
        expression = match stdin {
            Some(file) => expression.stdin_file(file),
            None => expression.stdin_bytes(self.stdin.clone()),
        };
        if let Some(dir) = &self.dir {
            expression = expression.dir(dir);
        }
        let start = || {
            let started = expression.start().and_then(|handle| {
                if conceals {
                    handle.pids().into_iter().try_for_each(trace::release_child)?;
                }
                Ok(handle)
            });
            started.with_context(|| format!("cannot start {}", self.program.display()))
        };
        let handle = self.confinement.apply(start)?;
        Ok(Child { handle, command: self.to_string(), stdout, stderr, _group: group })
    }
}

/// A command is shown as its command line, quoted so that it can be pasted into a shell.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote = |word: &OsStr| {
            let word = word.to_string_lossy();
            let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=:,@+".contains(c));
            if plain { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
        };
        f.write_str(&quote(self.program.as_os_str()))?;
        self.args.iter().try_for_each(|arg| write!(f, " {}", quote(arg)))
    }
}

/// Whether this machine lets a process trace its children.
pub fn can_conceal() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let name = format!("{CONCEALED}0");
        let probe = Command::new("/bin/sh").args(["-c", "echo $0", &name]).env(&name, "revealed");
        probe.read(Wait::ArgumentConcealing.unscaled()).is_ok_and(|said| said.trim() == "revealed")
    });
    *WORKS
}
