//! The scenario file format. These types yield the parser, the JSON Schema and the reference page.

mod accept;
mod api_server;
mod architecture;
mod companion;
pub mod controller;
mod engine_kind;
pub mod engines;
mod file;
pub(crate) mod forms;
mod load;
mod matrix;
mod range;
mod repository;
mod step;

pub use accept::{Allow, Expect};
pub use api_server::ApiServerSettings;
pub use architecture::Architecture;
pub use companion::Companion;
pub use engine_kind::EngineKind;
pub use file::{Release, SCENARIO_VERSION, Scenario};
pub use forms::{OneOrMany, Span};
pub use load::{ScenarioFile, find};
pub(crate) use matrix::VersionSchema;
pub use matrix::{ClusterKind, Matrix};
pub use range::{EngineRange, ends, is_range};
pub use repository::{BuiltInBuilder, ByHand, RegisteredCluster, Repository};
pub use step::{
    Apply, Assert, Cascade, Delete, Deliver, DriftStep, PatchStep, PinValue, Platform, ReleaseStep, Run, WaitStep,
    Workload, WrittenStep,
};
