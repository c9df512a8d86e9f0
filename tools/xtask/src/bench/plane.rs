//! A control plane with driftsim's programs and their speed flags, and nothing that serves a check: no audit log,
//! no watches and no node.

use std::{
    fs::{self, File},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256};
use reqwest::{Certificate, Method, blocking::Client};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    measure::{KillOnDrop, poll},
    programs::BenchPrograms,
};

const ETCD: &str = "--listen-client-urls=unix://etcd:0 --advertise-client-urls=unix://etcd:0 \
    --listen-peer-urls=unix://peer:0 --initial-advertise-peer-urls=unix://peer:0 \
    --initial-cluster=default=unix://peer:0 --data-dir=etcd --unsafe-no-fsync --enable-grpc-gateway=false \
    --logger=zap --log-level=error --heartbeat-interval=10 --election-timeout=50";

const API_SERVER: &str = "--bind-address=127.0.0.1 --advertise-address=203.0.113.1 \
    --service-cluster-ip-range=192.0.2.0/24 --tls-cert-file=serving.crt --tls-private-key-file=serving.key \
    --token-auth-file=tokens.csv --anonymous-auth=false --authorization-mode=RBAC --allow-privileged=true \
    --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=accounts.pub \
    --service-account-signing-key-file=accounts.key --endpoint-reconciler-type=none --watch-cache=false \
    --etcd-compaction-interval=0 --etcd-count-metric-poll-period=0 --etcd-db-metric-poll-interval=0 \
    --enable-priority-and-fairness=false --feature-gates=APIServerIdentity=false --profiling=false";

const MANAGER: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=1000 \
    --kube-api-burst=2000 --feature-gates=WatchListClient=false \
    --controllers=deployment,replicaset,garbagecollector,namespace,serviceaccount";

/// A running etcd, API server and controller manager. Dropping it stops them.
pub struct BarePlane {
    /// Each running server, after the path of its log.
    servers: Vec<(PathBuf, KillOnDrop)>,
    client: Client,
    url: String,
    token: String,
    dir: TempDir,
}

impl BarePlane {
    /// Starts the control plane, and returns when the API server is ready. The controller manager is still starting
    /// then.
    pub fn start(programs: &BenchPrograms) -> Result<Self> {
        #[allow(deprecated, reason = "ring is driftsim's one provider")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let dir = tempfile::Builder::new().prefix("bench-").tempdir()?;
        let port = free_port()?;
        fs::set_permissions(&dir, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let url = format!("https://127.0.0.1:{port}");
        let (authority, token) = write_credentials(dir.path(), &url)?;
        let client = Client::builder().no_proxy().tls_certs_only([Certificate::from_pem(authority.as_bytes())?]);
        let mut plane = Self { servers: Vec::new(), client: client.build()?, url, token, dir };
        let socket = plane.dir().join("etcd:0");
        plane.serve(&programs.path("etcd")?, ETCD)?;
        plane.wait("etcd", |_| Ok(socket.exists()))?;
        let own = format!("--secure-port={port} --etcd-servers=unix://{}", socket.display());
        plane.serve(&programs.path("kube-apiserver")?, &format!("{API_SERVER} {own}"))?;
        plane.wait("the API server", |plane| Ok(plane.get("/readyz").is_ok_and(|answer| answer.is_some())))?;
        plane.serve(&programs.path("kube-controller-manager")?, MANAGER)?;
        Ok(plane)
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A command whose clean environment points at this control plane.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.dir()).env("HOME", self.dir()).env("TMPDIR", self.dir());
        command.env("KUBECONFIG", self.dir().join("kubeconfig")).env("GOGC", "400");
        command
    }

    /// Starts a program that runs until the plane is dropped.
    pub fn serve(&mut self, program: &Path, flags: &str) -> Result<()> {
        let log = self.dir().join(program.file_name().context("a program has a name")?).with_extension("log");
        let mut command = self.command(program);
        command.args(flags.split_whitespace()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        self.servers.push((log, KillOnDrop(command.spawn()?)));
        Ok(())
    }

    /// Waits until a condition holds, and fails if a server ends meanwhile.
    pub fn wait(&mut self, what: &str, mut holds: impl FnMut(&Self) -> Result<bool>) -> Result<()> {
        poll(what, || {
            for (log, server) in &mut self.servers {
                if let Some(status) = server.0.try_wait()? {
                    bail!("a server ended with {status}\n{}", fs::read_to_string(log)?.lines().last().unwrap_or(""));
                }
            }
            holds(self)
        })
    }

    /// Reads an API path. Returns `None` if the server does not answer with success.
    pub fn get(&self, path: &str) -> Result<Option<Value>> {
        Ok(self.send(Method::GET, path, "json", &Value::Null)?.ok())
    }

    /// Sends a request, and returns the answer or the refusal. `media` is what follows `application/` in its content
    /// type.
    pub fn send(&self, method: Method, path: &str, media: &str, body: &Value) -> Result<Result<Value>> {
        let request = self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = request.header("content-type", format!("application/{media}")).body(body).send()?;
        let status = response.status();
        let text = response.text()?;
        let answer = serde_json::from_str(&text).unwrap_or_default();
        Ok(if status.is_success() { Ok(answer) } else { Err(anyhow::anyhow!("{path}: {status}: {text}")) })
    }
}

/// A loopback port that is free at this moment.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Writes the certificates, keys, token file and kubeconfig into `dir`. Returns the authority's certificate and the
/// token.
fn write_credentials(dir: &Path, url: &str) -> Result<(String, String)> {
    let new_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "bench");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, new_key()?)?;
    let key = new_key()?;
    let accounts = new_key()?;
    let serving = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &authority)?;
    let token = fs::read_to_string("/proc/sys/kernel/random/uuid")?.trim().to_string();
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "bench",
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "clusters": [{"name": "bench", "cluster": {"server": url, "certificate-authority": "ca.crt"}}],
        "users": [{"name": "bench", "user": {"token": token}}],
    });
    for (name, content) in [
        ("ca.crt", authority.pem()),
        ("serving.crt", serving.pem()),
        ("serving.key", key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens.csv", format!("{token},bench,bench,system:masters\n")),
        ("kubeconfig", kubeconfig.to_string()),
    ] {
        fs::write(dir.join(name), content)?;
    }
    Ok((authority.pem(), token))
}
