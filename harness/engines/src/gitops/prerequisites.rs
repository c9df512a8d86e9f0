//! What a person does by hand: applying the bootstrap, and providing what the units that do not run would.

use std::collections::BTreeSet;

use anyhow::Result;
use driftsim_cluster::{Cluster, STAND_IN, api::Write};
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Actor, Need, Provider, Simulated, StandIn, unit_name},
    scenario::EngineKind,
};
use serde_json::json;

use super::{
    expansion,
    kinds::{ObjectKind, defined_by, kind_of},
};
use crate::{
    argocd,
    flux::{is_flux_crd, units::ENCRYPTED},
    repository::{StepScope, bootstrap_key, is_engines, key_of},
};

const WRITE: Write = Write::by("driftsim");

/// Installs CRDs that are another unit's. No webhook of that unit is there to convert their objects.
pub(super) fn install_crds<'a>(cluster: &Cluster, crds: impl Iterator<Item = &'a Object>) -> Result<Vec<Object>> {
    let api = cluster.api(Actor::Harness);
    let mut installed = Vec::new();
    for crd in crds.filter(|crd| cluster.mirror().get(&crd.key()).is_none()) {
        let mut crd = crd.to_value();
        crd["spec"].as_object_mut().map(|spec| spec.remove("conversion"));
        // After a refusal the engine meets the lack, and tells of it.
        installed.extend(api.create(&crd, WRITE)?.ok());
    }
    if !installed.is_empty() {
        cluster.await_served(api, &installed)?;
    }
    Ok(installed)
}

/// The CRDs of running units that others need and the cluster lacks.
pub(super) fn awaited_crds(scope: &StepScope) -> impl Iterator<Item = &Object> {
    let used: BTreeSet<_> = scope.objects().map(kind_of).collect();
    scope.objects().filter(move |object| defined_by(object).is_some_and(|kind| used.contains(&kind)))
}

/// The custom kinds whose objects get no namespace, from their own text or from their unit. In a change, an object of the
/// same kind that has one shows that the others have forgotten theirs.
fn clusterwide_kinds(scope: &StepScope, is_change: bool) -> BTreeSet<ObjectKind> {
    let known = scope.objects().chain(scope.unit_graph.declared.values().map(|(object, _)| object));
    let namespaced: BTreeSet<ObjectKind> = known.filter(|object| object.namespace().is_some()).map(kind_of).collect();
    let bare = scope.objects().filter(|object| object.namespace().is_none() && !object.key().is_built_in());
    bare.map(kind_of).filter(|kind| !(is_change && namespaced.contains(kind))).collect()
}

