//! Finds scenario files and reads them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{SCENARIO_VERSION, Scenario};
use crate::{InputError, yaml};

const ENDINGS: [&str; 2] = [".scenario.yaml", ".scenario.yml"];

/// A scenario with its name, the folder that its paths start from, and its text for placing errors.
#[derive(Clone, Debug)]
pub struct ScenarioFile {
    pub name: String,
    pub dir: PathBuf,
    pub scenario: Scenario,
    /// `None` for a scenario that a command built.
    source: Option<ScenarioText>,
}

/// A scenario's file as it was read, kept to give errors their line.
#[derive(Clone, Debug)]
struct ScenarioText {
    file: String,
    text: String,
}

impl ScenarioFile {
    /// A scenario that a command built. Its paths start from the current folder.
    pub fn built(name: impl Into<String>, scenario: Scenario) -> Self {
        Self { name: name.into(), dir: PathBuf::new(), scenario, source: None }
    }

    /// Reads the scenario file at `path`.
    #[inline]
    pub fn read(name: &str, path: &Path) -> Result<Self, InputError> {
        Self::parse(name, path, yaml::read_text(path)?)
    }

    /// Reads a scenario from `text`, which is the content of the file at `path`.
    // Inlined, so that the large parser is compiled once, in the crate that also reads driftsim.yaml with most of it.
    #[inline]
    pub fn parse(name: &str, path: &Path, text: String) -> Result<Self, InputError> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }

        let file = path.display().to_string();
        let dir = path.parent().unwrap_or(Path::new("")).into();
        let mut loaded = Self {
            name: name.into(),
            dir,
            scenario: Scenario::default(),
            source: Some(ScenarioText { file: file.clone(), text: text.clone() }),
        };
        // The version first: a newer file's unknown keys are not the user's mistake.
        if let Ok(Some(Head { version })) = yaml::parse(&file, &text)
            && version != SCENARIO_VERSION
        {
            let error = InputError::new(format!("this driftsim does not read scenario version {version}"));
            return Err(loaded.place("version", error.help(format!("it reads version {SCENARIO_VERSION}"))));
        }
        loaded.scenario = yaml::parse(&file, &text).map_err(|error| error.quoting(&text))?.ok_or_else(|| {
            InputError::new("the file is empty")
                .in_file(&file)
                .help("a scenario needs `version`, `releases` and `steps`")
        })?;
        loaded.restore_versions(&text);
        Ok(loaded)
    }

    /// Gives `error` the position of the node at `path`, such as `steps.2.install.chart`, unless it has one in another file.
    pub fn place(&self, path: &str, error: InputError) -> InputError {
        let Some(ScenarioText { file, text }) = self.source.as_ref().filter(|_| !error.has_position()) else {
            return error;
        };
        match yaml::locate(text, path) {
            Some((line, column)) => error.nested().at(file, line, column).quoting(text),
            None => error.nested().in_file(file),
        }
    }

    /// Gives the matrix's versions back their digits, where YAML has read `1.30` as 1.3.
    fn restore_versions(&mut self, text: &str) {
        let matrix = &mut self.scenario.matrix;
        for (axis, versions) in
            [("helm", &mut matrix.helm), ("argocd", &mut matrix.argocd), ("kubernetes", &mut matrix.kubernetes)]
        {
            versions.restore_digits(text, &format!("matrix.{axis}"));
        }
    }
}

/// The scenario files under `path`, sorted, each with a name made from its place below `path`. A file is returned whatever its name.
pub fn find(path: &Path) -> Result<Vec<(String, PathBuf)>, InputError> {
    let unreadable = |path: &Path, error| InputError::new(format!("cannot read it: {error}")).in_file(path.display());
    if !fs::metadata(path).map_err(|error| unreadable(path, error))?.is_dir() {
        return Ok(vec![(name_of(path, path), path.into())]);
    }
    let mut files = BTreeSet::new();
    let mut seen = BTreeSet::new();
    let mut folders = vec![path.to_path_buf()];
    while let Some(folder) = folders.pop() {
        // Symbolic links are followed, each folder once.
        if !seen.insert(folder.canonicalize().map_err(|error| unreadable(&folder, error))?) {
            continue;
        }
        for entry in fs::read_dir(&folder).map_err(|error| unreadable(&folder, error))? {
            let entry = entry.map_err(|error| unreadable(&folder, error))?;
            let name = entry.file_name().to_string_lossy().to_lowercase();
            if name.starts_with('.') {
                continue;
            } else if entry.path().is_dir() {
                folders.push(entry.path());
            } else if ENDINGS.iter().any(|ending| name.ends_with(ending)) {
                files.insert(entry.path());
            }
        }
    }
    if files.is_empty() {
        let error = InputError::new("the folder holds no scenario").in_file(path.display());
        return Err(error.help("scenario files are named *.scenario.yaml or *.scenario.yml"));
    }
    Ok(files.into_iter().map(|file| (name_of(&file, path), file)).collect())
}

/// A scenario's name: its path below `root`, or its folder and file name if that is longer, without the ending.
fn name_of(file: &Path, root: &Path) -> String {
    let depth = file.strip_prefix(root).map_or(0, |below| below.iter().count()).max(2);
    let absolute = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let mut parts: Vec<_> =
        absolute.with_extension("").iter().rev().take(depth).map(|part| part.to_string_lossy().into_owned()).collect();
    parts.reverse();
    parts.join("/").trim_end_matches(".scenario").into()
}
