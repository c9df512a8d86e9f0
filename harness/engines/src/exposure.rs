//! Servers that have no setting to keep other users out run isolated, or not at all unless the user accepts that.

use std::path::Path;

use anyhow::{Result, bail};
use driftsim_host::{
    process::{Child, Command, Isolation},
    programs::Programs,
};

/// `None` if `server` can be isolated, else a remark for the report. `harm` is what is possible without isolation.
pub fn exposure(programs: &Programs, server: &str, harm: &str) -> Result<Option<String>> {
    match Isolation::check() {
        Ok(()) => Ok(None),
        Err(cause) if programs.allows_exposed_servers() => {
            Ok(Some(format!("{server} ran without isolation ({cause:#}). Without it, {harm}.")))
        }
        Err(cause) => bail!(
            "{server} was not started, because it cannot be isolated here: {cause:#}\n  \
             help: to run it all the same, pass --allow-exposed-servers or set DRIFTSIM_ALLOW_EXPOSED_SERVERS=1; then {harm}"
        ),
    }
}

pub fn serve(command: &Command, isolation: Option<Isolation>, log: &Path) -> Result<Child> {
    command.clone().isolated(isolation).serve(log)
}
