//! Groups and kinds that no cluster serves, because they are slips for ones that it does.

use super::{Object, ObjectKey};
use crate::misspelling::is_misspelling;

/// Kubernetes' own groups, each with the kinds that manifests hold.
const BUILT_IN: [(&str, &str); 14] = [
    (
        "admissionregistration.k8s.io",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
    ),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
    ("apps", "DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("batch", "CronJob Job"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("flowcontrol.apiserver.k8s.io", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io", "Ingress IngressClass NetworkPolicy"),
    ("node.k8s.io", "RuntimeClass"),
    ("policy", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "CSIDriver StorageClass VolumeAttributesClass"),
];
/// What people write for `k8s.io`.
const DOMAINS: [&str; 7] = ["io", "k8s", "k8s.io", "k8.io", "k8s.com", "ks.io", "kubernetes.io"];

/// The group or kind that `key` misspells, as words such as `the group apps`. A group is compared with those of
/// Kubernetes' own kinds, and a kind with those that `crds` define in the same group.
pub fn meant_kind<'a>(key: &ObjectKey, crds: impl IntoIterator<Item = &'a Object>) -> Option<String> {
    let (first, domain) = key.group.split_once('.').unwrap_or((&key.group, ""));
    let is_meant = |(group, kinds): &&(&str, &str)| {
        let is_abridged = DOMAINS.contains(&domain) && group.split('.').next() == Some(first);
        kinds.split(' ').any(|kind| kind == key.kind)
            && *group != key.group
            && (is_abridged || is_misspelling(&key.group, group))
    };
    let built_in = BUILT_IN.iter().find(is_meant).map(|(group, _)| format!("the group {group}"));
    built_in.or_else(|| {
        let neighbours = crds.into_iter().map(Object::as_crd).filter(|crd| crd.group() == key.group);
        let mut kinds = neighbours.map(|crd| crd.kind());
        kinds.find(|kind| is_misspelling(&key.kind, kind)).map(|kind| format!("the kind {kind}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_miss_is_taken_for_a_group_of_kubernetes() {
        for (group, kind, expected) in [
            ("networking.k8s.oi", "Ingress", Some("networking.k8s.io")),
            ("netwroking.k8s.io", "Ingress", Some("networking.k8s.io")),
            ("networking.k8.io", "Ingress", Some("networking.k8s.io")),
            ("rbac.authorisation.k8s.io", "Role", Some("rbac.authorization.k8s.io")),
            ("rbac.k8s.io", "Role", Some("rbac.authorization.k8s.io")),
            ("apps.k8s.io", "Deployment", Some("apps")),
            ("networking.k8s.io", "Ingress", None),
            ("networking.x-k8s.io", "Ingress", None),
            ("policy.networking.k8s.io", "AdminNetworkPolicy", None),
            ("apps.kruise.io", "StatefulSet", None),
        ] {
            let found = meant_kind(&ObjectKey::new(group, kind, None, "one"), []);
            assert_eq!(found, expected.map(|group| format!("the group {group}")), "{group}");
        }
    }
}
