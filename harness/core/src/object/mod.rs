//! Kubernetes objects as plain JSON, their identity, and paths into them.

mod built_in;
mod diff;
mod key;
mod mistyped_kind;
mod path;
mod selector;
mod view;

pub use built_in::{is_clusterwide_kind, is_kubernetes_finalizer};
pub use diff::{FieldChange, diff, missing_from};
pub use key::{ObjectKey, ObjectPattern};
pub use mistyped_kind::meant_kind;
pub use path::{FieldPath, Segment};
pub use selector::picks;
pub use view::{Object, items, text};
