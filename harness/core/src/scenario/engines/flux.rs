use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Mistake;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FluxOptions {}

impl FluxOptions {
    pub fn check(&self) -> Result<(), Mistake> {
        Ok(())
    }
}
