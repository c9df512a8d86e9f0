use std::{borrow::Cow, fs::File, io::Read, path::Path};

use serde::de::DeserializeOwned;
use serde_saphyr::{Error, Options, UserMessageFormatter, budget::BudgetBreach};

use crate::InputError;

pub const MAX_FILE_BYTES: u64 = 16 << 20;
pub const MAX_DEPTH: usize = 100;
/// Room for the largest CRD bundles.
const MAX_NODES: usize = 1_000_000;
const MAX_ALIASED_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 64 << 20;
const MAX_DOCUMENTS: usize = 20_000;
/// Each costs another pass over the file.
const MAX_OVERFLOWS: usize = 20;

/// Reads a text file as editors and shells save it: UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String, InputError> {
    let refuse = |message: String| InputError::new(message).in_file(path.display());
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(format!("cannot read it: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(refuse(format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| refuse("the file is not valid UTF-16".into()))
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let lines = || valid.split(|byte| *byte == b'\n');
            InputError::new("this is not UTF-8 text")
                .at(path.display(), lines().count(), lines().next_back().map_or(0, <[u8]>::len) + 1)
                .help("save the file as UTF-8")
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Helm reads YAML 1.1: `on` is true and `0644` is octal.
pub(super) fn options() -> Options {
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
    let mut documents: Vec<T> = all(file, text, &options())?;
    if documents.len() > 1 {
        let error = InputError::new(format!("the file holds {} YAML documents", documents.len()));
        return Err(error.in_file(file).help("keep one document in a file"));
    }
    Ok(documents.pop())
}

pub(super) fn all<T: DeserializeOwned>(file: &str, text: &str, options: &Options) -> Result<Vec<T>, InputError> {
    let (mut text, mut overflows) = (Cow::from(text), 0);
    loop {
        let error = match serde_saphyr::from_str_multiple_with_options(&text, options.clone()) {
            Ok(documents) => return Ok(documents),
            Err(error) => error,
        };
        overflows += 1;
        let quoted = quote_overflow(&text, &error).filter(|_| overflows <= MAX_OVERFLOWS);
        text = quoted.ok_or_else(|| describe(file, &error))?.into();
    }
}

/// To Helm a word that is too large for a number, such as the commit `1234e567`, is text. The parser has no such mode.
fn quote_overflow(text: &str, error: &Error) -> Option<String> {
    let Error::NonFiniteFloat { value, location } = error.original_error() else { return None };
    let (before, rest) = text.split_at_checked(usize::try_from(location.span().byte_offset()?).ok()?)?;
    let after = rest.strip_prefix(value.as_str()).filter(|_| value.contains(|c: char| c.is_ascii_digit()))?;
    Some(format!("{before}'{value}'{after}"))
}

/// The limit that an error is about, in the words of the docs.
fn limit(error: &Error) -> Option<String> {
    let nesting = format!("the nesting is deeper than the limit of {MAX_DEPTH} levels");
    Some(match (error.original_error(), error.budget_breach()) {
        (Error::AliasReplayLimitExceeded { .. }, _) => {
            format!("the aliases repeat more than the limit of {MAX_ALIASED_NODES} nodes")
        }
        (_, Some(BudgetBreach::Depth { .. })) => nesting,
        (_, Some(BudgetBreach::Documents { .. })) => {
            format!("the file holds more than the limit of {MAX_DOCUMENTS} documents")
        }
        (_, Some(BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. })) => {
            format!("the file holds more than the limit of {MAX_NODES} nodes")
        }
        (_, Some(BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. })) => {
            format!("the aliases expand past the limit of {} MiB", MAX_TEXT_BYTES >> 20)
        }
        // The scanner looks ahead through brackets, and meets a limit of its own first.
        (other, _) if other.to_string().contains("recursion limit exceeded") => nesting,
        _ => return None,
    })
}

fn describe(file: &str, error: &Error) -> InputError {
    let described = match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => InputError::unknown("key", field, expected.iter().copied()),
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            InputError::unknown("word", variant, expected.iter().copied())
        }
        other => {
            let message = other.render_with_formatter(&UserMessageFormatter);
            let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
            InputError::new(limit(error).unwrap_or_else(|| message.into()))
        }
    };
    match error.location() {
        Some(place) => described.at(file, place.line() as usize, place.column() as usize),
        None => described.in_file(file),
    }
}
