//! What a folder of manifests declares.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use driftsim_core::{InputError, yaml};
use driftsim_host::{
    clock::Wait,
    process::{Command, Network},
    programs::{Program, Programs},
    sources::Manifests,
};
use serde_json::Value;

const LIMIT: Duration = Wait::Rendering.unscaled();

/// Argo CD passes over a file that holds this.
const SKIP: &str = "+argocd:skip-file-rendering";

/// A folder, and how the engine reads it.
#[derive(Clone, Debug)]
pub struct Folder {
    pub manifests: Arc<Manifests>,
    /// The namespace for objects that name none.
    pub namespace: String,
    /// The kustomize program, for a folder with a kustomization.
    pub kustomize: Option<PathBuf>,
    /// Whether plain manifests are taken from subfolders too.
    pub recurse: bool,
    /// Whether a file can ask to be passed over.
    pub skips_files: bool,
}

impl Folder {
    /// A folder that is read for every object that any engine might take from it.
    pub fn whole(programs: &Programs, manifests: Arc<Manifests>, namespace: &str) -> Result<Self> {
        let kustomize = manifests.kustomization().map(|_| programs.get(Program::Kustomize, None)).transpose()?;
        let kustomize = kustomize.map(|program| program.path);
        Ok(Self { manifests, namespace: namespace.into(), kustomize, recurse: true, skips_files: false })
    }

    /// Each object with the file that it comes from, or why there are none.
    pub fn objects(&self) -> Result<Result<Vec<(String, Value)>, String>> {
        let texts = match self.kustomize.as_ref().zip(self.manifests.kustomization()) {
            Some((program, file)) => {
                // Kustomize would download any file that is named by an address.
                let command = Command::new(program).network(&Network::closed());
                let output = command.arg("build").dir(self.manifests.root.join(&self.manifests.path)).output(LIMIT)?;
                if !output.success() {
                    return Ok(Err(output.stderr));
                }
                Ok(vec![(file.to_string(), output.stdout)])
            }
            None => self.plain_texts(),
        };
        let mut objects = Vec::new();
        let parsed = texts.and_then(|texts| {
            for (file, text) in texts {
                objects.extend(yaml::objects(&file, &text)?.into_iter().map(|document| (file.clone(), document.value)));
            }
            Ok(objects)
        });
        Ok(parsed.map_err(|error| error.to_string()))
    }

    /// The name and text of each manifest. Other files, such as a linter's settings, are passed over as Argo CD does.
    fn plain_texts(&self) -> Result<Vec<(String, String)>, InputError> {
        let mut texts = Vec::new();
        for (path, bytes) in self.manifests.plain_files(self.recurse) {
            let file = path.display().to_string();
            let text = yaml::decode(&file, bytes)?;
            let is_manifest = ["apiVersion", "kind", "metadata"].iter().all(|word| text.contains(word));
            let is_skipped = self.skips_files && text.contains(SKIP);
            if is_manifest && !is_skipped {
                texts.push((file, text));
            }
        }
        Ok(texts)
    }
}
