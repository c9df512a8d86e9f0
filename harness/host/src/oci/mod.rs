//! OCI registries, through oci-client: the tags of a chart, which Helm has no command for, and the facts and layers
//! of an image.

mod identity;
mod image_facts;
mod refusal;
mod repository;
mod tags;
mod throttle;

pub use image_facts::{ImageQuestion, ask};
pub use refusal::status;
pub use repository::{Login, Patience, RegistryRepository};
pub use tags::{digest_of, tags};
