use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::engines::Mistake;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Controller {}

impl Controller {
    /// `dir` is the scenario's folder.
    pub fn check(&self, _dir: &Path) -> Result<(), Mistake> {
        Ok(())
    }

    /// Whether it starts a program, and so needs `--allow-exec`.
    pub fn executes(&self) -> bool {
        false
    }
}
