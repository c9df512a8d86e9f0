//! What a run found, for people and for programs. The same recordings give the same report, byte for byte.

mod accounting;
mod annotations;
mod changes;
mod diagnostic;
mod effects;
mod escape;
mod evidence;
mod excerpt;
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

pub use accounting::{Account, Changed, Coverage};
pub use annotations::FileLine;
pub use escape::{inert_json, printable};
pub use model::{NotRun, Report, TrialReport};
pub use repeats::repetition;
pub use saved::{SavedReport, SavedTrial};
pub use sections::counted;
pub use shard::{Shard, ShardInfo, check_parts};
pub use tables::table;
pub use text::{TextOptions, paint_verdict};
