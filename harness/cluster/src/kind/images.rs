//! Brings images into a kind node through the Docker engine, which keeps them between trials and has the user's logins.

use std::{collections::BTreeSet, path::Path, sync::Mutex};

use anyhow::Result;
use driftsim_core::pods::ImageName;
use driftsim_host::{clock::Wait, threads::side_by_side};

use super::docker;

/// How many images are pulled at once.
const AT_ONCE: usize = 4;

/// The images that Docker has been asked to pull in this run.
static PULLED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// An image that pods are about to need.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WantedImage {
    /// The name as the pods write it.
    pub name: String,
    /// The name under which Docker pulls it, which may be a mirror's. `None` if it must not be pulled.
    pub origin: Option<String>,
}

impl WantedImage {
    /// Returns the name under which Docker has the image, after a pull if that is allowed. The pull brings a tag that has
    /// moved up to date, and a copy is still good if the registry is down.
    fn in_docker(&self) -> Result<Option<&str>> {
        if let Some(origin) = &self.origin {
            let is_asked = PULLED.lock().unwrap().contains(origin);
            if !is_asked {
                docker::command("docker")
                    .args(["pull", "--quiet", "--", origin])
                    .output(Wait::KindCommand.unscaled())?;
                PULLED.lock().unwrap().insert(origin.clone());
            }
        }
        for name in self.origin.iter().chain([&self.name]) {
            if docker::has_image(name)? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}

/// Has Docker pull the images, so that a later [`load`] finds them.
pub fn pull(images: &[WantedImage]) {
    side_by_side(images, AT_ONCE, |image| image.in_docker().is_ok());
}

/// Copies into the node those of the images that Docker has or can pull, and returns their names. The node tries the
/// others itself, and its kubelet says why if it fails too. `archive` is a free place for a file.
pub fn load(kind: &Path, cluster: &str, images: &[WantedImage], archive: &Path) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (image, own) in
        images.iter().zip(side_by_side(images, AT_ONCE, |image| image.in_docker().map(|own| own.map(String::from))))
    {
        found.extend(own?.map(|own| (with_registry(&own), image)));
    }
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let limit = Wait::KindCommand.unscaled();
    let save =
        docker::command("docker").arg("save").flag("output", archive).arg("--").args(found.iter().map(|(own, _)| own));
    let import = docker::command(kind).args(["load", "image-archive"]).flag("name", cluster).arg(archive);
    let is_loaded = save.output(limit)?.success() && import.output(limit)?.success();
    let _ = std::fs::remove_file(archive);
    found.retain(|_| is_loaded);
    for (own, image) in found.iter().filter(|(own, image)| *own != with_registry(&image.name)) {
        let tag = docker::in_node(cluster).args(["ctr", "--namespace=k8s.io", "images", "tag", "--force", own]);
        tag.arg(with_registry(&image.name)).read(limit)?;
    }
    Ok(found.into_iter().map(|(_, image)| image.name.clone()).collect())
}

/// Returns an image's name as a container runtime writes it, with its registry and its tag.
fn with_registry(image: &str) -> String {
    let name = ImageName::of(image);
    format!("{}/{}:{}", name.registry(), name.repository(), name.tag.unwrap_or("latest"))
}
