//! The record of what a trial has declared and stood in for, from which the facts about a need come.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{
    is_misspelling,
    object::{Object, ObjectKey},
    pods::mentions,
    products::{listed_keys, made_secrets},
    recording::{CopyOrigin, Declared, Need, NeedFacts, Provider, ProviderEvidence, StandIn},
};
use serde_json::Value;

use super::{ExpectedObjects, creators::CreatorSearch, definitions::CustomKind, is_evidence};
use crate::mirror::Snapshot;

/// What has been declared so far, and what has been stood in for.
#[derive(Default)]
pub struct Needs {
    /// The latest delivery to each unit, and all that the user has applied. The last is the current one.
    deliveries: Vec<ExpectedObjects>,
    /// Every object that each unit has declared in any version.
    once_declared: BTreeMap<String, BTreeSet<ObjectKey>>,
    /// The workloads that have had a pod start during the current delivery.
    started: BTreeSet<ObjectKey>,
    /// The needs that have been stood in for.
    met: BTreeMap<Need, ProviderEvidence>,
    /// The needs that were first stood in for during the current delivery.
    newly_met: BTreeSet<Need>,
    /// The stand-ins that the recorder has yet to take.
    unrecorded: Vec<StandIn>,
    /// The custom kinds that are known to have no namespace.
    pub(crate) clusterwide: BTreeSet<CustomKind>,
    /// The custom kinds that the user's cluster is known to serve.
    pub(crate) served: BTreeSet<CustomKind>,
    /// How much of the user's cluster this one is a copy of.
    copy: Option<CopyOrigin>,
}

impl Needs {
    /// Takes the cluster for a copy of the user's, which is seen to meet the needs `met`.
    pub fn know(&mut self, copy: CopyOrigin, met: &BTreeSet<Need>) {
        self.copy = Some(copy);
        self.met.extend(met.iter().map(|need| (need.clone(), Provider::Environment.into())));
    }

    /// Makes this delivery the current one.
    pub fn expect(&mut self, delivery: ExpectedObjects) {
        let keys = delivery.declared().iter().map(|declared| declared.object.key());
        self.once_declared.entry(delivery.unit.clone()).or_default().extend(keys);
        self.deliveries.retain(|earlier| earlier.unit != delivery.unit || delivery.unit.is_empty());
        self.deliveries.push(delivery);
        self.started.clear();
        self.newly_met.clear();
        for need in Vec::from_iter(self.met.keys().filter(|need| self.is_unlisted_key(need)).cloned()) {
            self.met.remove(&need);
        }
    }

    pub fn current(&self) -> Option<&ExpectedObjects> {
        self.deliveries.last()
    }

