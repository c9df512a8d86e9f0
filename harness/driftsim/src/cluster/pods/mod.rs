//! Real pods: why one does not start, whether its image came, and what it logged.

mod logs;
mod pulls;
mod trouble;

pub use logs::{last_warning, save_logs};
pub use pulls::Pulls;
pub use trouble::Trouble;
