//! What pods, workloads, volumes and Services say of themselves and of each other. Nothing here writes.

mod owners;
mod pod;
mod service;
mod spec_and_status;
mod volume;
mod workload;

pub use owners::{lineage, owner_key, pods_by_workload, pods_of, workload_of};
pub use pod::{PodExt, is_static_pod};
pub use service::{is_backed, leads_to, ready_pods};
pub use spec_and_status::{SpecAndStatus, is};
pub use volume::{attributes_class, awaits_consumer, claim_of, class_of, has_volume, needs_new_volume};
pub use workload::{ReplicatedWorkload, deployments_stopping_old_pods, template_pod, workloads};
