//! Finds the secrets in what a bundle will hold, and replaces them in its charts.

use std::{path::Path, time::Duration};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey},
    plan::{Plan, Source},
    recording::{Declared, HeldValue, Placeholders, RenderInputs, Rendering, Role, SecretSources, unit_name},
    scenario::EngineKind,
    yaml,
};
use driftsim_engines::{
    Substitution,
    helm::{Folder, unstable_fields},
};
use driftsim_host::{
    process::{Command, Workspace},
    programs::Program,
    sources::{Chart, text_of},
};
use serde_json::Value;

use super::{
    archive::{BundleFile, BundleFiles},
    flatten::yaml_text,
};
use crate::runner::Runner;

/// With the steps whose charts did not render, and so did not show which values they put into Secrets.
pub fn find(
    runner: &Runner,
    plan: &Plan,
    scenario: &Value,
    files: &BundleFiles,
) -> Result<(Placeholders, Vec<String>)> {
    let mut sources = SecretSources { scenario: scenario.clone(), ..SecretSources::default() };
    for (path, content) in files {
        sources.defaults.extend(values(path, content));
        // The examples in a README would be replaced throughout the chart.
        sources.texts.extend(text(content).filter(|_| !path.contains("/crds/") && !path.ends_with(".md")));
    }
    let mut unrendered = Vec::new();
    for delivery in plan.deliveries() {
        let source = match &delivery.source {
            Source::Chart(source) => source,
            Source::Repository(source) => {
                let engine = runner.unit_loader().engine_of(source)?.unwrap_or(EngineKind::Flux);
                let unit_graph = runner.unit_loader().unit_graph(source, engine, None)?;
                let is_run =
                    |key: &&ObjectKey| source.units.as_ref().is_none_or(|units| units.contains(&unit_name(key)));
                for key in unit_graph.units.keys().filter(is_run) {
                    let content = runner.unit_loader().load(&unit_graph, key)?;
                    sources.rendered.extend(content.all().map(Object::to_value));
                    let has_secret = content.rendered.iter().any(|object| object.kind() == "Secret");
                    for used in content.charts.iter().filter(|_| has_secret) {
                        learn_chart(
                            runner,
                            &mut sources,
                            &used.chart,
                            used.values.tree(),
                            &used.release,
                            &used.namespace,
                        )?;
                    }
                }
                for key in unit_graph.units.keys().filter(is_run) {
                    if let Some(substitution) = runner.unit_loader().secret_inputs(&unit_graph, key)?.substitution {
                        sources.held.extend(secret_variables(&substitution, &sources.rendered)?);
                    }
                }
                // The Secrets of units that do not run are in the bundle too.
                let documents = sources
                    .texts
                    .iter()
                    .filter(|text| text.contains("Secret"))
                    .flat_map(|text| yaml::documents("", text).unwrap_or_default());
                sources
                    .rendered
                    .extend(Vec::from_iter(documents.map(|it| it.value).filter(|it| it["kind"] == "Secret")));
                continue;
            }
            Source::Manifests(dir) => {
                let folder = Folder::whole(runner.programs(), runner.sources().manifests(dir)?, "")?;
                match folder.objects()? {
                    Ok(objects) => sources.rendered.extend(objects.into_iter().map(|(_, object)| object)),
                    Err(_) => unrendered.push(delivery.step.clone()),
                }
                continue;
            }
        };
        let chart = runner.sources().chart(&source.chart)?;
        if !learn_chart(
            runner,
            &mut sources,
            &chart,
            source.values.tree(),
            &delivery.unit.name,
            &delivery.unit.namespace,
        )? {
            unrendered.push(delivery.step.clone());
        }
    }
    Ok((Placeholders::new(&sources), unrendered))
}

