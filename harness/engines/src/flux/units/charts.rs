//! A HelmRelease's chart and values, as its source and helm-controller would make them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    chart_ref::{Address as Url, ChartRef},
    object::{Object, ObjectKey, items, text},
    values::{self as helm_values, Values},
    yaml,
};
use driftsim_host::{
    programs::{Program, Programs},
    sources::{Chart, Inputs, below},
};
use serde_json::{Value, json};

use super::{
    artifacts::{self, ChartFiles},
    secrets,
};
use crate::{
    flux::{
        objects::{ReleaseAddress, source_key},
        values, versions,
    },
    helm::Helm,
    repository::{
        ChartUse, Content, Declarations, Problem, RepositoryOrigin, UnitDefinition, digest, placed, revision_of,
    },
};

/// The settings of the chart, in the form of a HelmChart's spec, and its source. An OCIRepository has no settings.
pub(super) fn template<'a>(release: &'a Object, declared: &'a Declarations) -> (&'a Value, ObjectKey) {
    let spec = &release["spec"];
    let namespace = release.namespace();
    let referred = source_key(&spec["chartRef"], namespace);
    match declared.get(&referred).filter(|_| referred.kind == "HelmChart") {
        Some((chart, _)) => (&chart["spec"], source_key(&chart["spec"]["sourceRef"], chart.namespace())),
        None if spec["chartRef"].is_object() => (&Value::Null, referred),
        None => (&spec["chart"]["spec"], source_key(&spec["chart"]["spec"]["sourceRef"], namespace)),
    }
}

/// Finds the files of the chart at a path of a GitRepository.
pub(super) type FindFiles<'a> = &'a mut dyn FnMut(&ObjectKey, &str) -> Result<ChartFiles, Problem>;

/// Gives a HelmRelease its namespace, its needs, the files of its chart and its fingerprint.
pub(super) fn describe(
    unit: &mut UnitDefinition,
    origin: &RepositoryOrigin,
    declared: &Declarations,
    find_files: FindFiles,
) {
    let release = &unit.object.clone();
    let (settings, source) = template(release, declared);
    let references = items(&release["spec"]["valuesFrom"]);
    unit.namespace = Some(ReleaseAddress::of_release(release).namespace);
    let named = references
        .iter()
        .map(|reference| (values::named_by(reference, release.namespace()), reference["optional"] == true));
    let referred =
        release["spec"]["chartRef"].is_object().then(|| source_key(&release["spec"]["chartRef"], release.namespace()));
    unit.needs.extend([source.clone()].into_iter().chain(referred.filter(|key| *key != source)));
    unit.needs
        .extend(named.filter(|(key, is_optional)| !is_optional || declared.contains_key(key)).map(|(key, _)| key));
    let is_own = declared.get(&source).is_none_or(|(source, _)| origin.is_own(text(&source["spec"]["url"])));
    let folder = text(&settings["chart"]).trim_start_matches('/');
    let mut packed_values = Vec::new();
    if source.kind == "GitRepository"
        && is_own
        && let Ok(files) = find_files(&source, folder)
    {
        packed_values
            .extend(items(&settings["valuesFiles"]).iter().map(|file| values_path(file).map(|path| files.has(&path))));
        let mut inputs = Inputs::new(&files.tree);
        let mut paths = items(&settings["valuesFiles"]).iter().chain([&settings["chart"]]);
        unit.problem = paths
            .try_for_each(|path| inputs.add(Path::new(""), text(path).trim_start_matches('/')))
            .err()
            .map(Problem::Unavailable);
        unit.inputs.push(inputs);
    }
    let needed = unit.needed_objects(declared);
    let inputs = unit.input_digests();
    unit.fingerprint = digest(&(release, needed, inputs, packed_values));
}

/// An entry of `valuesFiles` as a path from the top of its source, unless it leads out of that.
fn values_path(entry: &Value) -> Option<PathBuf> {
    below(Path::new(""), Path::new(text(entry).trim_start_matches('/')))
}

