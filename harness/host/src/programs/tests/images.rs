//! Takes controllers out of images in a real registry on loopback, and asks it about images.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use driftsim_core::recording::probe::{FoundImage, ImageAnswer};
use flate2::{Compression, write::GzEncoder};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, SigningKey};
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{
    assert_says, failure, hidden, programs,
    servers::{Registry, TestServer, reply},
};
use crate::{
    programs::{Program, Programs, download::Downloader, image::architecture},
    sources::{ImageQuestion, NamedBy, SourceMirror, Sources},
};

const NAME: &str = "proxy/fluxcd/helm-controller";
const BINARY: &str = "usr/local/bin/helm-controller";

/// A registry that demands bearer tokens, as the public one does, and the service that hands them out.
struct Images {
    registry: Registry,
    tokens: TestServer,
    token: String,
}

impl Images {
    fn start() -> Self {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
        let issuer = CertificateParams::default().self_signed(&key).unwrap();
        let header = json!({"typ": "JWT", "alg": "ES256", "x5c": [BASE64_STANDARD.encode(issuer.der())]});
        let access = json!([{"type": "repository", "name": NAME, "actions": ["pull", "push"]}]);
        let claims = json!({"iss": "issuer", "aud": "images", "exp": u32::MAX, "access": access});
        let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = raw_signature(&key.sign(signed.as_bytes()).unwrap());
        let token = format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature));
        let answer = reply(200, "", json!({"token": token}).to_string().as_bytes());
        let tokens = TestServer::start(move |_, _| answer.clone());
        let roots = tempfile::NamedTempFile::new().unwrap();
        fs::write(&roots, issuer.pem()).unwrap();
        let realm = format!("http://{}/token", tokens.address);
        let auth = json!({"realm": realm, "service": "images", "issuer": "issuer", "rootcertbundle": roots.path()});
        Self { registry: Registry::start(&json!({"token": auth})), tokens, token }
    }

    fn send(&self, request: impl FnOnce(&Client, String) -> RequestBuilder) -> Response {
        let client = Downloader::new(&hidden()).unwrap().client;
        let response = request(&client, format!("http://{}/v2/{NAME}", self.registry.host))
            .bearer_auth(&self.token)
            .send()
            .unwrap();
        assert!(response.status().is_success(), "{:?}", response.text());
        response
    }

    fn push_blob(&self, kind: &str, bytes: Vec<u8>) -> Value {
        let descriptor = describe(kind, &bytes);
        let started = self.send(|client, base| client.post(format!("{base}/blobs/uploads/")));
        let location = started.headers()["location"].to_str().unwrap();
        let digest = descriptor["digest"].as_str().unwrap();
        self.send(|client, _| client.put(format!("{location}&digest={digest}")).body(bytes));
        descriptor
    }

    fn push_manifest(&self, tag: &str, kind: &str, mut manifest: Value) -> Value {
        manifest["schemaVersion"] = 2.into();
        manifest["mediaType"] = kind.into();
        let body = manifest.to_string();
        self.send(|client, base| {
            client.put(format!("{base}/manifests/{tag}")).header("content-type", kind).body(body.clone())
        });
        describe(kind, body.as_bytes())
    }

    fn push_layer(&self, path: &str, content: &str) -> Value {
        let mut layer = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        layer.append_data(&mut header, path, content.as_bytes()).unwrap();
        self.push_blob("application/vnd.oci.image.layer.v1.tar+gzip", layer.into_inner().unwrap().finish().unwrap())
    }

    /// Pushes an image whose user is named like its tag.
    fn push_image(&self, tag: &str, architecture: &str, layers: &[Value]) -> Value {
        let config = json!({"os": "linux", "architecture": architecture, "config": {"User": tag}});
        let config = self.push_blob("application/vnd.oci.image.config.v1+json", config.to_string().into());
        let manifest = json!({"config": config, "layers": layers});
        let mut image = self.push_manifest(tag, "application/vnd.oci.image.manifest.v1+json", manifest);
        image["platform"] = json!({"os": "linux", "architecture": architecture});
        image
    }

    fn push_index(&self, images: &[Value]) {
        self.push_manifest("v1.5.5", "application/vnd.oci.image.index.v1+json", json!({"manifests": images}));
    }

    fn stored(&self, descriptor: &Value) -> PathBuf {
        let hash = &descriptor["digest"].as_str().unwrap()["sha256:".len()..];
        self.registry.storage.path().join(format!("docker/registry/v2/blobs/sha256/{}/{hash}/data", &hash[..2]))
    }

    fn programs(&self, cache: &TempDir) -> Programs {
        programs(cache.path(), false, &[("DRIFTSIM_IMAGE_MIRROR", &format!("{}/proxy", self.registry.host))])
    }
}

