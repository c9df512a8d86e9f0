//! Callers with no Service, port or pod behind them.

use std::collections::BTreeSet;

use super::policy;
use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{
            BackendCaller, actor, advice, callers, declared_by, dry_run, has_target_port, list, quote, resources,
            selected, show, template_of,
        },
    },
    history::{History, Provenance, State, Step},
    object::{
        Object, ObjectKey,
        views::{ConditionView, WebhookView},
    },
    pods::{account_of, allows, rules_of},
    recording::StepKind,
};

/// Why calls to a Service do not arrive.
#[derive(Debug)]
enum BackendGap {
    /// The Service does not exist.
    Service,
    /// The Service exists; the text says what it lacks.
    Behind(String),
    /// These NetworkPolicies admit nothing to this port of the Service's pods.
    Closed(Vec<ObjectKey>, u64),
}

/// A caller whose calls do not arrive.
struct Unreachable<'r> {
    caller: BackendCaller<'r>,
    service: ObjectKey,
    gap: BackendGap,
}

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    // The objects that were reported, or that the user broke, for as long as they stay dead.
    let mut known = BTreeSet::new();
    // The objects that were reported of a past release. The next version answers for them again.
    let mut inherited = BTreeSet::new();
    for step in history.ran() {
        if !step.runs_past_release {
            known = &known - &inherited;
            inherited.clear();
        }
        let mut still_dead = BTreeSet::new();
        for (key, object) in step.after.iter() {
            let dead = unreachable_callers(history, step, object, judgement);
            let Some(first) = dead.first() else { continue };
            let users_doing = !step.kind.is_engine_step() && {
                let was_dead = history.previous(step).zip(step.before.get(key));
                was_dead.is_none_or(|(earlier, old)| unreachable_callers(history, earlier, old, judgement).is_empty())
            };
            if known.contains(key) || users_doing {
                still_dead.insert(key.clone());
            } else if is_charts_doing(history, step, key, first) {
                still_dead.insert(key.clone());
                if step.runs_past_release {
                    inherited.insert(key.clone());
                }
                judgement.findings.push(finding(history, step, object, &dead));
            }
        }
        known = still_dead;
    }
}

/// The callers in `object` that cannot reach their backend after the step. Those that cannot be judged go into
/// `judgement` as not checked.
fn unreachable_callers<'r>(
    history: &History,
    step: &Step,
    object: &'r Object,
    judgement: &mut Judgement,
) -> Vec<Unreachable<'r>> {
    let never_converts = object.kind() == "CustomResourceDefinition" && object.as_crd().versions().count() < 2;
    if never_converts || object.is_terminating() || matches!(history.provenance(object), Provenance::Baseline) {
        return Vec::new();
    }
    let mut dead = Vec::new();
    for caller in callers(object) {
        let found = caller.service.clone().ok_or("is given by URL").and_then(|service| {
            let gap = gap(&step.after, &service, caller.port)?;
            Ok(gap.map(|gap| Unreachable { caller, service, gap }))
        });
        match found {
            Ok(found) => dead.extend(found),
            Err(why) => judgement.not_checked.push(format!("whether {} is reachable: its backend {why}", object.key())),
        }
    }
    dead
}

