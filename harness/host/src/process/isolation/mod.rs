//! Closes a server to other users and to the network when it has no setting for that, and holds a program to its [`Network`].
//!
//! The server runs under a seccomp filter that hands a few system calls to a thread of ours. That needs neither root nor a
//! user namespace. If the thread or the harness ends, those calls fail, so nothing opens. It is made for Go programs,
//! whose sockets never block, and is no sandbox: a program that wants to get round it can.

#[cfg(target_os = "linux")]
mod connections;
#[cfg(target_os = "linux")]
mod peer;
#[cfg(target_os = "linux")]
mod seccomp;
#[cfg(target_os = "linux")]
mod supervisor;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use super::Network;

/// How a server is closed to others.
#[derive(Clone, Copy, Debug)]
pub enum Isolation {
    /// The program believes that it listens, but does not, and finds no /dev/shm.
    Sealed,
    /// Whatever TCP address the program asks for, it listens on this port of 127.0.0.1, or with 0 on a free one.
    /// The program gets only this user's connections.
    OwnerOnly { port: u16 },
}

/// All that one program is held to. The kernel allows a thread only one supervisor.
#[derive(Clone, Debug, Default)]
pub(super) struct Confinement {
    pub isolation: Option<Isolation>,
    /// The program's network. Where [`Isolation::check`] fails, only the network's variables have an effect.
    pub network: Option<Network>,
}

#[cfg(not(target_os = "linux"))]
impl Isolation {
    pub fn check() -> anyhow::Result<()> {
        anyhow::bail!("only Linux has seccomp")
    }
}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    pub fn apply<T: Send>(&self, start: impl FnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<T> {
        self.isolation.map_or(Ok(()), |_| Isolation::check())?;
        start()
    }
}
