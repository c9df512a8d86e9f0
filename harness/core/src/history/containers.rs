//! What a step changes for each container: its image, command, variables and the settings that it reads.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{History, Step};
use crate::{
    object::{FieldPath, Object, ObjectKey, items, text, views::ContainerView},
    pods::{Via, inputs},
    recording::{Declared, StepKind},
};

/// The fields of a container that are none of its inputs, but can make it fail, each with its name in a sentence.
const CIRCUMSTANCES: [(&str, &str); 6] = [
    ("readinessProbe", "its readiness probe"),
    ("livenessProbe", "its liveness probe"),
    ("startupProbe", "its startup probe"),
    ("ports", "its ports"),
    ("resources", "its resources"),
    ("securityContext", "its security context"),
];

type Declarations<'r> = BTreeMap<ObjectKey, &'r Declared>;

/// One container as a step delivers it.
pub struct ContainerChange<'r> {
    pub workload: ObjectKey,
    pub container: ContainerView<'r>,
    /// Whether the version before had no such container.
    pub is_new: bool,
    /// What the step does to the container's inputs, as phrases such as "drops the variable `PORT`".
    pub inputs: Vec<String>,
    /// What else it does that can make the container fail.
    pub circumstances: Vec<String>,
}

impl<'r> History<'r> {
    /// Each container of the step, compared with the delivery before. An install has none.
    pub fn container_changes(&self, step: &Step<'r>) -> Vec<ContainerChange<'r>> {
        let previous = self.previous_delivery(step).filter(|_| step.kind.delivers() && step.kind != StepKind::Install);
        let Some(before) = previous.map(Step::attempted) else { return Vec::new() };
        let after = step.attempted();
        let mut changes = Vec::new();
        for (key, declared) in after {
            let earlier = before.get(key).map(|own| &own.object);
            for container in declared.object.pod().into_iter().flat_map(|pod| pod.all_containers()) {
                let old = earlier
                    .and_then(Object::pod)
                    .and_then(|pod| pod.all_containers().find(|own| own.name() == container.name()));
                let mut change = ContainerChange {
                    workload: key.clone(),
                    container,
                    is_new: old.is_none(),
                    inputs: Vec::new(),
                    circumstances: Vec::new(),
                };
                if let Some((earlier, old)) = earlier.zip(old) {
                    change.inputs = own_inputs(old.0, container.0);
                    let settings = [(before, earlier, old), (after, &declared.object, container)].map(settings_of);
                    change.inputs.extend(differences("setting", &settings[0], &settings[1]));
                    let differing = CIRCUMSTANCES.iter().filter(|(field, _)| old.0[field] != container.0[field]);
                    change.circumstances = differing.map(|(_, name)| format!("changes {name}")).collect();
                }
                changes.push(change);
            }
        }
        changes
    }

    /// The containers that the trial's upgrades start anew or with other inputs. Those of tests and CronJobs are left
    /// out, since no upgrade starts them.
    pub fn changed_containers(&self) -> Vec<ContainerChange<'r>> {
        let of_step = |step: &Step<'r>| {
            let mut changes = self.container_changes(step);
            changes.retain(|change| {
                let declared = step.attempted()[&change.workload];
                (change.is_new || !change.inputs.is_empty())
                    && change.workload.kind != "CronJob"
                    && !declared.is_hook_only_of("test")
                    && declared.object.as_workload().replicas() != Some(0)
            });
            changes
        };
        self.ran().filter(|step| step.kind == StepKind::Upgrade && !step.unchanged).flat_map(of_step).collect()
    }
}

/// The changes to a container's image, command line and variables.
fn own_inputs(old: &Value, new: &Value) -> Vec<String> {
    let mut phrases = Vec::new();
    if old["image"] != new["image"] {
        phrases.push(format!("changes the image from `{}` to `{}`", text(&old["image"]), text(&new["image"])));
    }
    let words = |container: &Value| {
        Vec::from_iter(["command", "args"].iter().flat_map(|part| items(&container[part])).cloned())
    };
    let had = words(old);
    let has = words(new);
    let only_in = |own: &[Value], other: &[Value]| {
        Vec::from_iter(own.iter().filter(|word| !other.contains(word)).map(|word| text(word).replace('`', "'")))
    };
    let added = only_in(&has, &had);
    let dropped = only_in(&had, &has);
    // A script is too long to quote, and another order has nothing to quote.
    let is_word = |word: &String| word.len() < 100 && !word.contains('\n');
    if added.iter().chain(&dropped).all(is_word) && added != dropped {
        phrases.extend(added.iter().map(|word| format!("adds the argument `{word}`")));
        phrases.extend(dropped.iter().map(|word| format!("drops the argument `{word}`")));
    } else if had != has {
        phrases.push("changes the command".into());
    }
    let variables = |container: &Value| {
        items(&container["env"]).iter().map(|own| (format!("`{}`", text(&own["name"])), own.clone())).collect()
    };
    phrases.extend(differences("variable", &variables(old), &variables(new)));
    phrases
}

/// The entries of ConfigMaps and Secrets that a container reads, by their name in a sentence. One that each rendering
/// draws anew has no value, and an object that the source lacks stands for all its entries.
fn settings_of((declared, workload, container): (&Declarations, &Object, ContainerView)) -> BTreeMap<String, Value> {
    let mut settings = BTreeMap::new();
    for input in inputs(workload).into_iter().filter(|input| input.object.kind != "PersistentVolumeClaim") {
        let is_read = match input.via {
            Via::Volume { name } => container.mounts().any(|mount| mount.volume() == name),
            Via::Environment { container: name } => name == container.name(),
        };
        let Some(source) = declared.get(&input.object).filter(|_| is_read) else {
            settings.extend(is_read.then(|| (input.object.to_string(), Value::Null)));
            continue;
        };
        for field in ["data", "binaryData"] {
            for (key, value) in source.object[field].as_object().into_iter().flatten() {
                if input.keys.is_empty() || input.keys.iter().any(|(_, own)| own == key) {
                    let is_drawn = source.unstable.contains(&FieldPath::of(&[field, key]));
                    let value = if is_drawn { Value::Null } else { value.clone() };
                    settings.insert(format!("`{key}` of {}", input.object), value);
                }
            }
        }
    }
    settings
}

/// A phrase for each name that is added, dropped or given another value.
fn differences(noun: &str, old: &BTreeMap<String, Value>, new: &BTreeMap<String, Value>) -> Vec<String> {
    let phrase = |name: &String| {
        let verb = match (old.get(name), new.get(name)) {
            (None, _) => "adds",
            (_, None) => "drops",
            (Some(had), Some(has)) => (had != has && !had.is_null() && !has.is_null()).then_some("changes")?,
        };
        Some(format!("{verb} the {noun} {name}"))
    };
    BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(phrase).collect()
}
