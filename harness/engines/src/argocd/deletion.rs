//! The cascading delete of an Application.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Actor, Outcome},
};

use super::{
    application::request_refresh,
    instance::{Instance, LIMIT},
    settings,
    status::App,
    sync::QUIET,
};

/// Where no cause can be seen, the controller may only be short of CPU.
const UNEXPLAINED: Duration = Duration::from_secs(60);

/// The finalizers that Kubernetes or Argo CD removes in due course.
const SELF_REMOVING: [&str; 5] =
    ["foregroundDeletion", "orphan", "kubernetes.io/", "batch.kubernetes.io/", "argocd.argoproj.io/hook-finalizer"];

impl Instance {
    /// `patience` is how long a deletion must stand still, for a known cause and in a settled cluster, to count as stuck.
    pub fn delete(&self, app: &App, patience: Duration) -> Result<Outcome> {
        let key = app.0.key();
        let mirror = self.cluster.mirror();
        self.cluster.api(Actor::Harness).delete(&key)?.with_context(|| format!("cannot delete {key}"))?;
        let deadline = Instant::now() + LIMIT;
        // What was left when the cluster last settled, and when that was.
        let mut standstill: Option<(BTreeSet<String>, Instant)> = None;
        loop {
            let before = self.remaining();
            mirror.wait_for(QUIET, || self.ensure_running().map(|()| mirror.get(&key).is_none().then_some(())))?;
            let Some(app) = self.get(&key.name)? else { return Ok(Outcome::Succeeded) };
            let left = self.remaining();
            let still_for = standstill.as_ref().filter(|(then, _)| *then == left).map(|(_, since)| since.elapsed());
            if let Some(outcome) = still_for.and_then(|time| self.verdict(&app, time, patience)) {
                return Ok(outcome);
            } else if Instant::now() > deadline {
                return Ok(self.unexplained(&app));
            } else if left == before {
                if still_for.is_none() {
                    self.cluster.settle()?;
                    standstill = Some((left, Instant::now()));
                }
                self.try_edit(&key.name, request_refresh)?;
            }
        }
    }

    fn verdict(&self, app: &App, still_for: Duration, patience: Duration) -> Option<Outcome> {
        let held = self.held(app);
        match app.condition("DeletionError") {
            _ if still_for < patience => None,
            _ if !held.is_empty() => {
                Some(Outcome::Stalled { message: format!("the deletion cannot go on:\n{}", held.join("\n")) })
            }
            // The condition outlasts its error, so it is weaker evidence than a finalizer.
            Some(message) if still_for > patience * 3 => Some(Outcome::Failed { message }),
            _ => (still_for > UNEXPLAINED).then(|| self.unexplained(app)),
        }
    }

    fn unexplained(&self, app: &App) -> Outcome {
        let live = app.managed().filter(|key| !key.is_crd() && self.cluster.mirror().get(key).is_some());
        let live: Vec<String> = live.map(|key| key.to_string()).collect();
        let finalizers = Vec::from_iter(app.0.finalizers()).join(", ");
        let left = if live.is_empty() { "no object".into() } else { live.join(", ") };
        Outcome::Stalled { message: format!("the deletion does not end: Argo CD keeps {finalizers}, with {left} left") }
    }

    /// Changes whenever an object goes, or starts to, and whenever a finalizer goes.
    fn remaining(&self) -> BTreeSet<String> {
        let state = |object: &Object| {
            format!("{} {} {}", object.uid(), object.is_terminating(), object["metadata"]["finalizers"])
        };
        self.cluster.mirror().all().iter().map(state).collect()
    }

    /// A line for each object that a foreign finalizer holds and whose deletion the Application waits for.
    pub fn held(&self, app: &App) -> Vec<String> {
        let objects = self.cluster.mirror().all();
        let going: Vec<&Object> =
            objects.iter().filter(|object| object.is_terminating() && !settings::is_own(&object.key())).collect();
        let managed: BTreeSet<ObjectKey> = app.managed().chain(app.awaited()).collect();
        let mut awaited: Vec<&Object> =
            going.iter().copied().filter(|object| managed.contains(&object.key())).collect();
        let mut next = 0;
        while let Some(parent) = awaited.get(next).copied() {
            let more: Vec<_> =
                going.iter().filter(|child| waits_for(parent, child) && !awaited.contains(child)).collect();
            awaited.extend(more);
            next += 1;
        }
        let line = |object: &Object| {
            let foreign = object.finalizers().filter(|name| !SELF_REMOVING.iter().any(|own| name.starts_with(own)));
            let foreign = Vec::from_iter(foreign).join(", ");
            (!foreign.is_empty()).then(|| format!("{} is held by the finalizer {foreign}", object.key()))
        };
        awaited.into_iter().filter_map(line).collect()
    }
}

fn waits_for(parent: &Object, child: &Object) -> bool {
    let spec = &parent["spec"];
    child.owners().iter().any(|owner| owner["uid"] == parent.uid())
        || (parent.key().is("", "Namespace") && child.namespace() == Some(parent.name()))
        || (parent.key().is_crd() && spec["group"] == child.group() && spec["names"]["kind"] == child.kind())
}
