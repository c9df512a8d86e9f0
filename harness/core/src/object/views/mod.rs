//! Typed, borrowed views of the JSON of Kubernetes objects, so that each key is spelt in one place.
//!
//! A view parses and copies nothing, and never fails: a field that is absent or has another type reads as empty,
//! `false` or `None`. One malformed field of a rendered manifest therefore hides no other, and the API server's refusal
//! of that manifest is a finding of its own. The cluster crate's `core_views` test holds every key against Kubernetes'
//! own types.

mod admission;
mod crd;
mod field;
mod metadata;
mod network;
mod pod;
mod rbac;
mod storage;
mod workload;

pub use admission::{ApiServiceView, ClientConfigView, WebhookConfigurationView, WebhookView};
pub use crd::{CrdVersionView, CrdView, SchemaView, ValidationView};
pub(crate) use field::view;
pub use field::{ViewField, ViewList};
pub use metadata::{ConditionView, ManagedFieldsView, ObjectView, OwnerView, ReferenceView};
pub use network::{
    IngressBackendView, IngressPathView, IngressRuleView, IngressView, NetworkPolicyView, PolicyPortView,
    PolicyRuleView, ServicePortView, ServiceView,
};
pub use pod::{
    AffinityTermView, ContainerPortView, ContainerView, KeyToPathView, KeyedSourceView, MountView, PodView,
    ProjectionView, VolumeView,
};
pub use rbac::{BindingView, RoleView, RuleView};
pub use storage::{ClaimView, DataView, PersistentVolumeView};
pub use workload::{AutoscalerView, BudgetView, JobView, StrategyView, WorkloadView};
