//! What we need of Chart.yaml and the files beside it.

use driftsim_core::{InputError, yaml};
use serde::{Deserialize, de::DeserializeOwned};

use super::files::Files;

pub(super) const FILE: &str = "Chart.yaml";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: String,
    pub version: String,
    pub app_version: Option<String>,
}

/// The list in Chart.yaml and Chart.lock, or in the requirements files of `apiVersion: v1`.
#[derive(Deserialize)]
struct Listing {
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Deserialize)]
pub(super) struct Dependency {
    pub name: String,
    pub version: Option<String>,
    pub repository: Option<String>,
}

/// The dependencies in the first of `names` that lists any.
pub(super) fn dependencies(files: &Files, names: [&str; 2]) -> Result<Vec<Dependency>, InputError> {
    for name in names {
        if let Some(Listing { dependencies: Some(listed) }) = document(files, name)? {
            return Ok(listed);
        }
    }
    Ok(Vec::new())
}

impl Metadata {
    pub(super) fn of(files: &Files) -> Result<Self, InputError> {
        let metadata: Self = document(files, FILE)?.ok_or_else(|| {
            InputError::new(format!("{FILE} is missing or empty")).help("check the path, and the chart's .helmignore")
        })?;
        // The name becomes a folder's.
        if ["", ".", ".."].contains(&&*metadata.name) || metadata.name.contains(['/', '\\', '\0']) {
            return Err(InputError::new(format!("`{}` cannot be a chart's name", metadata.name)).in_file(FILE));
        }
        Ok(metadata)
    }
}

/// `None` if the file is missing or empty.
pub(super) fn document<T: DeserializeOwned>(files: &Files, name: &str) -> Result<Option<T>, InputError> {
    let Some(bytes) = files.get(name) else { return Ok(None) };
    yaml::parse(name, String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}'))
}
