//! Installs a program from its pinned conda packages.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rattler_conda_types::{Channel, ChannelConfig};
use reqwest::Url;
use sha2::{Digest, Sha256};

use super::{
    Program,
    cache::CacheEntry,
    download::{Downloader, Expected, server},
    pins::Pin,
};

/// The address of conda-forge.
pub(super) fn default_channel() -> Url {
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(PathBuf::new()));
    channel.base_url.into()
}

/// A package and its libraries. They share one folder, because conda's binaries look for libraries in `../lib`.
pub(super) struct PackageSet<'a> {
    pub main: &'a Pin,
    pub libraries: Vec<&'a Pin>,
}

impl PackageSet<'_> {
    fn pins(&self) -> impl Iterator<Item = &Pin> {
        self.libraries.iter().copied().chain([self.main])
    }

    pub(super) fn size(&self) -> u64 {
        self.pins().map(|pin| pin.size).sum()
    }

    /// The folder in the cache. It is named after its content, so that a changed pin never finds an older build in its
    /// place.
    pub(super) fn entry(&self, cache: &Path, program: Program) -> CacheEntry {
        let hash = self.pins().fold(Sha256::new(), |hash, pin| hash.chain_update(&pin.sha256)).finalize();
        let name = format!("{}-{}-{}", self.main.package, self.main.version, hex::encode(&hash[..6]));
        match program {
            Program::HelmProvider => {
                CacheEntry::new(cache, &name, format!("{}_v{}", program.name(), self.main.version))
            }
            _ => CacheEntry::new(cache, &name, program.name()),
        }
    }

    /// Downloads each package into `scratch`, and unpacks it into `into`.
    pub(super) fn unpack(&self, downloader: &Downloader, channel: &Url, into: &Path, scratch: &Path) -> Result<()> {
        for pin in self.pins() {
            let url = channel.join(&format!("{}/{}", pin.platform, pin.file))?;
            let archive = scratch.join(&pin.file);
            let label = format!("{} {}", pin.package, pin.version);
            let expected = Expected { label: &label, size: Some(pin.size), sha256: &pin.sha256 };
            downloader
                .save(|| downloader.client.get(url.clone()), &expected, &archive)
                .with_context(|| format!("cannot download {}/{} from {}", pin.platform, pin.file, server(channel)))?;
            extract(&archive, into).with_context(|| format!("cannot unpack {} into {}", pin.file, into.display()))?;
        }
        Ok(())
    }
}

/// Unpacks one package. An old one is a `.tar.bz2`. A `.conda` is a zip file, whose `pkg-*.tar.zst` has the files.
fn extract(package: &Path, into: &Path) -> Result<()> {
    let file = File::open(package)?;
    if package.extension().is_some_and(|ending| ending == "bz2") {
        return Ok(tar::Archive::new(bzip2::read::MultiBzDecoder::new(file)).unpack(into)?);
    }
    let mut zip = zip::ZipArchive::new(file)?;
    let name = package.file_stem().unwrap_or_default().display();
    let files = zstd::Decoder::new(zip.by_name(&format!("pkg-{name}.tar.zst"))?)?;
    Ok(tar::Archive::new(files).unpack(into)?)
}
