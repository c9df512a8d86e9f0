//! Advice that removes an object also says what that costs.

use super::last_declared;
use crate::{
    history::{History, Step},
    object::{Object, ObjectKey},
    products::makes_no_workloads,
    recording::probe::Probe,
};

/// `advice` that deletes, replaces or renames the object, followed by what that costs, if anything.
pub fn with_cost(history: &History, step: &Step, key: &ObjectKey, advice: &str) -> String {
    cost_of_deleting(history, step, key).map_or(advice.into(), |cost| format!("{advice} {cost}"))
}

/// What goes for good with the object, as a sentence. `None` for one that a chart can make again as it was.
fn cost_of_deleting(history: &History, step: &Step, key: &ObjectKey) -> Option<&'static str> {
    let live = step.before.get(key).or(step.after.get(key));
    let has_claims = |set: &&Object| !set.as_workload().claim_templates().is_empty();
    Some(match (key.group.as_str(), key.kind.as_str()) {
        ("", "PersistentVolumeClaim" | "PersistentVolume") => {
            "Back up its data first: it may hold the only copy, which is lost with it."
        }
        ("", "Namespace") => "Back up what is in the namespace first: all of that is lost with it.",
        ("", "Secret" | "ConfigMap") if !is_reproducible(history, step, key) => {
            "Save its values first: it may hold the only copy, which is lost with it."
        }
        ("", "Service") => {
            "A Service that is replaced loses its cluster IP, its node ports and its load balancer's address."
        }
        ("networking.k8s.io", "Ingress") => "An Ingress that is replaced may lose its load balancer's address.",
        ("", "ServiceAccount") => "The tokens of a ServiceAccount stop working once it is gone.",
        ("apps", "StatefulSet") if live.is_none_or(has_claims) => {
            "Back up its data first: its pods stop when it goes, and their claims are lost to a StatefulSet of another name."
        }
        ("apps", "Deployment" | "DaemonSet" | "StatefulSet") => "Its pods stop when it goes.",
        _ if key.is_crd() => {
            "Back up the objects of its kind first: all of them, in every namespace, are lost with a CRD."
        }
        _ if !key.is_built_in() && !makes_no_workloads(&key.kind) => {
            "Back up what it stands for first: its controller may destroy that when it goes, data and addresses too."
        }
        _ => return None,
    })
}

/// Whether the source holds all that a Secret or ConfigMap does. An empty one is there for a program to fill.
fn is_reproducible(history: &History, step: &Step, key: &ObjectKey) -> bool {
    let declared = last_declared(history, step, key).map(|(_, declared)| declared);
    let Some(declared) = declared.or(step.attempted().get(key).copied()) else { return false };
    let steps = &history.steps[..=step.index];
    let is_looked_up = steps
        .iter()
        .flat_map(|earlier| &earlier.probes)
        .any(|probe| matches!(probe, Probe::Secrets(origins) if origins.looked_up.iter().any(|(own, _)| own == key)));
    // What Helm has stored is not marked for what differs between two renderings.
    let mut rendered = steps.iter().filter_map(Step::rendered).flat_map(|manifest| &manifest.objects);
    let is_generated = rendered.any(|own| !own.unstable.is_empty() && own.object.key() == *key);
    let content = declared.object.as_data();
    let is_as_declared = step.before.get(key).is_none_or(|live| live.as_data().data() == content.data());
    content.keys().next().is_some() && is_as_declared && !is_looked_up && !is_generated
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::history::fixture::{Fixture, key, namespaced};

    #[test]
    fn only_an_object_that_may_hold_data_gets_a_warning_of_that() {
        let warns = |object: Value| {
            let recording = Fixture::helm().install(&[&object]).upgrading(&[]).end().finished();
            let history = History::new(&recording);
            let remedy = with_cost(&history, &history.steps[1], &key(&object), "Delete it.");
            assert!(remedy.starts_with("Delete it."));
            remedy.contains(" first")
        };
        let claims = json!({"spec": {"volumeClaimTemplates": [{}]}});
        assert!(warns(namespaced("apps/v1", "StatefulSet", "db", claims)));
        assert!(warns(namespaced("v1", "Secret", "filled-by-a-job", json!({}))));
        assert!(!warns(namespaced("apps/v1", "StatefulSet", "cache", json!({}))));
        assert!(!warns(namespaced("apps/v1", "Deployment", "web", json!({}))));
        assert!(!warns(namespaced("v1", "ConfigMap", "script", json!({"data": {"run": "true"}}))));
    }
}
