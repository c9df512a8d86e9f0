//! The connection to an API server, and the sending of one request.

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use driftsim_core::object::text;
use driftsim_host::{clock::Wait, runtime::runtime};
use futures_util::AsyncBufRead;
use http::{Request, Response, StatusCode, header::RETRY_AFTER};
use http_body_util::BodyExt;
use kube::{
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;
use tokio::sync::watch;

use super::Resource;

const REQUEST_LIMIT: Duration = Wait::ApiRequest.unscaled();
/// How often a request is sent again, a second apart, to a server that says it is busy.
const BUSY_RETRIES: usize = 10;

/// The server's answer. Methods return `Result<Reply<T>>`: the outer error means that no answer came.
pub type Reply<T> = Result<T, Refusal>;

/// An answer of the API server that is no success.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// A connection with one identity. Cheap to clone.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// The kinds that the last discovery found.
    pub(super) discovered: Arc<Mutex<Vec<Resource>>>,
    /// A counter that is odd while the server is being replaced.
    era: watch::Sender<u64>,
}

/// Holds back the requests of an [`Api`] until it is dropped.
pub struct Paused<'a>(&'a Api);

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.forget_kinds();
        self.0.era.send_modify(|era| *era += 1);
    }
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Result<Self> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let client = runtime().block_on(async {
            let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            // kube takes a proxy from the environment, which must not see loopback traffic.
            config.proxy_url = None;
            config.read_timeout = None;
            config.default_retry = false;
            config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static("driftsim")));
            anyhow::Ok(kube::Client::try_from(config)?)
        })?;
        Ok(Self { client, discovered: Arc::default(), era: watch::Sender::new(0) })
    }

    /// Holds back all requests during a restart of the server. A request that the restart cuts off is sent again
    /// afterwards.
    pub fn pause(&self) -> Paused<'_> {
        self.era.send_modify(|era| *era += 1);
        Paused(self)
    }

    /// Sends any request. A body that is not JSON comes back as a JSON string.
    pub fn send(&self, request: Request<Vec<u8>>) -> Result<Reply<Value>> {
        runtime().block_on(self.send_async(request))
    }

    pub async fn send_async(&self, request: Request<Vec<u8>>) -> Result<Reply<Value>> {
        loop {
            let era = *self.era.subscribe().wait_for(|era| era % 2 == 0).await?;
            match self.exchange(&request).await {
                Err(_) if *self.era.borrow() != era => {}
                answer => return answer,
            }
        }
    }

    /// Sends a request, again while the server says that it is busy, and reads the answer.
    async fn exchange(&self, request: &Request<Vec<u8>>) -> Result<Reply<Value>> {
        let line = format!("{} {}", request.method(), request.uri().path());
        let exchange = async {
            let mut retries = 0;
            loop {
                let (head, body) = self.client.send(request.clone().map(Into::into)).await?.into_parts();
                let busy = head.status == StatusCode::TOO_MANY_REQUESTS && head.headers.contains_key(RETRY_AFTER);
                if !busy || retries == BUSY_RETRIES {
                    return anyhow::Ok((head.status, body.collect().await?.to_bytes()));
                }
                retries += 1;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        let (status, bytes) = async { tokio::time::timeout(REQUEST_LIMIT, exchange).await? }
            .await
            .with_context(|| format!("the API server did not answer {line}"))?;
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).trim().into());
        if status.is_success() {
            return Ok(Ok(body));
        }
        let message = text(body.get("message").unwrap_or(&body)).into();
        Ok(Err(Refusal { code: status.as_u16(), message }))
    }

    pub fn get_path(&self, path: &str) -> Result<Reply<Value>> {
        self.send(Request::get(path).body(Vec::new())?)
    }

    /// Sends another program's request as it is, and returns the answer as a stream.
    pub(crate) async fn forward(&self, request: Request<Body>) -> Result<Response<Body>> {
        Ok(self.client.send(request).await?)
    }

    /// Starts a request whose answer does not end, such as a watch.
    pub async fn stream(&self, path: &str) -> Result<impl AsyncBufRead + use<>> {
        Ok(self.client.request_stream(Request::get(path).body(Vec::new())?).await?)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader, Write},
        net::TcpListener,
    };

    use serde_json::json;

    use super::*;

    #[test]
    fn a_request_is_repeated_only_while_the_server_asks_for_that() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        std::thread::spawn(move || {
            for (head, stream) in ["429 Busy\r\nRetry-After: 1", "200 OK", "429 Busy"].iter().zip(server.incoming()) {
                let mut stream = stream.unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: 1\r\n\r\n7").unwrap();
            }
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{address}")}}],
        });
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        driftsim_host::runtime::install_tls_provider();
        let api = Api::connect(file.path()).unwrap();
        assert_eq!(api.get_path("/").unwrap().unwrap(), 7);
        assert_eq!(api.get_path("/").unwrap().unwrap_err().code, 429);
    }
}
