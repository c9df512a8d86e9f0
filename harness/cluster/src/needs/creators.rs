//! The Jobs, workloads and custom resources that could make an object at run time.

use std::collections::BTreeSet;

use driftsim_core::{
    object::{Object, ObjectKey, items},
    pods::{account_of, allows, containers, inputs, mentions, pod_of, rules_of},
    products::{annotation_requests_secret, made_secrets, only_reads_secrets},
    recording::{Creator, Declared, Role},
};
use serde_json::Value;

use super::ExpectedObjects;
use crate::{mirror::Snapshot, objects::pods_of};

/// A search among the declared objects for one that could create the `needed` object.
pub(super) struct CreatorSearch<'a> {
    pub objects: &'a Snapshot,
    pub deliveries: &'a [ExpectedObjects],
    /// The delivery that declares `workload`.
    pub own_delivery: Option<&'a ExpectedObjects>,
    /// The workloads that have had a pod start during the current delivery.
    pub started: &'a BTreeSet<ObjectKey>,
    pub needed: &'a ObjectKey,
    /// The workload whose pod has the need.
    pub workload: &'a ObjectKey,
    /// Whether that pod's own init containers have run.
    pub after_init: bool,
    /// Whether the needed name is nearly that of another object. A resource that is merely named like it then does not
    /// count.
    pub has_suspect_name: bool,
}

impl CreatorSearch<'_> {
    /// Returns the likeliest creator: one of the same unit before a foreign one, and then one that has run and names
    /// the object.
    pub fn likeliest(&self) -> Option<Creator> {
        let declared = || {
            self.deliveries
                .iter()
                .flat_map(|delivery| delivery.declared().iter().map(move |declared| (delivery, declared)))
        };
        let all = declared().map(|(_, declared)| &declared.object).chain(self.objects.all());
        let rbac: Vec<&Object> = all.filter(|object| object.group() == "rbac.authorization.k8s.io").collect();
        let candidates =
            declared().filter(|(_, declared)| !declared.is_hook_only_of("test") && !declared.is_hook_only_of("delete"));
        let creators = candidates.filter_map(|(delivery, declared)| match pod_of(&declared.object) {
            Some(_) => self.workload(delivery, declared, &rbac),
            None => self.resource(declared),
        });
        creators.min_by_key(|creator| {
            let Creator { has_run, names_object, comes_anyway, is_foreign, .. } = *creator;
            (is_foreign, !(has_run && names_object), !has_run, !names_object, !comes_anyway)
        })
    }

    /// Returns a workload as a creator if its account may write the object and its pods do not wait for that
    /// themselves.
    fn workload(&self, delivery: &ExpectedObjects, declared: &Declared, rbac: &[&Object]) -> Option<Creator> {
        let object = &declared.object;
        let key = declared.object.key();
        let is_itself = key == *self.workload;
        let waits_too = inputs(object).iter().any(|input| input.object == *self.needed && !input.optional);
        if waits_too && !(is_itself && self.after_init) {
            return None;
        }
        let verbs: &[&str] = if self.objects.get(self.needed).is_some() { &["patch", "update"] } else { &["create"] };
        let mut rules = rules_of(&account_of(object)?, self.needed.namespace.as_deref(), rbac);
        let is_named =
            rules.iter().any(|rule| items(&rule["resourceNames"]).iter().any(|name| *name == self.needed.name));
        rules.retain(|rule| allows(rule, verbs, &self.needed.group, &self.needed.plural()));
        rules.first()?;
        let words = containers(pod_of(object)?.1).flat_map(|container| {
            let variables = items(&container["env"]).iter().map(|variable| &variable["value"]);
            variables.chain([&container["command"], &container["args"]])
        });
        let names_object = is_named || words.into_iter().any(|words| mentions(words, &self.needed.name));
        let is_running = pods_of(self.objects, object).iter().any(|pod| pod.object["status"]["phase"] == "Running");
        // No CronJob fires in a trial.
        let has_run = is_itself || key.kind == "CronJob" || is_running || self.started.contains(&key);
        let is_of_another_unit = self.own_delivery.is_some_and(|own| !std::ptr::eq(own, delivery))
            || self.declared_workload().is_some_and(|workload| workload.member != declared.member);
        let is_foreign = !names_object && is_of_another_unit;
        Some(Creator { object: key, has_run, names_object, comes_anyway: self.comes_anyway(declared), is_foreign })
    }

    /// Returns an object without pods as a creator if it names the needed object for an operator to make.
    fn resource(&self, declared: &Declared) -> Option<Creator> {
        let object = &declared.object;
        let key = declared.object.key();
        let name = &self.needed.name;
        let spec = &object["spec"];
        let made = made_secrets(object);
        let has_run = self.objects.get(&key).is_some() || self.started.contains(&key);
        let names_object = match made.first() {
            _ if key == *self.needed || only_reads_secrets(object.kind()) => false,
            _ if key.is_built_in() => annotation_requests_secret(object, name),
            Some(_) => made.contains(&name.as_str()),
            // Some operators make the Secret that a reference names. Most only read it, so no pod waits for another unit's.
            None if mentions(spec, name) => {
                has_run || !only_refers_to(spec, name) || (self.comes_anyway(declared) && self.is_beside(declared))
            }
            // Operators name what they make after their resource.
            None => {
                !self.has_suspect_name
                    && key.namespace == self.needed.namespace
                    && name.split('.').any(|part| part.starts_with(&key.name))
            }
        };
        (names_object && self.needed.namespace.is_some()).then(|| Creator {
            object: key,
            has_run,
            names_object,
            comes_anyway: self.comes_anyway(declared),
            is_foreign: false,
        })
    }

    /// Whether the same unit of a repository declares the workload.
    fn is_beside(&self, creator: &Declared) -> bool {
        self.declared_workload().is_some_and(|workload| workload.member == creator.member)
    }

    /// The workload with the need, as its delivery declares it.
    fn declared_workload(&self) -> Option<&Declared> {
        self.own_delivery?.declared().iter().find(|declared| declared.object.key() == *self.workload)
    }

    /// Whether the engine applies the creator in the same phase and wave as the workload.
    fn comes_anyway(&self, creator: &Declared) -> bool {
        let stage = |declared: &Declared| {
            (declared.role, declared.object.annotation("argocd.argoproj.io/sync-wave").map(String::from))
        };
        creator.role == Role::Resource && self.declared_workload().is_some_and(|own| stage(own) == stage(creator))
    }
}

/// Whether `name` shows only under keys such as `tokenSecretRef` and `envFrom`, which are for reading.
fn only_refers_to(value: &Value, name: &str) -> bool {
    let reads = |key: &str| {
        let is_reference = ["Ref", "Refs", "From", "PullSecrets"].iter().any(|end| key.ends_with(end));
        (is_reference || key.starts_with("existing")) && !key.starts_with("write")
    };
    match value {
        Value::Object(map) => map.iter().all(|(key, item)| reads(key) || only_refers_to(item, name)),
        Value::Array(list) => list.iter().all(|item| only_refers_to(item, name)),
        _ => !mentions(value, name),
    }
}
