//! The error for a mistake in the user's input, with its place and a hint.

use std::fmt;

use crate::credential_names::may_hold_credential;

/// A mistake in what the user gave us. Nothing has been started; the exit code is 2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputError(Box<Details>);

/// The parts of an [`InputError`]. They are boxed to keep each `Result` small.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    message: String,
    file: Option<String>,
    /// The line and the column, counted from 1.
    position: Option<(usize, usize)>,
    /// The text of the offending line, if it may be shown.
    line: Option<String>,
    help: Option<String>,
    is_out_of_reach: bool,
}

/// How many characters of the offending line are shown on each side of the column.
const CONTEXT: usize = 60;

impl InputError {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// The error for a word that is not one of `known`, with the nearest one as a suggestion. `what` says what kind of
    /// word it is.
    pub fn unknown<'a>(what: &str, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let error = Self::new(format!("unknown {what} `{word}`"));
        match nearest(word, known.iter().copied()) {
            Some(nearest) => error.help(format!("did you mean `{nearest}`?")),
            None if known.is_empty() => error,
            None => error.help(format!("use one of: {}", known.join(", "))),
        }
    }

    /// Names the file that holds the mistake.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.0.file = Some(file.to_string());
        self
    }

    /// Names the file, the line and the column of the mistake. Lines and columns count from 1.
    pub fn at(mut self, file: impl fmt::Display, line: usize, column: usize) -> Self {
        self.0.position = Some((line, column));
        self.in_file(file)
    }

    /// Shows the offending line of `source`, unless it may hold a credential.
    pub fn quoting(mut self, source: &str) -> Self {
        let line = self.0.position.and_then(|(line, _)| source.lines().nth(line.checked_sub(1)?));
        self.0.line = line.filter(|line| !may_hold_credential(line)).map(Into::into);
        self
    }

    /// Adds a hint on how to mend the mistake.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Marks an error about something that cannot be reached from this machine, and may exist all the same.
    pub fn out_of_reach(mut self) -> Self {
        self.0.is_out_of_reach = true;
        self
    }

    /// Whether the error has the mark of [`out_of_reach`](Self::out_of_reach).
    pub fn is_out_of_reach(&self) -> bool {
        self.0.is_out_of_reach
    }

    /// The whole error as one message, after the name of the `place` where it happened.
    pub fn within(self, place: impl fmt::Display) -> Self {
        let message = format!("{place}: {self}");
        Self(Box::new(Details { message, is_out_of_reach: self.0.is_out_of_reach, ..Details::default() }))
    }

    pub fn has_position(&self) -> bool {
        self.0.position.is_some()
    }

    /// Moves the file's name into the message, so that the error can be placed where another file refers to that one.
    pub fn nested(mut self) -> Self {
        if let Some(file) = self.0.file.take() {
            self.0.message = format!("{file}: {}", self.0.message);
        }
        self
    }
}

/// The known word that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |word: &str| word.to_lowercase().replace(['-', '_'], "");
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&plain(word), &plain(candidate)), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { message, file, position, line, help, .. } = &*self.0;
        match (file, position) {
            (Some(file), Some((line, column))) => write!(f, "{file}:{line}:{column}: {message}")?,
            (Some(file), None) => write!(f, "{file}: {message}")?,
            _ => f.write_str(message)?,
        }
        if let (Some(line), Some((_, column))) = (line, position) {
            let start = column.saturating_sub(CONTEXT);
            let shown: String = line.chars().skip(start).take(2 * CONTEXT).collect();
            write!(f, "\n  | {shown}\n  | {:>width$}", "^", width = column - start)?;
        }
        if let Some(help) = help {
            write!(f, "\n  help: {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for InputError {}
