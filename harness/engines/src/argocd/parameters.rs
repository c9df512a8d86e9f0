//! Keeps the values of `helm.parameters` off the command lines that the repo server builds, which other users can read.
//!
//! An Application gets a token in place of each value. The script that stands for `helm` finds the value in a private file, and
//! has it [concealed](driftsim_host::process::Concealer).

use std::{fs, path::PathBuf, sync::LazyLock};

use anyhow::{Context, Result};
use driftsim_cluster::Cluster;
use driftsim_core::scenario::engines::argocd::HelmParameter;
use driftsim_host::process::{Concealer, can_conceal};
use serde_json::Value;

use super::variables::{each_text, expanded};
use crate::repository::digest;

/// Every token starts with this word, which helm.sh looks for.
const TOKEN: &str = "driftsim-parameter-";

/// Goes into every token, so that a short value cannot be guessed from its token.
static SALT: LazyLock<[u8; 16]> = LazyLock::new(|| {
    let mut salt = [0; 16];
    getrandom::fill(&mut salt).expect("the system has random numbers");
    salt
});

/// The values behind the tokens of one Argo CD.
pub(super) struct Parameters {
    /// The folder with a file for each token. It outlasts an upgrade of Argo CD, as the Applications do.
    dir: PathBuf,
    concealer: Option<Concealer>,
}

impl Parameters {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let dir = cluster.workspace().dir("argocd/parameters")?;
        let concealer = can_conceal().then(|| Concealer::start(&dir)).transpose()?;
        Ok(Self { dir, concealer })
    }

    /// Returns the variables through which helm.sh finds the values.
    pub fn environment(&self) -> [(&'static str, String); 2] {
        let requests = self.concealer.as_ref().map(|concealer| concealer.requests().display().to_string());
        [("DRIFTSIM_PARAMETERS", self.dir.display().to_string()), ("DRIFTSIM_CONCEALER", requests.unwrap_or_default())]
    }

    /// Replaces each value in an Application's spec that is no token yet.
    pub fn conceal(&self, spec: &mut Value) -> Result<()> {
        let mut written = Ok(());
        let mut replace = |value: &mut String| {
            let is_token =
                value.strip_prefix(TOKEN).is_some_and(|id| hex::decode(id).is_ok() && self.dir.join(id).is_file());
            if self.concealer.is_some() && !is_token && written.is_ok() {
                let id = digest(&(&*SALT, &*value));
                let file = self.dir.join(&id);
                // A call of Helm may be reading it.
                if !file.exists() {
                    written = fs::write(file, assignment(value));
                }
                *value = format!("{TOKEN}{id}");
            }
        };
        each_text(spec, "source/helm/parameters/*/value", &mut replace);
        each_text(spec, "sources/*/helm/parameters/*/value", &mut replace);
        written.with_context(|| format!("cannot write in {}", self.dir.display()))
    }
}

/// Returns a line of shell that sets `value` to what the repo server would have put after the parameter's name.
fn assignment(value: &str) -> String {
    let parameter =
        HelmParameter { name: String::new(), value: expanded(value).replace('$', "$$"), force_string: false };
    format!("value='{}'\n", parameter.expression().replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_escaped_for_helm_and_then_for_the_shell() {
        assert_eq!(assignment("a,b $$c $UNSET'; d"), "value='=a\\,b $c '\\''; d'\n");
        assert_eq!(assignment("{a,b}"), "value='={a,b}'\n");
    }
}
