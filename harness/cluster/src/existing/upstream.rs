//! Reads the user's kubeconfig, and talks to the server that it names.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use driftsim_core::{InputError, yaml};
use driftsim_host::{clock::Wait, runtime::runtime};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use kube::{
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;

const LIMIT: Duration = Wait::ApiRequest.unscaled();

/// The connection to the user's API server, with the user's credentials.
#[derive(Clone)]
pub struct Upstream(kube::Client);

impl Upstream {
    /// Reads a kubeconfig, and fails unless it has this context.
    pub fn read(kubeconfig: &Path, context: &str) -> Result<Kubeconfig, InputError> {
        let mistake = |error: InputError| error.in_file(kubeconfig.display());
        let text = yaml::read_text(kubeconfig)?;
        // A pipe gives its text once. In a file, paths are relative to its folder.
        let file = if kubeconfig.is_file() { Kubeconfig::read_from(kubeconfig) } else { Kubeconfig::from_yaml(&text) };
        // The parser's own message would quote the lines around the mistake, and with them a credential.
        let file = file.ok().filter(|_| !text.is_empty());
        let file =
            file.ok_or_else(|| mistake(InputError::new("it is no kubeconfig").help("`kubectl config view` says why")))?;
        let names = || file.contexts.iter().map(|context| context.name.as_str());
        if !names().any(|name| name == context) {
            return Err(mistake(InputError::unknown("context", context, names())));
        }
        Ok(file)
    }

    pub fn connect(kubeconfig: &Path, context: &str) -> Result<Self> {
        let file = Self::read(kubeconfig, context)?;
        let options = KubeConfigOptions { context: Some(context.into()), ..KubeConfigOptions::default() };
        let client = runtime().block_on(async {
            let mut config = kube::Config::from_custom_kubeconfig(file, &options).await?;
            config.proxy_url = None;
            config.read_timeout = None;
            config.default_retry = false;
            anyhow::Ok(kube::Client::try_from(config)?)
        });
        client.map(Self).with_context(|| format!("cannot use context {context}"))
    }

    /// Sends a request as it is, and returns the answer as a stream.
    pub async fn forward(&self, request: Request<Body>) -> Result<Response<Body>> {
        Ok(self.0.send(request).await?)
    }

    /// Sends a request of driftsim's own. Returns the status code, and the answer if it is JSON. For `PATCH`, the body
    /// is a merge patch.
    pub async fn ask(&self, method: Method, path: &str, body: Option<&Value>) -> Result<(u16, Value)> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = Request::builder().method(method).uri(path).header("content-type", media);
        let request = request.header("user-agent", "driftsim").body(body.into())?;
        let exchange = async {
            let (head, body) = self.forward(request).await?.into_parts();
            anyhow::Ok((
                head.status.as_u16(),
                serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default(),
            ))
        };
        async { tokio::time::timeout(LIMIT, exchange).await? }.await.context("the cluster's API server does not answer")
    }
}
