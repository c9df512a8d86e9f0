//! A helmfile as a source of releases. The real program says what they are, and the Helm engine delivers them.
//!
//! A helmfile is a program: its templates and hooks can run anything. It gets a copy of the repository, no login and no
//! network, and only runs where the user has allowed that.

mod discovery;
mod program;
mod release;
#[cfg(test)]
mod tests;

pub use discovery::{find_helmfiles, is_helmfile};
pub use program::{Helmfile, HelmfileState};
pub use release::{HelmfileChart, HelmfileRelease, ReleaseId, ValuesText};
