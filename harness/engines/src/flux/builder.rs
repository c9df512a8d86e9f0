//! Builds a Kustomization, with its patches and its substitutions, through the real `flux build kustomization`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use driftsim_core::{
    object::{Object, text},
    pods::STAND_IN_VALUE,
    yaml,
};
use driftsim_host::{
    clock::Wait,
    process::{Command, Network},
    programs::{Program, Programs},
    sources::{Inputs, Sources, Tree, below},
};
use serde_json::{Value, json};

use super::objects::KUSTOMIZE_GROUP;
use crate::repository::{digest, placed};

const LIMIT: Duration = Wait::FluxBuild.unscaled();
/// The fields of a Kustomization that decide what it builds.
const FIELDS: [&str; 10] = [
    "commonMetadata",
    "components",
    "ignoreMissingComponents",
    "images",
    "namePrefix",
    "nameSuffix",
    "patches",
    "path",
    "postBuild",
    "targetNamespace",
];

/// The objects, or the program's error.
pub type Built = Result<Vec<Object>, String>;

/// The files that a Kustomization builds from.
#[derive(Clone)]
struct BuildArtifact {
    tree: Arc<Tree>,
    /// A copy of the files for the flux program, which writes into the folder while it builds.
    copy: Arc<Mutex<PathBuf>>,
}

/// Builds Kustomizations from the artifacts that it has been given, and remembers each result.
pub struct KustomizationBuilder {
    programs: Arc<Programs>,
    sources: Arc<Sources>,
    /// The settings that send a build's downloads to the gateway.
    pub network: Network,
    /// The artifacts, by commit.
    artifacts: Mutex<BTreeMap<String, BuildArtifact>>,
    /// The results, by a digest of all that decides them.
    builds: Mutex<BTreeMap<String, Built>>,
}

/// The folder that a Kustomization builds. Flux keeps any path inside the artifact.
pub fn folder_of(spec: &Value) -> PathBuf {
    below(Path::new(""), Path::new(text(&spec["path"]).trim_start_matches('/'))).unwrap_or_default()
}

/// Returns the files that building `spec` reads, or why that is not safe.
pub fn inputs(artifact: &Arc<Tree>, spec: &Value) -> Result<Inputs, String> {
    let mut inputs = Inputs::new(artifact);
    let dir = folder_of(spec);
    inputs.add(&dir, ".")?;
    inputs.add_settings(&dir, &spec["components"]).map(|()| inputs)
}

impl KustomizationBuilder {
    pub fn new(programs: Arc<Programs>, sources: Arc<Sources>, network: Network) -> Self {
        Self { programs, sources, network, artifacts: Mutex::default(), builds: Mutex::default() }
    }

    /// Makes an artifact of the files in `dir`, which must be a scratch folder.
    pub fn add(&self, dir: PathBuf) -> Result<Arc<Tree>> {
        let tree = self.sources.tree(Some(&dir), None)?;
        let artifact = BuildArtifact { tree: tree.clone(), copy: Arc::new(dir.into()) };
        self.artifacts.lock().unwrap().entry(tree.commit.clone()).or_insert(artifact);
        Ok(tree)
    }

    /// The files of the artifact with this commit, if the builder has been given them.
    pub fn artifact(&self, commit: &str) -> Option<Arc<Tree>> {
        Some(self.artifacts.lock().unwrap().get(commit)?.tree.clone())
    }

    /// Builds `spec` from the artifact of `commit`. The spec must have all its variables in `postBuild.substitute`.
    pub fn build(&self, commit: &str, spec: &Value) -> Result<Built> {
        let BuildArtifact { tree, copy } =
            self.artifacts.lock().unwrap().get(commit).cloned().context("the artifact is unknown")?;
        let inputs = match inputs(&tree, spec) {
            Ok(inputs) if tree.dir.join(folder_of(spec)).is_dir() => inputs,
            Ok(_) => return Ok(Err(format!("kustomization path not found: {}", text(&spec["path"])))),
            Err(refusal) => return Ok(Err(refusal)),
        };
        let mut own: Value = FIELDS.iter().filter_map(|field| Some((*field, spec.get(field)?.clone()))).collect();
        let key = digest(&(&own, inputs.digest()));
        if let Some(built) = self.builds.lock().unwrap().get(&key) {
            return Ok(built.clone());
        }
        own["interval"] = "1h".into();
        own["prune"] = true.into();
        own["sourceRef"] = json!({"kind": "GitRepository", "name": "unit"});
        let metadata = json!({"name": "unit", "namespace": "flux-system"});
        let unit = json!({"apiVersion": format!("{KUSTOMIZE_GROUP}/v1"), "kind": "Kustomization", "metadata": metadata, "spec": own});
        let home = self.sources.scratch()?;
        let root = copy.lock().unwrap();
        fs::write(home.join("unit.json"), unit.to_string())?;
        let output = (Command::new(self.programs.get(Program::Flux, None)?.path).args([
            "build",
            "kustomization",
            "unit",
            "--dry-run",
        ]))
        .flag("path", root.join(folder_of(spec)))
        .flag("kustomization-file", home.join("unit.json"))
        .network(&self.network)
        .env("HOME", &home)
        .env("TMPDIR", &home)
        .dir(&*root)
        .output(LIMIT)?;
        let built = match output.success() {
            true => yaml::objects("the build", &output.stdout).map_err(|error| error.to_string()),
            false => Err(output.stderr.trim().trim_start_matches("✗ ").replace(&format!("{}/", root.display()), "")),
        };
        let built = built.map_err(|message| with_names_for_values(message, &spec["postBuild"]["substitute"]));
        let built: Built = built.map(|objects| objects.into_iter().map(|document| unowned(document.value)).collect());
        self.builds.lock().unwrap().insert(key, built.clone());
        Ok(built)
    }
}

/// Puts each variable's name in the place of its value. A failed build may quote a value, and nothing has shown by then
/// whether that is a secret.
fn with_names_for_values(message: String, variables: &Value) -> String {
    let all = variables.as_object().into_iter().flatten().map(|(name, value)| (name, text(value)));
    let mut long = Vec::from_iter(all.filter(|(_, value)| value.len() >= 6 && *value != STAND_IN_VALUE));
    long.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    long.into_iter().fold(message, |message, (name, value)| message.replace(value, &format!("${{{name}}}")))
}

/// Removes the labels with which the flux program marks an object as that of the Kustomization it built.
fn unowned(mut object: Value) -> Object {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let mut labels = metadata.remove("labels").and_then(|labels| labels.as_object().cloned()).unwrap_or_default();
        labels.retain(|label, _| {
            ![format!("{KUSTOMIZE_GROUP}/name"), format!("{KUSTOMIZE_GROUP}/namespace")].contains(label)
        });
        metadata.extend((!labels.is_empty()).then(|| ("labels".into(), labels.into())));
    }
    placed(object, None)
}