/// Provides the CRDs and namespaces that the running units need from others, and notes their stand-ins. Returns what
/// the report must call simulated, beside the stand-ins.
pub(super) fn provide(cluster: &Cluster, scope: &StepScope, previous: Option<&StepScope>) -> Result<Vec<Simulated>> {
    cluster.expect_clusterwide(clusterwide_kinds(scope, previous.is_some()));
    cluster.expect_served(scope.known_kinds.iter().cloned());
    let borrowed = install_crds(cluster, scope.borrowed.iter())?;
    let mut simulated = Vec::from_iter(
        borrowed.iter().map(|crd| Simulated::new(crd.key().to_string(), "taken from a unit that did not run")),
    );
    let encrypted = scope.objects().filter(|object| object.annotation(ENCRYPTED).is_some());
    simulated.extend(
        encrypted
            .map(|object| Simulated::new(object.key().to_string(), "it is encrypted, so its values are stand-ins")),
    );
    simulated.extend(expansion::simulated(scope));
    for (unit, content) in &scope.running {
        let was_needed = |need| {
            previous.is_none_or(|previous| previous.running.values().any(|content| content.stand_ins.contains(need)))
        };
        for need in &content.stand_ins {
            let maker = scope.unit_graph.declared.keys().find(|key| {
                key.kind.contains("Secret") && (&key.namespace, &key.name) == (&need.namespace, &need.name)
            });
            let provider = maker
                .cloned()
                .map_or(if was_needed(need) { Provider::Environment } else { Provider::Assumed }, Provider::Creator);
            cluster.note_stand_in(&StandIn {
                object: unit.clone(),
                need: Need::Object(need.clone()),
                evidence: provider.into(),
            });
        }
    }
    // The cluster stands in for the namespaces of ordinary objects by itself.
    let mut own = scope.objects().chain(&scope.unit_graph.bootstrap).filter(|object| is_engines(&object.key()));
    let plain: BTreeSet<ObjectKey> =
        scope.running.values().flat_map(|content| &content.objects).map(|declared| declared.object.key()).collect();
    own.try_for_each(|object| {
        let key = ObjectKey::new("", "Namespace", None, object.namespace().unwrap_or("default"));
        // The engine's own is there before any unit, even if one declares it later.
        let is_first = scope.unit_graph.engine == EngineKind::ArgoCd
            || (scope.unit_graph.bootstrap.contains(object) && !scope.unit_graph.bootstrap.iter().any(|other| other.key() == key));
        if cluster.mirror().get(&key).is_none() && (is_first || !plain.contains(&key)) {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": key.name, "labels": {STAND_IN: "true"}}});
            if cluster.api(Actor::Harness).create(&namespace, WRITE)?.is_ok() {
                cluster.note_stand_in(&StandIn { object: key_of(object), need: Need::Object(key), evidence: Provider::Environment.into() });
            }
        }
        anyhow::Ok(())
    })?;
    cluster.mirror().barrier().map(|()| simulated)
}

/// Applies what no unit declares, and creates what the first units need to get going. Returns the first refusal.
pub(super) fn apply_bootstrap(
    cluster: &Cluster,
    scope: &StepScope,
    previous: Option<&StepScope>,
) -> Result<Option<String>> {
    let unit_graph = &scope.unit_graph;
    let top = bootstrap_key();
    let api = cluster.api(Actor::Engine);
    let is_withheld = |object: &Object| unit_graph.engine == EngineKind::Flux && is_flux_crd(object);
    let dropped = previous
        .into_iter()
        .flat_map(|previous| previous.running[&top].all())
        .filter(|object| unit_graph.declarer(&key_of(object)).is_none());
    for object in dropped.filter(|object| !is_withheld(object)) {
        let _ = api.delete(&object.key())?;
    }
    let first = || unit_graph.units.values().filter(|unit| unit.parent.as_ref() == Some(&top));
    let is_seed = |object: &Object| {
        first().any(|unit| {
            unit.key == key_of(object)
                || unit.needs.contains(&key_of(object))
                || (object.kind() == "Namespace" && unit.object.namespace() == Some(object.name()))
        })
    };
    let is_due = |object: &&Object| {
        unit_graph.declarer(&key_of(object)) == Some(&top)
            || (is_seed(object) && cluster.mirror().get(&object.key()).is_none())
    };
    let mut objects: Vec<&Object> =
        unit_graph.bootstrap.iter().filter(is_due).filter(|object| !is_withheld(object)).collect();
    objects.sort_by_key(|object| (!object.key().is_crd() && object.kind() != "Namespace", is_engines(&object.key())));
    // kustomize-controller must be able to remove a field that was first applied by hand.
    let write = Write::by(if unit_graph.engine == EngineKind::Flux { "kustomize-controller" } else { "kubectl" });
    let mut failure = None;
    for object in objects {
        // A server-side apply refuses the nulls and unknown fields that the usual ways to deliver an Application drop.
        let admitted = match unit_graph.engine == EngineKind::ArgoCd
            && object.group() == "argoproj.io"
            && is_engines(&object.key())
        {
            true => argocd::units::admitted(cluster, object)?,
            false => Ok(object.clone()),
        };
        let reply = match admitted {
            Ok(object) => api.apply(&object, true, write)?,
            refused => refused,
        };
        if let Err(refusal) = reply {
            failure.get_or_insert(format!("{} cannot be applied: {refusal}", unit_name(&object.key())));
        }
    }
    cluster.mirror().barrier().map(|()| failure)
}
