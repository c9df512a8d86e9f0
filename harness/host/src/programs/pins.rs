//! The exact packages that we install. `cargo xtask pins` writes pins.json.

use std::{env::consts, sync::LazyLock};

use serde::Deserialize;

/// One exact build of a conda package.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Pin {
    pub platform: String,
    pub package: String,
    pub version: String,
    /// The package's file name in the channel, which includes the build.
    pub file: String,
    pub size: u64,
    pub sha256: String,
}

/// This machine, as conda names it.
pub(super) fn platform() -> String {
    let os = if consts::OS == "macos" { "osx" } else { consts::OS };
    let arch = if consts::ARCH == "x86_64" { "64" } else { consts::ARCH };
    format!("{os}-{arch}")
}

/// The pins of a package, oldest first.
pub(super) fn of(package: &str, platform: &str) -> Vec<&'static Pin> {
    static PINS: LazyLock<Vec<Pin>> =
        LazyLock::new(|| serde_json::from_str(include_str!("pins.json")).expect("a test reads pins.json"));
    PINS.iter().filter(|pin| pin.package == package && pin.platform == platform).collect()
}

/// Whether `prefix` is whole leading parts of `version`: `3.1` fits 3.1.9 and not 3.19.0.
pub(super) fn fits(version: &str, prefix: Option<&str>) -> bool {
    prefix.is_none_or(|prefix| {
        let rest = version.strip_prefix(prefix.strip_prefix('v').unwrap_or(prefix));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::programs::catalog::{Distribution, Program};

    #[test]
    fn a_prefix_fits_by_whole_parts() {
        let fitting = |prefix| ["3.1.9", "3.19.0", "unknown"].map(|version| fits(version, prefix));
        assert_eq!(fitting(Some("3.1")), [true, false, false]);
        assert_eq!(fitting(Some("v3.19.0")), [false, true, false]);
        assert_eq!(fitting(Some("3")), [true, true, false]);
        assert_eq!(fitting(Some("")), [false; 3]);
        assert_eq!(fitting(None), [true; 3]);
    }

    #[test]
    fn every_package_is_pinned_oldest_first() {
        for program in Program::ALL {
            let Distribution::Conda { package, libraries } = program.origin() else { continue };
            for package in libraries.iter().chain([&package]) {
                let pins = of(package, "linux-64");
                let versions: Vec<semver::Version> = pins.iter().map(|pin| pin.version.parse().unwrap()).collect();
                assert!(!versions.is_empty() && versions.is_sorted(), "{package}: {versions:?}");
            }
        }
    }
}
