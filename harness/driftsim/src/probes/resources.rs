//! Whether existing custom resources can still be read, updated and deleted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use driftsim_cluster::{
    api::{Api, Patch, Refusal, Resource},
    mirror::Mirror,
};
use driftsim_core::{
    object::{Object, ObjectKey, items, missing_from, text},
    recording::probe::{DryRun, Operation, Read, Resources},
};
use serde_json::{Value, json};

use super::dry_run::{DRY_RUN, unsaved};

/// How many objects of one kind are tried whatever they hold. They mostly fail alike.
const ALWAYS_TRIED: usize = 25;
/// How many are tried for a value that no earlier one has.
const TRIED_FOR_VALUES: usize = 100;

/// The kinds that decide whether a webhook is called, and whether it answers.
const SURROUNDINGS: [(&str, &str); 4] = [
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"),
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"),
    ("", "Service"),
    ("", "Pod"),
];

/// Tries the objects of each CRD, and remembers the last answers by the CRD's key.
#[derive(Default)]
pub(super) struct ResourceProber(BTreeMap<ObjectKey, CachedAnswer>);

/// The answer for one CRD, which holds until something that it depends on changes.
struct CachedAnswer {
    /// The resource versions of the CRD, its objects and the [`SURROUNDINGS`] at the time.
    versions: Vec<u64>,
    answer: Resources,
}

impl ResourceProber {
    /// One answer for each CRD that has objects, apart from those that `is_own` names.
    pub fn probe(&mut self, api: &Api, mirror: &Mirror, is_own: &dyn Fn(&ObjectKey) -> bool) -> Result<Vec<Resources>> {
        let surroundings: Vec<Object> =
            SURROUNDINGS.iter().flat_map(|(group, kind)| mirror.of_kind(group, kind)).collect();
        let mut answers = Vec::new();
        for crd in mirror.of_kind("apiextensions.k8s.io", "CustomResourceDefinition") {
            let mut objects = mirror.of_kind(text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["kind"]));
            objects.retain(|object| !is_own(&object.key()));
            if objects.is_empty() || is_own(&crd.key()) {
                continue;
            }
            let versions: Vec<u64> =
                [&crd].into_iter().chain(&objects).chain(&surroundings).map(Object::resource_version).collect();
            let answer = match self.0.remove(&crd.key()) {
                Some(cached) if cached.versions == versions => cached.answer,
                _ => ask(api, &crd, &sample(&objects))?,
            };
            self.0.insert(crd.key(), CachedAnswer { versions, answer: answer.clone() });
            answers.push(answer);
        }
        Ok(answers)
    }
}

/// The objects to try: the first few, those with a new value up to a limit, and every one with a field that no earlier
/// one has.
fn sample(objects: &[Object]) -> Vec<Object> {
    let mut fields = BTreeSet::new();
    let mut values = BTreeSet::new();
    let mut chosen = Vec::new();
    for object in objects {
        let mut is_wanted = chosen.len() < ALWAYS_TRIED;
        for (path, value) in leaves(object).filter(|(path, _)| !["metadata", "status"].contains(&path[0])) {
            is_wanted |= values.insert((path.clone(), value.to_string())) && chosen.len() < TRIED_FOR_VALUES;
            is_wanted |= fields.insert(path);
        }
        chosen.extend(is_wanted.then(|| object.clone()));
    }
    chosen
}

/// Every scalar below `value`, with the keys that lead to it.
fn leaves(value: &Value) -> Box<dyn Iterator<Item = (Vec<&str>, &Value)> + '_> {
    match value {
        Value::Array(list) => Box::new(list.iter().flat_map(leaves)),
        Value::Object(map) => Box::new(map.iter().flat_map(|(key, item)| {
            leaves(item).map(|(below, leaf)| ([key.as_str()].into_iter().chain(below).collect(), leaf))
        })),
        scalar => Box::new(std::iter::once((Vec::new(), scalar))),
    }
}

/// Lists `objects` in every version that their CRD serves, and tries to write each in one of those.
fn ask(api: &Api, crd: &Object, objects: &[Object]) -> Result<Resources> {
    let mut reads = Vec::new();
    for resource in Resource::served_by(crd) {
        let (mut listed, refusal) = match api.list(&resource, None)? {
            Ok(listed) => (listed, None),
            Err(refusal) => (Vec::new(), Some(refusal.message)),
        };
        listed.retain(|item| objects.iter().any(|object| object.uid() == item.uid()));
        reads.push(Read { version: resource.version, objects: listed, refusal });
    }
    let storage = items(&crd["spec"]["versions"]).iter().find(|version| version["storage"] == true);
    let mut writes = Vec::new();
    for object in objects {
        let versions = [written_version(object), storage.map(|version| text(&version["name"]))];
        let read = versions.into_iter().flatten().find_map(|version| reads.iter().find(|read| read.version == version));
        let Some(read) = read.or(reads.first()) else { continue };
        if let Some(object) = read.objects.iter().find(|item| item.uid() == object.uid()) {
            writes.extend(dry_runs(api, object, &read.version)?);
        }
    }
    Ok(Resources { crd: crd.key(), reads, writes })
}

/// The version in which the object's content, not just its metadata or status, was last written.
fn written_version(object: &Object) -> Option<&str> {
    let entry = items(&object["metadata"]["managedFields"]).iter().max_by_key(|entry| {
        let mut fields = entry["fieldsV1"].as_object().into_iter().flat_map(|fields| fields.keys());
        (fields.any(|field| field != "f:metadata" && field != "f:status"), text(&entry["time"]))
    })?;
    text(&entry["apiVersion"]).rsplit('/').next()
}

/// Tries to update, delete and create an object, and to remove its finalizers.
fn dry_runs(api: &Api, object: &Object, version: &str) -> Result<Vec<DryRun>> {
    let update = api.patch_as(object, Patch::Merge(&json!({})), DRY_RUN)?;
    let changes = update.iter().flat_map(|updated| missing_from(object, updated));
    let mut dropped: Vec<_> = changes.filter(|change| change.new.is_none()).map(|change| change.path).collect();
    dropped.retain(|path| !path.is_under(&["metadata"]));
    let mut answers = vec![
        (Operation::Update, update.err()),
        (Operation::Delete, api.delete_with(object, &json!({"dryRun": ["All"]}))?.err()),
        // The server validates before it looks whether the name is taken.
        (Operation::Create, api.create(&unsaved(object), DRY_RUN)?.err().filter(|refusal| refusal.code != 409)),
    ];
    if object.finalizers().next().is_some() {
        let patch = json!({"metadata": {"finalizers": null}});
        answers.push((Operation::RemoveFinalizers, api.patch_as(object, Patch::Merge(&patch), DRY_RUN)?.err()));
    }
    // An object that has just gone was not refused.
    answers.retain(|(_, refusal)| refusal.as_ref().is_none_or(|refusal| refusal.code != 404));
    let record = |(operation, refusal): (_, Option<Refusal>)| DryRun {
        object: object.key(),
        version: version.into(),
        operation,
        refusal: refusal.map(|refusal| refusal.message),
        dropped: if operation == Operation::Update { dropped.clone() } else { Vec::new() },
    };
    Ok(answers.into_iter().map(record).collect())
}
