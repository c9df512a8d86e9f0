//! What renderings with varied values have shown. Values are named by their paths, and never held.

use serde::{Deserialize, Serialize};

use crate::{
    FileLine,
    object::{FieldPath, ObjectKey},
};

/// What varying the user's values did to the renderings of the previous chart and of this one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ValueEffects {
    /// The unit that has these values, if the source defines it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<ObjectKey>,
    pub ignored: Vec<IgnoredValue>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<UnreadValue>,
    /// The values that shape an image's name, if the chart has changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ShapingValue>,
    /// The values that were left unexamined, because there was a limit to the renderings or a chart did not render.
    pub undecided: Vec<FieldPath>,
}

/// A value that shaped the previous chart's output and does not shape this one's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IgnoredValue {
    pub path: FieldPath,
    /// The fields that it shaped; an empty path stands for the object's existence.
    pub shaped: Vec<(ObjectKey, FieldPath)>,
    /// The key of the new chart that most likely took its place. Varying that key does change the output.
    pub successor: Option<FieldPath>,
    /// A key of the new chart that shapes the same field, but takes another type of value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<FieldPath>,
    /// Whether the chart's own values.yaml sets it for a subchart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_charts_own: bool,
}

/// A value, or a map of values, that shapes nothing in this chart's output and shaped nothing in the previous one's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnreadValue {
    pub path: FieldPath,
    /// Whether the step adds or edits it.
    pub is_new: bool,
    /// Whether the chart's own values.yaml sets it for a subchart.
    pub is_charts_own: bool,
    /// The key that was probably meant. The value does change the output there.
    pub meant: Option<FieldPath>,
    /// The value that the step drops in favour of this one, if that had an effect which is now lost.
    pub replaces: Option<ShapingValue>,
}

/// A value, and fields of the output that it shapes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShapingValue {
    pub path: FieldPath,
    /// Whether the step brings the value: a user's that it adds or edits, or a default that the previous chart lacked.
    pub is_new: bool,
    /// The fields; an empty path stands for the object's existence.
    pub shaped: Vec<(ObjectKey, FieldPath)>,
}

/// The one value of the user's without which a refusal goes away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedValue {
    pub path: FieldPath,
    /// Where the value stands, unless `--set` or a manifest gives it.
    pub place: Option<FileLine>,
    /// The object that the API server refuses. `None` if it is the chart that does not render.
    pub object: Option<ObjectKey>,
}
