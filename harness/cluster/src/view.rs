//! The cluster as it would look without some of its objects, for a program that only reads.

use std::{collections::BTreeSet, fs, path::Path, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    object::{Object, ObjectKey, text},
    recording::Actor,
};
use http::{Method, Request, Response, header};
use hyper::body::Incoming;
use kube::client::Body;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{
    api::Api,
    credentials::{kubeconfig, random_token},
    handle::Cluster,
    loopback::LoopbackServer,
    objects::lineage,
    tls_server::{self, json_response, status},
};

/// A read-only API server that hides some objects. It serves until it is dropped.
pub struct View {
    kubeconfig: NamedTempFile,
    _server: LoopbackServer,
}

/// Answers the requests to a [`View`].
struct ViewServer {
    api: Api,
    token: String,
    hidden_uids: BTreeSet<String>,
}

impl Cluster {
    /// Starts a view that lacks the objects for which `is_hidden` holds, and all that they control.
    pub fn view_without(&self, is_hidden: impl Fn(&Object) -> bool) -> Result<View> {
        let objects = self.mirror().snapshot();
        let roots: BTreeSet<ObjectKey> = objects.all().filter(|object| is_hidden(object)).map(Object::key).collect();
        let hidden = objects.all().filter(|object| lineage(&objects, object).iter().any(|key| roots.contains(key)));
        let filter = Arc::new(ViewServer {
            api: self.api(Actor::Harness).clone(),
            token: random_token()?,
            hidden_uids: hidden.map(|object| object.uid().into()).collect(),
        });
        let token = filter.token.clone();
        let authority = &self.simulation().authority;
        let identity = authority.issue(vec!["127.0.0.1".into()])?;
        let server = tls_server::listen(&identity, move |request| filter.clone().answer(request))?;
        let file = NamedTempFile::new_in(self.workspace().path())?;
        fs::write(&file, kubeconfig(server.port, &authority.pem(), &token, "default"))?;
        Ok(View { kubeconfig: file, _server: server })
    }
}

impl View {
    /// Returns the path of the kubeconfig that leads to the view.
    pub fn kubeconfig(&self) -> &Path {
        self.kubeconfig.path()
    }
}

impl ViewServer {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let given = request.headers().get(header::AUTHORIZATION);
        if given.is_none_or(|given| *given != format!("Bearer {}", self.token)) {
            return status(401, "Unauthorized");
        }
        if request.method() != Method::GET {
            return status(405, "this view of the cluster can only be read");
        }
        let mut onward = Request::new(Vec::new());
        *onward.uri_mut() = request.uri().clone();
        match self.api.send_async(onward).await {
            Ok(Ok(body)) => match without(body, &self.hidden_uids) {
                Some(body) => json_response(200, &body),
                None => status(404, "not found"),
            },
            Ok(Err(refusal)) => status(refusal.code, &refusal.message),
            Err(error) => status(502, &format!("{error:#}")),
        }
    }
}

/// Removes the hidden objects from a list. Returns `None` if `body` is itself a hidden object.
fn without(mut body: Value, hidden_uids: &BTreeSet<String>) -> Option<Value> {
    let is_shown = |object: &Value| !hidden_uids.contains(text(&object["metadata"]["uid"]));
    if let Some(Value::Array(items)) = body.get_mut("items") {
        items.retain(is_shown);
    }
    is_shown(&body).then_some(body)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_hidden_object_is_neither_found_nor_listed() {
        let own = json!({"metadata": {"uid": "own"}});
        let other = json!({"metadata": {"uid": "other"}});
        let shown = |body: &Value| without(body.clone(), &["own".into()].into());
        assert_eq!(shown(&own), None);
        assert_eq!(shown(&other).as_ref(), Some(&other));
        assert_eq!(shown(&json!({"items": [own, other]})), Some(json!({"items": [other]})));
    }
}
