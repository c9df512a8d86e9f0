//! Private scratch folders, and free ports.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Once,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

const PREFIX: &str = "driftsim-";
const LOCK: &str = "workspace.lock";

/// The longest TMPDIR that is used. Unix socket paths end at about 104 bytes, so a longer one is passed over.
const LONGEST_PARENT: usize = 48;

/// A scratch folder that only this user can enter, removed on drop.
/// Folders that a killed run left are swept by the next run.
pub struct Workspace {
    dir: TempDir,
    _lock: File,
}

impl Workspace {
    pub fn new() -> Result<Self> {
        static SWEEP: Once = Once::new();
        let parent = Some(std::env::temp_dir()).filter(|dir| dir.as_os_str().len() <= LONGEST_PARENT);
        let parent = parent.unwrap_or_else(|| "/tmp".into());
        SWEEP.call_once(|| sweep(&parent));
        let dir = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .with_context(|| format!("cannot create a folder in {}", parent.display()))?;
        // The file is locked before it gets its name, so that no sweep finds it unlocked.
        let lock = tempfile::NamedTempFile::new_in(&dir)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(dir.path().join(LOCK))?, dir })
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Returns a folder inside the workspace, and creates it if it is new.
    pub fn dir(&self, name: &str) -> Result<PathBuf> {
        let dir = self.path().join(name);
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        Ok(dir)
    }

    /// Writes a file inside, with the folders above it. Whoever reads it meanwhile gets the old content or the new.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(self.path())?;
        self.dir(name.rsplit_once('/').map_or("", |(parent, _)| parent))?;
        let path = self.path().join(name);
        let written = fs::write(&draft, content).and_then(|()| Ok(draft.persist(&path)?));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        remove(self.path());
    }
}

/// Removes a folder, with what its own user has no permission to enter.
fn remove(dir: &Path) {
    // Argo CD's repo server takes its own user's permissions off its checkouts.
    fn reopen(dir: &Path) {
        let _ = fs::set_permissions(dir, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
            reopen(&entry.path());
        }
    }

    if fs::remove_dir_all(dir).is_err() {
        reopen(dir);
        let _ = fs::remove_dir_all(dir);
    }
}

/// Removes this user's workspaces whose process has ended.
fn sweep(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|dir| dir.is_dir() && dir.uid() == rustix::process::geteuid().as_raw());
        if ours && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            remove(&entry.path());
        }
    }
}

/// Returns a loopback port for a server of driftsim's own, which was free a moment ago. Another process can take it
/// first, so retry a failed bind.
pub fn free_port() -> Result<u16> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    super::own_port(port);
    Ok(port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_written_again_stays_whole_for_its_reader() {
        let workspace = Workspace::new().unwrap();
        let reader = File::open(workspace.write("a/b", "old").unwrap()).unwrap();
        let path = workspace.write("a/b", "new").unwrap();
        assert_eq!([std::io::read_to_string(reader).unwrap(), fs::read_to_string(path).unwrap()], ["old", "new"]);
    }

    #[test]
    fn a_sweep_removes_only_abandoned_workspaces() {
        let parent = tempfile::tempdir().unwrap();
        let dead = parent.path().join("driftsim-dead");
        let live = parent.path().join("driftsim-live");
        let foreign = parent.path().join("driftsim-checkout");
        for dir in [&dead, &live, &foreign] {
            fs::create_dir(dir).unwrap();
        }
        File::create(dead.join(LOCK)).unwrap();
        fs::create_dir_all(dead.join("closed/inner")).unwrap();
        fs::set_permissions(dead.join("closed"), fs::Permissions::from_mode(0o000)).unwrap();
        let lock = File::create(live.join(LOCK)).unwrap();
        lock.lock().unwrap();
        sweep(parent.path());
        assert_eq!([dead, live, foreign].map(|dir| dir.exists()), [false, true, true]);
    }
}
