//! The parts in which every format tells a group of findings.

use std::collections::BTreeSet;

use super::{
    TrialReport, counted,
    excerpt::Excerpt,
    groups::FindingGroup,
    sections::trial_names,
    words::{distinct, short_list},
};
use crate::{
    checks::{CheckId, Inherited, Remedies},
    object::{ObjectKey, ObjectPattern},
};

/// Without a common cause, this many objects get their own evidence.
const EVIDENCE: usize = 3;

/// One fault in words, ready for any format to lay out.
pub(super) struct Diagnostic<'a> {
    pub headline: &'a str,
    /// The objects and the steps.
    pub place: String,
    /// The line of the user's value at fault, or else the chart's file that made the first object.
    pub file: Option<String>,
    /// The lines of the rendered manifest that hold the field at fault.
    pub excerpt: Option<&'a Excerpt>,
    pub parts: Vec<DiagnosticPart>,
}

/// One labelled paragraph of a diagnostic, such as its cause.
pub(super) struct DiagnosticPart {
    pub label: String,
    pub text: String,
    pub kind: PartKind,
}

/// Whose words a part holds, which decides how they are escaped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PartKind {
    /// driftsim's sentences, with code in backticks.
    Prose,
    /// A user's words or names.
    Plain,
    /// Another program's words.
    Output,
}

impl<'a> Diagnostic<'a> {
    /// Puts a group of findings into words. `trials` are all that the group could have appeared in.
    pub fn of(group: &FindingGroup<'a>, trials: &[TrialReport], verbose: bool) -> Self {
        let trial = group.lead_trial();
        let found = group.lead();
        let lead = &group.lead().finding;
        let mut seen = BTreeSet::new();
        let findings = group.sightings.iter().map(|(_, found)| &found.finding);
        let by_object: Vec<_> = findings.clone().filter(|finding| seen.insert(&finding.object)).collect();
        let mut parts = Vec::new();
        let mut add = |label: &str, kind, text: Option<String>| {
            parts.extend(text.filter(|text| !text.is_empty()).map(|text| DiagnosticPart {
                label: label.into(),
                text,
                kind,
            }));
        };
        let shown = match (verbose, &lead.cause) {
            (true, _) => usize::MAX,
            (false, Some(_)) => 1,
            (false, None) => EVIDENCE,
        };
        for evidence in distinct(by_object.iter().take(shown).map(|finding| &finding.evidence)) {
            add("Evidence", PartKind::Prose, Some(evidence.clone()));
        }
        add("Cause", PartKind::Prose, lead.cause.clone());
        add("Output", PartKind::Output, lead.output.clone());
        add("Origin", PartKind::Plain, origin(group));
        add("Move", PartKind::Plain, moves(group));
        if found.accepted.is_none() || verbose {
            remedies(group).into_iter().for_each(|(label, text)| add(&label, PartKind::Prose, Some(text.into())));
        }
        let objects: Vec<_> = by_object.iter().map(|finding| &finding.object).collect();
        let may_be_meant = trial.has_units() && lead.check == CheckId::DataLoss && group.fails();
        add("If you mean it", PartKind::Prose, may_be_meant.then(|| allow_entries(lead.check, &objects)));
        add("Also seen as", PartKind::Plain, Some(also_seen(group)));
        add("Allowed", PartKind::Plain, found.reason.clone());
        let under = (trials.len() > 1).then(|| trial_names(group.sightings.iter().map(|(trial, _)| *trial), trials));
        add("Under", PartKind::Plain, under);
        let steps = distinct(findings.map(|finding| finding.step.clone()));
        let plural = if steps.len() > 1 { "s" } else { "" };
        Self {
            headline: &lead.headline,
            place: format!("{}, at step{plural} {}", object_list(&objects, verbose), short_list(steps)),
            file: lead.value_place.as_ref().map(ToString::to_string).or(lead.template.clone()),
            excerpt: group.lead_index().and_then(|index| trial.excerpts.get(&index)),
            parts,
        }
    }

    /// Only what happened and why, for a warning beside an error, which must not push that off the screen.
    pub fn in_brief(self) -> Self {
        let is_kept = |part: &DiagnosticPart| ["Evidence", "Cause", "Origin", "Move"].contains(&&*part.label);
        Self { file: None, excerpt: None, parts: self.parts.into_iter().filter(is_kept).collect(), ..self }
    }
}

/// A sentence with the `allow` entries that accept a check's findings on these objects.
fn allow_entries(check: CheckId, objects: &[&ObjectKey]) -> String {
    let entry = |key: &&ObjectKey| {
        let ObjectKey { kind, namespace, name, .. } = (*key).clone();
        let object = ObjectPattern { kind, group: None, namespace, name };
        format!("{{check: {check}, object: {object}, reason: removed on purpose}}")
    };
    format!("Add this to driftsim.yaml: `allow: [{}]`.", Vec::from_iter(objects.iter().map(entry)).join(", "))
}

