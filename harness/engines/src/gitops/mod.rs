//! A whole repository as one source: finding its units, telling what a change reaches, and delivering it.

mod blind_spots;
mod bootstrap;
mod changed_files;
mod converge;
mod deployers;
mod engine;
mod evidence;
mod file_kinds;
mod neighbours;
mod prerequisites;
mod reach;
mod scoping;
mod secrets;
mod standings;
#[cfg(test)]
mod tests;
mod unit_loader;

pub use changed_files::ChangedFile;
pub(crate) use engine::start;
pub use reach::Reach;
pub use secrets::SecretInputs;
pub use unit_loader::UnitLoader;
