//! Turns Ctrl-C and other signals into errors of every wait.

use std::{
    sync::OnceLock,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::runtime::runtime;

/// The time after the first signal in which another counts as the same request: `timeout` signals its child, and then
/// its whole group.
const ECHO: Duration = Duration::from_millis(100);

/// The time of the first signal.
static INTERRUPTED: OnceLock<Instant> = OnceLock::new();

/// Makes the first Ctrl-C, SIGTERM or hang-up fail every wait, so that trials unwind and report.
/// A later Ctrl-C or SIGTERM exits at once.
pub fn interrupt_on_signals() -> Result<()> {
    let _context = runtime().enter();
    let hang_up = hears_hang_up().then(SignalKind::hangup);
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hang_up) {
        let mut signals = signal(kind)?;
        runtime().spawn(async move {
            while signals.recv().await.is_some() {
                let first = INTERRUPTED.get_or_init(Instant::now);
                // A terminal that closes hangs up twice: through the shell, and through the kernel.
                if first.elapsed() > ECHO && kind != SignalKind::hangup() {
                    std::process::exit(3);
                }
            }
        });
    }
    Ok(())
}

/// Whether SIGHUP is known not to be ignored. `nohup` starts a program with SIGHUP ignored, which a handler would undo.
fn hears_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (libc::SIGHUP - 1)) == 0)
}

/// Fails after a signal, or once an [alarm](super::Alarm) that this thread heeds has been raised.
pub fn check_interrupted() -> Result<()> {
    ensure!(INTERRUPTED.get().is_none(), "interrupted by a signal");
    super::alarm::check_heeded()
}

/// Sleeps between two looks at a condition, and then fails if the wait has been interrupted.
pub fn pause(time: Duration) -> Result<()> {
    std::thread::sleep(time);
    check_interrupted()
}
