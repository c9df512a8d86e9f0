//! What other products do for an object because of its annotations.

use regex::Regex;

use super::table::{ADDRESS_RESERVATIONS, CERT_MANAGER, OPENSHIFT_SECRET, RELOADER, WAVE};
use crate::{
    object::{Object, ObjectKey},
    pods::mentions,
};

/// Whether an annotation has cert-manager make the Secret `name` for an Ingress, or OpenShift for a Service.
pub fn annotation_requests_secret(object: &Object, name: &str) -> bool {
    let mut annotations = object.as_any().annotations().as_object().into_iter().flatten();
    annotations.any(|(annotation, value)| {
        (annotation.starts_with(CERT_MANAGER) && mentions(&object["spec"]["tls"], name))
            || (annotation.ends_with(OPENSHIFT_SECRET) && value == name)
    })
}

/// Whether the annotation of this name ties a Service's load balancer to an address of the user's.
pub fn reserves_address(annotation: &str) -> bool {
    let annotation = annotation.to_lowercase();
    ADDRESS_RESERVATIONS.iter().any(|end| annotation.ends_with(end))
}

/// Whether an annotation has Reloader or Wave restart `workload` when the Secret or ConfigMap `input` changes.
/// `live_input` is that object, if it exists.
pub fn is_restarted_on_change(workload: &Object, input: &ObjectKey, live_input: Option<&Object>) -> bool {
    let annotation = |name: &str| workload.annotation(name).or_else(|| workload.pod()?.annotations()[name].as_str());
    let workload_says = |name: &str| annotation(name) == Some("true");
    let input_says = |name: &str| live_input.and_then(|object| object.annotation(name)) == Some("true");
    let matches_input =
        |pattern: &str| Regex::new(&format!("^(?:{})$", pattern.trim())).is_ok_and(|regex| regex.is_match(&input.name));
    let kind = input.kind.to_lowercase();
    let reloads = workload_says(&format!("{RELOADER}/auto"))
        || workload_says(&format!("{kind}.{RELOADER}/auto"))
        || (workload_says(&format!("{RELOADER}/search")) && input_says(&format!("{RELOADER}/match")))
        || annotation(&format!("{kind}.{RELOADER}/reload")).is_some_and(|names| names.split(',').any(matches_input));
    (reloads && !input_says(&format!("{RELOADER}/ignore"))) || workload_says(WAVE)
}
