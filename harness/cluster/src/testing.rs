//! A simulation without a cluster, for tests of what depends on time.

use std::{sync::Arc, time::Duration};

use driftsim_core::{
    object::Object,
    recording::{Declared, Fidelity, Role, Verb},
    values::merge,
};
use driftsim_host::{clock::Clock, runtime::install_tls_provider};
use serde_json::{Value, json};

use crate::{
    api::Api,
    authority::Authority,
    mirror::{Mirror, Notice},
    needs::ExpectedObjects,
    simulation::Simulation,
};

/// The factors for the short waits at which a test's outcome must be the same.
pub const SCALES: [f64; 3] = [0.25, 1.0, 4.0];

/// Simulated nodes on a manual clock, whose mirror holds only what a test puts there. Its API is never called.
pub struct OfflineSimulation(pub Arc<Simulation>);

impl OfflineSimulation {
    pub fn new(scale: f64) -> Self {
        let kubeconfig = json!({
            "current-context": "none",
            "contexts": [{"name": "none", "context": {"cluster": "none"}}],
            "clusters": [{"name": "none", "cluster": {"server": "http://127.0.0.1:1"}}],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        install_tls_provider();
        let api = Api::connect(file.path()).unwrap();
        let mirror = Mirror::view(&api, |_| Ok(()));
        let clock = Clock::manual().with_scale(scale);
        Self(Simulation::new(clock, Fidelity::SimulatedPods, true, api, mirror, Authority::new().unwrap()))
    }

    /// Adds the objects to the mirror, or replaces them there.
    pub fn put(&self, objects: &[&Object]) {
        for object in objects {
            self.0.mirror.feed(Notice::Change(Verb::Added, (*object).clone()));
        }
    }

    pub fn delete(&self, object: &Object) {
        self.0.mirror.feed(Notice::Change(Verb::Deleted, object.clone()));
    }

    /// Announces an upgrade that delivers just these objects.
    pub fn expect(&self, objects: &[&Object]) {
        let declare = |object: &&Object| Declared {
            object: (*object).clone(),
            template: String::new(),
            role: Role::Resource,
            unstable: Vec::new(),
            member: None,
        };
        let objects = Some(objects.iter().map(declare).collect());
        let delivery = ExpectedObjects { unit: "app".into(), objects, is_change: true, ..ExpectedObjects::default() };
        self.0.expect(delivery, &self.0.mirror.snapshot());
    }

    /// Moves the clock on in steps of 50 ms until `has_happened` holds, for ten minutes at most. Returns the time it took.
    pub fn time_until(&self, mut has_happened: impl FnMut() -> bool) -> Option<Duration> {
        let clock = &self.0.clock;
        let limit = clock.start_for(Duration::from_secs(600));
        while !limit.has_expired() {
            if has_happened() {
                return Some(limit.elapsed());
            }
            clock.advance(Duration::from_millis(50));
        }
        None
    }
}

/// Builds an object in the namespace `app` whose UID is its name, with `rest` merged in.
pub fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Object {
    let metadata = json!({"name": name, "namespace": "app", "uid": name, "generation": 1});
    changed(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}).into(), rest)
}

/// Returns a copy of the object with `change` merged in.
pub fn changed(object: &Object, change: Value) -> Object {
    let mut value = object.to_value();
    merge(&mut value, &change);
    value.into()
}

/// Builds a Deployment that wants one pod, with the label `app: NAME`, and whose controller has seen its spec.
pub fn deployment(name: &str) -> Object {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "shop:1"}]}});
    let rest = json!({"spec": {"replicas": 1, "template": template}, "status": {"observedGeneration": 1}});
    object("apps/v1", "Deployment", name, rest)
}

/// Builds a pod of a workload's template that has a node and has not started.
pub fn pod_of(workload: &Object, name: &str) -> Object {
    let owner = json!({
        "apiVersion": workload.api_version(), "kind": workload.kind(), "name": workload.name(), "uid": workload.uid(),
        "controller": true,
    });
    let pod = object("v1", "Pod", name, workload["spec"]["template"].clone());
    changed(&pod, json!({"metadata": {"ownerReferences": [owner]}, "spec": {"nodeName": "driftsim-a"}}))
}

/// Returns the pod as it is once it runs and is ready.
pub fn ready(pod: &Object) -> Object {
    changed(pod, json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}))
}
