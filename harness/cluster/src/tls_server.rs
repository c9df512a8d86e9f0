//! A small HTTPS server on loopback, for answering in an API server's place.

use std::{convert::Infallible, net::Ipv4Addr};

use anyhow::Result;
use driftsim_host::runtime::runtime;
use http::{Request, Response, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};
use tokio_rustls::TlsAcceptor;

use crate::{authority::Identity, webhooks::KeyedCertificate};

/// An HTTPS server on a free loopback port. Dropping it closes every connection.
pub struct TlsServer {
    pub port: u16,
    task: JoinHandle<()>,
}

impl TlsServer {
    /// Starts the server. Each answer runs in a task of its own, so that it ends even if its client is killed while it
    /// waits.
    pub fn listen<Answer>(
        identity: &Identity,
        answer: impl Fn(Request<Incoming>) -> Answer + Clone + Send + Sync + 'static,
    ) -> Result<Self>
    where
        Answer: Future<Output = Response<Body>> + Send + 'static,
    {
        let tls = TlsAcceptor::from(KeyedCertificate::new(identity)?.server);
        let listener = runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let port = listener.local_addr()?.port();
        let task = runtime().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let _ = stream.set_nodelay(true);
                let handshake = tls.accept(stream);
                let answer = answer.clone();
                connections.spawn(async move {
                    let service = service_fn(|request| {
                        let answer = tokio::spawn(answer(request));
                        async {
                            Ok::<_, Infallible>(answer.await.unwrap_or_else(|error| status(502, &error.to_string())))
                        }
                    });
                    anyhow::Ok(http1::Builder::new().serve_connection(TokioIo::new(handshake.await?), service).await?)
                });
            }
        });
        Ok(Self { port, task })
    }

    pub fn is_running(&self) -> bool {
        !self.task.is_finished()
    }
}

impl Drop for TlsServer {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Builds a refusal in the API server's form.
pub fn status(code: u16, message: &str) -> Response<Body> {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message});
    json_response(code, &status)
}

pub fn json_response(code: u16, body: &Value) -> Response<Body> {
    let response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    response.body(body.to_string().into_bytes().into()).expect("the response is well formed")
}
