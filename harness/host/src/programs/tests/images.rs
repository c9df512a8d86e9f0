//! Takes controllers out of images in a real registry on loopback.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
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
use crate::programs::{Program, Programs, download::Downloader, image::architecture};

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

    fn push_image(&self, tag: &str, architecture: &str, layers: &[Value]) -> Value {
        let config = self.push_blob("application/vnd.oci.image.config.v1+json", "{}".into());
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
