//! What a recording and a snapshot say of the cluster that was copied.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::object::ObjectKey;

/// Where a copy comes from, and how much of that cluster it holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CopyOrigin {
    /// The name of the kubeconfig's context.
    pub context: String,
    /// When the copy was taken, in RFC 3339.
    pub taken_at: String,
    /// How old a snapshot was when it was read. A copy that was taken for the run has no age.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age_seconds: Option<u64>,
    /// The version that the API server reports, such as `v1.33.5-eks-113cf36`.
    pub version: String,
    /// The namespaces whose objects were copied.
    pub namespaces: BTreeSet<String>,
    /// The custom kinds whose objects were copied from every namespace, as pairs of a group and a kind.
    pub whole_kinds: BTreeSet<(String, String)>,
    /// The kinds that were not copied, or not from all of those namespaces.
    pub uncopied: BTreeSet<UncopiedKind>,
    /// Whether the pods of other namespaces could be listed, so that the room on each node is known.
    pub knows_room: bool,
    /// Whether the cluster has an autoscaler, so that it may get a node which it lacks.
    pub adds_nodes: bool,
}

/// A kind whose objects a copy lacks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UncopiedKind {
    pub group: String,
    pub kind: String,
    /// The namespace for which that holds, if it is only one.
    pub namespace: Option<String>,
    /// The server's refusal to list the kind. A kind that driftsim leaves out has none.
    pub refusal: Option<String>,
}

impl CopyOrigin {
    /// Whether the copy would hold this object if the cluster had it.
    pub fn covers(&self, key: &ObjectKey) -> bool {
        let is_looked_at = |namespace: &String| self.namespaces.contains(namespace);
        let is_in_reach = key.namespace.as_ref().is_none_or(is_looked_at) || self.has_whole(&key.group, &key.kind);
        is_in_reach && self.lack_of(&key.group, &key.kind, key.namespace.as_deref()).is_none()
    }

    /// Whether the copy holds a custom kind's objects of every namespace.
    pub fn has_whole(&self, group: &str, kind: &str) -> bool {
        self.whole_kinds.contains(&(group.into(), kind.into()))
    }

    /// Why the copy lacks a kind's objects in `namespace`, or with `None` in any namespace.
    pub fn lack_of(&self, group: &str, kind: &str, namespace: Option<&str>) -> Option<&UncopiedKind> {
        self.uncopied.iter().find(|lack| {
            let is_there = namespace.zip(lack.namespace.as_deref()).is_none_or(|(asked, own)| asked == own);
            lack.group == group && lack.kind == kind && is_there
        })
    }

    /// Names the kinds that the server refused to list, if there are any.
    pub fn refused_kinds(&self) -> Option<String> {
        let refused = self.uncopied.iter().filter(|lack| lack.refusal.is_some());
        let kinds: BTreeSet<&str> = refused.map(|lack| lack.kind.as_str()).collect();
        (!kinds.is_empty()).then(|| Vec::from_iter(kinds).join(", "))
    }

    /// Whether the copy's nodes are all that pods can get.
    pub fn has_all_nodes(&self) -> bool {
        !self.adds_nodes && self.lack_of("", "Node", None).is_none()
    }
}
