//! Errors in a scenario, each with the dotted path to the key that is wrong.

use crate::{InputError, scenario::engines::Mistake};

/// An error at the dotted `path`, with a line of help.
pub(super) fn mistake(path: &str, message: impl Into<String>, help: &str) -> Mistake {
    (path.into(), InputError::new(message).help(help))
}

/// Puts `parent` before a mistake's path, for use with `map_err`.
pub(super) fn below(parent: &str) -> impl Fn(Mistake) -> Mistake {
    move |(path, error)| (format!("{parent}.{path}"), error)
}
