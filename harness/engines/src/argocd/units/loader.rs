//! Learns what Applications and ApplicationSets hold by asking an Argo CD of its own, which never syncs.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use driftsim_cluster::{Cluster, api::Patch};
use driftsim_core::{
    object::{Object, items, text},
    recording::{Actor, Declared, Role},
};
use driftsim_host::{
    clock::Wait,
    process::Command,
    programs::{Program, Programs},
    sources::{Inputs, place},
};
use serde_json::{Value, json};

use super::{
    calls::{self, TemplateCall},
    clusters, config, copy, definitions,
    eligibility::{self, UnitRefusal},
    generators,
    inputs::{self, is_in_git, revision_of, sources_of},
    projects,
    set_spec::SET_KIND,
    sets::{self, ApplicationSets},
};
use crate::{
    argocd::{
        application::{self, IN_CLUSTER, REFRESH},
        hold::SKIP,
        instance::{Instance, WRITE},
        launch::Launch,
        settings::{GROUP, SET_NAMESPACE},
        startup::canary,
    },
    helm::unstable_fields,
    repository::{
        Content, Declarations, MAX_UNITS, Problem, RepositoryOrigin, SourceGateway, UnitDefinition, digest, placed,
    },
};

/// The Lua script that takes the renderings out of the repo server's cache in Redis.
const TAKE: &str = "local all = {} for _, key in ipairs(redis.call('KEYS', 'mfst|*')) do \
    all[#all + 1] = redis.call('GET', key) redis.call('DEL', key) end return all";
/// Files with none of these declare neither Applications nor Argo CD's settings.
const SIGNS_OF_A_PARENT: [&str; 4] = ["argoproj.io/v1alpha1", "argocd-cm", "repoURL", "argo-helm"];

/// Returns what can be told of an Application or an ApplicationSet without Argo CD.
pub fn describe(object: &Object, origin: &RepositoryOrigin, declared: &Declarations) -> UnitDefinition {
    let mut unit = UnitDefinition::new(object);
    let spec = &object["spec"];
    let refusal = eligibility::refusal(object, declared);
    if let Some(UnitRefusal::Unknown(why)) = &refusal {
        unit.problem = Some(Problem::Unavailable(why.clone()));
    }
    if object.kind() == SET_KIND {
        let commit = spec["generators"].to_string().contains("repoURL").then_some(&origin.tree.commit);
        unit.fingerprint = digest(&(object, commit, Vec::from_iter(clusters::secrets(declared))));
        unit.settings = digest(&(refusal, config::policy_for(spec, declared)));
        unit.may_be_parent = true;
        return unit;
    }
    // Go's `ParseBool` takes these for true.
    unit.is_suspended =
        object.annotation(SKIP).is_some_and(|word| ["1", "t", "T", "true", "True", "TRUE"].contains(&word));
    let cluster = [&spec["destination"]["name"], &spec["destination"]["server"]].map(text).concat();
    unit.destination =
        if ["in-cluster", IN_CLUSTER].contains(&cluster.trim_end_matches('/')) { String::new() } else { cluster };
    unit.namespace = spec["destination"]["namespace"].as_str().filter(|name| !name.is_empty()).map(Into::into);
    let project = projects::key(projects::name_in(spec));
    let rules = projects::copy_for(object, declared);
    unit.settings = digest(&(refusal, rules, config::of(declared), config::diffs_on_the_server(declared)));
    unit.needs.extend((project.name != "default").then_some(project));
    match inputs::of(spec, origin, true) {
        Ok(inputs) => unit.inputs = inputs,
        Err(problem) => unit.problem = Some(problem),
    }
    let commit = spec.to_string().contains("ARGOCD_APP_REVISION").then_some(&origin.tree.commit);
    let files = Vec::from_iter(unit.inputs.iter().map(Inputs::digest));
    unit.fingerprint = digest(&(unit.key.clone(), spec, files, commit));
    unit.may_be_parent = (unit.namespace.is_some() && unit.namespace.as_deref() == object.namespace())
        || sources_of(spec)
            .iter()
            .any(|source| source["helm"].to_string().contains("repoURL") || source["chart"] == "argo-cd")
        || unit
            .inputs
            .iter()
            .flat_map(Inputs::texts)
            .any(|file| SIGNS_OF_A_PARENT.iter().any(|sign| file.contains(sign)));
    unit
}

/// An Argo CD on a cluster of its own, which only renders and generates.
pub struct ArgoCdLoader {
    instance: Instance,
    sets: ApplicationSets,
    /// The folder in which the repo server's calls of `helm template` are recorded.
    spool: PathBuf,
    redis: Command,
}

/// What one comparison left.
struct Comparison {
    /// Each source's objects, after a flag that says whether the source is a chart.
    sources: Vec<(bool, Vec<Object>)>,
    calls: Vec<TemplateCall>,
    error: Option<String>,
}

