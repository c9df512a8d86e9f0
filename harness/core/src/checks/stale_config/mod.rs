#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{list, surviving_pods, template_of},
};
use crate::{
    history::{History, Step},
    object::{FieldPath, Object, ObjectKey, text},
    pods::{Input, Via, inputs, pod_of, volume_mounts},
    products::is_restarted_on_change,
    recording::StepKind,
};

pub(super) const CHECK: Check = Check {
    summary: "Running pods keep the old value of what they read at their start",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran().filter(|step| step.kind.delivers() && step.kind != StepKind::Install && step.succeeded())
    {
        let mut stale: BTreeMap<ObjectKey, (BTreeSet<&str>, Vec<&Object>)> = BTreeMap::new();
        for (workload, pod) in surviving_pods(step).into_iter().filter(|(workload, _)| !awaits_restart(step, workload))
        {
            for input in inputs(pod) {
                let keys = changed_keys(step, pod, &input);
                let live_input = step.after.get(&input.object).copied();
                if !keys.is_empty() && !is_restarted_on_change(workload, &input.object, live_input) {
                    let (all, readers) = stale.entry(input.object).or_default();
                    all.extend(keys);
                    readers.extend((!readers.contains(&workload)).then_some(workload));
                }
            }
        }
        stale
            .iter()
            .for_each(|(source, (keys, readers))| judgement.report_once(finding(history, step, source, keys, readers)));
    }
}

/// Whether its template has changed, so that its strategy leaves the restart to the user.
fn awaits_restart(step: &Step, workload: &Object) -> bool {
    step.before.get(&workload.key()).and_then(|old| pod_of(old)) != pod_of(workload)
}

/// The keys that the pod read at its start, and that the step has changed.
fn changed_keys<'r>(step: &Step<'r>, pod: &Object, input: &Input) -> Vec<&'r str> {
    let [old, new] = [&step.before, &step.after].map(|state| state.get(&input.object).copied());
    let Some(new) = new else { return Vec::new() };
    let is_read = |key: &str| match input.via {
        Via::Environment { .. } => input.keys.is_empty() || input.keys.iter().any(|(_, own)| *own == key),
        // The kubelet keeps a whole volume up to date, but not a file that is mounted on its own.
        Via::Volume { name } => {
            let items = input.field.get(pod).map_or(&[][..], |source| crate::object::items(&source["items"]));
            let path = items.iter().find(|item| item["key"] == key).map(|item| text(&item["path"]));
            let path = path.or(items.is_empty().then_some(key));
            volume_mounts(pod, name).any(|mount| mount["subPath"].as_str().is_some_and(|own| Some(own) == path))
        }
    };
    let value = |object: Option<&'r Object>, key: &str| -> Option<&'r Value> {
        ["data", "binaryData"].iter().find_map(|field| object?[field].get(key))
    };
    let maps = old.into_iter().chain([new]).flat_map(|it| ["data", "binaryData"].map(|field| it[field].as_object()));
    let keys = maps.flatten().flat_map(|map| map.keys()).map(String::as_str);
    keys.filter(|key| value(old, key) != value(Some(new), key) && is_read(key)).collect()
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
