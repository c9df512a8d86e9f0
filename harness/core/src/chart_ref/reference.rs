//! The ways to name a chart, on the command line and in `chart:`.

use std::{fmt, path::PathBuf};

use super::Address;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChartRef {
    /// A folder or an archive.
    Local(PathBuf),
    /// `version` is a tag, a range or a digest.
    Oci { chart: Address, version: String },
    /// A Helm repository with an index.yaml.
    Http { repository: Address, chart: String, version: String },
    /// `path` is a folder or an archive; `revision` is a tag, a branch or a commit.
    Git { repository: Address, path: String, revision: String },
}

impl ChartRef {
    /// What follows the `@`.
    pub fn version(&self) -> Option<&str> {
        match self {
            Self::Local(_) => None,
            Self::Oci { version, .. } | Self::Http { version, .. } | Self::Git { revision: version, .. } => {
                Some(version)
            }
        }
    }

    /// As text that [`Self::parse`] reads, with the credentials. Never show it.
    pub fn expose(&self) -> String {
        self.text(Address::expose_all)
    }

    fn text(&self, address: fn(&Address) -> String) -> String {
        match self {
            Self::Local(path) => path.display().to_string(),
            Self::Oci { chart, version } => format!("{}@{version}", address(chart)),
            Self::Http { repository, chart, version } => format!("{}#{chart}@{version}", address(repository)),
            Self::Git { repository, path, revision } => format!("git+{}#{path}@{revision}", address(repository)),
        }
    }

    /// Whether fetching it leaves this machine. Its dependencies may, even if it does not.
    pub fn needs_network(&self) -> bool {
        match self {
            Self::Local(_) => false,
            Self::Oci { chart: address, .. }
            | Self::Http { repository: address, .. }
            | Self::Git { repository: address, .. } => !address.is_on_this_machine(),
        }
    }
}

/// Without credentials.
impl fmt::Display for ChartRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(Address::to_string))
    }
}
