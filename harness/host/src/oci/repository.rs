//! Reads tags, manifests and layers from one repository of a registry.

use std::io::Read;

use anyhow::{Context, Result, anyhow};
use bytes::{Buf, Bytes};
use futures_util::{StreamExt, stream::BoxStream};
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::{DigestError, OciDistributionError, OciErrorCode},
    manifest::{OciDescriptor, OciManifest},
    secrets::RegistryAuth,
};
use reqwest::{StatusCode, Url, blocking::RequestBuilder};

use super::{
    identity::{self, STALL},
    refusal::Answered,
    throttle,
};
use crate::runtime::runtime;

/// A login for a registry. It goes only to that registry, and to the token service that the registry names.
pub enum Login {
    Anonymous,
    Password(String, String),
    AccessToken(String),
    /// What Docker's configuration calls an OAuth refresh token.
    IdentityToken(String),
}

/// One repository of a registry, with the right to pull from it.
pub struct RegistryRepository {
    client: Client,
    reference: Reference,
    auth: RegistryAuth,
    /// A cheap request with our login. oci-client hides the headers of its own answers.
    probe: RequestBuilder,
}

impl RegistryRepository {
    /// Logs in. The path of `registry` is a prefix of the repository's name. With `direct`, no proxy is used.
    pub fn open(registry: &Url, name: &str, login: Login, direct: bool) -> Result<Self> {
        let runtime = runtime();
        let name = format!("{}{name}", registry.path()).trim_start_matches('/').to_string();
        let auth = match login {
            Login::Anonymous => RegistryAuth::Anonymous,
            Login::Password(name, password) => RegistryAuth::Basic(name, password),
            Login::AccessToken(token) => RegistryAuth::Bearer(token),
            Login::IdentityToken(token) => identity::trade(registry, &name, &token, direct)?,
        };
        let client = Client::try_from(ClientConfig {
            protocol: if registry.scheme() == "http" { ClientProtocol::Http } else { ClientProtocol::Https },
            read_timeout: Some(STALL),
            connect_timeout: Some(STALL),
            user_agent: concat!("driftsim/", env!("CARGO_PKG_VERSION")),
            // The environment's proxies give way only to another. This one is for no host.
            http_proxy: direct.then(|| registry.to_string()),
            no_proxy: direct.then(|| "*,0.0.0.0/0,::/0".into()),
            ..ClientConfig::default()
        });
        let client = client.context("cannot set up HTTPS; are CA certificates installed?")?;
        let reference = Reference::with_tag(registry.authority().into(), name, String::new());
        let token = runtime.block_on(client.auth(&reference, &auth, RegistryOperation::Pull)).map_err(plain)?;
        let probe =
            identity::client(direct)?.get(registry.join(&format!("/v2/{}/tags/list?n=1", reference.repository()))?);
        let probe = match (token, &auth) {
            (Some(token), _) => probe.bearer_auth(token),
            (None, RegistryAuth::Basic(name, password)) => probe.basic_auth(name, Some(password)),
            (None, _) => probe,
        };
        Ok(Self { client, reference, auth, probe })
    }

    /// Makes a request, and makes it again while the registry says that there are too many.
    fn ask<T, F: Future<Output = Result<T, OciDistributionError>>>(&self, request: impl Fn() -> F) -> Result<T> {
        throttle::patiently(|| runtime().block_on(request()).map_err(plain), || throttle::retry_after(&self.probe))
    }

    /// At most `count` tags, from the one after `last`.
    pub(super) fn page(&self, count: usize, last: Option<&str>) -> Result<Vec<String>> {
        Ok(self.ask(|| self.client.list_tags(&self.reference, &self.auth, Some(count), last))?.tags)
    }

    /// Fetches a manifest. It is verified against the digest that was asked for; for a tag, against the one that the
    /// registry states.
    pub fn manifest(&self, tag_or_digest: &str) -> Result<OciManifest> {
        let make = if tag_or_digest.contains(':') { Reference::with_digest } else { Reference::with_tag };
        let reference =
            make(self.reference.registry().into(), self.reference.repository().into(), tag_or_digest.into());
        Ok(self.ask(|| self.client.pull_manifest(&reference, &self.auth))?.0)
    }

    /// The digest of the manifest that a tag points to.
    pub(super) fn digest(&self, tag: &str) -> Result<String> {
        let reference =
            Reference::with_tag(self.reference.registry().into(), self.reference.repository().into(), tag.into());
        self.ask(|| self.client.fetch_manifest_digest(&reference, &self.auth))
    }

    /// Reads a layer from the registry itself, whatever other addresses the layer lists. The caller must check its
    /// digest.
    pub fn blob(&self, layer: &OciDescriptor) -> Result<impl Read + use<>> {
        let blob = self.ask(|| self.client.pull_blob_stream(&self.reference, layer.digest.as_str()))?;
        Ok(Blob { stream: blob.stream, chunk: Bytes::new() })
    }
}

/// A layer's asynchronous stream as a blocking reader.
struct Blob {
    stream: BoxStream<'static, std::io::Result<Bytes>>,
    chunk: Bytes,
}

impl Read for Blob {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = runtime().block_on(self.stream.next()) else { return Ok(0) };
            match chunk {
                // The last item of a damaged blob. The caller's own check says more.
                Err(error) if error.get_ref().is_some_and(|inner| inner.is::<DigestError>()) => return Ok(0),
                chunk => self.chunk = chunk?,
            }
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// An error of oci-client without the address, where a mirror may keep a secret, and without the answer's body.
fn plain(error: OciDistributionError) -> anyhow::Error {
    use {OciDistributionError as Error, OciErrorCode as Code};
    let status = match error {
        Error::RequestError(error) => return error.without_url().into(),
        Error::AuthenticationFailure(_) | Error::UnauthorizedError { .. } => StatusCode::UNAUTHORIZED,
        Error::ServerError { code, .. } => StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY),
        // Here oci-client keeps only the body's code.
        Error::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
            Some(Code::NameUnknown | Code::ManifestUnknown | Code::BlobUnknown | Code::NotFound) => {
                StatusCode::NOT_FOUND
            }
            Some(Code::Denied | Code::Unauthorized) => StatusCode::FORBIDDEN,
            Some(Code::Toomanyrequests) => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::BAD_REQUEST,
        },
        other => return anyhow!("the registry's answer is not valid: {other}"),
    };
    Answered(status).into()
}
