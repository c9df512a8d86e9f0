//! Argo CD's own application controller and repo server, with Redis, as host processes.
//!
//! One [`ApplicationDriver`] follows all Applications. [`ScenarioApplications`] writes them for a scenario's releases,
//! and [`units`] copies them from a repository. Argo CD decides everything; driftsim only asks and reads the status.
//!
//! Argo CD paces self-heals and retries by the time since its last operation finished.
//! Short pauses would keep a looping release from ever settling, and on a busy machine would use up
//! the retries before a pod is ready. So the pause is long, and is ended on purpose by backdating
//! that time: each forced pass allows one self-heal, and a retry starts when the cluster has settled.

mod application;
mod chart;
mod deletion;
mod driver;
mod health;
mod hold;
mod instance;
mod launch;
mod parameters;
mod promise;
mod repository;
mod scenario;
mod servers;
mod settings;
mod source;
mod startup;
mod status;
mod sync;
pub(crate) mod units;
mod variables;

pub(crate) use self::{driver::ApplicationDriver, scenario::ScenarioApplications};
