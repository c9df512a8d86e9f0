//! Reads the optional parts of k8s-openapi's types without unwrapping.

use std::sync::LazyLock;

use k8s_openapi::api::{apps::v1 as apps, autoscaling::v2 as autoscaling, batch::v1 as batch, core::v1 as core};

/// An object's spec and status. One that is absent reads as empty, as it does in Go.
pub trait SpecAndStatus {
    type Spec;
    type Status;

    fn spec(&self) -> &Self::Spec;
    fn status(&self) -> &Self::Status;
}

/// Implements [`SpecAndStatus`] for lines of the form `Kind: Spec, Status;`.
macro_rules! spec_and_status {
    ($($kind:ty: $spec:ty, $status:ty;)*) => {$(
        impl SpecAndStatus for $kind {
            type Spec = $spec;
            type Status = $status;

            fn spec(&self) -> &$spec {
                static EMPTY: LazyLock<$spec> = LazyLock::new(Default::default);
                self.spec.as_ref().unwrap_or(&EMPTY)
            }

            fn status(&self) -> &$status {
                static EMPTY: LazyLock<$status> = LazyLock::new(Default::default);
                self.status.as_ref().unwrap_or(&EMPTY)
            }
        }
    )*};
}

spec_and_status! {
    apps::DaemonSet: apps::DaemonSetSpec, apps::DaemonSetStatus;
    apps::Deployment: apps::DeploymentSpec, apps::DeploymentStatus;
    apps::ReplicaSet: apps::ReplicaSetSpec, apps::ReplicaSetStatus;
    apps::StatefulSet: apps::StatefulSetSpec, apps::StatefulSetStatus;
    autoscaling::HorizontalPodAutoscaler: autoscaling::HorizontalPodAutoscalerSpec, autoscaling::HorizontalPodAutoscalerStatus;
    batch::Job: batch::JobSpec, batch::JobStatus;
    core::PersistentVolume: core::PersistentVolumeSpec, core::PersistentVolumeStatus;
    core::PersistentVolumeClaim: core::PersistentVolumeClaimSpec, core::PersistentVolumeClaimStatus;
    core::Pod: core::PodSpec, core::PodStatus;
    core::ReplicationController: core::ReplicationControllerSpec, core::ReplicationControllerStatus;
    core::Service: core::ServiceSpec, core::ServiceStatus;
}

/// Whether an optional field has this value.
pub fn is(field: &Option<String>, value: &str) -> bool {
    field.as_deref() == Some(value)
}
