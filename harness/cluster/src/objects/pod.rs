//! Questions about one pod.

use driftsim_core::object::Object;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodCondition};

use super::spec_and_status::{SpecAndStatus, is};

/// What a pod's spec and status say of it.
pub trait PodExt {
    /// Returns all containers, the init containers first.
    fn containers(&self) -> impl Iterator<Item = &Container>;
    fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus>;
    fn phase(&self) -> &str;
    fn has_ended(&self) -> bool;
    /// Whether the pod is meant to end, as a Job's or a hook's is.
    fn runs_to_completion(&self) -> bool;
    /// Whether a scheduling gate keeps the pod from the scheduler.
    fn is_gated(&self) -> bool;
    fn is_scheduled(&self) -> bool;
    /// Returns the scheduler's report that no node fits, if there is one.
    fn unschedulable(&self) -> Option<&PodCondition>;
    /// Whether the pod has a volume of this claim.
    fn mounts(&self, namespace: Option<&str>, claim: &str) -> bool;
}

impl PodExt for Pod {
    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec().init_containers.iter().flatten().chain(&self.spec().containers)
    }

    fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status().init_container_statuses.iter().chain(&self.status().container_statuses).flatten()
    }

    fn phase(&self) -> &str {
        self.status().phase.as_deref().unwrap_or_default()
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    fn runs_to_completion(&self) -> bool {
        matches!(self.spec().restart_policy.as_deref(), Some("Never" | "OnFailure"))
    }

    fn is_gated(&self) -> bool {
        self.spec().scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty())
    }

    fn is_scheduled(&self) -> bool {
        self.spec().node_name.as_ref().is_some_and(|name| !name.is_empty())
    }

    fn unschedulable(&self) -> Option<&PodCondition> {
        let mut conditions = self.status().conditions.iter().flatten();
        conditions.find(|condition| condition.type_ == "PodScheduled" && is(&condition.reason, "Unschedulable"))
    }

    fn mounts(&self, namespace: Option<&str>, claim: &str) -> bool {
        let mut sources =
            self.spec().volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        self.metadata.namespace.as_deref() == namespace && sources.any(|source| source.claim_name == claim)
    }
}

/// Whether an object stands for a pod that a kubelet runs from a file, as those of kind's control plane do.
pub fn is_static_pod(object: &Object) -> bool {
    object.annotation("kubernetes.io/config.mirror").is_some()
}
