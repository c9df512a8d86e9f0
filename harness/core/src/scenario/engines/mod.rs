//! Each engine's own settings, spelt as its users spell them.
//!
//! Every field is optional, because a step's block is merged over its release's.

pub mod argocd;
pub mod flux;
pub mod helm;
pub mod helm_operator;
pub mod terraform;

pub use argocd::ArgoCdOptions;
pub use flux::FluxOptions;
pub use helm::HelmOptions;
pub use helm_operator::HelmOperatorOptions;
pub use terraform::TerraformOptions;

use crate::InputError;

/// A mistake, and the dotted path to it from the block that holds it.
pub type Mistake = (String, InputError);
