//! The only way to the source cluster. It takes no method and no body, so nothing can be written through it.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use driftsim_host::clock::Wait;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::sync::OnceCell;

use crate::{
    api::AGGREGATED,
    connection::{Connection, Destination},
};

/// The form in which an answer is asked for.
#[derive(Clone, Copy)]
pub enum Accept {
    Json,
    /// Aggregated discovery, or plain JSON from a server that lacks it.
    Discovery,
}

/// A connection that sends only `GET`. It keeps its credentials to itself, and logs in at the first request.
pub struct ReadOnly {
    destination: Destination,
    connection: OnceCell<Connection>,
}

impl ReadOnly {
    pub fn new(destination: Destination) -> Self {
        Self { destination, connection: OnceCell::new() }
    }

    /// Sends one `GET`, and reads the whole answer.
    pub async fn get(&self, path: &str, accept: Accept) -> Result<Response<Bytes>> {
        ensure!(path.starts_with('/'), "{path} is no path on an API server");
        let accept = match accept {
            Accept::Json => "application/json".into(),
            Accept::Discovery => format!("{AGGREGATED},application/json"),
        };
        let request = Request::get(path).header(header::ACCEPT, accept).header(header::USER_AGENT, "driftsim");
        // Logging in has no time limit, because a credential plugin may wait for a person.
        let log_in = || {
            let destination = self.destination.clone();
            let task = tokio::task::spawn_blocking(move || Connection::open(&destination));
            // kube panics on a plugin's token that no header can hold.
            async { task.await.with_context(|| format!("cannot log in to context {}", self.destination.context))? }
        };
        let connection = self.connection.get_or_try_init(log_in).await?;
        let exchange = async {
            let (head, body) = connection.send(request.body(Body::empty())?).await?.into_parts();
            let body = body.collect().await.map_err(|error| connection.explain(&error))?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        let limit = Wait::ApiRequest.unscaled();
        let answer = tokio::time::timeout(limit, exchange).await.ok();
        answer
            .with_context(|| format!("{} did not answer within {} s", self.destination.describe(), limit.as_secs()))?
    }
}
