//! What real containers did in a step.

use serde::{Deserialize, Serialize};

use crate::object::ObjectKey;

/// The last way in which one container of a workload, Job or bare pod failed in a step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerFailure {
    pub workload: ObjectKey,
    pub container: String,
    /// The exit code. `None` for a container that goes on running without getting anywhere.
    pub code: Option<i32>,
    /// The runtime's word for the end, such as `OOMKilled` or `StartError`.
    pub reason: String,
    /// What the runtime said of the end, or the last answer of a failing probe.
    pub message: String,
    /// The end of the container's log.
    pub log: String,
}

/// A workload that cannot run on the trial's cluster. Its pods are simulated from then on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnrunWorkload {
    pub workload: ObjectKey,
    /// Why, as a clause.
    pub reason: String,
}

/// A request of a pod that the API server has refused, and would still refuse at the end of the step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeniedRequest {
    /// The workload, Job or bare pod that asks.
    pub workload: ObjectKey,
    pub account: ObjectKey,
    pub target: RequestTarget,
    /// Whether the API is not served. Otherwise the account is forbidden the request.
    pub is_unserved: bool,
    /// How often the request was refused.
    pub times: usize,
    /// The server's answer.
    pub message: String,
}

/// What a request asks for, in the terms of a Role's rules.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestTarget {
    pub verb: String,
    pub group: String,
    pub version: String,
    /// The plural, with its subresource after a slash.
    pub resource: String,
    pub namespace: Option<String>,
}

/// The longest time in a step for which a Service took no connection, although it had before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceGap {
    pub service: ObjectKey,
    pub port: u16,
    pub milliseconds: u64,
    /// Whether the Service answered again.
    pub has_ended: bool,
}

impl ServiceGap {
    /// The gap's length, such as `3.2 s`.
    pub fn length(&self) -> String {
        format!("{:.1} s", self.milliseconds as f64 / 1000.0)
    }
}
