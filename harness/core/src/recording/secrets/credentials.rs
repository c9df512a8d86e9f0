//! Tells secrets from other text by their keys and their looks.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::shape::decoded;
use crate::credential_names::names_a_credential;

/// Whether `text` is a credential, judged by the key that it stands under.
pub(super) fn is_credential(key: &str, text: &str) -> bool {
    // Docker's configuration holds `user:password` in base64 under this key.
    let is_login = || key == "auth" && decoded(text).is_some_and(|login| login.contains(':'));
    let is_count = || key.ends_with("okens") && text.parse::<u64>().is_ok();
    (names_a_credential(key) || is_login()) && is_literal(text) && !is_count()
}

/// Whether a text is a real value: not empty, not a switch, and not an expression that only says where a value comes
/// from.
pub(super) fn is_literal(text: &str) -> bool {
    const SWITCHES: [&str; 11] = ["", "~", "true", "false", "yes", "no", "on", "off", "none", "null", "nil"];
    let text = text.trim();
    let is_expression = text.split_once("{{").is_some_and(|(_, rest)| rest.contains("}}"))
        || (text.starts_with("${") && text.ends_with('}'))
        || (text.starts_with("$(") && text.ends_with(')'));
    !is_expression && !SWITCHES.iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether text is unlikely to occur by chance, so that it can be replaced wherever it occurs.
pub(super) fn is_distinctive(text: &str) -> bool {
    let text = text.trim();
    text.len() >= 6 && (text.len() >= 16 || !text.chars().all(|c| c.is_ascii_alphabetic()))
}

/// Whether no letter or digit joins this part of `text` to its neighbours.
pub(super) fn stands_alone(text: &str, start: usize, end: usize) -> bool {
    let before = &text[..start];
    let after_escape = ["\\n", "\\t"].iter().any(|escape| before.ends_with(escape));
    (after_escape || !before.ends_with(char::is_alphanumeric)) && !text[end..].starts_with(char::is_alphanumeric)
}

/// Whether `word` occurs in `text` with no letter or digit joined to it.
pub(super) fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| stands_alone(text, start, start + word.len()))
}

pub(super) fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

/// The key and the decoded bytes of each entry of a Secret, from `data` and from `stringData`.
pub(super) fn secret_values(secret: &Value) -> Vec<(String, Vec<u8>)> {
    let mut values = Vec::new();
    for field in ["data", "stringData"] {
        for (name, value) in secret[field].as_object().into_iter().flatten() {
            let written = value
                .as_str()
                .map_or_else(|| if value.is_null() { String::new() } else { value.to_string() }, Into::into);
            let decoded =
                (field == "data").then(|| BASE64_STANDARD.decode(written.replace(['\n', '\r'], "")).ok()).flatten();
            values.push((name.clone(), decoded.unwrap_or(written.into_bytes())));
        }
    }
    values
}
