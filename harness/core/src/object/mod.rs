//! Kubernetes objects as plain JSON, their identity, and paths into them.

mod diff;
mod key;
mod mistyped_kind;
mod path;
mod selector;
mod view;

pub use diff::{FieldChange, diff, missing_from};
pub use key::{ObjectKey, ObjectPattern};
pub use mistyped_kind::meant_kind;
pub use path::{FieldPath, Segment};
pub use selector::picks;
pub use view::{Object, items, text};
