//! What Helm repositories, registries and web servers hold, or their mirrors.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use driftsim_core::{InputError, chart_ref::Address};

use super::{
    Range, Sources, archive, credentials,
    files::FileSet,
    folder::LinkBoundary,
    mirror_folder::{MirroredChart, search},
    mirrors::{self, Location},
};
use crate::{clock::Wait, oci, programs::Program};

/// How deep a mirror's folder is searched for charts.
const DEPTH: usize = 4;
const LIMIT: Duration = Wait::SourceDownload.unscaled();

impl Sources {
    /// Where to fetch an address from, after the mirrors. An address that `--offline` forbids is refused.
    pub fn locate_address(&self, address: &Address) -> Result<Location, InputError> {
        match mirrors::locate(&self.mirrors.lock().unwrap(), address) {
            Location::Address(address) if self.programs.offline() && !address.is_on_this_machine() => {
                let error = InputError::new(format!("--offline forbids fetching from {address}")).out_of_reach();
                Err(error.help("leave out --offline, or name a copy on this machine with --mirror"))
            }
            location => Ok(location),
        }
    }

    /// Whether one of the user's mirrors answers for `address`, be it only with that same address.
    pub(super) fn is_mirrored(&self, address: &Address) -> bool {
        mirrors::nearest(&self.mirrors.lock().unwrap(), address).is_some()
    }

    /// Where the chart `name` of an HTTP or OCI repository is fetched from. The address is a repository's again.
    fn locate_chart(&self, repository: &Address, name: &str) -> Result<Location, InputError> {
        Ok(match self.locate_address(&repository.join(name))? {
            Location::Address(chart) => match chart.split_last() {
                Some((repository, last)) if last == name => Location::Address(repository),
                // The mirror is for this chart alone.
                _ => Location::Address(chart),
            },
            folder => folder,
        })
    }

    /// A chart from an HTTP or OCI repository. `version` may be a range.
    pub(super) fn pull(&self, repository: &Address, name: &str, version: &str) -> Result<FileSet> {
        let (root, rest) = match self.locate_chart(repository, name)? {
            Location::Address(from) if from.scheme() == "oci" => {
                return Ok(archive::read(&*self.puller.oci(&from.join(name), version)?)?);
            }
            Location::Address(from) => return Ok(archive::read(&*self.puller.http(&from, name, version)?)?),
            Location::Folder(root, rest) => (root, rest),
        };
        let listed: Vec<MirroredChart> =
            self.listed(&root, &rest)?.into_iter().filter(|chart| chart.name == name).collect();
        let versions = || listed.iter().map(|chart| chart.version.as_str());
        let exact =
            versions().find(|own| own.trim_start_matches('v') == version.trim_start_matches('v').replace('_', "+"));
        let wanted = exact.or_else(|| version.parse::<Range>().ok()?.highest(versions()));
        let found = listed.iter().find(|chart| Some(&*chart.version) == wanted);
        // That proves nothing about the address itself, so it is no mistake in the input.
        let found = found.with_context(|| format!("the mirror {} has no {name} {version}", root.display()))?;
        self.load(&found.path, LinkBoundary::Anywhere, &[])
    }

    /// The versions of a chart in an HTTP repository, or its tags in a registry.
    pub fn versions(&self, repository: &Address, name: &str) -> Result<Vec<String>> {
        match self.locate_chart(repository, name)? {
            Location::Address(from) if from.scheme() == "oci" => {
                let chart = from.join(name);
                Ok(oci::tags(&chart, credentials::registry_login(&self.user, &chart)?)?.into_iter().collect())
            }
            Location::Address(from) => Ok(self
                .puller
                .index(&from, name)?
                .into_iter()
                .filter(|(own, _)| own == name)
                .map(|(_, version)| version)
                .collect()),
            Location::Folder(root, rest) => Ok(self
                .listed(&root, &rest)?
                .into_iter()
                .filter(|chart| chart.name == name)
                .map(|chart| chart.version)
                .collect()),
        }
    }

    /// The name and version of each chart in an HTTP repository.
    pub fn index(&self, repository: &Address) -> Result<Vec<(String, String)>> {
        match self.locate_address(repository)? {
            Location::Address(from) => {
                ensure!(
                    from.scheme() != "oci",
                    "a registry cannot list its charts, so {from} cannot stand for {repository}"
                );
                self.puller.index(&from, "")
            }
            Location::Folder(root, rest) => {
                Ok(self.listed(&root, &rest)?.into_iter().map(|chart| (chart.name, chart.version)).collect())
            }
        }
    }

    /// The folder with what `flux push artifact` put into a registry. `reference` is a tag or a digest.
    pub fn artifact(&self, address: &Address, reference: &str) -> Result<PathBuf> {
        let from = match self.locate_address(address)? {
            Location::Address(from) => from,
            Location::Folder(root, rest) => return Ok(root.join(rest)),
        };
        let dir = tempfile::tempdir_in(self.workspace.path())?.keep();
        let mark = if reference.starts_with("sha256:") { '@' } else { ':' };
        (self.user.command(self.programs.get(Program::Flux, None)?.path, |_| true).args(["pull", "artifact"]))
            .flag("output", &dir)
            .args(from.is_on_this_machine().then_some("--insecure-registry"))
            .args(["--", &format!("{from}{mark}{reference}")])
            .read(LIMIT)?;
        Ok(dir)
    }

    /// The charts in the deepest folder on the way from `root` to `rest` that exists.
    fn listed(&self, root: &Path, rest: &Path) -> Result<Vec<MirroredChart>> {
        let dir =
            rest.parent().into_iter().flat_map(Path::ancestors).map(|part| root.join(part)).find(|dir| dir.is_dir());
        // Beside a chart's own folder there may be its other versions.
        let dir = Some(root.join(rest))
            .filter(|dir| dir.is_dir() && !dir.join("Chart.yaml").exists())
            .or(dir)
            .unwrap_or(root.into());
        self.folders.get(dir.clone(), || Ok(search(&dir, DEPTH)))
    }
}
