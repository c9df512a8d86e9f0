//! etcd's keys, through its JSON gateway. Keys and values stay in the gateway's base64.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use driftsim_core::object::{items, text};
use reqwest::blocking::Client;
use serde_json::{Value, json};

/// The key of one zero byte. A range from this key to this key holds all keys.
const NULL_KEY: &str = "AA==";
/// etcd's limit on the operations in one transaction.
const MOST_OPERATIONS: usize = 128;
/// How much one transaction writes. etcd takes requests of up to 1.5 MiB.
const MOST_BYTES: usize = 1 << 20;

/// etcd's contents at one revision, and the means to put them back.
pub(super) struct Checkpoint {
    client: Client,
    keys: BTreeMap<String, StoredValue>,
}

/// A key's value at the checkpoint.
struct StoredValue {
    value: Value,
    /// The revision of the write that last gave the key this value.
    revision: Value,
}

impl Checkpoint {
    /// Reads etcd's contents at `revision`. The history is never compacted, so that may be long past.
    pub fn at(socket: PathBuf, revision: u64) -> Result<Self> {
        let client = connect(socket)?;
        let all = call(&client, "range", &json!({"key": NULL_KEY, "range_end": NULL_KEY, "revision": revision}))?;
        let entry = |pair: &Value| {
            (
                text(&pair["key"]).into(),
                StoredValue { value: pair["value"].clone(), revision: pair["mod_revision"].clone() },
            )
        };
        Ok(Self { keys: items(&all["kvs"]).iter().map(entry).collect(), client })
    }

    /// Undoes every write since the checkpoint, and returns whether there was nothing to undo. Revisions only go up, so
    /// the API server's own watches see ordinary changes.
    pub fn restore(&mut self) -> Result<bool> {
        let all = call(&self.client, "range", &json!({"key": NULL_KEY, "range_end": NULL_KEY, "keys_only": true}))?;
        let now: BTreeMap<&str, &Value> =
            items(&all["kvs"]).iter().map(|pair| (text(&pair["key"]), &pair["mod_revision"])).collect();
        let added = now.keys().filter(|key| !self.keys.contains_key(**key)).map(|key| key.to_string());
        let changed = self.keys.iter().filter(|(key, stored)| now.get(key.as_str()) != Some(&&stored.revision));
        let wrong: Vec<String> = added.chain(changed.map(|(key, _)| key.clone())).collect();
        for keys in wrong.chunks(MOST_OPERATIONS) {
            let operations = keys.iter().map(|key| match self.keys.get(key) {
                Some(stored) => json!({"request_put": {"key": key, "value": stored.value}}),
                None => json!({"request_delete_range": {"key": key}}),
            });
            let done = call(&self.client, "txn", &json!({"success": Vec::from_iter(operations)}))?;
            for key in keys {
                self.keys.entry(key.clone()).and_modify(|stored| stored.revision = done["header"]["revision"].clone());
            }
        }
        Ok(wrong.is_empty())
    }
}

/// Writes keys with their values. A transaction takes as many as fit in one request.
pub(super) fn put(socket: PathBuf, entries: &[(String, String)]) -> Result<()> {
    let client = connect(socket)?;
    let mut rest = entries;
    while !rest.is_empty() {
        let mut bytes = 0;
        let fitting = rest.iter().take(MOST_OPERATIONS).take_while(|(key, value)| {
            bytes += key.len() + value.len();
            bytes <= MOST_BYTES
        });
        let (batch, later) = rest.split_at(fitting.count().max(1));
        let operation = |(key, value): &(String, String)| json!({"request_put": {"key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(value)}});
        call(&client, "txn", &json!({"success": Vec::from_iter(batch.iter().map(operation))}))
            .with_context(|| format!("cannot load the copy, from {} on", batch[0].0))?;
        rest = later;
    }
    Ok(())
}

fn connect(socket: PathBuf) -> Result<Client> {
    // The client speaks no TLS here, but cannot be built without a provider.
    driftsim_host::runtime::install_tls_provider();
    Ok(Client::builder().no_proxy().tls_certs_only([]).unix_socket(socket).build()?)
}

/// Calls one method of etcd's key-value API.
fn call(client: &Client, method: &str, request: &Value) -> Result<Value> {
    let answer = client.post(format!("http://localhost/v3/kv/{method}")).body(request.to_string()).send();
    let body = answer
        .and_then(|response| response.error_for_status()?.bytes())
        .with_context(|| format!("etcd's {method} failed"))?;
    Ok(serde_json::from_slice(&body)?)
}
