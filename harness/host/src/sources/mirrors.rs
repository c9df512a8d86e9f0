//! Other places to fetch from: a company's mirror, or a folder.

use std::path::{Path, PathBuf};

use driftsim_core::{
    InputError,
    chart_ref::{Address, ChartRef},
};

/// One `--mirror FROM=TO`: another place to fetch from for all addresses with one prefix.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceMirror {
    /// The [`place`] that addresses start with.
    from: String,
    to: Location,
}

/// Where something is fetched from once the mirrors have been asked.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Address(Address),
    /// A mirror's own folder, and what follows its prefix in the address.
    Folder(PathBuf, PathBuf),
}

/// An address as `host/path`, which is the same for every way to spell it. It takes patterns and unfinished addresses
/// too.
pub fn place(address: &str) -> String {
    let (scheme, rest) = address.trim().split_once("://").unwrap_or(("", address.trim()));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let authority = authority.rsplit('@').next().unwrap_or_default();
    let host = match authority.split_once(':') {
        Some((host, port)) if scheme == "ssh" || ["80", "443"].contains(&port) => host.into(),
        Some((host, first)) if scheme.is_empty() && first.parse::<u16>().is_err() => format!("{host}/{first}"),
        _ => authority.to_string(),
    };
    let whole = format!("{}/{path}", host.to_lowercase());
    let parts: Vec<&str> =
        whole.split('?').next().unwrap_or_default().split('/').filter(|part| !part.is_empty()).collect();
    parts.join("/").trim_end_matches(".git").into()
}

impl SourceMirror {
    /// Parses the two sides of `FROM=TO`. A relative folder starts from `dir`.
    pub fn new(from: &str, to: &str, dir: &Path) -> Result<Self, InputError> {
        let folder = dir.join(to.strip_prefix("file://").unwrap_or(to));
        let to = match folder.canonicalize() {
            Ok(folder) if !to.is_empty() => Location::Folder(folder, PathBuf::new()),
            _ if to.contains("://") && !to.starts_with("file:") => Location::Address(Address::parse(to)?),
            _ => Location::Address(
                ChartRef::repository(to, dir).ok().filter(|address| address.scheme() != "file").ok_or_else(|| {
                    // A mistyped address passes for a folder, and may hold a password.
                    let shown = if to.contains([':', '@', '?']) || from.contains('?') {
                        String::new()
                    } else {
                        format!(" {}", folder.display())
                    };
                    InputError::new(format!("the mirror{shown} does not exist"))
                        .help("give a folder, or an address with its scheme")
                })?,
            ),
        };
        Ok(Self { from: place(from), to })
    }
}

/// The mirror for `address`, and what follows its prefix. The longest prefix wins, and of equal ones the last.
pub(super) fn nearest<'a>(mirrors: &'a [SourceMirror], address: &Address) -> Option<(&'a SourceMirror, PathBuf)> {
    let place = place(&address.to_string());
    let rest = |mirror: &'a SourceMirror| Some((mirror, Path::new(&place).strip_prefix(&mirror.from).ok()?.to_owned()));
    let leaves = place.split('/').any(|part| part.to_lowercase().replace("%2e", ".") == "..");
    mirrors.iter().filter_map(rest).max_by_key(|(mirror, _)| mirror.from.len()).filter(|_| !leaves)
}

/// Where to fetch `address` from.
pub(super) fn locate(mirrors: &[SourceMirror], address: &Address) -> Location {
    match nearest(mirrors, address) {
        None => Location::Address(address.clone()),
        Some((SourceMirror { to: Location::Folder(root, _), .. }, rest)) => Location::Folder(root.clone(), rest),
        Some((SourceMirror { to: Location::Address(to), .. }, rest)) if rest.as_os_str().is_empty() => {
            Location::Address(to.clone())
        }
        Some((SourceMirror { to: Location::Address(to), .. }, rest)) => {
            let ending = if address.path().ends_with(".git") { ".git" } else { "" };
            Location::Address(to.join(&format!("{}{ending}", rest.display())))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_has_one_place() {
        for address in [
            "https://Git.example.test/acme/site.git/",
            "https://bot:token@git.example.test:443/acme/site",
            "ssh://git@git.example.test:2222/acme/site.git",
            "git@git.example.test:acme/site.git",
            "git.example.test/acme/site",
        ] {
            assert_eq!(place(address), "git.example.test/acme/site", "{address}");
        }
        assert_eq!(place("127.0.0.1:5000/charts"), "127.0.0.1:5000/charts");
    }

    #[test]
    fn the_longest_prefix_of_whole_parts_wins_and_no_login_goes_along() {
        let mirror = |from, to| SourceMirror::new(from, to, Path::new("/")).unwrap();
        let mirrors = [mirror("oci://r.test/a", "oci://near.test/x"), mirror("oci://r.test", "oci://far.test")];
        let located = |text| match locate(&mirrors, &Address::parse(text).unwrap()) {
            Location::Address(address) => address.expose_all(),
            folder => panic!("{folder:?}"),
        };
        assert_eq!(located("oci://me:secret@r.test/a/web"), "oci://near.test/x/web");
        assert_eq!(located("oci://r.test/ab/web"), "oci://far.test/ab/web");
        assert_eq!(located("oci://r.testing/a"), "oci://r.testing/a");
        assert!(SourceMirror::new("r.test", "no/such/folder", Path::new("/")).is_err());
    }
}
