//! Acts out a controller whose behaviour the scenario states.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern},
    recording::{Actor, Simulated},
    scenario::controller::Controller,
};
use serde_json::Value;

use super::{
    active_pod::{ActivePod, never_ran},
    behaviour::Behaviour,
};
use crate::{
    Cluster,
    api::{Reply, Write},
};

/// The time after which a write that the mirror does not show is made again.
const RETRY: Duration = Duration::from_secs(1);

/// A controller whose behaviour the scenario states.
pub struct DeclaredController {
    entry: Controller,
    behaviours: Vec<Behaviour>,
    /// The objects that the controller creates.
    creations: Vec<Value>,
    /// The UIDs of what was there before the first step, which wildcards pass over.
    built_in: BTreeSet<String>,
    /// The field manager, once the controller has run.
    manager: Option<String>,
    /// The result of each behaviour, by its description: `None` once it has held, else why it has not.
    results: BTreeMap<String, Option<String>>,
    /// The state of each object that was last written over. The mirror shows a write only a moment later.
    written: BTreeMap<ObjectKey, Overwritten>,
}

/// The resource version that a write replaced, and the time of that write.
struct Overwritten {
    version: u64,
    at: Instant,
}

impl DeclaredController {
    pub fn new(cluster: &Cluster, entry: &Controller, dir: &Path) -> Result<Self> {
        let keep = entry.keep.clone().map(|keep| Behaviour::Keep {
            objects: keep.objects,
            field: keep.field,
            value: keep.value.unwrap_or_else(|| BASE64_STANDARD.encode(cluster.authority()).into()),
        });
        let behaviours = [entry.own.clone().map(Behaviour::Own), entry.finalize.clone().map(Behaviour::Finalize), keep];
        let creations = entry.create.as_ref().map(|create| create.read(dir)).transpose().map_err(|(_, error)| error)?;
        Ok(Self {
            entry: entry.clone(),
            behaviours: behaviours.into_iter().flatten().collect(),
            creations: creations.unwrap_or_default(),
            built_in: cluster.mirror().all().iter().map(|object| object.uid().into()).collect(),
            manager: None,
            results: BTreeMap::new(),
            written: BTreeMap::new(),
        })
    }

    /// Makes the next pass try every write again. Call it right after a barrier.
    pub fn forget_attempts(&mut self) {
        self.written.clear();
    }

    /// Acts once on the mirror, and returns whether that changed something.
    pub fn pass(&mut self, cluster: &Cluster) -> Result<bool> {
        let Some(active) = ActivePod::of(cluster, &self.entry) else { return Ok(false) };
        let manager = self.entry.field_manager.clone().unwrap_or_else(|| active.workload.name().into());
        if self.entry.keep.as_ref().is_some_and(|keep| keep.field.last_key() == Some("caBundle")) {
            cluster.respect_bundles_of(&manager);
        }
        self.manager = Some(manager.clone());
        let mut changed = false;
        for task in self.desired_writes(cluster, &active) {
            let outcome = match task.desired {
                Err(reason) => Err(reason),
                Ok(desired) if task.live.as_ref().is_some_and(|live| **live == *desired) => Ok(()),
                Ok(desired) => {
                    let version = task.live.as_ref().map_or(0, Object::resource_version);
                    let recent = self
                        .written
                        .get(&desired.key())
                        .is_some_and(|last| last.version == version && last.at.elapsed() < RETRY);
                    if recent || !active.is_current(cluster)? {
                        continue;
                    }
                    self.written.insert(desired.key(), Overwritten { version, at: Instant::now() });
                    let reply = write(cluster, &desired, task.status, Write::by(&manager))?;
                    // The write that releases an object answers with its last version.
                    changed |=
                        reply.as_ref().is_ok_and(|now| now.resource_version() != version || now.is_terminating());
                    reply.map(drop).map_err(|refusal| refusal.message)
                }
            };
            let result = self.results.entry(task.description).or_insert(outcome.clone().err());
            if result.is_some() {
                *result = outcome.err();
            }
        }
        Ok(changed)
    }

    /// Lists each object that the controller creates or edits, as it is and as the controller wants it.
    fn desired_writes(&self, cluster: &Cluster, active: &ActivePod) -> Vec<DesiredWrite> {
        let mirror = cluster.mirror();
        let creations = self.creations.iter().map(|template| {
            let mut object = template.clone();
            if object["metadata"]["namespace"].is_null() {
                // The server drops this from a kind that has no namespaces.
                object["metadata"]["namespace"] = active.workload.namespace().into();
            }
            let object = Object::from(object);
            let live = mirror.get(&object.key()).or_else(|| mirror.get(&ObjectKey { namespace: None, ..object.key() }));
            DesiredWrite {
                description: creates(template),
                desired: Ok(live.clone().unwrap_or(object)),
                live,
                status: false,
            }
        });
        let edits = self.behaviours.iter().flat_map(|behaviour| {
            self.targets(cluster, behaviour.objects()).into_iter().map(|live| DesiredWrite {
                description: behaviour.describe(),
                desired: behaviour.desired(&live, |pattern| mirror.matching(pattern)).map(Object::from),
                live: Some(live),
                status: behaviour.writes_status(),
            })
        });
        creations.chain(edits).collect()
    }

    /// Returns the objects that a pattern stands for. A wildcard passes over built-in objects and Helm's release
    /// records.
    fn targets(&self, cluster: &Cluster, pattern: &ObjectPattern) -> Vec<Object> {
        let mut objects = cluster.mirror().matching(pattern);
        if pattern.name.contains(['*', '?']) {
            objects.retain(|object| !self.built_in.contains(object.uid()) && object["type"] != "helm.sh/release.v1");
        }
        objects
    }

    fn descriptions(&self) -> Vec<String> {
        self.creations.iter().map(creates).chain(self.behaviours.iter().map(Behaviour::describe)).collect()
    }

    /// Describes the controller for the report.
    pub fn simulated(&self) -> Simulated {
        let name = self.manager.as_ref().unwrap_or(&self.entry.workload.name);
        let detail = format!("{}, while {} has a ready pod", self.descriptions().join("; "), self.entry.workload);
        Simulated::new(format!("controller {name}"), detail)
    }

    /// Says which of the stated behaviours never took place.
    pub fn shortcomings(&self) -> Vec<String> {
        let Some(manager) = &self.manager else { return vec![never_ran(&self.entry)] };
        let unmet = |description: String| {
            let reason =
                self.results.get(&description).map_or(Some("no such object existed while it ran"), Option::as_deref)?;
            Some(format!("the scenario says that controller {manager} {description}, but it never did: {reason}"))
        };
        self.descriptions().into_iter().filter_map(unmet).collect()
    }
}

/// One object as it is and as the controller wants it.
struct DesiredWrite {
    description: String,
    live: Option<Object>,
    desired: Result<Object, String>,
    /// Whether the write goes to the status subresource.
    status: bool,
}

/// Describes the creation of one object for the report.
fn creates(template: &Value) -> String {
    format!("creates {}", Object::from(template.clone()).key())
}

/// Creates or updates a whole object, as most controllers do.
fn write(cluster: &Cluster, desired: &Object, status: bool, write: Write) -> Result<Reply<Object>> {
    let api = cluster.api(Actor::Controller);
    if desired.uid().is_empty() {
        return api.create(desired, write);
    }
    if status {
        // A custom resource may have no such subresource.
        match api.replace(desired, write.to("status"))? {
            Err(refusal) if refusal.code == 404 => {}
            reply => return Ok(reply),
        }
    }
    api.replace(desired, write)
}
