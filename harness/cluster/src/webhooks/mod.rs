//! What answers when the API server dials a Service: a stand-in for the webhooks and aggregated APIs of pods that do not run.

mod answers;
mod backend;
mod callers;
pub mod claim_resize;
mod egress;
mod injector;
mod keyring;
mod router;

pub(crate) use callers::host_of;
pub use egress::EgressProxy;
pub use keyring::KeyedCertificate;
pub use router::WebhookServer;
