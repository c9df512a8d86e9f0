//! What a scalar means to Helm and kubectl, which read YAML 1.1 with go-yaml v2 and turn it into JSON.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// A scalar's value. Its `tag` decides the type. Without a tag, only a `plain` (unquoted) scalar can be anything but a
/// string.
pub(super) fn resolve(text: String, tag: Option<&str>, plain: bool) -> Result<Value, &'static str> {
    match tag.map(|tag| tag.trim_start_matches("tag:yaml.org,2002:")) {
        None if plain => untagged(text),
        Some("null" | "bool" | "int" | "float") => untagged(text),
        Some("binary") => match BASE64_STANDARD.decode(text.replace('\n', "")) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into()),
            Err(_) => Err("this `!!binary` is not base64"),
        },
        _ => Ok(text.into()),
    }
}

/// The text of a map's key. A key is first read like a value, so `on` and `y` become `"true"`.
pub(super) fn key(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("a key must be a word or a number"),
    }
}

/// The value of an unquoted word under the rules of YAML 1.1.
fn untagged(text: String) -> Result<Value, &'static str> {
    Ok(match &*text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        word if matches!(word, ".nan" | ".NaN" | ".NAN")
            || matches!(word.strip_prefix(['+', '-']).unwrap_or(word), ".inf" | ".Inf" | ".INF") =>
        {
            return Err("JSON has no such number, so Helm and kubectl refuse it; put it in quotes");
        }
        word if word.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            let digits = word.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).unwrap_or(text.into())
        }
        _ => text.into(),
    })
}

/// Reads an integer as Go does: the prefix gives the base, and a leading zero means octal.
fn integer(word: &str) -> Option<Value> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    let (digits, base) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&unsigned[2..], 16),
        [b'0', b'o' | b'O', ..] => (&unsigned[2..], 8),
        [b'0', b'b' | b'B', ..] => (&unsigned[2..], 2),
        [b'0', ..] => (unsigned, 8),
        _ => (unsigned, 10),
    };
    let size = u64::from_str_radix(digits, base).ok().filter(|_| !digits.starts_with('+'))?;
    if word.starts_with('-') { 0_i64.checked_sub_unsigned(size).map(Into::into) } else { Some(size.into()) }
}

/// Reads a float, and gives a whole one as an integer, as JSON shows it. A word that is too large for a float, such as
/// the commit `1234e567`, gives `None` and stays text.
fn float(word: &str) -> Option<Value> {
    let number = word.parse::<f64>().ok().filter(|number| number.is_finite())?;
    Some(number.to_string().parse::<i64>().map_or(number.into(), Into::into))
}
