//! One case's namespace and HelmRelease.

use std::{cell::Cell, time::Duration};

use driftsim_cluster::api::{Api, Patch, Write};
use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern, text},
    recording::Actor,
    scenario::engines::FluxOptions,
};
use driftsim_engines::{
    flux_internals::{
        Installation, REQUESTED_AT, ROUNDS, ReleaseAddress, ReleaseStatus, RequestEnd, RequestFollower, WATCHED,
    },
    helm::stored_releases,
};
use serde_json::{Value, json};

use super::{
    charts::{TestChart, merged},
    seen::Observation,
};

const LIMIT: Duration = Duration::from_secs(300);
const AS_USER: Write = Write::by("user");

/// Drives one HelmRelease in a case's own namespace, as a user would.
pub struct FluxRig<'a> {
    pub flux: &'a Installation,
    /// The namespace and name of the HelmRelease.
    pub at: ReleaseAddress,
    /// How many of Flux's events had arrived when the previous request ended.
    mark: Cell<usize>,
}

impl<'a> FluxRig<'a> {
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

    /// Publishes the chart, writes the HelmRelease with `spec` merged into it, and follows it to its end.
    pub fn deliver(&self, chart: &TestChart, spec: Value) -> Observation {
        self.publish(chart);
        self.follow(&self.write(chart, spec))
    }

    /// Installs the chart, and asserts that revision 1 is deployed and healthy.
    #[track_caller]
    pub fn install(&self, chart: &TestChart, spec: Value) {
        self.deliver(chart, spec).is("OK(InstallSucceeded) [1 deployed]").with_events("InstallSucceeded");
    }

    pub fn publish(&self, chart: &TestChart) {
        self.flux.publish(&self.at, chart.package()).unwrap().unwrap();
    }

    /// Writes the HelmRelease for the chart, with `spec` merged into it, and does not wait.
    pub fn write(&self, chart: &TestChart, spec: Value) -> Object {
        let options = FluxOptions::default();
        let release = self.at.release(chart.name, &chart.version, &options, &json!({}), &self.flux.token());
        // No healthy release may run into a timeout on a busy machine.
        self.flux.write(&merged(release, json!({"spec": merged(json!({"timeout": "5m"}), spec)}))).unwrap().unwrap()
    }

    /// Asks Flux for a plain pass, and follows it to its end.
    pub fn poke(&self) -> Observation {
        self.request(REQUESTED_AT)
    }

    /// Asks Flux for a pass with this annotation, such as `forceAt` or `resetAt`, and follows it to its end.
    pub fn request(&self, annotation: &str) -> Observation {
        let token = self.flux.token();
        let metadata = json!({"labels": {WATCHED: "true"}, "annotations": {REQUESTED_AT: token, annotation: token}});
        self.follow(&self.flux.edit(&self.at, &json!({"metadata": metadata})).unwrap().unwrap())
    }

    /// Follows the request that `written` carries, until Flux has finished or is seen to go on for ever.
    pub fn follow(&self, written: &Object) -> Observation {
        let followed = RequestFollower::new(self.flux, written, self.mark.get(), ROUNDS)
            .unwrap()
            .follow(&|| false, false)
            .unwrap();
        assert_ne!(followed.end, RequestEnd::Silent, "{:#?}", followed.status);
        self.seen(followed.status, followed.end == RequestEnd::Endless)
    }

    /// Adds the new events and the stored revisions to a status.
    pub fn seen(&self, status: ReleaseStatus, endless: bool) -> Observation {
        let events = self.flux.events.since(self.mark.replace(self.flux.events.mark()), &self.at);
        let storage = self.storage(status.latest().map_or("app", |latest| &latest.name));
        Observation { status, endless, storage, events: events.into_iter().map(|event| event.reason).collect() }
    }

    /// The stored revisions of the release `name`, such as `[1 superseded, 2 deployed]`.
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

    /// The key of `Kind/name` or `Kind.group/name` in the case's namespace, which a cluster-scoped kind ignores.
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

    /// The name, as `key` takes it, of the CRD with this plural in the case's own group.
    pub fn crd(&self, plural: &str) -> String {
        format!("CustomResourceDefinition.apiextensions.k8s.io/{plural}.{}", self.group())
    }

    /// The edition that `charts::crd` wrote into the live CRD, if the CRD exists.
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
    pub fn remove(&self) -> Observation {
        self.api().delete(&self.at.release_key()).unwrap().unwrap();
        self.await_removal()
    }

    pub fn await_removal(&self) -> Observation {
        self.wait("the HelmRelease to go", || self.api().get(&self.at.release_key()).unwrap().is_none());
        self.seen(ReleaseStatus::default(), false)
    }
}
