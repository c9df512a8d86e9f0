//! Other text in the shape of a secret, so that a chart that decodes or parses the secret takes it too.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// The readable text that `text` is the base64 of.
pub(super) fn decoded(text: &str) -> Option<String> {
    let plain = String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok()?;
    (plain.len() >= 6 && plain.chars().all(|c| c.is_ascii_graphic() || c.is_ascii_whitespace())).then_some(plain)
}

/// Puts `secret` through `change`. Base64 stays base64, and JSON keeps its keys.
pub(super) fn reshape(secret: &str, change: &mut dyn FnMut(&str) -> String) -> String {
    fn leaves(value: &mut Value, change: &mut dyn FnMut(&str) -> String) {
        match value {
            Value::Object(map) => map.values_mut().for_each(|item| leaves(item, change)),
            Value::Array(list) => list.iter_mut().for_each(|item| leaves(item, change)),
            Value::String(text) if !text.is_empty() => *text = reshape(text, change),
            Value::Number(number) => *value = scalar_like(&number.clone().into(), change(&number.to_string())),
            _ => {}
        }
    }

    if let Some(plain) = decoded(secret) {
        return BASE64_STANDARD.encode(reshape(&plain, change));
    }
    match serde_json::from_str(secret) {
        Ok(mut value @ (Value::Object(_) | Value::Array(_))) => {
            leaves(&mut value, change);
            value.to_string()
        }
        _ => change(secret),
    }
}

/// `text` as a number if it is one and `old` was.
pub(super) fn scalar_like(old: &Value, text: String) -> Value {
    text.parse().ok().filter(|_| old.is_number()).map_or(Value::String(text), Value::Number)
}

/// How much of a secret is changed to see where it goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Variation {
    /// Every letter and digit, so that any part of the secret shows where it goes.
    Whole,
    /// Every letter and digit but the first word, such as `Bearer` or `sk_`, and the key that starts each line.
    AfterPrefix,
}

/// Another secret with the same length and punctuation.
pub(super) fn vary(secret: &str, variation: Variation) -> String {
    let line = |line: &str| {
        let prefix = line.find([':', '=', '_', '-', ' ']).filter(|_| variation == Variation::AfterPrefix);
        let (kept, rest) = line.split_at(line.find("://").filter(|at| *at < 16).or(prefix).unwrap_or(0));
        if line.starts_with("-----") { line.into() } else { kept.chars().chain(rest.chars().map(next)).collect() }
    };
    let varied = reshape(secret, &mut |text| text.split_inclusive('\n').map(line).collect::<Vec<String>>().concat());
    if varied == secret { "x".repeat(secret.len()) } else { varied }
}

/// The character that takes the place of `c`. Hexadecimal digits stay such, and no number gains a leading zero.
fn next(c: char) -> char {
    match c {
        '9' => '2',
        'f' => 'a',
        'F' => 'A',
        'z' => 'g',
        'Z' => 'G',
        _ if c.is_ascii_alphanumeric() => (c as u8 + 1) as char,
        _ if c.is_ascii() => c,
        _ => char::from_u32(c as u32 ^ 1).unwrap_or('x'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_varied_secret_still_decodes_and_parses() {
        let encoded = BASE64_STANDARD.encode(r#"{"key":"af-09","pin":19}"#);
        assert_eq!(decoded(&vary(&encoded, Variation::Whole)).unwrap(), r#"{"key":"ba-12","pin":22}"#);
        assert_eq!(vary("pg://a:z@h", Variation::Whole), "pg://b:g@i");
        assert_eq!(vary("sk_abc", Variation::AfterPrefix), "sk_bcd");
        assert_eq!(vary("#!?", Variation::Whole), "xxx");
    }
}
