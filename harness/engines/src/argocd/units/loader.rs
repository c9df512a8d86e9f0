//! Learns what Applications and ApplicationSets hold by asking an Argo CD of its own, which never syncs.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use driftsim_cluster::{Cluster, api::Patch};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::{Actor, Declared, Role},
};
use driftsim_host::{
    process::Command,
    programs::{Program, Programs},
    sources::{Inputs, place},
};
use serde_json::{Value, json};

use super::{
    calls::{self, Call},
    config, copy,
    inputs::{self, is_in_git, revision_of, sources_of},
    sets::{self, Sets},
};
use crate::{
    argocd::{
        application::{self, IN_CLUSTER, REFRESH},
        instance::{Instance, LIMIT, WRITE},
        launch::Launch,
        settings::{GROUP, SET_NAMESPACE},
        startup::canary,
    },
    helm::unstable_fields,
    repository::{Content, Declarations, Gateway, Member, Origin, Problem, digest, placed},
};

/// Takes the renderings out of the repo server's cache.
const TAKE: &str = "local all = {} for _, key in ipairs(redis.call('KEYS', 'mfst|*')) do \
    all[#all + 1] = redis.call('GET', key) redis.call('DEL', key) end return all";
/// Files with none of these declare neither Applications nor Argo CD's settings.
const SIGNS_OF_A_PARENT: [&str; 4] = ["argoproj.io/v1alpha1", "argocd-cm", "repoURL", "argo-helm"];

/// What can be told of a unit without Argo CD.
pub fn describe(object: &Object, origin: &Origin, declared: &Declarations) -> Member {
    let (mut member, spec) = (Member::new(object), &object["spec"]);
    if object.kind() == sets::KIND {
        let commit = spec["generators"].to_string().contains("repoURL").then_some(&origin.tree.commit);
        member.fingerprint = digest(&(object, commit, Vec::from_iter(sets::clusters(declared))));
        member.may_be_parent = true;
        return member;
    }
    let cluster = [&spec["destination"]["name"], &spec["destination"]["server"]].map(text).concat();
    member.destination =
        if ["in-cluster", IN_CLUSTER].contains(&cluster.trim_end_matches('/')) { String::new() } else { cluster };
    member.namespace = spec["destination"]["namespace"].as_str().filter(|name| !name.is_empty()).map(Into::into);
    let project = ObjectKey::new(GROUP, "AppProject", None, copy::project_of(object));
    let rules = copy::project(&project.name, declared.get(&project).map(|(object, _)| object));
    member.settings = digest(&(rules, config::of(declared), config::diffs_on_the_server(declared)));
    member.needs.extend((project.name != "default").then_some(project));
    match inputs::of(spec, origin, true) {
        Ok(inputs) => member.inputs = inputs,
        Err(problem) => member.problem = Some(problem),
    }
    member.fingerprint = digest(&(object.name(), spec, Vec::from_iter(member.inputs.iter().map(Inputs::digest))));
    member.may_be_parent = (member.namespace.is_some() && member.namespace.as_deref() == object.namespace())
        || sources_of(spec).iter().any(|it| it["helm"].to_string().contains("repoURL") || it["chart"] == "argo-cd")
        || member
            .inputs
            .iter()
            .flat_map(Inputs::texts)
            .any(|file| SIGNS_OF_A_PARENT.iter().any(|sign| file.contains(sign)));
    member
}

pub struct Loader {
    instance: Instance,
    sets: Sets,
    spool: PathBuf,
    redis: Command,
}

/// What one comparison left.
struct Rendering {
    /// For each source: whether it is a chart, and its objects.
    sources: Vec<(bool, Vec<Object>)>,
    calls: Vec<Call>,
    error: Option<String>,
}

impl Loader {
    pub fn start(programs: &Programs, version: Option<&str>, gateway: &Gateway) -> Result<Self> {
        let cluster = Arc::new(Cluster::start(programs, None)?);
        let spool = cluster.workspace().dir("spool")?;
        let launch = Launch {
            version,
            config: config::lenient(),
            needs_kustomize: true,
            network: gateway.network(),
            spool: Some(&spool),
        };
        let (instance, ..) = launch.start(&cluster, programs)?;
        sets::install(&instance)?;
        let redis = Command::new(programs.get(Program::RedisCli, None)?.path).arg("-s").arg(&instance.servers.socket);
        Ok(Self { instance, sets: Sets::default(), spool, redis })
    }

