//! What a step delivers: what it names, or else what the previous delivery had.

use std::{
    collections::BTreeMap,
    path::{Component, Path},
};

use serde_json::Value;

use super::{ChartSource, RepositorySource, Settings, Source, mistake::mistake};
use crate::{
    chart_ref::ChartRef,
    object::{FieldPath, Segment},
    scenario::{Deliver, Repository, engines::Mistake},
    values::Values,
};

/// The source of a step. Paths start from `dir`. It refuses keys that do not go with that kind of source.
pub(super) fn of(
    step: &Deliver,
    previous: Option<&Source>,
    settings: &Settings,
    dir: &Path,
) -> Result<Source, Mistake> {
    let names_a_source = step.chart.is_some() || step.manifests.is_some() || step.repository.is_some();
    let (word, source) = match (&step.repository, &step.manifests, previous) {
        (Some(given), ..) => ("repository", repository(given, previous.and_then(Source::as_repository), dir)?),
        (_, Some(folder), _) => ("manifests", Source::Manifests(dir.join(folder))),
        (.., Some(same @ Source::Manifests(_))) if !names_a_source => ("manifests", same.clone()),
        (.., Some(same @ Source::Repository(_))) if !names_a_source => ("repository", same.clone()),
        _ => return Ok(Source::Chart(chart(step, previous.and_then(Source::as_chart), settings, dir)?.into())),
    };
    let for_charts = [
        ("chart", step.chart.is_some()),
        ("sameAs", step.same_as.is_some()),
        ("valuesFiles", !step.values_files.is_empty()),
        ("values", step.values.is_some()),
        ("set", !step.set.is_empty()),
        ("setString", !step.set_string.is_empty()),
        ("pinValues", !step.pin_values.is_empty()),
        ("argocd.sources", settings.argocd.sources.is_some()),
    ];
    let mut others =
        for_charts.into_iter().chain([("manifests", step.repository.is_some() && step.manifests.is_some())]);
    match (others.find(|(_, given)| *given), &source) {
        (Some((key, _)), _) => Err(mistake(key, format!("`{key}` cannot go with `{word}`"), "remove one of them")),
        (None, Source::Manifests(folder)) if !folder.is_dir() => Err(no_folder("manifests", folder)),
        _ => Ok(source),
    }
}

fn no_folder(key: &str, folder: &Path) -> Mistake {
    mistake(key, format!("{} is not a folder", folder.display()), "paths start from the scenario")
}

/// One state of a repository. What the step leaves out is as it was before, except for the revision.
fn repository(given: &Repository, previous: Option<&RepositorySource>, dir: &Path) -> Result<Source, Mistake> {
    let previous = previous.cloned().unwrap_or_default();
    let objects = given.objects.as_ref().map(|objects| objects.iter().cloned().map(Value::from).collect());
    let source = RepositorySource {
        root: given.root.as_ref().map(|root| dir.join(root)).or(previous.root),
        revision: given.revision.clone(),
        branch: given.branch.clone().or(previous.branch),
        path: given.path.clone().or(previous.path),
        objects: objects.unwrap_or(previous.objects),
        urls: if given.url.is_empty() { previous.urls } else { given.url.to_vec() },
        units: given.units.as_ref().map(|units| units.iter().cloned().collect()).or(previous.units),
        variables: if given.variables.is_empty() { previous.variables } else { given.variables.clone() },
        by_hand: given.by_hand.clone().unwrap_or(previous.by_hand),
        copy: None,
    };
    let leaves = |path: &Path| path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir));
    let is_incomplete = |object: &Value| {
        ["/apiVersion", "/kind", "/metadata/name"]
            .iter()
            .any(|field| !object.pointer(field).is_some_and(Value::is_string))
    };
    if let Some(index) = source.objects.iter().position(is_incomplete) {
        let help = "give `apiVersion`, `kind` and `metadata.name`";
        return Err(mistake(&format!("repository.objects.{index}"), "this object is incomplete", help));
    }
    match (&source.root, &source.path) {
        (Some(root), _) if !root.is_dir() => Err(no_folder("repository.root", root)),
        (None, Some(_)) => Err(mistake("repository", "`path` needs `root`", "name the repository's top folder")),
        (_, Some(path)) if leaves(path) => {
            Err(mistake("repository.path", "this path leaves the repository", "start it at `root`"))
        }
        (_, None) if source.objects.is_empty() && given.objects.is_none() => {
            Err(mistake("repository", "nothing says how a cluster is bootstrapped", "add `path` or `objects`"))
        }
        _ => Ok(Source::Repository(source.into())),
    }
}

