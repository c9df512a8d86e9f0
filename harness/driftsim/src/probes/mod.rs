//! Questions put to the cluster and the chart after a step. The answers are recorded, so that checks stay pure.

mod dry_run;
mod fresh;
mod install;
mod kube_version;
mod prober;
mod resources;
mod secrets;
mod values;
mod webhooks;

pub use prober::{Prober, Probing, render_ahead};
pub use secrets::{KnownSecrets, trace_units};
