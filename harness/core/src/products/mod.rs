//! What driftsim knows of products other than Kubernetes and the engines. To teach it another product, add a row to
//! `table.rs`. Only operators that list a Secret's keys need code of their own, in `secret_keys.rs`.

mod annotations;
mod secret_keys;
mod shared_names;
mod table;
pub mod views;

pub use annotations::{annotation_requests_secret, is_restarted_on_change, reserves_address};
pub use secret_keys::{listed_keys, made_secrets};
pub use shared_names::{ExclusiveName, SharedName, exclusive_names, needed_names, offered_names};
pub use table::{Database, Referrer, makes_no_workloads, only_reads_secrets, upgrades_database};
