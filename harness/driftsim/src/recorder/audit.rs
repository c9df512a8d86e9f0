//! Reads who wrote what from the API server's audit log.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    time::SystemTime,
};

use anyhow::{Context, Result};
use driftsim_cluster::{Cluster, api::Resource};
use driftsim_core::{
    object::{ObjectKey, text},
    recording::Request,
};
use serde_json::Value;

use super::refusals::Refusals;

/// Every kind that the cluster has served so far, by group and plural.
pub(super) type Kinds = BTreeMap<(String, String), Resource>;

/// Follows the API server's audit log.
pub(super) struct AuditLog {
    file: BufReader<File>,
    /// A line that the server is still writing.
    partial: Vec<u8>,
    pub refusals: Refusals,
}

impl AuditLog {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read the audit log {}", path.display()))?;
        Ok(Self { file: BufReader::new(file), partial: Vec::new(), refusals: Refusals::default() })
    }

    /// The writes logged since the last call.
    pub fn read(&mut self, kinds: &Kinds, cluster: &Cluster) -> Result<Vec<(SystemTime, Request)>> {
        let mut requests = Vec::new();
        while self.file.read_until(b'\n', &mut self.partial)? > 0 && self.partial.ends_with(b"\n") {
            let event = serde_json::from_slice(&self.partial).context("the audit log has a damaged line")?;
            self.refusals.note(&event);
            requests.extend(request(&event, kinds, cluster));
            self.partial.clear();
        }
        Ok(requests)
    }
}

/// The write that a line of the log tells of, with its time. Reads, dry runs, Events and accepted writes to `status` give none.
fn request(event: &Value, kinds: &Kinds, cluster: &Cluster) -> Option<(SystemTime, Request)> {
    let target = &event["objectRef"];
    let resource = kinds.get(&(text(&target["apiGroup"]).into(), text(&target["resource"]).into()))?;
    let query = text(&event["requestURI"]).split_once('?').map_or("", |(_, query)| query);
    let parameter =
        |name| form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value);
    let code = u16::try_from(event["responseStatus"]["code"].as_u64()?).ok()?;
    let subresource = target["subresource"].as_str();
    let verb = text(&event["verb"]);
    let writes = ["create", "update", "patch", "delete", "deletecollection"].contains(&verb);
    let noise = !resource.watchable || resource.kind == "Event" || (subresource == Some("status") && code == 200);
    if !writes || noise || parameter("dryRun").is_some() {
        return None;
    }
    let namespace = target["namespace"].as_str().filter(|_| resource.namespaced);
    let request = Request {
        actor: cluster.actor_of(text(&event["user"]["username"])),
        client: parameter("fieldManager").map_or_else(|| client(text(&event["userAgent"])).into(), Into::into),
        verb: verb.into(),
        object: ObjectKey::new(&resource.group, &resource.kind, namespace, text(&target["name"])),
        subresource: subresource.map(Into::into),
        code,
        message: event["responseStatus"]["message"].as_str().filter(|_| code >= 300).map(Into::into),
    };
    Some((humantime::parse_rfc3339(text(&event["stageTimestamp"])).ok()?, request))
}

/// The controller or else the program in a user agent. Its form is `program/version (platform) kubernetes/commit`, to which
/// the controller manager appends `/controller`.
fn client(agent: &str) -> &str {
    match agent.split_once(" kubernetes/").and_then(|(_, rest)| rest.split_once('/')) {
        Some((_, controller)) => controller.rsplit(':').next().unwrap_or(controller),
        None => agent.split('/').next().unwrap_or(agent),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_the_controller_or_else_the_program() {
        let manager = "kube-controller-manager/v1.34.3 (linux/amd64) kubernetes/df11db1";
        assert_eq!(client(&format!("{manager}/generic-garbage-collector")), "generic-garbage-collector");
        assert_eq!(client(&format!("{manager}/system:serviceaccount:kube-system:job-controller")), "job-controller");
        assert_eq!(client(manager), "kube-controller-manager");
        assert_eq!(client("Helm/4.2.0"), "Helm");
    }
}