    /// Returns everything that the current unit has declared in any version.
    pub fn own_keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.current().and_then(|delivery| self.once_declared.get(&delivery.unit)).into_iter().flatten()
    }

    /// Notes that a pod of this workload has started.
    pub fn note_start(&mut self, workload: ObjectKey) {
        self.started.insert(workload);
    }

    /// Whether the need has been stood in for. More nodes meet a need for fewer.
    pub fn is_met(&self, need: &Need) -> bool {
        match need {
            Need::Nodes(_) => self.met.range(need..).next().is_some_and(|(known, _)| matches!(known, Need::Nodes(_))),
            _ => self.met.contains_key(need),
        }
    }

    /// Takes a need as met, and returns whether that is news. The keys of an object that is stood in for come with it.
    pub fn stand_in(&mut self, stand_in: &StandIn) -> bool {
        let StandIn { need, evidence, .. } = stand_in;
        let is_news = !self.is_met(need) && self.evidence_of_whole(need).is_none();
        self.met.entry(need.clone()).or_insert_with(|| evidence.clone());
        if is_news {
            self.newly_met.insert(need.clone());
            self.unrecorded.push(stand_in.clone());
        }
        is_news
    }

    pub fn take_stand_ins(&mut self) -> Vec<StandIn> {
        std::mem::take(&mut self.unrecorded)
    }

    /// Whether the current delivery is known, so that an object which it does not declare can safely be created.
    pub fn is_informed(&self) -> bool {
        self.current().is_some_and(|delivery| delivery.objects.is_some())
    }

    /// Gathers what tells who would meet a need of `workload`. With `after_init`, its pod's init containers have run.
    /// A need that has been stood in for keeps the evidence of that time.
    pub fn evidence(
        &self,
        objects: &Snapshot,
        need: &Need,
        workload: &ObjectKey,
        after_init: bool,
    ) -> ProviderEvidence {
        let is_change = self.current().is_some_and(|delivery| delivery.is_change && delivery.objects.is_some());
        let is_known_missing = self.copy.as_ref().is_some_and(|copy| match need {
            Need::Object(key) | Need::Key(key, _) | Need::Version(key, _) => copy.covers(key),
            _ => false,
        });
        let facts = NeedFacts { is_change, is_known_missing, ..NeedFacts::default() };
        if self.is_unlisted_key(need) {
            return NeedFacts { is_unlisted_key: true, ..facts }.into();
        }
        if let Some(earlier) = self.met.get(need).or_else(|| self.evidence_of_whole(need)) {
            return earlier.clone();
        }
        let Some(key) = need.object().filter(|key| !self.met.contains_key(&Need::Object((*key).clone()))) else {
            return NeedFacts { is_out_of_sight: true, ..facts }.into();
        };
        let live = objects.get(key).filter(is_evidence);
        let declared = self.declared(key).map(|(_, declared)| &declared.object);
        // Whatever could have made the object on the user's cluster has had its time.
        if is_known_missing && !is_change {
            return facts.into();
        }
        if is_coming(need, live, declared) {
            return NeedFacts { is_coming: true, ..facts }.into();
        }
        let own_delivery = self.declared(workload).map(|(delivery, _)| delivery).or(self.current());
        let is_new = is_change && live.is_none() && declared.is_none();
        let mut stand_ins = self.met.keys().filter_map(Need::object).filter(|other| is_sibling(other, key));
        let facts = NeedFacts {
            exists: live.is_some(),
            was_declared: self.once_declared.values().any(|keys| keys.contains(key)),
            is_declared_with_data: declared.is_some_and(has_data),
            resembles_declared: is_new && self.declared_names(key).any(|name| is_misspelling(&key.name, name)),
            resembles_stand_in: is_new && stand_ins.any(|other| is_misspelling(&key.name, &other.name)),
            comes_with_cluster: comes_with_cluster(key),
            is_named_by_user: is_named_by_user(own_delivery, &key.name),
            ..facts
        };
        let search = CreatorSearch {
            objects,
            deliveries: &self.deliveries,
            own_delivery,
            started: &self.started,
            needed: key,
            workload,
            after_init,
            has_suspect_name: facts.has_suspect_name(),
        };
        NeedFacts { creator: search.likeliest(), ..facts }.into()
    }

    fn all_declared(&self) -> impl Iterator<Item = &Object> {
        self.deliveries.iter().flat_map(ExpectedObjects::declared).map(|declared| &declared.object)
    }

    /// Whether the need is a key of a Secret whose creators list their keys, and not this one.
    fn is_unlisted_key(&self, need: &Need) -> bool {
        let Need::Key(secret, key) = need else { return false };
        listed_keys(self.all_declared(), secret).is_some_and(|keys| !keys.contains(key.as_str()))
            && self.declared(secret).is_none()
    }

    /// Returns the names of the objects of `key`'s kind and namespace that are declared, or that a custom resource says
    /// it makes. There are none for what comes with a cluster, since the cluster has many more.
    fn declared_names<'a>(&'a self, key: &'a ObjectKey) -> impl Iterator<Item = &'a str> {
        let neighbours = self
            .all_declared()
            .filter(|object| !comes_with_cluster(key) && object.namespace() == key.namespace.as_deref());
        neighbours.flat_map(|object| match key.kind.as_str() {
            kind if kind == object.kind() => vec![object.name()],
            "Secret" => made_secrets(object),
            _ => Vec::new(),
        })
    }

    /// For a key, returns the evidence of its object, if that object was stood in for together with all its keys.
    fn evidence_of_whole(&self, need: &Need) -> Option<&ProviderEvidence> {
        let Need::Key(object, _) = need else { return None };
        let whole = Need::Object(object.clone());
        let evidence = self.met.get(&whole)?;
        (self.newly_met.contains(&whole) || matches!(evidence.provider(), Provider::Creator(_))).then_some(evidence)
    }

    /// Finds the latest declaration of an object, with its delivery.
    pub fn declared(&self, key: &ObjectKey) -> Option<(&ExpectedObjects, &Declared)> {
        let is_it = |declared: &&Declared| declared.object.name() == key.name && declared.object.key() == *key;
        self.deliveries.iter().rev().find_map(|delivery| Some((delivery, delivery.declared().iter().find(is_it)?)))
    }
}

/// Whether two objects have the same kind and namespace.
fn is_sibling(one: &ObjectKey, other: &ObjectKey) -> bool {
    one.is(&other.group, &other.kind) && one.namespace == other.namespace
}

fn has_data(object: &Object) -> bool {
    ["data", "stringData"].iter().any(|field| object[field].as_object().is_some_and(|entries| !entries.is_empty()))
}

/// Whether a delivery declares what is needed, or Kubernetes makes it.
fn is_coming(need: &Need, live: Option<&Object>, declared: Option<&Object>) -> bool {
    if let Need::Key(_, name) = need {
        let has_key = |object: &Object| {
            ["data", "stringData", "binaryData"].iter().any(|field| object[field].get(name).is_some())
        };
        let is_token = live.is_some_and(|secret| secret["type"] == "kubernetes.io/service-account-token");
        return is_token || declared.is_some_and(has_key);
    }
    let in_every_namespace = [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")];
    declared.is_some() || need.object().is_some_and(|key| in_every_namespace.contains(&(&*key.kind, &*key.name)))
}

/// Whether an object comes with a cluster, as classes, namespaces, CRDs and what is in Kubernetes' own namespaces do.
fn comes_with_cluster(key: &ObjectKey) -> bool {
    key.namespace.as_ref().is_none_or(|namespace| namespace.starts_with("kube-"))
}

/// Whether a value gives this name, itself or as the end of a template, or the source has no values.
fn is_named_by_user(delivery: Option<&ExpectedObjects>, name: &str) -> bool {
    fn is_template_of(value: &Value, name: &str) -> bool {
        match value {
            Value::String(text) => {
                text.rsplit_once("}}").is_some_and(|(_, end)| !end.is_empty() && name.ends_with(end))
            }
            Value::Array(list) => list.iter().any(|item| is_template_of(item, name)),
            Value::Object(map) => map.values().any(|item| is_template_of(item, name)),
            _ => false,
        }
    }
    let values = delivery.and_then(|delivery| delivery.values.as_ref());
    values.is_none_or(|all| all.iter().any(|values| mentions(values, name) || is_template_of(values, name)))
}
