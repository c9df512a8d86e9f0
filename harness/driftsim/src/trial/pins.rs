//! Values that a step reads from the cluster's Secrets.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::ObjectKey,
    plan::{Action, PlannedStep, Source},
    scenario::PinValue,
};
use serde_json::json;

use crate::probes::KnownSecrets;

/// What each pin has read, by namespace and pin. Each is read once, since the delivery that it is read for may remove its Secret.
#[derive(Default)]
pub(super) struct Pins(BTreeMap<(String, PinValue), Option<String>>);

impl Pins {
    /// The step with its pinned values filled in, or `None` if it pins nothing. The values are added to `secrets`.
    pub fn resolve(
        &mut self,
        step: &PlannedStep,
        cluster: &Cluster,
        secrets: &mut KnownSecrets,
    ) -> Option<PlannedStep> {
        let delivery = step.delivery()?;
        let mut source = delivery.source.as_chart().filter(|source| !source.pins.is_empty())?.clone();
        let namespace = &delivery.unit.namespace;
        let mut pinned = json!({});
        for pin in &source.pins {
            let value = self.0.entry((namespace.clone(), pin.clone())).or_insert_with(|| read(cluster, namespace, pin));
            if let Some(value) = value
                && let Some(place) = pin.value.entry(&mut pinned)
            {
                *place = value.as_str().into();
            }
        }
        secrets.values.push(pinned.clone());
        source.values.push_tree(pinned);
        let mut delivery = delivery.clone();
        delivery.source = Source::Chart(source.into());
        Some(PlannedStep { action: Action::Deliver(delivery.into()), ..step.clone() })
    }
}

/// The text under a pin's key, if its Secret exists and has that key.
fn read(cluster: &Cluster, namespace: &str, pin: &PinValue) -> Option<String> {
    let secret = cluster.mirror().get(&ObjectKey::new("", "Secret", Some(namespace), &pin.secret))?;
    let bytes = BASE64_STANDARD.decode(secret["data"][&pin.key].as_str()?).ok()?;
    String::from_utf8(bytes).ok()
}
