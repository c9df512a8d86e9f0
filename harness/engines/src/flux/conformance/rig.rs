//! One case's namespace and HelmRelease.

use std::{cell::Cell, time::Duration};

use driftsim_cluster::api::{Api, Patch, Write};
use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern, text},
    recording::Actor,
    scenario::engines::FluxOptions,
};
use serde_json::{Value, json};

use super::{
    charts::{Chart, merged},
    seen::Seen,
};
use crate::{
    flux::{
        follow::{RequestEnd, RequestFollower},
        installation::Installation,
        objects::{REQUESTED_AT, ReleaseAddress, WATCHED},
        progress::ROUNDS,
        status::ReleaseStatus,
    },
    helm::stored_releases,
};

const LIMIT: Duration = Duration::from_secs(300);
const AS_USER: Write = Write::by("user");

pub struct Rig<'a> {
    pub flux: &'a Installation,
    pub at: ReleaseAddress,
    mark: Cell<usize>,
}

impl<'a> Rig<'a> {
    pub fn new(flux: &'a Installation, case: &str) -> Self {
        let rig = Self { flux, at: ReleaseAddress::new(&format!("case-{case}"), "app"), mark: Cell::new(0) };
        rig.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": rig.at.namespace}}));
        rig
    }

    /// Another HelmRelease in the same namespace.
    pub fn beside(&self, name: &str) -> Self {
        Self { flux: self.flux, at: ReleaseAddress::new(&self.at.namespace, name), mark: Cell::new(0) }
    }

    /// An API group of this case's own.
    pub fn group(&self) -> String {
        format!("{}.example.test", self.at.namespace)
    }

    pub fn deliver(&self, chart: &Chart, spec: Value) -> Seen {
        self.publish(chart);
        self.follow(&self.write(chart, spec))
    }

    /// Revision 1, healthy.
    #[track_caller]
    pub fn install(&self, chart: &Chart, spec: Value) {
        self.deliver(chart, spec).is("OK(InstallSucceeded) [1 deployed]").with_events("InstallSucceeded");
    }

    pub fn publish(&self, chart: &Chart) {
        self.flux.publish(&self.at, chart.package()).unwrap().unwrap();
    }

    pub fn write(&self, chart: &Chart, spec: Value) -> Object {
        let options = FluxOptions::default();
        let release = self.at.release(chart.name, &chart.version, &options, &json!({}), &self.flux.token());
        // No healthy release may run into a timeout on a busy machine.
        self.flux.write(&merged(release, json!({"spec": merged(json!({"timeout": "5m"}), spec)}))).unwrap().unwrap()
    }

    pub fn poke(&self) -> Seen {
        self.request(REQUESTED_AT)
    }

    /// A pass with `forceAt` or `resetAt`.
    pub fn request(&self, annotation: &str) -> Seen {
        let token = self.flux.token();
        let metadata = json!({"labels": {WATCHED: "true"}, "annotations": {REQUESTED_AT: token, annotation: token}});
        self.follow(&self.flux.edit(&self.at, &json!({"metadata": metadata})).unwrap().unwrap())
    }

    pub fn follow(&self, written: &Object) -> Seen {
        let followed =
            RequestFollower::new(self.flux, written, self.mark.get(), ROUNDS).unwrap().follow(&|| false).unwrap();
        assert_ne!(followed.end, RequestEnd::Silent, "{:#?}", followed.status);
        self.seen(followed.status, followed.end == RequestEnd::Endless)
    }

    pub fn seen(&self, status: ReleaseStatus, endless: bool) -> Seen {
        let events = self.flux.events.since(self.mark.replace(self.flux.events.mark()), &self.at);
        let storage = self.storage(status.latest().map_or("app", |latest| &latest.name));
        Seen { status, endless, storage, events: events.into_iter().map(|event| event.reason).collect() }
    }

    pub fn storage(&self, name: &str) -> String {
        let revisions = stored_releases(self.api(), &self.at.namespace, name).unwrap();
        let revisions: Vec<_> =
            revisions.iter().map(|stored| format!("{} {}", stored.revision, stored.status)).collect();
        format!("[{}]", revisions.join(", "))
    }

    #[track_caller]
    pub fn wait(&self, what: &str, holds: impl Fn() -> bool) {
        let held = self.flux.wait_for(LIMIT, || Ok(holds().then_some(()))).unwrap();
        assert!(held.is_some(), "waited in vain for {what}");
    }

    pub fn api(&self) -> &Api {
        self.flux.cluster.api(Actor::User)
    }

    /// `Kind/name` or `Kind.group/name`. A cluster-scoped kind does without the namespace.
    pub fn key(&self, name: &str) -> ObjectKey {
        let ObjectPattern { kind, group, name, .. } = name.parse().unwrap();
        ObjectKey::new(&group.unwrap_or_default(), &kind, Some(&self.at.namespace), &name)
    }

    pub fn get(&self, name: &str) -> Option<Object> {
        self.api().get(&self.key(name)).unwrap()
    }

    #[track_caller]
    pub fn uid(&self, name: &str) -> String {
        self.get(name).unwrap().uid().into()
    }

    /// A ConfigMap's data; null if it does not exist.
    pub fn data(&self, name: &str) -> Value {
        self.get(&format!("ConfigMap/{name}")).map(|object| object["data"].clone()).unwrap_or_default()
    }

    pub fn crd(&self, plural: &str) -> String {
        format!("CustomResourceDefinition.apiextensions.k8s.io/{plural}.{}", self.group())
    }

    pub fn edition(&self, plural: &str) -> Option<String> {
        let crd = self.get(&self.crd(plural))?;
        Some(text(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"]).into())
    }

    pub fn create(&self, object: Value) {
        let object = merged(object, json!({"metadata": {"namespace": self.at.namespace}}));
        self.api().create(&object, AS_USER).unwrap().unwrap();
    }

    pub fn patch(&self, name: &str, patch: Value) {
        self.api().patch(&self.key(name), Patch::Merge(&patch), AS_USER).unwrap().unwrap();
    }

    pub fn delete(&self, name: &str) {
        self.api().delete(&self.key(name)).unwrap().unwrap();
    }

    /// Deletes the HelmRelease and waits until it has gone.
    pub fn remove(&self) -> Seen {
        self.api().delete(&self.at.release_key()).unwrap().unwrap();
        self.await_removal()
    }

    pub fn await_removal(&self) -> Seen {
        self.wait("the HelmRelease to go", || self.api().get(&self.at.release_key()).unwrap().is_none());
        self.seen(ReleaseStatus::default(), false)
    }
}
