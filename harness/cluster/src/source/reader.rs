//! Reads objects, lists and the served kinds from the source cluster.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use driftsim_core::object::{Object, text};
use http::StatusCode;
use serde_json::Value;

use super::{
    read_only::{Accept, ReadOnly},
    retry,
};
use crate::{
    api::{Refusal, Reply, Resource, discovered_in, escape},
    connection::{Destination, Environment},
};

/// The number of objects in a page of a list. kubectl asks for the same.
const PAGE: usize = 500;
/// How often in a row a list goes on with the token that replaces an expired one.
const RENEWALS: usize = 3;

/// The flags that choose the source cluster. What they leave open is decided as Helm and kubectl decide it.
#[derive(Clone, Debug, Default)]
pub struct SourceChoice {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// Read access to the user's cluster. Its methods block, and several threads may call them at once.
///
/// The outer error of a method means that no answer came, or that the server does not accept the credentials.
pub struct Reader {
    server: ReadOnly,
    context: String,
    namespace: String,
}

/// The server's last answer to a request. A body that is not JSON is held as a JSON string.
struct Answer {
    status: StatusCode,
    body: Value,
}

impl Reader {
    /// Reads the kubeconfig, and fails with an `InputError` if it or the context cannot be used. It sends nothing, and
    /// runs no credential plugin yet.
    pub fn open(choice: &SourceChoice) -> Result<Self> {
        Self::open_in(choice, &Environment::of_process())
    }

    pub(super) fn open_in(choice: &SourceChoice, environment: &Environment) -> Result<Self> {
        let destination = Destination::find(choice.kubeconfig.as_deref(), choice.context.as_deref(), environment)?;
        let context = destination.context.clone();
        let namespace = destination.namespace.clone();
        Ok(Self { server: ReadOnly::new(destination), context, namespace })
    }

    /// Returns the context's name. It is `in-cluster` for a pod's own account, and `HELM_KUBEAPISERVER` where that
    /// variable stands in for a context.
    pub fn context(&self) -> &str {
        &self.context
    }

    /// Returns `HELM_NAMESPACE`, or else the context's namespace, or else `default`.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Reads one path, which may have a query. A body that is not JSON comes back as a JSON string.
    pub fn get(&self, path: &str) -> Result<Reply<Value>> {
        Ok(self.ask(path, Accept::Json)?.into_reply())
    }

    /// Lists everything that the server serves. Within a group the preferred version comes first.
    pub fn discover(&self) -> Result<Vec<Resource>> {
        let mut resources = Vec::new();
        for root in ["/api", "/apis"] {
            let reply = self.ask(root, Accept::Discovery)?.into_reply();
            let list = reply.with_context(|| format!("context {} does not list its kinds", self.context))?;
            ensure!(
                list["kind"] == "APIGroupDiscoveryList",
                "the server of context {} has no aggregated discovery, which Kubernetes serves from 1.27 on",
                self.context
            );
            resources.extend(discovered_in(&list));
        }
        Ok(resources)
    }

    /// Hands each object of a collection to `each`, with its `apiVersion` and `kind`, and holds one page at a time.
    /// `query` is empty or an escaped query such as `fieldSelector=…`.
    ///
    /// A refusal may follow some objects. If the list outlasts its snapshot, the rest comes from a newer one.
    pub fn list(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        query: &str,
        each: &mut dyn FnMut(Object) -> Result<()>,
    ) -> Result<Reply<()>> {
        let collection = resource.path(namespace);
        let separator = if query.is_empty() { "" } else { "&" };
        let first_page = format!("{collection}?limit={PAGE}{separator}{query}");
        let mut path = first_page.clone();
        let mut renewals = 0;
        loop {
            let answer = self.ask(&path, Accept::Json)?;
            let token = escape(text(&answer.body["metadata"]["continue"]));
            let next_page = format!("{first_page}&continue={token}");
            if answer.status == StatusCode::GONE && !token.is_empty() && renewals < RENEWALS {
                renewals += 1;
                path = next_page;
                continue;
            }
            let page = match answer.into_reply() {
                Ok(page) => page,
                Err(refusal) => return Ok(Err(refusal)),
            };
            // A gateway's login page must not pass for an empty list.
            ensure!(page.get("items").is_some(), "context {} answered {collection} with no list", self.context);
            ensure!(next_page != path, "context {} repeats a page of {collection}", self.context);
            resource.items_of(page).into_iter().try_for_each(&mut *each)?;
            if token.is_empty() {
                return Ok(Ok(()));
            }
            renewals = 0;
            path = next_page;
        }
    }

    fn ask(&self, path: &str, accept: Accept) -> Result<Answer> {
        let response = retry::get(&self.server, path, accept)?;
        ensure!(
            response.status() != StatusCode::UNAUTHORIZED,
            "the server of context {} does not accept its credentials: log in to the cluster, and try again",
            self.context
        );
        let bytes = response.body();
        let body = serde_json::from_slice(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes).trim().into());
        Ok(Answer { status: response.status(), body })
    }
}

impl Answer {
    fn into_reply(self) -> Reply<Value> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        // A gateway's error page is not quoted: it is long, and may repeat the request's headers.
        let message = self.body["message"].as_str().map_or_else(|| self.status.to_string(), String::from);
        Err(Refusal { code: self.status.as_u16(), message })
    }
}
