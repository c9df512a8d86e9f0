//! Asks a registry whether it has an image, and for the image's platforms and user.

use std::{collections::BTreeSet, fs, io::Read, path::Path};

use anyhow::{Context, Result, bail};
use driftsim_core::{
    chart_ref::Address,
    object::text,
    pods::ImageName,
    recording::probe::{FoundImage, ImageAnswer},
};
use oci_client::manifest::{OciImageManifest, OciManifest};
use reqwest::StatusCode;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{
    refusal::status,
    repository::{Login, Patience, RegistryRepository},
};

/// The largest configuration of an image that is read.
const MAX_CONFIG_BYTES: u64 = 4 << 20;

/// What a trial wants to know of an image, beyond whether it exists.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageQuestion {
    /// The image's name as a container has it.
    pub image: String,
    pub wants_platforms: bool,
    pub wants_user: bool,
    /// Whether a pod pulls the image with a login of its own, and so may see more than driftsim does.
    pub has_pull_secret: bool,
}

/// Puts a question to the `repository` that holds the image. What a digest stands for never changes, so the folder `cache`
/// keeps that.
pub fn ask(repository: &Address, login: Login, question: &ImageQuestion, cache: &Path) -> ImageAnswer {
    let answer = || {
        let name = ImageName::of(&question.image);
        let repository = RegistryRepository::at(repository, login, Patience::Optional)?;
        match repository.digest(name.digest.or(name.tag).unwrap_or("latest")) {
            Ok(digest) => Ok(ImageAnswer::Found(cached_facts(&repository, &digest, question, cache)?)),
            Err(error) if status(&error) != Some(StatusCode::NOT_FOUND) => Err(error),
            Err(_) if !repository.is_registry() => bail!("the server is no registry"),
            // Some registries hide a private repository behind a 404.
            Err(_) if question.has_pull_secret && repository.page(1, None).is_err() => {
                bail!("the repository may show only to the pod's pull secret")
            }
            Err(_) => Ok(ImageAnswer::Missing),
        }
    };
    answer().unwrap_or_else(|error| {
        let reason =
            if error.is::<reqwest::Error>() { "the registry did not answer".into() } else { error.to_string() };
        ImageAnswer::Unknown { reason }
    })
}

/// What the question asks of the image with this digest, from the cache if that has it.
fn cached_facts(
    repository: &RegistryRepository,
    digest: &str,
    question: &ImageQuestion,
    cache: &Path,
) -> Result<FoundImage> {
    if !question.wants_platforms && !question.wants_user {
        return Ok(FoundImage::default());
    }
    // The digest is the registry's word, so it does not become a file's name as it is.
    let file = cache.join(format!("{}.json", hex::encode(Sha256::digest(digest))));
    let cached = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<FoundImage>(&bytes).ok());
    let found = match cached.filter(|found| found.user.is_some() || !question.wants_user) {
        Some(found) => found,
        None => {
            let found = read_facts(repository, digest, question.wants_user)?;
            // A file that cannot be written, or only in part, costs no more than another pull.
            let _ = fs::create_dir_all(cache).and_then(|()| fs::write(&file, serde_json::to_vec(&found)?));
            found
        }
    };
    Ok(FoundImage {
        platforms: found.platforms.filter(|_| question.wants_platforms),
        user: found.user.filter(|_| question.wants_user),
    })
}

fn read_facts(repository: &RegistryRepository, digest: &str, wants_user: bool) -> Result<FoundImage> {
    let index = match repository.manifest(digest)? {
        OciManifest::Image(manifest) => return read_configuration(repository, &manifest),
        OciManifest::ImageIndex(index) => index,
    };
    let entries = index.manifests.iter().filter_map(|entry| {
        let platform = entry.platform.as_ref()?;
        Some((format!("{}/{}", platform.os, platform.architecture), &entry.digest))
    });
    // An index lists attestations as `unknown/unknown`.
    let entries = Vec::from_iter(entries.filter(|(platform, _)| !platform.starts_with("unknown/")));
    let platforms: BTreeSet<String> = entries.iter().map(|(platform, _)| platform.clone()).collect();
    let mut found = FoundImage { platforms: Some(platforms).filter(|all| !all.is_empty()), user: None };
    if wants_user {
        let usual =
            entries.iter().min_by_key(|(platform, _)| (platform != "linux/amd64", !platform.starts_with("linux/")));
        let (_, digest) = usual.context("the image's index lists no platform")?;
        let OciManifest::Image(manifest) = repository.manifest(digest)? else {
            bail!("the image's index leads to another index")
        };
        found.user = read_configuration(repository, &manifest)?.user;
    }
    Ok(found)
}

/// The platform and the user of an image for one platform.
fn read_configuration(repository: &RegistryRepository, manifest: &OciImageManifest) -> Result<FoundImage> {
    let mut bytes = Vec::new();
    repository.blob(&manifest.config)?.take(MAX_CONFIG_BYTES).read_to_end(&mut bytes)?;
    if manifest.config.digest != format!("sha256:{}", hex::encode(Sha256::digest(&bytes))) {
        bail!("the image's configuration does not match its digest");
    }
    let configuration: Value = serde_json::from_slice(&bytes).context("the image's configuration is no JSON")?;
    let platform = configuration["os"].as_str().zip(configuration["architecture"].as_str());
    Ok(FoundImage {
        platforms: platform.map(|(system, architecture)| [format!("{system}/{architecture}")].into()),
        user: Some(text(&configuration["config"]["User"]).into()),
    })
}
