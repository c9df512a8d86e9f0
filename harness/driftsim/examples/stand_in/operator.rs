//! The stand-in's operator: a loop that injects the webhook's certificate, adds an owner reference and holds a
//! finalizer.

use std::time::Duration;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use driftsim_core::object::{items, text};
use http::Request;
use serde_json::{Value, json};

/// The pause between two rounds.
const PERIOD: Duration = Duration::from_millis(250);
const HOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// What the operator is to do.
#[derive(clap::Args)]
pub struct Duties {
    /// The field manager
    #[arg(long, default_value = "stand-in")]
    name: String,
    /// Make this namespace the owner of the webhook configurations that call it
    #[arg(long)]
    own: bool,
    /// Put this finalizer on the objects of --collection
    #[arg(long, requires = "collection")]
    pub finalizer: Option<String>,
    /// A URL path
    #[arg(long)]
    collection: Option<String>,
    /// Hold the finalizer while this namespace has a ConfigMap whose name begins so
    #[arg(long)]
    until_gone: Option<String>,
}

/// An operator that carries out its duties by polling the API server.
pub struct StandInOperator {
    pub client: kube::Client,
    /// The certificate of the webhook's authority, in PEM. It is `None` if no webhook is served.
    pub bundle: Option<String>,
    pub duties: Duties,
}

impl StandInOperator {
    /// Carries out the duties for ever, and prints the errors whenever they change.
    pub async fn run(self) -> Result<()> {
        let mut said = String::new();
        loop {
            let outcomes = [self.tend_hooks().await, self.tend_crds().await, self.finalize().await];
            let errors: String =
                outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error}\n")).collect();
            if errors != said {
                print!("{errors}");
                said = errors;
            }
            tokio::time::sleep(PERIOD).await;
        }
    }

    /// Injects the certificate into the validating webhooks that call this namespace. With `--own`, the namespace also
    /// becomes their owner.
    async fn tend_hooks(&self) -> Result<()> {
        let path = format!("/api/v1/namespaces/{}", self.client.default_namespace());
        let owner = if self.duties.own { Some(self.get(&path).await?["metadata"].take()) } else { None };
        let tend = |configuration: &mut Value| {
            let hooks = configuration["webhooks"].as_array_mut().into_iter().flatten();
            let mut calls_us = false;
            for hook in hooks {
                calls_us |= self.inject(&mut hook["clientConfig"]);
            }
            if calls_us && let Some(owner) = &owner {
                configuration["metadata"]["ownerReferences"] =
                    json!([{"apiVersion": "v1", "kind": "Namespace", "name": owner["name"], "uid": owner["uid"]}]);
            }
        };
        if self.bundle.is_some() { self.update_each(HOOKS, tend).await } else { Ok(()) }
    }

    /// Injects the certificate into the conversion webhooks that call this namespace.
    async fn tend_crds(&self) -> Result<()> {
        let tend = |crd: &mut Value| {
            if let Some(client) = crd.pointer_mut("/spec/conversion/webhook/clientConfig") {
                self.inject(client);
            }
        };
        if self.bundle.is_some() { self.update_each(CRDS, tend).await } else { Ok(()) }
    }

    /// Sets the `caBundle` of a webhook's client config if that calls this namespace, and returns whether it does.
    fn inject(&self, client: &mut Value) -> bool {
        let ours = client["service"]["namespace"] == self.client.default_namespace();
        if ours {
            client["caBundle"] = self.bundle.as_ref().map(|bundle| BASE64_STANDARD.encode(bundle)).into();
        }
        ours
    }

    /// Puts the finalizer on the collection's objects, and takes it off a deleted one unless `--until-gone` holds that
    /// back.
    async fn finalize(&self) -> Result<()> {
        let Duties { finalizer: Some(finalizer), collection: Some(collection), until_gone, .. } = &self.duties else {
            return Ok(());
        };
        let maps = self.get(&format!("/api/v1/namespaces/{}/configmaps", self.client.default_namespace())).await?;
        let holds = |map: &Value| until_gone.iter().any(|prefix| text(&map["metadata"]["name"]).starts_with(prefix));
        let held = items(&maps["items"]).iter().any(holds);
        let tend = |object: &mut Value| match object["metadata"]["deletionTimestamp"] {
            Value::Null => object["metadata"]["finalizers"] = json!([finalizer]),
            _ if !held => object["metadata"]["finalizers"] = json!([]),
            _ => {}
        };
        self.update_each(collection, tend).await
    }

    async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.client.request(Request::get(path).body(Vec::new())?).await?)
    }

    /// Writes back each object that `change` changes.
    async fn update_each(&self, collection: &str, change: impl Fn(&mut Value)) -> Result<()> {
        for before in items(&self.get(collection).await?["items"]) {
            let mut object = before.clone();
            change(&mut object);
            if object != *before {
                let path =
                    format!("{collection}/{}?fieldManager={}", text(&object["metadata"]["name"]), self.duties.name);
                let request = Request::put(&path).header("content-type", "application/json");
                self.client.request::<Value>(request.body(object.to_string().into_bytes())?).await?;
                println!("updated {path}");
            }
        }
        Ok(())
    }
}
