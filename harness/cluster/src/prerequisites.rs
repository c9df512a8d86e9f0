//! Readies a cluster for a delivery. It stands in for the namespaces and the other projects' CRDs that a source needs,
//! and for the Secrets that it looks up.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey},
    recording::{Declared, Need, Provider, Role, StandIn, probe::ImageLookup},
};
use serde_json::{Map, json};

use crate::{
    api::Write,
    handle::Cluster,
    mirror::Snapshot,
    needs::{
        ExpectedObjects, MADE_UP, STAND_IN,
        definitions::{self, CustomKind, MissingCrd},
    },
    node,
};

impl Cluster {
    /// Notes what is about to be delivered, and stands in for the namespaces and CRDs that it lacks. Call it before
    /// each delivery and each `apply`.
    pub fn expect(&self, expected: ExpectedObjects) -> Result<()> {
        let simulation = self.simulation();
        let objects = self.mirror().snapshot();
        let is_delivered = |declared: &&Declared| {
            !expected.unit.is_empty() && declared.role != Role::CrdFolder && !declared.is_hook_only_of("test")
        };
        let delivered: Vec<Object> =
            expected.declared().iter().filter(is_delivered).map(|declared| declared.object.clone()).collect();
        let applied_later = (!expected.precedes_others).then(|| expected.later.clone());
        let optional = expected.optional.clone();
        simulation.expect(expected, &objects);
        if !simulation.is_private {
            return Ok(());
        }
        let mut missing = namespaces(&objects, &delivered);
        if let Some(applied_later) = applied_later {
            let own_groups: BTreeSet<String> = (simulation.needs().own_keys().filter(|key| key.is_crd()))
                .filter_map(|key| Some(key.name.split_once('.')?.1.into()))
                .collect();
            let foreign = delivered.iter().filter(|object| !own_groups.contains(object.group()));
            let clusterwide = simulation.needs().clusterwide.clone();
            let wanted = definitions::wanted(&objects, foreign, &applied_later, &clusterwide);
            missing.extend(wanted.into_iter().map(|MissingCrd { user, need, crd }| (user, need, crd)));
        }
        let mut crds = Vec::new();
        for (user, need, object) in missing {
            let is_served = matches!(&need, Need::Object(key) if key.is_crd())
                && simulation.copied.get().is_none()
                && simulation.needs().served.contains(&(user.group.clone(), user.kind.clone()));
            // Without its API, an optional object is left out and nothing fails. So that API is no new need.
            let evidence = match is_served || optional.contains(&user) {
                true => Provider::Environment.into(),
                false => simulation.needs().evidence(&objects, &need, &user, false),
            };
            // After a refusal the engine meets the lack, and tells of it.
            if evidence.provider().is_stood_in_for()
                && simulation.api.apply(&object, true, Write::by("driftsim"))?.is_ok()
            {
                simulation.stand_in(&StandIn { object: user, need, evidence });
                if object.key().is_crd() {
                    crds.push(object);
                }
            }
        }
        if !crds.is_empty() {
            self.await_served(&simulation.api, &crds)?;
        }
        node::reconcile(simulation)
    }

    /// Creates a Secret with these keys and made-up values, for a chart's `lookup`. Returns whether the server took it.
    pub fn make_up_secret(&self, key: &ObjectKey, keys: &BTreeSet<String>) -> Result<bool> {
        let simulation = self.simulation();
        let home = namespace(key.namespace.as_deref().unwrap_or_default());
        if self.mirror().get(&home.key()).is_none()
            && simulation.api.apply(&home, true, Write::by("driftsim"))?.is_err()
        {
            return Ok(false);
        }
        let entries: Map<_, _> = keys.iter().map(|name| (name.clone(), "made-up-by-driftsim".into())).collect();
        let metadata = json!({"name": key.name, "namespace": key.namespace, "labels": {STAND_IN: MADE_UP}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries});
        let is_made = simulation.api.apply(&secret, true, Write::by("driftsim"))?.is_ok();
        if is_made {
            let detail = "made up, because your values name it and the chart does not render without it";
            simulation.disclose(&format!("Secret {}", key.name), detail);
        }
        Ok(is_made)
    }

    /// Has the simulated kubelets act on what registries have said, for the pods that start from now on.
    pub fn expect_images(&self, lookups: impl IntoIterator<Item = ImageLookup>) {
        let mut known = self.simulation().images.lock().unwrap();
        Arc::make_mut(&mut known).extend(lookups.into_iter().map(|lookup| (lookup.image, lookup.answer)));
    }

    /// Whether the cluster is the trial's own and no copy, so that it may be given what the user's is guessed to have.
    pub fn takes_stand_ins(&self) -> bool {
        self.simulation().is_private && self.simulation().copied.get().is_none()
    }

    /// Notes the kinds whose objects show that they have no namespace, for the CRDs that may stand in for them.
    pub fn expect_clusterwide(&self, kinds: impl IntoIterator<Item = CustomKind>) {
        self.simulation().needs().clusterwide.extend(kinds);
    }

    /// Notes the kinds that the user's cluster is known to serve, so that a stand-in for their CRDs is no new need.
    pub fn expect_served(&self, kinds: impl IntoIterator<Item = CustomKind>) {
        self.simulation().needs().served.extend(kinds);
    }

    /// Notes for the report that an engine has stood in for something.
    pub fn note_stand_in(&self, stand_in: &StandIn) {
        self.simulation().stand_in(stand_in);
    }

    /// Returns the needs that have been stood in for since the last call.
    pub fn take_stand_ins(&self) -> Vec<StandIn> {
        self.simulation().needs().take_stand_ins()
    }
}

/// Returns each missing namespace as the first object that needs it, the need, and the Namespace to create.
fn namespaces(objects: &Snapshot, delivered: &[Object]) -> Vec<(ObjectKey, Need, Object)> {
    let users: BTreeMap<&str, &Object> =
        delivered.iter().rev().filter_map(|object| Some((object.namespace()?, object))).collect();
    let all = users.into_iter().map(|(name, user)| (user.key(), namespace(name)));
    let missing = all.filter(|(_, namespace)| objects.get(&namespace.key()).is_none());
    missing.map(|(user, namespace)| (user, Need::Object(namespace.key()), namespace)).collect()
}

/// The stand-in for a namespace.
fn namespace(name: &str) -> Object {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {STAND_IN: "true"}}}).into()
}
