//! A registry's refusal of a request, as an error that callers can tell by its status.

use reqwest::StatusCode;

/// A registry's refusal.
#[derive(Debug)]
pub(super) struct Answered(pub StatusCode);

impl std::fmt::Display for Answered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the registry answered {}", self.0)
    }
}

impl std::error::Error for Answered {}

/// The status that a registry refused with, if that is what `error` is about.
pub fn status(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Answered>().map(|answered| answered.0)
}
