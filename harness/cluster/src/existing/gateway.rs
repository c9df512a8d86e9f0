//! The proxy between a trial's programs and the user's cluster.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Result, bail, ensure};
use driftsim_core::{
    object::{Object, items, text},
    recording::Actor,
};
use http::{HeaderValue, Method, Request, Response, header, request::Parts};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use serde_json::Value;

use super::{
    Upstream,
    resource_path::ResourcePath,
    scope::TrialScope,
    writes::{AuditEntry, Writes},
};
use crate::{
    authority::Identity,
    loopback::LoopbackServer,
    state_file::{Record, StateFile},
    tls_server::{self, status},
};

/// What the gateway and the mirror's filter share.
pub struct GatewayState {
    pub upstream: Upstream,
    /// The token with which each actor reaches the gateway.
    pub tokens: BTreeMap<Actor, String>,
    pub scope: Mutex<TrialScope>,
    pub writes: Writes,
    /// The list of what the trial has made, for `driftsim clean`.
    pub state: StateFile,
    /// The first write that was refused because its object is not the trial's.
    pub foreign_write: OnceLock<String>,
}

/// Passes requests on to the user's cluster. Dropping it closes every connection.
pub struct ClusterGateway {
    pub port: u16,
    server: LoopbackServer,
}

impl ClusterGateway {
    pub fn listen(proxy: Arc<GatewayState>, identity: &Identity) -> Result<Self> {
        let server = tls_server::listen(identity, move |request| proxy.clone().answer(request))?;
        Ok(Self { port: server.port, server })
    }

    pub fn ensure_running(&self) -> Result<()> {
        ensure!(self.server.is_running(), "the gateway to the cluster can accept no more connections");
        Ok(())
    }
}

impl GatewayState {
    /// Checks a request's token and passes the request on.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let given = head.headers.remove(header::AUTHORIZATION);
        let fits = |token: &String| given.as_ref().is_some_and(|given| *given == format!("Bearer {token}"));
        let Some((actor, _)) = self.tokens.iter().find(|(_, token)| fits(token)) else {
            return status(401, "Unauthorized");
        };
        for name in [header::HOST, header::CONNECTION, header::TRANSFER_ENCODING, header::ACCEPT_ENCODING] {
            head.headers.remove(name);
        }
        let pass_on = async {
            let body = body.collect().await?.to_bytes().to_vec();
            match ResourcePath::parse(head.uri.path()).filter(|_| !head.method.is_safe()) {
                Some(target) => self.write(*actor, &target, head, body).await,
                None => self.upstream.forward(Request::from_parts(head, body.into())).await,
            }
        };
        pass_on.await.unwrap_or_else(|error| {
            let message = format!("{error:#}");
            // Whatever the engine makes of this refusal, it is not the chart's doing.
            self.foreign_write.get_or_init(|| message.clone());
            status(403, &message)
        })
    }

    /// Passes a write on if it is to the trial's own object, notes what it created, and logs it.
    async fn write(
        &self,
        actor: Actor,
        target: &ResourcePath,
        mut head: Parts,
        body: Vec<u8>,
    ) -> Result<Response<Body>> {
        let sent: Value = serde_json::from_slice(&body).unwrap_or_default();
        let query = head.uri.query().unwrap_or_default().to_owned();
        let agent =
            head.headers.get(header::USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default().to_owned();
        // A deletion with a body takes its options from there alone.
        let dry_run = match head.method == Method::DELETE && !body.is_empty() {
            true => !items(&sent["dryRun"]).is_empty(),
            false => query.split('&').any(|pair| pair == "dryRun=All"),
        };
        if dry_run {
            return self.upstream.forward(Request::from_parts(head, body.into())).await;
        }
        let verb = match (head.method.as_str(), &target.name) {
            ("POST", _) => "create",
            ("PUT", _) => "update",
            ("PATCH", _) => "patch",
            (_, Some(_)) => "delete",
            (_, None) => "deletecollection",
        };
        self.ensure_own(verb, target).await?;
        self.writes.expect(&query, &agent);
        // Kubernetes' clients read JSON even where they asked for protobuf.
        head.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        let (head, body) = self.upstream.forward(Request::from_parts(head, body.into())).await?.into_parts();
        let code = head.status.as_u16();
        let body = body.collect().await?.to_bytes().to_vec();
        let answer = Object::from(serde_json::from_slice::<Value>(&body).unwrap_or_default());
        if code == 201 && target.subresource.is_none() && !answer.uid().is_empty() && target.plural != "events" {
            self.scope.lock().unwrap().claim(&answer);
            let path = target.path_of(answer.name());
            let uid = answer.uid().into();
            self.state.add(&Record::Made { path, uid, by_user: actor == Actor::User })?;
        }
        let names = [target.name.as_deref().unwrap_or_default(), answer.name(), text(&sent["metadata"]["name"])];
        let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or_default();
        self.writes.log(AuditEntry {
            actor,
            verb,
            target,
            name,
            query: &query,
            agent: &agent,
            code,
            message: text(&answer["message"]),
        })?;
        Ok(Response::from_parts(head, body.into()))
    }

    /// Fails if a write would change an object that the trial did not make.
    async fn ensure_own(&self, verb: &str, target: &ResourcePath) -> Result<()> {
        let own = match &target.name {
            _ if target.plural == "events" && verb != "deletecollection" => true,
            None => {
                verb == "create" || target.namespace.iter().any(|name| self.scope.lock().unwrap().has_namespace(name))
            }
            Some(name) => match self.upstream.ask(Method::GET, &target.path_of(name), None).await? {
                (200, object) => self.scope.lock().unwrap().is_own(&object.into()),
                (404, _) => true,
                // The object cannot be read, as when its conversion webhook is down.
                _ => self
                    .state
                    .records()
                    .iter()
                    .any(|record| matches!(record, Record::Made { path, .. } if *path == target.path_of(name))),
            },
        };
        if !own {
            let name = [target.namespace.as_deref(), target.name.as_deref()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("/");
            bail!("driftsim refused to {verb} {} {name}, which the trial did not make", target.plural);
        }
        Ok(())
    }
}
