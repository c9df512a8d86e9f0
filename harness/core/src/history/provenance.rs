//! Who made each object of a recording.

use std::collections::{BTreeMap, BTreeSet};

use super::{State, Step};
use crate::{
    object::{FieldPath, Object, ObjectKey},
    recording::{Actor, CopyOrigin, Declared, Request, StepKind, Verb},
};

/// The field manager of Kubernetes' controllers.
const KUBERNETES: &str = "kube-controller-manager";

/// How one object, by its UID, came to exist.
#[derive(Clone, Copy, Debug)]
pub enum Provenance<'r> {
    /// The object was there before the first step.
    Baseline,
    /// The engine made the object for this release, as this template.
    Chart { release: &'r str, declared: &'r Declared },
    /// One of the user's own steps made the object.
    User,
    /// A chart's controller made the object at run time.
    Controller { client: &'r str },
    /// Kubernetes made the object: a ReplicaSet, a Pod, a StatefulSet's claim, or the empty shell
    /// that one of its controllers leaves when it patches an object just deleted.
    Kubernetes,
    /// The engine made the object, but no manifest that we have lists it.
    Engine,
}

/// The provenance of every object that a step created, by its UID.
#[derive(Default)]
pub(super) struct Origins<'r>(BTreeMap<&'r str, Provenance<'r>>);

impl<'r> Origins<'r> {
    /// Matches each creation with the request behind it, and with the latest template for its key.
    pub fn of(steps: &[Step<'r>]) -> Self {
        let mut origins = BTreeMap::new();
        let mut templates: BTreeMap<ObjectKey, (&str, &Declared)> = BTreeMap::new();
        for step in steps {
            for (_, manifest) in &step.manifests {
                templates.extend(
                    manifest.objects.iter().map(|declared| (declared.object.key(), (manifest.unit.as_str(), declared))),
                );
            }
            let mut creations: BTreeMap<&ObjectKey, Vec<&Request>> = BTreeMap::new();
            // The requests that left the name to the server, which cannot be matched with a creation by their key.
            let mut generated = BTreeSet::new();
            for (_, request) in step.requests.iter().rev().filter(|(_, request)| request.code == 201) {
                match request.subresource.as_deref() {
                    None if request.object.name.is_empty() => {
                        generated.insert((request.actor, &request.object, &request.client));
                    }
                    None | Some("status") => creations.entry(&request.object).or_default().push(request),
                    Some(_) => {}
                }
            }
            for change in step.changes.iter().filter(|change| change.verb == Verb::Added) {
                let unnamed = ObjectKey { name: String::new(), ..change.key.clone() };
                let creator = match creations.get_mut(&change.key).and_then(Vec::pop) {
                    Some(request) => Some((request.actor, &request.client)),
                    None => (generated.iter())
                        .find(|(_, key, _)| **key == unnamed && change.object.owners().is_empty())
                        .map(|(actor, _, client)| (*actor, *client)),
                };
                let template =
                    templates.get(&change.key).or_else(|| templates.get(&unnamed).filter(|_| creator.is_some()));
                let origin = match (creator, template) {
                    (Some((Actor::User, _)), _) => Provenance::User,
                    (Some((Actor::Controller, client)), _) => Provenance::Controller { client },
                    (Some((Actor::Kubernetes | Actor::Harness, _)), _) => Provenance::Kubernetes,
                    (_, Some((release, declared))) => Provenance::Chart { release, declared },
                    (Some((Actor::Engine, _)), None) => Provenance::Engine,
                    (None, None) if step.kind == StepKind::Apply && step.targets.contains(&change.key) => {
                        Provenance::User
                    }
                    (None, None) => Provenance::Kubernetes,
                };
                origins.insert(change.object.uid(), origin);
            }
        }
        Self(origins)
    }

    /// Tells who made the objects of a copied cluster, as far as they show it. What comes with a cluster stays the
    /// baseline's.
    pub fn add_copied(&mut self, copy: &CopyOrigin, baseline: &State<'r>, steps: &[Step<'r>]) {
        let manifests =
            steps.iter().filter(|step| step.copied).flat_map(|step| step.rendered().into_iter().chain(step.stored()));
        let templates: BTreeMap<ObjectKey, (&str, &Declared)> = manifests
            .flat_map(|manifest| {
                manifest.objects.iter().map(|declared| (declared.object.key(), (manifest.unit.as_str(), declared)))
            })
            .collect();
        for (key, object) in baseline {
            let managers = || object.as_any().managed_fields().map(|entry| entry.manager());
            let operator =
                object.as_any().owners().any(|owner| owner.is_controller()).then(|| managers().next()).flatten();
            let is_from_template = object.managers_of(&FieldPath::of(&["spec", "accessModes"])).contains(&KUBERNETES);
            let origin = match templates.get(key) {
                Some((release, declared)) => Provenance::Chart { release, declared },
                None if key.is_built_in() && (key.namespace.is_none() || !copy.covers(key)) => continue,
                None if is_from_template || is_made_by_kubernetes(object) => Provenance::Kubernetes,
                None => operator.map_or(Provenance::User, |client| Provenance::Controller { client }),
            };
            self.0.insert(object.uid(), origin);
        }
    }

    pub fn get(&self, object: &Object) -> Provenance<'r> {
        self.0.get(object.uid()).copied().unwrap_or(Provenance::Baseline)
    }
}

/// Whether one of Kubernetes' controllers makes such an object for another, or for each namespace.
fn is_made_by_kubernetes(object: &Object) -> bool {
    let has_built_in_owner =
        object.owners().iter().any(|owner| ["v1", "apps/v1", "batch/v1"].iter().any(|own| owner["apiVersion"] == *own));
    let key = object.key();
    (has_built_in_owner && key.is_built_in())
        || key.is("", "Endpoints")
        || [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")].contains(&(object.kind(), object.name()))
}
