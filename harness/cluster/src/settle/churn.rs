//! Finds the workloads that two writers fight over.

use std::collections::BTreeMap;

use driftsim_core::object::{Object, ObjectKey};

/// The number of rewrites from which an object counts as fought over. It is above what one delivery and an autoscaler's
/// answer to it come to.
const RESTLESS: usize = 4;

/// Counts how often workloads and Jobs are rewritten during one wait, to tell which are being fought over.
#[derive(Default)]
pub struct Churn(BTreeMap<ObjectKey, Rewrites>);

/// The last state of one object, and how often it has been rewritten.
struct Rewrites {
    last: Object,
    count: usize,
}

impl Churn {
    /// Takes in the cluster as it is now, and returns the objects that are rewritten too often to come to rest.
    pub fn restless<'a>(&mut self, objects: impl Iterator<Item = &'a Object>) -> BTreeMap<ObjectKey, Object> {
        // A healthy rollout rewrites the ReplicaSets of a Deployment many times.
        let counted = |object: &&Object| matches!(object.group(), "apps" | "batch") && object.kind() != "ReplicaSet";
        for object in objects.filter(counted) {
            let rewrites = self.0.entry(object.key()).or_insert_with(|| Rewrites { last: object.clone(), count: 0 });
            if rewrites.last.uid() != object.uid() {
                // A replacement is a deletion and a creation.
                rewrites.count += 2;
            } else if rewrites.last["spec"] != object["spec"] {
                rewrites.count += 1;
            }
            rewrites.last.clone_from(object);
        }
        let restless = self.0.iter().filter(|(_, rewrites)| rewrites.count >= RESTLESS);
        restless.map(|(key, rewrites)| (key.clone(), rewrites.last.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_restless(states: &[(&str, u64)]) -> bool {
        let mut churn = Churn::default();
        states.iter().any(|(uid, replicas)| {
            let state = json!({"apiVersion": "apps/v1", "metadata": {"uid": uid}, "spec": {"replicas": replicas}});
            !churn.restless([&state.into()].into_iter()).is_empty()
        })
    }

    #[test]
    fn a_fight_is_restless_but_one_reset_and_its_answer_are_not() {
        assert!(!is_restless(&[("a", 3), ("a", 1), ("a", 1), ("a", 3), ("a", 3), ("a", 3)]));
        assert!(is_restless(&[("a", 3), ("a", 1), ("a", 3), ("a", 1), ("a", 3)]));
        assert!(!is_restless(&[("a", 1), ("b", 1)]));
        assert!(is_restless(&[("a", 1), ("b", 1), ("c", 1)]));
    }
}
