//! Installs a program from its makers' release site, verified against the checksum that they publish.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use reqwest::Url;

use super::{
    download::{Downloader, Expected, server},
    image::take,
    sites::ReleasedBinary,
};

/// How many patch numbers in a row must be missing for a minor version to count as ended. Projects skip one now and then.
const MISSES: u64 = 3;
/// The highest patch number that is asked for, so that a server which answers everything cannot keep us asking.
const LAST_PATCH: u64 = 99;

/// A release site, or its mirror.
pub(super) struct SiteClient<'a> {
    pub downloader: &'a Downloader,
    /// The address ends with a slash.
    pub address: &'a Url,
}

impl SiteClient<'_> {
    /// The newest release that fits `wanted.version`, which is X.Y or X.Y.Z. Asking for each patch in turn needs no API,
    /// and so works on any mirror.
    pub fn newest(&self, wanted: &ReleasedBinary) -> Result<Option<ReleasedBinary>> {
        if wanted.version.matches('.').count() == 2 {
            return Ok(self.checksum(wanted)?.map(|_| wanted.clone()));
        }
        let mut newest = None;
        let mut end = MISSES;
        for patch in 0..=LAST_PATCH {
            let release = ReleasedBinary { version: format!("{}.{patch}", wanted.version), ..wanted.clone() };
            if patch == end {
                break;
            } else if self.checksum(&release)?.is_some() {
                newest = Some(release);
                end = patch + 1 + MISSES;
            }
        }
        Ok(newest)
    }

    /// Downloads a release into `scratch`, and writes its binary as `bin/NAME` in `into`.
    pub fn unpack(&self, release: &ReleasedBinary, into: &Path, scratch: &Path) -> Result<()> {
        let file = release.file_name();
        let site = server(self.address);
        let sha256 = self.checksum(release)?.with_context(|| format!("{site} has no checksum of {file}"))?;
        let name = release.program.name();
        let expected = Expected { label: &format!("{name} {}", release.version), size: None, sha256: &sha256 };
        let url = self.address.join(&release.file_path())?;
        let download = scratch.join(&file);
        let saved = self.downloader.save(|| self.downloader.client.get(url.clone()), &expected, &download);
        saved.with_context(|| format!("cannot download {file} from {site}"))?;
        let binary = into.join("bin").join(name);
        fs::create_dir(into.join("bin"))?;
        if let Some(member) = release.member() {
            let is_taken = take(MultiGzDecoder::new(File::open(download)?), member.as_ref(), &binary);
            ensure!(is_taken.with_context(|| format!("cannot unpack {file}"))?, "{file} holds no {member}");
        } else {
            fs::rename(download, &binary)?;
        }
        Ok(fs::set_permissions(binary, fs::Permissions::from_mode(0o755))?)
    }

    /// The published SHA-256 of a release's file. `None` if there is no such release, or none for this processor.
    fn checksum(&self, release: &ReleasedBinary) -> Result<Option<String>> {
        let path = release.checksums_path();
        let list = self.downloader.small_text(&self.address.join(&path)?);
        let list = list.with_context(|| format!("cannot get {path} from {}", server(self.address)))?;
        Ok(list.and_then(|list| checksum_in(&list, &release.file_name())))
    }
}

/// The hash of `file` in the output of `sha256sum`, or the hash that stands alone.
fn checksum_in(list: &str, file: &str) -> Option<String> {
    let mut lines = list.lines().map(|line| line.split_whitespace());
    lines.find_map(|mut words| {
        let hash = words.next().filter(|word| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        let is_its = words.next().is_none_or(|name| name.rsplit(['/', '*']).next() == Some(file));
        is_its.then(|| hash.to_lowercase())
    })
}
