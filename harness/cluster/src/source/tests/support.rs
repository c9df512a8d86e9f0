//! A server that records its requests, and a kubeconfig for it.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, Response, request::Parts};
use kube::client::Body;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Reader, SourceChoice,
    authority::{Authority, Identity},
    connection::Environment,
    loopback::LoopbackServer,
    tls_server::{self, json_response},
};

/// The credential in every test, which no error may quote.
pub const SECRET: &str = "sesame";

/// A server, with the cluster and the user of a context named `prod` that a test may change before it opens a reader.
pub struct MockCluster {
    pub cluster: Value,
    pub user: Value,
    pub folder: TempDir,
    pub server: LoopbackServer,
    requests: Arc<Mutex<Vec<Parts>>>,
}

impl MockCluster {
    /// Starts a server that answers `{}` to everything.
    pub fn new() -> Self {
        Self::answering(Vec::new())
    }

    /// Starts a server that gives these answers in turn, and then `{}`.
    pub fn answering(answers: Vec<Response<Body>>) -> Self {
        let authority = Authority::new().unwrap();
        Self::start(&authority.issue(vec!["127.0.0.1".into(), "api.test".into()]).unwrap(), &authority.pem(), answers)
    }

    /// Starts a server with this certificate, for a kubeconfig that trusts `authority`.
    pub fn start(identity: &Identity, authority: &str, answers: Vec<Response<Body>>) -> Self {
        let requests = Arc::<Mutex<Vec<Parts>>>::default();
        let seen = requests.clone();
        let answers = Arc::new(Mutex::new(answers.into_iter()));
        let server = tls_server::listen(identity, move |request| {
            seen.lock().unwrap().push(request.into_parts().0);
            std::future::ready(answers.lock().unwrap().next().unwrap_or_else(|| json_response(200, &json!({}))))
        });
        let server = server.unwrap();
        let address = format!("https://127.0.0.1:{}", server.port);
        let cluster = json!({"server": address, "certificate-authority-data": base64(authority)});
        Self { cluster, user: json!({"token": SECRET}), folder: TempDir::new().unwrap(), server, requests }
    }

    /// Writes a file beside the kubeconfig.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn kubeconfig(&self) -> Value {
        json!({
            "current-context": "prod",
            "contexts": [{"name": "prod", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": self.cluster}],
            "users": [{"name": "u", "user": self.user}],
        })
    }

    pub fn open(&self, variables: &[(&str, &str)]) -> Result<Reader> {
        let kubeconfig = Some(self.write("config", &self.kubeconfig().to_string()));
        Reader::open_in(&SourceChoice { kubeconfig, context: None }, &environment(variables))
    }

    /// Opens a reader and reads `/version`.
    pub fn read(&self, variables: &[(&str, &str)]) -> Result<Value> {
        Ok(self.open(variables)?.get("/version")??)
    }

    /// Returns the path and query of each request so far, all of which must have been `GET`.
    pub fn paths(&self) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        assert!(requests.iter().all(|request| request.method == Method::GET));
        requests.iter().map(|request| request.uri.to_string()).collect()
    }

    /// Returns the values of a header in the last request.
    pub fn header(&self, name: &str) -> Vec<String> {
        let requests = self.requests.lock().unwrap();
        requests.last().unwrap().headers.get_all(name).iter().map(|value| value.to_str().unwrap().into()).collect()
    }
}

pub fn environment(variables: &[(&str, &str)]) -> Environment {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Environment { variables, ..Environment::default() }
}

pub fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// Asserts that `outcome` is an error that has all of `words` and quotes no credential.
#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, words: &[&str]) {
    let error = outcome.err().expect("it should have failed");
    let message = format!("{error:#}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    assert!(!format!("{error:?}").contains(SECRET), "{error:?}");
}
