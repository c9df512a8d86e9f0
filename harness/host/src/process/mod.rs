//! Child processes that cannot outlive the harness, and the folders they work in.

mod alarm;
mod child;
mod command;
mod conceal;
mod dialogue;
mod group;
mod interrupt;
mod isolation;
mod network;
#[cfg(target_os = "linux")]
mod trace;
mod workspace;

/// Only Linux can conceal arguments.
#[cfg(not(target_os = "linux"))]
mod trace {
    use std::io::{ErrorKind, Result};

    pub fn stop_at_start(_command: &mut std::process::Command) {}

    pub fn release_child(_pid: u32) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    pub fn release_script(_pid: u32) -> Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}

pub use alarm::{Alarm, Heeding};
pub use child::{Child, Output};
pub use command::{Command, can_conceal};
pub use conceal::Concealer;
pub(crate) use dialogue::Dialogue;
pub use interrupt::{check_interrupted, interrupt_on_signals, pause};
pub use isolation::Isolation;
pub(crate) use network::{DEAD_PROXY, PROXY_VARIABLES};
pub use network::{Network, own_port};
pub use workspace::{Workspace, free_port};

/// The start of the name of each variable that holds an argument.
const CONCEALED: &str = "DRIFTSIM_ARGUMENT_";
