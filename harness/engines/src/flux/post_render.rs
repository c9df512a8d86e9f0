//! Flux's post-rendering, for a helm program.
//!
//! Helm 4 post-renders only through a plugin, which must be a program. Ours is a line of
//! shell that leaves its input in a folder, and waits for a thread of this process to answer.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use driftsim_cluster::Worker;
use driftsim_core::{
    object::Object,
    scenario::engines::{FluxOptions, flux::Kustomize},
    values::merge,
    yaml,
};
use driftsim_host::{
    clock::Wait,
    process::{Command, Network},
    programs::{Program, Programs},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::objects::{ReleaseAddress, without_nulls};
use crate::helm::Helm;

const PLUGIN: &str = "driftsim-flux";
/// The plugin's program. It leaves its input in the folder `$0`, waits until that has been taken, and prints the answer.
const SCRIPT: &str = r#"f="$0/$$"; cat >"$f" && mv "$f" "$f.in" || exit; while [ -e "$f.in" ]; do sleep 0.01; done; cat "$f.out" && rm "$f.out""#;
const LIMIT: Duration = Wait::FluxPostRenderer.unscaled();

/// Answers every helm that is run with [`args`](Self::args), until it is dropped.
pub struct FluxPostRenderer {
    _worker: Worker,
    spool: TempDir,
    error: Arc<Mutex<Option<String>>>,
}

impl FluxPostRenderer {
    pub fn start(helm: &Helm, programs: &Programs, release: &ReleaseAddress, options: &FluxOptions) -> Result<Self> {
        install_plugin(helm).context("cannot write a Helm plugin")?;
        let rounds: Vec<Kustomize> =
            options.post_renderers.iter().flatten().map(|renderer| renderer.kustomize.clone()).collect();
        let kubectl = if rounds.is_empty() { PathBuf::new() } else { programs.get(Program::Kubectl, None)?.path };
        let mut metadata = json!(options.common_metadata.clone().unwrap_or_default());
        merge(&mut metadata["labels"], &release.origin_labels());
        let spool = tempfile::tempdir_in(helm.home())?;
        let error = Arc::new(Mutex::new(None));
        let edits = Edits { rounds, kubectl, metadata, dir: spool.path().into() };
        let result = error.clone();
        let worker = Worker::spawn("the post-renderer", move |stop| {
            while !stop.is_set() {
                for input in fs::read_dir(&edits.dir)?.flatten().map(|entry| entry.path()) {
                    if input.extension().is_some_and(|extension| extension == "in") {
                        *result.lock().unwrap() = edits.answer(&input).err().map(|error| format!("{error:#}"));
                        fs::remove_file(&input)?;
                    }
                }
                std::thread::sleep(Duration::from_millis(10));
            }
            Ok(())
        });
        Ok(Self { _worker: worker, spool, error })
    }

    /// Returns the arguments with which Helm uses this post-renderer.
    pub fn args(&self) -> Vec<String> {
        let args =
            ["-c", SCRIPT, &self.spool.path().to_string_lossy()].map(|arg| format!("--post-renderer-args={arg}"));
        [format!("--post-renderer={PLUGIN}")].into_iter().chain(args).collect()
    }

    /// Returns why the last input got no answer. Helm does not pass a plugin's error on.
    pub fn error(&self) -> Option<String> {
        self.error.lock().unwrap().clone()
    }
}

fn install_plugin(helm: &Helm) -> Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock();
    let dir = helm.home().join("plugins").join(PLUGIN);
    if !dir.exists() {
        let plugin = json!({
            "apiVersion": "v1", "type": "postrenderer/v1", "name": PLUGIN, "version": "1.0.0",
            "runtime": "subprocess", "runtimeConfig": {"platformCommand": [{"command": "/bin/sh"}]},
        });
        fs::create_dir_all(&dir)?;
        fs::write(dir.join("plugin.yaml"), plugin.to_string())?;
    }
    Ok(())
}

/// What a HelmRelease does to a rendered manifest: its Kustomize post-renderers, then its labels and annotations.
struct Edits {
    rounds: Vec<Kustomize>,
    kubectl: PathBuf,
    metadata: Value,
    dir: PathBuf,
}

impl Edits {
    /// Writes the edited manifest beside `input`. The helm program hands its hooks over too, which Flux's Helm does not, so
    /// those go back as they came.
    fn answer(&self, input: &Path) -> Result<()> {
        let mut hooks = Vec::new();
        let mut objects = Vec::new();
        let manifest = fs::read_to_string(input)?;
        for document in
            manifest.split_inclusive("\n---\n").map(|document| document.strip_suffix("---\n").unwrap_or(document))
        {
            let parsed = read(document)?;
            if parsed.iter().any(|object| object["metadata"]["annotations"]["helm.sh/hook"].is_string()) {
                hooks.push(document.to_string());
            } else {
                // Flux's post-renderers are stricter than Helm about a key that is given twice.
                yaml::parse::<Value>("the rendered manifest", document)?;
                objects.extend(parsed);
            }
        }
        refuse_duplicates(&objects)?;
        for round in &self.rounds {
            objects = self.kustomize(round, &objects)?;
        }
        for object in &mut objects {
            for map in ["labels", "annotations"].into_iter().filter(|map| self.metadata[map] != json!({})) {
                merge(&mut object["metadata"][map], &self.metadata[map]);
            }
        }
        let documents: Vec<String> = objects.iter().map(write).chain(hooks).collect();
        // Helm takes empty output for a fault.
        let output = if documents.is_empty() { "---\n".into() } else { documents.join("---\n") };
        Ok(fs::write(input.with_extension("out"), output)?)
    }

    fn kustomize(&self, round: &Kustomize, objects: &[Value]) -> Result<Vec<Value>> {
        let dir = tempfile::tempdir_in(&self.dir)?;
        let mut kustomization = without_nulls(json!(round));
        kustomization["resources"] = json!(["objects.yaml"]);
        fs::write(dir.path().join("kustomization.yaml"), write(&kustomization))?;
        fs::write(
            dir.path().join("objects.yaml"),
            objects.iter().map(|object| format!("---\n{}", write(object))).collect::<String>(),
        )?;
        let output = Command::new(&self.kubectl)
            .network(&Network::closed())
            .arg("kustomize")
            .arg(dir.path())
            .env("HOME", dir.path())
            .output(LIMIT)?;
        ensure!(output.success(), "{}", output.stderr.trim().trim_start_matches("error: "));
        read(&output.stdout)
    }
}

fn read(text: &str) -> Result<Vec<Value>> {
    Ok(yaml::objects("the rendered manifest", text)?.into_iter().map(|document| document.value).collect())
}

/// Writes an object as JSON, so that no YAML reader takes a string for a number or a boolean.
fn write(object: &Value) -> String {
    format!("{object}\n")
}

/// Fails if an object is rendered twice, as Flux's post-renderers do. Helm itself would apply both.
fn refuse_duplicates(objects: &[Value]) -> Result<()> {
    let mut seen = BTreeSet::new();
    for object in objects.iter().cloned().map(Object::from) {
        if !seen.insert((object.api_version().to_string(), object.key())) {
            bail!("the chart renders {} twice", object.key());
        }
    }
    Ok(())
}
