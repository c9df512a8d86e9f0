//! Makes a bundle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    object::items,
    plan::Plan,
    recording::{Event, Placeholders, Recording},
    report::counted,
    scenario::{OneOrMany, Repository},
};
use serde_json::Value;

use super::{
    Opened,
    archive::{self, BundleFile, BundleFiles},
    confine, flatten,
    manifest::{self, BundleManifest, ChartOrigin, RecordedTrial},
    secrets::{self, SecretFinder},
};
use crate::runner::Runner;

/// A bundle that is being made, in memory.
pub struct BundleDraft {
    files: BundleFiles,
    manifest: BundleManifest,
    placeholders: Placeholders,
    /// What the person who makes the bundle should know.
    remarks: Vec<String>,
}

impl BundleDraft {
    /// Gathers what `plan` delivers. Its charts are rendered with the Helm of version `helm` to find their secrets.
    pub fn new(runner: &Runner, plan: &Plan, helm: Option<&str>) -> Result<Self> {
        runner.fetch_sources(plan)?;
        let mut files = BundleFiles::new();
        let mut charts = BTreeMap::new();
        let mut folders = BTreeMap::new();
        for (reference, number) in plan.charts.keys().zip(1..) {
            let chart = runner.sources().chart(reference)?;
            let title = format!("{}-{}", chart.info.name, chart.info.version);
            let folder =
                format!("charts/{number}-{}", title.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-"));
            add_folder(runner, &chart.dir, &folder, &mut files)?;
            charts.insert(
                folder.clone(),
                ChartOrigin { reference: chart.info.reference.clone(), tag: chart.info.tag.clone() },
            );
            folders.insert(reference, folder);
        }
        let mut manifests = BTreeMap::new();
        for (dir, number) in plan.manifests.keys().zip(1..) {
            let copy = runner.sources().manifests(dir)?;
            let folder = format!("manifests/{number}");
            add_folder(runner, &copy.root, &folder, &mut files)?;
            manifests.insert(dir, Path::new(&folder).join(&copy.path).components().collect());
        }
        let (repositories, mut remarks) = add_repositories(runner, plan, &mut files)?;
        let mut scenario = flatten::flatten(plan, &folders, &manifests, &repositories)?;
        remarks.extend(add_programs(&mut scenario, &plan.dir, &mut files)?);
        let schemas = files.extract_if(.., |path, content| confine::is_schema_that_refers_out(path, &content.bytes));
        remarks.extend(
            schemas.map(|(path, _)| format!("{path} is left out, because it refers to other files or addresses")),
        );
        let found = SecretFinder::search(runner, plan, helm, &scenario, &files)?;
        let mut placeholders = Placeholders::new(&found.sources);
        remarks.extend(found.unrendered.iter().map(|step| {
            format!("the source of step {step} does not render without a cluster, so its secrets were told by their keys alone")
        }));
        files.iter_mut().for_each(|(path, content)| secrets::replace(&mut placeholders, path, content));
        placeholders.value(&mut scenario);
        flatten::drop_outdated_sets(&mut scenario);
        files.insert(manifest::SCENARIO.into(), flatten::scenario_text(&scenario).into());
        archive::check_size(&files)?;
        let driftsim = env!("CARGO_PKG_VERSION").into();
        let scenario = plan.file.name.clone();
        let manifest = BundleManifest { version: manifest::VERSION, driftsim, scenario, charts, trials: Vec::new() };
        Ok(Self { files, manifest, placeholders, remarks })
    }

    /// The bundle as its receiver will have it.
    pub fn open(&self, name: &Path) -> Result<Opened> {
        Opened::new(name, &self.files, self.manifest.clone())
    }

    /// Adds a recording of the scenario as its user has it. `file` names it in errors.
    pub fn add_earlier(
        &mut self,
        runner: &Runner,
        plan: &Plan,
        file: &Path,
        recording: &Recording,
    ) -> Result<Recording> {
        let digests = plan.charts.keys().map(|chart| Ok(runner.sources().chart(chart)?.info.digest.clone()));
        let digests = digests.collect::<Result<Vec<_>>>()?;
        let foreign_chart = recording.entries.iter().any(|entry| {
            matches!(&entry.event, Event::StepStart(start) if !start.repository && start.chart.iter().any(|chart| !digests.contains(&chart.digest)))
        });
        if foreign_chart || recording.header.steps.iter().ne(plan.steps.iter().map(|step| &step.name)) {
            let error = InputError::new("this was recorded with other steps or other charts than the scenario has");
            return Err(error.in_file(file.display()).help("leave out --recording to record it again").into());
        }
        self.add(recording)
    }

    /// Adds a recording, and returns it as the bundle holds it.
    pub fn add(&mut self, recording: &Recording) -> Result<Recording> {
        let stem = format!("{}-{}", self.manifest.trials.len() + 1, recording.header.engine);
        let mut subject = recording.clone();
        let mut controls = BTreeMap::new();
        for (control, number) in subject.header.controls.iter_mut().zip(1..) {
            let Some(recording) = &control.recording else { continue };
            let file = format!("controls/{stem}-{number}.jsonl");
            controls.insert(file.clone(), self.store(format!("recordings/{file}"), recording)?);
            control.file = Some(file);
        }
        let path = format!("recordings/{stem}.jsonl");
        self.manifest.trials.push(RecordedTrial::of(&recording.header, path.clone()));
        let mut held = self.store(path, &subject)?;
        held.read_controls(|file| controls.remove(file).map(Ok))?;
        Ok(held)
    }

    /// Adds one recording's file with placeholders for its secrets, and returns what that file holds.
    fn store(&mut self, path: String, recording: &Recording) -> Result<Recording> {
        let mut written = Vec::new();
        recording.write(&mut written)?;
        let mut lines = String::new();
        // The trial knew fewer secrets than we do if it ran with the real ones.
        for line in written.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            let mut value = serde_json::from_slice(line)?;
            self.replace_strings(&mut value);
            lines += &format!("{value}\n");
        }
        let held = Recording::read(&path, lines.as_bytes())?;
        self.files.insert(path, lines.into());
        Ok(held)
    }

