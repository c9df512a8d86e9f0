//! One Application or HelmRelease, with the objects that it refers to.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use driftsim_core::{
    InputError,
    object::{Object, items, text},
    scenario::EngineKind,
    values::{self, Values},
    yaml,
};
use driftsim_engines::engine_of;
use serde_json::{Value, json};

use super::{Bump, files::FoundObject};
use crate::{runner::Runner, workflows::config::Config};

/// An Application or HelmRelease, with the objects that it needs in order to run by itself.
#[derive(Clone)]
pub(super) struct ReleaseManifests {
    pub object: Object,
    /// The release's source, its values and the engine's settings.
    pub support: Vec<Object>,
    /// The release's file, or the folder of its kustomization.
    pub file: PathBuf,
    /// The user has named the release's file.
    is_named: bool,
}

/// The releases in the user's paths. A patch that no kustomization applies is no release.
pub(super) fn all(objects: &[FoundObject]) -> Vec<ReleaseManifests> {
    let sources = ["/chart/spec/sourceRef/name", "/chartRef/name", "/source/repoURL", "/sources/0/repoURL"];
    let is_release = |found: &&FoundObject| {
        found.is_asked
            && engine_of(&found.object.key()).is_some()
            && sources.iter().any(|source| found.object["spec"].pointer(source).is_some())
    };
    let release = |found: &FoundObject| ReleaseManifests {
        object: found.object.clone(),
        support: support(objects, found),
        file: found.file.clone(),
        is_named: found.is_named,
    };
    objects.iter().filter(is_release).map(release).collect()
}

/// The objects that a release refers to, as far as `objects` has them.
fn support(objects: &[FoundObject], release: &FoundObject) -> Vec<Object> {
    let spec = &release.object["spec"];
    // The nearest one: in the same file, else in the user's paths, else with the most of its path in common.
    let find = |reference: &Value, namespace: Option<&str>| {
        let namespace = reference["namespace"].as_str().or(namespace);
        let fits = |found: &&FoundObject| {
            reference["kind"] == found.object.kind()
                && reference["name"] == found.object.name()
                && found.object.namespace().zip(namespace).is_none_or(|(a, b)| a == b)
        };
        let shared = |found: &FoundObject| found.file.iter().zip(&release.file).take_while(|(a, b)| a == b).count();
        let mut object = objects
            .iter()
            .filter(fits)
            .max_by_key(|found| (found.file == release.file, found.is_asked, shared(found)))?
            .object
            .to_value();
        object["metadata"]["namespace"] = namespace.unwrap_or("default").into();
        Some(Object::from(object))
    };
    if release.object.kind() == "Application" {
        let settings = find(
            &json!({"kind": "ConfigMap", "name": "argocd-cm"}),
            Some(release.object.namespace().unwrap_or("argocd")),
        );
        return settings.into_iter().collect();
    }
    let references =
        [&spec["chart"]["spec"]["sourceRef"], &spec["chartRef"]].into_iter().chain(items(&spec["valuesFrom"]));
    let mut found: Vec<Object> =
        references.filter_map(|reference| find(reference, release.object.namespace())).collect();
    found.extend(
        found
            .iter()
            .find(|object| object.kind() == "HelmChart")
            .and_then(|chart| find(&chart["spec"]["sourceRef"], chart.namespace())),
    );
    found.dedup();
    found
}

/// The releases that are called `name`, or all. With `one` they must have one name, as a release in several overlays
/// has, and files that were named go before folders.
pub(super) fn choose(
    mut now: Vec<ReleaseManifests>,
    before: &[ReleaseManifests],
    name: Option<&str>,
    one: bool,
) -> Result<Vec<ReleaseManifests>, InputError> {
    if now.is_empty() && (one || before.is_empty()) {
        let error = InputError::new("the files hold no Argo CD Application and no Flux HelmRelease");
        return Err(error.help("`driftsim repo` takes ApplicationSets and Kustomizations too"));
    }
    if let Some(name) = name {
        let unknown =
            InputError::unknown("Application or HelmRelease", name, now.iter().map(|release| release.object.name()));
        now.retain(|release| release.is_named(name));
        if now.is_empty() && (one || !before.iter().any(|old| old.is_named(name))) {
            return Err(unknown);
        }
    }
    if one && now.iter().any(|release| release.is_named) {
        now.retain(|release| release.is_named);
    }
    if one && now.iter().any(|release| release.object.name() != now[0].object.name()) {
        let list: String = now
            .iter()
            .take(20)
            .map(|release| format!("\n  {}, in {}", release.object.key(), release.file.display()))
            .collect();
        let error = InputError::new(format!("the files hold {} releases, and a version is for one:{list}", now.len()));
        return Err(error.help("name its file too, or choose with --name"));
    }
    Ok(now)
}

