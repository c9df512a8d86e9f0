//! How kustomize-controller applies and deletes. The inner errors are the API server's.

use std::{panic::resume_unwind, thread};

use anyhow::{Result, ensure};
use driftsim_cluster::{
    Stop,
    api::{Api, Patch, Refusal},
    mirror::Snapshot,
};
use driftsim_core::{
    history::edits,
    object::{Object, ObjectKey},
    recording::{Actor, unit_name},
    values::merge,
};
use driftsim_host::clock::Wait;
use serde_json::{Value, json};

use super::{WRITE, in_sync::InSyncCache, managers, normalize};
use crate::flux::{
    model::ModelEnvironment,
    objects::{KUSTOMIZE_GROUP, says},
};

/// How many dry runs kustomize-controller makes at once.
const CONCURRENT_SSA: usize = 4;
/// The order in which Flux applies kinds. A kind that is not listed takes the place of the empty name.
const ORDER: [&str; 26] = [
    "CustomResourceDefinition",
    "Namespace",
    "ClusterRole",
    "ClusterClass",
    "RuntimeClass",
    "PriorityClass",
    "StorageClass",
    "VolumeSnapshotClass",
    "IngressClass",
    "GatewayClass",
    "ClusterRoleBinding",
    "ResourceQuota",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ConfigMap",
    "Secret",
    "Service",
    "LimitRange",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
    "",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// What the dry run of one object has shown.
#[derive(Clone)]
struct ApplyPlan {
    /// The object as Flux sends it, under the name that the server gives it.
    object: Object,
    /// Whether applying the object would change the cluster.
    is_due: bool,
}

impl ApplyPlan {
    fn apply(object: Object) -> Self {
        Self { object, is_due: true }
    }

    fn skip(object: Object) -> Self {
        Self { object, is_due: false }
    }
}

/// An object's plan, or the reason why its dry run was refused.
type DryRunResult = Result<ApplyPlan, String>;

/// Applies and deletes the objects of one Kustomization, as that Kustomization's account.
pub(super) struct Applier<'a> {
    environment: &'a ModelEnvironment,
    unit: &'a Object,
    stop: &'a Stop,
    api: Api,
}

/// An object's sort key within its stage: its kind's place in `ORDER`, then its key.
fn rank(key: &ObjectKey) -> (Option<usize>, ObjectKey) {
    let position = |kind: &str| ORDER.iter().position(|listed| *listed == kind);
    (position(&key.kind).or(position("")), key.clone())
}

/// The stage in which an object is applied: definitions, then classes, then the rest. Each stage is tried as a whole
/// before any of it is applied.
fn stage(object: &Object) -> u8 {
    match object.kind() {
        "CustomResourceDefinition" | "Namespace" | "ClusterRole" => 0,
        kind if kind.ends_with("Class") => 1,
        _ => 2,
    }
}

/// Whether the object tells kustomize-controller to leave it alone.
fn is_ignored(object: &Object) -> bool {
    says(object, "reconcile", "disabled") || says(object, "ssa", "ignore")
}

/// Whether Flux takes a refusal for one about an immutable field. It does so for any conflict or invalid change, and
/// knows a webhook's or a policy's refusal by its words.
fn is_about_immutability(refusal: &Refusal) -> bool {
    [409, 422].contains(&refusal.code)
        || ["is immutable", "immutable field"].iter().any(|words| refusal.message.contains(words))
}

impl<'a> Applier<'a> {
    pub fn new(environment: &'a ModelEnvironment, unit: &'a Object, stop: &'a Stop) -> Result<Self> {
        Ok(Self { environment, unit, stop, api: environment.connect_as(unit)?.0 })
    }

    /// The labels that mark an object as this Kustomization's.
    fn owner_labels(&self) -> Value {
        json!({format!("{KUSTOMIZE_GROUP}/name"): self.unit.name(), format!("{KUSTOMIZE_GROUP}/namespace"): self.unit.namespace()})
    }

    /// Applies the objects stage by stage, and returns them as the server names them.
    pub fn apply(&self, mut objects: Vec<Object>, in_sync: &InSyncCache) -> Result<Result<Vec<Object>, String>> {
        objects.sort_by_key(|object| (stage(object), rank(&object.key())));
        let mirror = self.environment.cluster.mirror();
        let mut applied = Vec::new();
        for batch in objects.chunk_by(|a, b| stage(a) == stage(b)) {
            let mut due = Vec::new();
            for (object, tried) in batch.iter().zip(self.dry_run_all(batch, in_sync)?) {
                let plan = match tried {
                    Ok(plan) => plan,
                    Err(why) => return Ok(Err(format!("{} dry-run failed: {why}", unit_name(&object.key())))),
                };
                if plan.is_due {
                    due.push(plan.object.clone());
                }
                applied.push(plan.object);
            }
            for object in &due {
                match self.api.apply(object, true, WRITE)? {
                    Ok(result) => in_sync.remember(object, &result),
                    Err(why) => return Ok(Err(format!("{} apply failed: {why}", unit_name(&object.key())))),
                }
            }
            let is_served =
                |crd: &Object| mirror.get(&crd.key()).is_some_and(|live| live.condition_is_true("Established"));
            let crds = || due.iter().filter(|object| object.key().is_crd());
            let limit = self.environment.cluster.clock().duration(Wait::CrdEstablished);
            mirror.wait_for(limit, || self.stop.check().map(|()| crds().all(is_served).then_some(())))?;
            if crds().next().is_some() {
                self.environment.cluster.await_served(&self.api, &Vec::from_iter(crds().cloned()))?;
            }
        }
        Ok(Ok(applied))
    }

