//! The parts of a failed step's finding that depend on the class of the refusal.

use crate::{FileLine, checks::Cause, object::FieldPath};

/// A refusal in a finding's words.
#[derive(Default)]
pub(super) struct Diagnosis {
    /// The kind of failure, in a word or two.
    pub label: Option<&'static str>,
    /// The headline after its subject, such as `The upgrade`.
    pub harm: &'static str,
    pub cause: String,
    pub for_author: String,
    pub for_deployer: String,
    /// The fields that are to blame.
    pub fields: Vec<FieldPath>,
    /// Where the user's value stands that is to blame.
    pub value_place: Option<FileLine>,
    /// What is wrong with other objects, to join this finding with theirs.
    pub causes: Vec<Cause>,
}

impl Diagnosis {
    pub fn new(label: &'static str, harm: &'static str, cause: impl Into<String>) -> Self {
        Self { label: Some(label), harm, cause: cause.into(), ..Self::default() }
    }

    pub fn remedies(self, for_author: impl Into<String>, for_deployer: impl Into<String>) -> Self {
        Self { for_author: for_author.into(), for_deployer: for_deployer.into(), ..self }
    }
}
