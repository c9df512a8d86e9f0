//! Quoting for sentences and for shells.

use std::fmt::Display;

use driftsim_core::{checks, report::printable};

/// A code span, which shows any text as it is both in a terminal and in Markdown.
pub fn code(text: impl Display) -> String {
    let text = printable(&text.to_string()).replace('\n', " ");
    let ticks = fence(&text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// At least `least` backticks, and more than `text` has in a row.
pub fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

/// Code spans, joined as in a sentence.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    checks::list(items.into_iter().map(code))
}

/// One word for a POSIX shell.
pub fn word(text: impl Display) -> String {
    let text = text.to_string().replace('\0', "");
    // shlex would quote these for their `=`, which means something only at the start of a word or of a command.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=,:".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        return text;
    }
    shlex::try_quote(&text).expect("only NUL cannot be quoted").into()
}

/// A path as one word that no program takes for a flag, and Helm not for `REPOSITORY/CHART`.
pub fn path_word(path: &std::path::Path) -> String {
    let is_anchored = path.is_absolute() || path.starts_with(".") || path.starts_with("..");
    word(format!("{}{}", if is_anchored { "" } else { "./" }, path.display()))
}
