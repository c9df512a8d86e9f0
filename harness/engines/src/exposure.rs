//! Servers that have no setting to keep other users out run isolated, or not at all unless the user accepts that.

use std::path::Path;

use anyhow::{Result, bail};
use driftsim_host::{
    process::{Child, Command, Isolation},
    programs::Programs,
};

/// Decides whether `server` may start. Returns `None` if it can be isolated, and a remark for the report if the user
/// lets it run without isolation. `harm` says what an exposed server makes possible.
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

/// Starts a server under `isolation`, if there is one, with its output going to `log`.
pub fn serve(command: &Command, isolation: Option<Isolation>, log: &Path) -> Result<Child> {
    command.clone().isolated(isolation).serve(log)
}
