//! The helm commands that match the operator's calls to Helm's library.

use std::time::Duration;

use anyhow::{Context, Result};
use driftsim_cluster::Stop;
use driftsim_core::{object::text, scenario::engines::helm_operator::DryRunOption};
use driftsim_host::process::{Command, pause};
use serde_json::Value;

use crate::{
    helm::Helm,
    helm_operator::{setup::WatchEntry, values},
};

/// Helm's output, or its error.
pub type HelmAnswer = Result<String, String>;

/// Runs the helm program on the release of one watch.
pub struct HelmCommands<'a> {
    pub helm: &'a Helm,
    pub watch: &'a WatchEntry,
    pub stop: &'a Stop,
}

impl HelmCommands<'_> {
    pub fn install(&self, spec: &Value) -> Result<HelmAnswer> {
        self.run(self.with_chart("install", spec)?)
    }

    /// Renders the manifest that an upgrade would deliver.
    pub fn dry_run(&self, spec: &Value) -> Result<HelmAnswer> {
        let mode = if self.watch.options.dry_run_option == Some(DryRunOption::Server) { "server" } else { "client" };
        let output = match self.run(self.with_chart("upgrade", spec)?.flag("dry-run", mode).flag("output", "json"))? {
            Ok(output) => output,
            Err(error) => return Ok(Err(error)),
        };
        let release: Value = serde_json::from_str(&output).context("cannot read Helm's dry run")?;
        Ok(Ok(text(&release["manifest"]).into()))
    }

    pub fn upgrade(&self, spec: &Value, force: bool) -> Result<HelmAnswer> {
        self.run(self.with_chart("upgrade", spec)?.flag("history-max", "0").flag("force", force.to_string()))
    }

    pub fn roll_back(&self, force: bool) -> Result<HelmAnswer> {
        self.run(self.base("rollback").flag("history-max", "0").flag("force", force.to_string()))
    }

    pub fn uninstall(&self) -> Result<HelmAnswer> {
        self.run(self.base("uninstall"))
    }

    /// The part of a helm command that all verbs share. The operator sets no timeout, so Helm's is put out of reach.
    fn base(&self, verb: &str) -> Command {
        let command = self.helm.command().args([verb, &self.watch.resource.name]);
        command.flag("namespace", self.watch.namespace()).flag("timeout", "24h")
    }

    /// A command that delivers the watched chart with the values of `spec`.
    fn with_chart(&self, verb: &str, spec: &Value) -> Result<Command> {
        let values = values::in_force(spec, &self.watch.options)?;
        Ok(self.base(verb).arg(&self.watch.chart).args(self.helm.values_args(&values)?))
    }

    /// Runs a command to its end. Stopping the model kills it.
    fn run(&self, command: Command) -> Result<HelmAnswer> {
        let child = command.start()?;
        while !child.has_exited() {
            self.stop.check()?;
            pause(Duration::from_millis(2))?;
        }
        let output = child.wait(Duration::ZERO)?;
        if output.success() {
            return Ok(Ok(output.stdout));
        }
        // The library's errors lack the heading that the program gives them.
        let error = Helm::error(&output);
        Ok(Err(error.trim_start_matches("UPGRADE FAILED: ").trim_start_matches("INSTALLATION FAILED: ").into()))
    }
}
