//! The objects in the file or folder that a person applies by hand.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use driftsim_core::{InputError, yaml};
use driftsim_host::{
    process::Command,
    programs::{Program, Programs},
    sources::{Inputs, KUSTOMIZATIONS, Sources, Tree, helm_error, is_manifest},
};
use serde_json::Value;

use crate::repository::{Problem, SourceGateway};

const LIMIT: Duration = Duration::from_secs(300);

/// A kustomization or a Chart.yaml stands for its folder.
pub(super) fn built_from(path: &Path) -> &Path {
    let is_index = KUSTOMIZATIONS.iter().chain(&["Chart.yaml"]).any(|name| path.ends_with(name));
    path.parent().filter(|_| is_index).unwrap_or(path)
}

pub(super) struct BootstrapReader<'a> {
    pub programs: &'a Programs,
    pub sources: &'a Sources,
    pub gateway: &'a SourceGateway,
    pub tree: &'a Arc<Tree>,
}

impl BootstrapReader<'_> {
    /// A chart is rendered, a kustomization is built, and any other folder is searched. A path that does not exist is empty.
    pub fn read(&self, path: &Path) -> Result<Vec<Value>> {
        let path = built_from(path);
        let real = self.tree.dir.join(path);
        if real.is_file() {
            let name = path.display().to_string();
            let documents = yaml::documents(&name, &yaml::decode(&name, &std::fs::read(&real)?)?)?;
            let opened =
                documents.into_iter().flat_map(|it| it.value["items"].as_array().cloned().unwrap_or(vec![it.value]));
            return Ok(opened
                .filter(|it| {
                    it["apiVersion"].is_string() && it["kind"].is_string() && it["metadata"]["name"].is_string()
                })
                .collect());
        } else if KUSTOMIZATIONS.iter().any(|name| real.join(name).is_file()) {
            return self.kustomize(path);
        } else if real.join("Chart.yaml").is_file() {
            return self.helm(path);
        }
        let mut names: Vec<_> = real
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| !it.path().is_symlink() || it.path().is_file())
            .map(|it| it.file_name())
            .collect();
        names.sort();
        let inside =
            names.into_iter().filter(|name| !name.to_string_lossy().starts_with('.')).map(|name| path.join(name));
        let found = inside.filter(|it| is_manifest(it) || self.tree.dir.join(it).is_dir()).map(|it| self.read(&it));
        Ok(found.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn kustomize(&self, path: &Path) -> Result<Vec<Value>> {
        Inputs::new(self.tree).add(path, ".").map_err(|refusal| InputError::new(refusal).in_file(path.display()))?;
        // Kustomize writes the charts that it pulls into the folder.
        let copy = self.sources.scratch()?;
        Command::new("cp").arg("-R").arg(self.tree.dir.join(".")).arg(&copy).read(LIMIT)?;
        let command = (Command::new(self.programs.get(Program::Kustomize, None)?.path)
            .args(["build", "--enable-helm"]))
        .flag("helm-command", self.programs.get(Program::Helm, Some("3"))?.path)
        .flag("load-restrictor", "LoadRestrictionsNone")
        .network(&self.gateway.network())
        .dir(copy.join(path));
        self.objects(path, &command, &format!("{}/", copy.display()))
    }

    /// Its release is taken to be named after the folder, and to be in Argo CD's usual namespace.
    fn helm(&self, path: &Path) -> Result<Vec<Value>> {
        let chart = self.sources.chart_within(&self.tree.dir, path, &path.to_string_lossy())?;
        let release = path.file_name().map_or(chart.info.name.clone(), |name| name.to_string_lossy().into());
        let command = (Command::new(self.programs.get(Program::Helm, None)?.path).network(&self.gateway.network()))
            .args(["template", "--namespace=argocd", "--no-hooks", "--", &release])
            .arg(&chart.dir);
        self.objects(path, &command, &format!("{}/", chart.dir.display()))
    }

    fn objects(&self, path: &Path, command: &Command, folder: &str) -> Result<Vec<Value>> {
        self.gateway.take_problem();
        let output = command.clone().env("HOME", self.sources.scratch()?).output(LIMIT)?;
        match self.gateway.take_problem() {
            _ if output.success() => {
                Ok(yaml::objects(&path.to_string_lossy(), &output.stdout)?.into_iter().map(|it| it.value).collect())
            }
            Some(Problem::Unavailable(why)) => Err(anyhow!("cannot build {}: {why}", path.display())),
            _ => Err(InputError::new(format!("it does not build: {}", helm_error(&output).replace(folder, "")))
                .in_file(path.display())
                .into()),
        }
    }
}
