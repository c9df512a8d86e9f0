//! Decides which binary serves a request, and installs it if need be.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use driftsim_core::InputError;
use indicatif::MultiProgress;

use super::{
    Installed, Program,
    cache::{CacheEntry, hide_from_git},
    catalog::Distribution,
    conda::PackageSet,
    download::{Downloader, server},
    image,
    integrity::Depth,
    own::{UNKNOWN, UserBinary},
    pins::{self, fits},
    settings::{CONDA_MIRROR, IMAGE_MIRROR, ProgramSettings},
};

const CONTROL_PLANE: [Program; 4] =
    [Program::Etcd, Program::KubeApiserver, Program::KubeControllerManager, Program::KubeScheduler];

/// Finds the programs that trials run, and installs those that are missing.
pub struct Programs {
    pub(super) settings: ProgramSettings,
    offline: bool,
    progress: MultiProgress,
    /// The lines that have been shown to the user.
    said: Mutex<BTreeSet<String>>,
}

/// A version of a program that we can install.
pub(super) enum Pinned {
    Packages(PackageSet<'static>),
    Image { repository: &'static str, version: &'static str },
}

impl Pinned {
    pub(super) fn version(&self) -> &'static str {
        match self {
            Self::Packages(bundle) => &bundle.main.version,
            Self::Image { version, .. } => version,
        }
    }

    pub(super) fn entry(&self, cache: &Path, program: Program) -> CacheEntry {
        match self {
            Self::Packages(bundle) => bundle.entry(cache, program),
            Self::Image { version, .. } => {
                CacheEntry::new(cache, &format!("{}-{version}", program.name()), program.name())
            }
        }
    }
}

impl Programs {
    /// Reads the cache folder, the mirrors and the overrides from the environment. Download bars are added to `progress`.
    pub fn from_env(offline: bool, progress: MultiProgress) -> Result<Self, InputError> {
        let settings = ProgramSettings::read(|name| std::env::var_os(name))?;
        hide_from_git(&settings.cache);
        Ok(Self::new(settings, offline, progress))
    }

    pub(super) fn new(settings: ProgramSettings, offline: bool, progress: MultiProgress) -> Self {
        Self { settings, offline, progress, said: Mutex::default() }
    }

    /// Lets Argo CD run where it cannot be isolated, if `allowed`. The environment can allow that too.
    pub fn allow_exposed_servers(mut self, allowed: bool) -> Self {
        self.settings.exposed_servers |= allowed;
        self
    }

    pub fn allows_exposed_servers(&self) -> bool {
        self.settings.exposed_servers
    }

    pub fn offline(&self) -> bool {
        self.offline
    }

    pub fn cache(&self) -> &Path {
        &self.settings.cache
    }

    /// Refuses a version prefix that neither a pin nor the user's override can serve.
    /// Downloads nothing, and starts only the override, to ask for its version.
    pub fn check_version(&self, program: Program, version: &str) -> Result<(), InputError> {
        let own = self.own(program).is_some_and(|own| fits(&own.version, Some(version)));
        if own { Ok(()) } else { self.pinned(program, Some(version)).map(drop) }
    }

    /// The user's binary if it fits the prefix, else the newest pin that does, installed if need be.
    pub fn get(&self, program: Program, version: Option<&str>) -> Result<Installed> {
        let own = self.own(program);
        if let Some(own) = own.clone().filter(|own| fits(&own.version, version)) {
            return Ok(own);
        }
        let companion = version.is_none().then(|| self.companion_version(program)).flatten();
        // A missing program makes a trial inconclusive. It is no mistake in the input.
        let pinned = self.pinned(program, version.or(companion.as_deref())).map_err(|error| anyhow!("{error}"))?;
        if let Some(own) = own {
            let name = program.name();
            let path = own.path.display();
            let pinned = pinned.version();
            self.say(format!("using the pinned {name} {pinned}, because the version of {path} is {}", own.version));
        }
        let entry = pinned.entry(self.cache(), program);
        let path = match entry.binary(Depth::Quick) {
            Ok(Some(path)) => path,
            Ok(None) => self.install(program, &pinned, &entry)?,
            Err(damage) if self.offline => {
                bail!("{damage:#}\n  help: run once without --offline to replace it, or set {}", program.setting())
            }
            Err(damage) => {
                self.say(format!("{damage:#}; installing it again"));
                self.install(program, &pinned, &entry)?
            }
        };
        Ok(Installed { path, version: pinned.version().into() })
    }

    /// The user's binary, or the newest pin if it is in the cache. Never downloads.
    pub fn find(&self, program: Program) -> Result<Option<Installed>> {
        let own = self.own(program);
        if own.is_some() {
            return Ok(own);
        }
        let Ok(pinned) = self.pinned(program, None) else { return Ok(None) };
        let entry = pinned.entry(self.cache(), program);
        let path = (entry.binary(Depth::Quick))
            .map_err(|damage| anyhow!("{damage:#}\n  help: remove the folder {}", entry.dir().display()))?;
        Ok(path.map(|path| Installed { path, version: pinned.version().into() }))
    }

