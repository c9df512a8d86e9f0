//! Finds the secrets in what a bundle will hold, and replaces them in its charts.

use std::path::Path;

use anyhow::Result;
use driftsim_core::{
    object::Object,
    plan::{Plan, RepositorySource, Selection, Source},
    recording::{Declared, HeldValue, Placeholders, RenderInputs, Rendering, Role, SecretSources, unit_name},
    scenario::EngineKind,
    yaml,
};
use driftsim_engines::{
    Substitution,
    helm::{Folder, Helm, unstable_fields},
};
use driftsim_host::sources::{Chart, text_of};
use serde_json::Value;

use super::{
    archive::{BundleFile, BundleFiles},
    flatten::yaml_text,
};
use crate::runner::Runner;

/// The version of Helm that the first trial of a plan renders with. `None` is the default Helm.
pub fn helm_version(runner: &Runner, plan: &Plan, selection: &Selection) -> Result<Option<String>> {
    let cells = plan.cells(selection)?;
    let Some(cell) = cells.first() else { return Ok(None) };
    let [_, last_engine] = cell.engine_specs();
    Helm::version_for(&last_engine, runner.programs())
}

/// Renders what a plan delivers, to learn which of its values land in Secrets.
pub struct SecretFinder<'a> {
    runner: &'a Runner,
    /// The version of Helm that renders. `None` is the default Helm.
    helm: Option<&'a str>,
    /// What has been learnt.
    pub sources: SecretSources,
    /// The steps whose sources did not render, and so did not show which values they put into Secrets.
    pub unrendered: Vec<String>,
}

impl<'a> SecretFinder<'a> {
    /// Looks through `scenario`, which is `plan` as it will be written, and through the `files` that go with it.
    pub fn search(
        runner: &'a Runner,
        plan: &Plan,
        helm: Option<&'a str>,
        scenario: &Value,
        files: &BundleFiles,
    ) -> Result<Self> {
        let mut sources = SecretSources { scenario: scenario.clone(), ..SecretSources::default() };
        for (path, content) in files {
            sources.defaults.extend(values(path, content));
            // The examples in a README would be replaced throughout the chart.
            sources.texts.extend(text(content).filter(|_| !path.contains("/crds/") && !path.ends_with(".md")));
        }
        let mut finder = Self { runner, helm, sources, unrendered: Vec::new() };
        for delivery in plan.deliveries() {
            let renders = match &delivery.source {
                Source::Chart(source) => {
                    let chart = runner.sources().chart(&source.chart)?;
                    finder.learn_chart(&chart, source.values.tree(), &delivery.unit.name, &delivery.unit.namespace)?
                }
                Source::Manifests(dir) => finder.learn_folder(dir)?,
                Source::Repository(source) => finder.learn_repository(source).map(|()| true)?,
            };
            if !renders {
                finder.unrendered.push(delivery.step.clone());
            }
        }
        Ok(finder)
    }

    /// Adds the objects of a folder of manifests. Returns whether it builds.
    fn learn_folder(&mut self, dir: &Path) -> Result<bool> {
        let folder = Folder::whole(self.runner.programs(), self.runner.sources().manifests(dir)?, "")?;
        let Ok(objects) = folder.objects()? else { return Ok(false) };
        self.sources.rendered.extend(objects.into_iter().map(|(_, object)| object));
        Ok(true)
    }

    /// Adds the objects of the units that run, and the values and variables that they put into Secrets.
    fn learn_repository(&mut self, source: &RepositorySource) -> Result<()> {
        let unit_loader = self.runner.unit_loader();
        let engine = unit_loader.engine_of(source)?.unwrap_or(EngineKind::Flux);
        let unit_graph = unit_loader.unit_graph(source, engine, None)?;
        let mut running = Vec::from_iter(unit_graph.units.keys());
        running.retain(|key| source.units.as_ref().is_none_or(|units| units.contains(&unit_name(key))));
        for key in &running {
            let content = unit_loader.load(&unit_graph, key)?;
            self.sources.rendered.extend(content.all().map(Object::to_value));
            if content.rendered.iter().any(|object| object.kind() == "Secret") {
                for used in &content.charts {
                    self.learn_chart(&used.chart, used.values.tree(), &used.release, &used.namespace)?;
                }
            }
        }
        let SecretSources { texts, rendered, held, .. } = &mut self.sources;
        for key in &running {
            if let Some(substitution) = unit_loader.secret_inputs(&unit_graph, key)?.substitution {
                held.extend(secret_variables(&substitution, rendered)?);
            }
        }
        // The Secrets of units that do not run are in the bundle too.
        for text in texts.iter().filter(|text| text.contains("Secret")) {
            let objects = yaml::documents("", text).unwrap_or_default().into_iter().map(|document| document.value);
            rendered.extend(objects.filter(|object| object["kind"] == "Secret"));
        }
        Ok(())
    }

    /// Adds a chart's objects, and the values that it puts into a Secret. Returns whether it renders.
    fn learn_chart(&mut self, chart: &Chart, values: &Value, release: &str, namespace: &str) -> Result<bool> {
        let helm = self.runner.unit_loader().helm(self.helm)?;
        let declare = |object: Value| {
            let name = object["metadata"]["name"].to_string();
            Declared::new(object.into(), name, Role::Resource)
        };
        let render = |inputs: &RenderInputs| -> Result<Rendering> {
            let output = helm.template(release, namespace, &chart.dir, &inputs.values.clone().into(), &[])?;
            let documents = output.and_then(|text| yaml::objects("", &text).map_err(|error| error.to_string()));
            Ok(documents.map(|documents| documents.into_iter().map(|document| declare(document.value)).collect()))
        };
        let inputs = RenderInputs { values: values.clone(), files: chart.texts()?.clone() };
        let Ok(mut objects) = render(&inputs)? else { return Ok(false) };
        if objects.iter().any(|declared| declared.object.kind() == "Secret") {
            for (declared, again) in objects.iter_mut().zip(render(&inputs)?.unwrap_or_default()) {
                declared.unstable = unstable_fields(&declared.object, &again.object);
            }
        }
        self.sources.held.extend(inputs.held_values(&objects, &render)?);
        self.sources.rendered.extend(objects.iter().map(|declared| declared.object.to_value()));
        Ok(true)
    }
}

/// The variables that come from a Secret or land in one. The Secret may be any of `rendered`, such as one of a chart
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

/// Puts placeholders for the secrets in one file. The file keeps its comments and layout if replacing text is enough,
/// and its bytes if it holds no secret.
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
