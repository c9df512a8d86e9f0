//! The checks: pure functions of a recording, one to a file, each with its own explanation.

mod catalog;
mod content;
mod finding;
mod lifecycle;

mod breaking_crd;
mod broken_reference;
mod data_loss;
mod delete_recreate;
mod drift;
mod endless_upgrade;
mod failed_assertion;
mod failed_step;
mod ignored_values;
mod leaked_object;
mod leaked_webhook;
mod orphaned_crd;
mod ownership_conflict;
mod stale_crd;
mod stuck_deletion;
mod unreachable_webhook;
mod upgrade_residue;
mod version_mismatch;

pub use catalog::{Check, CheckId, Judgement};
pub use drift::{Reaction, Response, reactions};
pub use finding::{Cause, Finding, Severity, Topic};
