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
        FieldChange, FieldPath, Object, ObjectKey, diff,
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
    /// For a whole volume: the workload that shows that the program does not read its files again.
    restarted_twin: Option<&'r ObjectKey>,
}

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| step.kind.delivers() && step.kind != StepKind::Install && step.succeeded())
    {
        let mut stale: BTreeMap<ObjectKey, StaleInput> = BTreeMap::new();
        for (workload, pod) in surviving_pods(step).into_iter().filter(|(workload, _)| !awaits_restart(step, workload))
        {
            for input in inputs(pod) {
                let twin = restarted_twin(step, pod, &input);
                let keys = changed_keys(step, pod, &input, twin.is_some());
                let live_input = step.after.get(&input.object).copied();
                if !keys.is_empty() && !is_restarted_on_change(workload, &input.object, live_input) {
                    let known = stale.entry(input.object).or_default();
                    known.keys.extend(keys);
                    known.restarted_twin = known.restarted_twin.or(twin);
                    if !known.readers.contains(&workload) {
                        known.readers.push(workload);
                    }
                }
            }
        }
        for (source, input) in &stale {
            judgement.report_once(finding(history, step, source, input));
        }
    }
}

/// Whether the workload's template has changed, so that its strategy leaves the restart to the user.
fn awaits_restart(step: &Step, workload: &Object) -> bool {
    step.before.get(&workload.key()).and_then(|old| old.pod()) != workload.pod()
}

/// Another workload that mounts the pod's volume into the same image, and that a changed checksum restarts. Its author
/// knows that this program reads its files only once.
fn restarted_twin<'a>(step: &'a Step, pod: &Object, input: &Input) -> Option<&'a ObjectKey> {
    let images = |workload: &Object, input: &Input| {
        let Via::Volume { name } = input.via else { return BTreeSet::new() };
        let containers = workload.pod().into_iter().flat_map(|pod| pod.containers());
        let readers = containers.filter(|container| container.mounts().any(|mount| mount.volume() == name));
        readers.filter_map(|container| container.image().map(String::from)).collect()
    };
    let own = images(pod, input);
    let is_checksum = |change: &FieldChange| {
        let is_hash = |text: &str| text.len() >= 8 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let name = change.path.last_key().unwrap_or_default().to_lowercase();
        name.contains("checksum")
            || name.contains("hash")
            || change.new.as_ref().and_then(|new| new.as_str()).is_some_and(is_hash)
    };
    let mut workloads =
        step.after.iter().filter(|(key, _)| !own.is_empty() && key.group == "apps" && step.declares(key));
    let (twin, _) = workloads.find(|(key, workload)| {
        let pods = step.before.get(key).and_then(|old| old.pod()).zip(workload.pod());
        pods.is_some_and(|(old, new)| diff(old.annotations(), new.annotations()).iter().any(is_checksum))
            && inputs(workload)
                .iter()
                .any(|other| other.object == input.object && !images(workload, other).is_disjoint(&own))
    })?;
    Some(twin)
}

/// The keys that the pod read at its start, and that the step has changed. With `reads_once`, that goes for a whole
/// volume too.
fn changed_keys<'r>(step: &Step<'r>, pod: &Object, input: &Input, reads_once: bool) -> Vec<&'r str> {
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
            file.is_some()
                && pod
                    .as_pod()
                    .mounts_of(name)
                    .any(|mount| mount.sub_path() == file || (reads_once && mount.sub_path().is_none()))
        }
    };
    let keys = old.into_iter().chain([new]).flat_map(DataView::keys);
    keys.filter(|key| old.and_then(|old| old.value(key)) != new.value(key) && is_read(key)).collect()
}

fn finding(history: &History, step: &Step, source: &ObjectKey, input: &StaleInput) -> Finding {
    let StaleInput { keys, readers, restarted_twin } = input;
    let cause = match restarted_twin {
        Some(twin) => format!(
            "They seem to read {source} only when they start: {twin} has the same image and mount, and a checksum restarts it."
        ),
        None => format!("They read {source} only when they start."),
    };
    let headline = "Pods keep their old configuration until some later restart";
    let finding = Finding::new(CheckId::StaleConfig, Severity::Warning, step, &readers[0].key(), headline)
        .evidence(format!(
            "The pods of {} still run with the old {} of {source}, and step {} did not change their template.",
            list(readers.iter().map(|reader| reader.key())),
            list(keys),
            step.name,
        ))
        .cause(cause)
        .for_author("Put a checksum of the content into an annotation of the pod template.")
        .for_deployer("Run `kubectl rollout restart` on the workload after the upgrade.")
        .template(template_of(history, step, readers[0]))
        .because(source, Topic::Removed);
    let finding = readers.iter().fold(finding, |finding, reader| {
        finding.faults(keys.iter().map(|key| (source, format!("{} keeps the old {key}", reader.key()))))
    });
    keys.iter().fold(finding, |finding, key| finding.because(source, Topic::Field(FieldPath::of(&["data", key]))))
}
