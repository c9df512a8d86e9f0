//! Pieces of findings' sentences.

use std::fmt::Display;

use serde_json::Value;

use crate::{
    history::{History, Step},
    object::{Object, ObjectKey},
    recording::{Actor, Request},
};

/// The items as `a, b and c`. A long list ends with how many more there are.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    let mut words: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if words.len() > SHOWN {
        let more = words.split_off(SHOWN - 1).len();
        words.push(format!("{more} more"));
    }
    match words.pop() {
        Some(last) if !words.is_empty() => format!("{} and {last}", words.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// A [`list`] with each item marked as code.
pub fn code_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items.into_iter().map(|item| format!("`{item}`")))
}

/// A number with its noun, such as `1 pod` or `2 pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Another program's words on one line. A long text loses its middle, where servers dump whole objects.
pub fn quote(text: &str, limit: usize) -> String {
    let letters: Vec<char> = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
    if letters.len() <= limit {
        return letters.into_iter().collect();
    }
    let head = String::from_iter(&letters[..limit * 2 / 3]);
    let tail = String::from_iter(&letters[letters.len() - limit / 3..]);
    let head = head.rsplit_once(' ').map_or(&*head, |(words, _)| words);
    format!("{head} … {}", tail.split_once(' ').map_or(&*tail, |(_, words)| words))
}

/// The letters of another program's message, for comparing it with another. Its numbers are versions, counts and times.
pub fn gist(message: &str) -> String {
    message.replace(|letter: char| !letter.is_alphabetic(), "")
}

/// A value as short JSON, or `nothing`.
pub fn show(value: Option<&Value>) -> String {
    value.map_or("nothing".into(), |value| quote(&value.to_string(), 90))
}

/// The annotation that makes `object` a hook, as it is written.
pub fn hook_annotation(object: &Object) -> Option<String> {
    let found = |name| object.annotation(name).map(|events| format!("`{name}: {events}`"));
    ["helm.sh/hook", "argocd.argoproj.io/hook"].into_iter().find_map(found)
}

/// The server's words, ending with exactly one full stop.
pub fn sentence(text: &str) -> String {
    format!("{}.", quote(text, 400).trim_end_matches('.'))
}

/// What the step delivers, such as `widget 2.0.0`.
pub fn source(step: &Step) -> String {
    match &step.chart {
        Some(chart) => format!("{} {}", chart.name, chart.version),
        None => format!("the {}", step.source_noun()),
    }
}

/// The [noun](Step::source_noun) for the source that the step's release was last given, in this step or before it.
pub fn source_kind(history: &History, step: &Step) -> &'static str {
    let is_own = |earlier: &&Step| earlier.kind.delivers() && (step.unit.is_none() || earlier.unit == step.unit);
    history.steps[..=step.index].iter().rfind(is_own).map_or("chart", Step::source_noun)
}

/// Who made a request, to start a sentence with. Without a request it is the engine, whose step it was.
pub fn actor(step: &Step, request: Option<&Request>) -> String {
    match request.map(|request| (request.actor, &request.client)) {
        None | Some((Actor::Engine, _)) => step.engine_name().into(),
        Some((Actor::User, _)) => "The user".into(),
        Some((Actor::Controller, client)) => format!("The controller {client}"),
        Some((Actor::Kubernetes | Actor::Harness, client)) => format!("Kubernetes ({client})"),
    }
}

/// Who deleted `key` during `step`. Without a request, it went with its CRD or namespace.
pub fn deleted_by(step: &Step, key: &ObjectKey) -> String {
    step.deleter(key).map_or("Kubernetes".into(), |request| actor(step, Some(request)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_lists_and_long_quotations_are_cut() {
        assert_eq!([list(1..1), list(1..2), list(1..4), list(1..9)], ["", "1", "1, 2 and 3", "1, 2, 3, 4 and 4 more"]);
        assert_eq!(quote("a\n  b", 6), "a b");
        assert_eq!(quote("äbcdefghij", 6), "äbcd … ij");
        assert_eq!(quote("Invalid value: {a:1,b:2,c:3,d:4,e:5,f:6,g:7}: immutable", 36), "Invalid value: … immutable");
    }
}
