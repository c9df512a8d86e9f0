//! Which objects of a shared cluster are the trial's.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::Verb,
};
use serde_json::Value;

/// The number of waiting changes above which they are thinned out to each object's latest.
const MOST_WAITING: usize = 5000;

/// Tells the trial's objects: those that it created, and new ones that plainly stem from them.
#[derive(Default)]
pub struct TrialScope {
    /// The UIDs of what the cluster held at the start. Nothing makes these the trial's.
    before: BTreeSet<String>,
    /// The objects that are shown to the trial although they are not its own.
    context: BTreeSet<ObjectKey>,
    /// The UIDs of the trial's objects.
    own: BTreeSet<String>,
    /// The keys that own objects have or had, and those of the claims that own pods mount.
    keys: BTreeSet<ObjectKey>,
    /// The group and kind of each own CRD.
    kinds: BTreeSet<(String, String)>,
    /// Changes to new objects that may yet turn out to be the trial's.
    waiting: Vec<(Verb, Object)>,
    /// The UIDs of the objects of which the trial has seen a change.
    shown: BTreeSet<String>,
}

impl TrialScope {
    /// Starts with nothing as the trial's. The releases' `namespaces` are shown with what Kubernetes puts into every
    /// namespace, so that they read as usual.
    pub fn new<'a>(before: &[Object], namespaces: impl Iterator<Item = &'a str>) -> Self {
        let furnished = |name| {
            [
                ("Namespace", None, name),
                ("ServiceAccount", Some(name), "default"),
                ("ConfigMap", Some(name), "kube-root-ca.crt"),
            ]
        };
        Self {
            before: before.iter().map(|object| object.uid().into()).collect(),
            context: namespaces
                .flat_map(furnished)
                .map(|(kind, place, name)| ObjectKey::new("", kind, place, name))
                .collect(),
            ..Self::default()
        }
    }

    /// Counts an object as the trial's.
    pub fn claim(&mut self, object: &Object) {
        self.own.insert(object.uid().into());
        self.keys.insert(object.key());
        if object.key().is_crd() {
            self.kinds.insert((text(&object["spec"]["group"]).into(), text(&object["spec"]["names"]["kind"]).into()));
        }
        if object.key().is("", "Pod") {
            let claims = items(&object["spec"]["volumes"])
                .iter()
                .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str());
            self.keys.extend(claims.map(|name| ObjectKey::new("", "PersistentVolumeClaim", object.namespace(), name)));
        }
    }

    pub fn has_claimed(&self, object: &Object) -> bool {
        self.own.contains(object.uid())
    }

    pub fn is_own(&self, object: &Object) -> bool {
        self.has_claimed(object) || (!self.before.contains(object.uid()) && self.stems_from_own(object))
    }

    /// Whether the trial made this namespace.
    pub fn has_namespace(&self, name: &str) -> bool {
        self.keys.contains(&ObjectKey::new("", "Namespace", None, name))
    }

    /// Whether an object lies in, belongs to or calls something of the trial's.
    fn stems_from_own(&self, object: &Object) -> bool {
        let key = object.key();
        let is_service =
            |namespace: Option<&str>, name: &str| self.keys.contains(&ObjectKey::new("", "Service", namespace, name));
        let served = |target: &Value| is_service(target["namespace"].as_str(), text(&target["name"]));
        let hooks = items(&object["webhooks"]);
        object.namespace().is_some_and(|name| self.has_namespace(name))
            || object.owners().iter().any(|owner| self.own.contains(text(&owner["uid"])))
            || self.kinds.contains(&(key.group.clone(), key.kind.clone()))
            || (key.is("", "PersistentVolumeClaim") && self.keys.contains(&key))
            || (key.is("", "Endpoints") && is_service(object.namespace(), object.name()))
            || (key.is_api_service() && served(&object["spec"]["service"]))
            || (key.is_webhook_configuration() && hooks.iter().any(|hook| served(&hook["clientConfig"]["service"])))
    }

    /// Takes in the whole cluster's changes, and returns those that the trial is to see by now.
    /// `adopted` is told of each object that becomes the trial's by descent.
    pub fn sift(&mut self, changes: Vec<(Verb, Object)>, mut adopted: impl FnMut(&Object)) -> Vec<(Verb, Object)> {
        let mut seen = Vec::new();
        for (verb, object) in changes {
            if !self.before.contains(object.uid()) {
                self.waiting.push((verb, object));
            } else if self.context.contains(&object.key()) {
                seen.push((verb, object));
            }
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        // An owner can come after its dependent, because each kind has its own watch.
        loop {
            let claimed_before = self.own.len();
            for (_, object) in &waiting {
                if !self.has_claimed(object) && self.stems_from_own(object) {
                    self.claim(object);
                    adopted(object);
                }
            }
            if self.own.len() == claimed_before {
                break;
            }
        }
        for (verb, object) in waiting.extract_if(.., |(_, object)| self.own.contains(object.uid())) {
            let first = self.shown.insert(object.uid().into());
            seen.push((if first && verb == Verb::Modified { Verb::Added } else { verb }, object));
        }
        if waiting.len() > MOST_WAITING {
            let latest: BTreeMap<String, _> =
                waiting.into_iter().map(|change| (change.1.uid().into(), change)).collect();
            waiting = latest.into_values().filter(|(verb, _)| *verb != Verb::Deleted).collect();
        }
        self.waiting = waiting;
        seen
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, name: &str, owner: Option<&str>) -> Object {
        let metadata = json!({"name": name, "uid": name, "namespace": "shared", "ownerReferences": owner.map(|uid| [json!({"uid": uid})])});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).into()
    }

    fn sift(scope: &mut TrialScope, objects: &[&Object]) -> Vec<String> {
        let changes = objects.iter().map(|object| (Verb::Added, (*object).clone())).collect();
        scope.sift(changes, |_| {}).iter().map(|(_, object)| object.name().into()).collect()
    }

    #[test]
    fn descent_makes_only_new_objects_the_trials_whenever_it_shows() {
        let old = object("ConfigMap", "old", Some("web"));
        let pod = object("ConfigMap", "pod", Some("set"));
        let set = object("ConfigMap", "set", Some("web"));
        let web = object("ConfigMap", "web", None);
        let stranger = object("ConfigMap", "stranger", None);
        let mut scope = TrialScope::new(std::slice::from_ref(&old), ["shared"].into_iter());
        assert!(sift(&mut scope, &[&old, &pod, &set, &web, &stranger]).is_empty());
        scope.claim(&web);
        assert_eq!(sift(&mut scope, &[]), ["pod", "set", "web"]);
        assert!(!scope.is_own(&old) && !scope.is_own(&stranger));
    }

    #[test]
    fn a_webhook_that_calls_the_trials_service_is_the_trials() {
        let hook = |name: &str| {
            let hooks = json!([{"clientConfig": {"service": {"namespace": "shared", "name": name}}}]);
            let version = "admissionregistration.k8s.io/v1";
            let kind = "ValidatingWebhookConfiguration";
            Object::from(
                json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "uid": format!("hook-{name}")}, "webhooks": hooks}),
            )
        };
        let mut scope = TrialScope::default();
        scope.claim(&object("Service", "ours", None));
        assert_eq!(sift(&mut scope, &[&hook("ours"), &hook("theirs")]), ["ours"]);
    }
}
