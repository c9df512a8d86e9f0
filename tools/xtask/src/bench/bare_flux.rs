//! Flux's own controllers taking the steps of `driftsim upgrade`, with no checks.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use anyhow::{Result, ensure};
use driftsim_core::{
    object::{Object, items, text},
    yaml,
};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    inputs::VERSIONS,
    measure::run,
    plane::{BarePlane, free_port},
    programs::BenchPrograms,
};

/// The flags of both controllers: no ports for metrics or health, and short delays.
const FLAGS: &str = "--metrics-addr=0 --health-addr=0 --interval-jitter-percentage=0 --min-retry-delay=50ms \
    --max-retry-delay=2s --requeue-dependency=1s";
const REPOSITORY: &str = "/apis/source.toolkit.fluxcd.io/v1/namespaces/default/helmrepositories/app";
const RELEASE: &str = "/apis/helm.toolkit.fluxcd.io/v2/namespaces/default/helmreleases/app";
const PODS: &str = "/api/v1/namespaces/default/pods";

/// What is made before the clock starts: Flux's CRDs, and a chart repository on loopback.
pub struct BareFlux {
    crds: Vec<Value>,
    url: String,
}

impl BareFlux {
    /// Packages the two charts in `charts`, serves them, and exports Flux's CRDs.
    pub fn prepare(programs: &BenchPrograms, charts: &Path) -> Result<Self> {
        let served = charts.join("repository");
        let helm = programs.path("helm")?;
        let command = |program: &Path| {
            let mut command = Command::new(program);
            command.env_clear().env("HOME", charts).current_dir(charts);
            command
        };
        run(command(&helm).args(["package", "old", "new", "--destination"]).arg(&served))?;
        run(command(&helm).args(["repo", "index"]).arg(&served))?;
        let export = ["install", "--export", "--components=source-controller,helm-controller"];
        let manifests = run(command(&programs.path("flux")?).args(export))?;
        let objects = yaml::objects("flux", &manifests)?.into_iter().map(|document| document.value);
        Ok(Self {
            crds: objects.filter(|object| object["kind"] == "CustomResourceDefinition").collect(),
            url: serve(served)?,
        })
    }

    /// Starts a control plane and the controllers, then installs, upgrades twice and uninstalls.
    pub fn run(&self, programs: &BenchPrograms) -> Result<()> {
        let mut plane = BarePlane::start(programs)?;
        let path = |crd: &Value| {
            format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", text(&crd["metadata"]["name"]))
        };
        self.crds.iter().try_for_each(|crd| apply(&plane, &path(crd), crd))?;
        for crd in &self.crds {
            let established = |crd: Value| Object::from(crd).condition_is_true("Established");
            plane.wait("Flux's CRDs", |plane| Ok(plane.get(&path(crd))?.is_some_and(established)))?;
        }
        let address = format!("127.0.0.1:{}", free_port()?);
        let storage = format!("--storage-path=artifacts --storage-addr={address} --storage-adv-addr={address}");
        fs::create_dir(plane.dir().join("artifacts"))?;
        plane.serve(&programs.path("source-controller")?, &format!("{FLAGS} {storage}"))?;
        plane.serve(&programs.path("helm-controller")?, FLAGS)?;
        let repository = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "app"},
            "spec": {"url": self.url, "interval": "1h"},
        });
        apply(&plane, REPOSITORY, &repository)?;
        for (token, version) in [("1", VERSIONS[0]), ("2", VERSIONS[1]), ("3", VERSIONS[1])] {
            apply(&plane, RELEASE, &release(version, token))?;
            plane.wait("the HelmRelease", |plane| {
                start_pods(plane).and_then(|()| is_delivered(plane, version, token))
            })?;
        }
        plane.send(Method::DELETE, RELEASE, "json", &Value::Null)??;
        plane.wait("the uninstall", |plane| Ok(plane.get(RELEASE)?.is_none()))
    }
}

/// The HelmRelease for a chart version. A new `token` asks for a new pass.
fn release(version: &str, token: &str) -> Value {
    let chart = json!({"chart": "app", "version": version, "sourceRef": {"kind": "HelmRepository", "name": "app"}});
    json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
        "metadata": {"name": "app", "annotations": {"reconcile.fluxcd.io/requestedAt": token}},
        "spec": {"interval": "1h", "timeout": "60s", "chart": {"spec": chart}},
    })
}

/// Applies an object on the server at its API `path`.
fn apply(plane: &BarePlane, path: &str, object: &Value) -> Result<()> {
    plane.send(Method::PATCH, &format!("{path}?fieldManager=bench"), "apply-patch+yaml", object)?.map(drop)
}

/// Whether Flux has answered the request `token`, and has `version` ready.
fn is_delivered(plane: &BarePlane, version: &str, token: &str) -> Result<bool> {
    let release = Object::from(plane.get(RELEASE)?.unwrap_or_default());
    ensure!(!release.condition_is_true("Stalled"), "Flux gave up: {}", release["status"]["conditions"]);
    Ok(release["status"]["lastHandledReconcileAt"] == token
        && release["status"]["history"][0]["chartVersion"] == version
        && release.condition_is_true("Ready"))
}

/// Marks the pending pods as running and ready. Flux waits for pods, and there is no node to start them.
fn start_pods(plane: &BarePlane) -> Result<()> {
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    let pods = plane.get(PODS)?.unwrap_or_default();
    for pod in items(&pods["items"]).iter().filter(|pod| pod["status"]["phase"] == "Pending") {
        let path = format!("{PODS}/{}/status", text(&pod["metadata"]["name"]));
        // A refusal means that the pod has just gone.
        plane.send(Method::PATCH, &path, "merge-patch+json", &ready).map(drop)?;
    }
    Ok(())
}

/// Serves the files in a folder until the process ends. Returns the URL.
fn serve(dir: PathBuf) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head: Vec<String> = head.collect();
            let name = head.first().and_then(|line| Path::new(line.split(' ').nth(1)?).file_name());
            let body = name.and_then(|name| fs::read(dir.join(name)).ok());
            let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
            let head = format!("HTTP/1.0 {status}\r\n\r\n");
            let _ = stream.write_all(&[head.as_bytes(), &body.unwrap_or_default()].concat());
        }
    });
    Ok(url)
}
