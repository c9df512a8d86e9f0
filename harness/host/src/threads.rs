//! Does blocking work side by side.

use std::{panic::resume_unwind, thread};

/// Applies `work` to each item, on up to `at_once` threads. The results are in the order of the items.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], at_once: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(at_once).max(1));
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(|| Vec::from_iter(share.iter().map(&work)))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

/// How many busy programs this machine can run at once, from 2 to 8.
pub fn usual_count() -> usize {
    thread::available_parallelism().map_or(2, usize::from).clamp(2, 8)
}
