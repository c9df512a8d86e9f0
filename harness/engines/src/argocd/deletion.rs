//! Follows the cascading delete of an Application, and names what holds it up.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use driftsim_cluster::mirror::Snapshot;
use driftsim_core::object::{Object, ObjectKey, is_kubernetes_finalizer};
use driftsim_host::clock::{Clock, Timer, Wait};
use serde_json::Value;

use super::{application::request_refresh, instance::Instance, settings, status::App};
use crate::driver::{Retry, UnitProgress};

const DELETION_ERROR: &str = "DeletionError";

/// An Application that has been deleted and has not gone yet.
pub(super) struct Deletion {
    /// The Application after driftsim's latest write. No older state counts.
    written: App,
    /// The cluster's objects at the last look, as [`remaining`] describes them.
    remaining: BTreeSet<String>,
    /// Runs since anything went.
    unchanged: Timer,
    since_look: Timer,
    /// The cluster had a workload that could not come to rest, such as a hook's, when it last settled.
    has_unsettled_objects: bool,
}

impl Deletion {
    pub fn new(app: App, clock: &Clock) -> Self {
        Self {
            written: app,
            remaining: BTreeSet::new(),
            unchanged: clock.start(Wait::ArgoCdDeletion),
            since_look: clock.start(Wait::BetweenLooks),
            has_unsettled_objects: false,
        }
    }

    /// Returns the deletion's progress, or `None` once the Application has gone.
    pub fn advance(&mut self, instance: &Instance) -> Result<Option<UnitProgress>> {
        if self.since_look.has_expired() {
            self.look(instance)?;
        }
        let live = instance.cluster.mirror().snapshot();
        if live.get(&self.written.0.key()).is_none_or(|app| app.uid() != self.written.0.uid()) {
            return Ok(None);
        }
        let app = instance.latest(&self.written);
        let held = held_objects(&live, &app);
        if !held.is_empty() {
            return Ok(Some(UnitProgress::Waiting(format!("the deletion cannot go on:\n{}", held.join("\n")))));
        }
        if let Some(error) = app.condition(DELETION_ERROR) {
            return Ok(Some(UnitProgress::Failed(error, Retry::Later)));
        }
        if !self.unchanged.has_expired() {
            return Ok(Some(UnitProgress::Working));
        }
        let is_held_by_kubernetes = app.managed().filter_map(|key| live.get(&key)).any(Object::is_terminating);
        if !is_held_by_kubernetes && !self.has_unsettled_objects {
            let seconds = self.unchanged.limit().as_secs();
            bail!(
                "nothing went for {seconds} s after the deletion of {}: {}",
                app.0.key(),
                self.what_is_left(instance)
            );
        }
        Ok(Some(UnitProgress::Waiting(format!("the deletion does not end: {}", self.what_is_left(instance)))))
    }

    /// Where nothing has gone since the last look, lets the cluster settle and has Argo CD look too.
    fn look(&mut self, instance: &Instance) -> Result<()> {
        let now = remaining(&instance.cluster.mirror().snapshot());
        if now == self.remaining {
            self.has_unsettled_objects = !instance.cluster.settle()?.is_empty();
        } else {
            self.remaining = now;
            self.unchanged.restart();
        }
        instance.try_edit(self.written.0.name(), request_refresh)?;
        self.since_look.restart();
        Ok(())
    }

    /// Removes the error's condition, which outlasts its error. Argo CD sets it again if the next try fails too.
    pub fn retry(&mut self, instance: &Instance) -> Result<()> {
        let clear = |app: &mut Value| {
            if let Some(conditions) = app.pointer_mut("/status/conditions").and_then(Value::as_array_mut) {
                conditions.retain(|condition| condition["type"] != DELETION_ERROR);
            }
            request_refresh(app);
        };
        if let Some(written) = instance.try_edit(self.written.0.name(), clear)? {
            self.written = written;
        }
        self.unchanged.restart();
        Ok(())
    }

    /// Names the Application's finalizers and the objects that it still has.
    pub fn what_is_left(&self, instance: &Instance) -> String {
        let app = instance.latest(&self.written);
        let live = app.managed().filter(|key| !key.is_crd() && instance.cluster.mirror().get(key).is_some());
        let live: Vec<String> = live.map(|key| key.to_string()).collect();
        let left = if live.is_empty() { "no object".into() } else { live.join(", ") };
        let finalizers = app.0.finalizers().collect::<Vec<_>>().join(", ");
        format!("Argo CD keeps {finalizers}, with {left} left")
    }
}

/// Describes the cluster so that the result changes whenever an object or a finalizer goes, or an object starts to go.
fn remaining(live: &Snapshot) -> BTreeSet<String> {
    let state =
        |object: &Object| format!("{} {} {}", object.uid(), object.is_terminating(), object["metadata"]["finalizers"]);
    live.all().map(state).collect()
}

/// Returns a line for each object whose deletion the Application waits for, and that a third party's finalizer holds.
pub(super) fn held_objects(live: &Snapshot, app: &App) -> Vec<String> {
    let going: Vec<&Object> =
        live.all().filter(|object| object.is_terminating() && !settings::is_own(&object.key())).collect();
    let managed: BTreeSet<ObjectKey> = app.managed().chain(app.awaited()).collect();
    let mut awaited: Vec<&Object> = going.iter().copied().filter(|object| managed.contains(&object.key())).collect();
    let mut next = 0;
    while let Some(parent) = awaited.get(next).copied() {
        let children: Vec<_> =
            going.iter().filter(|child| waits_for(parent, child) && !awaited.contains(child)).collect();
        awaited.extend(children);
        next += 1;
    }
    let line = |object: &Object| {
        let is_foreign = |name: &&str| !is_kubernetes_finalizer(name) && *name != "argocd.argoproj.io/hook-finalizer";
        let foreign = object.finalizers().filter(is_foreign).collect::<Vec<_>>().join(", ");
        (!foreign.is_empty()).then(|| format!("{} is held by the finalizer {foreign}", object.key()))
    };
    awaited.into_iter().filter_map(line).collect()
}

/// Whether the deletion of `parent` ends only after that of `child`.
fn waits_for(parent: &Object, child: &Object) -> bool {
    let spec = &parent["spec"];
    child.owners().iter().any(|owner| owner["uid"] == parent.uid())
        || (parent.key().is("", "Namespace") && child.namespace() == Some(parent.name()))
        || (parent.key().is_crd() && spec["group"] == child.group() && spec["names"]["kind"] == child.kind())
}
