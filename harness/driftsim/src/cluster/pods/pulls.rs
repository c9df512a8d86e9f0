use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use driftsim_core::object::{items, text};

use super::trouble::containers;
use crate::cluster::scene::Scene;

/// The kubelet's first retry comes after 10 s.
const PATIENCE: Duration = Duration::from_secs(25);

/// The images that the node has failed to pull and has not got since. A registry's state says nothing about the chart.
/// They are remembered, because an engine may delete a hook's pod before the step ends.
#[derive(Default)]
pub struct Pulls(Mutex<BTreeMap<String, (Instant, String)>>);

impl Pulls {
    pub fn look(&self, scene: &Scene) {
        if !scene.kind.runs_pods() {
            return;
        }
        let mut failed = self.0.lock().unwrap();
        for pod in scene.mirror.of_kind("", "Pod") {
            let declared = || ["initContainers", "containers"].into_iter().flat_map(|list| items(&pod["spec"][list]));
            for status in containers(&pod) {
                let Some(container) = declared().find(|container| container["name"] == status["name"]) else {
                    continue;
                };
                let (image, waiting) = (text(&container["image"]), &status["state"]["waiting"]);
                if matches!(text(&waiting["reason"]), "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull") {
                    let why = format!("image {image} of {} cannot be pulled: {}", pod.key(), text(&waiting["message"]));
                    failed.entry(image.into()).or_insert((Instant::now(), why));
                } else if waiting.is_null() {
                    failed.remove(image);
                }
            }
        }
    }

    pub fn ensure_none_lasts(&self) -> Result<()> {
        self.ensure_none_older(PATIENCE)
    }

    pub fn ensure_none(&self) -> Result<()> {
        self.ensure_none_older(Duration::ZERO)
    }

    fn ensure_none_older(&self, age: Duration) -> Result<()> {
        if let Some((_, why)) = self.0.lock().unwrap().values().find(|(since, _)| since.elapsed() >= age) {
            bail!(
                "{why}\n  help: check its name and the registry; on kind, --load-image or `images:` loads a local image"
            );
        }
        Ok(())
    }
}
