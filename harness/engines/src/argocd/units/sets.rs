//! ApplicationSets, in the hands of their real controller.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::{Context, Result};
use driftsim_cluster::api::Patch;
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::Actor,
};
use regex::Regex;
use serde_json::{Value, json};

use super::{
    clusters::{self, LOCAL, SECRET_TYPE},
    config, copy, projects,
    set_spec::{SET_KIND, each_generator},
};
use crate::{
    argocd::{
        application::IN_CLUSTER,
        instance::{Instance, WRITE},
        settings::{self, GROUP, SET_NAMESPACE},
    },
    repository::{Declarations, Problem, RepositoryOrigin, SourceGateway, USER_NAMESPACE, digest, qualified},
};

/// The annotation that asks the controller for a pass. The controller removes it.
const REFRESH: &str = "argocd.argoproj.io/application-set-refresh";

/// The ApplicationSet controller, and what has been set up for it.
#[derive(Default)]
pub(super) struct ApplicationSets {
    has_own_objects: bool,
    /// The Secrets of the clusters that the last set could select.
    clusters: BTreeSet<ObjectKey>,
    /// The projects and clusters that have been stood in for.
    pub stand_ins: BTreeSet<String>,
}

/// Returns the key of the copy with this name.
pub(super) fn key(name: &str) -> ObjectKey {
    ObjectKey::new(GROUP, SET_KIND, Some(SET_NAMESPACE), name)
}

/// An ApplicationSet as the controller gets it.
pub(super) struct SetCopy {
    spec: Value,
    /// The labels of the cluster that is stood in for, if it selects clusters and the repository declares none.
    pub assumed: Option<Value>,
}

impl SetCopy {
    /// Has each generated Application say which namespace it would be in, for they all share one here.
    pub fn mark(&mut self, namespace: &str) {
        let metadata = &mut self.spec["template"]["metadata"];
        metadata["name"] = qualified(namespace, text(&metadata["name"])).into();
        metadata["annotations"][USER_NAMESPACE] = namespace.into();
    }
}

/// Returns the copy of a set. Its git generators point at the gateway, and its policy is the one that the user's
/// controller would follow.
pub(super) fn copy_of(
    set: &Object,
    origin: &RepositoryOrigin,
    declared: &Declarations,
    gateway: &SourceGateway,
) -> Result<SetCopy, Problem> {
    let mut spec = set["spec"].clone();
    let assumed = if clusters::secrets(declared).next().is_none() { clusters::stand_in(&mut spec)? } else { None };
    spec["syncPolicy"]["applicationsSync"] = config::policy_for(&set["spec"], declared).into();
    each_generator(&mut spec, &mut |kind, generator| match kind {
        "git" if [&generator["repoURL"], &generator["revision"]].iter().any(|field| text(field).contains("{{")) => {
            Err(Problem::Unavailable("the address or revision of its git generator is a template".into()))
        }
        "git" => {
            let revision = generator["revision"].clone();
            copy::serve(generator, "revision", text(&revision), origin, gateway)
        }
        "list" | "clusters" | "selector" => Ok(()),
        other => Err(Problem::Unavailable(format!("its `{other}` generator would call an outside service"))),
    })?;
    Ok(SetCopy { spec, assumed })
}

impl ApplicationSets {
    /// Has the controller generate from `copy`, under `name`. `namespace` is the user's. Returns the copy as written.
    pub fn submit(
        &mut self,
        instance: &mut Instance,
        name: &str,
        namespace: Option<&str>,
        copy: &SetCopy,
        declared: &Declarations,
    ) -> Result<Object> {
        self.start_controller(instance)?;
        let spec = &copy.spec;
        // The controller never connects to a cluster, so it needs no credentials.
        let mut wanted = Vec::from_iter(clusters::secrets(declared).map(|secret| {
            cluster_secret(&clusters::field(secret, "name"), &clusters::field(secret, "server"), &secret["metadata"])
        }));
        if wanted.is_empty() {
            wanted.push(cluster_secret(LOCAL, IN_CLUSTER, &json!({"labels": {clusters::STAND_IN: "true"}})));
        }
        let labels = copy.assumed.as_ref().filter(|labels| **labels != json!({}));
        self.stand_ins.extend(labels.map(|labels| format!("a cluster with the labels {labels}")));
        let api = instance.cluster.api(Actor::Harness);
        let current: BTreeSet<ObjectKey> = wanted.iter().map(|secret| Object::from(secret.clone()).key()).collect();
        for gone in self.clusters.difference(&current) {
            let _ = api.delete(gone)?;
        }
        self.clusters = current;
        let project = text(&spec["template"]["spec"]["project"]);
        wanted.extend(
            (!project.is_empty() && !project.contains("{{")).then(|| in_own_namespace(projects::permissive(project))),
        );
        for object in wanted {
            // A name that no object can have is the ApplicationSet's own failure.
            let _ = api.apply(&object, true, WRITE)?;
        }
        let _ = api.patch(&key(name), Patch::Merge(&json!({"status": {"conditions": null}})), WRITE.to("status"))?;
        let annotations = json!({REFRESH: "true", USER_NAMESPACE: namespace.unwrap_or_default()});
        let metadata = json!({"name": name, "namespace": SET_NAMESPACE, "annotations": annotations});
        let set =
            json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": SET_KIND, "metadata": metadata, "spec": spec});
        api.apply(&set, true, WRITE)?.with_context(|| format!("cannot write ApplicationSet {name}"))
    }

