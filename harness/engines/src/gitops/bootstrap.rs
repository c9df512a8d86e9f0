//! The objects in the file or folder that a person applies by hand.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use driftsim_core::{InputError, scenario::ByHand, values::Values, yaml};
use driftsim_host::{
    clock::Wait,
    process::Command,
    programs::{Program, Programs},
    sources::{Inputs, KUSTOMIZATIONS, Sources, Tree, below, helm_error},
};
use serde_json::Value;

use super::file_kinds::has_kustomization;
use crate::{
    helm::Helm,
    repository::{Problem, SourceGateway},
};

const LIMIT: Duration = Wait::BootstrapBuild.unscaled();

/// The path that is built when the user names `path`. A kustomization or a Chart.yaml stands for its folder.
pub(super) fn built_from(path: &Path) -> &Path {
    let is_index = KUSTOMIZATIONS.iter().chain(&["Chart.yaml"]).any(|name| path.ends_with(name));
    path.parent().filter(|_| is_index).unwrap_or(path)
}

/// Reads the objects in the files and folders of one tree.
pub(super) struct BootstrapReader<'a> {
    pub programs: &'a Programs,
    pub sources: &'a Sources,
    pub gateway: &'a SourceGateway,
    pub tree: &'a Arc<Tree>,
    /// The release and the values for a chart.
    pub by_hand: &'a ByHand,
}

impl BootstrapReader<'_> {
    /// The objects at `path`. A chart is rendered, a kustomization is built, and any other folder is searched. A path
    /// that does not exist is empty.
    pub fn read(&self, path: &Path) -> Result<Vec<Value>> {
        let path = built_from(path);
        let real = self.tree.dir.join(path);
        if real.is_file() {
            self.file(path)
        } else if has_kustomization(self.tree, path) {
            self.kustomize(path)
        } else if real.join("Chart.yaml").is_file() {
            self.helm(path)
        } else {
            self.folder(path)
        }
    }

    /// The objects in one file, with the items of a list in place of the list.
    fn file(&self, path: &Path) -> Result<Vec<Value>> {
        let name = path.display().to_string();
        let text = yaml::decode(&name, &std::fs::read(self.tree.dir.join(path))?)?;
        let mut objects = Vec::new();
        for document in yaml::documents(&name, &text)? {
            objects.extend(document.value["items"].as_array().cloned().unwrap_or(vec![document.value]));
        }
        objects.retain(|object| {
            object["apiVersion"].is_string() && object["kind"].is_string() && object["metadata"]["name"].is_string()
        });
        Ok(objects)
    }

    /// The objects in a folder's manifests and subfolders. Hidden entries and links to folders are passed over.
    fn folder(&self, path: &Path) -> Result<Vec<Value>> {
        let entries = self.tree.dir.join(path).read_dir().into_iter().flatten().flatten();
        let mut entries = Vec::from_iter(entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')));
        entries.sort_by_key(|entry| entry.file_name());
        let mut objects = Vec::new();
        for entry in entries {
            let real = entry.path();
            let is_read = if real.is_dir() { !real.is_symlink() } else { has_kubectl_ending(&real) };
            if is_read {
                objects.extend(self.read(&path.join(entry.file_name()))?);
            }
        }
        Ok(objects)
    }

    /// Builds a kustomization, with the charts that it inflates.
    fn kustomize(&self, path: &Path) -> Result<Vec<Value>> {
        Inputs::new(self.tree).add(path, ".").map_err(|refusal| InputError::new(refusal).in_file(path.display()))?;
        // Kustomize writes the charts that it pulls into the folder.
        let copy = self.sources.scratch()?;
        self.tree.copy_to(&copy)?;
        let command = Command::new(self.programs.get(Program::Kustomize, None)?.path)
            .args(["build", "--enable-helm"])
            .flag("helm-command", self.programs.get(Program::Helm, Some("3"))?.path)
            .flag("load-restrictor", "LoadRestrictionsNone")
            .network(&self.gateway.network())
            .env("HOME", self.sources.scratch()?)
            .dir(copy.join(path));
        self.build(path, &copy, || {
            let output = command.output(LIMIT)?;
            Ok(if output.success() { Ok(output.stdout) } else { Err(helm_error(&output)) })
        })
    }

    /// Renders a chart. By default its release is taken to be named after the folder, and to be in Argo CD's usual namespace.
    fn helm(&self, path: &Path) -> Result<Vec<Value>> {
        let chart = self.sources.chart_within(&self.tree.dir, path, &path.to_string_lossy())?;
        let folder = path.file_name().map_or(chart.info.name.clone(), |name| name.to_string_lossy().into());
        let release = self.by_hand.release.as_deref().unwrap_or(&folder);
        let namespace = self.by_hand.namespace.as_deref().unwrap_or("argocd");
        let mut values = Values::default();
        for file in self.by_hand.values_files.iter() {
            let content = below(Path::new(""), Path::new(file)).and_then(|inside| self.tree.text(&inside));
            let lack = || InputError::new("the repository lacks this values file of the bootstrap").in_file(file);
            values.push_text(file, &content.ok_or_else(lack)?)?;
        }
        values.push_tree(self.by_hand.values.clone().unwrap_or_default().into());
        let helm = Helm::without_cluster(self.programs.get(Program::Helm, None)?, self.sources)?;
        let helm = helm.through(&self.gateway.network());
        self.build(path, &chart.dir, || helm.template(release, namespace, &chart.dir, &values, &["--no-hooks"]))
    }

    /// Parses what `run` builds of `path`. The name of `copy`, the folder that it works in, is kept out of its error.
    fn build(
        &self,
        path: &Path,
        copy: &Path,
        run: impl FnOnce() -> Result<Result<String, String>>,
    ) -> Result<Vec<Value>> {
        self.gateway.take_problem();
        let output = run()?;
        match (output, self.gateway.take_problem()) {
            (Ok(text), _) => {
                Ok(yaml::objects(&path.to_string_lossy(), &text)?.into_iter().map(|document| document.value).collect())
            }
            (Err(_), Some(Problem::Unavailable(why))) => Err(anyhow!("cannot build {}: {why}", path.display())),
            (Err(error), _) => {
                let error = error.replace(&format!("{}/", copy.display()), "");
                Err(InputError::new(format!("it does not build: {error}")).in_file(path.display()).into())
            }
        }
    }
}

/// Whether `kubectl apply` takes this file from a folder. It tells the endings by case, and passes over `.YAML`.
fn has_kubectl_ending(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|taken| ending == *taken))
}
