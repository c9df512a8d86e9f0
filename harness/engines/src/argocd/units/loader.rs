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
    sets::{self, ApplicationSets},
};
use crate::{
    argocd::{
        application::{self, IN_CLUSTER, REFRESH},
        instance::{Instance, WRITE},
        launch::Launch,
        settings::{GROUP, SET_NAMESPACE},
        startup::{SKIP, canary},
    },
    helm::unstable_fields,
    repository::{
        Content, Declarations, MAX_UNITS, Problem, RepositoryOrigin, SourceGateway, UnitDefinition, digest, placed,
    },
};

/// Takes the renderings out of the repo server's cache.
const TAKE: &str = "local all = {} for _, key in ipairs(redis.call('KEYS', 'mfst|*')) do \
    all[#all + 1] = redis.call('GET', key) redis.call('DEL', key) end return all";
/// Files with none of these declare neither Applications nor Argo CD's settings.
const SIGNS_OF_A_PARENT: [&str; 4] = ["argoproj.io/v1alpha1", "argocd-cm", "repoURL", "argo-helm"];

/// What can be told of a unit without Argo CD.
pub fn describe(object: &Object, origin: &RepositoryOrigin, declared: &Declarations) -> UnitDefinition {
    let mut member = UnitDefinition::new(object);
    let spec = &object["spec"];
    let refusal = eligibility::refusal(object, declared);
    if let Some(UnitRefusal::Unknown(why)) = &refusal {
        member.problem = Some(Problem::Unavailable(why.clone()));
    }
    if object.kind() == sets::KIND {
        let commit = spec["generators"].to_string().contains("repoURL").then_some(&origin.tree.commit);
        member.fingerprint = digest(&(object, commit, Vec::from_iter(clusters::secrets(declared))));
        member.settings = digest(&(refusal, config::policy_for(spec, declared)));
        member.may_be_parent = true;
        return member;
    }
    // Go's `ParseBool` takes these for true.
    member.is_suspended =
        object.annotation(SKIP).is_some_and(|word| ["1", "t", "T", "true", "True", "TRUE"].contains(&word));
    let cluster = [&spec["destination"]["name"], &spec["destination"]["server"]].map(text).concat();
    member.destination =
        if ["in-cluster", IN_CLUSTER].contains(&cluster.trim_end_matches('/')) { String::new() } else { cluster };
    member.namespace = spec["destination"]["namespace"].as_str().filter(|name| !name.is_empty()).map(Into::into);
    let project = projects::key(projects::name_in(spec));
    let rules = projects::copy_for(object, declared);
    member.settings = digest(&(refusal, rules, config::of(declared), config::diffs_on_the_server(declared)));
    member.needs.extend((project.name != "default").then_some(project));
    match inputs::of(spec, origin, true) {
        Ok(inputs) => member.inputs = inputs,
        Err(problem) => member.problem = Some(problem),
    }
    let commit = spec.to_string().contains("ARGOCD_APP_REVISION").then_some(&origin.tree.commit);
    let files = Vec::from_iter(member.inputs.iter().map(Inputs::digest));
    member.fingerprint = digest(&(member.key.clone(), spec, files, commit));
    member.may_be_parent = (member.namespace.is_some() && member.namespace.as_deref() == object.namespace())
        || sources_of(spec).iter().any(|it| it["helm"].to_string().contains("repoURL") || it["chart"] == "argo-cd")
        || member
            .inputs
            .iter()
            .flat_map(Inputs::texts)
            .any(|file| SIGNS_OF_A_PARENT.iter().any(|sign| file.contains(sign)));
    member
}

pub struct ArgoCdLoader {
    instance: Instance,
    sets: ApplicationSets,
    spool: PathBuf,
    redis: Command,
}

/// What one comparison left.
struct Rendering {
    /// For each source: whether it is a chart, and its objects.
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

    pub fn load(
        &mut self,
        member: &UnitDefinition,
        origin: &RepositoryOrigin,
        declared: &Declarations,
        gateway: &SourceGateway,
    ) -> Result<Content> {
        // Argo CD's controllers stop reading all objects of a kind at one with a field of the wrong type.
        let object = match definitions::admitted(&self.instance.cluster, &member.object)? {
            Ok(object) => object,
            Err(refusal) => return Ok(Problem::Broken(format!("the API server refuses it: {refusal}")).into()),
        };
        let loaded = if object.kind() == sets::KIND {
            sets::copy_of(&object, origin, declared, gateway).map(|copy| self.expand(&object, &copy, declared))
        } else {
            copy::application_spec(&object, origin, declared, gateway)
                .map(|spec| self.application(member, spec, origin, gateway))
        };
        loaded.unwrap_or_else(|problem| Ok(problem.into()))
    }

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