fn describe(kind: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": kind, "size": bytes.len(), "digest": format!("sha256:{}", hex::encode(Sha256::digest(bytes)))})
}

/// A token wants the two numbers of an ECDSA signature side by side, not in DER.
fn raw_signature(der: &[u8]) -> Vec<u8> {
    let (r, rest) = der[4..].split_at(der[3].into());
    [r, &rest[2..]].iter().flat_map(|number| [&[0; 32], *number].concat().split_off(number.len())).collect()
}

#[test]
#[ignore = "needs docker-registry on PATH"]
fn a_controller_comes_from_this_platforms_image_in_the_registry() {
    let images = Images::start();
    let cache = TempDir::new().unwrap();
    let layers =
        [(BINARY, "replaced"), (BINARY, "ours"), ("etc/passwd", "")].map(|(path, text)| images.push_layer(path, text));
    let other = images.push_image("other", "s390x", &[images.push_layer(BINARY, "other")]);
    images.push_index(&[other, images.push_image("ours", architecture(), &layers)]);

    let programs = images.programs(&cache);
    assert!(programs.find(Program::HelmController).unwrap().is_none());
    let installed = programs.get(Program::HelmController, None).unwrap();
    assert_eq!((&*fs::read_to_string(&installed.path).unwrap(), &*installed.version), ("ours", "1.5.5"));
    assert_ne!(installed.path.metadata().unwrap().permissions().mode() & 0o100, 0);
    assert_eq!(programs.find(Program::HelmController).unwrap().unwrap().path, installed.path);
    assert_eq!(images.tokens.count("?scope=repository%3Aproxy%2Ffluxcd%2Fhelm-controller%3Apull&service=images"), 1);
}

#[test]
#[ignore = "needs docker-registry on PATH"]
fn a_missing_or_damaged_image_in_the_registry_installs_nothing() {
    let images = Images::start();
    let cache = TempDir::new().unwrap();
    let refused = |message| {
        assert_says(&failure(images.programs(&cache).get(Program::HelmController, None)), message);
        assert!(images.programs(&cache).find(Program::HelmController).unwrap().is_none());
    };
    refused("manifest of v1.5.5: the registry answered 404 Not Found");

    images.push_image("v1.5.5", architecture(), &[images.push_layer("etc/passwd", "")]);
    refused("holds no /usr/local/bin/helm-controller");

    let layers = [images.push_layer(BINARY, "ours")];
    images.push_index(&[images.push_image("other", "s390x", &layers)]);
    refused("is not built for linux/");

    let image = images.push_image("ours", architecture(), &layers);
    images.push_index(std::slice::from_ref(&image));
    fs::write(images.stored(&layers[0]), vec![0; layers[0]["size"].as_u64().unwrap() as usize]).unwrap();
    refused("its SHA-256 is");

    let manifest = fs::read_to_string(images.stored(&image)).unwrap();
    fs::write(images.stored(&image), manifest.replace("tar+gzip", "tar+zstd")).unwrap();
    refused("Invalid digest");
}

/// Offline sources that know no login, and keep their cache in `cache`.
fn offline_sources(cache: &TempDir) -> Sources {
    Sources::with_environment(programs(cache.path(), true, &[]).into(), []).unwrap()
}

fn ask(sources: &Sources, image: &str) -> Option<ImageAnswer> {
    let question =
        ImageQuestion { image: image.into(), wants_platforms: true, wants_user: true, has_pull_secret: false };
    sources.image(&question, NamedBy::Change).unwrap()
}