    /// Returns how the controller's work on a set has ended, or `None` while it goes on. A missing project or cluster is
    /// stood in for, and the controller then tries again.
    pub fn outcome(&mut self, instance: &Instance, asked: &mut Object) -> Result<Option<Result<(), String>>> {
        let live = instance.cluster.mirror().get(&asked.key());
        let Some(live) = live.filter(|set| set.resource_version() >= asked.resource_version()) else { return Ok(None) };
        let Some(condition) = live.condition("ErrorOccurred").filter(|condition| condition["status"] == "True") else {
            let is_done = live.annotation(REFRESH).is_none() && live.condition_is_true("ResourcesUpToDate");
            return Ok(is_done.then_some(Ok(())));
        };
        let error = text(&condition["message"]);
        let api = instance.cluster.api(Actor::Harness);
        let Some((name, object)) = stand_in_for(error) else { return Ok(Some(Err(error.into()))) };
        if let Err(refusal) = api.apply(&object, true, WRITE)? {
            return Ok(Some(Err(format!("{error}: {refusal}"))));
        }
        self.stand_ins.insert(name);
        api.patch(&live.key(), Patch::Merge(&json!({"status": {"conditions": null}})), WRITE.to("status"))??;
        let again = json!({"metadata": {"annotations": {REFRESH: "true", "driftsim/asked": live.resource_version().to_string()}}});
        *asked = api.patch(&live.key(), Patch::Merge(&again), WRITE)??;
        Ok(None)
    }

    /// Starts the controller, after creating its namespace and its own objects the first time.
    fn start_controller(&mut self, instance: &mut Instance) -> Result<()> {
        if !self.has_own_objects {
            self.has_own_objects = true;
            let api = instance.cluster.api(Actor::Harness);
            let [mut namespace, secret, project] = settings::fixed_objects();
            namespace["metadata"]["name"] = SET_NAMESPACE.into();
            let own = [secret, project, settings::object("ConfigMap", "argocd-cm", json!({}))].map(in_own_namespace);
            for object in [namespace].into_iter().chain(own) {
                api.create(&object, WRITE)?.context("cannot create the ApplicationSet controller's objects")?;
            }
        }
        instance.servers.start_set_controller()
    }
}

/// Returns a description and a stand-in for the project or the cluster that the controller's `error` says is missing.
fn stand_in_for(error: &str) -> Option<(String, Value)> {
    static MISSING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"references project (\S+) which|no clusters with this name: (\S+)|cluster "([^"]+)" not found"#)
            .unwrap()
    });
    let found = MISSING.captures(error)?;
    if let Some(project) = found.get(1).map(|name| name.as_str()) {
        return Some((format!("the project {project}"), in_own_namespace(projects::permissive(project))));
    }
    if let Some(name) = found.get(2).map(|name| name.as_str()) {
        let server = format!("https://{}.invalid", &digest(&name)[..12]);
        return Some((format!("the cluster {name}"), cluster_secret(name, &server, &json!({}))));
    }
    let server = found.get(3)?.as_str();
    Some((format!("the cluster {server}"), cluster_secret(server, server, &json!({}))))
}

/// Returns the name of the ApplicationSet that generated an Application.
pub(super) fn owner(app: &Object) -> Option<&str> {
    items(&app["metadata"]["ownerReferences"])
        .iter()
        .find(|owner| owner["kind"] == SET_KIND)
        .map(|owner| text(&owner["name"]))
}

fn in_own_namespace(mut object: Value) -> Value {
    object["metadata"]["namespace"] = SET_NAMESPACE.into();
    object
}

/// Returns the Secret that registers a cluster, with the labels and annotations of `metadata` and no credentials.
fn cluster_secret(name: &str, server: &str, metadata: &Value) -> Value {
    let data = json!({"stringData": {"name": name, "server": server, "config": "{}"}});
    let mut secret = in_own_namespace(settings::object("Secret", &format!("cluster-{}", &digest(&server)[..12]), data));
    for map in ["labels", "annotations"] {
        secret["metadata"][map] = metadata[map].as_object().cloned().unwrap_or_default().into();
    }
    secret["metadata"]["labels"][SECRET_TYPE] = "cluster".into();
    secret
}
