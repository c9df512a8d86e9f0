//! Reads tags, manifests and layers from one repository of a registry.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, anyhow};
use bytes::{Buf, Bytes};
use driftsim_core::chart_ref::Address;
use futures_util::{StreamExt, stream::BoxStream};
use oci_client::{
    Client, Reference, RegistryOperation,
    client::{ClientConfig, ClientProtocol},
    errors::{DigestError, OciDistributionError, OciErrorCode},
    manifest::{OciDescriptor, OciManifest},
    secrets::RegistryAuth,
};
use reqwest::{StatusCode, Url, blocking::RequestBuilder};

use super::{identity, refusal::Answered, throttle};
use crate::{clock::Wait, runtime::runtime};

/// How long a registry is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// The run needs the answer, so a long silence and a limit on requests are waited out.
    Needed,
    /// The run can go on without the answer.
    Optional,
}

impl Patience {
    /// The longest silence that is waited out.
    pub(super) fn stall(self) -> Duration {
        match self {
            Self::Needed => Duration::from_secs(60),
            Self::Optional => Wait::ImageLookup.unscaled(),
        }
    }
}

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
    patience: Patience,
}

impl RegistryRepository {
    /// Logs in to the repository at this address. As for pulls, a registry on loopback may speak plain HTTP. One that
    /// speaks TLS refuses that at once.
    pub(super) fn at(address: &Address, login: Login, patience: Patience) -> Result<Self> {
        let host = if address.host() == "docker.io" { "registry-1.docker.io" } else { address.host() };
        let direct = address.is_on_this_machine();
        let greeting = || identity::client(true, patience.stall()).ok()?.get(format!("http://{host}/v2/")).send().ok();
        let is_plain = address.scheme() == "http"
            || (direct && greeting().is_some_and(|response| response.status() != StatusCode::BAD_REQUEST));
        let registry = Url::parse(&format!("{}://{host}", if is_plain { "http" } else { "https" }))?;
        Self::open(&registry, address.path(), login, direct, patience)
    }

    /// Logs in. The path of `registry` is a prefix of the repository's name. With `direct`, no proxy is used.
    pub fn open(registry: &Url, name: &str, login: Login, direct: bool, patience: Patience) -> Result<Self> {
        let runtime = runtime();
        let plain_client = identity::client(direct, patience.stall())?;
        let name = format!("{}{name}", registry.path()).trim_start_matches('/').to_string();
        let auth = match login {
            Login::Anonymous => RegistryAuth::Anonymous,
            Login::Password(name, password) => RegistryAuth::Basic(name, password),
            Login::AccessToken(token) => RegistryAuth::Bearer(token),
            Login::IdentityToken(token) => identity::trade(registry, &name, &token, &plain_client)?,
        };
        let client = Client::try_from(ClientConfig {
            protocol: if registry.scheme() == "http" { ClientProtocol::Http } else { ClientProtocol::Https },
            read_timeout: Some(patience.stall()),
            connect_timeout: Some(patience.stall()),
            user_agent: concat!("driftsim/", env!("CARGO_PKG_VERSION")),
            // The environment's proxies give way only to another. This one is for no host.
            http_proxy: direct.then(|| registry.to_string()),
            no_proxy: direct.then(|| "*,0.0.0.0/0,::/0".into()),
            ..ClientConfig::default()
        });
        let client = client.context("cannot set up HTTPS; are CA certificates installed?")?;
        let reference = Reference::with_tag(registry.authority().into(), name, String::new());
        let token = runtime.block_on(client.auth(&reference, &auth, RegistryOperation::Pull)).map_err(plain)?;
        let probe = plain_client.get(registry.join(&format!("/v2/{}/tags/list?n=1", reference.repository()))?);
        let probe = match (token, &auth) {
            (Some(token), _) => probe.bearer_auth(token),
            (None, RegistryAuth::Basic(name, password)) => probe.basic_auth(name, Some(password)),
            (None, _) => probe,
        };
        Ok(Self { client, reference, auth, probe, patience })
    }

    /// Makes a request. One that is needed is made again while the registry says that there are too many.
    fn ask<T, F: Future<Output = Result<T, OciDistributionError>>>(&self, request: impl Fn() -> F) -> Result<T> {
        let once = || runtime().block_on(request()).map_err(plain);
        match self.patience {
            Patience::Needed => throttle::patiently(once, || throttle::retry_after(&self.probe)),
            Patience::Optional => once(),
        }
    }

    fn reference_to(&self, tag_or_digest: &str) -> Reference {
        let make = if tag_or_digest.contains(':') { Reference::with_digest } else { Reference::with_tag };
        make(self.reference.registry().into(), self.reference.repository().into(), tag_or_digest.into())
    }

    /// Whether the server answers at `/v2/` as a registry does. Any web server says 404 of a manifest.
    pub(super) fn is_registry(&self) -> bool {
        let greet = || {
            let (client, request) = self.probe.try_clone()?.build_split();
            client.get(request.ok()?.url().join("/v2/").ok()?).send().ok()
        };
        greet().is_some_and(|answer| answer.status().is_success() || answer.status() == StatusCode::UNAUTHORIZED)
    }

    /// At most `count` tags, from the one after `last`.
    pub(super) fn page(&self, count: usize, last: Option<&str>) -> Result<Vec<String>> {
        Ok(self.ask(|| self.client.list_tags(&self.reference, &self.auth, Some(count), last))?.tags)
    }

    /// Fetches a manifest. It is verified against the digest that was asked for; for a tag, against the one that the
    /// registry states.
    pub fn manifest(&self, tag_or_digest: &str) -> Result<OciManifest> {
        let reference = self.reference_to(tag_or_digest);
        Ok(self.ask(|| self.client.pull_manifest(&reference, &self.auth))?.0)
    }

    /// The digest of a manifest. This is a HEAD request, which Docker Hub does not count as a pull.
    pub(super) fn digest(&self, tag_or_digest: &str) -> Result<String> {
        let reference = self.reference_to(tag_or_digest);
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
