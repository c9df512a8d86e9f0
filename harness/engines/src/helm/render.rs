//! Renders a source into the objects that it declares, with their roles and their unstable fields.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use driftsim_cluster::{Cluster, api::Resource};
use driftsim_core::{
    object::{FieldPath, Object, diff, text},
    recording::{Actor, Declared, EngineFacts, Role},
    stored_release::split_manifest,
    yaml,
};
use serde_json::Value;

use super::{Build, Template, clock::await_next_second};

/// Renders sources for the APIs that a cluster served when this was made.
pub struct Renderer<'a> {
    cluster: &'a Cluster,
    facts: EngineFacts,
    resources: Vec<Resource>,
}

impl<'a> Renderer<'a> {
    pub fn new(cluster: &'a Cluster, facts: EngineFacts) -> Result<Self> {
        Ok(Self { cluster, facts, resources: cluster.api(Actor::Harness).discover()? })
    }

    /// Whether the cluster serves an API, given as `group/version` or as `group/version/Kind`.
    pub fn serves(&self, api: &str) -> bool {
        self.api_versions().any(|served| served == api)
    }

    /// All that `.Capabilities.APIVersions` has.
    fn api_versions(&self) -> impl Iterator<Item = String> {
        let names =
            |resource: &Resource| [resource.api_version(), format!("{}/{}", resource.api_version(), resource.kind)];
        self.resources.iter().flat_map(names)
    }

    /// What a source declares, with its unstable fields marked, or why it does not render.
    pub fn build(&self, build: &Build) -> Result<Result<Vec<Declared>, String>> {
        match build {
            Build::Helm(template) => self.render_twice(template),
            _ => self.build_once(build),
        }
    }

    /// What a source declares, for half the work of [`build`](Self::build) and without unstable fields marked.
    pub fn build_once(&self, build: &Build) -> Result<Result<Vec<Declared>, String>> {
        match build {
            Build::Helm(template) => self.render(template),
            Build::Folder(folder) => {
                Ok(folder.objects()?.map(|objects| self.declare(objects, &folder.namespace, |_| false)))
            }
            Build::Objects { objects, namespace } => {
                let plain = objects.iter().map(|built| (built.template.clone(), built.object.to_value())).collect();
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

    /// Renders twice, and marks the fields that differ as unstable.
    pub fn render_twice(&self, template: &Template) -> Result<Result<Vec<Declared>, String>> {
        let (first, second) = if template.calls_now()? {
            let first = self.text(template);
            let copy = tempfile::tempdir_in(template.helm.home())?;
            let shifted = template.shifted(copy.path().join("chart"))?;
            await_next_second()?;
            (first, self.text(&shifted))
        } else {
            std::thread::scope(|scope| {
                let second = scope.spawn(|| self.text(template));
                (self.text(template), second.join().expect("rendering does not panic"))
            })
        };
        let first = first?;
        let second = second?;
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
        let versions = Vec::from_iter(BTreeSet::from_iter(self.api_versions())).join(",");
        let kubernetes = self.cluster.reported_version();
        let mut flags = vec!["--kube-version", &kubernetes, "--api-versions", &versions];
        if !template.skip_crds {
            flags.push("--include-crds");
        }
        if template.is_upgrade {
            flags.push("--is-upgrade");
        }
        flags.extend(template.args.iter().map(String::as_str));
        let Template { release, namespace, chart, values, .. } = template;
        let helm = template.helm.acting_as(Actor::Harness, self.cluster);
        let render =
            |more: &[&str]| helm.template(release, namespace, &chart.dir, values, &[&flags[..], more].concat());
        if template.lookups && template.may_ask_the_cluster() {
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
            let parsed = yaml::objects(template, document).map_err(|error| error.to_string())?;
            objects.extend(parsed.into_iter().map(|document| (template.to_string(), document.value)));
        }
        // chart/crds/… or chart/charts/sub/crds/…, but not chart/templates/crds/….
        let in_crds =
            |file: &str| file.split('/').skip(1).step_by(2).find(|folder| *folder != "charts") == Some("crds");
        Ok(self.declare(objects, namespace, in_crds))
    }

    /// Gives each object, which comes with its file, its namespace and its role.
    fn declare(&self, objects: Vec<(String, Value)>, namespace: &str, in_crds: impl Fn(&str) -> bool) -> Vec<Declared> {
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
        let declare = |(template, mut value): (String, Value)| {
            let group = text(&value["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
            let scoped = namespaced.get(&(group.into(), text(&value["kind"]).into())).copied().unwrap_or(true);
            if let Some(metadata) = value["metadata"].as_object_mut() {
                let own = metadata.remove("namespace").filter(|own| !text(own).is_empty());
                if scoped {
                    metadata.insert("namespace".into(), own.unwrap_or(namespace.into()));
                }
            }
            let object = Object::from(value);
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
