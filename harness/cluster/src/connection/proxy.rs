//! Chooses the proxy for a server, and opens a tunnel through it.

use anyhow::{Context, Result, bail};
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use super::{Environment, no_proxy};

/// A stream to a server, either direct or inside a connection to a proxy.
pub type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// An HTTP, HTTPS or SOCKS5 proxy, with its credentials.
#[derive(Clone)]
pub struct Proxy(Intercept);

impl Proxy {
    /// Returns the kubeconfig's proxy, which applies to any server, or else the environment's proxy for `server`.
    pub fn choose(configured: Option<&str>, server: &Uri, environment: &Environment) -> Result<Option<Self>> {
        if let Some(url) = configured.filter(|url| !url.is_empty()) {
            return Self::parse(url, server).context("its proxy-url cannot be used").map(Some);
        }
        let variable = |name: &str| environment.get(name).or(environment.get(&name.to_lowercase()));
        let name = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        let url = variable(name).filter(|_| !no_proxy::is_exempt(server, variable("NO_PROXY").unwrap_or_default()));
        url.map(|url| Self::parse(url, server).with_context(|| format!("{name} cannot be used"))).transpose()
    }

    fn parse(url: &str, server: &Uri) -> Result<Self> {
        // Go ends a password at the last `@`, and hyper-util at the first.
        let url = url.replacen('@', "%40", url.matches('@').count().saturating_sub(1));
        let url = if url.contains("://") { url } else { format!("http://{url}") };
        match Matcher::builder().all(url).build().intercept(server) {
            Some(proxy) if matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")) => {
                Ok(Self(proxy))
            }
            _ => bail!("it is no http, https or socks5 URL"),
        }
    }

    /// Returns the proxy's host and port, without its credentials.
    pub fn address(&self) -> String {
        let url = self.0.uri();
        let usual_port = match url.scheme_str() {
            Some("http") => 80,
            Some("https") => 443,
            _ => 1080,
        };
        format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(usual_port))
    }

    /// Opens a stream to `server`, whose name the proxy resolves. `dialer` makes the connection to the proxy.
    pub async fn tunnel(&self, dialer: HttpsConnector<HttpConnector>, server: Uri) -> Result<Stream, BoxError> {
        if let Some("http" | "https") = self.0.uri().scheme_str() {
            let mut tunnel = Tunnel::new(self.0.uri().clone(), dialer);
            if let Some(credentials) = self.0.basic_auth() {
                tunnel = tunnel.with_auth(credentials.clone());
            }
            return Ok(tunnel.oneshot(server).await?);
        }
        // The dialer takes `http` to mean a connection without TLS.
        let mut socks = SocksV5::new(format!("http://{}", self.address()).parse()?, dialer);
        if let Some((user, password)) = self.0.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        socks.oneshot(server).await.map_err(|error| error.to_string().into())
    }
}
