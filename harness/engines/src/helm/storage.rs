//! Reads and mends the release records that Helm keeps in Secrets.

use std::io::{Read, Write as _};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_cluster::api::{Api, Write};
use driftsim_core::object::{Object, items, text};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Map, Value};

/// One revision in Helm's storage: a Secret of type `helm.sh/release.v1`.
#[derive(Clone, Debug)]
pub struct StoredRelease {
    pub name: String,
    pub revision: u64,
    pub status: String,
    pub secret: Object,
}

impl StoredRelease {
    /// The revision in a Secret, if that is one of Helm's.
    pub fn of(secret: &Object) -> Option<Self> {
        let is_release = secret.kind() == "Secret" && secret["type"] == "helm.sh/release.v1";
        is_release.then_some(())?;
        Some(Self {
            name: secret.label("name")?.into(),
            revision: secret.label("version")?.parse().ok()?,
            status: secret.label("status")?.into(),
            secret: secret.clone(),
        })
    }

    /// Helm's release record: `chart`, `config`, `manifest`, `hooks`, `info`.
    pub fn payload(&self) -> Result<Value> {
        let decode = || {
            let zipped = BASE64_STANDARD.decode(BASE64_STANDARD.decode(text(&self.secret["data"]["release"]))?)?;
            let mut json = Vec::new();
            flate2::read::GzDecoder::new(&zipped[..]).read_to_end(&mut json)?;
            anyhow::Ok(serde_json::from_slice(&json)?)
        };
        decode().with_context(|| format!("cannot read Helm's Secret {}", self.secret.name()))
    }

    /// The user's values that the revision was made with.
    pub fn config(&self) -> Result<Value> {
        Ok(Some(self.payload()?["config"].take()).filter(Value::is_object).unwrap_or(Map::new().into()))
    }

    /// Marks the revision as failed. Helm has no command for that.
    pub fn mark_failed(&self, api: &Api, write: Write) -> Result<()> {
        let mut payload = self.payload()?;
        let mut secret = self.secret.to_value();
        payload["info"]["status"] = "failed".into();
        payload["info"]["description"] = format!("Left in the status {}", self.status).into();
        let mut zipped = GzEncoder::new(Vec::new(), Compression::default());
        zipped.write_all(payload.to_string().as_bytes())?;
        secret["data"]["release"] = BASE64_STANDARD.encode(BASE64_STANDARD.encode(zipped.finish()?)).into();
        secret["metadata"]["labels"]["status"] = "failed".into();
        api.replace(&secret, write)??;
        Ok(())
    }

    /// The manifest and the hooks, as `helm template` prints them.
    pub fn text(&self) -> Result<String> {
        let payload = self.payload()?;
        let hooks = items(&payload["hooks"]).iter();
        let hooks = hooks.map(|hook| format!("\n---\n# Source: {}\n{}", text(&hook["path"]), text(&hook["manifest"])));
        Ok(std::iter::once(text(&payload["manifest"]).to_string()).chain(hooks).collect())
    }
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
    pending.map_or(Ok(()), |newest| newest.mark_failed(api, Write::by("helm")))
}
