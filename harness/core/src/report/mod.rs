//! What a run found, for people and for programs. The same recordings give the same report, byte for byte.

mod accounting;
mod annotations;
mod changes;
mod diagnostic;
mod effects;
mod escape;
mod evidence;
mod excerpt;
mod field_diff;
mod groups;
mod html;
mod junit;
mod limits;
mod markdown;
mod markup;
mod matrix;
mod model;
mod repeats;
mod saved;
mod sections;
mod shard;
mod summary;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod trial;
mod words;

pub use accounting::{Account, Changed, Coverage, NotRun};
pub use escape::{inert_json, printable};
pub use model::Report;
pub use repeats::repetition;
pub use saved::{SavedReport, SavedTrial, check_parts};
pub use shard::{Shard, ShardInfo};
pub use tables::{paint_verdict, table};
pub use text::TextOptions;
pub use trial::{StepOutcome, StepReport, TrialReport};
pub use words::counted;
