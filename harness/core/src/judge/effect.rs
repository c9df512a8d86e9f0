//! What an upgrade did to the cluster, in short.

use serde::Serialize;

use crate::{history::History, object::ObjectKey};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Effect {
    pub step: String,
    pub created: Vec<ObjectKey>,
    pub deleted: Vec<ObjectKey>,
    pub recreated: Vec<ObjectKey>,
    /// Workloads whose pods were replaced.
    pub restarted: Vec<ObjectKey>,
    pub changed: Vec<ObjectKey>,
    /// How many objects changed in their version labels alone.
    pub relabelled: usize,
}

pub fn effects(_history: &History) -> Vec<Effect> {
    Vec::new()
}