impl ReleaseManifests {
    pub fn engine(&self) -> EngineKind {
        engine_of(&self.object.key()).unwrap_or(EngineKind::Flux)
    }

    /// The Application or HelmRelease, and then the objects that it refers to.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        [&self.object].into_iter().chain(&self.support)
    }

    /// Whether the release is called `name`, which is `[NAMESPACE/]NAME`.
    pub fn is_named(&self, name: &str) -> bool {
        let (namespace, name) = name.split_once('/').map_or((None, name), |(space, name)| (Some(space), name));
        self.object.name() == name && self.object.namespace().zip(namespace).is_none_or(|(a, b)| a == b)
    }

    /// The release's name, with its file if another of `all` has the same name.
    pub fn label(&self, all: &[Self]) -> String {
        match all.iter().filter(|other| other.object.name() == self.object.name()).count() {
            1 => self.object.name().into(),
            _ => format!("{} ({})", self.object.name(), self.file.display()),
        }
    }

    /// Gives an Application the usual project and cluster where it lacks them and one of `running` does too.
    /// What runs has them, so something else fills them in.
    pub fn completed_like(&self, running: &[Self]) -> Self {
        let lacks_project = |release: &Self| release.object["spec"]["project"].is_null();
        let lacks_cluster = |release: &Self| {
            ["name", "server"].iter().all(|field| release.object["spec"]["destination"][field].is_null())
        };
        let mut defaults = json!({});
        if lacks_project(self) && running.iter().any(lacks_project) {
            defaults["spec"]["project"] = "default".into();
        }
        if lacks_cluster(self) && running.iter().any(lacks_cluster) {
            defaults["spec"]["destination"]["name"] = "in-cluster".into();
        }
        let mut object = self.object.to_value();
        if self.engine() == EngineKind::ArgoCd {
            values::merge(&mut object, &defaults);
        }
        Self { object: object.into(), ..self.clone() }
    }

    /// Says which release a mistake is about.
    pub fn place(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast::<InputError>() {
            Ok(mistake) if mistake.has_position() => mistake.into(),
            Ok(mistake) => {
                InputError::new(format!("{}: {mistake}", self.object.key())).in_file(self.file.display()).into()
            }
            Err(other) => other.context(self.object.key().to_string()),
        }
    }

    /// Applies the command line's settings, and takes out what only the rest of a repository could meet. `notes` hears of that.
    /// `variables` are those that the release gets on the user's cluster.
    pub fn prepare(
        &mut self,
        runner: &Runner,
        bump: &Bump,
        config: &Config,
        mut variables: BTreeMap<String, String>,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let flags = &bump.release;
        let mut values = Values::default();
        flags.add_values_to(&mut values)?;
        let overrides = ReleaseOverrides {
            name: flags.release.clone().or(config.get(|keys| &keys.release)),
            namespace: flags.namespace.clone().or(config.get(|keys| &keys.namespace)),
            values,
        };
        if self.engine() == EngineKind::ArgoCd {
            self.object = overrides.on_application(&self.object, bump.chart.as_deref())?;
            return Ok(());
        }
        variables.extend(config.variables(&bump.var));
        let variables = Vec::from_iter(variables);
        let substituted = runner.unit_loader().substitute(&Vec::from_iter(self.objects().cloned()), &variables)?;
        self.support = substituted.into_iter().map(with_interval).collect();
        let index = self.support.iter().position(|object| object.kind() == "HelmRelease").unwrap_or_default();
        self.object = overrides.on_helm_release(&self.support.remove(index), notes);
        Ok(())
    }
}

/// What the command line and driftsim.yaml set for every release.
struct ReleaseOverrides {
    /// The name of the Helm release.
    name: Option<String>,
    /// The namespace that the chart is installed into.
    namespace: Option<String>,
    values: Values,
}

