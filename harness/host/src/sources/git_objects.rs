//! Reads the objects of a git repository on this machine, all through one process.

use std::{
    ffi::{CStr, OsStr},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::ffi::OsStrExt,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};

use crate::{
    clock::Wait,
    process::{Command, Dialogue},
};

/// The commits, folders and files that a repository stores.
pub(super) struct GitObjects {
    command: Command,
    /// The running `git cat-file`, from the first question on.
    reader: Mutex<Option<BufReader<Dialogue>>>,
}

/// A file, a folder, a link or a submodule in a commit.
#[derive(Clone)]
pub(super) struct GitNode {
    pub kind: GitNodeKind,
    /// The id of its content.
    pub id: String,
}

/// What a name in a commit stands for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GitNodeKind {
    File,
    Folder,
    /// A symbolic link, whose content is its target.
    Link,
    Submodule,
}

impl GitObjects {
    /// `git` is a command for the repository, without a subcommand.
    pub fn new(git: Command) -> Self {
        // A partial clone fetches the objects that it lacks, and must not ask for a login then.
        let command = git.env("GIT_TERMINAL_PROMPT", "0").args(["--no-replace-objects", "cat-file", "--batch"]);
        Self { command, reader: Mutex::default() }
    }

    /// The top folder of the commit that git's `revision` syntax names.
    pub fn top_folder(&self, revision: &str) -> Result<GitNode> {
        let commit = self.read(&format!("{revision}^{{commit}}"))?;
        let commit = String::from_utf8_lossy(&commit);
        let id = commit.lines().next().and_then(|line| line.strip_prefix("tree ")).context("a commit has no tree")?;
        Ok(GitNode { kind: GitNodeKind::Folder, id: id.into() })
    }

    /// The entries of a folder whose names are `wanted`.
    pub fn list(&self, folder: &GitNode, wanted: impl Fn(&OsStr) -> bool) -> Result<Vec<(Box<OsStr>, GitNode)>> {
        let tree = self.read(&folder.id)?;
        let damaged = || format!("the git tree {} is damaged", folder.id);
        let mut entries = Vec::new();
        let mut rest = &tree[..];
        // Each entry is a mode, a space, a name, a zero byte and an id in binary.
        while !rest.is_empty() {
            let head = CStr::from_bytes_until_nul(rest).ok().with_context(damaged)?.to_bytes();
            let space = head.iter().position(|byte| *byte == b' ').with_context(damaged)?;
            let name = OsStr::from_bytes(&head[space + 1..]);
            let (id, after) = rest[head.len() + 1..].split_at_checked(folder.id.len() / 2).with_context(damaged)?;
            if wanted(name) {
                entries.push((name.into(), GitNode { kind: kind_of(&head[..space]), id: hex::encode(id) }));
            }
            rest = after;
        }
        Ok(entries)
    }

    /// The content of the object that git knows by `name`.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        self.copy(name, &mut content).map(|()| content)
    }

    /// Writes out the content of the object that git knows by `name`, without holding it in memory.
    pub fn copy(&self, name: &str, to: &mut impl Write) -> Result<()> {
        let mut idle = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        // After a failure the process may be in the middle of an answer, so it is put back only after a whole one.
        let mut reader = match idle.take() {
            Some(reader) => reader,
            None => BufReader::new(self.command.converse(Wait::LocalGit.unscaled())?),
        };
        reader.get_mut().say(name)?;
        let mut header = String::new();
        reader.read_line(&mut header)?;
        // The header is `ID TYPE SIZE`, or else `NAME missing`.
        let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
        if let Some(size) = size {
            io::copy(&mut reader.by_ref().take(size), to)?;
            // A newline follows the content.
            reader.read_exact(&mut [0])?;
        }
        *idle = Some(reader);
        ensure!(size.is_some(), "the git repository lacks the object {name}");
        Ok(())
    }
}

/// The kind of an entry that has this mode, which is in octal.
fn kind_of(mode: &[u8]) -> GitNodeKind {
    match mode {
        b"40000" | b"040000" => GitNodeKind::Folder,
        b"120000" => GitNodeKind::Link,
        b"160000" => GitNodeKind::Submodule,
        _ => GitNodeKind::File,
    }
}
