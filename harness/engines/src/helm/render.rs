//! Renders a source into the objects that it declares, with their roles and their unstable fields.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use driftsim_cluster::{Cluster, api::Resource};
use driftsim_core::{
    object::{FieldPath, Object, ObjectKey, diff, text},
    recording::{Actor, Declared, EngineFacts, Role},
    stored_release::split_manifest,
    yaml,
};
use serde_json::Value;

use super::{Build, RenderMemory, Template};

/// Renders sources for the APIs that a cluster served when this was made.
#[derive(Clone)]
pub struct Renderer {
    facts: EngineFacts,
    /// The version that the cluster reports.
    kubernetes: String,
    /// The harness's own way into the cluster, for `lookup`.
    kubeconfig: PathBuf,
    resources: Vec<Resource>,
    pub(super) memory: Arc<RenderMemory>,
}

impl Renderer {
    pub fn new(cluster: &Cluster, facts: EngineFacts) -> Result<Self> {
        Ok(Self {
            facts,
            kubernetes: cluster.reported_version(),
            kubeconfig: cluster.kubeconfig(Actor::Harness),
            resources: cluster.api(Actor::Harness).discover()?,
            memory: Arc::default(),
        })
    }

    /// The same renderer with a memory that it shares with the trial's others.
    pub fn with_memory(self, memory: Arc<RenderMemory>) -> Self {
        Self { memory, ..self }
    }

    /// Whether the cluster serves an API, given as `group/version` or as `group/version/Kind`.
    pub fn serves(&self, api: &str) -> bool {
        self.api_versions().contains(api)
    }

    /// All that `.Capabilities.APIVersions` has.
    pub(super) fn api_versions(&self) -> BTreeSet<String> {
        let names =
            |resource: &Resource| [resource.api_version(), format!("{}/{}", resource.api_version(), resource.kind)];
        self.resources.iter().flat_map(names).collect()
    }

    /// Whether a rendering may differ without the server. Helm then finds nothing with `lookup`, and takes every version
    /// of Kubernetes' own APIs that it knows for served. Helm 3 does the latter with the server too.
    pub fn needs_server(&self, template: &Template) -> Result<bool> {
        if !template.lookups {
            return Ok(false);
        }
        let questions = template.questions()?;
        let may_be_assumed = |api: &String| {
            let [group, _version] = api.split('/').collect::<Vec<_>>()[..] else { return false };
            ObjectKey::new(group, "", None, "").is_built_in() && !self.serves(api)
        };
        let may_be_misled = questions.any_api || questions.apis.iter().any(may_be_assumed);
        Ok(questions.looks_up || (template.helm.is_v4() && may_be_misled))
    }

    /// What a source declares, with its unstable fields marked, or why it does not render.
    pub fn build(&self, build: &Build) -> Result<Result<Vec<Declared>, String>> {
        match build {
            Build::Helm(template) => self.render_twice(template),
            _ => self.build_once(build),
        }
    }

    /// What a source declares, without unstable fields marked. That is half the work of a later [`build`](Self::build).
    pub fn build_once(&self, build: &Build) -> Result<Result<Vec<Declared>, String>> {
        match build {
            Build::Helm(template) => self.render_once(template),
            Build::Folder(folder) => Ok(folder.objects()?.map(|values| {
                let objects = values.into_iter().map(|(file, value)| (file, value.into())).collect();
                self.declare(objects, &folder.namespace, |_| false)
            })),
            Build::Objects { objects, namespace } => {
                let plain = objects.iter().map(|built| (built.template.clone(), built.object.clone())).collect();
                let declared = self.declare(plain, namespace, |_| false).into_iter().zip(objects);
                // Only a chart has Helm's hooks, unless the engine reads them in any manifest.
                let role = |placed: &Declared| if self.facts.stores_manifest { Role::Resource } else { placed.role };
                Ok(Ok(declared
                    .map(|(placed, built)| Declared { unstable: built.unstable.clone(), role: role(&placed), ..placed })
                    .collect()))
            }
        }
    }

    /// The objects, or Helm's error if the chart does not render.
    pub fn render(&self, template: &Template) -> Result<Result<Vec<Declared>, String>> {
        Ok(self.text(template)?.and_then(|text| self.parse(&text, &template.namespace)))
    }

    /// As [`Self::render`], as half the work of a later [`Self::render_twice`].
    pub fn render_once(&self, template: &Template) -> Result<Result<Vec<Declared>, String>> {
        Ok(self.first_text(template)?.and_then(|text| self.parse(&text, &template.namespace)))
    }

    /// Renders twice, and marks the fields that differ as unstable.
    pub fn render_twice(&self, template: &Template) -> Result<Result<Vec<Declared>, String>> {
        let [first, second] = self.two_texts(template)?;
        Ok(first.and_then(|first| {
            let mut objects = self.parse(&first, &template.namespace)?;
            let second = second?;
            if second != first {
                let others = self.parse(&second, &template.namespace)?;
                let others: BTreeMap<_, _> =
                    others.iter().map(|other| ((other.object.key(), &other.template), other)).collect();
                for declared in &mut objects {
                    declared.unstable = match others.get(&(declared.object.key(), &declared.template)) {
                        Some(other) => unstable_fields(&declared.object, &other.object),
                        None => vec![FieldPath::of(&["metadata", "name"])],
                    };
                }
            }
            Ok(objects)
        }))
    }

