//! As much of the OCI distribution API as an anonymous pull needs.

use std::{io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use reqwest::{
    StatusCode, Url,
    blocking::RequestBuilder,
    header::{ACCEPT, WWW_AUTHENTICATE},
};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::download::{Downloader, Expected, server};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

/// What the specification asks registries to accept for a manifest.
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;

/// An index has `manifests`, and an image has `layers`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Manifest {
    pub manifests: Vec<Descriptor>,
    pub layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    pub platform: Option<Platform>,
}

#[derive(Deserialize)]
pub(super) struct Platform {
    pub os: String,
    pub architecture: String,
}

pub(super) struct Repository<'a> {
    downloader: &'a Downloader,
    base: Url,
    token: Option<String>,
}

impl<'a> Repository<'a> {
    /// The path of `registry` is a prefix of the repository's name.
    pub(super) fn new(downloader: &'a Downloader, registry: &Url, name: &str) -> Result<Self> {
        Ok(Self { downloader, base: registry.join(&format!("/v2{}{name}/", registry.path()))?, token: None })
    }

    /// Verified against the digest that was asked for; for a tag, against the one that the registry states.
    pub(super) fn manifest(&mut self, reference: &str) -> Result<Manifest> {
        let url = self.base.join(&format!("manifests/{reference}"))?;
        let ask = |this: &Self| this.downloader.ask(|| this.get(&url).header(ACCEPT, MANIFEST_TYPES));
        let mut response = ask(self)?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
            self.token = Some(self.anonymous_token(challenge.unwrap_or_default())?);
            response = ask(self)?;
        }
        ensure!(response.status().is_success(), "the registry answered {} for {reference}", response.status());
        let stated = response.headers().get("docker-content-digest").and_then(|value| value.to_str().ok());
        let expected = Some(reference).filter(|reference| reference.contains(':')).or(stated).map(String::from);
        let body = document(response)?;
        let found = format!("sha256:{}", hex::encode(Sha256::digest(&body)));
        if let Some(expected) = expected {
            ensure!(found == expected, "the manifest's digest is {found}, but must be {expected}");
        }
        serde_json::from_slice(&body).context("the registry's manifest is malformed")
    }

    pub(super) fn save_blob(&self, blob: &Descriptor, label: &str, to: &Path) -> Result<()> {
        let sha256 = blob.digest.strip_prefix("sha256:").context("a layer's digest is no SHA-256")?;
        let url = self.base.join(&format!("blobs/{}", blob.digest))?;
        self.downloader.save(|| self.get(&url), &Expected { label, size: blob.size, sha256 }, to)
    }

    /// reqwest drops the token when a redirect leads to another host.
    fn get(&self, url: &Url) -> RequestBuilder {
        self.token.iter().fold(self.downloader.client.get(url.clone()), RequestBuilder::bearer_auth)
    }

    fn anonymous_token(&self, challenge: &str) -> Result<String> {
        let parameter = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
        let realm = parameter("realm").filter(|_| challenge.to_lowercase().starts_with("bearer "));
        let mut url = Url::parse(realm.context("the registry wants a login, and images are pulled anonymously")?)?;
        url.query_pairs_mut()
            .extend_pairs(["service", "scope"].iter().filter_map(|name| Some((name, parameter(name)?))));
        let response = self.downloader.ask(|| self.downloader.client.get(url.clone()))?;
        ensure!(response.status().is_success(), "{} refused an anonymous token: {}", server(&url), response.status());
        let answer: Value = serde_json::from_slice(&document(response)?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token.map(Into::into).with_context(|| format!("{} sent no token", server(&url)))
    }
}

fn document(response: impl Read) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    response.take(MAX_DOCUMENT_BYTES).read_to_end(&mut body).context("the registry's answer broke off")?;
    Ok(body)
}
