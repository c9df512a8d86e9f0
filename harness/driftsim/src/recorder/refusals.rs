//! Collects from the audit log the requests of pods that the API server refuses.

use std::collections::BTreeMap;

use anyhow::Result;
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::{ObjectKey, text},
    recording::probe::{DeniedRequest, RequestTarget},
};
use serde_json::Value;

/// The refusals of one step, by the pod and what it asked for.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<(ObjectKey, RequestTarget), Refused>);

/// The refusals of one request of one pod.
struct Refused {
    account: ObjectKey,
    /// The name of the object that the last request was for, if any.
    name: String,
    is_not_found: bool,
    times: usize,
    message: String,
}

impl Refusals {
    /// Counts a line of the audit log, if it tells of such a refusal.
    pub fn note(&mut self, event: &Value) {
        let status = &event["responseStatus"];
        let object = &event["objectRef"];
        let is_forbidden = event["annotations"]["authorization.k8s.io/decision"] == "forbid";
        // The server names the kind of a missing object, and nothing for a missing API.
        let is_not_found = status["code"] == 404 && status["details"]["kind"].is_null();
        let user = text(&event["user"]["username"]).strip_prefix("system:serviceaccount:");
        let pod = event["user"]["extra"]["authentication.kubernetes.io/pod-name"][0].as_str();
        let Some(((home, account), pod)) = user.and_then(|user| user.split_once(':')).zip(pod) else { return };
        if !(is_forbidden || is_not_found) || object["resource"].is_null() {
            return;
        }
        let parts = ["resource", "subresource"].iter().filter_map(|part| object[part].as_str());
        let target = RequestTarget {
            verb: text(&event["verb"]).into(),
            group: text(&object["apiGroup"]).into(),
            version: text(&object["apiVersion"]).into(),
            resource: Vec::from_iter(parts).join("/"),
            namespace: object["namespace"].as_str().map(Into::into),
        };
        let key = (ObjectKey::new("", "Pod", Some(home), pod), target);
        let refused = Refused {
            account: ObjectKey::new("", "ServiceAccount", Some(home), account),
            name: text(&object["name"]).into(),
            is_not_found,
            times: self.0.get(&key).map_or(0, |earlier| earlier.times) + 1,
            message: status["message"].as_str().unwrap_or("the server could not find the requested resource").into(),
        };
        self.0.insert(key, refused);
    }

    /// Returns the refusals of pods that are still there, as far as the server would repeat them now.
    pub fn lasting(&self, cluster: &Cluster) -> Result<Vec<DeniedRequest>> {
        let mut all: Vec<DeniedRequest> = Vec::new();
        for ((pod, target), Refused { account, name, is_not_found, times, message }) in &self.0 {
            let Some(workload) = cluster.workload_of_pod(pod) else { continue };
            if let Some(known) = all.iter_mut().find(|known| known.workload == workload && known.target == *target) {
                known.times = known.times.max(*times);
            } else if !(if *is_not_found { cluster.serves(target)? } else { cluster.allows(account, target, name)? }) {
                all.push(DeniedRequest {
                    workload,
                    account: account.clone(),
                    target: target.clone(),
                    is_unserved: *is_not_found,
                    times: *times,
                    message: message.clone(),
                });
            }
        }
        Ok(all)
    }
}
