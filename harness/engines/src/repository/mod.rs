//! What Argo CD and Flux share when they deliver a whole repository: its units, its addresses and its way to the network.

mod addresses;
mod definition;
mod gateway;
mod keys;
mod on_copy;
mod origin;
mod plugins;
mod routes;
mod scope;
mod unit_graph;

pub use addresses::{GitUse, fixed_part, git_uses, has_variable, revision_of};
pub use definition::{ChartUse, Content, Declarations, KustomizationPlan, Problem, UnitDefinition};
pub use gateway::SourceGateway;
pub use keys::{
    EXPANDED_FILES, HELM_GROUP, KUSTOMIZE_GROUP, NOT_EXPANDED, SOURCE_GROUP, USER_NAMESPACE, bootstrap_key, digest,
    engine_of, is_engines, is_unit, key_of, placed, qualified,
};
pub use on_copy::{declarations_of, engine_behind, without_engine};
pub use origin::{RepositoryOrigin, is_pinned};
pub use routes::served_url;
pub use scope::StepScope;
pub use unit_graph::{MAX_UNITS, UnitGraph, declared_of_kind};
