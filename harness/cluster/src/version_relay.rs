//! A way to a local API server on which it reports the version of the cluster that was copied.
//!
//! Charts compare that text with their `kubeVersion`, and Helm has no flag to set it for an upgrade.

use std::{collections::BTreeMap, fs, sync::Arc};

use anyhow::Result;
use driftsim_core::recording::Actor;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use serde_json::{Value, json};

use crate::{
    access::Access,
    api::Api,
    credentials::{kubeconfig, kubeconfig_name, random_token},
    loopback::LoopbackServer,
    tls_server::{self, json_response, status},
};

/// Answers `/version` itself, and passes every other request on.
struct VersionRelay {
    /// The connection for each value of the header `Authorization`.
    apis: BTreeMap<String, Api>,
    version: Value,
}

/// Starts the relay, and points the kubeconfigs that programs get at it. It serves until the result is dropped.
pub fn report_version(access: &Access, reported: &str) -> Result<LoopbackServer> {
    let tokens = [(Actor::Engine, random_token()?), (Actor::Harness, random_token()?)];
    let mut numbers = reported.trim_start_matches('v').split('.');
    let relay = Arc::new(VersionRelay {
        apis: tokens.iter().map(|(actor, token)| (format!("Bearer {token}"), access.apis[actor].clone())).collect(),
        version: json!({"major": numbers.next(), "minor": numbers.next(), "gitVersion": reported}),
    });
    let authority = &access.simulation.authority;
    let identity = authority.issue(vec!["127.0.0.1".into()])?;
    let server = tls_server::listen(&identity, move |request| relay.clone().answer(request))?;
    for (actor, token) in tokens {
        let name = kubeconfig_name(actor);
        // The file is a link to the control plane's own, which must stay as it is.
        fs::remove_file(access.workspace.path().join(&name))?;
        access.workspace.write(&name, kubeconfig(server.port, &authority.pem(), &token, "default"))?;
    }
    Ok(server)
}

impl VersionRelay {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let given = head.headers.remove(header::AUTHORIZATION);
        let Some(api) = given.and_then(|given| self.apis.get(given.to_str().ok()?)) else {
            return status(401, "Unauthorized");
        };
        if head.uri.path().trim_end_matches('/') == "/version" {
            return json_response(200, &self.version);
        }
        head.headers.remove(header::HOST);
        let onward = async { api.forward(Request::from_parts(head, body.collect().await?.to_bytes().into())).await };
        onward.await.unwrap_or_else(|error| status(502, &format!("{error:#}")))
    }
}
