//! What we need of Chart.yaml and the files beside it, read as leniently as Helm reads them.

use std::{fs, path::Path};

use driftsim_core::{InputError, object::items, values, yaml};
use serde_json::Value;

use super::files::FileSet;

pub(super) const FILE: &str = "Chart.yaml";
pub(super) const REQUIREMENTS: &str = "requirements.yaml";

/// The fields of Chart.yaml that driftsim needs.
pub(super) struct Metadata {
    pub name: String,
    pub version: String,
    pub app_version: Option<String>,
    pub kube_version: Option<String>,
    pub is_library: bool,
    pub is_deprecated: bool,
}

/// One entry of a chart's `dependencies`, or of its lock file's.
#[derive(Clone, Debug)]
pub(super) struct ChartDependency {
    pub name: String,
    pub version: Option<String>,
    pub repository: Option<String>,
}

impl Metadata {
    pub(super) fn of(files: &FileSet) -> Result<Self, InputError> {
        Self::parse(
            files.get(FILE).ok_or_else(|| InputError::new(format!("{FILE} is missing, or .helmignore hides it")))?,
        )
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, InputError> {
        let fields = document(FILE, bytes)?;
        let required = |key| text(&fields[key]).ok_or_else(|| InputError::new(format!("{FILE} has no `{key}`")));
        let name = required("name")?;
        // The name becomes a folder's.
        if [".", ".."].contains(&&*name) || name.contains(['/', '\\', '\0']) {
            return Err(InputError::new(format!("`{name}` cannot be a chart's name")).in_file(FILE));
        }
        let app_version = text(&fields["appVersion"]);
        let is_library = fields["type"] == "library";
        Ok(Self {
            name,
            version: required("version")?,
            app_version,
            kube_version: text(&fields["kubeVersion"]),
            is_library,
            is_deprecated: fields["deprecated"] == true,
        })
    }

    /// The metadata of the chart in a folder, without reading the rest of it.
    pub(super) fn in_folder(dir: &Path) -> Option<Self> {
        let file = Some(dir.join(FILE)).filter(|file| file.is_file())?;
        Self::parse(&fs::read(file).ok()?).ok()
    }
}

/// The dependencies that a chart declares. Helm reads requirements.yaml into what it has read from Chart.yaml, whatever
/// the `apiVersion`. That file's list therefore wins, even if it is empty, but each entry inherits the keys it lacks
/// from the one at the same place.
pub(super) fn declared(files: &FileSet) -> Result<Vec<ChartDependency>, InputError> {
    let own = entries(files, FILE)?.unwrap_or_default();
    let Some(mut listed) = entries(files, REQUIREMENTS)? else { return dependencies(FILE, &own) };
    for (entry, mut inherited) in listed.iter_mut().zip(own) {
        values::merge(&mut inherited, entry);
        *entry = inherited;
    }
    dependencies(REQUIREMENTS, &listed)
}

/// The dependencies in a chart's lock file. As with the declared ones, Helm reads the file of `apiVersion: v1` last.
pub(super) fn locked(files: &FileSet) -> Result<Vec<ChartDependency>, InputError> {
    let name = Some("requirements.lock").filter(|name| files.get(name).is_some()).unwrap_or("Chart.lock");
    dependencies(name, &entries(files, name)?.unwrap_or_default())
}

fn entries(files: &FileSet, name: &str) -> Result<Option<Vec<Value>>, InputError> {
    let fields = document(name, files.get(name).unwrap_or_default())?;
    Ok(fields.get("dependencies").map(|listed| items(listed).to_vec()))
}

fn dependencies(file: &str, entries: &[Value]) -> Result<Vec<ChartDependency>, InputError> {
    let dependency = |entry: &Value| {
        let name = text(&entry["name"]).ok_or_else(|| InputError::new("a dependency has no `name`").in_file(file))?;
        Ok(ChartDependency { name, version: text(&entry["version"]), repository: text(&entry["repository"]) })
    };
    entries.iter().map(dependency).collect()
}

/// The first document of a YAML file, or null.
pub(super) fn document(name: &str, bytes: &[u8]) -> Result<Value, InputError> {
    let documents = yaml::documents(name, &yaml::decode(name, bytes)?)?;
    Ok(documents.into_iter().next().map(|document| document.value).unwrap_or_default())
}

/// A scalar as text, unless it is empty. Helm too makes `1.1` of an unquoted `1.10`.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => number.as_f64().map(|number| number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        _ => None,
    }
}
