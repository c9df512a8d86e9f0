//! The check `ownership-conflict`: objects and fields that two writers take from each other.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use super::{
    Check, CheckId, Finding, Judgement, Severity, Topic,
    shared::{
        FieldConflict, SharedObject, advice, code_list, count, declared_twice, field_conflicts, shared_objects, show,
        source_kind,
    },
};
use crate::{
    history::{History, Step, edits},
    object::{FieldPath, views::ReferenceView},
    recording::Declared,
};

pub(super) const CHECK: Check = Check {
    summary: "Two releases, or the engine and a controller, keep overwriting one object or field",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    let field_conflicts = field_conflicts(history);
    let by_object = field_conflicts.chunk_by(|a, b| a.key == b.key);
    judgement.findings.extend(by_object.map(|field_conflicts| with_controller(history, field_conflicts)));
    judgement.findings.extend(shared_objects(history).iter().filter_map(between_releases));
    // Units deliver independently, so two of them may overlap although another fails the step.
    for step in history.ran().filter(|step| step.succeeded() || step.units.len() > 1) {
        let twice = declared_twice(step).into_iter();
        judgement.report_each_once(twice.filter_map(|copies| between_sources(step, copies)));
    }
}

/// One finding for the fields of one object over which the engine and a controller conflict.
fn with_controller(history: &History, field_conflicts: &[FieldConflict]) -> Finding {
    let FieldConflict { key, field, declared, step, other_writer, other_value, resets } = &field_conflicts[0];
    let engine = step.engine_name();
    let source = source_kind(history, step);
    let autoscaler = step.after.iter().find(|(own, object)| {
        let is_target =
            |target: ReferenceView| target.name() == key.name && target.kind().is_none_or(|kind| kind == key.kind);
        field.is_under(&["spec", "replicas"])
            && own.namespace == key.namespace
            && object.as_autoscaler().target().is_some_and(is_target)
    });
    let writer =
        autoscaler.map_or(other_writer.to_string(), |(autoscaler, _)| format!("{autoscaler} ({other_writer})"));
    let headline = match autoscaler {
        Some(_) => "An autoscaled workload keeps being reset to a fixed size",
        None => "A field flips back and forth between two writers",
    };
    let more = match &field_conflicts[1..] {
        [] => String::new(),
        others => format!("They also fight over {}.", code_list(others.iter().map(|conflict| &conflict.field))),
    };
    let finding = Finding::new(CheckId::OwnershipConflict, Severity::Error, step, key, headline)
        .evidence(format!(
            "{engine} and {writer} overwrite each other on `{field}` of {key}. The {source} sets it to {}, and the \
             other writer to {}. \
             From step {} on, {engine} put the {source}'s value back {}, and the other writer changed it again. {more}",
            show(field.get(&declared.object)),
            show(other_value.as_ref()),
            step.name,
            count(*resets, "time"),
        ))
        .cause(format!("The {source} sets `{field}`, which {other_writer} manages."))
        .for_author(format!("Leave `{field}` out of the template wherever the other writer manages it."))
        .for_deployer(advice::ignore_field(step))
        .field(field)
        .template(Some(&declared.template));
    field_conflicts.iter().fold(finding, |finding, conflict| finding.about(Topic::Field(conflict.field.clone())))
}