    fn application(
        &mut self,
        member: &UnitDefinition,
        mut spec: Value,
        origin: &RepositoryOrigin,
        gateway: &SourceGateway,
    ) -> Result<Content> {
        let own = &member.object["spec"];
        let namespace = member.namespace.as_deref();
        spec["project"] = "default".into();
        spec["syncPolicy"] = json!({});
        gateway.take_problem();
        let first = self.render(member, &spec, origin)?;
        let creates = items(&own["syncPolicy"]["syncOptions"]).iter().any(|option| option == "CreateNamespace=true");
        let mut content =
            Content { creates_namespace: member.namespace.clone().filter(|_| creates), ..Content::default() };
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
            chart.info = tagged.and_then(|it| origin.sources.chart(&it).ok()).map_or(chart.info, |it| it.info.clone());
            chart
                .args
                .extend(source["helm"]["kubeVersion"].as_str().map(|version| format!("--kube-version={version}")));
            chart
                .args
                .extend(items(&source["helm"]["apiVersions"]).iter().map(|it| format!("--api-versions={}", text(it))));
            content.charts.push(chart);
        }
        // A chart that Kustomize inflates may make values up.
        let second = first
            .calls
            .iter()
            .any(|call| !call.is_argo_cds())
            .then(|| self.render(member, &spec, origin))
            .transpose()?;
        let file = folders.iter().find_map(|source| source["path"].as_str()).unwrap_or(".");
        for (is_chart, object) in
            first.sources.iter().flat_map(|(is_chart, all)| all.iter().map(move |it| (*is_chart, it)))
        {
            let mut declared = Declared::new(placed(object.to_value(), namespace), file, Role::Resource);
            let again =
                second.iter().flat_map(|it| &it.sources).flat_map(|(_, all)| all).find(|it| it.key() == object.key());
            declared.unstable = again.map(|again| unstable_fields(object, again)).unwrap_or_default();
            if is_chart { content.rendered.push(declared.object) } else { content.objects.push(declared) }
        }
        Ok(content)
    }

    fn render(&mut self, member: &UnitDefinition, spec: &Value, origin: &RepositoryOrigin) -> Result<Rendering> {
        let instance = &self.instance;
        let name = member.object.name();
        let compare = |spec: &Value| {
            let asked = instance
                .refresh(name, |app| (app["spec"], app["metadata"]["finalizers"]) = (spec.clone(), json!([])))?;
            instance.wait_until("render", &asked, |app| app.0.annotation(REFRESH).is_none())
        };
        let error = compare(spec)?.comparison_error();
        // Once it has looked at an empty Application, nothing of the real one is under way.
        compare(&canary()["spec"])?;
        let _ = instance.cluster.api(Actor::Harness).delete(&application::key(name))?;
        let mut sources = Vec::new();
        for line in self
            .redis
            .clone()
            .args(["--raw", "EVAL", TAKE, "0"])
            .read(Wait::ArgoCdAnswer.unscaled())?
            .lines()
            .filter(|it| !it.is_empty())
        {
            let cached: Value = serde_json::from_str(line).context("cannot read Argo CD's cache")?;
            let manifests =
                items(&cached["manifestResponse"]["manifests"]).iter().map(|it| serde_json::from_str(text(it)));
            let objects = manifests.map(|object| object.map(untracked)).collect::<Result<Vec<_>, _>>()?;
            sources.push((cached["manifestResponse"]["sourceType"] == "Helm", objects));
        }
        sources.sort_by_key(|(_, objects)| objects.first().map(Object::key));
        Ok(Rendering { sources, calls: calls::take(&self.spool, &origin.sources.scratch()?)?, error })
    }
}

/// Without the marks of the Argo CD that rendered it.
fn untracked(mut object: Value) -> Object {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        let annotations = metadata.get_mut("annotations").and_then(Value::as_object_mut);
        if annotations.is_some_and(|it| it.remove("argocd.argoproj.io/tracking-id").is_some() && it.is_empty()) {
            metadata.remove("annotations");
        }
    }
    object.into()
}
