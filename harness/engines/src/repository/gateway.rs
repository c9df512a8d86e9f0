//! The one way out for the programs that read a chart or a manifest: a proxy on loopback that answers for every host.
//!
//! No address in a chart or a kustomization has to change for mirrors and `--offline` to hold, and the programs never
//! see a login. The proxy serves only those who know its password.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use driftsim_cluster::Authority;
use driftsim_host::{
    process::Network,
    runtime::runtime,
    sources::{Sources, Tree},
};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader},
    net::TcpListener,
    task::AbortHandle,
};
use tokio_rustls::TlsAcceptor;

use super::{definition::Problem, routes::GatewayRoutes};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

/// The running proxy. It stops when this is dropped.
pub struct SourceGateway {
    address: SocketAddr,
    proxy: Arc<GatewayServer>,
    /// The file with the certificate of the authority that signs for every host.
    certificate: PathBuf,
    task: AbortHandle,
}

/// What the proxy's connections share.
struct GatewayServer {
    /// The `user:password` that a client must give.
    login: String,
    authority: Authority,
    routes: GatewayRoutes,
}

type GatewayResponse = Result<Response<Full<Bytes>>, Infallible>;

impl SourceGateway {
    /// Starts the proxy on a free port of loopback, with a new password and a new certificate authority.
    pub fn start(sources: Arc<Sources>) -> Result<Self> {
        let mut word = [0; 16];
        let authority = Authority::new()?;
        getrandom::fill(&mut word)?;
        let certificate = sources.scratch()?.join("ca.pem");
        std::fs::write(&certificate, authority.pem())?;
        let proxy = Arc::new(GatewayServer {
            login: format!("driftsim:{}", hex::encode(word)),
            authority,
            routes: GatewayRoutes::new(sources),
        });
        let listener =
            runtime().block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).context("cannot listen on loopback")?;
        let address = listener.local_addr()?;
        let served = proxy.clone();
        let task = runtime().spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let proxy = served.clone();
                let service = service_fn(move |request| proxy.clone().admit(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades());
            }
        });
        Ok(Self { address, proxy, certificate, task: task.abort_handle() })
    }

    /// The environment that sends Go programs and git through the gateway.
    pub fn network(&self) -> Network {
        let certificate = self.certificate.to_string_lossy();
        Network::behind(self.address, &self.proxy.login)
            .with("SSL_CERT_FILE", &*certificate)
            .with("GIT_SSL_CAINFO", &*certificate)
            .with("GIT_ALLOW_PROTOCOL", "http:https")
            .with("GIT_HTTP_PROXY_AUTHMETHOD", "basic")
            .with("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// Makes `tree` a commit of the repository at [`served_url`](super::served_url).
    pub fn publish(&self, url: &str, tree: &Tree) -> Result<()> {
        self.proxy.routes.publish(url, tree)
    }

    /// Why the gateway withheld a file that a program's `message` names. Such a failure says nothing about the chart.
    pub fn withheld(&self, message: &str) -> Option<String> {
        self.proxy.routes.withheld(message)
    }

    /// The first thing that could not be fetched since the last call.
    pub fn take_problem(&self) -> Option<Problem> {
        self.proxy.routes.take_problem()
    }
}

impl Drop for SourceGateway {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl GatewayServer {
    /// Checks a request's password, and then answers it or opens the tunnel that it asks for.
    async fn admit(self: Arc<Self>, request: Request<Incoming>) -> GatewayResponse {
        let wanted = format!("Basic {}", BASE64_STANDARD.encode(&self.login));
        let mut response = Response::default();
        if request.headers().get(header::PROXY_AUTHORIZATION).is_none_or(|given| *given != wanted) {
            *response.status_mut() = StatusCode::PROXY_AUTHENTICATION_REQUIRED;
        } else if request.method() == Method::CONNECT {
            tokio::spawn(self.tunnel(request));
        } else {
            let site = format!("http://{}", request.uri().authority().map_or("", |authority| authority.as_str()));
            return self.answer(site, request).await;
        }
        Ok(response)
    }

    /// Serves a `CONNECT` tunnel as the host that it names. One that was meant for loopback may carry plain HTTP.
    async fn tunnel(self: Arc<Self>, request: Request<Incoming>) -> Result<()> {
        let host = request.uri().authority().context("no host is named")?.clone();
        let mut stream = BufReader::new(TokioIo::new(hyper::upgrade::on(request).await?));
        if stream.fill_buf().await?.first() != Some(&HANDSHAKE) {
            return self.serve("http", stream).await;
        }
        let identity = self.authority.issue(vec![host.host().trim_matches(['[', ']']).into(), "localhost".into()])?;
        let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?];
        let config = ServerConfig::builder_with_provider(
            CryptoProvider::get_default().context("there is no TLS provider")?.clone(),
        )
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?;
        self.serve("https", TlsAcceptor::from(Arc::new(config)).accept(stream).await?).await
    }

    /// Answers the HTTP requests that come through a tunnel.
    async fn serve(self: Arc<Self>, scheme: &'static str, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let service = service_fn(move |request: Request<Incoming>| {
            let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
            let site = format!("{scheme}://{}", host.trim_end_matches(":443"));
            self.clone().answer(site, request)
        });
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    }

    /// Answers one request for `site`, on a thread that may block.
    async fn answer(self: Arc<Self>, site: String, request: Request<Incoming>) -> GatewayResponse {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await.map(|body| body.to_bytes()).unwrap_or_default());
        let response = tokio::task::spawn_blocking(move || self.routes.answer(&site, &request)).await;
        Ok(response.unwrap_or_default().map(Full::from))
    }
}