/// What keeps calls from a port of a Service, if anything does. The error says why the backend is out of sight.
fn gap(state: &State, service: &ObjectKey, port: u64) -> Result<Option<BackendGap>, &'static str> {
    let Some(service) = state.get(service) else { return Ok(Some(BackendGap::Service)) };
    let view = service.as_service();
    if view.is_external_name() {
        return Err("is outside the cluster");
    }
    let Some(entry) = view.ports().find(|entry| entry.number() == port) else {
        let ports = list(view.ports().map(|entry| entry.number()));
        return Ok(Some(BackendGap::Behind(format!("has no port {port}, only {ports}"))));
    };
    if view.selector().is_null() {
        return Err("is a Service without a selector");
    }
    let picked = selected(state, service);
    if picked.is_empty() && may_be_labelled_later(state, service) {
        return Err("selects a label that its pods may give themselves");
    }
    // A DaemonSet without pods only says that this cluster lacks its kind of node.
    let lack = if !picked.iter().any(|object| matches!(object.kind(), "Pod" | "DaemonSet")) {
        let idle = picked.first().map(|workload| match workload.condition("ReplicaFailure") {
            Some(failure) => format!(" ({} cannot create any: {})", workload.key(), ConditionView(failure).message()),
            None => format!(" ({} has none)", workload.key()),
        });
        format!("selects no pod with {}{}", show(Some(view.selector())), idle.unwrap_or_default())
    } else if !has_target_port(&picked, entry) {
        format!("sends port {port} to the container port {}, which its pods do not have", entry.target())
    } else {
        let target = if entry.target().is_null() { port.into() } else { entry.target().clone() };
        let closed = policy::blocking(state, &picked, &target);
        return Ok(closed.map(|(policies, port)| BackendGap::Closed(policies, port)));
    };
    Ok(Some(BackendGap::Behind(lack)))
}

/// Whether some pod may label itself, and lacks only such labels of a Service's selector as are a product's own. Longhorn's
/// pods do that once their webhook is ready.
fn may_be_labelled_later(state: &State, service: &Object) -> bool {
    let objects = Vec::from_iter(state.values().copied());
    let is_products_own =
        |label: &str| label.split_once('/').is_some_and(|(domain, _)| !domain.ends_with("kubernetes.io"));
    let fits = |pod: &Object| {
        let mut selector = service.as_service().selector().as_object().into_iter().flatten();
        selector.all(|(label, wanted)| pod.label(label).map_or(is_products_own(label), |own| wanted == own))
    };
    let may_label = |pod: &Object| {
        let rules = account_of(pod).map(|account| rules_of(&account, pod.namespace(), &objects)).unwrap_or_default();
        rules.iter().any(|rule| allows(rule, &["patch", "update"], "", "pods"))
    };
    objects
        .iter()
        .any(|pod| pod.kind() == "Pod" && pod.namespace() == service.namespace() && fits(pod) && may_label(pod))
}

/// Whether the chart answers for a dead caller in the object `key`, as opposed to the user or a step that broke off.
fn is_charts_doing(history: &History, step: &Step, key: &ObjectKey, dead: &Unreachable) -> bool {
    match step.kind {
        StepKind::Uninstall => step.succeeded() && declared_by(history, step, key).is_some(),
        kind if !kind.delivers() => false,
        _ if step.succeeded() => true,
        // A failed step may just not have got as far as the Service, unless its chart has none.
        _ => step.rendered().is_some_and(|manifest| {
            let renders = |key: &ObjectKey| manifest.objects.iter().any(|declared| declared.object.key() == *key);
            matches!(dead.gap, BackendGap::Service) && renders(key) && !renders(&dead.service)
        }),
    }
}

