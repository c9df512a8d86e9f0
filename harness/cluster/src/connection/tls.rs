//! Turns a kubeconfig's certificates into the settings of a TLS client.

use std::{fs, sync::Arc};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use kube::{
    client::ConfigExt,
    config::{AuthInfo, Cluster},
};
use rustls::{
    ClientConfig,
    pki_types::{PrivateKeyDer, ServerName, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;

use crate::trust::{Trust, certificates, provider};

/// Whom a client trusts, which certificate it shows, and which name it expects of the server.
#[derive(Clone)]
pub struct TlsSettings {
    pub client: ClientConfig,
    /// The name that the server's certificate must have, if that is not the server's host.
    pub server_name: Option<ServerName<'static>>,
}

impl TlsSettings {
    /// Reads the certificates that a cluster and a user name. It runs no credential plugin.
    pub fn new(cluster: &Cluster, user: &AuthInfo, server: &Uri) -> Result<Self> {
        let provider = provider();
        let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
        let data = cluster.certificate_authority_data.as_deref();
        let authority = pem("certificate authority", data, cluster.certificate_authority.as_deref())?;

        let mut config = kube::Config::new(server.clone());
        config.accept_invalid_certs = is_insecure;
        // Without a list, kube loads the system's authorities, and fails on a system that has none.
        config.root_cert = (is_insecure || authority.is_some() || server.scheme_str() == Some("http")).then(Vec::new);
        let mut client = config.rustls_client_config().ok().context("the system's authorities cannot be read")?;
        if let Some(authority) = authority.filter(|_| !is_insecure) {
            let trust = Trust::new(&authority).ok().context("its certificate authority holds no certificate")?;
            client.dangerous().set_certificate_verifier(Arc::new(trust));
        }

        let chain =
            pem("client certificate", user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?;
        let key = pem(
            "client key",
            user.client_key_data.as_ref().map(|key| key.expose_secret()),
            user.client_key.as_deref(),
        )?;
        if let Some(chain) = chain {
            let chain = certificates(&chain);
            if chain.is_empty() {
                bail!("its client certificate holds no certificate");
            }
            let key = PrivateKeyDer::from_pem_slice(key.context("its client certificate has no key")?.as_bytes()).ok();
            let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok());
            // rustls' own constructor refuses a version 1 certificate, which `openssl x509 -req` makes and Go accepts.
            let identity = CertifiedKey::new(chain, key.context("its client key cannot be used")?);
            client.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }

        let name = cluster.tls_server_name.clone().filter(|name| !name.is_empty());
        let server_name = name.map(ServerName::try_from).transpose().context("its tls-server-name is no name")?;
        Ok(Self { client, server_name })
    }
}

/// Returns the PEM that a kubeconfig holds as base64, or else names as a file.
fn pem(what: &str, data: Option<&str>, file: Option<&str>) -> Result<Option<String>> {
    let bytes = if let Some(data) = data.filter(|data| !data.is_empty()) {
        let decoded = BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
        decoded.ok().with_context(|| format!("its {what} is not base64"))?
    } else if let Some(file) = file.filter(|file| !file.is_empty()) {
        // A key that was pasted in place of its path must not be quoted.
        let shown = if file.contains('\n') || file.contains("LS0tLS1CRUdJTi") { "from its file" } else { file };
        fs::read(file).with_context(|| format!("cannot read the {what} {shown}"))?
    } else {
        return Ok(None);
    };
    Ok(Some(String::from_utf8_lossy(&bytes).into()))
}
