//! Kubernetes objects as plain JSON, their identity, paths into them, and typed views of them.

mod built_in;
mod diff;
mod json;
mod key;
mod mistyped_kind;
mod path;
mod selector;
mod state;
pub mod views;

pub use built_in::{is_clusterwide_kind, is_kubernetes_finalizer};
pub use diff::{FieldChange, diff, missing_from};
pub use json::{items, text};
pub use key::{ObjectKey, ObjectPattern};
pub use mistyped_kind::meant_kind;
pub use path::{FieldPath, Segment};
pub use selector::picks;
pub use state::Object;