/// Names the objects. What they have in common, a kind or a namespace, is said once.
fn object_list(objects: &[&ObjectKey], verbose: bool) -> String {
    let first = objects[0];
    let one_namespace = objects.iter().all(|key| key.namespace == first.namespace);
    let one_kind = objects.len() > 1 && objects.iter().all(|key| key.kind == first.kind);
    let within = |key: &ObjectKey| key.namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
    let name = |key: &&ObjectKey| {
        let name = if one_kind { key.name.clone() } else { key.to_string() };
        if one_namespace { name } else { name + &within(key) }
    };
    let names: Vec<String> = objects.iter().map(name).collect();
    let names = if verbose { names.join(", ") } else { short_list(names) };
    let namespace = if one_namespace { within(first) } else { String::new() };
    match one_kind {
        true => format!("{} × {}{namespace}: {names}", objects.len(), first.kind),
        false => names + &namespace,
    }
}

/// Says who had the fault before the change under test, if anybody did.
fn origin(group: &FindingGroup) -> Option<String> {
    if *group.lead().finding.inherited.as_ref()? == Inherited::Base {
        return Some("The base has this fault already.".into());
    }
    let versions = distinct(group.sightings.iter().filter_map(|(_, found)| match &found.finding.inherited {
        Some(Inherited::Release(version)) => Some(version.clone()),
        _ => None,
    }));
    Some(format!("This fault is in the released {}, which can no longer be changed.", short_list(versions)))
}

/// Names the moves of the platform that the fault comes with.
fn moves(group: &FindingGroup) -> Option<String> {
    let titles = distinct(group.sightings.iter().flat_map(|(_, found)| &found.finding.moves));
    let titles: Vec<String> = titles.into_iter().map(|title| format!("from {title}")).collect();
    (!titles.is_empty()).then(|| format!("It comes with the move {}.", titles.join(", and with that ")))
}

/// Each remedy with its label. The reader's own comes first: the author's in a gate, and else the deployer's.
fn remedies<'a>(group: &FindingGroup<'a>) -> Vec<(String, &'a str)> {
    let author = variants(group, |remedies| remedies.author.as_deref());
    let deployer = variants(group, |remedies| remedies.deployer.as_deref());
    let mut readers = match author == deployer {
        true => vec![("Remedy", author)],
        false => vec![("If you deploy it", deployer), ("If you write it", author)],
    };
    if group.lead_trial().gated_chart.is_some() {
        readers.reverse();
    }
    let labelled = |(reader, all): (&'static str, Vec<(String, &'a str)>)| {
        all.into_iter().map(move |(scope, text)| (format!("{reader}{scope}"), text))
    };
    readers.into_iter().flat_map(labelled).collect()
}

/// Each wording of a remedy, with the engines and kinds that it is for unless that is all of them. What a deletion costs
/// depends on the kind, so one object's remedy must not stand for another's.
fn variants<'a>(group: &FindingGroup<'a>, pick: fn(&'a Remedies) -> Option<&'a str>) -> Vec<(String, &'a str)> {
    let mut cases: Vec<([&str; 2], &str)> = Vec::new();
    for (trial, found) in &group.sightings {
        let Some(text) = pick(&found.finding.remedies) else { continue };
        let case = [trial.engine.title(), &*found.finding.object.kind];
        match cases.iter_mut().find(|(known, _)| *known == case) {
            // Of several objects of one kind, only some may hold data. The warning of that must not be lost.
            Some((_, known)) if text.starts_with(*known) => *known = text,
            Some(_) => {}
            None => cases.push((case, text)),
        }
    }
    let scope = |text: &str| {
        let narrowed = |side: usize| {
            let own = distinct(cases.iter().filter(|(_, own)| *own == text).map(|(case, _)| case[side]));
            (own.len() < distinct(cases.iter().map(|(case, _)| case[side])).len()).then(|| own.join(", "))
        };
        let words: Vec<String> = [0, 1].into_iter().filter_map(narrowed).collect();
        if words.is_empty() { String::new() } else { format!(" ({})", words.join("; ")) }
    };
    distinct(cases.iter().map(|(_, text)| *text)).into_iter().map(|text| (scope(text), text)).collect()
}

/// What other checks saw of the same cause, in any trial.
fn also_seen(group: &FindingGroup) -> String {
    let related = group.sightings.iter().flat_map(|(_, found)| &found.related);
    let others = group
        .sightings
        .iter()
        .map(|(_, found)| &found.finding)
        .filter(|finding| finding.check != group.lead().finding.check);
    let seen = distinct(related.chain(others).map(|finding| (finding.check, &finding.object)));
    let told = |check| match &Vec::from_iter(seen.iter().filter(|(own, _)| *own == check))[..] {
        [(_, object)] => format!("{check} on {object}"),
        several => format!("{check} on {}", counted(several.len(), "object")),
    };
    short_list(distinct(seen.iter().map(|(check, _)| *check)).into_iter().map(told).collect())
}

/// A phrase that counts the notes among `groups`, which are not told. `None` if there are none.
pub(super) fn note_count(groups: &[FindingGroup]) -> Option<String> {
    let notes: Vec<_> = groups.iter().filter(|group| group.is_note()).collect();
    let checks = distinct(notes.iter().map(|group| group.lead().finding.check.id())).join(", ");
    (!notes.is_empty()).then(|| format!("{} on what is by design ({checks})", counted(notes.len(), "note")))
}
