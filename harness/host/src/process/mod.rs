//! Child processes that cannot outlive the harness, and the folders they work in.

mod alarm;
mod child;
mod command;
mod conceal;
mod group;
mod interrupt;
mod isolation;
mod network;
mod workspace;

pub use alarm::{Alarm, Heeding};
pub use child::{Child, Output};
pub use command::Command;
pub use conceal::{Concealer, can_conceal};
pub use interrupt::{check_interrupted, interrupt_on_signals, pause};
pub use isolation::Isolation;
pub(crate) use network::{DEAD_PROXY, PROXY_VARIABLES};
pub use network::{Network, own_port};
pub use workspace::{Workspace, free_port};
