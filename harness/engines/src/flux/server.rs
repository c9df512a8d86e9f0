//! The loopback server that Flux fetches charts from and sends its events to.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use bytes::Bytes;
use driftsim_host::runtime::runtime;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{net::TcpListener, task::AbortHandle};

use super::{
    events::{Events, FluxEvent},
    objects::ReleaseAddress,
    status::now,
};

/// A packaged chart.
pub struct Package {
    pub name: String,
    pub version: String,
    pub archive: Vec<u8>,
}

/// The server of one trial. Dropping it stops it.
pub struct ChartServer {
    address: SocketAddr,
    files: Arc<ServedFiles>,
    task: AbortHandle,
}

/// The archives of one chart repository, by chart name and version.
type Archives = BTreeMap<(String, String), Bytes>;

/// All that the server holds.
struct ServedFiles {
    /// Every path starts with this random word, so that other users of the machine cannot read the charts.
    root: String,
    /// The chart repositories, by path.
    repositories: Mutex<BTreeMap<String, Archives>>,
    /// The archives that are served in source-controller's place, by path.
    artifacts: Mutex<BTreeMap<String, Bytes>>,
    events: Events,
}

impl ChartServer {
    pub fn start(events: Events) -> Result<Self> {
        let mut word = [0; 16];
        getrandom::fill(&mut word)?;
        let files = Arc::new(ServedFiles {
            root: format!("/{}", hex::encode(word)),
            repositories: Mutex::default(),
            artifacts: Mutex::default(),
            events,
        });
        let listener =
            runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).context("cannot listen on loopback")?;
        let address = listener.local_addr()?;
        let served = files.clone();
        driftsim_host::process::own_port(address.port());
        let task = runtime().spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let files = served.clone();
                let service = service_fn(move |request| files.clone().answer(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self { address, files, task: task.abort_handle() })
    }

    pub fn events_url(&self) -> String {
        format!("http://{}{}/events", self.address, self.files.root)
    }

    /// Serves an archive as source-controller would. Returns the `artifact` for a source's status.
    pub fn artifact(&self, archive: Vec<u8>, revision: &str) -> Value {
        let digest = hex::encode(Sha256::digest(&archive));
        let path = format!("{}/artifacts/{digest}.tar.gz", self.files.root);
        let size = archive.len();
        self.files.artifacts.lock().unwrap().insert(path.clone(), archive.into());
        json!({
            "path": path, "url": format!("http://{}{path}", self.address), "revision": revision,
            "digest": format!("sha256:{digest}"), "size": size, "lastUpdateTime": now(),
        })
    }

    /// Adds a chart to the release's own repository, in place of one with the same version. Returns the repository's URL.
    pub fn publish(&self, release: &ReleaseAddress, package: Package) -> String {
        let path = format!("{}/{}/{}", self.files.root, release.namespace, release.name);
        let mut repositories = self.files.repositories.lock().unwrap();
        repositories.entry(path.clone()).or_default().insert((package.name, package.version), package.archive.into());
        format!("http://{}{path}", self.address)
    }
}

impl Drop for ChartServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl ServedFiles {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
        let path = request.uri().path().to_string();
        if path == format!("{}/events", self.root) {
            let body = request.into_body().collect().await?.to_bytes();
            self.events.push(FluxEvent::from_notification(&serde_json::from_slice(&body)?));
            return Ok(Response::default());
        }
        Ok(match self.file(&path) {
            Some(content) => Response::new(content.into()),
            None => Response::builder().status(StatusCode::NOT_FOUND).body(Full::default())?,
        })
    }

    /// Returns an artifact, a chart's archive or a repository's index.
    fn file(&self, path: &str) -> Option<Bytes> {
        if let Some(artifact) = self.artifacts.lock().unwrap().get(path) {
            return Some(artifact.clone());
        }
        let (repository, file) = path.rsplit_once('/')?;
        let charts = self.repositories.lock().unwrap().get(repository)?.clone();
        let digest = |archive: &Bytes| hex::encode(Sha256::digest(archive));
        if let Some(wanted) = file.strip_suffix(".tgz") {
            return charts.into_values().find(|archive| digest(archive) == wanted);
        }
        let mut entries = BTreeMap::<&str, Vec<Value>>::new();
        for ((name, version), archive) in &charts {
            let digest = digest(archive);
            entries.entry(name).or_default().push(json!({
                "apiVersion": "v2", "name": name, "version": version, "urls": [format!("{digest}.tgz")], "digest": digest,
            }));
        }
        (file == "index.yaml").then(|| json!({"apiVersion": "v1", "entries": entries}).to_string().into())
    }
}
