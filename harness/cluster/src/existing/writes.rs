//! Stands in for the audit log, which a user's cluster does not let us read.

use std::{collections::BTreeSet, fs::File, io::Write, sync::Mutex, time::SystemTime};

use anyhow::{Context, Result};
use driftsim_core::{
    object::{Object, items, text},
    recording::Actor,
};
use serde_json::{Value, json};

use super::resource_path::ResourcePath;
use crate::credentials::user_name;

/// The field managers of Kubernetes' own programs.
const KUBERNETES: [&str; 4] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"];

/// The log of writes, in the format of an audit log.
pub struct Writes {
    log: File,
    /// The field managers of the requests that pass the gateway.
    managers: Mutex<BTreeSet<String>>,
}

/// One write, in the audit log's terms.
pub struct AuditEntry<'a> {
    pub actor: Actor,
    pub verb: &'a str,
    pub target: &'a ResourcePath,
    pub name: &'a str,
    pub query: &'a str,
    pub agent: &'a str,
    pub code: u16,
    pub message: &'a str,
}

impl Writes {
    pub fn new(log: File) -> Self {
        Self { log, managers: Mutex::default() }
    }

    /// Notes the field manager of a request before it is sent. Without a `fieldManager`, the server takes the user
    /// agent's first word.
    pub fn expect(&self, query: &str, agent: &str) {
        let named = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "fieldManager");
        let manager = named.map_or_else(|| agent.split('/').next().unwrap_or_default().into(), |(_, name)| name.into());
        self.managers.lock().unwrap().insert(manager);
    }

    pub fn log(&self, AuditEntry { actor, verb, target, name, query, agent, code, message }: AuditEntry) -> Result<()> {
        let event = json!({
            "verb": verb, "requestURI": format!("?{query}"), "user": {"username": user_name(actor)}, "userAgent": agent,
            "objectRef": {
                "apiGroup": target.group, "resource": target.plural, "namespace": target.namespace, "name": name,
                "subresource": target.subresource,
            },
            "responseStatus": {"code": code, "message": message},
            "stageTimestamp": humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
        });
        (&self.log).write_all(format!("{event}\n").as_bytes()).context("cannot write the log of requests")
    }

    /// Returns who made a change from inside the cluster, as far as `managedFields` tells.
    pub fn inside_writers<'a>(&self, previous: Option<&Object>, object: &'a Object) -> Vec<(Actor, &'a str)> {
        let earlier = previous.map_or(&[][..], |previous| items(&previous["metadata"]["managedFields"]));
        // An entry also shrinks when another manager takes one of its fields, but only its own write renews its time.
        let is_new = |entry: &Value| {
            !earlier.iter().any(|old| ["manager", "operation", "time"].iter().all(|key| old[key] == entry[key]))
        };
        let outside = self.managers.lock().unwrap();
        let entries = items(&object["metadata"]["managedFields"]).iter();
        let managers = entries
            .filter(|entry| entry["subresource"] != "status" && is_new(entry))
            .map(|entry| text(&entry["manager"]));
        let actor = |manager| if KUBERNETES.contains(&manager) { Actor::Kubernetes } else { Actor::Controller };
        managers.filter(|manager| !outside.contains(*manager)).map(|manager| (actor(manager), manager)).collect()
    }
}
