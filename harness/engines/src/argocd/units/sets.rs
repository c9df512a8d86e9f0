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
    config, copy,
    generators::each_generator,
    projects,
};
use crate::{
    argocd::{
        application::IN_CLUSTER,
        instance::{Instance, WRITE},
        settings::{self, GROUP, SET_NAMESPACE},
    },
    repository::{Declarations, Problem, RepositoryOrigin, SourceGateway, USER_NAMESPACE, digest, qualified},
};

pub(super) const KIND: &str = "ApplicationSet";
const REFRESH: &str = "argocd.argoproj.io/application-set-refresh";

#[derive(Default)]
pub(super) struct ApplicationSets {
    is_furnished: bool,
    /// The Secrets of the clusters that the last set could select.
    clusters: BTreeSet<ObjectKey>,
    /// The projects and clusters that have been stood in for.
    pub stand_ins: BTreeSet<String>,
}

pub(super) fn key(name: &str) -> ObjectKey {
    ObjectKey::new(GROUP, KIND, Some(SET_NAMESPACE), name)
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

/// Its git generators point at the gateway, and its policy is the one that the user's controller would follow.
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
        "git" if [&generator["repoURL"], &generator["revision"]].iter().any(|it| text(it).contains("{{")) => {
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
        self.furnish(instance)?;
        let spec = &copy.spec;
        // It never connects, so it needs no credentials.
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
        let set = json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": KIND, "metadata": metadata, "spec": spec});
        api.apply(&set, true, WRITE)?.with_context(|| format!("cannot write ApplicationSet {name}"))
    }

    /// `None` while the controller is at it. A missing project or destination is stood in for, and it tries again.
    pub fn outcome(&mut self, instance: &Instance, asked: &mut Object) -> Result<Option<Result<(), String>>> {
        static MISSING: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"references project (\S+) which|no clusters with this name: (\S+)|cluster "([^"]+)" not found"#,
            )
            .unwrap()
        });
        let live =
            instance.cluster.mirror().get(&asked.key()).filter(|it| it.resource_version() >= asked.resource_version());
        let Some(live) = live else { return Ok(None) };
        let Some(error) =
            live.condition("ErrorOccurred").filter(|it| it["status"] == "True").map(|it| text(&it["message"]))
        else {
            return Ok(
                (live.annotation(REFRESH).is_none() && live.condition_is_true("ResourcesUpToDate")).then_some(Ok(()))
            );
        };
        let stand_in =
            MISSING.captures(error).map(|found| match [1, 2, 3].map(|group| found.get(group).map(|it| it.as_str())) {
                [Some(project), ..] => {
                    (format!("the project {project}"), in_own_namespace(projects::permissive(project)))
                }
                [_, Some(name), _] => (
                    format!("the cluster {name}"),
                    cluster_secret(name, &format!("https://{}.invalid", &digest(&name)[..12]), &json!({})),
                ),
                [.., server] => (
                    format!("the cluster {}", server.unwrap_or_default()),
                    cluster_secret(server.unwrap_or_default(), server.unwrap_or_default(), &json!({})),
                ),
            });
        let api = instance.cluster.api(Actor::Harness);
        let Some((name, object)) = stand_in else { return Ok(Some(Err(error.into()))) };
        if let Err(refusal) = api.apply(&object, true, WRITE)? {
            return Ok(Some(Err(format!("{error}: {refusal}"))));
        }
        self.stand_ins.insert(name);
        api.patch(&live.key(), Patch::Merge(&json!({"status": {"conditions": null}})), WRITE.to("status"))??;
        let again = json!({"metadata": {"annotations": {REFRESH: "true", "driftsim/asked": live.resource_version().to_string()}}});
        *asked = api.patch(&live.key(), Patch::Merge(&again), WRITE)??;
        Ok(None)
    }

    fn furnish(&mut self, instance: &mut Instance) -> Result<()> {
        if !std::mem::replace(&mut self.is_furnished, true) {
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

/// The name of the ApplicationSet that generated an Application.
pub(super) fn owner(app: &Object) -> Option<&str> {
    items(&app["metadata"]["ownerReferences"])
        .iter()
        .find(|owner| owner["kind"] == KIND)
        .map(|owner| text(&owner["name"]))
}

fn in_own_namespace(mut object: Value) -> Value {
    object["metadata"]["namespace"] = SET_NAMESPACE.into();
    object
}

fn cluster_secret(name: &str, server: &str, metadata: &Value) -> Value {
    let data = json!({"stringData": {"name": name, "server": server, "config": "{}"}});
    let mut secret = in_own_namespace(settings::object("Secret", &format!("cluster-{}", &digest(&server)[..12]), data));
    for map in ["labels", "annotations"] {
        secret["metadata"][map] = metadata[map].as_object().cloned().unwrap_or_default().into();
    }
    secret["metadata"]["labels"][SECRET_TYPE] = "cluster".into();
    secret
}
