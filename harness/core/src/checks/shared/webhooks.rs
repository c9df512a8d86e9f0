//! The places where the API server is told to call a Service.

use std::collections::BTreeSet;

use crate::{
    history::{State, Step},
    object::{
        FieldPath, Object, ObjectKey, Segment,
        views::{ClientConfigView, WebhookView},
    },
    recording::probe::Probe,
};

/// An admission webhook, a CRD's conversion webhook or an APIService.
pub struct BackendCaller<'r> {
    /// The admission webhook; `None` for the other two.
    pub webhook: Option<WebhookView<'r>>,
    /// The Service that is called; `None` for a backend that is given by URL.
    pub service: Option<ObjectKey>,
    pub port: u64,
    /// The CA with which the API server verifies the backend.
    pub bundle: &'r str,
    pub bundle_path: FieldPath,
}

impl<'r> BackendCaller<'r> {
    /// `path` is the place of `client` in its object.
    fn new(webhook: Option<WebhookView<'r>>, client: ClientConfigView<'r>, path: FieldPath) -> Self {
        Self {
            webhook,
            service: client.service_key(),
            port: client.port(),
            bundle: client.ca_bundle(),
            bundle_path: path.child(Segment::Key("caBundle".into())),
        }
    }

    /// The admission webhook's name; empty for any other caller.
    pub fn name(&self) -> &'r str {
        self.webhook.map_or("", WebhookView::name)
    }
}

/// The places in an object where the API server is told to call a backend.
pub fn callers(object: &Object) -> Vec<BackendCaller<'_>> {
    match object.kind() {
        "APIService" if object.as_api_service().client().service().is_some() => {
            vec![BackendCaller::new(None, object.as_api_service().client(), FieldPath::of(&["spec"]))]
        }
        "CustomResourceDefinition" if object.as_crd().converts_by_webhook() => {
            let path = FieldPath::of(&["spec", "conversion", "webhook", "clientConfig"]);
            vec![BackendCaller::new(None, object.as_crd().conversion_client(), path)]
        }
        _ if object.key().is_webhook_configuration() => (object.as_webhook_configuration().webhooks())
            .map(|webhook| {
                let item = FieldPath::of(&["webhooks"]).child(Segment::Named(webhook.name().into()));
                BackendCaller::new(Some(webhook), webhook.client(), item.child(Segment::Key("clientConfig".into())))
            })
            .collect(),
        _ => Vec::new(),
    }
}

/// The Services that a webhook configuration or an APIService sends requests to.
pub fn services_of(object: &Object) -> BTreeSet<ObjectKey> {
    callers(object).into_iter().filter_map(|caller| caller.service).collect()
}

/// The Service that `crd` needs to convert between its versions, if it is missing from `state`.
pub fn dead_conversion(crd: &Object, state: &State) -> Option<ObjectKey> {
    let crd = crd.as_crd();
    let in_use = crd.versions().filter(|version| version.is_served() || version.is_storage());
    let versions: BTreeSet<&str> = in_use.map(|version| version.name()).chain(crd.stored_versions()).collect();
    crd.conversion_client().service_key().filter(|service| versions.len() > 1 && !state.contains_key(service))
}

/// The webhook configuration, CRD or APIService whose backend an error message of the API server blames.
pub fn named_backend<'r>(message: &str, step: &Step<'r>) -> Option<&'r Object> {
    let message = message.replace("\\\"", "\"");
    let blamed = |object: &&'r Object| {
        let key = object.key();
        if key.is_webhook_configuration() {
            let mut webhooks = object.as_webhook_configuration().webhooks();
            webhooks.any(|webhook| message.contains(&format!("webhook \"{}\"", webhook.name())))
        } else if key.is_crd() {
            let crd = object.as_crd();
            message.contains(&format!("conversion webhook for {}/", crd.group()))
                && message.contains(&format!("Kind={} ", crd.kind()))
        } else {
            let api = object.as_api_service();
            key.is_api_service()
                && api.client().service().is_some()
                && message.contains(&format!("{}/{}: ", api.group(), api.version()))
        }
    };
    let passing = step.changes.iter().map(|change| change.object);
    step.after.values().copied().chain(passing).find(blamed)
}

/// What a dry run of a matching write showed, and the API server's refusal. Of several dry runs, a refused one is told.
pub fn dry_run<'r>(step: &Step<'r>, configuration: &ObjectKey) -> Option<(String, Option<&'r str>)> {
    let writes = step.probes.iter().filter_map(|probe| match probe {
        Probe::Webhook(write) if write.configuration == *configuration => Some(write),
        _ => None,
    });
    let write = writes.min_by_key(|write| write.refusal.is_none())?;
    let result = if write.refusal.is_some() { "was refused" } else { "went through without the webhook's say" };
    let sentence = format!("A dry run to {} a matching {} {result}.", write.operation, write.object.kind);
    Some((sentence, write.refusal.as_deref()))
}
