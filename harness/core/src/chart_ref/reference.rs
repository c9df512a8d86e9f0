//! The ways to name a chart, on the command line and in `chart:`.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use super::{
    Address,
    forms::{GIT, checked_revision, checked_version, forms, git, git_address, http, local, oci},
};
use crate::InputError;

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
    /// Reads a reference. Relative paths start from `dir`; `@VERSION` alone is another version of `previous`.
    pub fn parse(text: &str, dir: &Path, previous: Option<&ChartRef>) -> Result<Self, InputError> {
        if let Some(version) = text.strip_prefix('@').filter(|_| !dir.join(text).exists()) {
            let error = InputError::new(format!("`{text}` needs a chart before it to be another version of"));
            return previous.ok_or_else(|| error.help("name the whole chart"))?.at(version);
        }
        if let Some(rest) = text.strip_prefix("git+").filter(|_| !dir.join(text).exists()) {
            return git(rest, dir);
        }
        match text.split_once("://").map(|(scheme, _)| scheme.to_lowercase()).as_deref() {
            None => local(text, dir),
            Some("oci") => oci(text),
            Some("http" | "https") => http(text),
            Some(_) => {
                Err(InputError::new("a chart's address starts with oci://, https://, http:// or git+").help(forms()))
            }
        }
    }

    /// Reads a reference that may lack its `@VERSION`, and says whether it has one. If not, give it one with [`Self::at`].
    pub fn parse_open(text: &str, dir: &Path) -> Result<(Self, bool), InputError> {
        let tail = text.rsplit(if text.contains('#') { '#' } else { '/' }).next().unwrap_or_default();
        match Self::parse(text, dir, None) {
            Err(_) if !tail.contains('@') && (text.contains("://") || text.starts_with("git+")) => {
                Ok((Self::parse(&format!("{text}@HEAD"), dir, None)?, false))
            }
            parsed => parsed.map(|chart| (chart.version().is_some(), chart)).map(|(given, chart)| (chart, given)),
        }
    }

    /// Reads what may follow `git+`: the address of a git repository, or a folder that starts from `dir`.
    pub fn repository(text: &str, dir: &Path) -> Result<Address, InputError> {
        git_address(text, dir)
    }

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

    /// The same chart at another version or revision.
    pub fn at(&self, wanted: &str) -> Result<Self, InputError> {
        let mut other = self.clone();
        match &mut other {
            Self::Local(path) => {
                let message = format!("`@{wanted}` cannot follow {}, which has only one version", path.display());
                return Err(
                    InputError::new(message).help(format!("give another path, or take the first chart from {GIT}"))
                );
            }
            Self::Oci { version, .. } | Self::Http { version, .. } => *version = checked_version(wanted)?,
            Self::Git { revision, .. } => *revision = checked_revision(wanted)?,
        }
        Ok(other)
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
