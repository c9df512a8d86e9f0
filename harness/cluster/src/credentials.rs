//! The user, token and kubeconfig of each actor, by which the audit log tells who made a write.

use std::{collections::BTreeMap, fmt::Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use driftsim_core::recording::Actor;
use driftsim_host::process::Workspace;
use serde_json::{Value, json};

use crate::api::Api;

/// The path of the audit log in a workspace.
pub const AUDIT_LOG: &str = "cluster/audit.jsonl";

const USERS: [(Actor, &str); 5] = [
    (Actor::Engine, "driftsim-engine"),
    (Actor::User, "driftsim-user"),
    (Actor::Controller, "driftsim-controller"),
    (Actor::Kubernetes, "driftsim-kubernetes"),
    (Actor::Harness, "driftsim-harness"),
];

/// Returns the actor behind a user name, on the assumption that only a chart's controllers use ServiceAccounts.
pub fn actor_of(user: &str) -> Actor {
    match USERS.iter().find(|(_, name)| *name == user) {
        Some((actor, _)) => *actor,
        None if user.starts_with("system:serviceaccount:") => Actor::Controller,
        None => Actor::Kubernetes,
    }
}

pub fn user_name(actor: Actor) -> &'static str {
    USERS.iter().find(|(known, _)| *known == actor).map_or("", |(_, name)| name)
}

/// Returns the path of an actor's kubeconfig in a workspace.
pub fn kubeconfig_name(actor: Actor) -> String {
    format!("cluster/{actor:?}.kubeconfig").to_lowercase()
}

pub fn random_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("no random numbers: {error}"))?;
    Ok(hex::encode(bytes))
}

/// A random token for each actor.
pub struct Tokens(pub BTreeMap<Actor, String>);

impl Tokens {
    pub fn new() -> Result<Self> {
        USERS.iter().map(|(actor, _)| Ok((*actor, random_token()?))).collect::<Result<_>>().map(Self)
    }

    /// Writes each actor's kubeconfig for a server on loopback, and connects with it.
    pub fn connect(&self, workspace: &Workspace, authority: &str, port: u16) -> Result<BTreeMap<Actor, Api>> {
        let one = |(actor, token): (&Actor, &String)| {
            let path = workspace.write(&kubeconfig_name(*actor), kubeconfig(port, authority, token, "default"))?;
            Ok((*actor, Api::connect(&path)?))
        };
        self.0.iter().map(one).collect()
    }

    /// Returns the text of the API server's token file, in which every actor is an administrator.
    pub fn file(&self) -> String {
        USERS.iter().fold(String::new(), |mut file, (actor, name)| {
            let _ = writeln!(file, "{},{name},{name},system:masters", self.0[actor]);
            file
        })
    }
}

/// Returns the text of a kubeconfig for a server on loopback, and lets isolated programs connect to its port.
pub fn kubeconfig(port: u16, authority: &str, token: &str, namespace: &str) -> String {
    driftsim_host::process::own_port(port);
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "driftsim",
        "contexts": [{"name": "driftsim", "context": {"cluster": "driftsim", "user": "driftsim", "namespace": namespace}}],
        "clusters": [{"name": "driftsim", "cluster": {
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority-data": BASE64_STANDARD.encode(authority),
        }}],
        "users": [{"name": "driftsim", "user": {"token": token}}],
    })
    .to_string()
}

/// Returns an audit policy that logs who made each write and what pods ask for, and no content.
pub fn audit_policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            {"level": "None", "resources": [
                {"group": "", "resources": ["events"]},
                {"group": "events.k8s.io", "resources": ["events"]},
            ]},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        ],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_map_to_actors() {
        assert_eq!(actor_of("driftsim-engine"), Actor::Engine);
        assert_eq!(actor_of("system:serviceaccount:shop:operator"), Actor::Controller);
        assert_eq!(actor_of("system:apiserver"), Actor::Kubernetes);
    }
}
