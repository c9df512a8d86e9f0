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
