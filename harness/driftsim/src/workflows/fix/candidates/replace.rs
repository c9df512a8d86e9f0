//! Candidates that delete an object, so that the upgrade makes it anew or it stays gone.
//!
//! The checks excuse what the user deletes, so only kinds that are known to hold nothing are ever named here.

use std::collections::BTreeSet;

use driftsim_core::{
    checks::{Cause, Topic},
    config::NoteStep,
    object::{Object, ObjectKey, items, picks, text},
    pods::host_ports,
    scenario::{Cascade, Delete},
};
use serde_json::{Value, json};

use super::{Fault, Remedy, Transition, patching};
use crate::workflows::fix::{
    markup::code,
    route::{Candidate, CandidateKind, Cleanup},
};

/// The least invasive remedy for all objects that the server refused, and then the surest.
pub fn refused(transition: &Transition, fault: &Fault) -> Vec<Remedy> {
    if fault.blames_value {
        return Vec::new();
    }
    let is_invalid = |key: &ObjectKey| match transition.refused.get(key) {
        Some(code) => *code == 422,
        None => *key == fault.object && fault.field.as_ref().is_some_and(|field| !field.is_under(&["apiVersion"])),
    };
    let named = fault.causes.iter().filter(|cause| cause.1 == Topic::Refused).map(|Cause(key, _)| key);
    let keys: BTreeSet<&ObjectKey> = named.chain([&fault.object]).filter(|key| is_invalid(key)).collect();
    let ways = |key: &ObjectKey| -> Option<Vec<Candidate>> {
        let live = *transition.live.get(key)?;
        let new = &transition.new.get(key).filter(|_| transition.is_template(key))?.object;
        // Such a workload could not be made anew either.
        let is_broken =
            key.group == "apps" && !picks(&new["spec"]["selector"], &new["spec"]["template"]["metadata"]["labels"]);
        transition.old.get(key).filter(|_| !is_broken)?;
        let ways = [strategy(live, new), orphan(transition, live, new), outright(transition, live)];
        Some(ways.into_iter().flatten().map(|candidate| candidate.healed(transition.heals(key))).collect())
    };
    let all: Vec<Vec<Candidate>> = keys.into_iter().filter_map(ways).collect();
    let nth = |index: usize| all.iter().filter_map(|ways| ways.get(index).or(ways.last())).cloned().collect();
    (0..all.iter().map(Vec::len).max().unwrap_or_default()).map(nth).collect()
}

/// Deletes an object that the upgrade would leave behind. It goes before the upgrade, since a webhook whose server has
/// gone refuses writes from that moment on.
pub fn leftover(transition: &Transition, fault: &Fault) -> Remedy {
    let live = transition.live.get(&fault.object).filter(|_| !transition.new.contains_key(&fault.object));
    Vec::from_iter(
        live.and_then(|live| outright(transition, live))
            .map(|candidate| candidate.healed(transition.heals(&fault.object))),
    )
}

/// Deletes a Deployment whose new pods may be waiting for a node or a volume that the old ones hold.
pub fn stuck(transition: &Transition, fault: &Fault) -> Remedy {
    let is_held = |live: &&&Object| {
        let pod = &live["spec"]["template"];
        live.key().is("apps", "Deployment")
            && (is_exclusive(pod) || pod["spec"]["affinity"]["podAntiAffinity"].is_object())
    };
    let live = transition.live.get(&fault.object).filter(is_held).filter(|_| transition.is_template(&fault.object));
    Vec::from_iter(
        live.and_then(|live| outright(transition, live))
            .map(|candidate| candidate.healed(transition.heals(&fault.object))),
    )
}

fn delete(key: &ObjectKey, cascade: Cascade, selector: Option<String>) -> NoteStep {
    NoteStep::Delete(Delete { name: None, object: key.into(), selector, cascade, ignore_not_found: false })
}

/// Changes a workload's strategy by hand. A server-side apply leaves the `rollingUpdate` that was filled in as a
/// default.
fn strategy(live: &Object, new: &Object) -> Option<Candidate> {
    let changes = |field: &&str| {
        let wanted = new["spec"][field]["type"].as_str();
        live["spec"][field]["rollingUpdate"].is_object() && wanted.is_some_and(|wanted| wanted != "RollingUpdate")
    };
    let field = ["strategy", "updateStrategy"].into_iter().find(changes)?;
    let key = live.key();
    let wanted = text(&new["spec"][field]["type"]);
    let step = patching(&key, json!({"spec": {field: {"type": wanted, "rollingUpdate": null}}}));
    Some(Candidate::new(
        CandidateKind::Patch,
        format!("Change the strategy of {} to {}", code(&key), code(wanted)),
        [step],
    ))
}

/// Whether a second copy of the pod could not run beside it, or would write to the same files.
fn is_exclusive(pod: &Value) -> bool {
    let has_claim = items(&pod["spec"]["volumes"]).iter().any(|volume| volume["persistentVolumeClaim"].is_object());
    has_claim || !host_ports(pod).is_empty() || pod["spec"]["hostNetwork"] == true
}

/// Whether the new StatefulSet has the old one's claim templates. Claims are named after those, so under other names
/// they would be abandoned.
fn keeps_claims(live: &Object, new: Option<&Object>) -> bool {
    let names = |set: &Object| -> BTreeSet<String> {
        items(&set["spec"]["volumeClaimTemplates"])
            .iter()
            .map(|template| text(&template["metadata"]["name"]).into())
            .collect()
    };
    names(live).is_subset(&new.map(names).unwrap_or_default())
}

