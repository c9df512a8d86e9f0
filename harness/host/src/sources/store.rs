//! From a reference to a finished copy.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result, anyhow};
use driftsim_core::{
    InputError,
    chart_ref::{Address, ChartRef},
    plan,
    recording::ChartInfo,
};

use super::{
    Chart, Manifests, Sibling, WorkTree, archive, chart,
    dependencies::{self, DependencySource, MissingDependency},
    excerpt::Excerpt,
    files::FileSet,
    folder::{self, LinkBoundary},
    git::{self, Checkout},
    ignore,
    known_registries::KnownRegistries,
    memo::Memo,
    metadata::{self, Metadata},
    mirror_folder::MirroredChart,
    mirrors::{Location, SourceMirror},
    pull::Puller,
    range::excludes,
    tags::TagIndex,
    tree::Trees,
    user::UserEnvironment,
};
use crate::{
    process::{Workspace, check_interrupted},
    programs::Programs,
};

/// Fetches each reference once per run. The copies go when this is dropped.
pub struct Sources {
    pub(super) programs: Arc<Programs>,
    pub(super) mirrors: Mutex<Vec<SourceMirror>>,
    /// The charts of the user's own folders, which replace published copies as dependencies, by their names.
    siblings: Mutex<BTreeMap<String, Vec<Sibling>>>,
    /// The git repository whose own charts must not lead out of it.
    confinement: OnceLock<PathBuf>,
    /// The addresses that dependencies name as `@name`.
    named: Mutex<BTreeMap<String, String>>,
    pub(super) user: UserEnvironment,
    pub(super) puller: Puller,
    pub(super) workspace: Workspace,
    /// The charts in each folder of a mirror.
    pub(super) folders: Memo<PathBuf, Vec<MirroredChart>>,
    pub(super) trees: Trees,
    pub(super) registries: KnownRegistries,
    pub(super) charts: Memo<ChartRef, Arc<Chart>>,
    manifests: Memo<PathBuf, Arc<Manifests>>,
    /// The git repositories around the user's files, by the folder that holds their `.git`.
    pub(super) work_trees: Memo<PathBuf, WorkTree>,
    pub(super) checkouts: Memo<(Address, String), Arc<Checkout>>,
    pub(super) excerpts: Memo<(Address, String), Option<Arc<Excerpt>>>,
    tags: Memo<Address, Arc<TagIndex>>,
}

impl Sources {
    pub fn new(programs: Arc<Programs>) -> Result<Self> {
        Self::with_environment(programs, std::env::vars_os())
    }

    /// Runs git and Helm with these environment variables in place of this process's.
    pub fn with_environment(
        programs: Arc<Programs>,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let user = UserEnvironment::new(variables);
        let user = if programs.offline() { user.offline() } else { user };
        Ok(Self {
            puller: Puller::new(programs.clone(), user.clone()),
            programs,
            mirrors: Mutex::default(),
            siblings: Mutex::default(),
            confinement: OnceLock::new(),
            named: Mutex::default(),
            user,
            workspace: Workspace::new()?,
            folders: Memo::new(),
            trees: Trees::default(),
            registries: KnownRegistries::new(),
            charts: Memo::new(),
            manifests: Memo::new(),
            work_trees: Memo::new(),
            checkouts: Memo::new(),
            excerpts: Memo::new(),
            tags: Memo::new(),
        })
    }

    /// Adds mirrors, before anything is fetched. Of two for one prefix, the one that was added first wins.
    pub fn add_mirrors(&self, mirrors: &[SourceMirror]) {
        let mut known = self.mirrors.lock().unwrap();
        // Each chart of a gate brings the repository's mirrors again.
        let new = Vec::from_iter(mirrors.iter().filter(|mirror| !known.contains(mirror)).cloned());
        known.splice(..0, new);
    }

