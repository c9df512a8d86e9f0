//! The user's environment, which git and helm need to find credentials, proxies and certificates.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use crate::process::{Command, DEAD_PROXY, PROXY_VARIABLES};

/// The user's environment variables.
#[derive(Clone)]
pub(super) struct UserEnvironment(BTreeMap<String, OsString>);

impl UserEnvironment {
    pub(super) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        Self(variables.into_iter().filter_map(|(name, value)| Some((name.into_string().ok()?, value))).collect())
    }

    /// The same environment with variables that keep Helm and git on this machine, wherever an index or a redirect
    /// sends them.
    pub(super) fn offline(mut self) -> Self {
        let exempt = ["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,127.0.0.0/8,::1"));
        let variables = PROXY_VARIABLES.map(|name| (name, DEAD_PROXY)).into_iter().chain(exempt);
        self.0.extend(variables.map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// The path in a variable, unless that is unset or empty.
    pub(super) fn path(&self, variable: &str) -> Option<PathBuf> {
        self.0.get(variable).filter(|value| !value.is_empty()).map(Into::into)
    }

    /// The words in a variable, split at commas. `None` if it is unset or empty.
    pub(super) fn list(&self, variable: &str) -> Option<Vec<String>> {
        let value = self.0.get(variable).filter(|value| !value.is_empty())?;
        Some(value.to_string_lossy().split(',').map(|word| word.trim().into()).collect())
    }

    /// A command for `program` with the variables that `keep` lets through, and with messages in English, because we
    /// read them.
    pub(super) fn command(&self, program: impl Into<PathBuf>, keep: impl Fn(&str) -> bool) -> Command {
        let kept = self.0.iter().filter(|(name, _)| keep(name));
        kept.fold(Command::new(program), |command, (name, value)| command.env(name, value)).env("LC_ALL", "C")
    }
}
