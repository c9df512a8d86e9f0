//! Decides which binary serves a request, and installs it if need be.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, bail, ensure};
use driftsim_core::InputError;
use indicatif::MultiProgress;
use reqwest::Url;

use super::{
    Program,
    cache::Entry,
    catalog::Origin,
    conda::{self, Bundle},
    download::Downloader,
    own::Own,
    pins::{self, fits},
};

#[derive(Clone, Debug)]
pub struct Installed {
    pub path: PathBuf,
    /// Such as `3.19.0`, or `unknown` for a user's binary that cannot say.
    pub version: String,
}

pub struct Programs {
    offline: bool,
    cache: PathBuf,
    channel: Url,
    platform: String,
    overrides: BTreeMap<Program, Own>,
    progress: MultiProgress,
    said: Mutex<BTreeSet<String>>,
}

impl Programs {
    /// Reads the cache folder, the mirrors and the overrides from the environment. Download bars are added to `progress`.
    pub fn from_env(offline: bool, progress: MultiProgress) -> Result<Self, InputError> {
        Self::new(offline, progress, |name| env::var_os(name))
    }

    pub(super) fn new(
        offline: bool,
        progress: MultiProgress,
        variable: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, InputError> {
        // CI systems pass an unset input as an empty variable.
        let setting = |name: &str| variable(name).filter(|value| !value.is_empty());
        let cache = setting("DRIFTSIM_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("driftsim")));
        let cache = cache
            .and_then(|cache| std::path::absolute(cache).ok())
            .ok_or_else(|| InputError::new("this user has no cache folder").help("set DRIFTSIM_CACHE to a folder"))?;
        let channel = setting("DRIFTSIM_CONDA_MIRROR").map(|value| Url::parse(&value.to_string_lossy()).unwrap());
        let mut overrides = BTreeMap::new();
        for program in Program::ALL {
            if let Some(value) = setting(&program.setting()) {
                overrides.insert(program, Own::from_setting(program, &value)?);
            }
        }
        let channel = channel.unwrap_or_else(conda::default_channel);
        Ok(Self { offline, cache, channel, platform: pins::platform(), overrides, progress, said: Mutex::default() })
    }

    pub fn offline(&self) -> bool {
        self.offline
    }

    pub fn cache(&self) -> &Path {
        &self.cache
    }

    pub fn check_version(&self, program: Program, version: &str) -> Result<(), InputError> {
        let own = self.overrides.get(&program).is_some_and(|own| fits(&own.installed().version, Some(version)));
        if own || self.bundle(program, Some(version)).is_some() {
            return Ok(());
        }
        Err(InputError::new(format!("no {} {version} is pinned", program.name())))
    }

    fn bundle(&self, program: Program, version: Option<&str>) -> Option<Bundle<'static>> {
        let Origin::Conda { package, libraries } = program.origin() else { return None };
        let main = pins::of(package, &self.platform).into_iter().rfind(|pin| fits(&pin.version, version))?;
        let libraries = libraries.iter().map(|name| pins::of(name, &self.platform).pop()).collect::<Option<_>>()?;
        Some(Bundle { main, libraries })
    }

    pub fn get(&self, program: Program, version: Option<&str>) -> Result<Installed> {
        if let Some(found) = self.find(program)?.filter(|found| fits(&found.version, version)) {
            return Ok(found);
        }
        let bundle = self.bundle(program, version).with_context(|| format!("set {}", program.setting()))?;
        let entry = bundle.entry(&self.cache, program);
        let path = match entry.binary() {
            Some(path) => path,
            None => {
                ensure!(!self.offline, "{} is not installed", program.name());
                entry.install(
                    || (),
                    |into, scratch| bundle.unpack(&Downloader::new(&self.progress)?, &self.channel, into, scratch),
                )?
            }
        };
        Ok(Installed { path, version: bundle.main.version.clone() })
    }

    pub fn find(&self, program: Program) -> Result<Option<Installed>> {
        let on_path = || Own::on_path(program).filter(|_| !matches!(program.origin(), Origin::Conda { .. }));
        Ok(self.overrides.get(&program).map(Own::installed).or_else(|| Some(on_path()?.installed())))
    }

    pub fn doctor(&self) -> (String, bool) {
        (String::new(), false)
    }
}
