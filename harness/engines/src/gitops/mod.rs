//! Argo CD and Flux as engines, and a whole repository as their source: finding its units, telling what a change
//! reaches, and delivering it.

mod argocd_engine;
mod blind_spots;
mod bootstrap;
mod by_hand;
mod changed_files;
mod copied;
mod deployers;
mod discovery;
mod evidence;
mod expansion;
mod file_kinds;
mod flux_engine;
mod footprint;
mod kinds;
mod late_needs;
mod mentions;
mod neighbours;
mod places;
mod prerequisites;
mod providers;
mod reach;
mod repository_run;
mod repository_step;
mod scoping;
mod secrets;
mod settings;
mod shared_names;
mod start;
#[cfg(test)]
mod tests;
mod unit_loader;
mod unit_states;

pub use changed_files::ChangedFile;
pub use copied::{delivers_to, holds_on, variables_of};
pub use discovery::{FoundBootstraps, find_bootstraps};
pub use file_kinds::is_inert;
pub use places::EditedFiles;
pub use reach::Reach;
pub use secrets::SecretInputs;
pub(crate) use start::start;
pub use unit_loader::UnitLoader;
