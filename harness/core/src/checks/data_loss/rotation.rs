//! Generated values that nothing remembers: each delivery replaces them together with all who read them.

use crate::{
    checks::shared::surviving_pods,
    history::Step,
    object::{Object, ObjectKey, views::VolumeView},
    pods::{inputs, mentions},
    recording::Declared,
};

/// The volumes on which no program keeps data that a password guards. Agents read their node through a `hostPath`.
const STATELESS: [&str; 9] =
    ["configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "hostPath", "image", "projected", "secret"];

/// The workloads that read these `keys` of a Secret, if all of them restart whenever it is generated anew, and nothing
/// in their unit can hold on to the old values.
pub(super) fn rolled_readers(step: &Step, secret: &ObjectKey, keys: &[&str]) -> Option<Vec<ObjectKey>> {
    let rendered = &step.rendered().filter(|_| step.succeeded())?.objects;
    let unit = step.unit_of(rendered.iter().find(|declared| declared.object.key() == *secret)?);
    let reads_any = |object: &Object| keys.iter().any(|key| reads(object, secret, key));
    let readers: Vec<&Declared> =
        rendered.iter().filter(|declared| reads_any(&declared.object) && !declared.is_hook_only_of("test")).collect();
    let neighbours = rendered.iter().filter(|declared| step.unit_of(declared) == unit);
    // An operator may set something up with a Secret that its resource names.
    let is_told = |object: &Object| !object.key().is_built_in() && mentions(object.as_any().spec(), &secret.name);
    let is_forgotten = keys.iter().all(|key| readers.iter().any(|reader| reads(&reader.object, secret, key)))
        && readers.iter().all(|reader| rolls_each_time(reader))
        && !surviving_pods(step).iter().any(|(_, pod)| reads_any(pod))
        && !neighbours.chain(readers.iter().copied()).any(|declared| keeps_data(&declared.object))
        && !step.after.values().any(|object| is_told(object));
    is_forgotten.then(|| readers.iter().map(|reader| reader.object.key()).collect())
}

/// Whether a workload reads this key of a Secret.
fn reads(workload: &Object, secret: &ObjectKey, key: &str) -> bool {
    let mut own = inputs(workload).into_iter().filter(|input| input.object == *secret);
    own.any(|input| input.keys.is_empty() || input.keys.iter().any(|(_, name)| *name == key))
}

/// Whether a workload's pod template differs in every rendering, as with a checksum of the value. A Job does not count,
/// since it may have handed the old value to something that lasts.
fn rolls_each_time(reader: &Declared) -> bool {
    reader.object.group() == "apps" && reader.unstable.iter().any(|field| field.is_under(&["spec", "template"]))
}

/// Whether the object is a claim, or a workload with a volume that outlasts its pods.
fn keeps_data(object: &Object) -> bool {
    let lasts = |volume: VolumeView| {
        let mut sources = volume.0.as_object().into_iter().flatten().filter(|(_, source)| source.is_object());
        sources.any(|(kind, _)| !STATELESS.contains(&kind.as_str()))
    };
    object.kind() == "PersistentVolumeClaim"
        || !object.as_workload().claim_templates().is_empty()
        || object.pod().is_some_and(|pod| pod.volumes().any(lasts))
}
