//! Charts in Helm repositories and registries, with each way to log in.

use std::{fs, os::unix::fs::PermissionsExt};

use driftsim_core::chart_ref::ChartRef;
use driftsim_host::sources::Naming;
use serde_json::json;

use super::{Machine, snapshot};
use crate::servers::{ENCODED_LOGIN, HTPASSWD, LIMIT, LOGIN, Registry, TestRequest, TestServer, reply};

impl Machine {
    /// Packages lib 1.0.0 and 1.1.0 into `served`.
    fn publish(&self) {
        for version in ["1.0.0", "1.1.0"] {
            self.chart("lib", version, "").helm().args(["package", "lib", "--destination=served"]).read(LIMIT).unwrap();
        }
    }

    fn serve_repository(&self) -> TestServer {
        self.publish();
        self.helm().args(["repo", "index", "served"]).read(LIMIT).unwrap();
        let root = self.dir.path().to_owned();
        TestServer::with_password(move |request| match fs::read(root.join(&request.path[1..])) {
            Ok(body) => reply(200, "", &body),
            Err(_) => reply(404, "", b""),
        })
    }

    fn log_in(&self, args: &[&str]) {
        let (user, password) = LOGIN.split_once(':').unwrap();
        self.helm().args(args).flag("username", user).flag("password", password).read(LIMIT).unwrap();
    }

    fn versions(&self, source: &str) -> anyhow::Result<Vec<String>> {
        let (source, _) = ChartRef::parse_open(source, self.dir.path())?;
        let released = self.sources().released(&source, &Naming::default())?;
        Ok(released.iter().map(|one| one.chart.version().unwrap().into()).collect())
    }

    /// `app` takes the newest lib from `repository`, until Chart.lock names the older one.
    fn builds_dependency_from(&self, repository: &str) {
        let listed =
            |version| format!("dependencies: [{{name: lib, version: '{version}', repository: '{repository}'}}]");
        assert_eq!(self.chart("app", "1.0.0", &listed("1.x.x")).renders("app"), ["app-1.0.0", "lib-1.1.0"]);
        assert_eq!(self.write("app/Chart.lock", listed("1.0.0")).renders("app"), ["app-1.0.0", "lib-1.0.0"]);
        assert!(!self.path("app/charts").exists());
        fs::remove_dir_all(self.path("app")).unwrap();
    }
}

#[test]
fn a_helm_repository_gets_the_password_from_the_address() {
    let machine = Machine::new();
    let server = machine.serve_repository();
    let base = format!("http://{ENCODED_LOGIN}@{}", server.address);
    let charts = machine.sources();
    for version in ["1.0.0", "1.1.0"] {
        let chart = machine.get(&charts, &format!("{base}/served#lib@{version}")).unwrap();
        assert_eq!((&*chart.info.version, &chart.info.tag), (version, &None));
    }
    assert_eq!(server.count("index.yaml"), 1);
    machine.refuses(&format!("{base}/served#lib@3.0.0"), "lists no chart `lib` at version 3.0.0");
    machine.refuses(&format!("{base}/served#other@1.0.0"), "lists no chart `other`");
    machine.refuses(&format!("{base}/gone#lib@1.0.0"), "404 Not Found");
    machine.cannot_fetch(&format!("http://{}/served#lib@1.0.0", server.address), "log in with `helm repo add");
    machine.cannot_fetch(&format!("http://{ENCODED_LOGIN}@127.0.0.1:1#lib@1.0.0"), "connection refused");
}

#[test]
fn a_helm_repository_gets_the_password_that_the_users_helm_has() {
    let machine = Machine::new();
    let url = format!("http://{}/served", machine.serve_repository().address);
    machine.log_in(&["repo", "add", "team", &format!("{url}/")]);
    let before = snapshot(&machine.path("home"));
    assert_eq!(machine.renders(&format!("{url}#lib@1.0.0")), ["lib-1.0.0"]);
    assert_eq!(machine.versions(&format!("{url}#lib")).unwrap(), ["1.0.0", "1.1.0"]);
    assert_eq!(machine.versions(&format!("{url}#li")).unwrap(), [""; 0]);
    machine.builds_dependency_from(&url);
    machine.builds_dependency_from("@team");
    assert_eq!(snapshot(&machine.path("home")), before);
}

