//! The checks: pure functions of a recording.
//!
//! Each is a folder with `mod.rs` (its `CHECK` and `run`), `explanation.md` (for `driftsim explain` and the docs) and
//! `tests.rs`, and further files for its parts.

mod catalog;
mod check;
mod finding;
pub(crate) mod shared;

mod breaking_crd;
mod broken_reference;
mod data_loss;
mod delete_recreate;
mod denied_request;
mod downtime;
mod drift;
mod endless_upgrade;
mod failed_assertion;
mod failed_step;
mod ignored_values;
mod leaked_object;
mod leaked_webhook;
mod orphaned_crd;
mod ownership_conflict;
mod stale_config;
mod stale_crd;
mod stuck_deletion;
mod stuck_rollout;
mod unreachable_webhook;
mod upgrade_residue;
mod version_mismatch;

pub use catalog::all_checks;
pub use check::{Check, Judgement};
pub use drift::{DriftReport, Fate, ManualChange, Response, drift_reports, manual_changes};
pub use failed_step::{blamed_field, says_locked};
pub use finding::{Cause, Finding, Inherited, Remedies, Topic};
pub use shared::list;

pub use crate::check_id::{CheckId, Severity};
