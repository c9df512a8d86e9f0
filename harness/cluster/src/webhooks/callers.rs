//! Finds the settings that make the API server call a Service.

use base64::prelude::{BASE64_STANDARD, Engine};
use driftsim_core::object::{FieldPath, Object, Segment, items, text};
use serde_json::Value;

use crate::mirror::Mirror;

pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
pub const ADMISSION_KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

/// The line that ends what the injector has added to a bundle. Readers of PEM skip text between certificates.
pub const END_OF_ADDITION: &str = "\n# The certificate above was added by driftsim.\n";

/// One place that makes the API server call a Service: a webhook, a CRD's conversion or an APIService.
#[derive(Clone)]
pub struct ServiceCaller {
    pub object: Object,
    /// The path of the caller's `caBundle` in the object.
    pub field: FieldPath,
    /// The namespace of the Service.
    pub namespace: String,
    /// The name that the server's certificate must hold.
    pub host: String,
    /// The decoded `caBundle`, without what the injector added.
    pub bundle: String,
    /// The certificate that the injector added. It never decides which certificate is served.
    pub added: String,
    /// Whether the request goes on after a failed call.
    pub optional: bool,
}

/// Returns the DNS name under which the API server calls a Service.
pub fn host_of(namespace: &str, service: &str) -> String {
    format!("{service}.{namespace}.svc")
}

/// Returns every object that can hold a caller.
pub fn holders(mirror: &Mirror) -> Vec<Object> {
    (ADMISSION_KINDS.map(|kind| (ADMISSION_GROUP, kind)).into_iter())
        .chain([("apiextensions.k8s.io", "CustomResourceDefinition"), ("apiregistration.k8s.io", "APIService")])
        .flat_map(|(group, kind)| mirror.of_kind(group, kind))
        .collect()
}

/// Returns the callers in these objects. One that skips TLS verification, or that names a URL, is left out.
pub fn callers(holders: &[Object]) -> Vec<ServiceCaller> {
    holders.iter().flat_map(callers_in).collect()
}

fn callers_in(object: &Object) -> Vec<ServiceCaller> {
    let key = |name: &str| Segment::Key(name.into());
    let places = if object.key().is_crd() {
        vec![(FieldPath::of(&["spec", "conversion", "webhook", "clientConfig"]), false)]
    } else if object.key().is_api_service() {
        vec![(FieldPath::of(&["spec"]), false)]
    } else {
        let place = |(index, webhook): (usize, &Value)| {
            let path = FieldPath(vec![key("webhooks"), Segment::Index(index), key("clientConfig")]);
            (path, webhook["failurePolicy"] == "Ignore")
        };
        items(&object["webhooks"]).iter().enumerate().map(place).collect()
    };
    let caller = |(path, optional): (FieldPath, bool)| {
        let config = path.get(object).filter(|config| config["insecureSkipTLSVerify"] != true)?;
        let namespace = config["service"]["namespace"].as_str()?;
        let name = text(&config["service"]["name"]);
        let whole = decode(&config["caBundle"]);
        let (added, bundle) = whole.split_once(END_OF_ADDITION).unwrap_or(("", &whole));
        Some(ServiceCaller {
            object: object.clone(),
            field: path.child(key("caBundle")),
            namespace: namespace.into(),
            host: host_of(namespace, name),
            bundle: bundle.into(),
            added: added.into(),
            optional,
        })
    };
    places.into_iter().filter_map(caller).collect()
}

/// Returns the text in a base64 field.
pub fn decode(field: &Value) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(text(field)).unwrap_or_default()).into_owned()
}
