//! A delivery as the sources of an Application.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, bail};
use driftsim_core::plan::{self, Delivery};
use driftsim_host::sources::{Manifests, Sources};
use serde_json::{Value, json};

use super::chart::HelmSource;
use crate::helm::{Build, Folder, Helm};

/// The place of a folder of manifests in the repository.
pub(super) const MANIFESTS: &str = "manifests";

/// The programs that the repo server renders with.
pub(super) struct RenderTools {
    pub argocd_version: String,
    pub helm: Helm,
    pub kustomize: Option<PathBuf>,
}

/// One source of a scenario's Application.
pub(super) enum ApplicationSource {
    Helm(Box<HelmSource>),
    Manifests { manifests: Arc<Manifests>, recurse: bool },
}

impl ApplicationSource {
    /// Returns all sources of a delivery's Application, the delivery's own first.
    pub fn all_of(delivery: &Delivery, sources: &Sources) -> Result<Vec<Self>> {
        let options = &delivery.unit.settings.argocd;
        Ok(match &delivery.source {
            plan::Source::Chart(own) => {
                HelmSource::all_of(options, own, sources)?.into_iter().map(|one| Self::Helm(one.into())).collect()
            }
            plan::Source::Repository(_) => bail!("a repository is no source of an Application"),
            plan::Source::Manifests(dir) => {
                let manifests = sources.manifests(dir)?;
                let recurse = options.source.as_ref().and_then(|source| source.directory.as_ref()?.recurse);
                // With `directory` in its Application, Argo CD would read a kustomization as one more manifest.
                let recurse = recurse == Some(true) && manifests.kustomization().is_none();
                vec![Self::Manifests { manifests, recurse }]
            }
        })
    }

    /// Returns the entry of `spec.sources`, still without its repository and revision.
    pub fn spec(&self) -> Value {
        match self {
            Self::Helm(source) => source.spec(),
            Self::Manifests { manifests, recurse } => {
                let path = Path::new(MANIFESTS).join(&manifests.path);
                json!({"path": path.to_string_lossy(), "directory": recurse.then(|| json!({"recurse": true}))})
            }
        }
    }

    /// Returns how driftsim gets the same objects from this source as the repo server does.
    pub fn build(&self, delivery: &Delivery, tools: &RenderTools) -> Result<Build> {
        Ok(match self {
            Self::Helm(source) => Build::Helm(source.template(&tools.helm, delivery, &tools.argocd_version)?),
            Self::Manifests { manifests, recurse } => Build::Folder(Folder {
                manifests: manifests.clone(),
                namespace: delivery.unit.namespace.clone(),
                kustomize: tools.kustomize.clone(),
                recurse: *recurse,
                skips_files: !tools.argocd_version.starts_with("2."),
            }),
        })
    }
}
