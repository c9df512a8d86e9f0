//! A chart's upgrade notes, written as steps.

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, MapAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::Value;

use super::EngineSettings;
use crate::{
    InputError,
    object::{FieldPath, ObjectPattern},
    scenario::{
        Apply, Delete, PatchStep, PinValue, VersionSchema,
        forms::{only_key, word_or_map, word_or_map_schema},
    },
    values,
};

/// What users of some old versions must do to upgrade.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpgradeNotes {
    /// The range of old versions, such as `<2.0.0`.
    #[schemars(with = "VersionSchema")]
    pub from: String,
    /// Taken in order before the upgrade.
    #[serde(default)]
    pub steps: Vec<NoteStep>,
    /// Taken in order after it. They cannot change values.
    #[serde(default)]
    pub after: Vec<NoteStep>,
}

/// One step of the notes: a map with one of these keys, or a bare word. `applyCrds` applies the new `crds/` folders.
/// `stopAutoSync` turns off Argo CD's automated sync until the upgrade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "camelCase")]
#[schemars(rename = "NoteStep")]
pub enum NoteStep {
    /// Applies the new version's `crds/` folders, those of its subcharts too, on the server.
    ApplyCrds,
    /// Applies objects. A string is the file.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Apply>")]
    Apply(Apply),
    /// Edits objects, if there are any.
    Patch(PatchStep),
    /// Deletes objects, if there are any. A string is the object.
    #[serde(deserialize_with = "word_or_map")]
    #[schemars(schema_with = "word_or_map_schema::<Delete>")]
    Delete(Delete),
    /// Moves a value that the user has set to another key.
    MoveValue(MoveValue),
    /// Removes a value that the user has set.
    RemoveValue(FieldPath),
    /// Sets values, as `--set` does.
    Set(String),
    /// Sets a value to what a Secret holds before the upgrade, so that the chart does not generate it anew.
    PinValue(PinValue),
    /// Gives objects Helm's marks of ownership for the release, if there are any.
    Adopt(ObjectPattern),
    /// Annotates objects, if there are any, so that the engine leaves them when the chart no longer has them.
    Keep(ObjectPattern),
    /// Turns off Argo CD's automated sync until the upgrade, so that it does not undo the next steps. It does nothing under other engines.
    StopAutoSync,
    /// Rolls a running release back to the revision that it runs with, which has this number. That unlocks one whose
    /// last operation was cut off. It does nothing after a fresh install.
    Unlock(u64),
    /// Changes the engines' settings, for the upgrade and from then on.
    Configure(Box<EngineSettings>),
}

/// A value that has a new key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveValue {
    /// The old key, such as `storage.size`.
    pub from: FieldPath,
    /// The new key.
    pub to: FieldPath,
}

impl NoteStep {
    /// Whether the step changes the values that the upgrade gets.
    pub fn changes_values(&self) -> bool {
        matches!(self, Self::MoveValue(_) | Self::RemoveValue(_) | Self::Set(_) | Self::PinValue(_))
    }

    /// Whether the step changes what the engine is given, and so is no action on the cluster.
    pub fn shapes_upgrade(&self) -> bool {
        self.changes_values() || matches!(self, Self::Configure(_))
    }

    /// Does to the user's values what the step asks.
    pub fn edit(&self, tree: &mut Value) -> Result<(), InputError> {
        match self {
            Self::MoveValue(MoveValue { from, to }) => {
                let Some(value) = from.take(tree) else { return Ok(()) };
                let blocked = || InputError::new(format!("the values have no room for `{to}`"));
                values::merge(to.entry(tree).ok_or_else(blocked)?, &value);
            }
            Self::RemoveValue(path) => drop(path.take(tree)),
            Self::Set(expression) => values::set(tree, expression, false)?,
            _ => {}
        }
        Ok(())
    }
}

impl EngineSettings {
    /// What all `Configure` steps among `steps` set, as the keys of a scenario's step.
    pub fn sum<'a>(steps: impl IntoIterator<Item = &'a NoteStep>) -> Value {
        let mut sum = Value::Object(Default::default());
        for step in steps {
            if let NoteStep::Configure(settings) = step {
                add(&mut sum, serde_json::to_value(settings).expect("settings are plain JSON"));
            }
        }
        sum
    }
}

/// Merges `more` into `sum`: maps merge, lists gain the items that they lack, and a null changes nothing.
fn add(sum: &mut Value, more: Value) {
    match (sum, more) {
        (Value::Array(sum), Value::Array(more)) => {
            let new: Vec<Value> = more.into_iter().filter(|item| !sum.contains(item)).collect();
            sum.extend(new);
        }
        (sum, Value::Object(more)) => {
            if !sum.is_object() {
                *sum = Value::Object(Default::default());
            }
            for (key, item) in more.into_iter().filter(|(_, item)| !item.is_null()) {
                add(&mut sum[key], item);
            }
        }
        (sum, more) => *sum = more,
    }
}

impl Serialize for NoteStep {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        NoteStep::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for NoteStep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NoteVisitor)
    }
}

/// Reads a step from a bare word or from a map with one key.
struct NoteVisitor;

impl<'de> Visitor<'de> for NoteVisitor {
    type Value = NoteStep;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a step, such as `applyCrds` or `delete: Job/migrate`")
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<NoteStep, E> {
        NoteStep::deserialize(serde::de::value::StrDeserializer::new(word))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<NoteStep, A::Error> {
        let step = NoteStep::deserialize(MapAccessDeserializer::new(&mut map))?;
        only_key(map).map(|()| step)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml;

    #[test]
    fn values_move_go_and_come_and_an_emptied_map_goes_too() {
        let steps = "[applyCrds, moveValue: {from: disk.size, to: storage.size}, moveValue: {from: unset, to: b},
            removeValue: old.flag, set: 'mode=new']";
        let mut tree = json!({"disk": {"size": "2Gi"}, "storage": {"class": "fast"}, "old": {"flag": 1, "kept": {}}});
        for step in yaml::parse::<Vec<NoteStep>>("", steps).unwrap().unwrap() {
            step.edit(&mut tree).unwrap();
        }
        assert_eq!(tree, json!({"storage": {"class": "fast", "size": "2Gi"}, "old": {"kept": {}}, "mode": "new"}));
    }
}
