//! The events that helm-controller sends to a notification address.
//!
//! They arrive before the status that they lead to, and all of them do. Its Kubernetes
//! Events come late, and are dropped after the first 25 about one object.

use std::sync::{Arc, Mutex};

use driftsim_core::object::{ObjectKey, text};
use serde_json::Value;

use super::objects::Address;

#[derive(Clone, Debug)]
pub struct Event {
    pub release: Address,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn from_notification(body: &Value) -> Self {
        let object = &body["involvedObject"];
        let message = text(&body["message"]);
        Self {
            release: Address::new(text(&object["namespace"]), text(&object["name"])),
            reason: text(&body["reason"]).into(),
            message: message.split_once("\n\nLast Helm logs:").map_or(message, |(message, _)| message).into(),
        }
    }
}

/// Every event so far. Cheap to clone.
#[derive(Clone, Default)]
pub struct Events(Arc<Mutex<Vec<Event>>>);

impl Events {
    pub fn push(&self, event: Event) {
        self.0.lock().unwrap().push(event);
    }

    /// A place to read on from.
    pub fn mark(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn since(&self, mark: usize, release: &Address) -> Vec<Event> {
        self.0.lock().unwrap()[mark..].iter().filter(|event| event.release == *release).cloned().collect()
    }
}

pub fn last<'a>(events: &'a [Event], reasons: &[&str]) -> Option<&'a Event> {
    events.iter().rfind(|event| reasons.contains(&event.reason.as_str()))
}

pub fn count(events: &[Event], reason: &str) -> usize {
    events.iter().filter(|event| event.reason == reason).count()
}

/// An object as drift events name it.
pub fn name_of(key: &ObjectKey) -> String {
    match &key.namespace {
        Some(namespace) => format!("{}/{namespace}/{}", key.kind, key.name),
        None => key.to_string(),
    }
}
