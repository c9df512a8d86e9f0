//! Builds Kustomizations, with their patches and their substitutions, and builds none twice.

mod kept;
mod program;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use driftsim_core::object::{Object, text};
use driftsim_host::{
    process::Network,
    programs::{Program, Programs},
    sources::{Inputs, Sources, Tree, below},
};
use serde_json::{Value, json};

use self::{kept::KeptBuilds, program::FluxBuild};
use super::objects::KUSTOMIZE_GROUP;
use crate::repository::digest;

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
/// How many Kustomizations one run of the flux program builds at most. Its start costs more than most builds.
const BATCH: usize = 200;

/// The objects, or the program's error.
pub type Built = Result<Vec<Object>, String>;

/// For how long a build may be remembered.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keeping {
    /// The build may hold what only this run has been told.
    ForThisRun,
    /// The build holds nothing but what the repository's own files give, so it may go into the cache folder.
    BetweenRuns,
}

/// The files that a Kustomization builds from.
#[derive(Clone)]
struct BuildArtifact {
    tree: Arc<Tree>,
    /// A copy of the files for the flux program, which writes into the folder while it builds.
    copy: Arc<Mutex<PathBuf>>,
}

/// One Kustomization that is ready to be built.
struct BuildJob {
    /// The [`FIELDS`] of its spec.
    settings: Value,
    inputs: Inputs,
    /// A digest of the settings and the files.
    key: String,
}

/// Builds Kustomizations from the artifacts that it has been given, and remembers each result.
pub struct KustomizationBuilder {
    programs: Arc<Programs>,
    sources: Arc<Sources>,
    /// The settings that send a build's downloads to the gateway.
    pub network: Network,
    /// The artifacts, by commit.
    artifacts: Mutex<BTreeMap<String, BuildArtifact>>,
    /// What [`Self::inputs`] has found, by the artifact's commit, the folder and the components.
    inputs: Mutex<BTreeMap<String, Result<Inputs, String>>>,
    /// The results, by their jobs' keys.
    builds: Mutex<BTreeMap<String, Built>>,
    kept: KeptBuilds,
}

/// The folder that a Kustomization builds. Flux keeps any path inside the artifact.
pub fn folder_of(spec: &Value) -> PathBuf {
    below(Path::new(""), Path::new(text(&spec["path"]).trim_start_matches('/'))).unwrap_or_default()
}

impl KustomizationBuilder {
    pub fn new(programs: Arc<Programs>, sources: Arc<Sources>, network: Network) -> Self {
        let kept = KeptBuilds::in_cache(programs.cache());
        Self {
            programs,
            sources,
            network,
            artifacts: Mutex::default(),
            inputs: Mutex::default(),
            builds: Mutex::default(),
            kept,
        }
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

    /// Returns the files that building `spec` reads, or why that is not safe.
    pub fn inputs(&self, artifact: &Arc<Tree>, spec: &Value) -> Result<Inputs, String> {
        let dir = folder_of(spec);
        let search = || {
            let mut inputs = Inputs::new(artifact);
            inputs.add(&dir, ".")?;
            inputs.add_settings(&dir, &json!({"components": spec["components"]})).map(|()| inputs)
        };
        let name = format!("{} {} {}", artifact.commit, dir.display(), spec["components"]);
        self.inputs.lock().unwrap().entry(name).or_insert_with(search).clone()
    }

    /// Builds `spec` from the artifact of `commit`. The spec must have all its variables in `postBuild.substitute`.
    pub fn build(&self, commit: &str, spec: &Value, keeping: Keeping) -> Result<Built> {
        Ok(self.build_all(commit, &[spec], keeping)?.remove(0))
    }

    /// As [`Self::build`], for several specs. That is much quicker than building one after the other.
    pub fn build_all(&self, commit: &str, specs: &[&Value], keeping: Keeping) -> Result<Vec<Built>> {
        let artifact = self.artifacts.lock().unwrap().get(commit).cloned().context("the artifact is unknown")?;
        let jobs = Vec::from_iter(specs.iter().map(|spec| self.job(&artifact.tree, spec)));
        let is_new = |job: &&BuildJob| !self.builds.lock().unwrap().contains_key(&job.key);
        let new: BTreeMap<_, _> = jobs.iter().flatten().filter(is_new).map(|job| (&job.key, job)).collect();
        if !new.is_empty() {
            self.run(&artifact, new.into_values().collect(), keeping)?;
        }
        let builds = self.builds.lock().unwrap();
        Ok(jobs.into_iter().map(|job| builds[&job?.key].clone()).collect())
    }

    /// The job for a spec, or why it cannot be built.
    fn job(&self, artifact: &Arc<Tree>, spec: &Value) -> Result<BuildJob, String> {
        let inputs = self.inputs(artifact, spec)?;
        if !artifact.dir.join(folder_of(spec)).is_dir() {
            return Err(format!("kustomization path not found: {}", text(&spec["path"])));
        }
        let mut settings: Value = FIELDS.iter().filter_map(|field| Some((*field, spec.get(field)?.clone()))).collect();
        settings["path"] = json!(Path::new(".").join(folder_of(spec)));
        let key = digest(&(&settings, inputs.digest()));
        Ok(BuildJob { settings, inputs, key })
    }

    /// Gives each job a result in `builds`, from the cache folder or from the flux program.
    fn run(&self, artifact: &BuildArtifact, jobs: Vec<&BuildJob>, keeping: Keeping) -> Result<()> {
        let flux = self.programs.get(Program::Flux, None)?;
        let kept_name = |job: &BuildJob| {
            let may_be_kept = keeping == Keeping::BetweenRuns && job.inputs.is_complete();
            may_be_kept.then(|| digest(&(env!("CARGO_PKG_VERSION"), &flux.path, &flux.version, &job.key)))
        };
        let mut open = Vec::new();
        for job in jobs {
            match kept_name(job).and_then(|name| self.kept.read(&name)) {
                Some(objects) => drop(self.builds.lock().unwrap().insert(job.key.clone(), Ok(objects))),
                None => open.push(job),
            }
        }
        let root = artifact.copy.lock().unwrap();
        let program = FluxBuild { flux: &flux.path, network: &self.network, sources: &self.sources, root: &root };
        // In a batch, the flux program would go on to build the Kustomizations that a job declares.
        let is_leaf = |job: &&BuildJob| {
            job.inputs.is_complete()
                && !job.inputs.texts().any(|text| text.contains(KUSTOMIZE_GROUP) && text.contains("sourceRef"))
        };
        let (leaves, parents): (Vec<_>, Vec<_>) = open.into_iter().partition(is_leaf);
        for batch in leaves.chunks(BATCH).chain(parents.chunks(1)) {
            let settings = Vec::from_iter(batch.iter().map(|job| &job.settings));
            for (job, built) in batch.iter().zip(program.build(&settings)?) {
                if let Some((name, objects)) = kept_name(job).zip(built.as_ref().ok()) {
                    self.kept.write(&name, objects);
                }
                self.builds.lock().unwrap().insert(job.key.clone(), built);
            }
        }
        Ok(())
    }
}
