//! Does blocking work side by side.

use std::{panic::resume_unwind, sync::Mutex, thread};

use anyhow::Result;

/// Applies `work` to each item in turn, on up to `at_once` threads. The results are in the order of the items.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], at_once: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let queue = Mutex::new(items.iter().enumerate());
    let take_turns = || {
        let next = || queue.lock().unwrap().next();
        Vec::from_iter(std::iter::from_fn(next).map(|(index, item)| (index, work(item))))
    };
    let mut results: Vec<(usize, R)> = thread::scope(|scope| {
        let threads = Vec::from_iter((0..at_once.min(items.len())).map(|_| scope.spawn(take_turns)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Does `aside` on another thread while this one does `work`. An error of `work` comes first.
pub fn beside<R>(aside: impl FnOnce() -> Result<()> + Send, work: impl FnOnce() -> Result<R>) -> Result<R> {
    thread::scope(|scope| {
        let aside = scope.spawn(aside);
        let result = work()?;
        aside.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok(result)
    })
}

/// How many busy programs this machine can run at once, from 2 to 8.
pub fn usual_count() -> usize {
    thread::available_parallelism().map_or(2, usize::from).clamp(2, 8)
}
