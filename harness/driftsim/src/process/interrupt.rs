use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::signal::unix::{SignalKind, signal};

use crate::api::runtime;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes the first Ctrl-C or SIGTERM fail every wait, so that trials unwind and report. A second one exits at once.
pub fn interrupt_on_signals() -> Result<()> {
    let _context = runtime().enter();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let mut signals = signal(kind)?;
        runtime().spawn(async move {
            while signals.recv().await.is_some() {
                if INTERRUPTED.swap(true, Ordering::Relaxed) {
                    std::process::exit(3);
                }
            }
        });
    }
    Ok(())
}

pub fn check_interrupted() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted by a signal");
    Ok(())
}

/// The pause between two looks at a condition.
pub fn pause(time: Duration) -> Result<()> {
    std::thread::sleep(time);
    check_interrupted()
}
