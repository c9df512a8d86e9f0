//! Takes a controller's binary out of Flux's image. Those binaries are static, so they run outside it.

use std::{
    env::consts,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use oci_client::manifest::{OciDescriptor, OciManifest};
use reqwest::Url;

use super::{
    Program,
    download::{DownloadFailure, Downloader, Expected, MAX_BINARY_BYTES, is_transient, retry},
};
use crate::oci::{self, Login, Patience, RegistryRepository};

const FOLDER: &str = "usr/local/bin";

/// This machine's processor, as images name it.
pub(super) fn architecture() -> &'static str {
    match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// Pulls a controller's image, and writes its binary as `bin/NAME` in `into`.
pub(super) fn unpack(
    downloader: &Downloader,
    (registry, repository): (&Url, &str),
    program: Program,
    version: &str,
    into: &Path,
    scratch: &Path,
) -> Result<()> {
    let image = retry(|| {
        RegistryRepository::open(registry, repository, Login::Anonymous, false, Patience::Needed).map_err(failure)
    })?;
    let pull = |name: &str| {
        retry(|| image.manifest(name).map_err(failure)).with_context(|| format!("cannot get the manifest of {name}"))
    };
    let mut manifest = pull(&format!("v{version}"))?;
    if let OciManifest::ImageIndex(index) = &manifest {
        let ours = index.manifests.iter().find(|entry| {
            let platform = entry.platform.as_ref();
            platform.is_some_and(|platform| {
                platform.os.to_string() == consts::OS && platform.architecture.to_string() == architecture()
            })
        });
        let ours = ours.with_context(|| format!("the image is not built for {}/{}", consts::OS, architecture()))?;
        manifest = pull(&ours.digest)?;
    }
    let OciManifest::Image(manifest) = manifest else { bail!("the image's index leads to another index") };
    let name = program.name();
    let archive = scratch.join("layer");
    fs::create_dir(into.join("bin"))?;
    // The topmost layer wins, so those below the binary are never downloaded.
    for layer in manifest.layers.iter().rev() {
        let sha256 = layer.digest.strip_prefix("sha256:").context("a layer's digest is no SHA-256")?;
        let expected = Expected { label: &format!("{name} {version}"), size: Some(layer.size.try_into()?), sha256 };
        downloader.save_from(|| image.blob(layer).map_err(failure), &expected, &archive)?;
        let taken = take(open(layer, &archive)?, &Path::new(FOLDER).join(name), &into.join("bin").join(name));
        if taken.with_context(|| format!("cannot unpack the layer {}", layer.digest))? {
            return Ok(());
        }
    }
    bail!("the image holds no /{FOLDER}/{name}")
}

/// Sorts a registry's error by whether another attempt could succeed.
fn failure(error: anyhow::Error) -> DownloadFailure {
    match error.is::<reqwest::Error>() || oci::status(&error).is_some_and(is_transient) {
        true => DownloadFailure::Transient(error),
        false => DownloadFailure::Final(error),
    }
}

fn open(layer: &OciDescriptor, archive: &Path) -> Result<Box<dyn Read>> {
    let file = File::open(archive)?;
    match &layer.media_type {
        kind if kind.ends_with("gzip") => Ok(Box::new(MultiGzDecoder::new(file))),
        kind if kind.ends_with("tar") => Ok(Box::new(file)),
        kind => bail!("cannot read a layer of type {kind}"),
    }
}

/// Copies the one file, if the tar archive has it. Nothing else in the archive touches the disk.
pub(super) fn take(layer: impl Read, wanted: &Path, to: &Path) -> Result<bool> {
    for entry in tar::Archive::new(layer).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if Path::new("/").join(&path) == Path::new("/").join(wanted) {
            ensure!(entry.header().entry_type().is_file(), "{} is not a plain file", wanted.display());
            ensure!(entry.size() <= MAX_BINARY_BYTES, "{} is larger than 1 GiB", wanted.display());
            io::copy(&mut entry, &mut File::options().write(true).create_new(true).mode(0o755).open(to)?)?;
            return Ok(true);
        }
    }
    Ok(false)
}
