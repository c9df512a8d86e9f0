//! Binaries that the user supplies.

use std::{
    env,
    ffi::OsStr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use driftsim_core::InputError;

use super::{Installed, Program};
use crate::process::Command;

/// The version of a binary that cannot tell its own.
pub(super) const UNKNOWN: &str = "unknown";

/// A binary that the user has named, or that is on PATH.
pub(super) struct UserBinary {
    program: Program,
    path: PathBuf,
    version: OnceLock<String>,
}

impl UserBinary {
    /// The binary that a program's variable names. `value` is a path, or a bare name to look up on PATH.
    pub(super) fn from_setting(program: Program, value: &OsStr, search_path: &OsStr) -> Result<Self, InputError> {
        let path = Path::new(value);
        let bare = !value.as_encoded_bytes().contains(&b'/');
        let found = bare.then(|| search(path, search_path)).flatten().or_else(|| executable(path));
        found.map(|path| Self::new(program, path)).ok_or_else(|| {
            let fault = if path.exists() { "is not an executable file" } else { "does not exist" };
            InputError::new(format!("{} names {}, which {fault}", program.setting(), path.display()))
                .help(format!("set it to the path of a {} binary, or unset it", program.name()))
        })
    }

    pub(super) fn on_path(program: Program, search_path: &OsStr) -> Option<Self> {
        search(Path::new(program.name()), search_path).map(|path| Self::new(program, path))
    }

    fn new(program: Program, path: PathBuf) -> Self {
        Self { program, path, version: OnceLock::new() }
    }

    /// Asks the binary for its version, the first time.
    pub(super) fn installed(&self) -> Installed {
        let version = self.version.get_or_init(|| self.ask_version().unwrap_or_else(|| UNKNOWN.into()));
        Installed { path: self.path.clone(), version: version.clone() }
    }

    fn ask_version(&self) -> Option<String> {
        let Some(args) = self.program.version_args() else {
            // Terraform's providers carry it in their name: terraform-provider-helm_v3.1.2_x5.
            return version_in(&self.path.file_name()?.to_string_lossy());
        };
        version_in(&run(&self.path, args).ok()?)
    }
}

/// Runs a program that only prints something, away from the user's own settings.
pub(super) fn run(path: &Path, args: &[&str]) -> anyhow::Result<String> {
    let home = tempfile::tempdir()?;
    Command::new(path).args(args).env("HOME", home.path()).env("CHECKPOINT_DISABLE", "1").read(Duration::from_secs(30))
}

/// The path of a file, if it is executable. It is made absolute, because children run in other folders. Links stay,
/// because a multi-call binary acts on its name.
fn executable(path: &Path) -> Option<PathBuf> {
    let metadata = path.metadata().ok()?;
    (metadata.is_file() && metadata.permissions().mode() & 0o111 != 0).then(|| std::path::absolute(path).ok())?
}

/// Looks a binary up in the folders of `search_path`.
pub(super) fn search(name: &Path, search_path: &OsStr) -> Option<PathBuf> {
    env::split_paths(search_path).find_map(|dir| executable(&dir.join(name)))
}

/// The first X.Y.Z of the first clause. Later clauses give the versions of Go and of libraries.
fn version_in(text: &str) -> Option<String> {
    let clause = text.trim_start().split([',', '\n']).next()?;
    let mut numbers = clause.split(|c: char| !c.is_ascii_digit() && c != '.');
    numbers.find(|word| semver::Version::parse(word).is_ok()).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_programs_own() {
        for (text, version) in [
            ("etcd Version: 3.5.16\nGo Version: go1.24.4", Some("3.5.16")),
            ("v3.19.0+g3d8990f\n", Some("3.19.0")),
            ("Kubernetes v1.31.4-eks-2d5f260", Some("1.31.4")),
            ("Redis server v=7.2.11 sha=00000000:0 malloc=jemalloc-5.3.0", Some("7.2.11")),
            ("terraform-provider-helm_v3.1.2_x5", Some("3.1.2")),
            (r#"helm-operator version: "unknown", kubernetes version: "v1.33.1""#, None),
            ("", None),
        ] {
            assert_eq!(version_in(text).as_deref(), version, "{text}");
        }
    }
}
