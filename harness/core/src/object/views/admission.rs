//! Views of the objects that have the API server call a Service.

use serde_json::Value;

use super::{ReferenceView, RuleView, ViewList, view};
use crate::object::ObjectKey;

view! {
    /// A ValidatingWebhookConfiguration or MutatingWebhookConfiguration.
    WebhookConfigurationView from as_webhook_configuration {
        webhooks: ViewList<'a, WebhookView<'a>> = "webhooks";
    }
}

view! {
    /// One admission webhook.
    WebhookView {
        name: &'a str = "name";
        client: ClientConfigView<'a> = "clientConfig";
        failure_policy: &'a str = "failurePolicy";
        rules: ViewList<'a, RuleView<'a>> = "rules";
        object_selector: &'a Value = "objectSelector";
        namespace_selector: &'a Value = "namespaceSelector";
        match_conditions: ViewList<'a, &'a Value> = "matchConditions";
    }
}

impl WebhookView<'_> {
    /// Whether a write goes through when the call to the webhook fails.
    pub fn fails_open(self) -> bool {
        self.failure_policy() == "Ignore"
    }
}

view! {
    /// How the API server reaches a backend: a webhook's `clientConfig`, or an APIService's `spec`.
    ClientConfigView {
        service: Option<ReferenceView<'a>> = "service";
        ca_bundle: &'a str = "caBundle";
    }
}

impl ClientConfigView<'_> {
    /// The Service that is called. `None` for a backend that is given by URL.
    pub fn service_key(self) -> Option<ObjectKey> {
        let service = self.service().filter(|service| !service.name().is_empty())?;
        Some(ObjectKey::new("", "Service", service.namespace(), service.name()))
    }

    /// The Service's port that is called.
    pub fn port(self) -> u64 {
        self.service().and_then(|service| service.port().as_u64()).unwrap_or(443)
    }
}

view! {
    /// An APIService.
    ApiServiceView from as_api_service {
        group: &'a str = "spec"/"group";
        version: &'a str = "spec"/"version";
        client: ClientConfigView<'a> = "spec";
    }
}
