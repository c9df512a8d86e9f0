//! A HelmRelease's `status`: what the driver reads and the model writes.

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::{Context, Result};
use driftsim_core::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const READY: &str = "Ready";
pub const RELEASED: &str = "Released";
pub const REMEDIATED: &str = "Remediated";
pub const TEST_SUCCESS: &str = "TestSuccess";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";

/// How the message of a Kustomization's Reconciling condition starts once it has applied and pruned.
pub const HEALTH_CHECKS: &str = "Running health checks";

/// The CRD refuses a condition's message above 32,768 characters.
const LONGEST_MESSAGE: usize = 20_000;

/// The fields of a HelmRelease's `status` that driftsim uses.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReleaseStatus {
    pub observed_generation: i64,
    pub conditions: Vec<StatusCondition>,
    /// The recent revisions, newest first.
    pub history: Vec<ReleaseSnapshot>,
    /// The number of failed Helm actions of any kind.
    pub failures: i64,
    /// The failures that use up the install's retries.
    pub install_failures: i64,
    pub upgrade_failures: i64,
    pub last_attempted_generation: i64,
    pub last_attempted_revision: String,
    pub last_attempted_config_digest: String,
    pub last_attempted_release_action: Option<ReleaseAction>,
    pub last_handled_reconcile_at: String,
    pub last_handled_force_at: String,
    pub last_handled_reset_at: String,
    pub storage_namespace: Option<String>,
    pub observed_post_renderers_digest: String,
    pub observed_common_metadata_digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReleaseAction {
    Install,
    Upgrade,
}

/// The `status` of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// One entry of `status.conditions`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: Truth,
    pub reason: String,
    pub message: String,
    #[serde(default)]
    pub observed_generation: i64,
    pub last_transition_time: String,
}

/// A revision as the controller last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReleaseSnapshot {
    pub name: String,
    pub namespace: String,
    pub version: u64,
    pub status: String,
    pub digest: String,
    pub chart_name: String,
    pub chart_version: String,
    pub config_digest: String,
    pub first_deployed: String,
    pub last_deployed: String,
    /// The state of each test hook, or `None` until the tests have run.
    pub test_hooks: Option<BTreeMap<String, Value>>,
}

impl ReleaseSnapshot {
    pub fn failed_a_test(&self) -> bool {
        self.test_hooks.iter().flatten().any(|(_, hook)| hook["phase"] == "Failed")
    }
}

/// Returns the current time as Kubernetes writes it.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

impl ReleaseStatus {
    pub fn of(release: &Object) -> Result<Self> {
        let status = Option::<Self>::deserialize(&release["status"]).context("cannot read a HelmRelease's status")?;
        Ok(status.unwrap_or_default())
    }

    pub fn condition(&self, kind: &str) -> Option<&StatusCondition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is(&self, kind: &str, truth: Truth) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == truth)
    }

    pub fn reason(&self, kind: &str) -> &str {
        self.condition(kind).map_or("", |condition| &condition.reason)
    }

    pub fn latest(&self) -> Option<&ReleaseSnapshot> {
        self.history.iter().max_by_key(|snapshot| snapshot.version)
    }

    /// Returns the main condition in one line, such as `Ready=False UpgradeFailed: …`.
    pub fn summary(&self) -> String {
        self.condition(READY).or(self.condition(RECONCILING)).map_or("no condition is set".into(), |condition| {
            format!("{}={:?} {}: {}", condition.kind, condition.status, condition.reason, condition.message)
        })
    }

    /// Sets a condition. Reconciling and Stalled exclude each other, so setting one removes the other.
    pub fn set(&mut self, kind: &str, status: Truth, reason: &str, message: &str, generation: i64) {
        self.remove(kind);
        if [RECONCILING, STALLED].contains(&kind) {
            self.remove(RECONCILING);
            self.remove(STALLED);
        }
        self.conditions.push(StatusCondition {
            kind: kind.into(),
            status,
            reason: reason.into(),
            message: message.chars().take(LONGEST_MESSAGE).collect(),
            observed_generation: generation,
            last_transition_time: now(),
        });
    }

    pub fn remove(&mut self, kind: &str) {
        self.conditions.retain(|condition| condition.kind != kind);
    }

    pub fn clear_failures(&mut self) {
        self.failures = 0;
        self.install_failures = 0;
        self.upgrade_failures = 0;
    }
}
