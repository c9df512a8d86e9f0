//! The check `stale-config`: pods that keep running with a value that the step has changed.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{list, surviving_pods, template_of},
};
use crate::{
    history::{History, Step},
    object::{
        FieldPath, Object, ObjectKey,
        views::{DataView, KeyedSourceView},
    },
    pods::{Input, Via, inputs},
    products::is_restarted_on_change,
    recording::StepKind,
};

pub(super) const CHECK: Check = Check {
    summary: "Running pods keep the old value of what they read at their start",
    explanation: include_str!("explanation.md"),
    run,
};

/// The changed keys of one Secret or ConfigMap, and the workloads whose pods still have the old values.
#[derive(Default)]
struct StaleInput<'r> {
    keys: BTreeSet<&'r str>,
    readers: Vec<&'r Object>,
}

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| step.kind.delivers() && step.kind != StepKind::Install && step.succeeded())
    {
        let mut stale: BTreeMap<ObjectKey, StaleInput> = BTreeMap::new();
        for (workload, pod) in surviving_pods(step).into_iter().filter(|(workload, _)| !awaits_restart(step, workload))
        {
            for input in inputs(pod) {
                let keys = changed_keys(step, pod, &input);
                let live_input = step.after.get(&input.object).copied();
                if !keys.is_empty() && !is_restarted_on_change(workload, &input.object, live_input) {
                    let known = stale.entry(input.object).or_default();
                    known.keys.extend(keys);
                    if !known.readers.contains(&workload) {
                        known.readers.push(workload);
                    }
                }
            }
        }
        for (source, StaleInput { keys, readers }) in &stale {
            judgement.report_once(finding(history, step, source, keys, readers));
        }
    }
}

/// Whether the workload's template has changed, so that its strategy leaves the restart to the user.
fn awaits_restart(step: &Step, workload: &Object) -> bool {
    step.before.get(&workload.key()).and_then(|old| old.pod()) != workload.pod()
}

/// The keys that the pod read at its start, and that the step has changed.
fn changed_keys<'r>(step: &Step<'r>, pod: &Object, input: &Input) -> Vec<&'r str> {
    let old = step.before.get(&input.object).map(|old| old.as_data());
    let Some(new) = step.after.get(&input.object).map(|new| new.as_data()) else { return Vec::new() };
    let is_read = |key: &str| match input.via {
        Via::Environment { .. } => input.keys.is_empty() || input.keys.iter().any(|(_, own)| *own == key),
        // The kubelet keeps a whole volume up to date, but not a file that is mounted on its own.
        Via::Volume { name } => {
            let listed = input.field.get(pod).map(|source| KeyedSourceView(source).items());
            let file = match listed.filter(|listed| !listed.is_empty()) {
                Some(mut listed) => listed.find(|item| item.key() == key).map(|item| item.path()),
                None => Some(key),
            };
            file.is_some() && pod.as_pod().mounts_of(name).any(|mount| mount.sub_path() == file)
        }
    };
    let keys = old.into_iter().chain([new]).flat_map(DataView::keys);
    keys.filter(|key| old.and_then(|old| old.value(key)) != new.value(key) && is_read(key)).collect()
}

fn finding(history: &History, step: &Step, source: &ObjectKey, keys: &BTreeSet<&str>, readers: &[&Object]) -> Finding {
    let headline = "Pods keep their old configuration until some later restart";
    let finding = Finding::new(CheckId::StaleConfig, Severity::Warning, step, &readers[0].key(), headline)
        .evidence(format!(
            "The pods of {} still run with the old {} of {source}, and step {} did not change their template.",
            list(readers.iter().map(|reader| reader.key())),
            list(keys),
            step.name,
        ))
        .cause(format!("They read {source} only when they start."))
        .for_author("Put a checksum of the content into an annotation of the pod template.")
        .for_deployer("Run `kubectl rollout restart` on the workload after the upgrade.")
        .template(template_of(history, step, readers[0]))
        .because(source, Topic::Removed);
    let finding = readers.iter().fold(finding, |finding, reader| {
        finding.faults(keys.iter().map(|key| (source, format!("{} keeps the old {key}", reader.key()))))
    });
    keys.iter().fold(finding, |finding, key| finding.because(source, Topic::Field(FieldPath::of(&["data", key]))))
}