impl ArgoCdLoader {
    pub fn start(programs: &Programs, version: Option<&str>, gateway: &SourceGateway) -> Result<Self> {
        let cluster = Arc::new(Cluster::start(programs, None)?);
        let spool = cluster.workspace().dir("spool")?;
        let launch = Launch {
            version,
            config: config::lenient(),
            needs_kustomize: true,
            network: gateway.network(),
            spool: Some(&spool),
        };
        definitions::install(&cluster, &Declarations::new())?;
        let instance = launch.start(&cluster, programs)?.instance;
        let redis = Command::new(programs.get(Program::RedisCli, None)?.path).arg("-s").arg(&instance.servers.socket);
        Ok(Self { instance, sets: ApplicationSets::default(), spool, redis })
    }

    /// Returns what a unit delivers, or the problem that keeps it from being loaded.
    pub fn load(
        &mut self,
        unit: &UnitDefinition,
        origin: &RepositoryOrigin,
        declared: &Declarations,
        gateway: &SourceGateway,
    ) -> Result<Content> {
        // Argo CD's controllers stop reading all objects of a kind at one with a field of the wrong type.
        let object = match definitions::admitted(&self.instance.cluster, &unit.object)? {
            Ok(object) => object,
            Err(refusal) => return Ok(Problem::Broken(format!("the API server refuses it: {refusal}")).into()),
        };
        let loaded = if object.kind() == SET_KIND {
            sets::copy_of(&object, origin, declared, gateway).map(|copy| self.expand(&object, &copy, declared))
        } else {
            copy::application_spec(&object, origin, declared, gateway)
                .map(|spec| self.application(unit, spec, origin, gateway))
        };
        loaded.unwrap_or_else(|problem| Ok(problem.into()))
    }

    /// Returns the Applications that a set generates, and removes them and the set from the cluster again.
    fn expand(&mut self, set: &Object, copy: &sets::SetCopy, declared: &Declarations) -> Result<Content> {
        let mut asked = self.sets.submit(&mut self.instance, set.name(), None, copy, declared)?;
        let instance = &self.instance;
        let api = self.instance.cluster.api(Actor::Harness);
        let mirror = instance.cluster.mirror();
        let outcome = mirror.wait_for(Wait::ArgoCdAnswer.unscaled(), || {
            instance.ensure_running()?;
            // A template or a file may give more elements than the spec shows.
            if mirror.snapshot().of_kind(GROUP, "Application").count() > MAX_UNITS {
                return Err(generators::oversized(set).into());
            }
            self.sets.outcome(instance, &mut asked)
        })?;
        let outcome = outcome.with_context(|| {
            format!("Argo CD did not look at {} in {} s", set.key(), Wait::ArgoCdAnswer.unscaled().as_secs())
        })?;
        let kind = api.resource(GROUP, None, "Application")?.context("Argo CD's Application CRD is gone")?;
        let mut apps = api.list(&kind, Some(SET_NAMESPACE))??;
        apps.retain(|app| app.owners().iter().any(|owner| owner["uid"] == asked.uid()));
        let _ = api.delete(&asked.key())?;
        let mut objects = Vec::new();
        for app in apps {
            let _ = api.patch(&app.key(), Patch::Merge(&json!({"metadata": {"finalizers": null}})), WRITE)?;
            let _ = api.delete(&app.key())?;
            let mut metadata =
                json!({"name": app.name(), "namespace": set.namespace(), "finalizers": app["metadata"]["finalizers"]});
            if let Some(skips) = app.annotation(SKIP) {
                metadata["annotations"] = json!({SKIP: skips});
            }
            let app =
                json!({"apiVersion": app.api_version(), "kind": app.kind(), "metadata": metadata, "spec": app["spec"]});
            objects.push(Declared::new(app.into(), set.key().to_string(), Role::Resource));
        }
        let has_gap = objects.iter().any(|app| clusters::has_gap(&app.object["spec"]));
        Ok(match (outcome, copy.assumed.is_some()) {
            (Err(error), true) => clusters::unknown(&format!("with a stand-in the set fails: {error}")).into(),
            (Err(error), false) => Problem::Broken(error).into(),
            (Ok(()), true) if objects.is_empty() => clusters::unknown("with a stand-in the set makes nothing").into(),
            (Ok(()), true) if has_gap => {
                clusters::unknown("its Applications need a cluster's labels or annotations").into()
            }
            (Ok(()), _) => Content { objects, ..Content::default() },
        })
    }

