//! Who made each object of a recording.

use std::collections::{BTreeMap, BTreeSet};

use super::Step;
use crate::{
    object::{Object, ObjectKey},
    recording::{Actor, Declared, Request, StepKind, Verb},
};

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

    pub fn get(&self, object: &Object) -> Provenance<'r> {
        self.0.get(object.uid()).copied().unwrap_or(Provenance::Baseline)
    }
}
