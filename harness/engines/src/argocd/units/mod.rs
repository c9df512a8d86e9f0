//! Argo CD on a whole repository.
//!
//! The user's Applications and ApplicationSets lie in their own namespaces, where no controller looks. Each that is to run gets
//! a copy in a namespace that one does watch. The copy differs in its addresses, its destination cluster and its pauses, and its
//! status and its deletion are passed between the two. So a repository can manage Argo CD itself without touching the one that runs.

mod calls;
mod clusters;
mod config;
mod copies;
mod copy;
mod definitions;
mod eligibility;
mod generators;
mod inputs;
mod loader;
mod patterns;
mod projects;
mod set_spec;
mod sets;

pub use clusters::cluster_secret;
pub(crate) use copies::ApplicationCopies;
pub use definitions::admitted;
pub use generators::refuse_oversized;
pub use loader::{ArgoCdLoader, describe};
