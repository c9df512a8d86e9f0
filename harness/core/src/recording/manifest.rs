//! The objects that a step's source declares.

use serde::{Deserialize, Serialize};

use crate::object::{FieldPath, Object};

/// The objects that a unit's source asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub unit: String,
    pub origin: Origin,
    pub objects: Vec<Declared>,
}

/// Where a manifest was taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// driftsim's own rendering of the step's source, after the step, as the engine would
    /// render it. It includes `crds/`. A chart that does not render has no such manifest.
    Rendered,
    /// The newest revision in Helm's storage: exactly what was delivered, without `crds/`.
    Stored { revision: u64 },
}

/// One object as its source declares it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    /// The object, with the namespace that it lands in; a cluster-scoped object has none.
    pub object: Object,
    /// The file, such as `widget/templates/deployment.yaml`.
    pub template: String,
    pub role: Role,
    /// The fields that differed between two renderings of the same input: random, generated or timed values.
    /// `metadata.name` is among them if the other rendering has no such object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unstable: Vec<FieldPath>,
    /// The [name](super::unit_name) of the unit that declares the object, unless that is the manifest's own. Checks ask
    /// [`Step::unit_of`](crate::history::Step::unit_of).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
}

impl Declared {
    pub fn new(object: Object, template: impl Into<String>, role: Role) -> Self {
        Self { object, template: template.into(), role, unstable: Vec::new(), member: None }
    }

    /// Whether the object is a hook only of events whose names all have `word` in them, such as `test` or `delete`.
    pub fn is_hook_only_of(&self, word: &str) -> bool {
        self.object.annotation("helm.sh/hook").is_some_and(|events| events.split(',').all(|event| event.contains(word)))
    }
}

/// How the engine treats a declared object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// An ordinary template.
    Resource,
    /// A template that the engine treats as a hook. Test hooks are among them.
    Hook,
    /// A file in `crds/`.
    CrdFolder,
}
