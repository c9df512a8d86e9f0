//! A scenario's `expect` and `allow` entries: the findings that must appear, and the findings that may.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EngineKind, OneOrMany, forms::is_default, matrix::VersionSchema};
use crate::{
    check_id::{CheckId, Severity},
    object::ObjectPattern,
};

/// A finding that must appear. Every key that is given must fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    /// The check that reports it.
    pub check: CheckId,
    /// The object that it names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object: Option<ObjectPattern>,
    /// The name of the step that it belongs to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<String>,
    /// The finding's severity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub severity: Option<Severity>,
    /// Pieces of text that the finding's message holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: OneOrMany<String>,
    /// Expect it only under these engines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: OneOrMany<EngineKind>,
    /// Expect it only under the `helm` engine with this major version.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<VersionSchema>")]
    pub helm: Option<String>,
}

/// A finding that is accepted if it appears. Every key that is given must fit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    /// The check that reports it.
    pub check: CheckId,
    /// Why it is acceptable.
    pub reason: String,
    /// The object that it names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object: Option<ObjectPattern>,
    /// The name of the step that it belongs to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<String>,
    /// Allow it only under these engines.
    #[serde(default, skip_serializing_if = "is_default")]
    pub engine: OneOrMany<EngineKind>,
    /// Allow it only under the `helm` engine with this major version.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<VersionSchema>")]
    pub helm: Option<String>,
}