/// Fetches a HelmRelease's chart, composes its values and renders it without a cluster.
pub(super) fn load(
    unit: &UnitDefinition,
    origin: &RepositoryOrigin,
    declared: &Declarations,
    programs: &Programs,
    find_files: FindFiles,
) -> Result<Content> {
    let release = &unit.object;
    let target = ReleaseAddress::of_release(release);
    let options = versions::options_of(release)?;
    let (published, chart) = match chart(release, origin, declared, find_files) {
        Ok(charts) => charts,
        Err(problem) => return Ok(problem.into()),
    };
    let is_given = |key: &&ObjectKey| key.group.is_empty() && key.kind != "ServiceAccount";
    let stand_ins: Vec<ObjectKey> =
        unit.needs.iter().filter(is_given).filter(|key| !declared.contains_key(key)).cloned().collect();
    let get = |key: &ObjectKey| {
        let stand_in = stand_ins.contains(key).then(|| secrets::for_values(key, items(&release["spec"]["valuesFrom"])));
        Ok(stand_in.or_else(|| declared.get(key).map(|(object, _)| object.clone())))
    };
    let references = options.values_from.unwrap_or_default();
    let inline = options.values.unwrap_or(json!({}));
    let values = match values::compose(&get, release.namespace().unwrap_or_default(), &references, &inline)? {
        Ok(values) => Values::from(values),
        Err(message) => return Ok(Problem::Broken(message).into()),
    };
    let helm = Helm::without_cluster(programs.get(Program::Helm, None)?, &origin.sources)?;
    let flags = ["--include-crds", "--skip-schema-validation"];
    let output = helm.template(&target.name, &target.namespace, &chart.dir, &values, &flags)?;
    let documents = yaml::objects("", output.as_deref().unwrap_or_default()).unwrap_or_default();
    let rendered = documents.into_iter().map(|document| placed(document.value, Some(&target.namespace)));
    let info = driftsim_core::recording::ChartInfo { digest: chart.info.digest.clone(), ..published.info.clone() };
    Ok(Content {
        rendered: rendered.collect(),
        wants_a_cluster: output.is_err(),
        creates_namespace: (release["spec"]["install"]["createNamespace"] == true).then(|| target.namespace.clone()),
        charts: vec![ChartUse {
            release: target.name,
            namespace: target.namespace,
            chart,
            published,
            info,
            values,
            skip_crds: false,
            args: Vec::new(),
        }],
        stand_ins,
        ..Content::default()
    })
}

/// The chart as its source has it, and as Helm gets it.
fn chart(
    release: &Object,
    origin: &RepositoryOrigin,
    declared: &Declarations,
    find_files: FindFiles,
) -> Result<(Arc<Chart>, Arc<Chart>), Problem> {
    let (settings, key) = template(release, declared);
    let sources = &origin.sources;
    let name = text(&settings["chart"]).trim_start_matches('/');
    let source = declared.get(&key).map(|(source, _)| source);
    let url = source.map_or("", |source| text(&source["spec"]["url"]));
    let fetch = |address: Url, chart: &str, version: &str| {
        let reference = match address.scheme() {
            "oci" => ChartRef::Oci {
                chart: if chart.is_empty() { address } else { address.join(chart) },
                version: String::new(),
            },
            _ => ChartRef::Http { repository: address, chart: chart.into(), version: String::new() },
        };
        reference.at(version).map_err(Into::into).and_then(|reference| sources.chart(&reference)).map_err(Problem::of)
    };
    // Flux puts a commit, a digest or a generation into the version. Ours are stand-ins of the same form.
    let mut marks = Vec::new();
    let mut root = None;
    let published = match (&*key.kind, source) {
        ("GitRepository", _) => {
            let files = find_files(&key, name)?;
            let packed = || sources.chart_within(&files.tree.dir, Path::new(name), name).map(Arc::new);
            let foreign = source
                .filter(|_| files.is_whole)
                .and_then(|source| origin.foreign_chart(url, revision_of(source), name));
            if !files.is_whole
                && below(Path::new(""), Path::new(name)).is_some_and(|path| !files.tree.dir.join(path).exists())
            {
                return Err(Problem::Broken(format!(
                    "the chart {name} is not in the artifact of {key}: .sourceignore, `ignore` or `sparseCheckout` leaves it out"
                )));
            }
            let chart = foreign.map_or_else(packed, |reference| sources.chart(&reference)).map_err(Problem::of)?;
            if settings["reconcileStrategy"] == "Revision" {
                marks.push(chart.info.digest[..12].to_string());
            }
            root = Some(files);
            chart
        }
        ("HelmRepository", Some(_)) => {
            fetch(origin.charts_at(url)?, name, settings["version"].as_str().unwrap_or("*"))?
        }
        ("OCIRepository", Some(source)) => {
            let chart = fetch(origin.charts_at(url)?, "", &artifacts::oci_reference(source, origin)?)?;
            marks.push(chart.info.digest[..12].to_string());
            chart
        }
        (_, Some(_)) => return Err(Problem::Unavailable(format!("driftsim cannot fetch a chart from {key}"))),
        (_, None) => return Err(Problem::Unavailable(format!("its source {key} is not in the repository"))),
    };
    let mut merged = None;
    for entry in items(&settings["valuesFiles"]) {
        let file = text(entry);
        let path = values_path(entry).and_then(|path| match &root {
            Some(files) => files.has(&path).then(|| files.tree.dir.join(path)),
            None => Some(published.dir.join(path)),
        });
        match path.filter(|path| path.is_file()).map(|path| helm_values::read(&path)) {
            Some(Ok(values)) => helm_values::merge(merged.get_or_insert(json!({})), &values),
            None if settings["ignoreMissingValuesFiles"] == true => {}
            _ => {
                return Err(Problem::Broken(format!(
                    "{file}, which `valuesFiles` names, is missing or holds no values"
                )));
            }
        }
    }
    if merged.is_some() {
        marks.push(digest(&settings["valuesFiles"])[..4].to_string());
    }
    if marks.is_empty() {
        return Ok((published.clone(), published));
    }
    let version = format!(
        "{}+{}",
        published.info.version.split('+').next().unwrap_or_default().trim_start_matches('v'),
        marks.join(".")
    );
    let chart = sources
        .repackaged(&published, &version, merged.map(|values| values.to_string()).as_deref())
        .map_err(Problem::of)?;
    Ok((published, chart.into()))
}
