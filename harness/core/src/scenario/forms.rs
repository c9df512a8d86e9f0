//! Values that can be written in more than one way. serde's `untagged` would lose their position in the file.

use std::{borrow::Cow, collections::BTreeMap, fmt, marker::PhantomData, ops::Deref, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{
        Error, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};

/// Tells serde to leave a key out when a scenario is written.
pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Lets `name:` with nothing after it stand for all defaults.
pub(super) fn map_of_optional<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, T>, D::Error> {
    let map = BTreeMap::<String, Option<T>>::deserialize(deserializer)?;
    Ok(map.into_iter().map(|(name, value)| (name, value.unwrap_or_default())).collect())
}

/// A type that is a map of keys, or a string that stands for its main key.
pub(crate) trait Shorthand: Sized {
    /// What an error says was expected in place of anything else.
    const EXPECTING: &str;
    /// Builds the value from the string form.
    fn from_word(word: &str) -> Result<Self, String>;
}

/// Reads a [`Shorthand`] type from either of its forms. Nothing at all counts as the empty string.
pub(crate) fn word_or_map<'de, D: Deserializer<'de>, T: Shorthand + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    /// Reads a `T` from a string or from a map.
    struct Either<T>(PhantomData<T>);

    impl<'de, T: Shorthand + Deserialize<'de>> Visitor<'de> for Either<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(T::EXPECTING)
        }

        fn visit_str<E: Error>(self, word: &str) -> Result<T, E> {
            T::from_word(word).map_err(E::custom)
        }

        fn visit_unit<E: Error>(self) -> Result<T, E> {
            self.visit_str("")
        }

        fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
            T::deserialize(MapAccessDeserializer::new(map))
        }
    }

    deserializer.deserialize_any(Either(PhantomData))
}

/// The JSON Schema of what [`word_or_map`] reads.
pub(crate) fn word_or_map_schema<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [{"type": ["string", "null"]}, generator.subschema_for::<T>()]})
}

/// Refuses what is left of a step's map once its one key has been read.
pub(crate) fn only_key<'de, A: MapAccess<'de>>(mut map: A) -> Result<(), A::Error> {
    match map.next_key::<String>()? {
        None => Ok(()),
        Some(key) => Err(Error::custom(format!(
            "a step has one key, but `{key}` is a second; indent it under the first, or start a new step with `-`"
        ))),
    }
}

/// A list of words, or one word without the brackets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl OneOrMany<String> {
    /// Gives a lone version back the digits that it was written with, since YAML reads an unquoted `1.30` as the number
    /// 1.3. `path` is the version's node in the file's `text`.
    pub fn restore_digits(&mut self, text: &str, path: &str) {
        if let [version] = &mut self.0[..]
            && let Some((line, column)) = crate::yaml::locate(text, path)
            && let Some(line) = text.lines().nth(line - 1)
        {
            let written: String =
                line.chars().skip(column - 1).take_while(|c| c.is_ascii_digit() || *c == '.').collect();
            if written.starts_with(version.as_str()) {
                *version = written;
            }
        }
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

/// Reads [`OneOrMany`] from a word, a number, a list or nothing.
struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = OneOrMany<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a word or a list of words")
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<Self::Value, E> {
        T::deserialize(word.into_deserializer()).map(|item| OneOrMany(vec![item]))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    // The parser has turned `1.30` into 1.3 by now. `restore_digits` takes the digits from the text.
    fn visit_f64<E: Error>(self, number: f64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        Ok(OneOrMany::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(OneOrMany)
    }
}

impl<T: JsonSchema> JsonSchema for OneOrMany<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("OneOrMany{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({"anyOf": [item, {"type": "array", "items": item}]})
    }
}

/// A length of time with its unit, such as `30s` or `2m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Span(pub Duration);

/// The longest time that a scenario may give.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = humantime::parse_duration(&text).ok().filter(|time| *time <= LONGEST);
        time.map(Self)
            .ok_or_else(|| format!("`{text}` is not a time of up to 24h; write it with a unit, such as 30s or 2m"))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

/// Shows the time in a form that Go's `time.ParseDuration` reads.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.subsec_millis() {
            0 => write!(f, "{}s", self.0.as_secs()),
            _ => write!(f, "{}ms", self.0.as_millis()),
        }
    }
}
