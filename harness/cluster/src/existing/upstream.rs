//! Talks to the server that the user's kubeconfig names.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use driftsim_core::InputError;
use driftsim_host::clock::Wait;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;

use crate::connection::{Connection, Destination, Environment};

const LIMIT: Duration = Wait::ApiRequest.unscaled();

/// The connection to the user's API server, with the user's credentials.
#[derive(Clone)]
pub struct Upstream(Connection);

impl Upstream {
    /// Reads a kubeconfig, and fails unless this context of it can be used. No variable but a proxy's has a say, since
    /// a trial writes to this cluster.
    pub fn read(kubeconfig: &Path, context: &str) -> Result<Destination, InputError> {
        Destination::find(Some(kubeconfig), Some(context), &Environment::of_process().only_proxies())
    }

    pub fn connect(kubeconfig: &Path, context: &str) -> Result<Self> {
        Connection::open(&Self::read(kubeconfig, context)?).map(Self)
    }

    /// Sends a request as it is, and returns the answer as a stream.
    pub async fn forward(&self, request: Request<Body>) -> Result<Response<Body>> {
        self.0.send(request).await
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
