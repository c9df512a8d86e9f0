//! What a run knows of registries: which of them it may ask, and what they have answered.

use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use driftsim_core::recording::probe::ImageAnswer;

use super::memo::Memo;
use crate::oci::ImageQuestion;

/// Tells whether the base of a pull request names a host.
type BaseSearch = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// The registries of one run.
pub(super) struct KnownRegistries {
    /// The hosts that the settings name.
    pub configured: Mutex<Vec<String>>,
    /// It is set if the run compares a change with a base.
    pub base: OnceLock<BaseSearch>,
    pub answers: Memo<ImageQuestion, ImageAnswer>,
    in_base: Memo<String, bool>,
}

impl KnownRegistries {
    pub fn new() -> Self {
        Self { configured: Mutex::default(), base: OnceLock::new(), answers: Memo::new(), in_base: Memo::new() }
    }

    /// Whether a pull request may have this host asked, because its base names it too.
    pub fn is_open_to_change(&self, host: &str) -> Result<bool> {
        let Some(base_names) = self.base.get() else { return Ok(true) };
        self.in_base.get(host.into(), || Ok(base_names(host)))
    }
}
