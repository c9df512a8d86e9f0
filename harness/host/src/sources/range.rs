//! Helm's version ranges, which differ from Cargo's: a bare version is exact, a space means "and", and `||` is "or".

use std::str::FromStr;

use semver::{Prerelease, Version, VersionReq};

/// A range that the user gave to choose releases by.
#[derive(Clone, Debug)]
pub struct Range(Vec<VersionReq>);

impl Range {
    /// Whether a version is in the range. A pre-release counts as the version that it leads to, unless the range speaks
    /// of it itself.
    pub fn holds(&self, version: &Version) -> bool {
        let release = Version { pre: Prerelease::EMPTY, ..version.clone() };
        self.0.iter().any(|part| part.matches(version) || part.matches(&release))
    }

    /// The name of the highest version in the range. A pre-release counts only if the range speaks of one.
    pub fn highest<'a>(&self, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let parse = |name: &'a str| Some((Version::parse(&name.trim_start_matches('v').replace('_', "+")).ok()?, name));
        let fits =
            |(version, _): &(Version, _)| self.holds(version) && (version.pre.is_empty() || self.names_prerelease());
        names.filter_map(parse).filter(fits).max().map(|(_, name)| name)
    }

    pub fn names_prerelease(&self) -> bool {
        self.0.iter().flat_map(|part| &part.comparators).any(|comparator| !comparator.pre.is_empty())
    }
}

impl FromStr for Range {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = |part: &str| if part.trim() == "*" { Some(VersionReq::STAR) } else { requirement(part) };
        let parts: Option<_> = text.split("||").map(read).collect();
        parts.map(Self).ok_or("write a range such as 1.x, ^1.2 or '>=1.2.0 <2.0.0'")
    }
}

/// Whether `version` is certainly outside `range`. What we cannot read is left to Helm.
pub(super) fn excludes(range: &str, version: &str) -> bool {
    let Ok(version) = Version::parse(version.trim_start_matches('v')) else { return false };
    // Helm's `>=1.0.0-0` admits the pre-releases of every later version, and Cargo's does not.
    version.pre.is_empty()
        && range.split("||").all(|part| requirement(part).is_some_and(|part| !part.matches(&version)))
}

/// One alternative of a Helm range in Cargo's syntax, or `None` if that cannot say it.
fn requirement(text: &str) -> Option<VersionReq> {
    let text = text.split_once(" - ").map_or_else(|| text.into(), |(low, high)| format!(">={low} <={high}"));
    let mut comparators = Vec::new();
    let mut operator = "";
    for word in text.split([' ', ',']).filter(|word| !word.is_empty()) {
        let (sign, number) = word.split_at(word.find(|c| !"<>=~^!".contains(c)).unwrap_or(word.len()));
        operator = if sign.is_empty() { operator } else { sign };
        if !number.is_empty() {
            comparators.push(format!(
                "{}{}",
                if operator.is_empty() { "=" } else { operator },
                number.trim_start_matches('v')
            ));
            operator = "";
        }
    }
    VersionReq::parse(&comparators.join(",")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_they_mean_to_helm() {
        let inside = [
            "1.2.3",
            "v1.2.3",
            "1.2",
            "1.x.x",
            "~1.2.0",
            "^1",
            ">= 1.0.0 < 2",
            "1 - 1.4",
            "2.x || 1.x",
            "*",
            "",
            "!=2",
        ];
        for range in inside {
            assert!(!excludes(range, "1.2.3"), "{range}");
        }
        for range in ["1.2.0", "1.1", "2.x.x", "~1.1.0", ">=1.0.0, <1.2", "1.3 - 2", "0.x || 2.x"] {
            assert!(excludes(range, "1.2.3"), "{range}");
        }
    }
}