#[test]
#[ignore = "needs docker-registry on PATH"]
fn the_registry_tells_whether_an_image_exists_and_its_platforms_and_user() {
    let images = Images::start();
    let layers = [images.push_layer("a", "")];
    let mut attestation = images.push_image("attestation", "unknown", &layers);
    attestation["platform"]["os"] = "unknown".into();
    let usual = images.push_image("1000", "amd64", &layers);
    images.push_index(&[attestation, images.push_image("nobody", "arm64", &layers), usual.clone()]);
    let cache = TempDir::new().unwrap();
    let sources = offline_sources(&cache);
    let host = &images.registry.host;
    let found = |platforms: &[&str], user: &str| {
        let platforms = Some(platforms.iter().map(ToString::to_string).collect());
        Some(ImageAnswer::Found(FoundImage { platforms, user: Some(user.into()) }))
    };
    let both = found(&["linux/amd64", "linux/arm64"], "1000");
    assert_eq!(ask(&sources, &format!("{host}/{NAME}:v1.5.5")), both);
    assert_eq!(ask(&sources, &format!("{host}/{NAME}:nobody")), found(&["linux/arm64"], "nobody"));
    let pinned = format!("{host}/{NAME}:any@{}", usual["digest"].as_str().unwrap());
    assert_eq!(ask(&sources, &pinned), found(&["linux/amd64"], "1000"));
    assert_eq!(ask(&sources, &format!("{host}/{NAME}:v9")), Some(ImageAnswer::Missing));
    // The token is for another repository.
    assert!(matches!(ask(&sources, &format!("{host}/private:1")), Some(ImageAnswer::Unknown { .. })));

    // A later run finds the facts by their digest, also through a mirror.
    fs::remove_file(images.stored(&usual)).unwrap();
    let later = offline_sources(&cache);
    later.add_mirrors(&[SourceMirror::new("images.test", &format!("oci://{host}/proxy"), cache.path()).unwrap()]);
    assert_eq!(ask(&later, "images.test/fluxcd/helm-controller:v1.5.5"), both);
}

#[test]
fn only_a_registrys_own_not_found_means_that_an_image_is_missing() {
    let cache = TempDir::new().unwrap();
    let sources = offline_sources(&cache);
    let answer = |greeting: u16, status: u16, has_pull_secret: bool| {
        let server =
            TestServer::start(move |request, _| reply(if request.path == "/v2/" { greeting } else { status }, "", b""));
        let question =
            ImageQuestion { image: format!("{}/web:1", server.address), has_pull_secret, ..Default::default() };
        sources.image(&question, NamedBy::Change).unwrap().unwrap()
    };
    assert_eq!(answer(200, 404, false), ImageAnswer::Missing);
    for (greeting, status, has_pull_secret) in [
        (200, 401, false),
        (200, 403, false),
        (200, 429, false),
        (200, 503, false),
        (404, 404, false),
        (200, 404, true),
    ] {
        assert!(
            matches!(answer(greeting, status, has_pull_secret), ImageAnswer::Unknown { .. }),
            "{greeting} {status}"
        );
    }
    assert_eq!(ask(&sources, "registry.example.test/web:1"), None);
    assert_eq!(ask(&sources, "nginx:1"), Some(ImageAnswer::Unknown { reason: "--offline".into() }));
}

#[test]
fn a_bundle_reaches_only_a_registry_that_the_settings_name() {
    let cache = TempDir::new().unwrap();
    let sources = offline_sources(&cache);
    let server = TestServer::start(|request, _| reply(if request.path == "/v2/" { 200 } else { 404 }, "", b""));
    let question = ImageQuestion { image: format!("{}/web:1", server.address), ..Default::default() };
    assert!(matches!(sources.image(&question, NamedBy::Bundle).unwrap(), Some(ImageAnswer::Unknown { .. })));
    assert_eq!(server.count("/"), 0);
    sources.add_registries(&[server.address.to_string()]);
    assert_eq!(sources.image(&question, NamedBy::Bundle).unwrap(), Some(ImageAnswer::Missing));
}
