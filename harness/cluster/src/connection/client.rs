//! Builds the HTTP client for a destination.

use std::{error::Error, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use driftsim_host::{clock::Wait, runtime::runtime};
use futures_util::FutureExt;
use http::{Request, Response, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connect, HttpConnector},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn};

use super::{Destination, failure, proxy::Proxy, tls::TlsSettings};

const CONNECT_LIMIT: Duration = Wait::ApiConnection.unscaled();

/// A client that sends any request with the user's credentials. Cheap to clone.
#[derive(Clone)]
pub struct Connection {
    client: kube::Client,
    destination: Arc<Destination>,
}

impl Connection {
    /// Runs the user's credential plugin, if there is one, and blocks until that ends. It sends nothing to the server.
    pub fn open(destination: &Destination) -> Result<Self> {
        let _runtime = runtime().enter();
        let mut config = kube::Config::new(destination.server.clone());
        config.auth_info = destination.user.clone();
        let authorization = config.auth_layer().map_err(|error| failure::explain(&error, destination))?;
        let mut tls = destination.tls.clone();
        if authorization.is_none() && config.auth_info.exec.is_some() {
            // kube hands out a plugin's certificate only in a whole configuration, from a second run of the plugin.
            config.root_cert = Some(Vec::new());
            let identity = config.rustls_client_config().map(|client| client.client_auth_cert_resolver);
            tls.client.client_auth_cert_resolver =
                identity.ok().filter(|identity| identity.has_certs()).with_context(|| {
                    format!("the credential plugin of context {} gave no token or certificate", destination.context)
                })?;
        }
        let http = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build::<_, Body>(connector(tls, destination.proxy.clone()));
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(authorization)
            .layer(config.extra_headers_layer().context("the user or group to impersonate is no valid name")?)
            .map_err(BoxError::from)
            .service(http);
        Ok(Self { client: kube::Client::new(service, "default"), destination: Arc::new(destination.clone()) })
    }

    /// Sends a request whose URL is a path on the server, and returns the answer as a stream.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>> {
        self.client.send(request).await.map_err(|error| self.explain(&error))
    }

    /// Rewords an error from reading an answer, so that it names the context and the server.
    pub fn explain(&self, error: &(dyn Error + 'static)) -> anyhow::Error {
        failure::explain(error, &self.destination)
    }
}

/// Returns what opens a connection: TCP, then any proxy's tunnel, then TLS, all within one time limit.
fn connector(tls: TlsSettings, proxy: Option<Proxy>) -> impl Connect + Clone + Send + Sync + 'static {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let with_tls = || HttpsConnectorBuilder::new().with_tls_config(tls.client.clone()).https_or_http();
    // As in Go, a proxy that speaks TLS is verified with the cluster's authorities.
    let to_proxy = with_tls().enable_http1().wrap_connector(tcp.clone());
    let stream = service_fn(move |server: Uri| {
        let tcp = tcp.clone();
        let proxy = proxy.clone();
        let to_proxy = to_proxy.clone();
        async move {
            match proxy {
                Some(proxy) => proxy.tunnel(to_proxy, server).await,
                None => Ok(MaybeHttpsStream::Http(tcp.oneshot(server).await?)),
            }
        }
        .boxed()
    });
    let mut builder = with_tls();
    if let Some(name) = tls.server_name.clone() {
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let to_server = builder.enable_http1().wrap_connector(stream);
    service_fn(move |server: Uri| {
        let connecting = to_server.clone().oneshot(server);
        let too_late = |_| Err(format!("no connection within {} s", CONNECT_LIMIT.as_secs()).into());
        tokio::time::timeout(CONNECT_LIMIT, connecting).map(move |outcome| outcome.unwrap_or_else(too_late)).boxed()
    })
}
