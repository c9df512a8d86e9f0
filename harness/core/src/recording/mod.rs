//! What happened in one trial, in the order it happened. Checks read nothing else.

mod chart;
mod copy;
mod engine;
mod event;
mod file;
mod header;
mod manifest;
mod migration;
mod needs;
pub mod probe;
mod provider;
mod role;
mod secrets;
mod unit;

pub use chart::ChartInfo;
pub use copy::{CopyOrigin, UncopiedKind};
pub use engine::{EngineFacts, EngineInfo};
pub use event::{
    Actor, CA_INJECTOR, Drift, DriftPromise, EngineState, Entry, Event, Item, KubernetesEvent, Outcome, Phase, Request,
    Revision, StepKind, StepStart, Verb,
};
pub use header::{Control, ControlPurpose, FORMAT_VERSION, Fidelity, FindingKey, Header, Moved, Recording, Simulated};
pub use manifest::{Declared, Manifest, Origin, Role};
pub use needs::{Need, Obstacle, StandIn, Stuck};
pub use provider::{Creator, NeedFacts, Provider, ProviderEvidence};
pub use role::StepRole;
pub use secrets::{
    Exchange, HeldValue, Placeholders, Redactor, RenderInputs, Rendering, SecretClass, SecretSources, Substitutes,
    ThrowawayIdentity, Traces,
};
pub use unit::{LOST_DEPENDENCY, Oversight, UnitState, UnitStatus, unit_name};
