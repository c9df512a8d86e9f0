//! Templates that give another result each time.

use crate::{
    checks::{
        Cause, CheckId, Finding, Severity, Topic,
        shared::{advice, list},
    },
    history::{History, Step},
    object::FieldPath,
    recording::{Declared, Manifest, Role, StepKind},
};

const FOR_AUTHOR: &str = "Take the value from the chart's values or an existing Secret, or let a Job or a controller \
    generate it, and carry over a present password or key. `lookup` helps only under engines that render \
    against the cluster.";

/// A field of a template that does not keep its value.
pub(super) type Unstable<'r> = (&'r Declared, FieldPath);

/// The unstable fields of the step's rendering, those of Secrets first, since checksums and CA bundles follow from
/// them.
pub(super) fn rendered<'r>(step: &Step<'r>) -> Vec<Unstable<'r>> {
    let templates = step.rendered().into_iter().flat_map(|manifest| &manifest.objects);
    let mut fields: Vec<Unstable> = (templates.filter(|declared| declared.role != Role::Hook))
        .flat_map(|declared| declared.unstable.iter().map(move |field| (declared, field.clone())))
        .collect();
    fields.sort_by_key(|(declared, _)| declared.object.kind() != "Secret");
    fields
}

/// The fields in words, grouped by their object.
pub(super) fn name(fields: &[Unstable]) -> String {
    let by_object = fields.chunk_by(|a, b| a.0.object.key() == b.0.object.key());
    list(by_object.map(|own| format!("{} of {}", list(own.iter().map(|(_, field)| field)), own[0].0.object.key())))
}

/// A finding on the first of `fields`, tied to all of them.
pub(super) fn about(fields: &[Unstable], severity: Severity, step: &Step, headline: &str) -> Option<Finding> {
    let (declared, field) = fields.first()?;
    let keys = Vec::from_iter(fields.iter().map(|(own, _)| own.object.key()));
    let finding = Finding::new(CheckId::EndlessUpgrade, severity, step, &declared.object.key(), headline)
        .for_author(FOR_AUTHOR)
        .for_deployer(advice::pin_value(step))
        .field(field)
        .faults(keys.iter().zip(fields).map(|(key, (_, field))| (key, field)))
        .template(Some(&declared.template));
    Some(
        fields
            .iter()
            .fold(finding, |finding, (own, field)| finding.because(&own.object.key(), Topic::Field(field.clone()))),
    )
}

/// The warning for an engine that does not loop, on the fields that no earlier step has `told` of.
pub(super) fn finding(history: &History, step: &Step, told: &[Cause]) -> Option<Finding> {
    let mut fields = rendered(step);
    fields.retain(|(declared, field)| {
        // An object with a random name has another key each time.
        let renamed = field.is_under(&["metadata", "name"]);
        let is_told = |Cause(key, topic): &Cause| {
            *topic == Topic::Field(field.clone())
                && (*key == declared.object.key() || renamed && key.kind == declared.object.kind())
        };
        !told.iter().any(is_told) && !helm_keeps(history, step, declared, field)
    });
    let engine = step.engine_name();
    let when = if step.facts().caches_rendering { "every commit and every hard refresh" } else { "every upgrade" };
    let input = if step.chart.is_some() { "chart and values" } else { "source" };
    let finding = about(&fields, Severity::Warning, step, "Generated values change although the input does not")?
        .evidence(format!(
            "{engine} does not loop by itself, but {when} writes new values, and an engine that compares \
             renderings would \
             upgrade for ever."
        ))
        .cause(format!("Two renderings of the same {input} differ in {}.", name(&fields)));
    Some(finding)
}

/// Whether Helm stored the same value in two revisions in a row, as it does when a `lookup` that our rendering missed
/// finds it.
fn helm_keeps(history: &History, step: &Step, declared: &Declared, field: &FieldPath) -> bool {
    let value = |manifest: &Manifest| {
        let same = manifest.objects.iter().find(|own| own.object.key() == declared.object.key())?;
        field.get(&same.object).cloned()
    };
    let same_release = history.ran().filter(|other| other.unit == step.unit && other.succeeded());
    let is_neighbour = |other: &&Step| {
        [(step, *other), (*other, step)].iter().any(|(later, earlier)| {
            later.kind != StepKind::Rollback
                && history.previous_delivery(later).is_some_and(|previous| previous.index == earlier.index)
        })
    };
    let own = step.stored().and_then(value);
    own.is_some() && same_release.filter(is_neighbour).any(|other| other.stored().and_then(value) == own)
}
