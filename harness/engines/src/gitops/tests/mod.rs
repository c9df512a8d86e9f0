//! Table tests of what is decided about a change to a repository before any cluster starts.
//!
//! They need only git. Each unit's content is read straight from its files, so neither Flux nor Argo CD runs.

mod discovery;
mod evidence;
mod files;
mod limits;
mod reach;
mod scoping;
mod shared_names;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use driftsim_core::{
    object::text,
    plan::RepositorySource,
    recording::{Declared, Role},
    scenario::EngineKind,
    yaml,
};
use driftsim_host::{
    process::{Command, Workspace},
    programs::Programs,
    sources::{Inputs, Sources},
};

use super::{UnitLoader, scoping::Position};
use crate::repository::{Content, StepScope, UnitDefinition, UnitGraph, placed};

/// The repository's own address, where nothing listens.
const ORIGIN: &str = "https://127.0.0.1:1/site.git";

/// A git repository whose Kustomization `cluster` applies the folder of that name.
struct RepositoryFixture(Workspace);

/// The units of a fixture's last commit and of its working tree.
struct SiteChange {
    unit_loader: UnitLoader,
    old: Arc<UnitGraph>,
    new: Arc<UnitGraph>,
}

/// A Kustomization for the folder of its own name. `rest` is more of a flow mapping, such as `, suspend: true`.
fn kustomization(name: &str, rest: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}
spec: {{interval: 1h, prune: true, path: ./{name}, sourceRef: {{kind: GitRepository, name: platform}}{rest}}}\n"
    )
}

/// One YAML document. `place` is `[NAMESPACE/]NAME`, and `rest` has the fields after `metadata`.
fn object(api_version: &str, kind: &str, place: &str, rest: &str) -> String {
    let metadata = place
        .split_once('/')
        .map_or(format!("name: {place}"), |(space, name)| format!("namespace: {space}, name: {name}"));
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata: {{{metadata}}}\n{rest}\n")
}

/// A ConfigMap with one colour, for a change to alter.
fn settings(namespace: &str, colour: &str) -> String {
    object("v1", "ConfigMap", &format!("{namespace}/settings"), &format!("data: {{colour: {colour}}}"))
}

/// The objects in a unit's files, with the variables of its `postBuild` put in as text.
fn plain_content(unit: &UnitDefinition) -> Content {
    let mut content = Content::default();
    for mut file in unit.inputs.iter().flat_map(Inputs::texts) {
        for (name, value) in unit.object["spec"]["postBuild"]["substitute"].as_object().into_iter().flatten() {
            file = file.replace(&format!("${{{name}}}"), text(value));
        }
        let documents = yaml::documents("", &file).unwrap().into_iter().map(|document| document.value);
        for object in documents.filter(|document| document["metadata"].is_object()) {
            content.objects.push(Declared::new(placed(object, unit.namespace.as_deref()), "", Role::Resource));
        }
    }
    content
}

/// An Application for the folder of its own name, which goes to a namespace of that name on `cluster`.
fn application(name: &str, cluster: &str) -> String {
    let source = format!("{{repoURL: '{ORIGIN}', path: {name}}}");
    let spec =
        format!("spec: {{project: default, source: {source}, destination: {{name: {cluster}, namespace: {name}}}}}");
    object("argoproj.io/v1alpha1", "Application", &format!("argocd/{name}"), &spec)
}

impl RepositoryFixture {
    fn new() -> Self {
        let site = Self(Workspace::new().unwrap());
        let spec = format!("spec: {{interval: 1h, url: '{ORIGIN}', ref: {{branch: main}}}}");
        let source = object("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/platform", &spec);
        site.write("cluster/sync.yaml", &(source + &kustomization("cluster", "")));
        site.git("init --initial-branch=main").git(&format!("remote add origin {ORIGIN}"));
        site
    }

    /// A repository whose bootstrap is these objects for Argo CD.
    fn for_argo_cd(bootstrap: &str) -> Self {
        let site = Self::new();
        site.write("cluster/sync.yaml", bootstrap);
        site
    }

    fn write(&self, name: &str, content: &str) -> &Self {
        self.0.write(name, content).unwrap();
        self
    }

    /// Adds a Kustomization with one file of objects.
    fn unit(&self, name: &str, rest: &str, objects: &str) -> &Self {
        self.write(&format!("cluster/{name}.yaml"), &kustomization(name, rest))
            .write(&format!("{name}/all.yaml"), objects)
    }

    fn replace(&self, name: &str, old: &str, new: &str) -> &Self {
        let text = std::fs::read_to_string(self.0.path().join(name)).unwrap();
        assert!(text.contains(old), "{name} lacks {old}");
        self.write(name, &text.replace(old, new))
    }

    fn git(&self, args: &str) -> &Self {
        let git =
            Command::new("git").dir(self.0.path()).args(["-c", "user.name=T", "-c", "user.email=t@example.invalid"]);
        git.args(args.split(' ')).read(Duration::from_secs(120)).unwrap();
        self
    }

    fn commit(&self) -> &Self {
        self.git("add --all").git("commit --message=base")
    }

    fn try_change(&self) -> Result<SiteChange> {
        let programs = Arc::new(Programs::from_env(true, indicatif::MultiProgress::new())?);
        let mut unit_loader = UnitLoader::new(programs.clone(), Sources::new(programs)?.into());
        unit_loader.hand_built = Some(plain_content);
        let unit_graph = |revision: Option<&str>| {
            let source = RepositorySource {
                root: Some(self.0.path().into()),
                path: Some("cluster".into()),
                revision: revision.map(Into::into),
                ..RepositorySource::default()
            };
            let engine = unit_loader.engine_of(&source)?.unwrap_or(EngineKind::Flux);
            unit_loader.unit_graph(&source, engine, None)
        };
        let old = unit_graph(Some("HEAD"))?;
        let new = unit_graph(None)?;
        Ok(SiteChange { unit_loader, old, new })
    }

    fn change(&self) -> SiteChange {
        self.try_change().unwrap()
    }
}

impl SiteChange {
    /// What the install of the base runs, and what the upgrade does.
    fn scopes(&self) -> [StepScope; 2] {
        let scope = |unit_graph: &Arc<UnitGraph>, previous| {
            let footprint = &super::footprint::Footprint::of_a_start();
            let position = Position { previous, first: &self.old, last: &self.new, is_alone: false, footprint };
            self.unit_loader.scope(unit_graph.clone(), &RepositorySource::default(), &position).unwrap()
        };
        let base = scope(&self.old, None);
        let upgrade = scope(&self.new, Some(&base));
        [base.clone(), upgrade]
    }
}