    /// The output of `helm template` as it is, or Helm's error.
    pub fn text(&self, template: &Template) -> Result<Result<String, String>> {
        let versions = Vec::from_iter(self.api_versions()).join(",");
        let mut flags = vec!["--kube-version", &self.kubernetes, "--api-versions", &versions];
        if !template.skip_crds {
            flags.push("--include-crds");
        }
        if template.is_upgrade {
            flags.push("--is-upgrade");
        }
        flags.extend(template.args.iter().map(String::as_str));
        let Template { release, namespace, chart, values, .. } = template;
        let helm = template.helm.with_kubeconfig(&self.kubeconfig);
        let render =
            |more: &[&str]| helm.template(release, namespace, &chart.dir, values, &[&flags[..], more].concat());
        if self.needs_server(template)? {
            let mut on_server = vec!["--dry-run=server"];
            if helm.is_v4() {
                // With the server at hand Helm 4 also validates the objects, which may be just what is wrong with them.
                on_server.extend(["--take-ownership", "--disable-openapi-validation"]);
            }
            if let Ok(text) = render(&on_server)? {
                return Ok(Ok(text));
            }
        }
        render(&[])
    }

    /// Reads `helm template` output or a stored manifest. Objects that name no namespace go to `namespace`.
    pub fn parse(&self, manifest: &str, namespace: &str) -> Result<Vec<Declared>, String> {
        let mut objects = Vec::new();
        let mut template = "";
        for document in split_manifest(manifest) {
            // A file in crds/ is printed whole, with one comment before its first document.
            template = document.lines().find_map(|line| line.strip_prefix("# Source: ")).unwrap_or(template);
            let parse = || self.parse_document(template, document, namespace);
            let own = self.memory.objects_of(document, namespace, parse)?;
            objects.extend(own.into_iter().map(|object| (template.to_string(), object)));
        }
        // chart/crds/… or chart/charts/sub/crds/…, but not chart/templates/crds/….
        let in_crds =
            |file: &str| file.split('/').skip(1).step_by(2).find(|folder| *folder != "charts") == Some("crds");
        Ok(self.declare(objects, namespace, in_crds))
    }

    /// The objects of one document. Those that are likely to need `namespace` get it, so that [`Self::declare`] need
    /// not copy them.
    fn parse_document(&self, file: &str, document: &str, namespace: &str) -> Result<Vec<Object>, String> {
        let parsed = yaml::objects(file, document).map_err(|error| error.to_string())?;
        let place = |object: Object| {
            let is_its_own = |resource: &Resource| resource.group == object.group() && resource.kind == object.kind();
            let needs_namespace = self.resources.iter().any(|resource| is_its_own(resource) && resource.namespaced);
            if needs_namespace { in_namespace(object, Some(namespace)) } else { object }
        };
        Ok(parsed.into_iter().map(|document| place(document.value.into())).collect())
    }

    /// Gives each object, which comes with its file, its namespace and its role.
    fn declare(
        &self,
        objects: Vec<(String, Object)>,
        namespace: &str,
        in_crds: impl Fn(&str) -> bool,
    ) -> Vec<Declared> {
        let served = self
            .resources
            .iter()
            .map(|resource| ((resource.group.clone(), resource.kind.clone()), resource.namespaced));
        let defined =
            objects.iter().filter(|(_, object)| object["kind"] == "CustomResourceDefinition").map(|(_, crd)| {
                let spec = &crd["spec"];
                ((text(&spec["group"]).into(), text(&spec["names"]["kind"]).into()), spec["scope"] == "Namespaced")
            });
        let namespaced: BTreeMap<(String, String), bool> = defined.chain(served).collect();
        let declare = |(template, object): (String, Object)| {
            let scoped = namespaced.get(&(object.group().into(), object.kind().into())).copied().unwrap_or(true);
            let object = in_namespace(object, scoped.then_some(namespace));
            let role = self.role(in_crds(&template), &object);
            Declared::new(object, template, role)
        };
        objects.into_iter().map(declare).collect()
    }

    /// Whether the engine takes an object for a hook, for a CRD of `crds/` or for an ordinary resource.
    fn role(&self, in_crds: bool, object: &Object) -> Role {
        let helm_hook = object.annotation("helm.sh/hook");
        let is_hook = if self.facts.stores_manifest {
            helm_hook.is_some() && !in_crds
        } else {
            helm_hook.is_some_and(|hook| hook != "crd-install")
                || object.annotation("argocd.argoproj.io/hook").is_some()
        };
        match (is_hook, in_crds) {
            (true, _) => Role::Hook,
            (_, true) => Role::CrdFolder,
            _ => Role::Resource,
        }
    }
}

/// An object in its own namespace or else in `usual`. Without `usual`, the object is of a kind that has no namespace.
fn in_namespace(object: Object, usual: Option<&str>) -> Object {
    let wanted = usual.map(|usual| Value::from(object.namespace().unwrap_or(usual)));
    if object["metadata"].as_object().is_none_or(|metadata| metadata.get("namespace") == wanted.as_ref()) {
        return object;
    }
    let mut value = object.to_value();
    match wanted {
        Some(namespace) => value["metadata"]["namespace"] = namespace,
        None => drop(value["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"))),
    }
    value.into()
}

/// The fields in which two renderings of an object differ. In a Secret, `stringData` counts as `data`, where the server
/// and the recording put it.
pub fn unstable_fields(first: &Object, second: &Object) -> Vec<FieldPath> {
    let as_stored = |mut path: FieldPath| {
        if first.kind() == "Secret" && path.is_under(&["stringData"]) {
            path.0.splice(..1, FieldPath::of(&["data"]).0);
        }
        path
    };
    diff(first, second).into_iter().map(|change| as_stored(change.path)).collect()
}
