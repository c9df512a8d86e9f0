//! Helm's release storage, as helm-controller observes it and, to unlock a release, writes it.

use anyhow::Result;
use driftsim_core::object::{items, text};
use driftsim_core::stored_release::StoredRelease;
use serde_json::{Value, json};

use super::release::{AS_HELM, ReleasePass, digest};
use crate::{
    flux::status::{ReleaseSnapshot, now},
    helm::{mark_failed, stored_releases},
};

/// A release's revisions at one moment.
pub struct HelmStorage {
    revisions: Vec<StoredRelease>,
    /// The newest revision's record, or null if there is no revision.
    pub payload: Value,
}

impl HelmStorage {
    /// Reads the revisions of the release `name` in the pass's namespace.
    pub fn read(release: &ReleasePass, name: &str) -> Result<Self> {
        let revisions = stored_releases(&release.api, &release.namespace, name)?;
        Ok(Self { payload: revisions.last().map(StoredRelease::payload).transpose()?.unwrap_or_default(), revisions })
    }

    /// The numbers of the stored revisions.
    pub fn numbers(&self) -> Vec<u64> {
        self.revisions.iter().map(|stored| stored.revision).collect()
    }

    pub fn get(&self, revision: u64) -> Option<&StoredRelease> {
        self.revisions.iter().find(|stored| stored.revision == revision)
    }

    /// The newest revision as an entry of the HelmRelease's history. Its digest covers everything but the hooks, which
    /// a test by someone else would change.
    pub fn snapshot(&self) -> Option<ReleaseSnapshot> {
        let stored = self.revisions.last()?;
        let payload = &self.payload;
        let info = &payload["info"];
        let chart = &payload["chart"]["metadata"];
        let time = |key: &str| info[key].as_str().map_or_else(now, Into::into);
        Some(ReleaseSnapshot {
            name: stored.name.clone(),
            namespace: text(&payload["namespace"]).into(),
            version: stored.revision,
            status: stored.status.clone(),
            digest: digest(&json!([stored.name, stored.revision, info, chart, payload["config"], payload["manifest"]])),
            chart_name: text(&chart["name"]).into(),
            chart_version: text(&chart["version"]).into(),
            config_digest: digest(&payload["config"]),
            first_deployed: time("first_deployed"),
            last_deployed: time("last_deployed"),
            test_hooks: None,
        })
    }

    /// Each test hook's name and how its last run ended.
    pub fn tests(&self) -> impl Iterator<Item = (String, Value)> {
        (items(&self.payload["hooks"]).iter())
            .filter(|hook| items(&hook["events"]).iter().any(|event| event == "test"))
            .map(|hook| (text(&hook["name"]).into(), json!({"phase": text(&hook["last_run"]["phase"])})))
    }

    /// Brings the history up to date with what an action did to revisions that it already lists.
    pub fn update(&self, history: &mut [ReleaseSnapshot]) {
        let newest = self.snapshot();
        for known in history {
            if let Some(stored) = self.get(known.version) {
                known.status.clone_from(&stored.status);
            }
            if let Some(newest) = newest.as_ref().filter(|newest| newest.version == known.version) {
                known.digest.clone_from(&newest.digest);
            }
        }
    }

    /// Marks the newest revision as failed.
    pub fn unlock(&self, release: &ReleasePass) -> Result<()> {
        self.revisions.last().map_or(Ok(()), |stored| mark_failed(stored, &release.api, AS_HELM))
    }
}
