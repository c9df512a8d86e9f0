//! The stand-in's webhook server, which admits and converts everything.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// The DER that wraps the seed of an Ed25519 key.
const PKCS8: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/// Serves in the background, and returns the authority's certificate.
/// The authority's key is all zeros and no secret, so that an old pod and its successor agree without talking.
pub fn serve(listener: TcpListener, namespace: &str) -> Result<String> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "stand-in");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::try_from([&PKCS8[..], &[0; 32]].concat())?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new([format!("*.{namespace}.svc")])?.signed_by(&key, &authority)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    #[allow(deprecated, reason = "ring is the one provider that this workspace builds")]
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key)?;
    let tls = TlsAcceptor::from(Arc::new(config));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await?);
                anyhow::Ok(http1::Builder::new().keep_alive(false).serve_connection(stream, service_fn(review)).await?)
            });
        }
    });
    Ok(authority.pem())
}

/// Answers an AdmissionReview and a ConversionReview alike.
async fn review(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let mut review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let mut asked = review["request"].take();
    let mut objects = asked["objects"].take();
    for object in objects.as_array_mut().into_iter().flatten() {
        object["apiVersion"] = asked["desiredAPIVersion"].clone();
    }
    println!("answering {}", review["kind"]);
    review["response"] = match objects {
        Value::Null => json!({"uid": asked["uid"], "allowed": true}),
        objects => json!({"uid": asked["uid"], "convertedObjects": objects, "result": {"status": "Success"}}),
    };
    Ok(Response::builder().header("content-type", "application/json").body(review.to_string().into())?)
}