/// The finding for an object that two releases keep taking from each other.
fn between_releases(shared: &SharedObject) -> Option<Finding> {
    let SharedObject { key, step, owners: [(first, one), (second, other)], rewrites, handed_over } = shared;
    // One takeover, after which the old owner lets go, is how an object moves between charts.
    if rewrites.is_empty() || *handed_over {
        return None;
    }
    let rewritten: BTreeSet<&FieldPath> = rewrites.iter().flatten().collect();
    let disputed: Vec<FieldPath> = edits(&one.object, &other.object).into_iter().map(|edit| edit.path).collect();
    let mut fields: Vec<&FieldPath> = rewritten.iter().copied().collect();
    fields.sort_by_key(|field| !disputed.contains(field));
    let headline = "Two releases overwrite one object, and either can delete it";
    let finding = Finding::new(CheckId::OwnershipConflict, Severity::Error, step, key, headline)
        .evidence(format!(
            "Releases {first} and {second} both declare {key}, and each delivery takes it from the other: {} rewrote \
             it {}, changing {}.",
            step.engine_name(),
            count(rewrites.len(), "time"),
            code_list(&fields),
        ))
        .cause(format!("The object has the same name in {first} and in {second}."))
        .for_author(
            "Offer a value that leaves the object out, or put the release's name into its name. Under a new name it is \
             a new object, without what the old one holds.",
        )
        .for_deployer(one_owner(step))
        .field(fields[0])
        .template(Some(&other.template))
        .about(Topic::Removed);
    Some(fields.iter().fold(finding, |finding, field| finding.about(Topic::Field((*field).clone()))))
}

/// The advice for an object that two units declare.
fn one_owner(step: &Step) -> String {
    format!(
        "{} Then let only one declare it. Without that mark, whichever stops declaring it deletes it.",
        advice::keep(step)
    )
}

/// The finding for two copies of an object in one delivery.
fn between_sources<'r>(step: &Step<'r>, [first, second]: [&'r Declared; 2]) -> Option<Finding> {
    let key = second.object.key();
    let units = Some((step.unit_of(first), step.unit_of(second))).filter(|(one, other)| one != other);
    let mut changes = edits(&first.object, &second.object);
    // Each unit puts its own marks on what it delivers, and many declare a namespace only to have it.
    changes.retain(|change| {
        units.is_none()
            || !change.path.is_under(&["metadata"])
            || (change.old.is_some() && change.new.is_some() && !is_mark(&change.path))
    });
    let fields: Vec<FieldPath> = changes.into_iter().map(|edit| edit.path).collect();
    let (severity, headline, effect) = match fields[..] {
        [] if units.is_some() && key.is("", "Namespace") => return None,
        [] => (
            Severity::Warning,
            "An object is declared twice, and one copy will win once they differ",
            "The copies are equal now.".into(),
        ),
        _ => (
            Severity::Error,
            "An object is declared twice, and one copy silently overrides the other",
            format!("The copies differ in {}.", code_list(&fields)),
        ),
    };
    let one = &first.template;
    let other = &second.template;
    let engine = step.engine_name();
    let (opening, cause, for_author, for_deployer) = match units {
        Some((first, second)) => (
            format!("{first} and {second} both declare {key}."),
            format!("{first} and {second} overlap."),
            "Mark it to be kept, and then let only one unit declare it. Without that mark, the other deletes it."
                .to_string(),
            one_owner(step),
        ),
        None => {
            let first = step.declarer_of(first).chart.unwrap_or_default();
            let second = step.declarer_of(second).chart.unwrap_or_default();
            (
                format!("Two sources give {engine} the same object, {key}: `{one}` and `{other}`."),
                format!("The sources {first} and {second} overlap."),
                "Let only one source ship it, or offer a value that leaves it out.".into(),
                "Let only one source ship it; for a chart's `crds/` folder, set `skipCrds` on that source.".into(),
            )
        }
    };
    let finding = Finding::new(CheckId::OwnershipConflict, severity, step, &key, headline)
        .evidence(format!("{opening} {effect}"))
        .cause(cause)
        .for_author(for_author)
        .for_deployer(for_deployer)
        .template(Some(other));
    Some(fields.into_iter().fold(finding, |finding, field| finding.about(Topic::Field(field))))
}

/// Whether the path is that of a label or annotation with which an engine marks an object as one unit's.
fn is_mark(path: &FieldPath) -> bool {
    path.last_key().is_some_and(|key| key.contains(".toolkit.fluxcd.io/") || key == "app.kubernetes.io/instance")
}
