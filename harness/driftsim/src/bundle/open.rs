//! Unpacks a bundle to run or to replay it.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    InputError,
    plan::{BundledChart, Plan, Selection},
    recording::Recording,
    scenario::{ClusterKind, EngineKind, EngineRange, ScenarioFile},
    yaml::MAX_FILE_BYTES,
};
use driftsim_host::{process::Workspace, sources::Manifests};
use serde_json::Value;

use super::{
    archive::{self, BundleFiles},
    confine,
    manifest::{self, BundleManifest, RecordedTrial},
};

/// A bundle in a private folder, which goes when this is dropped.
pub struct Opened {
    pub plan: Arc<Plan>,
    manifest: BundleManifest,
    _workspace: Workspace,
}

/// Reads a bundle's files and its table of contents into memory.
fn read(path: &Path) -> Result<(BundleFiles, BundleManifest), InputError> {
    let read = || {
        let files =
            archive::read(File::open(path).map_err(|error| InputError::new(format!("cannot read it: {error}")))?)?;
        let malformed = |error| InputError::new(format!("its {} is not valid: {error}", manifest::FILE));
        let no_bundle = || {
            InputError::new(format!("this archive has no {}", manifest::FILE)).help("`driftsim bundle` makes bundles")
        };
        let fields: Value =
            serde_json::from_slice(small(&files, manifest::FILE)?.ok_or_else(no_bundle)?).map_err(malformed)?;
        if fields["version"] != manifest::VERSION {
            let error = InputError::new(format!("this driftsim does not read bundle version {}", fields["version"]));
            return Err(error.help(format!("it reads version {}", manifest::VERSION)));
        }
        Ok((files, serde_json::from_value(fields).map_err(malformed)?))
    };
    read().map_err(|error: InputError| error.in_file(path.display()))
}

