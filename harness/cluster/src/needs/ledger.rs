use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{
    is_misspelling,
    object::{Object, ObjectKey},
    pods::mentions,
    products::{listed_keys, made_secrets},
    recording::{Declared, Need, Provider, StandIn},
};
use serde_json::Value;

use super::{
    ExpectedObjects,
    creators::{self, Maker},
    definitions::CustomKind,
};
use crate::mirror::Snapshot;

/// What has been declared so far, and what has been stood in for.
#[derive(Default)]
pub struct Needs {
    /// The last is the current one. Each unit has only its latest.
    deliveries: Vec<ExpectedObjects>,
    /// By unit.
    once_declared: BTreeMap<String, BTreeSet<ObjectKey>>,
    /// The workloads that have had a pod start under the current intent.
    ran: BTreeSet<ObjectKey>,
    met: BTreeMap<Need, Provider>,
    /// Those of `met` that came under the current intent.
    fresh: BTreeSet<Need>,
    untold: Vec<StandIn>,
    /// The custom kinds that are known to have no namespace.
    pub(crate) clusterwide: BTreeSet<CustomKind>,
}

impl Needs {
    pub fn expect(&mut self, expected: ExpectedObjects) {
        let keys = expected.declared().iter().map(|declared| declared.object.key());
        self.once_declared.entry(expected.unit.clone()).or_default().extend(keys);
        self.deliveries.retain(|earlier| earlier.unit != expected.unit || expected.unit.is_empty());
        self.deliveries.push(expected);
        self.ran.clear();
        self.fresh.clear();
        for need in Vec::from_iter(self.met.keys().filter(|need| self.is_unlisted(need)).cloned()) {
            self.met.remove(&need);
        }
    }

    pub fn current(&self) -> Option<&ExpectedObjects> {
        self.deliveries.last()
    }

