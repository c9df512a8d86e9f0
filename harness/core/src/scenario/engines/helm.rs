//! The settings of the `helm` engine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Mistake;
use crate::{InputError, scenario::Span};

/// Helm's flags, in camel case or as Helm spells them. Each goes to the commands that have it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct HelmOptions {
    /// `--wait`.
    pub wait: Option<bool>,
    /// `--wait-for-jobs`.
    #[serde(alias = "wait-for-jobs")]
    pub wait_for_jobs: Option<bool>,
    /// `--timeout`. The default is `60s`.
    pub timeout: Option<Span>,
    /// `--skip-crds`.
    #[serde(alias = "skip-crds")]
    pub skip_crds: Option<bool>,
    /// `--no-hooks`.
    #[serde(alias = "no-hooks")]
    pub no_hooks: Option<bool>,
    /// `--reuse-values`. Helm then gets only the values that the step itself gives.
    #[serde(alias = "reuse-values")]
    pub reuse_values: Option<bool>,
    /// `--reset-values`. Helm then gets only the values that the step itself gives.
    #[serde(alias = "reset-values")]
    pub reset_values: Option<bool>,
    /// `--reset-then-reuse-values`. Helm then gets only the values that the step itself gives.
    #[serde(alias = "reset-then-reuse-values")]
    pub reset_then_reuse_values: Option<bool>,
    /// `--force`, which Helm 4 calls `--force-replace` and takes only without server-side apply.
    #[serde(alias = "forceReplace", alias = "force-replace")]
    pub force: Option<bool>,
    /// `--atomic`, which Helm 4 calls `--rollback-on-failure`.
    #[serde(alias = "rollbackOnFailure", alias = "rollback-on-failure")]
    pub atomic: Option<bool>,
    /// `--cleanup-on-fail`.
    #[serde(alias = "cleanup-on-fail")]
    pub cleanup_on_fail: Option<bool>,
    /// `--take-ownership`, from Helm 3.17.
    #[serde(alias = "take-ownership")]
    pub take_ownership: Option<bool>,
    /// Helm 4's `--server-side`. Helm 3 applies on the client, and the report says so.
    #[serde(alias = "server-side")]
    pub server_side: Option<bool>,
    /// Helm 4's `--force-conflicts`. Helm 3 has no conflicts.
    #[serde(alias = "force-conflicts")]
    pub force_conflicts: Option<bool>,
    /// `--post-renderer`: a program and its arguments, run in the scenario's folder. Needs `--allow-exec`.
    #[serde(alias = "post-renderer")]
    pub post_renderer: Option<Vec<String>>,
}

impl HelmOptions {
    /// Whether the flags say what an upgrade does with the previous values.
    pub fn has_values_mode(&self) -> bool {
        self.keeps_values() || self.reset_values == Some(true)
    }

    /// Whether an upgrade lays the values that it is given over the previous ones.
    pub fn keeps_values(&self) -> bool {
        [self.reuse_values, self.reset_then_reuse_values].contains(&Some(true))
    }

    /// These flags, and those of `weaker` that they leave open. Only one of the two says what becomes of the previous
    /// values.
    pub fn over(self, mut weaker: Self) -> Self {
        if self.has_values_mode() {
            weaker = Self { reuse_values: None, reset_values: None, reset_then_reuse_values: None, ..weaker };
        }
        Self {
            wait: self.wait.or(weaker.wait),
            wait_for_jobs: self.wait_for_jobs.or(weaker.wait_for_jobs),
            timeout: self.timeout.or(weaker.timeout),
            skip_crds: self.skip_crds.or(weaker.skip_crds),
            no_hooks: self.no_hooks.or(weaker.no_hooks),
            reuse_values: self.reuse_values.or(weaker.reuse_values),
            reset_values: self.reset_values.or(weaker.reset_values),
            reset_then_reuse_values: self.reset_then_reuse_values.or(weaker.reset_then_reuse_values),
            force: self.force.or(weaker.force),
            atomic: self.atomic.or(weaker.atomic),
            cleanup_on_fail: self.cleanup_on_fail.or(weaker.cleanup_on_fail),
            take_ownership: self.take_ownership.or(weaker.take_ownership),
            server_side: self.server_side.or(weaker.server_side),
            force_conflicts: self.force_conflicts.or(weaker.force_conflicts),
            post_renderer: self.post_renderer.or(weaker.post_renderer),
        }
    }

    /// The switches that `driftsim upgrade` shares with `helm upgrade` and that are on, as a command line spells them.
    pub fn upgrade_switches(&self) -> Vec<&'static str> {
        let switches = [
            (self.reuse_values, "--reuse-values"),
            (self.reset_then_reuse_values, "--reset-then-reuse-values"),
            (self.reset_values, "--reset-values"),
            (self.wait, "--wait"),
            (self.atomic, "--atomic"),
            (self.skip_crds, "--skip-crds"),
            (self.take_ownership, "--take-ownership"),
            (self.force_conflicts, "--force-conflicts"),
        ];
        switches.into_iter().filter(|(switch, _)| *switch == Some(true)).map(|(_, name)| name).collect()
    }

    /// Refuses flags that exclude each other, and a post-renderer without a program.
    pub fn check(&self) -> Result<(), Mistake> {
        let mistake = |key: &str, message: &str| Err((key.into(), InputError::new(message)));
        let modes = [self.reuse_values, self.reset_values, self.reset_then_reuse_values];
        if modes.into_iter().filter(|mode| *mode == Some(true)).count() > 1 {
            return mistake("reuseValues", "give only one of `reuseValues`, `resetValues` and `resetThenReuseValues`");
        }
        if self.force == Some(true) && (self.server_side == Some(true) || self.force_conflicts == Some(true)) {
            return mistake("force", "Helm refuses `force` together with `serverSide` or `forceConflicts`");
        }
        if self.post_renderer.as_ref().is_some_and(Vec::is_empty) {
            return mistake("postRenderer", "`postRenderer` names no program");
        }
        Ok(())
    }
}