    /// Makes a chart in the user's own folders that depends on one of `siblings` get it from its folder. Call it before
    /// anything is fetched.
    pub fn prefer(&self, siblings: Vec<Sibling>) {
        let mut by_name: BTreeMap<String, Vec<Sibling>> = BTreeMap::new();
        siblings.into_iter().for_each(|sibling| by_name.entry(sibling.name.clone()).or_default().push(sibling));
        *self.siblings.lock().unwrap() = by_name;
    }

    /// Forbids any link or dependency of a chart below `root`, which is canonical, to lead out of that. Call it before
    /// anything is fetched.
    pub fn confine_to(&self, root: &Path) {
        self.confinement.get_or_init(|| root.into());
    }

    /// Gives repositories names for this run, as `helm repo add` would.
    pub fn name_repositories(&self, named: BTreeMap<String, String>) {
        *self.named.lock().unwrap() = named;
    }

    /// Fetches a chart. The error is an [`InputError`] where the reference is at fault, and any other where the network
    /// or a server is.
    pub fn chart(&self, reference: &ChartRef) -> Result<Arc<Chart>> {
        self.charts.get(reference.clone(), || self.shared_copy(reference))
    }

    /// A chart that the user wants installed, or `None` if a server withholds it: its trials will say why.
    pub fn installable(&self, reference: &ChartRef) -> Result<Option<Arc<Chart>>, InputError> {
        chart::refuse_library(reference)?;
        match self.chart(reference).map_err(anyhow::Error::downcast::<InputError>) {
            Ok(chart) => chart.check_installable().map(|()| Some(chart)),
            Err(Ok(mistake)) => Err(mistake),
            Err(Err(_)) => Ok(None),
        }
    }

    /// A private copy of a folder of manifests and its bases.
    pub fn manifests(&self, dir: &Path) -> Result<Arc<Manifests>> {
        let copy = || Manifests::copy(dir, tempfile::tempdir_in(self.workspace.path())?.keep());
        let place = |error| within(format!("manifests {}", dir.display()), error);
        self.manifests.get(dir.into(), || copy().map(Arc::new).map_err(place))
    }

    /// A digest that is equal for two sources with the same files. It leaves a chart's values out.
    pub fn digest(&self, source: &plan::Source) -> Result<String> {
        Ok(match source {
            plan::Source::Chart(source) => self.chart(&source.chart)?.info.digest.clone(),
            plan::Source::Manifests(dir) => self.manifests(dir)?.digest.clone(),
            plan::Source::Repository(source) => {
                let commit = &self.tree(source.root.as_deref(), source.revision.as_deref())?.commit;
                format!("{commit} {:?}", (&source.path, &source.objects, &source.units, &source.variables))
            }
        })
    }

    /// Fetches a chart whose reference driftsim found itself. What is wrong with it is no mistake of the user's, here
    /// or in later calls of `chart`.
    pub fn get_found(&self, reference: &ChartRef) -> Result<Arc<Chart>> {
        self.charts.get(reference.clone(), || self.shared_copy(reference).map_err(|error| anyhow!("{error:#}")))
    }

    /// The git repository around `path`, or `None` if it is in none.
    pub fn work_tree(&self, path: &Path) -> Result<Option<WorkTree>> {
        let unreadable = |error| InputError::new(format!("cannot read it: {error}")).in_file(path.display());
        let path = path.canonicalize().map_err(unreadable)?;
        let dir = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        let holder = dir.ancestors().find(|above| above.join(".git").exists());
        holder.map(|holder| self.work_trees.get(holder.into(), || WorkTree::open(&self.user, dir))).transpose()
    }

    /// The names of a git repository's tags.
    pub fn git_tags(&self, repository: &Address) -> Result<Vec<String>> {
        Ok(self.tag_index(repository)?.names().cloned().collect())
    }

    pub(super) fn tag_index(&self, repository: &Address) -> Result<Arc<TagIndex>> {
        let list = || git::tags(&self.user, &self.locate_git(repository)?);
        self.tags.get(repository.clone(), || Ok(Arc::new(TagIndex::new(list()?))))
    }