    /// The user's own binary of a program. PATH counts only for programs that no package holds, so that a result does
    /// not depend on what is installed.
    pub(super) fn own(&self, program: Program) -> Option<Installed> {
        match (self.settings.overrides.get(&program), program.origin()) {
            (Some(own), _) => Some(own.installed()),
            (None, Distribution::Conda { .. }) => None,
            (None, _) => UserBinary::on_path(program, &self.settings.search_path).map(|own| own.installed()),
        }
    }

    /// The minor version of the user's API server, which a controller manager or scheduler follows because it must not
    /// be newer.
    pub(super) fn companion_version(&self, program: Program) -> Option<String> {
        let server = matches!(program, Program::KubeControllerManager | Program::KubeScheduler)
            .then(|| self.own(Program::KubeApiserver))??;
        server.version.rsplit_once('.').map(|(minor, _)| minor.into())
    }

    /// The versions of a program that can be installed on this platform, oldest first.
    pub(super) fn pins(&self, program: Program) -> Vec<Pinned> {
        let platform = &self.settings.platform;
        match program.origin() {
            Distribution::Conda { package, libraries } => {
                let libraries: Option<Vec<_>> = libraries.iter().map(|name| pins::of(name, platform).pop()).collect();
                let bundle = |main| Some(Pinned::Packages(PackageSet { main, libraries: libraries.clone()? }));
                pins::of(package, platform).into_iter().filter_map(bundle).collect()
            }
            Distribution::Image { repository, version } if platform.starts_with("linux-") => {
                vec![Pinned::Image { repository, version }]
            }
            Distribution::Image { .. } | Distribution::User => Vec::new(),
        }
    }

    /// The newest pin that fits a version prefix.
    pub(super) fn pinned(&self, program: Program, version: Option<&str>) -> Result<Pinned, InputError> {
        let pins = self.pins(program);
        let known: Vec<&str> = pins.iter().map(Pinned::version).collect();
        pins.into_iter()
            .rfind(|pin| fits(pin.version(), version))
            .ok_or_else(|| self.not_pinned(program, version, &known))
    }

    /// The error for a version that no pin serves, with what the user can do about it.
    fn not_pinned(&self, program: Program, version: Option<&str>, known: &[&str]) -> InputError {
        let name = program.name();
        let setting = program.setting();
        let wanted = version.map_or_else(|| name.into(), |version| format!("{name} {version}"));
        let own = self.own(program).map(|own| match &*own.version {
            UNKNOWN => format!(", and {} does not tell its version", own.path.display()),
            version => format!(", and {} is {version}", own.path.display()),
        });
        let own = own.unwrap_or_default();
        let remedy = format!("set {setting} to your own binary");
        match (program.origin(), known) {
            (Distribution::User, _) => InputError::new(format!("{wanted} is not on this machine{own}"))
                .help(format!("put it on PATH, or {remedy}")),
            (_, []) if CONTROL_PLANE.contains(&program) => {
                InputError::new(format!("driftsim has no package of {wanted} for {}{own}", self.settings.platform))
                    .help(format!("use `--cluster kind`, which needs Docker and no such package, or {remedy}"))
            }
            (_, []) => {
                InputError::new(format!("driftsim has no package of {wanted} for {}{own}", self.settings.platform))
                    .help(remedy)
            }
            _ => InputError::new(format!("driftsim has no package of {wanted}{own}"))
                .help(format!("use one of {}, or {remedy}", known.join(", "))),
        }
    }

    /// Downloads a pinned version into the cache, and returns the path of its binary.
    fn install(&self, program: Program, pinned: &Pinned, entry: &CacheEntry) -> Result<PathBuf> {
        let label = format!("{} {}", program.name(), pinned.version());
        let setting = program.setting();
        ensure!(
            !self.offline,
            "{label} is not in {}, and --offline forbids downloading it\n  \
             help: run once without --offline, copy that folder from a machine that has it, or set {setting}",
            self.cache().display()
        );
        let ProgramSettings { channel, registry, .. } = &self.settings;
        let on_wait = || self.say(format!("waiting for another download of {label}"));
        let installed = entry.install(on_wait, |into, scratch| {
            let downloader = Downloader::new(&self.progress)?;
            match pinned {
                Pinned::Packages(bundle) => bundle.unpack(&downloader, channel, into, scratch),
                Pinned::Image { repository, version } => {
                    image::unpack(&downloader, (registry, repository), program, version, into, scratch)
                        .with_context(|| format!("cannot pull {repository}:v{version} from {}", server(registry)))
                }
            }
        });
        let mirror = if matches!(pinned, Pinned::Packages(_)) { CONDA_MIRROR } else { IMAGE_MIRROR };
        installed.map_err(|error| {
            anyhow!("cannot install {label}: {error:#}\n  help: {mirror} names another server, and {setting} your own binary")
        })
    }

    /// Shows a line once per run, however many trials ask.
    fn say(&self, line: String) {
        if self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(line.clone()) {
            self.progress.suspend(|| crate::stderr::say(line));
        }
    }
}