    /// Returns the objects and the charts of an Application, whose copy has `spec`.
    fn application(
        &mut self,
        unit: &UnitDefinition,
        mut spec: Value,
        origin: &RepositoryOrigin,
        gateway: &SourceGateway,
    ) -> Result<Content> {
        let own = &unit.object["spec"];
        let namespace = unit.namespace.as_deref();
        spec["project"] = "default".into();
        spec["syncPolicy"] = json!({});
        gateway.take_problem();
        let first = self.render(unit, &spec, origin)?;
        let creates = items(&own["syncPolicy"]["syncOptions"]).iter().any(|option| option == "CreateNamespace=true");
        let mut content =
            Content { creates_namespace: unit.namespace.clone().filter(|_| creates), ..Content::default() };
        if let Some(error) = &first.error {
            content.wants_a_cluster = error.contains("helm template: ") && error.contains("execution error");
            let is_artifact = |source: &Value| !is_in_git(source) && text(&source["chart"]).is_empty();
            match gateway.take_problem() {
                Some(problem) if sources_of(own).iter().any(is_artifact) => {
                    let why =
                        "driftsim loads an OCI source only if it is a Helm chart, and could not fetch this one as such";
                    return Ok(Problem::Unavailable(format!("{why}: {problem}")).into());
                }
                Some(problem) => return Ok(problem.into()),
                None if error.contains("dial tcp") => return Ok(Problem::Unavailable(error.clone()).into()),
                // The repository's index was served, and does not list the version.
                None if error.contains("error fetching chart") && error.contains(" not found in ") => {
                    return Ok(Problem::Missing(error.clone()).into());
                }
                None if !content.wants_a_cluster => return Ok(Problem::Broken(error.clone()).into()),
                None => {}
            }
        }
        let (charts, folders): (Vec<&Value>, Vec<&Value>) =
            sources_of(own).iter().partition(|source| inputs::is_chart(source, origin));
        for (call, source) in first.calls.iter().filter(|call| call.is_argo_cds()).zip(charts.iter().cycle()) {
            let url = text(&source["repoURL"]);
            let path = text(&source["path"]);
            let shown = if origin.is_own(url) {
                path.into()
            } else {
                format!("{}/{}{path}", place(url), text(&source["chart"]))
            };
            let mut chart = match call.chart_use(origin, &shown) {
                Ok(chart) => chart,
                Err(error) => return Ok(Problem::of(error).into()),
            };
            let tagged = origin.foreign_chart(url, &revision_of(source), path).filter(|_| is_in_git(source));
            chart.info = tagged
                .and_then(|reference| origin.sources.chart(&reference).ok())
                .map_or(chart.info, |tagged| tagged.info.clone());
            chart
                .args
                .extend(source["helm"]["kubeVersion"].as_str().map(|version| format!("--kube-version={version}")));
            chart.args.extend(
                items(&source["helm"]["apiVersions"]).iter().map(|version| format!("--api-versions={}", text(version))),
            );
            content.charts.push(chart);
        }
        // A chart that Kustomize inflates may make values up.
        let second =
            first.calls.iter().any(|call| !call.is_argo_cds()).then(|| self.render(unit, &spec, origin)).transpose()?;
        let file = folders.iter().find_map(|source| source["path"].as_str()).unwrap_or(".");
        for (is_chart, object) in
            first.sources.iter().flat_map(|(is_chart, all)| all.iter().map(move |object| (*is_chart, object)))
        {
            let mut declared = Declared::new(placed(object.to_value(), namespace), file, Role::Resource);
            let again = second
                .iter()
                .flat_map(|rendering| &rendering.sources)
                .flat_map(|(_, all)| all)
                .find(|again| again.key() == object.key());
            declared.unstable = again.map(|again| unstable_fields(object, again)).unwrap_or_default();
            if is_chart { content.rendered.push(declared.object) } else { content.objects.push(declared) }
        }
        Ok(content)
    }

    /// Has Argo CD compare an Application with `spec` once, and collects what its repo server rendered.
    fn render(&mut self, unit: &UnitDefinition, spec: &Value, origin: &RepositoryOrigin) -> Result<Comparison> {
        let instance = &self.instance;
        let name = unit.object.name();
        let compare = |spec: &Value| {
            let asked = instance.refresh(name, |app| {
                app["spec"] = spec.clone();
                app["metadata"]["finalizers"] = json!([]);
            })?;
            instance.wait_until("render", &asked, |app| app.0.annotation(REFRESH).is_none())
        };
        let error = compare(spec)?.comparison_error();
        // Once Argo CD has looked at an empty Application, nothing of the real one is under way.
        compare(&canary()["spec"])?;
        let _ = instance.cluster.api(Actor::Harness).delete(&application::key(name))?;
        let mut sources = Vec::new();
        for line in self
            .redis
            .clone()
            .args(["--raw", "EVAL", TAKE, "0"])
            .read(Wait::ArgoCdAnswer.unscaled())?
            .lines()
            .filter(|line| !line.is_empty())
        {
            let cached: Value = serde_json::from_str(line).context("cannot read Argo CD's cache")?;
            let manifests = items(&cached["manifestResponse"]["manifests"])
                .iter()
                .map(|manifest| serde_json::from_str(text(manifest)));
            let objects = manifests.map(|object| object.map(untracked)).collect::<Result<Vec<_>, _>>()?;
            sources.push((cached["manifestResponse"]["sourceType"] == "Helm", objects));
        }
        sources.sort_by_key(|(_, objects)| objects.first().map(Object::key));
        Ok(Comparison { sources, calls: calls::take(&self.spool, &origin.sources.scratch()?)?, error })
    }
}

/// Returns the object without the marks of the Argo CD that rendered it.
fn untracked(mut object: Value) -> Object {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let annotations = metadata.get_mut("annotations").and_then(Value::as_object_mut);
        if annotations.is_some_and(|all| all.remove("argocd.argoproj.io/tracking-id").is_some() && all.is_empty()) {
            metadata.remove("annotations");
        }
    }
    object.into()
}
