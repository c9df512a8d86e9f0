//! What several checks share.

pub(crate) mod advice;
mod conflicts;
mod containers;
mod crd;
#[cfg(test)]
pub(crate) mod form;
mod hook_claims;
mod images;
mod leftovers;
mod probes;
mod reason;
mod recreations;
mod remedies;
#[cfg(test)]
pub(crate) mod samples;
mod steps;
mod units;
mod webhooks;
mod wording;
mod workload;

pub(super) use conflicts::{FieldConflict, SharedObject, declared_twice, field_conflicts, shared_objects};
pub(crate) use containers::{FailureAccount, failed_tasks};
pub(super) use crd::{crd_of, instances, resources};
pub(super) use hook_claims::{awaited_hook_claims, hook_claims};
pub(super) use images::{ReplacedImage, replaced_images};
pub(super) use leftovers::{Leftover, leftovers};
pub(super) use probes::{denied_requests, image_answer, image_lookups, unused_defaults, value_effects};
pub(crate) use probes::{failures_of, service_gaps, unrun_workloads};
pub(super) use reason::LeftoverReason;
pub(super) use recreations::{Recreation, recreations};
pub(super) use remedies::with_cost;
pub(super) use steps::{declared_by, deliveries, failure_of, last_declared, outside_writer, release_key, template_of};
pub(super) use units::{KEEP_NAMES, goes_with_its_unit, unit_change};
pub(super) use webhooks::{BackendCaller, callers, dead_conversion, dry_run, named_backend, services_of};
pub use wording::list;
pub(super) use wording::{actor, code_list, count, deleted_by, sentence, show, source, source_kind};
pub(crate) use wording::{gist, hook_annotation, quote};
pub(super) use workload::{has_target_port, selected, stuck_workloads, surviving_pods};
