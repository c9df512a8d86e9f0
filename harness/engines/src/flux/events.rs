//! The events that helm-controller sends to a notification address.
//!
//! They arrive before the status that they lead to, and all of them do. Its Kubernetes
//! Events come late, and are dropped after the first 25 about one object.

use std::sync::{Arc, Mutex};

use driftsim_core::object::{ObjectKey, text};
use serde_json::Value;

use super::objects::ReleaseAddress;

/// One notification about a HelmRelease, such as `UpgradeFailed`.
#[derive(Clone, Debug)]
pub struct FluxEvent {
    pub release: ReleaseAddress,
    pub reason: String,
    pub message: String,
}

impl FluxEvent {
    pub fn from_notification(body: &Value) -> Self {
        let object = &body["involvedObject"];
        let message = text(&body["message"]);
        Self {
            release: ReleaseAddress::new(text(&object["namespace"]), text(&object["name"])),
            reason: text(&body["reason"]).into(),
            message: message.split_once("\n\nLast Helm logs:").map_or(message, |(message, _)| message).into(),
        }
    }
}

/// Every event so far. Cheap to clone.
#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Vec<FluxEvent>>>);

impl Events {
    pub fn push(&self, event: FluxEvent) {
        self.0.lock().unwrap().push(event);
    }

    /// Returns the place after the last event so far, from which [`since`](Self::since) reads on.
    pub fn mark(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// Returns the events about one release that came after `mark`.
    pub fn since(&self, mark: usize, release: &ReleaseAddress) -> Vec<FluxEvent> {
        self.0.lock().unwrap()[mark..].iter().filter(|event| event.release == *release).cloned().collect()
    }
}

pub fn last<'a>(events: &'a [FluxEvent], reasons: &[&str]) -> Option<&'a FluxEvent> {
    events.iter().rfind(|event| reasons.contains(&event.reason.as_str()))
}

pub fn count(events: &[FluxEvent], reason: &str) -> usize {
    events.iter().filter(|event| event.reason == reason).count()
}

/// An object as drift events name it.
pub fn name_of(key: &ObjectKey) -> String {
    match &key.namespace {
        Some(namespace) => format!("{}/{namespace}/{}", key.kind, key.name),
        None => key.to_string(),
    }
}
