//! Fewer ready pods than a workload's strategy allows.

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{advice, count, selected, service_gaps, show, template_of},
    },
    history::{Endpoints, History, Step},
    object::{FieldPath, Object, ObjectKey},
    pods::{max_unavailable, replicas},
    recording::{Declared, StepKind},
};

pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let gaps = step.endpoints().into_iter().filter_map(|(service, endpoints)| gap(history, step, &service, &endpoints));
    let fewer = |(key, declared): (&ObjectKey, &&Declared)| {
        collapse(step, key, declared).or_else(|| shrink(history, step, key, declared))
    };
    gaps.chain(step.attempted().iter().filter_map(fewer)).collect()
}

/// The finding for a Service that was left without endpoints, although its workload asks for a rolling update.
fn gap(history: &History, step: &Step, key: &ObjectKey, endpoints: &Endpoints) -> Option<Finding> {
    let old = step.before.get(key).filter(|_| step.succeeded())?;
    let new = step.after.get(key)?;
    let selector = new.as_service().selector();
    if endpoints.before == 0 || endpoints.fewest() > 0 || !selector.is_object() {
        return None;
    }
    let rolls = |workload: &&Object| max_unavailable(workload).is_some_and(|most| most < replicas(workload));
    let mut after = selected(&step.after, new).into_iter().filter(|workload| replicas(workload) > 1);
    let workload = after.find(rolls)?;
    // One pod that is replaced leaves a gap, however many follow it.
    let former =
        selected(&step.before, old).into_iter().find(|object| object.kind() != "Pod" && replicas(object) > 1)?;
    let targets = |service: &Object| Vec::from_iter(service.as_service().ports().map(|port| port.target().clone()));
    let replaced = step.after.get(&former.key()).is_none_or(|now| now.uid() != former.uid());
    let (cause, for_author, aim) = if replaced {
        (
            format!("{} was deleted before the pods of {} were ready.", former.key(), workload.key()),
            "Keep the workload's name and selector, or ship the old and the new one together for one version.",
            "keep the workload's name and selector",
        )
    } else if old.as_service().selector() != selector {
        (
            format!("Its new selector {} does not match the old pods.", show(Some(selector))),
            "Select by labels that the old and the new pods both have, and never by a version.",
            "select by labels that the old and the new pods share",
        )
    } else if targets(old) != targets(new) {
        (
            "Its new `targetPort` is a name that the old pods do not have.".into(),
            "Keep the port's name, or target it by number until all pods have the new one.",
            "target the port by number",
        )
    } else if old.uid() != new.uid() {
        (
            "The Service was deleted and created again.".into(),
            "Update the Service in place.",
            "have the Service updated in place",
        )
    } else {
        (
            format!("All of the old pods of {} stopped before a new one was ready.", workload.key()),
            "Keep the replicas and the pods' labels steady through the upgrade.",
            "keep the replicas and the pods' labels steady",
        )
    };
    let measured = service_gaps(step).find(|gap| gap.service == *key && gap.has_ended);
    let (severity, headline, span) = match endpoints.after() {
        0 => (Severity::Error, "A Service goes down and stays down", "has none after"),
        _ => (Severity::Warning, "A Service is down for a time", "had none for a time during"),
    };
    let finding = Finding::new(CheckId::Downtime, severity, step, key, headline)
        .evidence(format!(
            "{key} had {} and {span} step {}. {} asks for a rolling update, which should leave no gap.",
            count(endpoints.before, "ready endpoint"),
            step.name,
            workload.key(),
        ))
        .evidence(measured.map(|gap| format!("It took no connection for {}.", gap.length())).unwrap_or_default())
        .cause(cause)
        .for_author(for_author)
        .for_deployer(advice::patch(step, aim));
    let finding = finding.template(template_of(history, step, new)).about(Topic::Backend);
    Some(if replaced { finding.because(&former.key(), Topic::Removed) } else { finding })
}

/// The finding for a workload whose `replicas` fall to the default because its template stops setting them.
fn collapse(step: &Step, key: &ObjectKey, declared: &Declared) -> Option<Finding> {
    let field = FieldPath::of(&["spec", "replicas"]);
    let old = step.before.get(key)?;
    let had = old.as_workload().ready_replicas().filter(|ready| *ready > 1 && key.group == "apps")?;

    let scales_it = |scaler: &&&Object| {
        scaler.namespace() == old.namespace()
            && scaler.as_autoscaler().target().is_some_and(|target| target.name() == key.name)
    };
    let scaler = step.after.values().find(scales_it);
    let fewest = step.changes_to(key).map(|change| replicas(change.object)).min()?;
    let (cause, aim) = match declared.object.as_workload().replicas() {
        _ if fewest * 2 > had => return None,
        None => (
            format!("`spec.replicas` was removed while {} still owned it.", step.engine_name()),
            "keep `spec.replicas` at the current count",
        ),
        // The step puts the template's number back over the autoscaler's.
        Some(wanted) if scaler.is_some_and(|scaler| scaler.as_autoscaler().min_replicas() > Some(wanted)) => {
            (format!("Its template sets `spec.replicas: {wanted}`."), "set `spec.replicas` to the current count")
        }
        Some(_) => return None,
    };
    let (severity, headline, end) = match scaler {
        Some(scaler) => (
            Severity::Warning,
            "A workload loses most of its replicas for a time",
            format!("The rest are stopped until {} restores the count.", scaler.key()),
        ),
        None => (Severity::Error, "A workload loses most of its replicas", "Nothing restores the count.".into()),
    };
    let finding = Finding::new(CheckId::Downtime, severity, step, key, headline)
        .evidence(format!("{key} falls from {had} replicas to {fewest} in step {}. {end}", step.name))
        .cause(cause)
        .for_author("Keep rendering the current count, and drop the field only once the engine no longer owns it.")
        .for_deployer(advice::patch(step, aim))
        .template(Some(&declared.template));
    Some(finding.field(&field).about(Topic::Field(field)))
}

/// The finding for a StatefulSet that another chart gives fewer replicas.
fn shrink(history: &History, step: &Step, key: &ObjectKey, declared: &Declared) -> Option<Finding> {
    let previous =
        history.previous_delivery(step).filter(|_| key.is("apps", "StatefulSet") && step.kind == StepKind::Upgrade)?;
    let old = previous.chart.as_ref()?;
    let new = step.chart.as_ref().filter(|new| new.digest != old.digest)?;
    let had = previous.attempted().get(key)?.object.as_workload().replicas()?;
    let has = declared.object.as_workload().replicas().filter(|has| *has < had)?;
    let field = FieldPath::of(&["spec", "replicas"]);
    let headline = "A StatefulSet loses members, which may hold data or a quorum";
    let finding = Finding::new(CheckId::Downtime, Severity::Warning, step, key, headline)
        .evidence(format!(
            "{key} falls from {had} replicas to {has} in step {}, from {} {} to {}.",
            step.name, new.name, old.version, new.version,
        ))
        .cause("The new chart renders fewer replicas than the old one did.")
        .for_author("Keep the default number of replicas, and go on reading the value that sets it.")
        .for_deployer(
            "Set your number of replicas under the key that the new chart reads. Scale down in a change of its own.",
        )
        .template(Some(&declared.template));
    Some(finding.field(&field).about(Topic::Field(field)))
}
