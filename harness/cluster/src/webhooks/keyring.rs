//! The certificates that a chart's Secrets hold, which driftsim serves as the chart's pods would.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::object::Object;
use rustls::{
    ClientConfig, ServerConfig,
    client::danger::ServerCertVerifier,
    pki_types::{PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
};

use super::callers::decode;
use crate::{
    authority::Identity,
    trust::{Trust, certificates, provider, roots},
};

/// A certificate with its key, ready to serve.
pub struct KeyedCertificate {
    pub pem: String,
    pub server: Arc<ServerConfig>,
}

impl KeyedCertificate {
    /// Readies a certificate for serving. Fails unless the key belongs to the certificate.
    pub fn new(identity: &Identity) -> Result<Self> {
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        let server = builder.with_single_cert(certificates(&identity.certificate), key)?;
        Ok(Self { pem: identity.certificate.clone(), server: Arc::new(server) })
    }

    /// Whether a client with the authorities in `bundle` would accept this certificate for `host`.
    fn is_trusted(&self, bundle: &str, host: &str) -> bool {
        let chain = certificates(&self.pem);
        let Some((leaf, rest)) = chain.split_first() else { return false };
        let Ok(name) = ServerName::try_from(host) else { return false };
        Trust::new(bundle).is_ok_and(|trust| trust.verify_server_cert(leaf, rest, &name, &[], UnixTime::now()).is_ok())
    }
}

/// Builds a TLS client that trusts the authorities in `pem`.
pub fn client(pem: &str) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(roots(pem)).with_no_client_auth())
}

/// Every key pair that a Secret has held, oldest first. None is forgotten:
/// during a rotation old pods still serve the old one to callers not yet updated.
#[derive(Default)]
pub struct Keyring {
    pairs: Vec<Arc<KeyedCertificate>>,
    /// The resource versions of the Secrets that have been read.
    read: BTreeSet<u64>,
    /// Whether a pair is trusted, by its index, a bundle and a host.
    verdicts: BTreeMap<(usize, String, String), bool>,
}

impl Keyring {
    /// Adds the key pairs in these Secrets.
    pub fn learn(&mut self, secrets: &[Object]) {
        for secret in secrets.iter().filter(|secret| secret["type"] != "helm.sh/release.v1") {
            if !self.read.insert(secret.resource_version()) {
                continue;
            }
            // Sources name these entries as they like.
            let texts: Vec<String> =
                secret["data"].as_object().into_iter().flat_map(|data| data.values()).map(decode).collect();
            for certificate in texts.iter().filter(|text| text.contains("BEGIN CERTIFICATE")) {
                let keys = texts.iter().filter(|text| text.contains("PRIVATE KEY"));
                let pair = keys
                    .filter_map(|key| {
                        KeyedCertificate::new(&Identity { certificate: certificate.clone(), key: key.clone() }).ok()
                    })
                    .next();
                if let Some(pair) = pair.filter(|pair| self.pairs.iter().all(|known| known.pem != pair.pem)) {
                    self.pairs.push(Arc::new(pair));
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// Returns the newest pair that one of the bundles trusts for `host`.
    pub fn trusted_by(&mut self, bundles: &[&str], host: &str) -> Option<Arc<KeyedCertificate>> {
        let mut newest_first = self.pairs.iter().enumerate().rev();
        let found = newest_first.find(|(index, pair)| {
            bundles.iter().filter(|bundle| !bundle.is_empty()).any(|&bundle| {
                let verdict = self.verdicts.entry((*index, bundle.into(), host.into()));
                *verdict.or_insert_with(|| pair.is_trusted(bundle, host))
            })
        });
        found.map(|(_, pair)| pair.clone())
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;
    use crate::authority::Authority;

    const HOST: &str = "hooks.shop.svc";

    #[test]
    fn each_bundle_of_a_rotation_finds_its_own_pair() {
        let mut keyring = Keyring::default();
        let mut rotate = |version: &str| {
            let authority = Authority::new().unwrap();
            let identity = authority.issue(vec![HOST.into()]).unwrap();
            let ca = BASE64_STANDARD.encode(authority.pem());
            let cert = BASE64_STANDARD.encode(&identity.certificate);
            let key = BASE64_STANDARD.encode(&identity.key);
            let secret =
                json!({"metadata": {"resourceVersion": version}, "data": {"ca": ca, "cert": cert, "key": key}});
            keyring.learn(&[secret.into()]);
            (authority.pem(), identity.certificate)
        };
        let old = rotate("1");
        let new = rotate("2");
        let mut served = |bundles: &[&str], host| keyring.trusted_by(bundles, host).map(|pair| pair.pem.clone());
        assert_eq!(served(&[&old.0], HOST), Some(old.1.clone()));
        assert_eq!(served(&[&old.1], HOST), Some(old.1));
        assert_eq!(served(&[&old.0, &new.0], HOST), Some(new.1));
        assert_eq!(served(&[&new.0], "other.shop.svc"), None);
        assert_eq!(served(&["\n", ""], HOST), None);
    }
}
