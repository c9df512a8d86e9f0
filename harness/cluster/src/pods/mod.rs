//! What a kubelet reports: why a pod does not start, whether its image came, and what it logged.

mod failures;
mod logs;
mod not_ready;
mod pulls;

pub use failures::ContainerWatch;
pub use logs::{last_probe_answer, last_warning, read_log, save_logs};
pub use not_ready::NotReady;
pub use pulls::{Pulls, failed_pulls};