impl ReleaseOverrides {
    /// The HelmRelease with these settings, and without the fields that `notes` then tell of.
    fn on_helm_release(&self, release: &Object, notes: &mut Vec<String>) -> Object {
        let mut object = release.to_value();
        object["metadata"]["namespace"] = release.namespace().unwrap_or("default").into();
        let spec = &mut object["spec"];
        if !self.values.is_empty() {
            values::merge(&mut spec["values"], self.values.tree());
        }
        if let Some(namespace) = &self.namespace {
            spec["targetNamespace"] = json!(namespace);
            // Flux would put the target namespace before the release's name.
            spec["releaseName"] = json!(spec["releaseName"].as_str().unwrap_or(release.name()));
        }
        if let Some(name) = &self.name {
            spec["releaseName"] = json!(name);
        }
        for field in ["dependsOn", "serviceAccountName", "kubeConfig"] {
            if spec.as_object_mut().and_then(|spec| spec.remove(field)).is_some() {
                notes.push(format!(
                    "not honoured: spec.{field}; `driftsim repo` runs a release with the rest of its repository"
                ));
            }
        }
        object.into()
    }

    /// The Application with these settings. `chart` says which of its charts they are for.
    fn on_application(&self, application: &Object, chart: Option<&str>) -> Result<Object> {
        let mut object = application.to_value();
        if let Some(namespace) = &self.namespace {
            object["spec"]["destination"]["namespace"] = json!(namespace);
        }
        if self.name.is_none() && self.values.is_empty() && self.values.set().is_empty() {
            return Ok(object.into());
        }
        let helm = &mut chart_source(&mut object["spec"], chart)?["helm"];
        if let Some(name) = &self.name {
            helm["releaseName"] = json!(name);
        }
        let as_text = yaml::documents("helm.values", text(&helm["values"]))?.into_iter().next();
        let as_object = helm.as_object_mut().and_then(|helm| helm.remove("valuesObject")).filter(Value::is_object);
        let mut merged = as_object.or(as_text.map(|document| document.value)).unwrap_or(json!({}));
        values::merge(&mut merged, self.values.tree());
        helm["values"] = merged.to_string().into();
        // A parameter would win over the flags.
        let is_kept = |parameter: &&Value| {
            self.values.tree().pointer(&format!("/{}", text(&parameter["name"]).replace('.', "/"))).is_none()
        };
        helm["parameters"] = items(&helm["parameters"]).iter().filter(is_kept).cloned().collect();
        Ok(object.into())
    }
}

/// Gives an object of Flux an interval if it has none. Flux insists on one, which a Kustomization's patch often gives.
fn with_interval(object: Object) -> Object {
    let mut value = object.to_value();
    if object.group().ends_with(".fluxcd.io") && value["spec"]["interval"].is_null() {
        value["spec"]["interval"] = "1h".into();
    }
    value.into()
}

/// The source of an Application that is its chart, or the one called `name`.
pub(super) fn chart_source<'a>(spec: &'a mut Value, name: Option<&str>) -> Result<&'a mut Value, InputError> {
    let called = |source: &Value| {
        source["chart"]
            .as_str()
            .or_else(|| text(&source["path"]).trim_end_matches('/').rsplit('/').next())
            .unwrap_or_default()
            .to_string()
    };
    let sources = match items(&spec["sources"]).is_empty() {
        true => std::slice::from_mut(&mut spec["source"]),
        false => spec["sources"].as_array_mut().map_or(&mut [][..], Vec::as_mut_slice),
    };
    let has_published = sources.iter().any(|source| source["chart"].is_string());
    let names: Vec<String> = sources.iter().map(called).collect();
    let fits = |(source, own): &(&mut Value, &String)| {
        name.map_or(source["chart"].is_string() || (!has_published && !own.is_empty()), |name| name == *own)
    };
    let mut charts: Vec<_> = sources.iter_mut().zip(&names).filter(fits).collect();
    match (charts.pop(), name) {
        (Some((source, _)), _) if charts.is_empty() => Ok(source),
        (None, Some(name)) => Err(InputError::unknown("chart", name, names.iter().map(String::as_str))),
        _ => Err(InputError::new("it has several charts, or none")
            .help(format!("choose one with --chart: {}", names.join(", ")))),
    }
}
