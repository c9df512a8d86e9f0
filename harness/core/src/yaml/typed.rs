//! driftsim's own files, read into types, with the place of each mistake.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, Options, UserMessageFormatter, budget::BudgetBreach};

use super::limits::{Limit, MAX_ALIASED_NODES, MAX_DEPTH, MAX_DOCUMENTS, MAX_NODES, MAX_TEXT_BYTES};
use crate::InputError;

/// How many words [`quote_overflow`] may quote in one file. Each costs one more reading of the file.
const MAX_OVERFLOWS: usize = 100;

/// The parser's settings: driftsim's limits, and YAML 1.1 as Helm reads it, where `on` is true and `0644` is octal.
fn options() -> Options {
    let mut options = Options::default();
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_NODES;
    if let Some(budget) = &mut options.budget {
        budget.max_depth = MAX_DEPTH;
        budget.max_documents = MAX_DOCUMENTS;
        budget.max_nodes = MAX_NODES;
        budget.max_events = 3 * MAX_NODES;
        budget.max_total_scalar_bytes = MAX_TEXT_BYTES;
        budget.max_recorded_anchor_bytes = MAX_TEXT_BYTES;
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}

/// Parses the one document in `text`; empty documents around it are passed over. `None` if there is none.
pub fn parse<T: DeserializeOwned>(file: &str, text: &str) -> Result<Option<T>, InputError> {
    let mut text = Cow::from(text);
    let mut tries = 0..MAX_OVERFLOWS;
    let mut documents: Vec<T> = loop {
        match serde_saphyr::from_str_multiple_with_options(&text, options()) {
            Ok(documents) => break documents,
            Err(error) => {
                let quoted = tries.next().and_then(|_| quote_overflow(&text, &error));
                text = quoted.ok_or_else(|| describe(file, &error))?.into();
            }
        }
    };
    if documents.len() > 1 {
        let error = InputError::new(format!("the file holds {} YAML documents", documents.len()));
        return Err(error.in_file(file).help("keep one document in a file"));
    }
    Ok(documents.pop())
}

/// Puts quotes around the word that `error` finds too large for a number, such as the commit `1234e567`. To Helm such a
/// word is text, and the parser has no such mode.
fn quote_overflow(text: &str, error: &Error) -> Option<String> {
    let Error::NonFiniteFloat { value, location } = error.original_error() else { return None };
    let (before, rest) = text.split_at_checked(usize::try_from(location.span().byte_offset()?).ok()?)?;
    let after = rest.strip_prefix(value.as_str()).filter(|_| value.contains(|c: char| c.is_ascii_digit()))?;
    Some(format!("{before}'{value}'{after}"))
}

/// The limit that the parser's error stands for, if it is about one.
fn limit(error: &Error) -> Option<Limit> {
    Some(match (error.original_error(), error.budget_breach()) {
        (Error::AliasReplayLimitExceeded { .. }, _) => Limit::AliasedNodes,
        (_, Some(BudgetBreach::Depth { .. })) => Limit::Depth,
        (_, Some(BudgetBreach::Documents { .. })) => Limit::Documents,
        (_, Some(BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. })) => Limit::Nodes,
        (_, Some(BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. })) => Limit::TextBytes,
        // The scanner looks ahead through brackets, and meets a limit of its own first.
        (other, _) if other.to_string().contains("recursion limit exceeded") => Limit::Depth,
        _ => return None,
    })
}

/// Turns the parser's error into a message with a place, and with a suggestion for an unknown key or word.
fn describe(file: &str, error: &Error) -> InputError {
    let described = match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => InputError::unknown("key", field, expected.iter().copied()),
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            InputError::unknown("word", variant, expected.iter().copied())
        }
        other => {
            let message = other.render_with_formatter(&UserMessageFormatter);
            let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
            InputError::new(limit(error).map_or_else(|| message.into(), |limit| limit.to_string()))
        }
    };
    match error.location() {
        Some(place) => described.at(file, place.line() as usize, place.column() as usize),
        None => described.in_file(file),
    }
}
