//! Decides which binary serves a request, and installs it if need be.

use std::{
    collections::{BTreeMap, BTreeSet},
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
    download::{Downloader, server},
    image,
    installable::Pinned,
    integrity::Depth,
    own::UserBinary,
    pins::fits,
    released::SiteClient,
    settings::{CONDA_MIRROR, IMAGE_MIRROR, ProgramSettings},
};

/// The whole version that each release site has given for a prefix, by the site's project and that prefix.
type SiteAnswers = BTreeMap<(&'static str, String), Result<String, InputError>>;

/// Finds the programs that trials run, and installs those that are missing.
pub struct Programs {
    pub(super) settings: ProgramSettings,
    offline: bool,
    pub(super) progress: MultiProgress,
    pub(super) site_answers: Mutex<SiteAnswers>,
    /// The lines that have been shown to the user.
    said: Mutex<BTreeSet<String>>,
}

impl Programs {
    /// Reads the cache folder, the mirrors and the overrides from the environment. Download bars are added to `progress`.
    pub fn from_env(offline: bool, progress: MultiProgress) -> Result<Self, InputError> {
        let settings = ProgramSettings::read(|name| std::env::var_os(name))?;
        hide_from_git(&settings.cache);
        Ok(Self::new(settings, offline, progress))
    }

    pub(super) fn new(settings: ProgramSettings, offline: bool, progress: MultiProgress) -> Self {
        Self { settings, offline, progress, site_answers: Mutex::default(), said: Mutex::default() }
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

    /// Whether the user's binary, a pin or a release in the cache fits a version prefix. Asks no server.
    pub fn has_version(&self, program: Program, version: &str) -> bool {
        self.own(program).is_some_and(|own| fits(&own.version, Some(version)))
            || self.pinned(program, Some(version)).is_ok()
    }

    /// Refuses a version prefix that cannot be had. It may ask the makers' release site, but downloads no program.
    pub fn check_version(&self, program: Program, version: &str) -> Result<(), InputError> {
        if self.has_version(program, version) { Ok(()) } else { self.obtainable(program, Some(version)).map(drop) }
    }

    /// The user's binary if it fits the prefix, else the newest pin or release that does, installed if need be.
    pub fn get(&self, program: Program, version: Option<&str>) -> Result<Installed> {
        let own = self.own(program);
        if let Some(own) = own.clone().filter(|own| fits(&own.version, version)) {
            return Ok(own);
        }
        let companion = version.is_none().then(|| self.companion_version(program)).flatten();
        // A missing program makes a trial inconclusive. It is no mistake in the input.
        let pinned = self.obtainable(program, version.or(companion.as_deref())).map_err(|error| anyhow!("{error}"))?;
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

    /// The user's own binary of a program. PATH counts only for programs that driftsim cannot install, so that a result does
    /// not depend on what is installed.
    pub(super) fn own(&self, program: Program) -> Option<Installed> {
        match (self.settings.overrides.get(&program), program.origin()) {
            (Some(own), _) => Some(own.installed()),
            (None, Distribution::Conda { .. }) if !self.pins(program).is_empty() => None,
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
        let ProgramSettings { channel, registry, sites, .. } = &self.settings;
        let on_wait = || self.say(format!("waiting for another download of {label}"));
        let installed = entry.install(on_wait, |into, scratch| {
            let downloader = Downloader::new(&self.progress)?;
            match pinned {
                Pinned::Packages(bundle) => bundle.unpack(&downloader, channel, into, scratch),
                Pinned::Released(release) => {
                    SiteClient { downloader: &downloader, address: &sites[release.site.project] }
                        .unpack(release, into, scratch)
                }
                Pinned::Image { repository, version } => {
                    image::unpack(&downloader, (registry, repository), program, version, into, scratch)
                        .with_context(|| format!("cannot pull {repository}:v{version} from {}", server(registry)))
                }
            }
        });
        let mirror = match pinned {
            Pinned::Packages(_) => CONDA_MIRROR.into(),
            Pinned::Image { .. } => IMAGE_MIRROR.into(),
            Pinned::Released(release) => release.site.setting(),
        };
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
