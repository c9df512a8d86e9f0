//! Sources from Helm repositories and OCI registries, through the real helm.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use driftsim_core::{
    InputError,
    chart_ref::Address,
    object::{items, text},
};
use serde_json::{Value, json};

use super::{Range, credentials, memo::Memo, user::UserEnvironment};
use crate::{
    clock::Wait,
    oci,
    process::{Command, Output, Workspace},
    programs::{Program, Programs},
};

const LIMIT: Duration = Wait::SourceDownload.unscaled();

/// What the one repository in each private repositories.yaml is called.
const NAME: &str = "source";

/// Pulls charts with the user's logins and private copies of Helm's configuration.
pub(super) struct Puller {
    programs: Arc<Programs>,
    user: UserEnvironment,
    /// A Helm home for each repository, with its index.
    homes: Memo<Address, Arc<Workspace>>,
}

impl Puller {
    pub(super) fn new(programs: Arc<Programs>, user: UserEnvironment) -> Self {
        Self { programs, user, homes: Memo::new() }
    }

    /// Pulls the archive of a chart from an HTTP repository.
    pub(super) fn http(&self, repository: &Address, chart: &str, version: &str) -> Result<Vec<u8>> {
        let home = self.homes.get(repository.clone(), || self.fetch_index(repository))?;
        let into = tempfile::tempdir_in(home.path())?;
        let output = pull(self.helm(home.path())?.arg("pull"), &format!("{NAME}/{chart}"), Some(version), into.path())?;
        if output.stderr.contains(&format!("not found in {NAME} index")) {
            let error = InputError::new(format!("{repository} lists no chart `{chart}` at version {version}"));
            return Err(error.help("`helm search repo --versions` shows what a repository holds").into());
        }
        pulled(repository, &output, into.path())
    }

    /// The name and version of each chart in the repository's index whose name starts with `prefix`, and perhaps others.
    pub(super) fn index(&self, repository: &Address, prefix: &str) -> Result<Vec<(String, String)>> {
        let home = self.homes.get(repository.clone(), || self.fetch_index(repository))?;
        let search = self.helm(home.path())?.args(["search", "repo", "--versions", "--devel", "--output=json", "--"]);
        let found = search.arg(format!("{NAME}/{prefix}")).read(LIMIT)?;
        let found: Value = serde_json::from_str(&found).context("helm listed no JSON")?;
        let entry =
            |entry: &Value| Some((text(&entry["name"]).split_once('/')?.1.into(), text(&entry["version"]).into()));
        Ok(items(&found).iter().filter_map(entry).collect())
    }

    /// Pulls the archive of a chart from a registry. `version` may be a range, a tag or a digest.
    pub(super) fn oci(&self, chart: &Address, version: &str) -> Result<Vec<u8>> {
        // Helm takes only a tag that is a version, and Flux any, such as `latest`.
        let is_tag = version.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter));
        if is_tag && (version.contains('_') || version.parse::<Range>().is_err()) {
            let digest = oci::digest_of(chart, version, credentials::registry_login(&self.user, chart)?)?;
            ensure!(digest.starts_with("sha256:"), "{chart} gives no SHA-256 for the tag {version}");
            return self.oci(chart, &digest);
        }
        let home = Workspace::new()?;
        home.write("registry.json", credentials::registry_config(&self.user, chart)?)?;
        let helm = self.helm(home.path())?.arg("pull");
        let into = home.dir("pulled")?;
        let attempt = |helm| match version.starts_with("sha256:") {
            true => pull(helm, &format!("{chart}@{version}"), None, &into),
            false => pull(helm, &chart.to_string(), Some(version), &into),
        };
        let mut output = attempt(helm.clone())?;
        if chart.is_on_this_machine() && output.stderr.contains("HTTP response to HTTPS client") {
            output = attempt(helm.arg("--plain-http"))?;
        }
        pulled(chart, &output, &into)
    }

    /// Makes a Helm home that knows only this repository, and fetches its index.
    fn fetch_index(&self, repository: &Address) -> Result<Arc<Workspace>> {
        let home = Workspace::new()?;
        let mut entry = credentials::repository(&self.user, repository)?;
        entry.name = NAME.into();
        home.write("repositories.yaml", json!({"repositories": [entry]}).to_string())?;
        let output = self.helm(home.path())?.args(["repo", "update"]).output(LIMIT)?;
        // Helm gives the cause on standard output, and older versions then exit 0.
        if let Some((_, report)) = output.stdout.split_once("Unable to get an update") {
            return Err(failure(repository, report.lines().nth(1).unwrap_or(report).trim()));
        }
        if !output.success() {
            return Err(failure(repository, &helm_error(&output)));
        }
        Ok(Arc::new(home))
    }

    /// A helm command with its configuration in `home`. HOME stays the user's, for Docker's configuration and its
    /// credential helpers.
    fn helm(&self, home: &Path) -> Result<Command> {
        let helm = self.programs.get(Program::Helm, None)?;
        let command = self.user.command(helm.path, |name| !name.starts_with("HELM_"));
        let folders = ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"];
        let command = folders.iter().fold(command, |command, name| command.env(name, home));
        Ok(command.env("HELM_REGISTRY_CONFIG", home.join("registry.json")).env("KUBECONFIG", "/dev/null"))
    }
}

fn pull(helm: Command, chart: &str, version: Option<&str>, into: &Path) -> Result<Output> {
    let helm = version.into_iter().fold(helm, |helm, version| helm.flag("version", version));
    helm.flag("destination", into).args(["--", chart]).output(LIMIT)
}

/// The one file that `helm pull` has written into `dir`.
fn pulled(address: &Address, output: &Output, dir: &Path) -> Result<Vec<u8>> {
    if !output.success() {
        return Err(failure(address, &helm_error(output)));
    }
    let file = fs::read_dir(dir)?.next().context("helm pulled nothing")??.path();
    Ok(fs::read(file)?)
}

/// A failed helm command's own error, without the warnings and log lines before it.
pub fn helm_error(output: &Output) -> String {
    let stderr = format!("\n{}", output.stderr);
    let message = stderr.split_once("\nError: ").map_or(&*stderr, |(_, message)| message);
    message.replace("Use --debug flag to render out invalid YAML", "").trim().into()
}

/// Tells a wrong reference from a server that refuses or cannot be reached.
fn failure(address: &Address, said: &str) -> anyhow::Error {
    let said = address.scrub(said);
    // Without the address, where a chart may well be called `credential-helper`.
    let lower = said.replace(address.to_string().trim_start_matches("oci://"), "").to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    if says(&["unauthorized", "forbidden", "denied", "credential", "authorization failed"]) {
        let login = if address.scheme() == "oci" { "helm registry login" } else { "helm repo add --username" };
        anyhow!("{said}\n  help: check the address, and log in with `{login}`")
    } else if says(&[
        "not found",
        "name unknown",
        "manifest unknown",
        "invalid reference",
        "could not locate a version",
        "improper constraint",
    ]) {
        InputError::new(said).help("check the address, the chart's name and the version").into()
    } else {
        anyhow!(said)
    }
}
