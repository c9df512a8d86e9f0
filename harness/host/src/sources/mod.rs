//! Fetches a chart from wherever it lives into a private, self-contained copy.
//!
//! Every source yields the chart's files in memory. Missing dependencies are added there, and only then is the copy
//! written, so nothing ever writes to the user's folder.

mod archive;
mod attributes;
mod chart;
mod compare;
mod credentials;
mod dependencies;
mod download;
mod edited;
mod excerpt;
mod files;
mod folder;
mod git;
mod git_objects;
mod glob;
mod ignore;
mod inputs;
mod known_registries;
mod limits;
mod manifests;
mod memo;
mod metadata;
mod mirror_folder;
mod mirrors;
mod paths;
mod placeholder;
mod published;
mod pull;
mod range;
mod registries;
mod releases;
mod revisions;
mod siblings;
mod source_ignore;
mod store;
mod stored;
mod tags;

mod tree;
mod tree_store;
mod user;
mod work_tree;

pub use chart::{Chart, refuse_library};
pub use edited::text_of;
pub use folder::is_tracked_place;
pub use inputs::Inputs;
pub use limits::is_manifest;
pub use manifests::{KUSTOMIZATIONS, Manifests};
pub use mirrors::{Location, SourceMirror, place};
pub use paths::below;
pub use pull::helm_error;
pub use range::Range;
pub use registries::NamedBy;
pub use releases::{Naming, Released};
pub use siblings::{Sibling, resolved};
pub use store::Sources;
pub use tags::version_in;
pub use tree::Tree;
pub use work_tree::WorkTree;

pub use crate::oci::ImageQuestion;