/// The sentence on a StatefulSet's claims, after a space. Empty if it has none.
fn claims_caution(live: &Object) -> &'static str {
    match items(&live["spec"]["volumeClaimTemplates"]) {
        [] => "",
        _ => " Its claims stay as they are: a changed claim template holds only for new ones.",
    }
}

/// Deletes a workload and leaves its pods running, if they can go on serving.
fn orphan(transition: &Transition, live: &Object, new: &Object) -> Option<Candidate> {
    let key = live.key();
    let pod = &live["spec"]["template"];
    if key.group != "apps" || key.kind == "ReplicaSet" || !keeps_claims(live, Some(new)) {
        return None;
    }
    let summary = format!("Delete {} and leave its pods running", code(&key));
    let candidate = Candidate::new(CandidateKind::Orphan, summary, [delete(&key, Cascade::Orphan, None)]);
    if picks(&new["spec"]["selector"], &pod["metadata"]["labels"]) {
        return Some(candidate.caution(format!("The new one takes the pods over.{}", claims_caution(live))));
    }
    // The old pods are of use only while their Services go on sending them traffic.
    let as_pod = Object::from(json!({"metadata": {"namespace": key.namespace, "labels": pod["metadata"]["labels"]}}));
    let mut services =
        transition.live.iter().filter(|(own, service)| own.is("", "Service") && service.selects(&as_pod));
    let serve_on = services.all(|(own, _)| transition.new.get(own).is_none_or(|new| new.object.selects(&as_pod)));
    if key.kind != "Deployment" || is_exclusive(pod) || !serve_on {
        return None;
    }
    let sets = ObjectKey { kind: "ReplicaSet".into(), name: "*".into(), ..key.clone() };
    let steps = vec![delete(&sets, Cascade::Background, Some(old_sets(transition, live, new)?))];
    let cleanup = Cleanup { summary: format!("Delete the old pods of {}", code(&key)), awaits: Some(key), steps };
    Some(Candidate { cleanup: Some(cleanup), ..candidate.caution("Old and new pods run side by side for a time.") })
}

/// A selector for the ReplicaSets of `live`, if one exists that picks neither those of `new` nor any other's.
fn old_sets(transition: &Transition, live: &Object, new: &Object) -> Option<String> {
    let old_labels = &live["spec"]["template"]["metadata"]["labels"];
    let new_labels = &new["spec"]["template"]["metadata"]["labels"];
    let has = live["spec"]["selector"]["matchLabels"].as_object().filter(|labels| !labels.is_empty())?;
    let lacks =
        new["spec"]["selector"]["matchLabels"].as_object()?.iter().find(|(name, value)| old_labels[name] != **value)?;
    let is_picked =
        |labels: &Value| has.iter().all(|(name, value)| labels[name] == *value) && labels[lacks.0] != *lacks.1;
    let workloads = transition.live.values().copied().chain(transition.new.values().map(|declared| &declared.object));
    let mut others = workloads.filter(|other| {
        other.kind() == "Deployment" && other.namespace() == live.namespace() && other.name() != live.name()
    });
    if is_picked(new_labels) || others.any(|other| is_picked(&other["spec"]["template"]["metadata"]["labels"])) {
        return None;
    }
    let parts = has.iter().map(|(name, value)| format!("{name}={}", text(value)));
    Some(Vec::from_iter(parts.chain([format!("{}!={}", lacks.0, text(lacks.1))])).join(","))
}

/// Deletes an object with all that it owns, if it is of a kind that holds nothing.
fn outright(transition: &Transition, live: &Object) -> Option<Candidate> {
    const DERIVED: [&str; 5] = ["Pod", "ReplicaSet", "ControllerRevision", "EndpointSlice", "Endpoints"];
    let key = live.key();
    let is_owned = |object: &Object| object.owners().iter().any(|owner| owner["uid"] == live.uid());
    if key.name.contains(['*', '?'])
        || transition.live.values().any(|other| is_owned(other) && !DERIVED.contains(&other.kind()))
    {
        return None;
    }
    let stops = "Its pods stop until the upgrade starts new ones.";
    let caution: String = match (key.group.as_str(), key.kind.as_str()) {
        ("apps", "Deployment" | "DaemonSet") => stops.into(),
        ("apps", "StatefulSet")
            if live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] != "Delete"
                && keeps_claims(live, transition.new.get(&key).map(|new| &new.object)) =>
        {
            format!("{stops}{}", claims_caution(live))
        }
        ("batch", "Job") if transition.new.contains_key(&key) => {
            "Let it finish first. The upgrade runs it again.".into()
        }
        ("batch", "Job") => "Let it finish first.".into(),
        // Its address outside the cluster would not come back.
        ("", "Service") if live["spec"]["type"] != "LoadBalancer" && live["spec"]["type"] != "NodePort" => {
            "It gets another cluster IP, and has none until the upgrade.".into()
        }
        ("", "ConfigMap") if live["immutable"] == true && transition.is_template(&key) => {
            "Pods that need it cannot start until the upgrade.".into()
        }
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => {
            "Its subjects lack these rights until the upgrade.".into()
        }
        ("storage.k8s.io", "StorageClass" | "CSIDriver")
        | ("scheduling.k8s.io", "PriorityClass")
        | ("networking.k8s.io", "IngressClass")
        | ("node.k8s.io", "RuntimeClass")
            if transition.is_template(&key) =>
        {
            "New objects that name it have to wait for the upgrade.".into()
        }
        _ if key.is_webhook_configuration() => "From then on, it checks no writes.".into(),
        _ if key.is_api_service() => "From then on, its API is not served.".into(),
        _ => return None,
    };
    let step = delete(&key, Cascade::Background, None);
    Some(Candidate::new(CandidateKind::Delete, format!("Delete {}", code(&key)), [step]).caution(caution))
}
