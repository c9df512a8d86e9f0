//! What Argo CD and Flux share when they deliver a whole repository: its units, its addresses and its way to the network.

mod addresses;
mod controllers;
mod gateway;
mod keys;
mod member;
mod origin;
mod routes;
mod scope;
mod unit_graph;

pub use addresses::{GitUse, fixed_part, has_variable, revision_of};
pub use controllers::{Controllers, Order, Progress, Progresses, Retry};
pub use gateway::Gateway;
pub use keys::{USER_NAMESPACE, bootstrap_key, digest, engine_of, is_engines, is_unit, key_of, placed, qualified};
pub use member::{ChartUse, Content, KustomizationPlan, Member, Problem};
pub use origin::{Origin, is_pinned};
pub use routes::served_url;
pub use scope::Scope;
pub use unit_graph::{Declarations, MAX_UNITS, UnitGraph, declared_of_kind};