/// Adds a chart's objects, and the values that it puts into a Secret. Returns whether it renders.
fn learn_chart(
    runner: &Runner,
    sources: &mut SecretSources,
    chart: &Chart,
    values: &Value,
    release: &str,
    namespace: &str,
) -> Result<bool> {
    let helm = runner.programs().get(Program::Helm, None)?;
    let home = Workspace::new()?;
    let render = |inputs: &RenderInputs| -> Result<Rendering> {
        let output = Command::new(&helm.path)
            .network(&runner.unit_loader().network()?)
            .env("HOME", home.path())
            .arg("template")
            .flag("namespace", namespace)
            .flag("values", home.write("values.json", inputs.values.to_string())?)
            .args(["--", release])
            .arg(&chart.dir)
            .output(Duration::from_secs(120))?;
        let objects = yaml::objects("", &output.stdout).ok().filter(|_| output.success());
        let declare = |object: Value| {
            Declared::new(object.clone().into(), object["metadata"]["name"].to_string(), Role::Resource)
        };
        Ok(objects.map(|all| all.into_iter().map(|one| declare(one.value)).collect()).ok_or(output.stderr))
    };
    let inputs = RenderInputs { values: values.clone(), files: chart.unpacked()?.texts() };
    let Ok(mut objects) = render(&inputs)? else { return Ok(false) };
    if objects.iter().any(|declared| declared.object.kind() == "Secret") {
        for (declared, again) in objects.iter_mut().zip(render(&inputs)?.unwrap_or_default()) {
            declared.unstable = unstable_fields(&declared.object, &again.object);
        }
    }
    sources.held.extend(inputs.held_values(&objects, &render)?);
    sources.rendered.extend(objects.iter().map(|declared| declared.object.to_value()));
    Ok(true)
}

/// The variables that come from a Secret or land in one. That may be any of `rendered`, such as a Secret of a chart
/// whose values the unit declares.
fn secret_variables(substitution: &Substitution, rendered: &[Value]) -> Result<Vec<HeldValue>> {
    let secrets = rendered.iter().filter(|object| object["kind"] == "Secret");
    let others = Vec::from_iter(secrets.map(|secret| Declared::new(secret.clone().into(), "", Role::Resource)));
    let with_others = |own: Vec<Declared>| [own, others.clone()].concat();
    let build = |inputs: &RenderInputs| anyhow::Ok(substitution.build(inputs)?.map(with_others));
    let mut held = substitution.inputs.held_values(&with_others(substitution.objects.clone()), &build)?;
    let given = substitution.secrets.clone().into_iter();
    held.extend(given.map(|(key, text)| HeldValue { key, text, is_users: true }));
    Ok(held)
}

/// A file keeps its comments and layout if replacing text is enough, and its bytes if it holds no secret.
pub fn replace(placeholders: &mut Placeholders, path: &str, content: &mut BundleFile) {
    let Some(text) = text(content) else { return };
    let replaced = if path.contains("/crds/") { placeholders.text(&text) } else { placeholders.file(&text) };
    let wanted = values(path, content).map(|mut values| {
        placeholders.value(&mut values);
        values
    });
    if replaced != text {
        content.bytes = replaced.into();
    }
    if let Some(wanted) = wanted.filter(|wanted| Some(wanted) != values(path, content).as_ref()) {
        content.bytes = if path.ends_with(".json") { format!("{wanted:#}\n") } else { yaml_text(&wanted) }.into();
    }
}

fn text(content: &BundleFile) -> Option<String> {
    text_of(&content.bytes)
}

/// The one map of a file in YAML or JSON, unless it is a template, a schema or a CRD.
fn values(path: &str, content: &BundleFile) -> Option<Value> {
    let is_data =
        Path::new(path).extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|own| ending == *own));
    let is_other = ["/templates/", "/crds/", ".schema.json"].iter().any(|part| path.contains(part));
    let text = text(content).filter(|_| is_data && !is_other)?;
    let documents = yaml::documents(path, text.trim_start_matches('\u{feff}')).ok()?;
    let [document] = <[_; 1]>::try_from(documents).ok()?;
    document.value.is_object().then_some(document.value)
}
