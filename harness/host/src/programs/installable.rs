//! One version of a program, in the form in which it is installed.

use std::path::Path;

use super::{Program, cache::CacheEntry, conda::PackageSet, sites::ReleasedBinary};

/// A version of a program that we can install.
pub(super) enum Pinned {
    Packages(PackageSet<'static>),
    Image { repository: &'static str, version: &'static str },
    Released(ReleasedBinary),
}

impl Pinned {
    pub(super) fn version(&self) -> &str {
        match self {
            Self::Packages(bundle) => &bundle.main.version,
            Self::Image { version, .. } => version,
            Self::Released(release) => &release.version,
        }
    }

    pub(super) fn entry(&self, cache: &Path, program: Program) -> CacheEntry {
        match self {
            Self::Packages(bundle) => bundle.entry(cache, program),
            Self::Image { version, .. } => {
                CacheEntry::new(cache, &format!("{}-{version}", program.name()), program.name())
            }
            Self::Released(release) => {
                CacheEntry::new(cache, &(release.cache_prefix() + &release.version), program.name())
            }
        }
    }
}
