//! A small real controller, for a scenario's `controllers: [{run: …}]`.
//!
//! Its webhook denies objects labelled `gate: closed`. At start it writes the
//! ConfigMap `gate-report`, which says whether its ServiceAccount may list Secrets.

use std::{collections::BTreeMap, env, net::Ipv4Addr, path::Path, sync::Arc};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, ListParams, ObjectMeta, Patch, PatchParams};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

#[tokio::main]
async fn main() -> Result<()> {
    let port: u16 = env::args().nth(1).context("usage: gate_controller PORT")?.parse()?;
    #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
    let provider = rustls::crypto::ring::default_provider();
    let _ = CryptoProvider::install_default(provider.clone());
    let dir = env::var("WEBHOOK_CERT_DIR")?;
    let certificate = CertificateDer::from_pem_file(Path::new(&dir).join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(Path::new(&dir).join("tls.key"))?;
    let config = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let tls = TlsAcceptor::from(Arc::new(config.with_no_client_auth().with_single_cert(vec![certificate], key)?));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    tokio::try_join!(serve(listener, tls), report()).map(drop)
}

/// Serves the webhook over TLS until the process ends.
async fn serve(listener: TcpListener, tls: TlsAcceptor) -> Result<()> {
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service_fn(review)).await?)
        });
    }
}

/// Answers one AdmissionReview.
async fn review(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let mut review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let asked = review["request"].take();
    let allowed = asked["object"]["metadata"]["labels"]["gate"] != "closed";
    review["response"] = json!({"uid": asked["uid"], "allowed": allowed, "status": {"message": "the gate is closed"}});
    Ok(Response::builder().header("content-type", "application/json").body(review.to_string().into())?)
}

/// Tries to list Secrets, and writes the result into the ConfigMap `gate-report`.
async fn report() -> Result<()> {
    let client = kube::Client::try_default().await?;
    let secrets = match Api::<Secret>::default_namespaced(client.clone()).list(&ListParams::default()).await {
        Ok(_) => "allowed",
        Err(kube::Error::Api(status)) if status.code == 403 => "forbidden",
        Err(error) => return Err(error.into()),
    };
    let report = ConfigMap {
        metadata: ObjectMeta { name: Some("gate-report".into()), ..ObjectMeta::default() },
        data: Some(BTreeMap::from([("secrets".into(), secrets.into())])),
        ..ConfigMap::default()
    };
    let reports = Api::<ConfigMap>::default_namespaced(client);
    reports.patch("gate-report", &PatchParams::apply("gate"), &Patch::Apply(report)).await?;
    Ok(())
}
