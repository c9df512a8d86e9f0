//! A small HTTPS server on loopback, for answering in an API server's place.

use std::convert::Infallible;

use anyhow::Result;
use http::{Request, Response, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use crate::{authority::Identity, loopback::LoopbackServer, webhooks::KeyedCertificate};

/// Starts an HTTPS server. Each answer runs in a task of its own, so that it ends even if its client is killed while it
/// waits.
pub fn listen<Answer>(
    identity: &Identity,
    answer: impl Fn(Request<Incoming>) -> Answer + Clone + Send + Sync + 'static,
) -> Result<LoopbackServer>
where
    Answer: Future<Output = Response<Body>> + Send + 'static,
{
    let tls = TlsAcceptor::from(KeyedCertificate::new(identity)?.server);
    LoopbackServer::start(move |stream| {
        let handshake = tls.accept(stream);
        let answer = answer.clone();
        async move {
            let service = service_fn(|request| {
                let answer = tokio::spawn(answer(request));
                async { Ok::<_, Infallible>(answer.await.unwrap_or_else(|error| status(502, &error.to_string()))) }
            });
            Ok(http1::Builder::new().serve_connection(TokioIo::new(handshake.await?), service).await?)
        }
    })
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
