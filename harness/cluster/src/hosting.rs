//! What a scenario's controllers need from the cluster, beyond its API.

use anyhow::{Context, Result};
use driftsim_core::{
    object::{Object, text},
    recording::Actor,
    scenario::controller::Controller,
};
use http::Request;
use serde_json::json;

use crate::{authority::Identity, credentials::kubeconfig, handle::Cluster};

const TOKEN_SECONDS: u64 = 24 * 60 * 60;

impl Cluster {
    /// Returns the trial's certificate authority, as PEM.
    pub fn authority(&self) -> String {
        self.simulation().authority.pem()
    }

    /// Issues a certificate that is valid for every Service of the namespace, and for loopback.
    pub fn certificate_for_services_in(&self, namespace: &str) -> Result<Identity> {
        self.simulation().authority.issue(vec![format!("*.{namespace}.svc"), "localhost".into(), "127.0.0.1".into()])
    }

    /// Returns the text of a kubeconfig with only this ServiceAccount's rights, or `None` if the account is gone.
    pub fn account_kubeconfig(&self, account: &Object) -> Result<Option<String>> {
        let namespace = account.namespace().unwrap_or_default();
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{}/token", account.name());
        let body = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}).to_string();
        let request = Request::post(path).header("content-type", "application/json").body(body.into())?;
        match self.api(Actor::Harness).send(request)? {
            Err(refusal) if refusal.code == 404 => Ok(None),
            reply => {
                let port = self
                    .backend
                    .local()
                    .context("a controller runs on the host only beside a local cluster")?
                    .plane
                    .port;
                Ok(Some(kubeconfig(port, &self.authority(), text(&reply?["status"]["token"]), namespace)))
            }
        }
    }

    /// Passes the API server's calls to this controller's pods on to a loopback port.
    pub fn route_webhooks(&self, controller: &Controller, port: u16) {
        if let Some(local) = self.backend.local() {
            local.webhooks.route(controller, port);
        }
    }

    /// Whether a webhook or an APIService names a Service that selects this pod.
    pub fn is_called(&self, pod: &Object) -> bool {
        self.backend.local().is_some_and(|local| local.webhooks.is_called(pod))
    }

    /// Keeps the simulated CA injector off every `caBundle` that this field manager writes.
    pub fn respect_bundles_of(&self, manager: &str) {
        if let Some(local) = self.backend.local() {
            local.webhooks.respect(manager);
        }
    }
}
