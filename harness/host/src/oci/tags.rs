//! The tags of a chart in a registry.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use driftsim_core::{InputError, chart_ref::Address};
use reqwest::StatusCode;

use super::{
    refusal::status,
    repository::{Login, Patience, RegistryRepository},
};
use crate::process::check_interrupted;

const MAX_PAGES: usize = 200;
const PAGE: usize = 1000;

/// All tags of the chart at an `oci://` address.
pub fn tags(chart: &Address, login: Login) -> Result<BTreeSet<String>> {
    list(chart, login).map_err(|error| explain(error, &chart.to_string()))
}

/// What one tag of the chart points to.
pub fn digest_of(chart: &Address, tag: &str, login: Login) -> Result<String> {
    let repository = RegistryRepository::at(chart, login, Patience::Needed);
    repository.and_then(|repository| repository.digest(tag)).map_err(|error| explain(error, &format!("{chart}:{tag}")))
}

/// Adds advice to a registry's refusal. A chart that is not there is a mistake in the input.
fn explain(error: anyhow::Error, chart: &str) -> anyhow::Error {
    match status(&error) {
        Some(StatusCode::NOT_FOUND) => InputError::new(format!("the registry has no chart at {chart}"))
            .help("check the address; it ends in the chart's name")
            .into(),
        Some(StatusCode::TOO_MANY_REQUESTS) => {
            anyhow!("{error}, also after a wait\n  help: try again later, or fetch {chart} from a mirror")
        }
        Some(_) => anyhow!("{error}\n  help: check the address, and log in with `helm registry login`"),
        None => error.context(format!("cannot list {chart}")),
    }
}

/// Reads the list of tags page by page.
fn list(chart: &Address, login: Login) -> Result<BTreeSet<String>> {
    let repository = RegistryRepository::at(chart, login, Patience::Needed)?;
    let mut tags = BTreeSet::new();
    let mut page = repository.page(PAGE, None)?;
    // oci-client hides the `Link` header, and a registry may cut a page short. So only a page with nothing new ends the list.
    for _ in 0..MAX_PAGES {
        if page.iter().all(|tag| tags.contains(tag)) {
            return Ok(tags);
        }
        check_interrupted()?;
        tags.extend(page.iter().cloned());
        page = match repository.page(PAGE, page.last().map(String::as_str)) {
            // Some registries take only their own cursors for `last`.
            Err(error) if page.len() < PAGE && status(&error).is_some_and(is_bad_request) => Vec::new(),
            next => next?,
        };
    }
    bail!("the list of tags is longer than the limit of {MAX_PAGES} pages")
}

fn is_bad_request(status: StatusCode) -> bool {
    [StatusCode::BAD_REQUEST, StatusCode::NOT_FOUND, StatusCode::METHOD_NOT_ALLOWED].contains(&status)
}
