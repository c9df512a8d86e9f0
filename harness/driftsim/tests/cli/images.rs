//! What a registry on loopback says of images, and what the simulated kubelet makes of that.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    support::Project,
    workflows::history::{git, release},
};

/// A registry that has the tags `root` and `1000` in every repository, each with that user.
struct ScriptedRegistry {
    host: String,
    /// The first line of each request so far.
    requests: Arc<Mutex<Vec<String>>>,
}

impl ScriptedRegistry {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Self { host: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = registry.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let Some(line) = head.first() else { continue };
                requests.lock().unwrap().push(line.clone());
                let name = line.split(' ').nth(1).and_then(|path| path.rsplit('/').next()).unwrap_or_default();
                let (status, body) = content(name).map_or((404, String::new()), |body| (200, body));
                let length = body.len();
                let digest =
                    if status == 200 { format!("Docker-Content-Digest: {}\r\n", digest(&body)) } else { String::new() };
                let body = if line.starts_with("HEAD") { "" } else { &body };
                write!(
                    stream,
                    "HTTP/1.1 {status} -\r\n{digest}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
                )
                .ok();
            }
        });
        registry
    }
}

fn digest(content: &str) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

/// The greeting, the manifest or the configuration that the last part of a path names.
fn content(name: &str) -> Option<String> {
    let mut files = vec![(String::new(), "{}".to_string())];
    for user in ["root", "1000"] {
        let config = json!({"os": "linux", "architecture": "amd64", "config": {"User": user}}).to_string();
        let descriptor = json!({"mediaType": "application/vnd.oci.image.config.v1+json", "size": config.len(), "digest": digest(&config)});
        let kind = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({"schemaVersion": 2, "mediaType": kind, "config": descriptor, "layers": []}).to_string();
        files.extend([(user.into(), manifest.clone()), (digest(&manifest), manifest), (digest(&config), config)]);
    }
    files.into_iter().find(|(own, _)| own == name).map(|(_, body)| body)
}

/// A Deployment that must not run as root, and whose pods restart with each version of the chart if `restarts`.
fn workload(name: &str, image: &str, restarts: bool) -> String {
    let version = if restarts { "{{ .Chart.Version }}" } else { "any" };
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}, version: '{version}'}}}}
    spec:
      securityContext: {{runAsNonRoot: true}}
      containers: [{{name: main, image: '{image}'}}]
"
    )
}

#[test]
fn a_missing_image_and_a_root_user_stop_the_pods_that_start_and_replay_needs_no_registry() {
    let registry = ScriptedRegistry::start();
    let host = &registry.host;
    let version = |tag: &str| {
        [
            workload("web", &format!("{host}/web:{tag}"), false),
            workload("restarted", &format!("{host}/tool:vanished"), true),
            workload("untouched", &format!("{host}/idle:vanished"), false),
            // Its old pods ran as they are, so the user's cluster gives them a user.
            workload("mutated", &format!("{host}/proxy:root"), true),
        ]
    };
    let project = Project::new();
    project.chart("a", "1.0.0", &version("1000").each_ref().map(String::as_str));
    project.chart("b", "2.0.0", &version("root").each_ref().map(String::as_str));
    let expected = ["error stuck-rollout Deployment/restarted upgrade", "error stuck-rollout Deployment/web upgrade"];
    let run = project.driftsim("upgrade a b --format json --out out").exits(1);
    assert_eq!(run.summary(), expected);
    assert!(
        run.stdout.contains("tool:vanished`, which its registry does not have") && run.stdout.contains("runs as root")
    );
    let asked = std::mem::take(&mut *registry.requests.lock().unwrap());
    assert!(asked.iter().all(|request| !request.contains("/idle/")), "{asked:?}");

    let recording = run.trials()[0]["recording"].as_str().unwrap().to_string();
    assert_eq!(project.driftsim(&format!("replay out/{recording} --format json")).exits(1).summary(), expected);
    assert_eq!(*registry.requests.lock().unwrap(), Vec::<String>::new());
}

#[test]
fn a_gate_warns_of_its_own_unpushed_image_and_asks_no_registry_that_only_the_change_names() {
    let known = ScriptedRegistry::start();
    let strangers = ScriptedRegistry::start();
    let own = workload("web", &format!("{}/app:{{{{ .Chart.Version }}}}", known.host), false);
    let project = Project::new();
    project.chart("app", "1.0.0", &[&own]);
    release(&project, "v1.0.0");
    for args in ["branch --move main", "checkout -b change"] {
        git(&project, args);
    }
    project.chart("app", "1.1.0", &[&own, &workload("extra", &format!("{}/extra:none", strangers.host), false)]);
    project.write("driftsim.yaml", format!("registries: ['{}']", strangers.host));
    for args in ["add --all", "commit --message=change"] {
        git(&project, args);
    }
    let run = project.driftsim("gate --since main --strict --format json").exits(0);
    // The registry lacks the released image too, which is no fault of the change.
    for step in ["upgrade", "rollback"] {
        assert!(run.summary().contains(&format!("warning stuck-rollout Deployment/web {step}")), "{}", run.stdout);
    }
    assert!(run.stdout.contains("is asked only if the settings list it"), "{}", run.stdout);
    assert_eq!(*strangers.requests.lock().unwrap(), Vec::<String>::new());
}
