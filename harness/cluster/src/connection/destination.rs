//! Everything that is needed to reach one cluster, checked before anything is sent or run.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use driftsim_core::InputError;
use http::Uri;
use kube::config::AuthInfo;

use super::{
    Environment, helm,
    kubeconfig::{self, ChosenContext},
    proxy::Proxy,
    tls::TlsSettings,
    user,
};

/// A server with the way to it and the user's credentials.
#[derive(Clone)]
pub struct Destination {
    pub context: String,
    pub namespace: String,
    pub(super) server: Uri,
    pub(super) proxy: Option<Proxy>,
    pub(super) tls: TlsSettings,
    pub(super) user: AuthInfo,
}

impl Destination {
    /// Finds the cluster that Helm would use with these flags in this environment.
    pub fn find(file: Option<&Path>, context: Option<&str>, environment: &Environment) -> Result<Self, InputError> {
        let mut chosen = kubeconfig::choose(file, context.or(environment.get("HELM_KUBECONTEXT")), environment)?;
        helm::override_context(&mut chosen, environment);
        Self::of(&chosen, environment)
            .map_err(|error| InputError::new(format!("cannot use context {}: {error:#}", chosen.name)))
    }

    fn of(chosen: &ChosenContext, environment: &Environment) -> Result<Self> {
        let server = server_url(chosen.cluster.server.as_deref().unwrap_or_default())?;
        let user = user::credentials(chosen, &server)?;
        Ok(Self {
            context: chosen.name.clone(),
            namespace: chosen.namespace.clone().unwrap_or_else(|| "default".into()),
            proxy: Proxy::choose(chosen.cluster.proxy_url.as_deref(), &server, environment)?,
            tls: TlsSettings::new(&chosen.cluster, &user, &server)?,
            server,
            user,
        })
    }

    /// Names the context, its server and any proxy, for an error.
    pub fn describe(&self) -> String {
        let server = self.server.to_string();
        let proxy = self.proxy.as_ref().map(|proxy| format!(" through the proxy {}", proxy.address()));
        format!("context {} at {}{}", self.context, server.trim_end_matches('/'), proxy.unwrap_or_default())
    }
}

/// Parses a server's address, and leaves out any user and password in it.
fn server_url(address: &str) -> Result<Uri> {
    ensure!(!address.is_empty(), "it names no cluster with a server");
    let (scheme, rest) = address.split_once("://").unwrap_or(("https", address));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let url = format!("{scheme}://{host}/{path}").parse::<Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https"))).context("its server is no HTTP or HTTPS URL")
}