/// The bytes of a file that is parsed whole, and so must be within the limit for YAML.
fn small<'a>(files: &'a BundleFiles, name: &str) -> Result<Option<&'a [u8]>, InputError> {
    match files.get(name) {
        Some(file) if file.bytes.len() as u64 > MAX_FILE_BYTES => {
            Err(InputError::new(format!("its {name} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)))
        }
        file => Ok(file.map(|file| &*file.bytes)),
    }
}

/// The recordings in a bundle. Reading them writes nothing to the disk.
pub fn recordings(path: &Path) -> Result<Vec<Recording>, InputError> {
    let (files, manifest) = read(path)?;
    let recording = |RecordedTrial { recording, .. }: &RecordedTrial| {
        let name = format!("{}:{recording}", path.display());
        let file = files.get(recording).ok_or_else(|| InputError::new("the bundle lacks it").in_file(&name))?;
        let mut subject = Recording::read(&name, &*file.bytes)?;
        subject.read_controls(|control| {
            let control = Path::new(recording).with_file_name(control).display().to_string();
            Some(Recording::read(&format!("{}:{control}", path.display()), &*files.get(&control)?.bytes))
        })?;
        Ok(subject)
    };
    manifest.trials.iter().map(recording).collect()
}

impl Opened {
    /// Unpacks the bundle at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let (files, manifest) = read(path)?;
        Self::new(path, &files, manifest)
    }

    /// Writes `files` to a private folder and plans their scenario, unless it names anything outside them. `name` is
    /// for errors.
    pub(super) fn new(name: &Path, files: &BundleFiles, manifest: BundleManifest) -> Result<Self> {
        let refuse = |message: String| InputError::new(message).in_file(name.display());
        let text = small(files, manifest::SCENARIO).map_err(|error| error.in_file(name.display()))?;
        let text = text.ok_or_else(|| refuse(format!("the bundle lacks {}", manifest::SCENARIO)))?;
        let shown = PathBuf::from(format!("{}:{}", name.display(), manifest::SCENARIO));
        let mut file = ScenarioFile::parse(&manifest.scenario, &shown, String::from_utf8_lossy(text).into())?;
        if let Some((path, error)) = confine::escape(serde_json::to_value(&file.scenario)?, &manifest) {
            return Err(file.place(&path, error).into());
        }
        let workspace = Workspace::new()?;
        file.dir = workspace.dir("bundle")?;
        // A chart is delivered as an archive, because a folder's dependencies would be fetched from wherever it says.
        for folder in manifest.charts.keys() {
            let name = folder.strip_prefix("charts/").filter(|name| archive::inside(name).as_deref() == Some(name));
            let name = name
                .filter(|name| !name.contains('/'))
                .ok_or_else(|| refuse(format!("{folder} cannot be a chart's folder")))?;
            let prefix = format!("{folder}/");
            let own =
                files.range(prefix.clone()..).map_while(|(path, content)| Some((path.strip_prefix(&prefix)?, content)));
            if own.clone().any(|(path, content)| confine::is_schema_that_refers_out(path, &content.bytes)) {
                return Err(
                    refuse(format!("a values schema in {folder} refers to a file or an address outside it")).into()
                );
            }
            archive::write(own, File::create(workspace.dir("bundle/charts")?.join(name))?)?;
        }
        let in_chart = |path: &str| path.match_indices('/').any(|(end, _)| manifest.charts.contains_key(&path[..end]));
        for (path, content) in files.iter().filter(|(path, _)| !in_chart(path) && !manifest.charts.contains_key(*path))
        {
            let written = workspace.write(&format!("bundle/{path}"), &content.bytes)?;
            fs::set_permissions(written, fs::Permissions::from_mode(if content.executable { 0o700 } else { 0o600 }))?;
        }
        let dir = file.dir.clone();
        if file.scenario.snapshot.is_some() {
            return Err(file.place("snapshot", InputError::new("a bundle cannot start from a snapshot")).into());
        }
        let mut plan = Plan::new(file)?;
        for (folder, origin) in &manifest.charts {
            let origin = BundledChart { reference: format!("bundle:{}", origin.reference), tag: origin.tag.clone() };
            plan.context.chart_origins.insert(dir.join(folder), origin);
        }
        plan.context.is_bundled = true;
        plan.context.recorded_programs =
            manifest.trials.iter().map(|trial| (trial.engine, trial.programs.clone())).collect();
        let root = dir.canonicalize()?;
        for (folder, path) in &plan.manifests {
            if Manifests::folders(folder)?.iter().any(|base| !base.starts_with(&root)) {
                let error = InputError::new("its kustomization names a folder outside the bundle");
                return Err(plan.file.place(path, error).into());
            }
        }
        Ok(Self { plan: plan.into(), manifest, _workspace: workspace })
    }

    /// A selection for each recorded trial, with its program versions, unless the command line chooses otherwise.
    pub fn selections(&self, chosen: &Selection) -> Vec<Selection> {
        let recorded = &self.manifest.trials;
        let selection = |engine: EngineRange, like: &RecordedTrial| {
            let version = |chosen: &[String], program: &str, applies: bool| match like.programs.get(program) {
                Some(version) if chosen.is_empty() && applies && like.cluster != ClusterKind::Existing => {
                    vec![version.clone()]
                }
                _ => chosen.to_vec(),
            };
            Selection {
                engines: vec![engine],
                helm: version(&chosen.helm, "helm", engine.first == EngineKind::Helm && like.engine == engine),
                argocd: version(&chosen.argocd, "argocd", engine.has(EngineKind::ArgoCd)),
                kubernetes: version(
                    &chosen.kubernetes,
                    "kube-apiserver",
                    chosen.clusters.iter().all(|own| *own == like.cluster),
                ),
                ..chosen.clone()
            }
        };
        let Some(first) = recorded.first() else { return vec![chosen.clone()] };
        let wanted = |like: &&RecordedTrial| chosen.engines.is_empty() || chosen.engines.contains(&like.engine);
        let unrecorded = chosen.engines.iter().filter(|engine| recorded.iter().all(|like| like.engine != **engine));
        (recorded.iter().filter(wanted).map(|like| selection(like.engine, like)))
            .chain(unrecorded.map(|engine| selection(*engine, first)))
            .collect()
    }

    /// Whether the chart's containers ran when the bundle was recorded.
    pub fn ran_pods(&self) -> bool {
        self.manifest.trials.iter().any(|trial| trial.cluster.runs_pods())
    }
}
