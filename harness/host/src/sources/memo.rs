//! A cache for work that is slow and may fail.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use anyhow::{Result, anyhow};
use driftsim_core::InputError;

/// Does each key's work once, however many threads ask, and different keys side by side. Failures are kept too, so that
/// a dead server costs a matrix one timeout.
pub(super) struct Memo<K, V>(Mutex<BTreeMap<K, Arc<MemoCell<V>>>>);

/// The result for one key, which the first thread to ask fills in.
type MemoCell<V> = OnceLock<Result<V>>;

impl<K: Ord, V: Clone> Memo<K, V> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// The result for `key`, from `work` if nobody has asked before.
    pub(super) fn get(&self, key: K, work: impl FnOnce() -> Result<V>) -> Result<V> {
        let outcome = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        match outcome.get_or_init(work) {
            Ok(value) => Ok(value.clone()),
            Err(error) => Err(error
                .downcast_ref::<InputError>()
                .map_or_else(|| anyhow!("{error:#}"), |input| input.clone().into())),
        }
    }

    /// The results of all work that has succeeded so far.
    pub(super) fn values(&self) -> Vec<V> {
        let cells = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cells.values().filter_map(|cell| cell.get()?.as_ref().ok().cloned()).collect()
    }
}
