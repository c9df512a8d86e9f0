//! The chart of a running release, made from Helm's record of it.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    object::{items, text},
    stored_release::{chart_files, manifest_with_hooks, split_manifest},
};

/// A chart's files, without those of its subcharts.
pub struct StoredChart {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The names of the charts that it depends on.
    pub dependencies: BTreeSet<String>,
}

impl StoredChart {
    /// The chart in a record, as it was installed.
    pub fn as_written(payload: &Value) -> Self {
        let chart = &payload["chart"];
        let mut metadata = chart["metadata"].clone();
        // Helm stores a dependency under its alias, and only the lock still has the name of its chart.
        let locked = items(&chart["lock"]["dependencies"]);
        for dependency in metadata.get_mut("dependencies").and_then(Value::as_array_mut).into_iter().flatten() {
            let is_its = |lock: &&Value| ["repository", "version"].iter().all(|key| lock[key] == dependency[key]);
            if dependency["name"] == dependency["alias"]
                && let [lock, ..] = locked.iter().filter(is_its).collect::<Vec<_>>()[..]
            {
                dependency["name"] = lock["name"].clone();
            }
            // A subchart of another version has to do.
            dependency["version"] = ">=0.0.0-0".into();
        }
        let names = items(&metadata["dependencies"]).iter().map(|dependency| text(&dependency["name"]).into());
        let mut dependencies: BTreeSet<String> = names.collect();
        // A chart in `charts/` is rendered whether it is declared or not.
        let is_alias = |name: &str| items(&metadata["dependencies"]).iter().any(|declared| declared["alias"] == name);
        let manifest = manifest_with_hooks(payload);
        let rendered = split_manifest(&manifest).filter_map(|document| source_of(document)?.strip_prefix("charts/"));
        dependencies
            .extend(rendered.filter_map(|path| path.split('/').next()).filter(|name| !is_alias(name)).map(Into::into));
        let mut files = chart_files(payload);
        files.retain(|path, _| !path.starts_with("requirements."));
        files.insert("Chart.yaml".into(), metadata.to_string().into());
        if chart["values"].is_object() {
            files.insert("values.yaml".into(), chart["values"].to_string().into());
        }
        files.extend(
            BASE64_STANDARD
                .decode(text(&chart["schema"]))
                .ok()
                .filter(|schema| !schema.is_empty())
                .map(|schema| ("values.schema.json".into(), schema)),
        );
        Self { files, dependencies }
    }

    /// A chart that renders the record's manifest, whatever its values are, and so needs no subchart.
    pub fn frozen(payload: &Value) -> Self {
        let mut metadata = payload["chart"]["metadata"].clone();
        metadata.as_object_mut().map(|fields| fields.remove("dependencies"));
        let mut files = chart_files(payload);
        files.retain(|path, _| path.starts_with("crds/"));
        files.insert("Chart.yaml".into(), metadata.to_string().into());
        for document in split_manifest(&manifest_with_hooks(payload)) {
            // Each object keeps the name of its template, and a subchart's template goes into a folder of its own.
            let name = source_of(document).map_or("manifest.yaml", |path| path.trim_start_matches("templates/"));
            let text = format!("delivered/{name}");
            files.insert(format!("templates/{name}"), format!("{{{{ .Files.Get {text:?} }}}}\n").into());
            files.entry(text).or_default().extend(format!("\n---\n{document}").bytes());
        }
        Self { files, dependencies: BTreeSet::new() }
    }
}

/// The path, within its chart, of the template that has rendered a document.
fn source_of(document: &str) -> Option<&str> {
    document.lines().find_map(|line| Some(line.strip_prefix("# Source: ")?.split_once('/')?.1))
}
