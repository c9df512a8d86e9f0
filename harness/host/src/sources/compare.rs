//! Whether two copies of a chart would deploy the same, whatever packaging did to their files.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use driftsim_core::{
    chart_ref::ChartRef,
    object::items,
    recording::probe::{Probe, Twin},
};
use serde_json::Value;

use super::{Chart, Sources, files::FileSet, metadata};

/// The fields of Chart.yaml that reach the cluster or decide what is installed.
const FIELDS: [&str; 4] = ["name", "version", "appVersion", "kubeVersion"];
/// The fields that count when packaging sets the versions: those that `helm package` has no flag for.
const UNSTAMPED: [&str; 2] = ["name", "kubeVersion"];

impl Sources {
    /// Fetches two charts, and records how they differ.
    pub fn compare(&self, chart: &ChartRef, twin: &ChartRef) -> Result<Probe> {
        let differences = self.chart(chart)?.differences(&*self.chart(twin)?);
        Ok(Probe::Twin(Twin { reference: twin.to_string(), differences }))
    }
}

impl Chart {
    /// Each file that differs, with how. No value is quoted but Chart.yaml's.
    pub fn differences(&self, other: &Chart) -> Vec<(String, String)> {
        let stamped = self.has_placeholder_version() || other.has_placeholder_version();
        differences(&self.files, &other.files, if stamped { &UNSTAMPED } else { &FIELDS })
    }
}

fn differences(first: &FileSet, second: &FileSet, fields: &[&str]) -> Vec<(String, String)> {
    let paths: BTreeSet<&Path> = first.iter().chain(second.iter()).map(|(path, _)| path).collect();
    let in_both = |root: &Path| [first, second].iter().all(|files| files.get(root.join(metadata::FILE)).is_some());
    // Packaging adds and leaves out other files, and puts dependencies under other names.
    let deployed = |path: &Path| {
        let special =
            |part: &&Path| ["templates", "crds", "files", "values.yaml"].iter().any(|name| part.ends_with(name));
        path.ancestors().filter(special).filter_map(Path::parent).any(in_both)
    };
    let how = |path: &Path| match (first.get(path), second.get(path)) {
        (Some(first), Some(second)) if deployed(path) || !is_prose(path) => changed(path, first, second, fields),
        (Some(_), None) if deployed(path) => Some("is only in the first".into()),
        (None, Some(_)) if deployed(path) => Some("is only in the second".into()),
        _ => None,
    };
    paths.into_iter().filter_map(|path| Some((path.display().to_string(), how(path)?))).collect()
}

/// Whether a file is documentation, a lock, a packed dependency or a test, which no release delivers.
fn is_prose(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ["md", "gotmpl", "lock", "tgz"].iter().any(|prose| ending == *prose)
        || ["ci", "tests"].iter().any(|folder| path.starts_with(folder))
}

/// How two versions of a file differ, or `None` if they mean the same.
fn changed(path: &Path, first: &[u8], second: &[u8], fields: &[&str]) -> Option<String> {
    let unix = |bytes: &[u8]| bytes.iter().copied().filter(|byte| *byte != b'\r').collect::<Vec<_>>();
    if unix(first) == unix(second) {
        return None;
    }
    match [first, second].map(|bytes| metadata::document("", bytes)) {
        [Ok(first), Ok(second)] if path.ends_with(metadata::FILE) => {
            let pairs = described(&first, fields).into_iter().zip(described(&second, fields));
            let told = pairs.filter(|(a, b)| a != b).map(|((field, a), (_, b))| format!("{field} {a} against {b}"));
            Some(told.collect::<Vec<_>>().join(", ")).filter(|told| !told.is_empty()).map(|told| format!("has {told}"))
        }
        [Ok(first), Ok(second)] if path.ends_with("values.yaml") && first == second => None,
        _ => Some("differs".into()),
    }
}

/// The `fields` of a Chart.yaml and its dependencies, each as text for a message.
fn described<'a>(chart: &Value, fields: &[&'a str]) -> Vec<(&'a str, String)> {
    let word = |value: &Value| if value.is_null() { "none".into() } else { value.to_string().replace('"', "") };
    let dependency = |entry: &Value| format!("{} {}", word(&entry["name"]), word(&entry["version"]));
    let dependencies: Vec<String> = items(&chart["dependencies"]).iter().map(dependency).collect();
    let fields = fields.iter().map(|field| (*field, word(&chart[field])));
    fields.chain([("dependencies", format!("[{}]", dependencies.join(", ")))]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(second: &[(&str, &str)]) -> Vec<String> {
        let base = [
            ("Chart.yaml", "# Ours\nname: app\nversion: 1.0.0\nappVersion: 2\n"),
            ("README.md", "a"),
            ("templates/a.yaml", "a\n"),
            ("values.yaml", "a: 1 # one"),
        ];
        let files = |more: &[(&str, &str)]| {
            let mut files = FileSet::default();
            base.iter().chain(more).for_each(|(path, text)| files.insert(path.into(), text.as_bytes()).unwrap());
            files
        };
        differences(&files(&[]), &files(second), &FIELDS)
            .into_iter()
            .map(|(file, how)| format!("{file} {how}"))
            .collect()
    }

    #[test]
    fn what_packaging_does_is_no_difference() {
        let packaged = [
            ("Chart.yaml", "annotations: {a: b}\nappVersion: '2'\nname: app\nversion: 1.0.0\n"),
            ("LICENSE", ""),
            ("README.md", "b"),
            ("charts/lib/Chart.yaml", "name: lib"),
            ("charts/lib/templates/b.yaml", ""),
            ("templates/a.yaml", "a\r\n"),
            ("values.yaml", "a: 1"),
        ];
        assert_eq!(told(&packaged), [""; 0]);
    }

    #[test]
    fn what_reaches_the_cluster_is() {
        let other = [("Chart.yaml", "{name: app, version: 1.0.0, appVersion: 3}"), ("crds/a", ""), ("values.yaml", "")];
        let expected = ["Chart.yaml has appVersion 2 against 3", "crds/a is only in the second", "values.yaml differs"];
        assert_eq!(told(&other), expected);
    }
}
