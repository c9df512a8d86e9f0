//! What is known of Kubernetes' own groups, kinds and finalizers without asking a cluster.

/// Kubernetes' own groups under `k8s.io`, past and present, without that suffix. Other projects have groups there too.
const GROUPS: [&str; 20] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "auditregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "settings",
    "storage",
    "storagemigration",
];

/// Kubernetes' own kinds that have no namespace, beside those whose name [says so](is_named_clusterwide).
const CLUSTERWIDE: [&str; 19] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "CustomResourceDefinition",
    "FlowSchema",
    "IPAddress",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityLevelConfiguration",
    "ServiceCIDR",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];

/// The finalizers that Kubernetes removes itself, each by its part before any `/`.
const FINALIZERS: [&str; 7] = [
    "batch.kubernetes.io",
    "customresourcecleanup.apiextensions.k8s.io",
    "foregroundDeletion",
    "kubernetes.io",
    "networking.k8s.io",
    "orphan",
    "service.kubernetes.io",
];

/// Whether an API group is one of Kubernetes' own, past or present.
pub(super) fn is_built_in_group(group: &str) -> bool {
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|stem| GROUPS.contains(&stem))
}

/// Whether the objects of a kind have no namespace. For a custom kind this is a guess from its name, so ask its CRD or
/// the cluster's discovery first where there is one.
pub fn is_clusterwide_kind(group: &str, kind: &str) -> bool {
    is_named_clusterwide(kind) || (is_built_in_group(group) && CLUSTERWIDE.contains(&kind))
}

/// Whether a kind is named like `ClusterIssuer` or `GatewayClass`. A plain `Cluster` is mostly a database in a
/// namespace.
fn is_named_clusterwide(kind: &str) -> bool {
    (kind.starts_with("Cluster") && kind != "Cluster") || kind.ends_with("Class")
}

/// Whether Kubernetes removes this finalizer itself, once what the finalizer waits for has gone.
pub fn is_kubernetes_finalizer(name: &str) -> bool {
    let domain = name.split_once('/').map_or(name, |(domain, _)| domain);
    FINALIZERS.contains(&domain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_in_kind_is_clusterwide_by_the_list_and_a_custom_one_by_its_name() {
        for (group, kind, expected) in [
            ("", "Namespace", true),
            ("", "Node", true),
            ("", "PersistentVolumeClaim", false),
            ("rbac.authorization.k8s.io", "ClusterRoleBinding", true),
            ("rbac.authorization.k8s.io", "RoleBinding", false),
            ("admissionregistration.k8s.io", "MutatingWebhookConfiguration", true),
            ("scheduling.k8s.io", "PriorityClass", true),
            ("cert-manager.io", "ClusterIssuer", true),
            ("gateway.networking.k8s.io", "GatewayClass", true),
            ("postgresql.cnpg.io", "Cluster", false),
            ("longhorn.io", "Node", false),
        ] {
            assert_eq!(is_clusterwide_kind(group, kind), expected, "{kind}.{group}");
        }
    }

    #[test]
    fn a_finalizer_is_kubernetes_own_by_its_whole_domain() {
        for (name, expected) in [
            ("foregroundDeletion", true),
            ("kubernetes.io/pvc-protection", true),
            ("batch.kubernetes.io/job-tracking", true),
            ("customresourcecleanup.apiextensions.k8s.io", true),
            ("orphanage.example.com/keep", false),
            ("snapshot.storage.kubernetes.io/pvc-as-source-protection", false),
            ("resources-finalizer.argocd.argoproj.io", false),
        ] {
            assert_eq!(is_kubernetes_finalizer(name), expected, "{name}");
        }
    }
}
