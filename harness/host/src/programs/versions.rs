//! Which versions of a program can be had: the pins, the releases in the cache, and those on the makers' site.

use std::sync::PoisonError;

use driftsim_core::InputError;

use super::{
    Program, Programs,
    cache::installed_names,
    catalog::Distribution,
    conda::PackageSet,
    download::{Downloader, server},
    installable::Pinned,
    own::UNKNOWN,
    pins::{self, fits},
    released::SiteClient,
    settings::RELEASE_MIRROR,
    sites::ReleasedBinary,
};

const CONTROL_PLANE: [Program; 4] =
    [Program::Etcd, Program::KubeApiserver, Program::KubeControllerManager, Program::KubeScheduler];
/// The platform whose pins name the default versions for all.
const PINNED_PLATFORM: &str = "linux-64";

impl Programs {
    /// The pinned versions of a program, oldest first. A platform without packages gets the same versions from the makers.
    pub(super) fn pins(&self, program: Program) -> Vec<Pinned> {
        let platform = &self.settings.platform;
        match program.origin() {
            Distribution::Conda { package, .. } if pins::of(package, platform).is_empty() => {
                let usual = pins::of(package, PINNED_PLATFORM).into_iter();
                usual
                    .filter_map(|pin| ReleasedBinary::of(program, platform, &pin.version))
                    .map(Pinned::Released)
                    .collect()
            }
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

    /// The newest pin that fits a version prefix, or else the newest release in the cache that does. Asks no server.
    pub(super) fn pinned(&self, program: Program, version: Option<&str>) -> Result<Pinned, InputError> {
        let version = self.or_default(program, version);
        let mut pins = self.pins(program);
        if let Some(index) = pins.iter().rposition(|pin| fits(pin.version(), version)) {
            return Ok(pins.swap_remove(index));
        }
        let known: Vec<&str> = pins.iter().map(Pinned::version).collect();
        self.cached_release(program, version)
            .map(Pinned::Released)
            .ok_or_else(|| self.not_pinned(program, version, &known))
    }

    /// As [`Self::pinned`], or else the newest release on the makers' site that fits. The site is asked once a run.
    pub(super) fn obtainable(&self, program: Program, version: Option<&str>) -> Result<Pinned, InputError> {
        let refusal = match self.pinned(program, version) {
            Err(refusal) if !self.offline() => refusal,
            pinned => return pinned,
        };
        let version = self.or_default(program, version).unwrap_or_default().trim_start_matches('v');
        let parts = Vec::from_iter(version.split('.').map(str::parse::<u16>));
        let is_specific = (2..=3).contains(&parts.len()) && parts.iter().all(Result::is_ok);
        let wanted =
            ReleasedBinary::of(program, &self.settings.platform, version).filter(|_| is_specific).ok_or(refusal)?;
        let mut answers = self.site_answers.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = answers.entry((wanted.site.project, version.into())).or_insert_with(|| self.ask_site(&wanted));
        Ok(Pinned::Released(ReleasedBinary { version: answer.clone()?, ..wanted }))
    }

    /// The whole version of the newest release that fits the `wanted` one.
    fn ask_site(&self, wanted: &ReleasedBinary) -> Result<String, InputError> {
        let address = &self.settings.sites[wanted.site.project];
        let label = format!("{} {}", wanted.program.name(), wanted.version);
        let newest = Downloader::new(&self.progress)
            .and_then(|downloader| SiteClient { downloader: &downloader, address }.newest(wanted));
        let error = match newest {
            Ok(Some(release)) => return Ok(release.version),
            Ok(None) => InputError::new(format!(
                "{} has no release of {label} for linux/{}",
                server(address),
                wanted.architecture
            )),
            Err(error) => InputError::new(format!("driftsim has no package of {label}, and {error:#}")).out_of_reach(),
        };
        let pins = self.pinned_versions(wanted.program).join(", ");
        Err(error.help(format!(
            "use one of {pins}, or name another server in {} or {RELEASE_MIRROR}",
            wanted.site.setting()
        )))
    }

    /// The version that is asked for, or else the one that the program's variable asks for.
    fn or_default<'a>(&'a self, program: Program, version: Option<&'a str>) -> Option<&'a str> {
        version.or(self.settings.versions.get(&program).map(String::as_str))
    }

    fn cached_release(&self, program: Program, version: Option<&str>) -> Option<ReleasedBinary> {
        let any = ReleasedBinary::of(program, &self.settings.platform, "")?;
        let names = installed_names(self.cache());
        let cached = names.filter_map(|name| semver::Version::parse(name.strip_prefix(&any.cache_prefix())?).ok());
        let newest = cached.filter(|cached| fits(&cached.to_string(), version)).max()?;
        Some(ReleasedBinary { version: newest.to_string(), ..any })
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
            _ => InputError::new(format!("driftsim has no package of {wanted}{own}")).help(format!(
                "use one of {}, any released X.Y or X.Y.Z without --offline, or {remedy}",
                known.join(", ")
            )),
        }
    }
}
