//! Decides whether a server's certificate is trusted, as the Go clients of Kubernetes do.

use std::sync::Arc;

use anyhow::Result;
use driftsim_host::runtime::install_tls_provider;
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

/// A bundle of authorities. Like Go, and unlike rustls, it also trusts a certificate that is itself in the bundle.
#[derive(Debug)]
pub struct Trust {
    bundle: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl Trust {
    /// Fails unless `pem` holds a certificate that can be read.
    pub fn new(pem: &str) -> Result<Self> {
        let chains = WebPkiServerVerifier::builder_with_provider(Arc::new(roots(pem)), provider()).build()?;
        Ok(Self { bundle: certificates(pem), chains })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(leaf, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(fault)) if self.bundle.contains(leaf) && !holds_in_bundle(&fault) => {
                verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

/// Whether Go refuses a certificate with this fault even if the certificate is in the bundle. rustls checks the dates
/// first, so no other fault hides them.
fn holds_in_bundle(fault: &CertificateError) -> bool {
    use CertificateError::{Expired, ExpiredContext, InvalidPurposeContext, NotValidYetContext};
    matches!(fault, Expired | ExpiredContext { .. } | NotValidYetContext { .. } | InvalidPurposeContext { .. })
}

/// Returns the process's cryptography, and installs it if that has not been done.
pub fn provider() -> Arc<CryptoProvider> {
    install_tls_provider();
    CryptoProvider::get_default().expect("one has just been installed").clone()
}

/// Returns the certificates in `pem`, up to the first that cannot be read.
pub fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok).collect()
}

/// Returns the authorities in `pem` that can be read.
pub fn roots(pem: &str) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(pem));
    roots
}
