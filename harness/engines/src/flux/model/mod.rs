//! A model of helm-controller 1.5, of kustomize-controller 1.8, and of as much of source-controller as the driver needs.
//!
//! It reconciles Flux's own objects, and runs the real Helm 4 for every release action.
//! [`decide`] holds its decisions and touches nothing; the other modules observe and act.

mod actions;
mod chart_crds;
mod converge;
mod decide;
mod drift;
mod environment;
mod helm_run;
mod job_hold;
mod kustomize;
mod pass;
mod release;
mod scheduler;
mod source;
mod storage;
mod target;

pub use environment::{ModelEnvironment, unmodelled_field};
pub use kustomize::kustomize_controller;
pub use scheduler::helm_controller;
pub use source::source_controller;
