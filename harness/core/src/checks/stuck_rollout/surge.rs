//! New pods that must run beside others with which they cannot share a node, or must share one.
//!
//! Whether these start depends on the size of the cluster and on the scheduler's choice, so the templates are judged.

use crate::{
    checks::{
        CheckId, Finding, Severity,
        shared::{advice, list, template_of},
    },
    history::{History, State, Step},
    object::{
        Object, ObjectKey, picks,
        views::{AffinityTermView, PodView},
    },
    pods::{host_ports, inputs, max_unavailable, replicas},
    recording::{StepKind, Verb},
};

const STOP_FIRST: &str = "Have an old pod stop first, with `maxSurge: 0` and `maxUnavailable: 1`.";
const NO_SURGE: &str = "set `maxSurge: 0` and `maxUnavailable: 1`";
const MULTI_ATTACH: &str = "A new pod may wait for ever for a volume that another node holds";

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    if !step.kind.delivers() || step.kind == StepKind::Install {
        return Vec::new();
    }
    let judge = |key: &ObjectKey| {
        let new = step.changes_to(key).rfind(|change| change.verb != Verb::Deleted)?.object;
        let old = step.before.get(key).copied().filter(|old| old.uid() == new.uid());
        let finding = rolling(step, old, new).or_else(|| sharing(step, old, new))?;
        Some(finding.template(template_of(history, step, new)))
    };
    step.attempted()
        .keys()
        .filter(|key| matches!(&*key.kind, "Deployment" | "StatefulSet" | "Job"))
        .filter_map(judge)
        .collect()
}

/// The finding for a Deployment that replaces its pods and may stop none before a new one is ready.
fn rolling(step: &Step, old: Option<&Object>, new: &Object) -> Option<Finding> {
    let key = new.key();
    let old = old.filter(|old| replicas(old) > 0 && replicas(new) > 0)?;
    let before = old.pod()?;
    let after = new.pod()?;
    if new.kind() != "Deployment" || before == after || max_unavailable(new) != Some(0) {
        return None;
    }
    let ports = list(host_ports(before.0).intersection(&host_ports(after.0)).map(|(port, _)| port));
    let rule = repels(before, after).or_else(|| repels(after, before));
    let apart = match rule {
        Some(topology) => Some(format!("A required anti-affinity keeps its pods apart by `{topology}`")),
        None => (!ports.is_empty()).then(|| format!("Each of its pods takes the port {ports} of its node")),
    };
    if let Some(apart) = apart.filter(|_| replicas(new) >= replicas(old)) {
        let place = if rule.is_some_and(|topology| topology.ends_with("zone")) { "zones" } else { "nodes" };
        let finding = warning(step, &key, "The rollout hangs unless the cluster has a spare node or zone")
            .evidence(format!(
                "{key} needs {} {place} to roll, one more than to run. Without a spare one the new pod stays \
                 Pending, and no \
                 old pod may go.",
                replicas(new) + 1,
            ))
            .cause(format!("{apart}, and its `maxUnavailable` comes to 0."))
            .for_author(format!("{STOP_FIRST} The old pods' rule holds even if the new ones drop it."))
            .for_deployer(format!("Have a spare one ready. {}", advice::patch(step, NO_SURGE)));
        return Some(finding);
    }
    let claim = single_node_claims(&step.before, new).into_iter().find(|claim| mounts(old, claim))?;
    let finding = warning(step, &key, MULTI_ATTACH)
        .evidence(format!("{key} starts its new pod while the old one holds the ReadWriteOnce {claim}."))
        .cause("Its `maxUnavailable` comes to 0, so no old pod stops first.")
        .for_author(format!("{STOP_FIRST} Keep the claim."))
        .for_deployer(format!("Keep the claim. {}", advice::patch(step, NO_SURGE)));
    Some(finding)
}

fn warning(step: &Step, key: &ObjectKey, headline: &str) -> Finding {
    Finding::new(CheckId::StuckRollout, Severity::Warning, step, key, headline)
}

/// The finding for pods that newly share a claim with others.
fn sharing(step: &Step, old: Option<&Object>, new: &Object) -> Option<Finding> {
    let key = new.key();
    single_node_claims(&step.after, new).into_iter().find_map(|claim| {
        let had = old.filter(|old| mounts(old, &claim));
        let holds = |other: &&&Object| {
            matches!(other.kind(), "Deployment" | "StatefulSet")
                && other.key() != key
                && replicas(other) > 0
                && mounts(other, &claim)
                && step.after.contains_key(&other.key())
        };
        let beside = if new.kind() != "Job" && replicas(new) > 1 && had.is_none_or(|old| replicas(old) < 2) {
            "its other replicas".to_string()
        } else {
            step.before.values().find(holds).filter(|_| had.is_none() && replicas(new) > 0)?.key().to_string()
        };
        let lasting = new.pod().is_some_and(PodView::runs_for_ever);
        let other = if lasting { "give each pod a claim of its own" } else { "run the work in an init container" };
        let finding = warning(step, &key, MULTI_ATTACH)
            .evidence(format!("A pod of {key} shares the ReadWriteOnce {claim} with {beside}."))
            .cause(format!("Only one node can attach {claim}, and nothing holds its pods to one node."))
            .for_author(format!(
                "Keep the claim. Bring the pods onto one node with a required pod affinity, or {other}."
            ))
            .for_deployer(format!("Keep the claim. {}", advice::patch_source(step, "hold these pods to one node")));
        Some(finding)
    })
}

/// The topology key by which a required anti-affinity of `pod` keeps `other` away.
fn repels<'a>(pod: PodView<'a>, other: PodView) -> Option<&'a str> {
    let spares_other_versions = |term: &AffinityTermView| term.match_label_keys().contains("pod-template-hash");
    let mut binding = pod.required_anti_affinity().filter(|term| !spares_other_versions(term));
    binding.find(|term| picks(term.selector(), other.labels())).map(AffinityTermView::topology_key)
}

fn mounts(workload: &Object, claim: &ObjectKey) -> bool {
    inputs(workload).iter().any(|input| input.object == *claim)
}

/// The workload's claims that only one node can attach, unless something holds its pods to one node.
fn single_node_claims(state: &State, workload: &Object) -> Vec<ObjectKey> {
    let is_pinned = workload.pod().is_some_and(|pod| {
        let rules = [pod.required_pod_affinity(), pod.required_node_affinity(), pod.node_selector()];
        pod.node_name().is_some() || rules.iter().any(|rule| rule.to_string().contains("kubernetes.io/hostname"))
    });
    let must_attach = |key: &ObjectKey| {
        state.get(key).is_some_and(|claim| {
            let claim = claim.as_claim();
            let volume = state.get(&ObjectKey::new("", "PersistentVolume", None, claim.volume_name()));
            let is_local = volume.is_some_and(|volume| {
                let volume = volume.as_persistent_volume();
                volume.host_path().is_object() || volume.local().is_object() || volume.nfs().is_object()
            });
            claim.access_modes().eq(["ReadWriteOnce"]) && !is_local
        })
    };
    inputs(workload).into_iter().map(|input| input.object).filter(|key| !is_pinned && must_attach(key)).collect()
}
