//! What the gateway answers as a git server, a Helm repository, a registry and a web server. It only ever reads.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use driftsim_core::chart_ref::{Address, ChartRef};
use driftsim_host::{
    clock::Wait,
    sources::{Location, Sources, Tree, place},
};
use http::{Request, Response, StatusCode, header};
use hyper::ext::ReasonPhrase;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{definition::Problem, keys::digest};

/// The host of the trees that have been published.
const SERVED: &str = "https://git.driftsim.invalid";
/// The folder that the addresses in a served index put their charts in.
const CHARTS: &str = "/driftsim-charts/";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const LIMIT: Duration = Wait::LocalGit.unscaled();

/// Where the gateway serves the published trees of the git repository at `url`. A pattern stays one.
pub fn served_url(url: &str) -> String {
    format!("{SERVED}/{}", place(url).to_lowercase())
}

/// Refuses what a stranger's manifest must not make this machine fetch.
pub fn permit(sources: &Sources, address: &Address) -> Result<()> {
    let Location::Address(address) = sources.locate_address(address)? else { return Ok(()) };
    let host = address.host().split(':').next().unwrap_or_default().to_lowercase();
    let is_inside = [".svc", ".cluster.local"].iter().any(|end| host.ends_with(end));
    if address.scheme() == "file" || is_inside || host.starts_with("169.254.") || host == "metadata.google.internal" {
        bail!("{address} is an address inside a cluster or a machine\n  help: name a copy with --mirror");
    }
    Ok(())
}

/// Answers the gateway's requests from the run's sources, and remembers what it could not answer.
pub struct GatewayRoutes {
    sources: Arc<Sources>,
    /// The git refs of the trees that have been published.
    published: Mutex<BTreeSet<String>>,
    /// The manifests and layers that the registry has named so far, by digest.
    blobs: Mutex<BTreeMap<String, Bytes>>,
    /// The first failure since [`take_problem`](Self::take_problem) was last called.
    problem: Mutex<Option<Problem>>,
    /// Why each of these addresses could not be had here, although it may exist.
    withheld: Mutex<BTreeMap<String, String>>,
}

/// A media type and a body.
type TypedBody = (String, Bytes);

impl GatewayRoutes {
    pub fn new(sources: Arc<Sources>) -> Self {
        Self {
            sources,
            published: Mutex::default(),
            blobs: Mutex::default(),
            problem: Mutex::default(),
            withheld: Mutex::default(),
        }
    }

    /// Serves `tree` as a commit of the repository at `url`. Each repository is a git namespace of the one store, so a
    /// fetch brings only its own commits.
    pub fn publish(&self, url: &str, tree: &Tree) -> Result<()> {
        let name = format!("refs/namespaces/{}/refs/heads/tree-{}", digest(&served_url(url)), tree.commit);
        let mut published = self.published.lock().unwrap();
        if !published.contains(&name) {
            self.sources.store()?.args(["update-ref", &name, &tree.commit]).read(LIMIT)?;
            published.insert(name);
        }
        Ok(())
    }

    /// The first thing that could not be fetched since the last call.
    pub fn take_problem(&self) -> Option<Problem> {
        self.problem.lock().unwrap().take()
    }

    /// Why a file that a program's `message` names could not be had here.
    pub fn withheld(&self, message: &str) -> Option<String> {
        self.withheld.lock().unwrap().iter().find(|(url, _)| message.contains(*url)).map(|(_, why)| why.clone())
    }

    /// Answers one request for `site`. Any failure is a 404, since clients would try again after another status.
    pub fn answer(&self, site: &str, request: &Request<Bytes>) -> Response<Bytes> {
        let response = match self.find(site, request) {
            Ok((media, body)) => (Response::builder().header(header::CONTENT_TYPE, media))
                .header(header::CONTENT_LENGTH, body.len())
                .header("docker-content-digest", sha256(&body))
                .body(body),
            Err(error) => {
                let message = format!("{error:#}");
                self.problem.lock().unwrap().get_or_insert(Problem::of(error));
                // Of a schema that it could not get, Helm before 3.18.5 tells only the status line.
                let reason = ReasonPhrase::try_from(format!("Not Found: {site}{}", request.uri().path()));
                let reason = reason.unwrap_or(ReasonPhrase::from_static(b"Not Found"));
                Response::builder().status(StatusCode::NOT_FOUND).extension(reason).body(message.into())
            }
        };
        response.unwrap_or_default()
    }

    /// Tells by a request's path which kind of server is meant, and answers as that.
    fn find(&self, site: &str, request: &Request<Bytes>) -> Result<TypedBody> {
        let path = request.uri().path();
        let url = format!("{site}{path}");
        if let Some(repository) = url.strip_suffix("/info/refs").or(url.strip_suffix("/git-upload-pack")) {
            return self.git(repository, request);
        }
        if let Some(rest) = path.strip_prefix("/v2/").filter(|_| !path.contains(CHARTS) && !path.ends_with(".yaml")) {
            return self.registry(site.split_once("://").map_or(site, |(_, host)| host), rest);
        }
        let body = if let Some(repository) = url.strip_suffix("/index.yaml") {
            self.index(repository)?
        } else if let Some((repository, rest)) = url.split_once(CHARTS) {
            let (name, rest) = rest.split_once('/').context("no version is named")?;
            let repository = self.address(repository)?;
            let version = rest.split('/').next().unwrap_or_default();
            self.archive(
                &ChartRef::Http { repository, chart: name.into(), version: String::new() }
                    .at(&version.replace("%2B", "+"))?,
            )?
            .1
        } else {
            self.file(&url, request.uri().query())?
        };
        Ok(("application/octet-stream".into(), body))
    }

