//! What a connection takes from the process's surroundings.

use std::{collections::BTreeMap, path::PathBuf};

/// The variables and folders that decide which cluster is meant and how it is reached.
#[derive(Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub home: Option<PathBuf>,
    /// The folder in which a pod finds its service account's token.
    pub account: Option<PathBuf>,
}

impl Environment {
    pub fn of_process() -> Self {
        let variables =
            std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Self {
            variables: variables.collect(),
            home: std::env::home_dir(),
            account: Some("/var/run/secrets/kubernetes.io/serviceaccount".into()),
        }
    }

    /// Drops everything that could choose a cluster or a user, and keeps the variables about proxies.
    pub fn only_proxies(mut self) -> Self {
        self.variables.retain(|name, _| name.to_uppercase().ends_with("_PROXY"));
        Self { variables: self.variables, ..Self::default() }
    }

    /// Returns a variable's value. An empty one counts as unset, since Helm hands a plugin all of its variables.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}