/// A chart with its values. A step that names no chart, or gives no values, keeps the previous ones.
fn chart(
    step: &Deliver,
    previous: Option<&ChartSource>,
    settings: &Settings,
    dir: &Path,
) -> Result<ChartSource, Mistake> {
    let chart = match (&step.chart, previous) {
        (Some(text), _) => ChartRef::parse(text, dir, previous.map(|previous| &previous.chart))
            .map_err(|error| ("chart".to_string(), error))?,
        (None, Some(previous)) => previous.chart.clone(),
        (None, None) => {
            return Err(mistake("", "an install needs a chart", "add `chart`, `manifests` or `repository`"));
        }
    };
    let mut other_charts = BTreeMap::new();
    for (path, text) in settings.argocd.other_charts() {
        let chart = ChartRef::parse(text, dir, None).map_err(|error| (format!("argocd.{path}"), error))?;
        other_charts.insert(text.to_string(), chart);
    }
    let same_as = step.same_as.as_deref().map(|text| ChartRef::parse(text, dir, None));
    let same_as = same_as.transpose().map_err(|error| ("sameAs".to_string(), error))?;
    other_charts.extend(step.same_as.clone().zip(same_as.clone()));
    let gives_values = step.gives_values();
    let values = match previous {
        Some(previous) if !gives_values => previous.values.clone(),
        _ => values_of(step, dir)?,
    };
    let kept = previous.filter(|_| !gives_values).into_iter().flat_map(|previous| &previous.pins);
    let pins = kept.filter(|pin| !step.pin_values.contains(pin)).chain(&step.pin_values).cloned().collect();
    Ok(ChartSource { chart, same_as, other_charts, values, gives_values, pins })
}

/// The earlier values that a step loses by giving only `set`.
pub(super) fn dropped_values(step: &Deliver, previous: Option<&Source>, source: &Source) -> Vec<String> {
    let both = previous.and_then(Source::values).zip(source.values());
    let both = both.filter(|_| step.values.is_none() && step.values_files.is_empty());
    both.map(|(old, new)| dropped(FieldPath::default(), old.tree(), new.tree())).unwrap_or_default()
}

/// A step's values: its files, then `values`, then `set`, then `setString`.
fn values_of(step: &Deliver, dir: &Path) -> Result<Values, Mistake> {
    let mut values = Values::default();
    for (index, file) in step.values_files.iter().enumerate() {
        values.push_file(&dir.join(file)).map_err(|error| (format!("valuesFiles.{index}"), error))?;
    }
    values.push_tree(step.values.clone().unwrap_or_default().into());
    for (index, expression) in step.set.iter().enumerate() {
        values.push_set(expression).map_err(|error| (format!("set.{index}"), error))?;
    }
    for (index, expression) in step.set_string.iter().enumerate() {
        values.push_set_string(expression).map_err(|error| (format!("setString.{index}"), error))?;
    }
    Ok(values)
}

/// The outermost keys below `path` that `old` has and `new` lacks.
fn dropped(path: FieldPath, old: &Value, new: &Value) -> Vec<String> {
    let lost = |(key, old): (&String, &Value)| {
        let path = path.child(Segment::Key(key.clone()));
        match new.get(key) {
            Some(new) if new.is_object() => dropped(path, old, new),
            Some(_) => Vec::new(),
            None => vec![format!("`{path}`")],
        }
    };
    old.as_object().into_iter().flatten().flat_map(lost).collect()
}
