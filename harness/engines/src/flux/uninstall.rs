//! Follows the uninstall that the deletion of a HelmRelease sets off, and names what holds it up.

use std::time::Duration;

use anyhow::Result;
use driftsim_cluster::mirror::Snapshot;
use driftsim_core::{
    object::{Object, ObjectKey, is_kubernetes_finalizer},
    recording::{Declared, Role},
    scenario::engines::FluxOptions,
};

use super::{events, follow::longest_action, installation::Installation, objects::ReleaseAddress, policy::on};
use crate::{
    driver::{Retry, UnitProgress},
    repository::is_engines,
};

/// A HelmRelease that has been deleted, or is about to be.
pub(super) struct Uninstall {
    release: Object,
    /// The objects that Helm deletes and then waits for.
    awaited: Vec<ObjectKey>,
    /// The place among helm-controller's events at which the current try began.
    mark: usize,
    /// helm-controller has been kept from trying again after a failure.
    is_hidden: bool,
    /// The longest time that the uninstall may take.
    pub limit: Duration,
}

impl Uninstall {
    /// Reads the release's objects, so it is called before helm-controller can begin.
    pub fn of(flux: &Installation, release: &Object, options: &FluxOptions) -> Self {
        // A manifest that cannot be read any more fails the uninstall itself, in Helm's own words.
        let declared = flux.stored_objects(release).unwrap_or_default();
        let runs_hooks = !on(options.uninstall.as_ref().and_then(|uninstall| uninstall.disable_hooks));
        Self {
            release: release.clone(),
            awaited: awaited_objects(&declared, runs_hooks),
            mark: flux.events.mark(),
            is_hidden: false,
            limit: longest_action(options),
        }
    }

    pub fn is_about(&self, release: &Object) -> bool {
        self.release.uid() == release.uid()
    }

    /// Returns the uninstall's progress, or `None` once it has succeeded.
    pub fn advance(&mut self, flux: &Installation) -> Result<Option<UnitProgress>> {
        let live = flux.cluster.mirror().snapshot();
        let address = ReleaseAddress::from(&self.release);
        let is_gone = live.get(&self.release.key()).is_none_or(|release| !self.is_about(release));
        let events = flux.events.since(self.mark, &address);
        let last_try = events::last(&events, &["UninstallFailed", "UninstallSucceeded"]);
        if let Some(failure) = last_try.filter(|event| event.reason == "UninstallFailed") {
            // Once the storage is purged, a retry finds nothing to do and calls that a success.
            let stored = flux.newest_revision_of(&self.release)?;
            if is_gone || stored.is_none_or(|revision| revision.status == "uninstalled") {
                return Ok(Some(UnitProgress::Failed(failure.message.clone(), Retry::No)));
            }
            if !self.is_hidden {
                self.is_hidden = true;
                let _ = flux.hide(&address)?;
            }
            return Ok(Some(UnitProgress::Failed(failure.message.clone(), Retry::Endless)));
        }
        if is_gone {
            return Ok(None);
        }
        Ok(Some(held_objects(&live, &self.awaited).map_or(UnitProgress::Working, UnitProgress::Waiting)))
    }

    /// Lets helm-controller try again after a failure that left the release in place. Returns whether it does.
    pub fn retry(&mut self, flux: &Installation) -> Result<bool> {
        if !self.is_hidden {
            return Ok(false);
        }
        self.is_hidden = false;
        let mark = flux.events.mark();
        let is_there = flux.poke(&ReleaseAddress::from(&self.release))?.is_ok();
        if is_there {
            self.mark = mark;
        }
        Ok(is_there)
    }
}

/// Returns the objects whose wait ends the uninstall. Helm runs `post-delete` hooks even after that wait has timed out,
/// so with one of those no object decides the end.
fn awaited_objects(declared: &[Declared], runs_hooks: bool) -> Vec<ObjectKey> {
    let is_post_delete_hook = |declared: &Declared| {
        declared.object.annotation("helm.sh/hook").is_some_and(|events| events.contains("post-delete"))
    };
    if runs_hooks && declared.iter().any(is_post_delete_hook) {
        return Vec::new();
    }
    let is_deleted = |declared: &&Declared| {
        declared.role == Role::Resource && declared.object.annotation("helm.sh/resource-policy") != Some("keep")
    };
    declared.iter().filter(is_deleted).map(|declared| declared.object.key()).collect()
}

/// Names the objects that a third party's finalizer holds, once Helm has asked for the deletion of all `awaited` ones.
fn held_objects(live: &Snapshot, awaited: &[ObjectKey]) -> Option<String> {
    let left: Vec<&Object> = awaited.iter().filter_map(|key| live.get(key)).collect();
    if left.is_empty() || !left.iter().all(|object| object.is_terminating()) {
        return None;
    }
    let describe = |object: &Object| {
        let finalizer = object.finalizers().find(|name| !is_kubernetes_finalizer(name))?;
        Some(format!("{} is held by the finalizer {finalizer}", object.key()))
    };
    let going = live.all().filter(|object| object.is_terminating() && !is_engines(&object.key()));
    let held: Vec<String> = going.filter_map(describe).collect();
    (!held.is_empty()).then(|| format!("Flux's uninstall can only time out: {}", held.join("; ")))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn config_map(name: &str, mut metadata: Value) -> Object {
        metadata["name"] = name.into();
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).into()
    }

    #[test]
    fn an_uninstall_is_held_once_all_that_is_left_is_going_and_a_third_party_holds_some() {
        let going = |name, finalizer| {
            config_map(name, json!({"deletionTimestamp": "2027-01-01T00:00:00Z", "finalizers": [finalizer]}))
        };
        let awaited = ["a", "b"].map(|name| config_map(name, json!({})).key());
        let held = |live: Vec<Object>| held_objects(&live.into_iter().collect(), &awaited);
        assert_eq!(held(vec![]), None);
        assert_eq!(held(vec![going("a", "example.com/hold"), config_map("b", json!({}))]), None);
        assert_eq!(held(vec![going("a", "foregroundDeletion")]), None);
        assert_eq!(held(vec![going("unrelated", "example.com/hold")]), None);
        let message = held(vec![going("a", "foregroundDeletion"), going("child", "example.com/hold")]).unwrap();
        assert!(message.ends_with(": ConfigMap/child is held by the finalizer example.com/hold"), "{message}");
    }

    #[test]
    fn kept_objects_are_not_awaited_and_a_post_delete_hook_leaves_the_end_open() {
        let declare = |name, annotations: Value, role| {
            Declared::new(config_map(name, json!({"annotations": annotations})), "", role)
        };
        let declared = [
            declare("plain", json!({}), Role::Resource),
            declare("kept", json!({"helm.sh/resource-policy": "keep"}), Role::Resource),
            declare("hook", json!({"helm.sh/hook": "post-delete"}), Role::Hook),
        ];
        assert_eq!(awaited_objects(&declared, false), [declared[0].object.key()]);
        assert_eq!(awaited_objects(&declared, true), []);
    }
}