    /// Makes the dry runs of one stage on several threads. The results are in the order of `objects`.
    fn dry_run_all(&self, objects: &[Object], in_sync: &InSyncCache) -> Result<Vec<DryRunResult>> {
        let mirror = self.environment.cluster.mirror();
        mirror.barrier()?;
        let cluster = &mirror.snapshot();
        let in_sync = InSyncCache::is_reliable(self.unit, cluster).then_some(in_sync);
        let work = |share: &[Object]| -> Result<Vec<DryRunResult>> {
            share
                .iter()
                .map(|object| self.stop.check().and_then(|()| self.dry_run_one(object, cluster, in_sync)))
                .collect()
        };
        thread::scope(|scope| {
            let shares = objects.chunks(objects.len().div_ceil(CONCURRENT_SSA));
            let workers = Vec::from_iter(shares.map(|share| scope.spawn(move || work(share))));
            let done = workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)));
            Ok(done.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    /// Finds out whether applying one object would change anything. Under `force`, this deletes an object whose
    /// immutable field has changed.
    fn dry_run_one(&self, object: &Object, cluster: &Snapshot, in_sync: Option<&InSyncCache>) -> Result<DryRunResult> {
        let mut wanted = normalize::normalized(object);
        merge(&mut wanted["metadata"], &json!({"labels": self.owner_labels()}));
        let kind = self.api.resource(object.group(), object.api_version().rsplit('/').next(), object.kind())?;
        match kind.map(|kind| kind.namespaced) {
            Some(true) if object.namespace().is_none() => return Ok(Err("namespace not specified".into())),
            Some(false) => {
                if let Some(metadata) = wanted["metadata"].as_object_mut() {
                    metadata.remove("namespace");
                }
            }
            _ => {}
        }
        let mut wanted = Object::from(wanted);
        let seen = cluster.get(&wanted.key());
        if seen.zip(in_sync).is_some_and(|(live, in_sync)| in_sync.holds(&wanted, live)) {
            return Ok(Ok(ApplyPlan::skip(wanted)));
        }
        // One that cannot be read is refused below, with the server's reason.
        let live = seen.and_then(|_| self.api.get(&wanted.key()).ok().flatten());
        if is_ignored(object)
            || live.as_ref().is_some_and(|live| is_ignored(live) || says(object, "ssa", "IfNotPresent"))
        {
            return Ok(Ok(ApplyPlan::skip(wanted)));
        }
        let forces = self.unit["spec"]["force"] == true
            || live.iter().chain([object]).any(|copy| says(copy, "force", "enabled"));
        let mut answer = self.api.apply(&wanted, true, WRITE.dry_run())?;
        // An unknown field is always refused, so the schema, which is large, is read only after a refusal.
        if answer.is_err()
            && let Some(known) =
                normalize::without_unknown_fields(self.environment.cluster.api(Actor::Engine), &wanted)?
        {
            wanted = known;
            answer = self.api.apply(&wanted, true, WRITE.dry_run())?;
        }
        if let Some(patch) = live.as_ref().filter(|_| answer.is_ok()).and_then(managers::take_over) {
            let patched = self.api.patch_as(&wanted, Patch::Json(&patch), WRITE)?;
            return Ok(patched.map(|_| ApplyPlan::apply(wanted)).map_err(|refusal| refusal.message));
        }
        Ok(match (answer, live) {
            (Ok(result), Some(live)) if edits(&live, &result).is_empty() => Ok(ApplyPlan::skip(wanted)),
            (Ok(_), _) => Ok(ApplyPlan::apply(wanted)),
            (Err(refusal), Some(live)) if forces && is_about_immutability(&refusal) => {
                self.delete_for_replacement(&live)?;
                self.api
                    .apply(&wanted, true, WRITE.dry_run())?
                    .map(|_| ApplyPlan::apply(wanted))
                    .map_err(|refusal| refusal.message)
            }
            (Err(refusal), _) => Err(refusal.message),
        })
    }

    /// Deletes an object that `force` replaces, and waits until it is gone. If a refusal or a finalizer keeps it, the
    /// next dry run reports that. If it is only slow to go, the trial is inconclusive.
    fn delete_for_replacement(&self, live: &Object) -> Result<()> {
        let cluster = &self.environment.cluster;
        let key = live.key();
        let is_refused = self.api.delete(&key)?.is_err();
        let remaining = || cluster.mirror().get(&key).filter(|current| current.uid() == live.uid());
        let limit = cluster.clock().duration(Wait::ForcedDeletion);
        cluster.mirror().wait_for(limit, || self.stop.check().map(|()| remaining().is_none().then_some(())))?;
        let is_gone_or_held = remaining().is_none_or(|current| current.finalizers().next().is_some());
        ensure!(is_refused || is_gone_or_held, "{key} was deleted, but was still there after {limit:?}");
        Ok(())
    }

    /// Deletes objects in reverse order, and returns the first refusal. An object is spared if another Kustomization
    /// has taken it over, or if it opts out of pruning.
    pub fn delete(&self, mut keys: Vec<ObjectKey>) -> Result<Result<(), String>> {
        keys.sort_by_key(|key| std::cmp::Reverse(rank(key)));
        let labels = self.owner_labels();
        let is_own = |live: &Object| {
            labels.as_object().into_iter().flatten().all(|(name, value)| live.label(name) == value.as_str())
        };
        let mut result = Ok(());
        for live in keys.iter().filter_map(|key| self.api.get(key).ok().flatten()) {
            if is_own(&live) && !says(&live, "prune", "disabled") && !is_ignored(&live) {
                let refusal = self.api.delete(&live.key())?.err().filter(|refusal| refusal.code != 404);
                if let Some(why) = refusal
                    && result.is_ok()
                {
                    result = Err(format!("{} delete failed: {why}", unit_name(&live.key())));
                }
            }
        }
        Ok(result)
    }
}