    pub fn load(
        &mut self,
        member: &Member,
        origin: &Origin,
        declared: &Declarations,
        gateway: &Gateway,
    ) -> Result<Content> {
        let is_set = member.object.kind() == sets::KIND;
        let spec = if is_set {
            sets::spec(&member.object, origin, gateway)
        } else {
            copy::application_spec(&member.object, origin, gateway)
        };
        match spec {
            Ok(spec) if is_set => self.expand(&member.object, &spec, declared),
            Ok(spec) => self.application(member, spec, origin, gateway),
            Err(problem) => Ok(problem.into()),
        }
    }

    fn expand(&mut self, set: &Object, spec: &Value, declared: &Declarations) -> Result<Content> {
        let mut asked = self.sets.submit(&mut self.instance, set.name(), spec, declared)?;
        let (instance, api) = (&self.instance, self.instance.cluster.api(Actor::Harness));
        let outcome = instance
            .cluster
            .mirror()
            .wait_for(LIMIT, || instance.ensure_running().and_then(|()| self.sets.outcome(instance, &mut asked)))?;
        let outcome =
            outcome.with_context(|| format!("Argo CD did not look at {} in {} s", set.key(), LIMIT.as_secs()))?;
        let kind = api.resource(GROUP, None, "Application")?.context("Argo CD's Application CRD is gone")?;
        let mut apps = api.list(&kind, Some(SET_NAMESPACE))??;
        apps.retain(|app| app.owners().iter().any(|owner| owner["uid"] == asked.uid()));
        let _ = api.delete(&asked.key())?;
        let mut objects = Vec::new();
        for app in apps {
            let _ = api.patch(&app.key(), Patch::Merge(&json!({"metadata": {"finalizers": null}})), WRITE)?;
            let _ = api.delete(&app.key())?;
            let metadata =
                json!({"name": app.name(), "namespace": set.namespace(), "finalizers": app["metadata"]["finalizers"]});
            let app =
                json!({"apiVersion": app.api_version(), "kind": app.kind(), "metadata": metadata, "spec": app["spec"]});
            objects.push(Declared::new(app.into(), set.key().to_string(), Role::Resource));
        }
        Ok(outcome.map_or_else(|error| Problem::Broken(error).into(), |()| Content { objects, ..Content::default() }))
    }

    fn application(&mut self, member: &Member, mut spec: Value, origin: &Origin, gateway: &Gateway) -> Result<Content> {
        let (own, namespace) = (&member.object["spec"], member.namespace.as_deref());
        (spec["project"], spec["syncPolicy"]) = ("default".into(), json!({}));
        gateway.take_problem();
        let first = self.render(member, &spec, origin)?;
        let creates = items(&own["syncPolicy"]["syncOptions"]).iter().any(|option| option == "CreateNamespace=true");
        let mut content =
            Content { creates_namespace: member.namespace.clone().filter(|_| creates), ..Content::default() };
        if let Some(error) = &first.error {
            content.wants_a_cluster = error.contains("helm template: ") && error.contains("execution error");
            match gateway.take_problem() {
                Some(problem) => return Ok(problem.into()),
                None if error.contains("dial tcp") => return Ok(Problem::Unavailable(error.clone()).into()),
                None if !content.wants_a_cluster => return Ok(Problem::Broken(error.clone()).into()),
                None => {}
            }
        }
        let is_chart = |it: &&Value| {
            !is_in_git(it)
                || origin.tree_of(text(&it["repoURL"]), &revision_of(it)).is_ok_and(|tree| {
                    !it["path"].is_null() && tree.dir.join(text(&it["path"])).join("Chart.yaml").is_file()
                })
        };
        let (charts, folders): (Vec<&Value>, Vec<&Value>) = sources_of(own).iter().partition(is_chart);
        for (call, source) in first.calls.iter().filter(|call| call.is_argo_cds()).zip(charts.iter().cycle()) {
            let (url, path) = (text(&source["repoURL"]), text(&source["path"]));
            let shown = if origin.is_own(url) {
                path.into()
            } else {
                format!("{}/{}{path}", place(url), text(&source["chart"]))
            };
            let mut chart = match call.chart_use(&origin.sources, &shown) {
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

    fn render(&mut self, member: &Member, spec: &Value, origin: &Origin) -> Result<Rendering> {
        let (instance, name) = (&self.instance, member.object.name());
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
        for line in
            self.redis.clone().args(["--raw", "EVAL", TAKE, "0"]).read(LIMIT)?.lines().filter(|it| !it.is_empty())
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
