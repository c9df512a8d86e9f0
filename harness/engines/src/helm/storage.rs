//! Reads and mends the release records that Helm keeps in a cluster.

use anyhow::{Context, Result};
use driftsim_cluster::api::{Api, Write};
use driftsim_core::stored_release::StoredRelease;

/// Marks a revision as failed. Helm has no command for that.
pub fn mark_failed(stored: &StoredRelease, api: &Api, write: Write) -> Result<()> {
    let mut payload = stored.payload()?;
    payload["info"]["status"] = "failed".into();
    payload["info"]["description"] = format!("Left in the status {}", stored.status).into();
    let mut secret = stored.with_payload(&payload);
    secret["metadata"]["labels"]["status"] = "failed".into();
    api.replace(&secret, write)??;
    Ok(())
}

/// A release's revisions as the server holds them now, oldest first.
pub fn stored_releases(api: &Api, namespace: &str, name: &str) -> Result<Vec<StoredRelease>> {
    let secrets = api.resource("", None, "Secret")?.context("the server does not serve Secrets")?;
    let list =
        api.get_path(&format!("{}?labelSelector=owner%3Dhelm,name%3D{name}", secrets.path(Some(namespace))))??;
    let mut revisions: Vec<_> = secrets.items_of(list).iter().filter_map(StoredRelease::of).collect();
    revisions.sort_by_key(|stored| stored.revision);
    Ok(revisions)
}

/// Leaves a release whose command driftsim has ended as a time-out would have: failed, not pending.
pub fn fail_pending(api: &Api, namespace: &str, name: &str) -> Result<()> {
    let pending = stored_releases(api, namespace, name)?.pop().filter(|newest| newest.status.starts_with("pending"));
    pending.map_or(Ok(()), |newest| mark_failed(&newest, api, Write::by("helm")))
}
