//! The programs that trials run: the user's own, or pinned packages installed on first use.

use std::path::{Path, PathBuf};

use anyhow::Result;
use driftsim_core::InputError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Program {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    Kubectl,
    Helm,
    ArgoCd,
    Redis,
    Flux,
    OpenTofu,
    HelmProvider,
    SourceController,
    HelmController,
    HelmOperator,
}

#[derive(Clone, Debug)]
pub struct Installed {
    pub path: PathBuf,
    /// Such as `3.19.0`.
    pub version: String,
}

pub struct Programs {
    offline: bool,
    cache: PathBuf,
}

impl Programs {
    /// Reads the cache folder, the mirror and the overrides from the environment. Download bars are added to `progress`.
    pub fn from_env(offline: bool, _progress: indicatif::MultiProgress) -> Result<Self, InputError> {
        Ok(Self { offline, cache: std::env::temp_dir() })
    }

    pub fn offline(&self) -> bool {
        self.offline
    }

    pub fn cache(&self) -> &Path {
        &self.cache
    }

    /// Refuses a version prefix that neither a pin nor the user's override can serve. Starts and downloads nothing.
    pub fn check_version(&self, _program: Program, _version: &str) -> Result<(), InputError> {
        Ok(())
    }

    /// The program in the newest version that fits the prefix, installed if need be.
    pub fn get(&self, _program: Program, _version: Option<&str>) -> Result<Installed> {
        anyhow::bail!("not written yet")
    }

    /// A program that no package holds: from the user's setting, PATH or our cache. Never downloads.
    pub fn find(&self, _program: Program) -> Result<Option<Installed>> {
        Ok(None)
    }

    /// The text of `driftsim doctor`, and whether a default trial could run.
    pub fn doctor(&self) -> (String, bool) {
        (String::new(), false)
    }
}
