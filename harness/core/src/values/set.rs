//! Helm's `--set` expressions.

use serde_json::{Map, Value};

use crate::{InputError, object::Segment, yaml};

/// Helm's limit on a list index.
const MAX_INDEX: usize = 65_536;

/// Applies a `--set` expression such as `a.b=1,c[0].d={x,y}`. With `as_strings` it is `--set-string`.
pub fn set(values: &mut Value, expression: &str, as_strings: bool) -> Result<(), InputError> {
    let mut scanner = Scanner(expression.chars().peekable());
    let scalar = |word: String| if as_strings { word.into() } else { typed(word) };
    while scanner.0.peek().is_some() {
        let path =
            scanner.path().map_err(|why| InputError::new(why).help("write KEY=VALUE, such as image.tag=1.2.3"))?;
        *place(values, &path) = if scanner.0.next_if_eq(&'{').is_some() {
            scanner.list()?.into_iter().map(scalar).collect()
        } else {
            scalar(scanner.until(",").0)
        };
    }
    Ok(())
}

/// Each integer in `values`, with the name by which `--set` reaches it. One under an empty key has none.
pub fn integers(values: &Value) -> Vec<(String, i64)> {
    fn collect(path: &str, value: &Value, found: &mut Vec<(String, i64)>) {
        match value {
            Value::Array(list) => {
                list.iter().enumerate().for_each(|(index, item)| collect(&format!("{path}[{index}]"), item, found));
            }
            Value::Object(map) => {
                for (key, item) in map.iter().filter(|(key, _)| !key.is_empty()) {
                    let dot = if path.is_empty() { "" } else { "." };
                    collect(&format!("{path}{dot}{}", escaped(key)), item, found);
                }
            }
            _ => found.extend(value.as_i64().map(|number| (path.into(), number))),
        }
    }

    let mut found = Vec::new();
    collect("", values, &mut found);
    found
}

/// Puts a backslash before each character that `--set` would take for the end of a key.
fn escaped(key: &str) -> String {
    let mut escaped = String::new();
    for character in key.chars() {
        if r"\.,=[".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// The part of an expression that is still to be read.
struct Scanner<'a>(std::iter::Peekable<std::str::Chars<'a>>);

impl Scanner<'_> {
    /// Reads the text up to one of `stops`, and says which one it was. A backslash escapes the next character.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let mut word = String::new();
        while let Some(c) = self.0.next() {
            match c {
                '\\' => word.extend(self.0.next()),
                _ if stops.contains(c) => return (word, Some(c)),
                _ => word.push(c),
            }
        }
        (word, None)
    }

    /// Reads a key such as `a.b[0]`, and the `=` after it.
    fn path(&mut self) -> Result<Vec<Segment>, String> {
        let mut path = Vec::new();
        loop {
            let (key, stop) = self.until("=[.,");
            match (key.is_empty(), stop) {
                (_, Some(',') | None) => return Err("a key has no value".into()),
                (false, _) => path.push(Segment::Key(key)),
                (true, _) if matches!(path.last(), Some(Segment::Index(_))) => {}
                (true, _) => return Err("a key is empty".into()),
            }
            if path.len() > yaml::MAX_DEPTH {
                return Err(format!("a key is nested deeper than {} levels", yaml::MAX_DEPTH));
            }
            match stop {
                Some('=') => return Ok(path),
                Some('[') => {
                    let index = self.until("]").0.parse().ok().filter(|index| *index <= MAX_INDEX);
                    path.push(Segment::Index(index.ok_or(format!("a list index must be from 0 to {MAX_INDEX}"))?));
                }
                _ => {}
            }
        }
    }

    /// Reads the items of a list whose `{` has been read, up to its `}`.
    fn list(&mut self) -> Result<Vec<String>, InputError> {
        let mut words = Vec::new();
        loop {
            let (word, stop) = self.until(",}");
            words.push(word);
            if stop.ok_or_else(|| InputError::new("a list must end with `}`"))? == '}' {
                self.0.next_if_eq(&',');
                return Ok(words);
            }
        }
    }
}

/// The value that Helm makes of a word: a boolean, null, an integer without a leading zero, or else a string.
fn typed(word: String) -> Value {
    match word.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        "0" => 0.into(),
        digits => digits.parse::<i64>().ok().filter(|_| !digits.starts_with('0')).map_or(word.into(), Into::into),
    }
}

/// The node at `path`. Maps and lists are made on the way, in place of whatever else stands there.
fn place<'a>(values: &'a mut Value, path: &[Segment]) -> &'a mut Value {
    path.iter().fold(values, |value, segment| match segment {
        Segment::Index(index) => {
            let mut items = if let Value::Array(items) = value.take() { items } else { Vec::new() };
            items.resize(items.len().max(index + 1), Value::Null);
            *value = items.into();
            &mut value[index]
        }
        Segment::Key(key) | Segment::Named(key) => {
            if !value.is_object() {
                *value = Map::new().into();
            }
            &mut value[key]
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn set_follows_helms_grammar() {
        let mut values = json!({"a": {"kept": 1}});
        set(&mut values, r"a.b=1,c[1].d={x,2},e\.f=1\,5,g=007,h=null,i=True,j=1.5,k=,l=a=b", false).unwrap();
        let expected = json!({
            "a": {"kept": 1, "b": 1}, "c": [null, {"d": ["x", 2]}], "e.f": "1,5", "g": "007",
            "h": null, "i": true, "j": "1.5", "k": "", "l": "a=b",
        });
        assert_eq!(values, expected);
    }

    #[test]
    fn setting_the_integers_again_changes_no_value() {
        let given = json!({"a.b": {"c=[d": -1, "e": 0.5}, "f": [{"g": 1_000_000}, "7", [0]], "": 3});
        let expressions: Vec<_> = integers(&given).iter().map(|(name, number)| format!("{name}={number}")).collect();
        assert_eq!(expressions, [r"a\.b.c\=\[d=-1", "f[0].g=1000000", "f[2][0]=0"]);
        let mut again = given.clone();
        expressions.iter().for_each(|expression| set(&mut again, expression, false).unwrap());
        assert_eq!(again, given);
    }

    #[test]
    fn malformed_expressions_are_refused() {
        for expression in ["a", "a=1,b", "=1", "a[x]=1", "a[99999999]=1", "a={1", "a..b=1"] {
            assert!(set(&mut json!({}), expression, false).is_err(), "{expression}");
        }
    }
}
