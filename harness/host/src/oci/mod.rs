//! OCI registries, through oci-client: the tags of a chart, which Helm has no command for, and the layers of an image.

mod identity;
mod refusal;
mod repository;
mod tags;
mod throttle;

pub use refusal::status;
pub use repository::{Login, RegistryRepository};
pub use tags::{digest_of, tags};