    /// Downloads a plain file, and notes why if that fails for any reason but a 404.
    fn file(&self, url: &str, query: Option<&str>) -> Result<Bytes> {
        let whole = query.map_or(url.into(), |query| format!("{url}?{query}"));
        let note = |error: &anyhow::Error| {
            if error.downcast_ref().and_then(reqwest::Error::status) != Some(StatusCode::NOT_FOUND) {
                self.withheld.lock().unwrap().insert(url.into(), format!("{error:#}"));
            }
        };
        self.address(&whole).and_then(|address| self.sources.download(&address)).map(Into::into).inspect_err(note)
    }

    fn address(&self, url: &str) -> Result<Address> {
        let address = Address::parse(url)?;
        permit(&self.sources, &address).map(|()| address)
    }

    /// Answers a request of git's smart HTTP protocol, for a published tree or for another repository.
    fn git(&self, url: &str, request: &Request<Bytes>) -> Result<TypedBody> {
        let git = self.sources.store()?;
        let (git, dir) = match url.strip_prefix(SERVED) {
            Some(rest) => (git.env("GIT_NAMESPACE", digest(&served_url(rest))), self.sources.store_dir()),
            None => {
                // Kustomize tries as a repository any address that it could not read as a file.
                let address = self.address(url)?;
                self.sources.refuse_this_machine(&address)?;
                (git, self.sources.bare_clone(&address)?)
            }
        };
        let command = git.args(["-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack", "--stateless-rpc"]).arg(dir);
        if request.uri().path().ends_with("/info/refs") {
            let refs = command.arg("--advertise-refs").read_bytes(LIMIT)?;
            let body = [b"001e# service=git-upload-pack\n0000", &refs[..]].concat();
            return Ok(("application/x-git-upload-pack-advertisement".into(), body.into()));
        }
        let mut asked = Vec::new();
        match request.headers().get(header::CONTENT_ENCODING) {
            Some(_) => flate2::read::GzDecoder::new(&request.body()[..]).read_to_end(&mut asked)?,
            None => (&request.body()[..]).read_to_end(&mut asked)?,
        };
        Ok(("application/x-git-upload-pack-result".into(), command.stdin(asked).read_bytes(LIMIT)?.into()))
    }

    /// The index.yaml of a Helm repository, whose charts' addresses lead back to the gateway.
    fn index(&self, repository: &str) -> Result<Bytes> {
        let mut entries = BTreeMap::<String, Vec<Value>>::new();
        for (name, version) in self.sources.index(&self.address(repository)?)? {
            let url = format!("{repository}{CHARTS}{name}/{version}/{name}-{version}.tgz");
            entries
                .entry(name.clone())
                .or_default()
                .push(json!({"apiVersion": "v2", "name": name, "version": version, "urls": [url]}));
        }
        Ok(json!({"apiVersion": "v1", "entries": entries}).to_string().into())
    }

    /// The chart's name and version, and its archive.
    fn archive(&self, reference: &ChartRef) -> Result<(Value, Bytes)> {
        let chart = self.sources.chart(reference)?;
        Ok((
            json!({"apiVersion": "v2", "name": chart.info.name, "version": chart.info.version}),
            chart.archive()?.into(),
        ))
    }

    /// Answers a request for tags, a manifest or a blob as an OCI registry. `path` is what follows `/v2/`.
    fn registry(&self, host: &str, path: &str) -> Result<TypedBody> {
        let address =
            |name: &str| self.address(&format!("oci://{}/{name}", host.replace("registry-1.docker.io", "docker.io")));
        let known = |digest: &str| self.blobs.lock().unwrap().get(digest).cloned();
        if let Some(name) = path.strip_suffix("/tags/list") {
            let chart = address(name)?;
            let (repository, last) = chart.split_last().context("no chart is named")?;
            let tags: Vec<String> =
                self.sources.versions(&repository, last)?.iter().map(|version| version.replace('+', "_")).collect();
            Ok(("application/json".into(), json!({"name": name, "tags": tags}).to_string().into()))
        } else if let Some((_, digest)) = path.split_once("/blobs/") {
            Ok(("application/octet-stream".into(), known(digest).context("no such blob")?))
        } else if let Some((name, tag)) = path.split_once("/manifests/") {
            if let Some(manifest) = known(tag) {
                return Ok((MANIFEST.into(), manifest));
            } else if tag.starts_with("sha256:") {
                bail!("{name} is pinned by a digest, and driftsim hands charts on only by their tags");
            }
            let (config, archive) =
                self.archive(&ChartRef::Oci { chart: address(name)?, version: String::new() }.at(tag)?)?;
            let blob = |media: &str, bytes: Bytes| {
                let entry = json!({"mediaType": media, "digest": sha256(&bytes), "size": bytes.len()});
                self.blobs.lock().unwrap().insert(sha256(&bytes), bytes);
                entry
            };
            let manifest = Bytes::from(
                json!({
                    "schemaVersion": 2, "mediaType": MANIFEST,
                    "config": blob("application/vnd.cncf.helm.config.v1+json", config.to_string().into()),
                    "layers": [blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive)],
                })
                .to_string(),
            );
            blob(MANIFEST, manifest.clone());
            Ok((MANIFEST.into(), manifest))
        } else {
            Ok(("application/json".into(), "{}".into()))
        }
    }
}

fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}
