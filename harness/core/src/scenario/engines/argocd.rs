use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Mistake;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ArgoCdOptions {}

impl ArgoCdOptions {
    pub fn check(&self) -> Result<(), Mistake> {
        Ok(())
    }

    /// The charts of further sources, as written, each with the dotted path to it in this block.
    pub fn other_charts(&self) -> Vec<(String, &str)> {
        Vec::new()
    }
}
