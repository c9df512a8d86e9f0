//! The release records that Helm keeps in Secrets.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Map, Value};

use crate::{
    object::{Object, items, text},
    yaml,
};

/// The type of the Secrets in which Helm keeps its records.
pub const RECORD_TYPE: &str = "helm.sh/release.v1";

/// One revision in Helm's storage.
#[derive(Clone, Debug)]
pub struct StoredRelease {
    pub name: String,
    pub revision: u64,
    pub status: String,
    pub secret: Object,
}

/// A Secret that has the marks of one of Helm's records, and other content.
#[derive(Debug, thiserror::Error)]
#[error("cannot read Helm's Secret {secret}: {cause}")]
pub struct DamagedRecord {
    secret: String,
    cause: String,
}

impl StoredRelease {
    /// The revision in a Secret, if that is one of Helm's.
    pub fn of(secret: &Object) -> Option<Self> {
        let is_release = secret.kind() == "Secret" && secret["type"] == RECORD_TYPE;
        is_release.then_some(())?;
        Some(Self {
            name: secret.label("name")?.into(),
            revision: secret.label("version")?.parse().ok()?,
            status: secret.label("status")?.into(),
            secret: secret.clone(),
        })
    }

    /// Of one release's `revisions`, the one that Helm upgrades from: the last that is deployed, or else the last.
    pub fn current<'a>(revisions: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        revisions.into_iter().max_by_key(|stored| (stored.status == "deployed", stored.revision))
    }

    /// Helm's release record: `chart`, `config`, `manifest`, `hooks`, `info`.
    pub fn payload(&self) -> Result<Value, DamagedRecord> {
        let decode = || -> Result<Value, Box<dyn std::error::Error>> {
            let zipped = BASE64_STANDARD.decode(BASE64_STANDARD.decode(text(&self.secret["data"]["release"]))?)?;
            let mut json = Vec::new();
            GzDecoder::new(&zipped[..]).read_to_end(&mut json)?;
            Ok(Value::Object(serde_json::from_slice(&json)?))
        };
        decode().map_err(|cause| DamagedRecord { secret: self.secret.name().into(), cause: cause.to_string() })
    }

    /// The Secret with another record in it.
    pub fn with_payload(&self, payload: &Value) -> Value {
        let mut zipper = GzEncoder::new(Vec::new(), Compression::default());
        let zipped = zipper.write_all(payload.to_string().as_bytes()).and_then(|()| zipper.finish());
        let zipped = zipped.expect("a write to memory does not fail");
        let mut secret = self.secret.to_value();
        secret["data"]["release"] = BASE64_STANDARD.encode(BASE64_STANDARD.encode(zipped)).into();
        secret
    }

    /// The user's values that the revision was made with.
    pub fn config(&self) -> Result<Value, DamagedRecord> {
        Ok(Some(self.payload()?["config"].take()).filter(Value::is_object).unwrap_or(Map::new().into()))
    }

    /// The manifest and the hooks, as `helm template` prints them.
    pub fn text(&self) -> Result<String, DamagedRecord> {
        self.payload().map(|payload| manifest_with_hooks(&payload))
    }
}

/// The manifest and the hooks of a record, as `helm template` prints them.
pub fn manifest_with_hooks(payload: &Value) -> String {
    let hooks = items(&payload["hooks"]).iter();
    let hooks = hooks.map(|hook| format!("\n---\n# Source: {}\n{}", text(&hook["path"]), text(&hook["manifest"])));
    std::iter::once(text(&payload["manifest"]).to_string()).chain(hooks).collect()
}

/// The templates and the other files of a record's chart, by their path. Helm stores no subcharts.
pub fn chart_files(payload: &Value) -> BTreeMap<String, Vec<u8>> {
    let files = ["templates", "files"].into_iter().flat_map(|list| items(&payload["chart"][list]));
    let decode = |file: &Value| Some((text(&file["name"]).into(), BASE64_STANDARD.decode(text(&file["data"])).ok()?));
    files.filter_map(decode).collect()
}

/// The documents of a manifest, split as Helm does: at every line that starts with three dashes.
pub fn split_manifest(manifest: &str) -> impl Iterator<Item = &str> {
    manifest.strip_prefix("---").unwrap_or(manifest).split("\n---").map(move |document| {
        // Helm hands each document over with the line break that ends it, which a final block scalar keeps.
        let start = document.as_ptr() as usize - manifest.as_ptr() as usize;
        &manifest[start..(start + document.len() + 1).min(manifest.len())]
    })
}

/// The objects in those documents of a manifest that can be read.
pub fn manifest_objects(manifest: &str) -> Vec<Object> {
    let documents = split_manifest(manifest).flat_map(|document| yaml::objects("", document).unwrap_or_default());
    documents.map(|document| document.value.into()).collect()
}
