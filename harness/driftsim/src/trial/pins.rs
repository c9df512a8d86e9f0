//! Values that a step reads from the cluster's Secrets.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::{
    object::ObjectKey,
    plan::{Action, PlannedStep, Source},
    scenario::PinValue,
};
use serde_json::json;

use super::session::Session;

/// By namespace. Each is read once, since the delivery that it is read for may remove its Secret.
pub(super) type Pins = BTreeMap<(String, PinValue), Option<String>>;

impl Session<'_> {
    /// `None` for a step that pins nothing.
    pub fn with_pinned_values(&mut self, step: &PlannedStep) -> Option<PlannedStep> {
        let Action::Deliver(delivery) = &step.action else { return None };
        let mut source = delivery.source.as_chart().filter(|source| !source.pins.is_empty())?.clone();
        let namespace = &delivery.unit.namespace;
        let mirror = self.context.cluster.mirror();
        let mut tree = json!({});
        for pin in &source.pins {
            let held = self.pins.entry((namespace.clone(), pin.clone())).or_insert_with(|| {
                let secret = mirror.get(&ObjectKey::new("", "Secret", Some(namespace), &pin.secret))?;
                String::from_utf8(BASE64_STANDARD.decode(secret["data"][&pin.key].as_str()?).ok()?).ok()
            });
            if let Some(held) = held
                && let Some(place) = pin.value.entry(&mut tree)
            {
                *place = held.as_str().into();
            }
        }
        self.values.push(tree.clone());
        source.values.push_tree(tree);
        let mut delivery = delivery.clone();
        delivery.source = Source::Chart(source.into());
        Some(PlannedStep { action: Action::Deliver(delivery), ..step.clone() })
    }
}