    fn shared_copy(&self, reference: &ChartRef) -> Result<Arc<Chart>> {
        self.copy(reference).map(Arc::new).map_err(|error| within(format!("chart {reference}"), error))
    }

    fn copy(&self, reference: &ChartRef) -> Result<Chart> {
        check_interrupted()?;
        let (files, tag) = self.fetch(reference)?;
        self.finish(reference, files, tag)
    }

    /// A chart among files that may be a stranger's: nothing in it may lead out of `root`. `shown` names it in reports.
    pub fn chart_within(&self, root: &Path, path: &Path, shown: &str) -> Result<Chart> {
        let reach = LinkBoundary::Checkout(root);
        let files = self.load(&reach.resolve(&root.join(path), path)?, reach, &[])?;
        self.finish(&ChartRef::Local(shown.into()), files, None)
    }

    /// A copy with another version, and with `values` in place of its values.yaml.
    pub fn repackaged(&self, chart: &Chart, version: &str, values: Option<&str>) -> Result<Chart> {
        let mut files = chart.files.clone();
        files.insert(metadata::FILE.into(), chart.metadata_with(version)?.as_bytes())?;
        values.map_or(Ok(()), |values| files.insert("values.yaml".into(), values.as_bytes()))?;
        self.finish(&ChartRef::Local(chart.info.reference.clone().into()), files, None)
    }

    /// Writes a chart's files to a private folder, and reads its metadata.
    pub(super) fn finish(&self, reference: &ChartRef, mut files: FileSet, tag: Option<String>) -> Result<Chart> {
        // The .helmignore has done its work. Helm would apply it again, to the dependencies that we added and to unpacked archives.
        files.remove(ignore::FILE);
        let metadata = Metadata::of(&files)?;
        let (tag, placeholder_in) = match tag {
            Some(tag) if self.is_placeholder(reference, &metadata) => (None, Some(tag)),
            tag => (tag, None),
        };
        let Metadata { name, version, app_version, kube_version, is_library, .. } = metadata;
        let dir = tempfile::tempdir_in(self.workspace.path())?.keep().join(&name);
        files.write(&dir)?;
        let reference = reference.to_string();
        let digest = files.digest();
        Ok(Chart {
            info: ChartInfo { reference, name, version, app_version, digest, tag },
            dir,
            kube_version,
            files,
            texts: Default::default(),
            is_library,
            placeholder_in,
        })
    }

    /// The files of a chart, and the git or OCI tag that they come from.
    fn fetch(&self, reference: &ChartRef) -> Result<(FileSet, Option<String>)> {
        match reference {
            ChartRef::Local(path) => {
                let real = LinkBoundary::Anywhere.resolve(path, path)?;
                let root = self.confinement.get().filter(|root| real.starts_with(root));
                Ok((
                    self.load(&real, root.map_or(LinkBoundary::Anywhere, |root| LinkBoundary::WorkTree(root)), &[])?,
                    None,
                ))
            }
            ChartRef::Release { .. } => {
                let help = "only `upgrade`, `fix` and `drift` start from one, and a scenario that has a `snapshot`";
                Err(InputError::new("a running release cannot be used here").help(help).into())
            }
            ChartRef::Http { repository, chart, version } => Ok((self.pull(repository, chart, version)?, None)),
            ChartRef::Oci { chart, version } => {
                let (repository, name) = chart.split_last().context("the address names no chart")?;
                let exact = semver::Version::parse(version.trim_start_matches('v')).is_ok();
                Ok((self.pull(&repository, name, version)?, exact.then(|| version.clone())))
            }
            ChartRef::Git { repository, path, revision } => {
                let path = Path::new(path);
                let load = |root: &Path, reach: LinkBoundary| self.load(&self.resolve(root, path, reach)?, reach, &[]);
                if let Some(excerpt) = self.excerpt(repository, revision)? {
                    return Ok((load(&excerpt.root, LinkBoundary::Excerpt(&excerpt))?, excerpt.revision.tag.clone()));
                }
                let checkout = self.fetch_revision(repository, revision)?;
                Ok((load(&checkout.root, LinkBoundary::Checkout(&checkout.root))?, checkout.tag.clone()))
            }
        }
    }

