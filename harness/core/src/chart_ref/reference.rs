//! The ways to name a chart, on the command line and in `chart:`.

use std::{fmt, path::PathBuf};

use super::Address;

/// Where one version of a chart is to be found.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChartRef {
    /// A folder or an archive.
    Local(PathBuf),
    /// A chart in an OCI registry. `version` is a tag, a range or a digest.
    Oci { chart: Address, version: String },
    /// A chart in a Helm repository, which has an index.yaml.
    Http { repository: Address, chart: String, version: String },
    /// A chart in a git repository. `path` is a folder or an archive, and `revision` is a tag, a branch or a commit.
    Git { repository: Address, path: String, revision: String },
    /// The chart of a running release. `digest` tells its files from those of other copies, once they have been read.
    Release { name: String, digest: String },
}

impl ChartRef {
    /// The version or revision that follows the `@`. A local chart has none.
    pub fn version(&self) -> Option<&str> {
        match self {
            Self::Local(_) | Self::Release { .. } => None,
            Self::Oci { version, .. } | Self::Http { version, .. } | Self::Git { revision: version, .. } => {
                Some(version)
            }
        }
    }

    /// The name of the running release whose chart this is.
    pub fn release(&self) -> Option<&str> {
        if let Self::Release { name, .. } = self { Some(name) } else { None }
    }

    /// The reference with its credentials, as text that [`Self::parse`] reads. Never show the result.
    pub fn expose(&self) -> String {
        self.text(Address::expose_all)
    }

    /// Spells the reference out, with `address` to spell its repository or registry.
    fn text(&self, address: fn(&Address) -> String) -> String {
        match self {
            Self::Local(path) => path.display().to_string(),
            Self::Release { name, .. } => format!("release:{name}"),
            Self::Oci { chart, version } => format!("{}@{version}", address(chart)),
            Self::Http { repository, chart, version } => format!("{}#{chart}@{version}", address(repository)),
            Self::Git { repository, path, revision } => format!("git+{}#{path}@{revision}", address(repository)),
        }
    }

    /// Whether fetching the chart leaves this machine. Fetching its dependencies may do so in any case.
    pub fn needs_network(&self) -> bool {
        match self {
            Self::Local(_) | Self::Release { .. } => false,
            Self::Oci { chart: address, .. }
            | Self::Http { repository: address, .. }
            | Self::Git { repository: address, .. } => !address.is_on_this_machine(),
        }
    }
}

/// Shows the reference without its credentials.
impl fmt::Display for ChartRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(Address::to_string))
    }
}
