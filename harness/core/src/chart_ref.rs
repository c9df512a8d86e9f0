//! Where a chart comes from.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::InputError;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChartRef {
    /// A folder or an archive.
    Local(PathBuf),
}

impl ChartRef {
    /// Reads a reference. Relative paths start from `dir`; `@VERSION` alone is another version of `previous`.
    pub fn parse(text: &str, dir: &Path, _previous: Option<&ChartRef>) -> Result<Self, InputError> {
        Ok(Self::Local(dir.join(text)))
    }

    /// Whether fetching it leaves this machine.
    pub fn needs_network(&self) -> bool {
        false
    }
}

/// Without credentials.
impl fmt::Display for ChartRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Local(path) = self;
        write!(f, "{}", path.display())
    }
}