    /// Replaces the known secrets in every string of `value`.
    fn replace_strings(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.placeholders.text(text),
            Value::Array(list) => list.iter_mut().for_each(|item| self.replace_strings(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.replace_strings(item)),
            _ => {}
        }
    }

    /// Writes the bundle, and returns what to tell the person who makes it.
    pub fn write(mut self, to: impl Write) -> Result<Vec<String>> {
        self.files.insert(manifest::FILE.into(), (serde_json::to_string_pretty(&self.manifest)? + "\n").into());
        archive::check_size(&self.files)?;
        archive::write(self.files.iter().map(|(path, content)| (path.as_str(), content)), to)?;
        let held = format!(
            "it holds the scenario, {} and {}, with placeholders for {}",
            counted(self.manifest.charts.len(), "chart"),
            counted(self.manifest.trials.len(), "recording"),
            counted(self.placeholders.count(), "secret"),
        );
        Ok([held].into_iter().chain(self.remarks).collect())
    }
}

/// Adds the files of each state of a repository. Returns, by step, how the bundle's scenario names it, and a remark.
fn add_repositories(
    runner: &Runner,
    plan: &Plan,
    files: &mut BundleFiles,
) -> Result<(BTreeMap<String, Repository>, Vec<String>)> {
    let mut steps = BTreeMap::new();
    let mut remarks = BTreeSet::new();
    for (delivery, source) in
        plan.deliveries().filter_map(|delivery| Some((delivery, delivery.source.as_repository()?)))
    {
        remarks.insert(
            "charts and git repositories that its manifests name are not in it, and are fetched when it runs"
                .to_string(),
        );
        let Some(root) = &source.root else { continue };
        let tree = runner.sources().tree(Some(root), source.revision.as_deref())?;
        let folder = format!("repository/{}", &tree.commit[..12]);
        for file in tree.files_under(Path::new("")).filter(|file| tree.dir.join(file).is_file()) {
            files.insert(format!("{folder}/{}", file.display()), fs::read(tree.dir.join(file))?.into());
        }
        remarks.insert("it holds every file of the repository, so look through it before you share it".into());
        let remotes = runner.sources().repository_at(root)?.map(|git| git.addresses()).unwrap_or_default();
        let urls = remotes
            .iter()
            .filter(|address| address.scheme() != "file")
            .map(ToString::to_string)
            .chain(source.urls.clone());
        steps.insert(
            delivery.step.clone(),
            Repository { root: Some(folder.into()), url: OneOrMany(urls.collect()), ..Repository::default() },
        );
    }
    Ok((steps, remarks.into_iter().collect()))
}

/// Adds the files of `dir` as `folder`. Packed dependencies are unpacked, so that their secrets can be found and a
/// reader can see them.
fn add_folder(runner: &Runner, dir: &Path, folder: &str, files: &mut BundleFiles) -> Result<()> {
    let unreadable = || format!("cannot read {}", dir.display());
    for entry in fs::read_dir(dir).with_context(unreadable)? {
        let entry = entry.with_context(unreadable)?;
        let path = entry.path();
        let below = format!("{folder}/{}", entry.file_name().to_string_lossy());
        match below.strip_suffix(".tgz").filter(|_| folder.ends_with("/charts")) {
            _ if path.is_dir() => add_folder(runner, &path, &below, files)?,
            Some(unpacked) => {
                add_folder(runner, &runner.sources().chart(&ChartRef::Local(path))?.dir, unpacked, files)?
            }
            None => drop(files.insert(below, fs::read(path).with_context(unreadable)?.into())),
        }
        // Archives within archives could otherwise fill the memory.
        if entry.file_name().as_encoded_bytes().ends_with(b".tgz") {
            archive::check_size(files)?;
        }
    }
    Ok(())
}

/// Adds the files in the scenario's folder that its commands name. Returns a remark on each file elsewhere.
fn add_programs(scenario: &mut Value, dir: &Path, files: &mut BundleFiles) -> Result<Vec<String>> {
    let mut words = Vec::new();
    confine::visit(scenario, "", &mut |key, _, value| {
        if ["command", "postRenderer"].contains(&key) {
            words.extend(items(value).iter().filter_map(Value::as_str).map(String::from));
        }
    });
    let mut remarks = Vec::new();
    for word in words.iter().filter(|word| dir.join(word).is_file()) {
        let Some(path) = archive::inside(word) else {
            remarks.push(format!("{word} is outside the scenario's folder, and is not in the bundle"));
            continue;
        };
        let read = |file: &Path| {
            Ok(BundleFile { bytes: fs::read(file)?, executable: file.metadata()?.permissions().mode() & 0o100 != 0 })
        };
        let content: std::io::Result<_> = read(&dir.join(word));
        files.insert(path, content.with_context(|| format!("cannot read {word}"))?);
    }
    remarks.sort();
    remarks.dedup();
    Ok(remarks)
}
