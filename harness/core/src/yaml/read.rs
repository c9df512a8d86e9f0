use std::{fs::File, io::Read, path::Path};

use serde::de::DeserializeOwned;
use serde_saphyr::{DuplicateKeyPolicy, Error, Options, UserMessageFormatter};

use crate::InputError;

pub const MAX_FILE_BYTES: u64 = 16 << 20;
pub const MAX_DEPTH: usize = 100;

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
pub(super) fn options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    let mut options = Options::default();
    options.legacy_octal_numbers = true;
    options.duplicate_keys = duplicate_keys;
    options.with_snippet = false;
    if let Some(budget) = &mut options.budget {
        // Room for the largest CRD bundles.
        budget.max_depth = MAX_DEPTH;
        budget.max_documents = 20_000;
        budget.max_nodes = 2_000_000;
        budget.max_events = 4_000_000;
        budget.enforce_alias_anchor_ratio = false;
    }
    options
}

/// Parses the one document in `text`; empty documents around it are passed over. `None` if there is none.
pub fn parse<T: DeserializeOwned>(file: &str, text: &str) -> Result<Option<T>, InputError> {
    let mut documents: Vec<T> = all(file, text, DuplicateKeyPolicy::Error)?;
    if documents.len() > 1 {
        let error = InputError::new(format!("the file holds {} YAML documents", documents.len()));
        return Err(error.in_file(file).help("keep one document in a file"));
    }
    Ok(documents.pop())
}

pub(super) fn all<T: DeserializeOwned>(file: &str, text: &str, keys: DuplicateKeyPolicy) -> Result<Vec<T>, InputError> {
    serde_saphyr::from_str_multiple_with_options(text, options(keys)).map_err(|error| describe(file, &error))
}

fn describe(file: &str, error: &Error) -> InputError {
    let described = match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => InputError::unknown("key", field, expected.iter().copied()),
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            InputError::unknown("word", variant, expected.iter().copied())
        }
        other => {
            let message = other.render_with_formatter(&UserMessageFormatter);
            InputError::new(message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message))
        }
    };
    match error.location() {
        Some(place) => described.at(file, place.line() as usize, place.column() as usize),
        None => described.in_file(file),
    }
}
