//! What the checks on objects' coming and going share.

mod fights;
mod leftovers;
mod lookup;
mod prose;
mod reason;
mod recreations;
#[cfg(test)]
pub(super) mod samples;

pub(super) use fights::{Fight, Shared, fights, shared_objects};
pub(super) use leftovers::{Leftover, leftovers};
pub(super) use lookup::{
    crd_of, dead_conversion, failure_of, instances, last_declared, named_backend, release_key, report_once, services_of,
};
pub(super) use prose::{count, deleted_by, hook_annotation, list, quote, show};
pub(super) use reason::Reason;
pub(super) use recreations::{Recreation, recreations};