fn finding(history: &History, step: &Step, object: &Object, dead: &[Unreachable]) -> Finding {
    let key = object.key();
    let Unreachable { service, gap, .. } = &dead[0];
    let subject = match object.kind() {
        "APIService" => format!("{key} is served by"),
        "CustomResourceDefinition" => format!("The conversion webhook of {key} calls"),
        _ => {
            let alike = dead.iter().filter(|other| other.service == *service);
            format!("{key} sends {} to", list(alike.map(|dead| dead.caller.name())))
        }
    };
    let (fault, for_author, for_deployer) = match gap {
        BackendGap::Behind(lack) => (
            format!("{lack}."),
            "Make the webhook's port, the Service and the pods' labels agree.",
            advice::patch(step, "make the webhook's port, the Service and the pods agree"),
        ),
        BackendGap::Closed(policies, port) => (
            format!(
                "cannot be reached where NetworkPolicies are enforced: port {port} of its pods is not admitted by {}.",
                list(policies)
            ),
            "Admit that port from any source, since the API server is no pod that a selector could pick.",
            "Add a NetworkPolicy of your own that admits that port from any source.".into(),
        ),
        BackendGap::Service if step.before.contains_key(service) => (
            format!("no longer exists. {} deleted it.", actor(step, step.deleter(service))),
            if key.is_crd() {
                "Keep the Service until every object is stored in one version, or point the CRD at the Service \
                 that took over."
            } else {
                "Remove the webhook together with its Service, or point it at the Service that took over."
            },
            "Point it at the Service that took over with `kubectl patch`, or bring the old Service and \
             its pods back."
                .into(),
        ),
        BackendGap::Service => (
            format!("does not exist.{}", own_services(step)),
            "Ship that Service, or take its name and namespace from the release. Files in `crds/` are not templates, \
             so a CRD that names a Service belongs in `templates/`, with `helm.sh/resource-policy: keep` so that no \
             uninstall deletes its objects.",
            "Install the release under the name and namespace that this address expects, or correct the address with \
             `kubectl patch`."
                .into(),
        ),
    };
    let (headline, measured, refusal) = effect(step, object, dead);
    let mut finding = Finding::new(CheckId::UnreachableWebhook, Severity::Error, step, &key, headline)
        .evidence(format!("{subject} Service {}. {measured}", address(service)))
        .cause(format!("The calls go to Service {}, which {fault}", address(service)))
        .output_if_any(refusal.map(|refusal| quote(refusal, 400)))
        .for_author(for_author)
        .for_deployer(for_deployer)
        .template(template_of(history, step, object))
        .about(Topic::Backend);
    for dead in dead {
        let fault = format!("{} calls {}: {:?}", dead.caller.name(), address(&dead.service), dead.gap);
        finding = finding.because(&dead.service, Topic::Backend).faults([(&key, fault)]);
    }
    if key.is_crd() {
        let objects = resources(step, &key).into_iter().flat_map(|found| &found.writes);
        finding =
            objects.fold(finding.about(Topic::Stuck), |finding, write| finding.because(&write.object, Topic::Stuck));
    }
    if step.succeeded() && declared_by(history, step, &key).is_none() {
        finding.about(Topic::Leftover)
    } else {
        finding
    }
}

fn address(service: &ObjectKey) -> String {
    format!("{}/{}", service.namespace.as_deref().unwrap_or_default(), service.name)
}

/// A sentence that names the Services which the step renders; empty if there are none.
fn own_services(step: &Step) -> String {
    let rendered = step.rendered().into_iter().flat_map(|manifest| &manifest.objects);
    let services = rendered.map(|declared| declared.object.key()).filter(|key| key.is("", "Service"));
    match list(services.map(|key| address(&key))) {
        names if names.is_empty() => String::new(),
        names => format!(" The release has Service {names}."),
    }
}

/// The headline for an object's dead callers, what a probe showed, and the API server's words.
fn effect<'r>(step: &Step<'r>, object: &Object, dead: &[Unreachable]) -> (&'static str, String, Option<&'r str>) {
    let key = object.key();
    if key.is_api_service() {
        return ("An API is down, so discovery fails and no namespace can be deleted", String::new(), None);
    }
    if key.is_crd() {
        let headline = "Custom resources cannot be read, because their webhook is unreachable";
        let kind = object.as_crd().kind();
        let mut reads = resources(step, &key).into_iter().flat_map(|found| &found.reads);
        return match reads.find_map(|read| Some((&read.version, read.refusal.as_deref()?))) {
            Some((version, refusal)) => {
                (headline, format!("Listing {kind} objects in {version} fails."), Some(refusal))
            }
            None => {
                (headline, format!("Every read or write of {kind} objects that needs a conversion will fail."), None)
            }
        };
    }
    let refused = "Writes are refused, because a webhook is unreachable";
    let unchecked = "Writes go unchecked, because a webhook is unreachable";
    let fails_open = dead.iter().all(|dead| dead.caller.webhook.is_some_and(WebhookView::fails_open));
    match dry_run(step, &key) {
        Some((measured, refusal)) => {
            (if fails_open && refusal.is_none() { unchecked } else { refused }, measured, refusal)
        }
        None if fails_open => (unchecked, "Its `failurePolicy` is `Ignore`.".into(), None),
        None => (refused, "Every write that it matches will be refused.".into(), None),
    }
}
