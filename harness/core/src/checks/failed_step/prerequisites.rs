//! Kinds whose CRD is another project's: the trial's cluster lacks them, and the chart is not at fault.

use std::collections::BTreeSet;

use super::Class;
use crate::{
    checks::shared::{crd_of, list, source_kind},
    history::{History, Step},
    object::{Object, ObjectKey, meant_kind},
};

/// The objects that `step` tried to deliver and whose kind `said` calls unknown, in Helm's or Argo CD's words.
pub(super) fn unserved<'r>(step: &Step<'r>, said: &str) -> Vec<&'r Object> {
    let said = said.replace("\\\"", "\"");
    let is_named = |object: &&Object| {
        let kind = object.kind();
        let version = object.api_version();
        said.contains(&format!("kind \"{kind}\" in version \"{version}\""))
            || said.contains(&format!("{}/{kind} for requested resource", object.group()))
    };
    step.attempted().values().map(|declared| &declared.object).filter(is_named).collect()
}

/// Whether the release has never shipped a CRD of the object's group, and nothing in the trial defines its kind.
pub(super) fn is_foreign(history: &History, step: &Step, key: &ObjectKey) -> bool {
    let mut manifests = history.steps.iter().flat_map(|step| &step.manifests);
    let shipped = manifests.any(|(_, manifest)| {
        let own = Some(&manifest.unit) == step.unit.as_ref();
        manifest.objects.iter().map(|declared| &declared.object).any(|object| {
            let crd = object.as_crd();
            object.key().is_crd() && crd.group() == key.group && (own || crd.kind() == key.kind)
        })
    });
    let installed = history.steps[..=step.index].iter().any(|step| crd_of(key, &step.after).is_some());
    // A copy has every CRD of the user's cluster, unless those could not be listed or an aggregated API serves the kind.
    let is_known = history.header.copy.as_ref().is_some_and(|copy| copy.lack_of(&key.group, &key.kind, None).is_none());
    !key.is_built_in() && !is_known && !shipped && !installed && meant(step, key).is_none()
}

/// The group or kind that `key` has a misspelling of.
pub(super) fn meant(step: &Step, key: &ObjectKey) -> Option<String> {
    meant_kind(key, step.after.iter().filter(|(own, _)| own.is_crd()).map(|(_, crd)| *crd))
}

/// Why the step proves nothing, if it failed only for want of other projects' CRDs.
pub(super) fn missing(history: &History, step: &Step) -> Option<String> {
    let said = step.outcome.failure().filter(|said| Class::of(said) == Class::Unserved)?;
    let objects = unserved(step, said);
    if objects.is_empty() || !objects.iter().all(|object| is_foreign(history, step, &object.key())) {
        return None;
    }
    let kinds: BTreeSet<String> = objects.iter().map(|one| format!("{} ({})", one.kind(), one.api_version())).collect();
    Some(format!(
        "step {} needs the CRD of {}, which the {} does not ship and the trial's cluster does not have. List the CRD's \
         file or chart under `prerequisites` in the file that `--config` names, or install it in an earlier step of the scenario",
        step.name,
        list(kinds),
        source_kind(history, step),
    ))
}