    /// Everything that the current unit has declared in any version.
    pub fn own_keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.current().and_then(|expected| self.once_declared.get(&expected.unit)).into_iter().flatten()
    }

    pub fn note_start(&mut self, workload: ObjectKey) {
        self.ran.insert(workload);
    }

    pub fn is_met(&self, need: &Need) -> bool {
        match need {
            Need::Nodes(_) => self.met.range(need..).next().is_some_and(|(known, _)| matches!(known, Need::Nodes(_))),
            _ => self.met.contains_key(need),
        }
    }

    /// Returns whether that is news. The keys of an object that is stood in for come with it.
    pub fn stand_in(&mut self, stand_in: &StandIn) -> bool {
        let StandIn { need, provider, .. } = stand_in;
        let is_news = !self.is_met(need) && self.provider_of_whole(need).is_none();
        self.met.entry(need.clone()).or_insert_with(|| provider.clone());
        if is_news {
            self.fresh.insert(need.clone());
            self.untold.push(stand_in.clone());
        }
        is_news
    }

    pub fn take_stand_ins(&mut self) -> Vec<StandIn> {
        std::mem::take(&mut self.untold)
    }

    /// Whether the current delivery is known, so that an object which it does not declare can safely be created.
    pub fn is_informed(&self) -> bool {
        self.current().is_some_and(|expected| expected.objects.is_some())
    }

    /// `workload` is the one whose pod has the need. With `after_init` that pod's own init containers have run.
    pub fn provider(&self, objects: &Snapshot, need: &Need, workload: &ObjectKey, after_init: bool) -> Provider {
        let is_change = self.current().is_some_and(|expected| expected.is_change && expected.objects.is_some());
        let unsure = if is_change { Provider::Assumed } else { Provider::Environment };
        if self.is_unlisted(need) {
            return Provider::Nobody;
        } else if let Some(known) = self.met.get(need).or_else(|| self.provider_of_whole(need)) {
            return known.clone();
        }
        let Some(key) = need.object().filter(|key| !self.met.contains_key(&Need::Object((*key).clone()))) else {
            return unsure;
        };
        let live = objects.get(key);
        let declared = self.declared(key).map(|(_, declared)| &declared.object);
        let is_coming = match need {
            Need::Key(_, part) => {
                live.is_some_and(|secret| secret["type"] == "kubernetes.io/service-account-token")
                    || declared.is_some_and(|it| {
                        ["data", "stringData", "binaryData"].iter().any(|field| it[field].get(part).is_some())
                    })
            }
            _ => declared.is_some() || is_made_by_kubernetes(key),
        };
        if is_coming {
            return Provider::Engine;
        }
        let own = self.declared(workload).map(|(expected, _)| expected).or(self.current());
        let is_new = is_change && live.is_none() && declared.is_none();
        let is_mistyped = is_new && self.declared_names(key).any(|name| is_misspelling(&key.name, name));
        let mut earlier = self.met.keys().filter_map(Need::object).filter(|other| is_sibling(other, key));
        let is_suspect = is_mistyped || (is_new && earlier.any(|other| is_misspelling(&key.name, &other.name)));
        let search = creators::CreatorSearch {
            objects,
            deliveries: &self.deliveries,
            own,
            ran: &self.ran,
            key,
            workload,
            after_init,
            is_suspect,
        };
        // A chart that fills a Secret itself leaves its keys to another program only by telling that program the name.
        let is_filled = declared.is_some_and(has_data);
        let maker = search.best().filter(|maker| maker.names_it || !is_filled);
        let otherwise = maker.as_ref().map_or(Provider::Nobody, |maker| Provider::LateMaker(maker.key.clone()));
        match maker {
            // The mere right to make Secrets does not explain a name that is nearly another's.
            Some(Maker { names_it: false, has_run: true, .. }) if is_suspect => unsure,
            Some(Maker { key, has_run: true, is_foreign: false, .. }) => Provider::Maker(key),
            Some(Maker { names_it: true, has_run: false, .. }) => otherwise,
            Some(Maker { is_foreign: true, .. }) if live.is_none() && !self.was_declared(key) => unsure,
            Some(Maker { is_foreign: true, .. }) => Provider::Nobody,
            _ if live.is_some() || is_mistyped || self.was_declared(key) => otherwise,
            Some(Maker { comes_anyway: true, .. }) if is_change => otherwise,
            _ if !is_change || is_the_clusters(key) || is_named_by_value(own, &key.name) => unsure,
            _ => otherwise,
        }
    }

    fn all_declared(&self) -> impl Iterator<Item = &Object> {
        self.deliveries.iter().flat_map(ExpectedObjects::declared).map(|declared| &declared.object)
    }

    /// Whether it is a key of a Secret whose makers list their keys, and not this one.
    fn is_unlisted(&self, need: &Need) -> bool {
        let Need::Key(secret, key) = need else { return false };
        listed_keys(self.all_declared(), secret).is_some_and(|keys| !keys.contains(key.as_str()))
            && self.declared(secret).is_none()
    }

    /// The names of the objects of `key`'s kind and namespace that are declared, or that a custom resource says it makes.
    /// None for what comes with a cluster, since the cluster has many more.
    fn declared_names<'a>(&'a self, key: &'a ObjectKey) -> impl Iterator<Item = &'a str> {
        let neighbours = self
            .all_declared()
            .filter(|object| !is_the_clusters(key) && object.namespace() == key.namespace.as_deref());
        neighbours.flat_map(|object| match key.kind.as_str() {
            kind if kind == object.kind() => vec![object.name()],
            "Secret" => made_secrets(object),
            _ => Vec::new(),
        })
    }

    fn provider_of_whole(&self, need: &Need) -> Option<&Provider> {
        let Need::Key(object, _) = need else { return None };
        let whole = Need::Object(object.clone());
        self.met.get(&whole).filter(|provider| self.fresh.contains(&whole) || matches!(provider, Provider::Maker(_)))
    }

    pub fn declared(&self, key: &ObjectKey) -> Option<(&ExpectedObjects, &Declared)> {
        let is_it = |declared: &&Declared| declared.object.name() == key.name && declared.object.key() == *key;
        self.deliveries.iter().rev().find_map(|expected| Some((expected, expected.declared().iter().find(is_it)?)))
    }

    fn was_declared(&self, key: &ObjectKey) -> bool {
        self.once_declared.values().any(|keys| keys.contains(key))
    }
}

fn is_sibling(one: &ObjectKey, other: &ObjectKey) -> bool {
    one.is(&other.group, &other.kind) && one.namespace == other.namespace
}

fn has_data(object: &Object) -> bool {
    ["data", "stringData"].iter().any(|field| object[field].as_object().is_some_and(|entries| !entries.is_empty()))
}

fn is_made_by_kubernetes(key: &ObjectKey) -> bool {
    [("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")].contains(&(&*key.kind, &*key.name))
}

/// Classes, namespaces, CRDs and what is in Kubernetes' own namespaces come with a cluster.
fn is_the_clusters(key: &ObjectKey) -> bool {
    key.namespace.as_ref().is_none_or(|namespace| namespace.starts_with("kube-"))
}

fn is_named_by_value(expected: Option<&ExpectedObjects>, name: &str) -> bool {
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
    let values = expected.and_then(|expected| expected.values.as_ref());
    values.is_none_or(|all| all.iter().any(|values| mentions(values, name) || is_template_of(values, name)))
}
