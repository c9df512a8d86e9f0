//! `A..B` on an axis of the matrix: the trial starts on `A`, and its `platform` step moves to `B`.

use std::{borrow::Cow, fmt, str::FromStr, sync::LazyLock};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, de};

use super::EngineKind::{self, ArgoCd, Flux, Helm, Terraform};
use crate::InputError;

/// The moves from one engine to another that the engines' own projects describe.
const HANDOVERS: [(EngineKind, EngineKind); 6] =
    [(Helm, ArgoCd), (Helm, Flux), (ArgoCd, Flux), (Flux, ArgoCd), (Terraform, ArgoCd), (Terraform, Flux)];

/// The version that a trial starts with, and the one that it ends with. They are the same unless `version` is a range.
pub fn ends(version: &str) -> [&str; 2] {
    version.split_once("..").map_or([version; 2], Into::into)
}

/// Whether the text is a move, `A..B`, and not one version or engine.
pub fn is_range(version: &str) -> bool {
    version.contains("..")
}

/// An engine, or a handover from one to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct EngineRange {
    pub first: EngineKind,
    pub last: EngineKind,
}

impl EngineRange {
    /// Every single engine, followed by every known handover.
    pub fn all() -> impl Iterator<Item = Self> {
        EngineKind::ALL.into_iter().map(Self::from).chain(HANDOVERS.map(|(first, last)| Self { first, last }))
    }

    pub fn is_handover(self) -> bool {
        self.first != self.last
    }

    /// Whether `engine` is at either end.
    pub fn has(self, engine: EngineKind) -> bool {
        self.first == engine || self.last == engine
    }
}

impl From<EngineKind> for EngineRange {
    fn from(engine: EngineKind) -> Self {
        Self { first: engine, last: engine }
    }
}

impl fmt::Display for EngineRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_handover() { write!(f, "{}..{}", self.first, self.last) } else { self.first.fmt(f) }
    }
}

impl FromStr for EngineRange {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let [first, last] = ends(text);
        let first = first.parse()?;
        let last = last.parse()?;
        if is_range(text) && !HANDOVERS.contains(&(first, last)) {
            let known = Vec::from_iter(Self::all().filter(|range| range.is_handover()).map(String::from)).join(", ");
            return Err(
                InputError::new(format!("driftsim knows no handover `{text}`")).help(format!("use one of {known}"))
            );
        }
        Ok(Self { first, last })
    }
}

/// Refuses an unknown engine or handover as any unknown word is refused, with a suggestion.
impl<'de> Deserialize<'de> for EngineRange {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        static NAMES: LazyLock<Vec<&str>> =
            LazyLock::new(|| EngineRange::all().map(|range| &*range.to_string().leak()).collect());
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|_| de::Error::unknown_variant(&text, &NAMES))
    }
}

impl From<EngineRange> for String {
    fn from(range: EngineRange) -> Self {
        range.to_string()
    }
}

impl JsonSchema for EngineRange {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "EngineRange".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": Vec::from_iter(Self::all().map(String::from))})
    }
}
