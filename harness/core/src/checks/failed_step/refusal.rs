//! Which object a step failed on, and in whose words.

use std::collections::{BTreeMap, BTreeSet};

use super::{Class, prerequisites, waiting};
use crate::{
    checks::shared::crd_of,
    history::{History, Step},
    object::{Object, ObjectKey},
    recording::{Actor, Declared, Outcome, Request, StepKind},
};

/// The refusal that failed a step.
pub(super) struct StepRefusal<'r> {
    pub class: Class,
    /// The API server's answer if there was one, else the engine's message.
    pub text: &'r str,
    pub object: Option<ObjectKey>,
    /// Further objects that the API server refused.
    pub others: Vec<ObjectKey>,
}

impl<'r> StepRefusal<'r> {
    /// Finds the refusal behind `said`, the message with which the step failed.
    pub fn of(history: &History<'r>, step: &Step<'r>, said: &'r str) -> Self {
        let mut refused = refused_writes(step);
        let class = Class::of(said);
        // The audit log may also hold refusals that the engine got over, so its own verdict picks among them.
        let vague = matches!(class, Class::Other | Class::Waiting);
        let position = refused
            .iter()
            .position(|(_, text)| Class::of(text) == class)
            .or((vague && !refused.is_empty()).then_some(0));
        if let Some((key, text)) = position.map(|position| refused.remove(position)) {
            let others = refused.into_iter().map(|(key, _)| key.clone()).collect();
            return Self { class: Class::of(text), text, object: Some(key.clone()), others };
        }
        if let Some(key) = unreadable(step).filter(|_| class == Class::Other) {
            return Self { class: Class::Unserved, text: said, object: Some(key), others: Vec::new() };
        }
        let held = step.after.values().any(|object| object.is_terminating());
        let waits = class == Class::Other
            && (matches!(step.outcome, Outcome::Stalled { .. }) || held && said.contains("already exists"));
        let class = if waits { Class::Waiting } else { class };
        let awaited = || Some(waiting::pending(history, step).first().filter(|_| class == Class::Waiting)?.0.clone());
        // Of several unknown kinds, the one to tell of is the one that is the chart's fault.
        let mut unserved = prerequisites::unserved(step, said).into_iter().map(Object::key);
        let own = unserved.find(|key| class == Class::Unserved && !prerequisites::is_foreign(history, step, key));
        let object = own.or_else(|| mentioned(history, step, said)).filter(|_| class != Class::Render).or_else(awaited);
        Self { class, text: said, object, others: Vec::new() }
    }

    /// The file that a render error names: the outermost template, as Helm lists it first.
    pub fn template(&self) -> Option<&'r str> {
        let mut words = self.text.split(|c: char| c.is_whitespace() || "\"():".contains(c));
        words.find(|word| self.class == Class::Render && word.contains("/templates/"))
    }
}

/// The writes of the step's own actor that were refused and never went through, by object.
fn refused_writes<'r>(step: &Step<'r>) -> Vec<(&'r ObjectKey, &'r str)> {
    let actor = if step.kind.is_engine_step() { Actor::Engine } else { Actor::User };
    let mut refused = BTreeMap::new();
    for (_, request) in step.requests.iter().filter(|(_, request)| request.actor == actor) {
        let text = request.message.as_deref().filter(|_| is_refusal(request));
        // A rollback's write to the same object does not make up for a value that can never be written.
        let passing = |text: &&str| matches!(Class::of(text), Class::Webhook | Class::Waiting | Class::Other);
        match text {
            Some(text) => {
                refused.entry(&request.object).or_insert(text);
            }
            None if request.succeeded() && refused.get(&request.object).is_some_and(passing) => {
                refused.remove(&request.object);
            }
            None => {}
        }
    }
    refused.into_iter().collect()
}

/// An object of the stored release in a version that its CRD does not serve. Helm's uninstall fails on it without
/// saying why.
fn unreadable(step: &Step) -> Option<ObjectKey> {
    let uninstalls = step.kind == StepKind::Uninstall && step.facts().stores_manifest;
    let stored = step.declared(step.unit.as_deref()?).filter(|_| uninstalls)?;
    let unserved = |(key, declared): &(&ObjectKey, &&Declared)| {
        let is_written_in = |version: &str| declared.object.api_version() == format!("{}/{version}", key.group);
        crd_of(key, &step.before).is_some_and(|crd| !crd.as_crd().served_versions().any(is_written_in))
    };
    stored.iter().find(unserved).map(|(key, _)| key.clone())
}

/// Whether the server refused a request in earnest. Engines routinely delete what is gone, create what exists, and lose
/// races.
fn is_refusal(request: &Request) -> bool {
    match request.code {
        404 => request.verb == "create",
        409 => request.message.as_deref().is_some_and(|text| Class::of(text) != Class::Other),
        code => code >= 400 && code != 429,
    }
}

/// The object of the release that `said` names first, by both name and kind.
fn mentioned(history: &History, step: &Step, said: &str) -> Option<ObjectKey> {
    let words: Vec<String> = (said.split(|c: char| !(c.is_alphanumeric() || "-._".contains(c))))
        .map(|word| word.trim_matches('.').to_lowercase())
        .filter(|word| !word.is_empty())
        .collect();
    let previous = history.previous(step).into_iter().flat_map(Step::all_declared).map(|(_, key, _)| key.clone());
    let candidates: BTreeSet<ObjectKey> =
        step.attempted().keys().cloned().chain(previous).chain(step.targets.iter().cloned()).collect();
    let distance = |key: &ObjectKey| {
        let kind = key.kind.to_lowercase();
        let is_kind = |word: &str| {
            word.split('.')
                .next()
                .and_then(|word| word.strip_prefix(&kind))
                .is_some_and(|rest| ["", "s", "es"].contains(&rest))
        };
        let places =
            |fits: &dyn Fn(&str) -> bool| (0..words.len()).filter(|place| fits(&words[*place])).collect::<Vec<_>>();
        let names = places(&|word| word == key.name.to_lowercase());
        let kinds = places(&is_kind);
        let pairs = names.iter().flat_map(|name| kinds.iter().map(move |kind| (name.abs_diff(*kind), *name)));
        pairs.filter(|(gap, _)| *gap > 0).map(|(gap, place)| (gap > 3, place, gap)).min()
    };
    candidates.into_iter().filter_map(|key| Some((distance(&key)?, key))).min().map(|(_, key)| key)
}