#[test]
#[ignore = "needs docker-registry on PATH"]
fn a_registry_gets_the_password_from_helm_docker_or_the_address() {
    let machine = Machine::new();
    machine.write("htpasswd", HTPASSWD).publish();
    let registry = Registry::start(&json!({"htpasswd": {"realm": "test", "path": machine.path("htpasswd")}}));
    let base = format!("oci://{}/team", registry.host);
    machine.log_in(&["registry", "login", "--plain-http", &registry.host]);
    let push = |file| machine.helm().args(["push", "--plain-http", file, &base]).output(LIMIT).unwrap();
    let pushed =
        ["served/lib-1.0.0.tgz", "served/lib-1.1.0.tgz"].map(push).map(|output| output.stdout + &output.stderr);
    let digest = pushed[0].lines().find_map(|line| line.strip_prefix("Digest: ")).unwrap();

    let before = snapshot(&machine.path("home"));
    for (asked, version, tag) in [("1.0.0", "1.0.0", Some("1.0.0")), ("^1", "1.1.0", None), (digest, "1.0.0", None)] {
        let info = machine.get(&machine.sources(), &format!("{base}/lib@{asked}")).unwrap().info.clone();
        assert_eq!((&*info.version, info.tag.as_deref()), (version, tag));
    }
    assert_eq!(machine.versions(&format!("{base}/lib")).unwrap(), ["1.0.0", "1.1.0"]);
    let client = reqwest::blocking::Client::new();
    let media = "application/vnd.oci.image.manifest.v1+json";
    let manifest = |tag: &str| format!("http://{ENCODED_LOGIN}@{}/v2/team/lib/manifests/{tag}", registry.host);
    let bytes = client.get(manifest("1.0.0")).header("accept", media).send().unwrap().bytes().unwrap();
    client.put(manifest("latest")).header("content-type", media).body(bytes).send().unwrap();
    assert_eq!(machine.get(&machine.sources(), &format!("{base}/lib@latest")).unwrap().info.version, "1.0.0");
    assert!(machine.versions(&format!("{base}/other")).unwrap_err().to_string().contains("has no chart at"));
    machine.builds_dependency_from(&base);
    machine.refuses(&format!("{base}/lib@3.0.0"), "not found");
    machine.refuses(&format!("{base}/other@1.0.0"), "not found");
    assert_eq!(snapshot(&machine.path("home")), before);

    let reference = format!("{base}/lib@1.0.0");
    let config = ".config/helm/registry/config.json";
    fs::remove_file(machine.path("home").join(config)).unwrap();
    machine.cannot_fetch(&reference, "log in with `helm registry login`");
    assert!(machine.versions(&format!("{base}/lib")).unwrap_err().to_string().contains("401"));
    assert_eq!(machine.renders(&reference.replace("://", &format!("://{ENCODED_LOGIN}@"))), ["lib-1.0.0"]);
    assert_eq!(machine.write("home/.docker/config.json", &before[config]).renders(&reference), ["lib-1.0.0"]);
}

/// A registry whose list of tags comes in two pages, and needs the token that `grants` hands out.
fn registry_with_tokens(grants: impl Fn(&TestRequest) -> bool + Send + 'static, after_the_end: u16) -> TestServer {
    TestServer::start(move |request, _| {
        let realm = format!("WWW-Authenticate: Bearer realm=\"http://{}/token\"\r\n", request.headers["host"]);
        let page = |tags: &[&str]| reply(200, "", json!({"name": "lib", "tags": tags}).to_string().as_bytes());
        match request.path.split_once("last=").map(|(_, last)| last) {
            _ if request.path.starts_with("/token") && grants(request) => reply(200, "", br#"{"access_token": "t"}"#),
            _ if request.headers.get("authorization").is_none_or(|sent| sent != "Bearer t") => reply(401, &realm, b""),
            None => page(&["1.10.0", "latest"]),
            Some("latest") => page(&["1.9.0_b.1", "1.9", "v1.2.0"]),
            Some(_) => reply(after_the_end, "", br#"{"name": "lib", "tags": null}"#),
        }
    })
}

#[test]
fn tags_are_listed_page_by_page_with_a_token() {
    let versions =
        |status| Machine::new().versions(&format!("oci://{}/lib", registry_with_tokens(|_| true, status).address));
    assert_eq!([200, 400].map(|status| versions(status).unwrap()), [["v1.2.0", "1.9.0+b.1", "1.10.0"]; 2]);
    assert!(versions(500).unwrap_err().to_string().contains("500"));
}

#[test]
fn an_identity_token_is_traded_and_goes_only_to_its_registry() {
    let grants = |request: &TestRequest| request.body.starts_with(b"grant_type=refresh_token&refresh_token=a%2Bb&");
    let own = registry_with_tokens(grants, 200).address;
    let other = registry_with_tokens(grants, 200).address;
    let mut machine = Machine::new();
    let entry = json!({"auth": "bm9ib2R5Og==", "identitytoken": "a+b"});
    machine.write("home/.docker/config.json", json!({"auths": {format!("https://{own}/v2/"): entry}}).to_string());
    assert_eq!(machine.versions(&format!("oci://{own}/lib")).unwrap().len(), 3);
    assert!(machine.versions(&format!("oci://{other}/lib")).unwrap_err().to_string().contains("401"));

    machine.write("bin/docker-credential-test", "#!/bin/sh\necho '{\"Username\": \"<token>\", \"Secret\": \"a+b\"}'\n");
    fs::set_permissions(machine.path("bin/docker-credential-test"), fs::Permissions::from_mode(0o755)).unwrap();
    machine.variables.push(("PATH", machine.path("bin")));
    machine.write("home/.docker/config.json", json!({"credHelpers": {other.to_string(): "test"}}).to_string());
    assert_eq!(machine.versions(&format!("oci://{other}/lib")).unwrap().len(), 3);
}