    /// The canonical form of `path`, which starts from `dir` and must stay within `reach`. An excerpt gets it first.
    fn resolve(&self, dir: &Path, path: &Path, reach: LinkBoundary) -> Result<PathBuf> {
        if let LinkBoundary::Excerpt(excerpt) = reach {
            self.extract(excerpt, &dir.join(path))?;
        }
        Ok(reach.resolve(&dir.join(path), path)?)
    }

    /// The address that git is given for a repository, after the mirrors.
    pub(super) fn locate_git(&self, address: &Address) -> Result<Address> {
        match self.locate_address(address)? {
            Location::Address(address) => Ok(address),
            Location::Folder(root, rest) => {
                let dir = root.join(&rest);
                let found = [dir.clone(), format!("{}.git", dir.display()).into()]
                    .into_iter()
                    .find(|candidate| candidate.exists());
                let found =
                    found.with_context(|| format!("the mirror {} has no {}", root.display(), rest.display()))?;
                Ok(ChartRef::repository(&found.to_string_lossy(), &root)?)
            }
        }
    }

    /// Reads an archive as it is, or a folder with what it depends on. `dependents` are the folders that led here.
    pub(super) fn load(&self, path: &Path, reach: LinkBoundary, dependents: &[PathBuf]) -> Result<FileSet> {
        if path.is_file() {
            return Ok(archive::open(path)?);
        }
        if dependents.iter().any(|dependent| dependent == path) {
            return Err(InputError::new("the chart depends on itself").into());
        }
        let mut files = folder::read(path, reach, self.programs.cache())?;
        let dependents = [dependents, &[path.into()]].concat();
        let add = |missing: &MissingDependency, files: &mut FileSet| {
            (self.add(missing, files, path, reach, &dependents))
                .map_err(|error| within(format!("dependency {}", missing.name), error))
        };
        if let LinkBoundary::Anywhere | LinkBoundary::WorkTree(_) = reach {
            let replaced = dependencies::replaced(&mut files, path, &self.siblings.lock().unwrap())?;
            replaced.iter().try_for_each(|missing| add(missing, &mut files))?;
        }
        dependencies::missing(&files)?.iter().try_for_each(|missing| add(missing, &mut files))?;
        Ok(files)
    }

    /// Fetches a missing dependency of the chart in `dir`, and puts it into that chart's files.
    fn add(
        &self,
        missing: &MissingDependency,
        to: &mut FileSet,
        dir: &Path,
        reach: LinkBoundary,
        dependents: &[PathBuf],
    ) -> Result<()> {
        let MissingDependency { name, version, .. } = missing;
        let named = self.named.lock().unwrap().clone();
        let mut files = match missing.source(&self.user, &named)? {
            DependencySource::Folder(path) => self.load(&self.resolve(dir, path, reach)?, reach, dependents)?,
            DependencySource::Repository(address) => self.pull(&address, name, version)?,
        };
        files.remove(ignore::FILE);
        let found = Metadata::of(&files)?;
        if found.name != *name || excludes(version, &found.version) {
            let message = format!("its repository holds {} {}, not {name} {version}", found.name, found.version);
            return Err(InputError::new(message).help("correct Chart.yaml, or run `helm dependency update`").into());
        }
        let folder = Path::new("charts").join(format!("{name}-{}", found.version.replace('/', "_")));
        Ok(files.iter().try_for_each(|(path, bytes)| to.insert(folder.join(path), bytes))?)
    }
}

/// Says where an error happened. Context on top of an [`InputError`] would be lost when that is shown alone.
fn within(place: String, error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<InputError>() {
        Ok(input) => input.within(place).into(),
        Err(other) => other.context(place),
    }
}
