//! From the git addresses in a repository's manifests to files: its own, or another repository's.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result};
use driftsim_core::{
    chart_ref::{Address, ChartRef},
    object::{Object, text},
    plan::RepositorySource,
    scenario::BuiltInBuilder,
};
use driftsim_host::sources::{Range, Sources, Tree, WorkTree, place, version_in};
use serde_json::Value;

use super::{
    addresses::{GitUse, fixed_part, git_uses, revision_of},
    definition::Problem,
    keys::is_unit,
    plugins::only_runs_kustomize,
    routes::permit,
};

/// One state of a repository, with the addresses and branches by which its own manifests name it.
pub struct RepositoryOrigin {
    /// The files of the state under test.
    pub tree: Arc<Tree>,
    pub sources: Arc<Sources>,
    /// The user's values for Flux's `${NAME}` variables.
    pub variables: BTreeMap<String, String>,
    /// Whether the files decide what the units build, without the user's variables, objects or cluster.
    pub is_all_in_files: bool,
    /// The repository's top folder on this machine.
    root: Option<PathBuf>,
    git: Option<WorkTree>,
    /// The addresses that git or the scenario gives for the repository.
    remotes: BTreeSet<String>,
    /// The remotes, and the addresses in the bootstrap that are taken for the repository's own.
    places: BTreeSet<String>,
    /// The branches that stand for the state under test.
    followed: BTreeSet<String>,
    /// The files for each address and revision, kept because every unit asks and each answer takes git.
    trees: Mutex<BTreeMap<(String, String), Arc<Tree>>>,
    /// The builder that each of Argo CD's plugins equals, for those that the user names or a unit has asked about.
    plugins: Mutex<BTreeMap<String, Option<BuiltInBuilder>>>,
}

impl RepositoryOrigin {
    /// Learns from git, the scenario and the `bootstrap` which addresses and branches stand for `tree`.
    pub fn new(
        sources: &Arc<Sources>,
        source: &RepositorySource,
        tree: Arc<Tree>,
        bootstrap: &[Object],
    ) -> Result<Self> {
        let git = source.root.as_deref().map(|root| sources.repository_at(root)).transpose()?.flatten();
        let known = git.iter().flat_map(WorkTree::addresses).map(|address| address.to_string());
        let remotes: BTreeSet<String> = known.chain(source.urls.clone()).map(|url| folded(&url)).collect();
        let mut places = remotes.clone();
        let mentions = mentions(bootstrap);
        let place_of = |mention: &GitUse| folded(mention.url.as_deref().unwrap_or_default());
        // A fork or an export has no remote that says so, but it has the folders that the bootstrap names.
        if !mentions.iter().any(|mention| places.contains(&place_of(mention))) {
            let is_here = |path: &String| {
                fixed_part(path).is_some_and(|path| path != Path::new("") && tree.dir.join(path).exists())
            };
            let own =
                mentions.iter().filter(|mention| !is_pinned(&mention.revision) && mention.paths.iter().any(is_here));
            places.extend(own.map(place_of));
        }
        let named = mentions
            .iter()
            .filter(|mention| places.contains(&place_of(mention)))
            .map(|mention| mention.revision.clone());
        let followed = ["", "HEAD", "main", "master"]
            .map(String::from)
            .into_iter()
            .chain(source.branch.clone())
            .chain(named)
            .collect();
        let root = source.root.clone();
        let variables = source.variables.clone();
        let plugins = source.by_hand.plugins.iter();
        Ok(Self {
            tree,
            sources: sources.clone(),
            variables,
            is_all_in_files: source.variables.is_empty() && source.objects.is_empty() && source.copy.is_none(),
            root,
            git,
            remotes,
            places,
            followed,
            trees: Mutex::default(),
            plugins: Mutex::new(plugins.map(|(name, builder)| (name.clone(), Some(*builder))).collect()),
        })
    }

    /// The builder of Argo CD's own that does what the plugin of this name does, if there is one.
    pub fn builder_like(&self, plugin: &str) -> Option<BuiltInBuilder> {
        let mut known = self.plugins.lock().unwrap_or_else(PoisonError::into_inner);
        let is_kustomize = || !plugin.is_empty() && only_runs_kustomize(&self.tree, plugin);
        *known.entry(plugin.into()).or_insert_with(|| is_kustomize().then_some(BuiltInBuilder::Kustomize))
    }

    /// Whether the address is taken for the repository under test.
    pub fn is_own(&self, url: &str) -> bool {
        self.places.contains(&folded(url))
    }

    /// Whether git or the scenario says that the address is the repository's own.
    pub fn is_remote(&self, url: &str) -> bool {
        self.remotes.contains(&folded(url))
    }

    /// Whether the state under test stands for this branch.
    pub fn follows(&self, branch: &str) -> bool {
        self.followed.contains(branch)
    }

    /// The branches that the clone has, of its own or from a remote.
    pub fn branches(&self) -> Vec<String> {
        self.git.as_ref().map(WorkTree::branches).unwrap_or_default()
    }

    /// Whether a branch of the clone has the very files that are under test.
    pub fn is_at(&self, branch: &str) -> bool {
        let tree =
            self.commit_of(branch).and_then(|commit| self.sources.tree(self.root.as_deref(), Some(&commit)).ok());
        tree.is_some_and(|tree| tree.commit == self.tree.commit)
    }

    /// The commit of a branch of the clone. The remote's branch wins over the local one.
    fn commit_of(&self, branch: &str) -> Option<String> {
        let git = self.git.as_ref()?;
        ["refs/remotes/origin/", "refs/heads/"].iter().find_map(|prefix| git.commit(&format!("{prefix}{branch}")).ok())
    }

    /// The files at `revision`, which is a branch, a tag, a commit or a range of tags.
    pub fn tree_of(&self, url: &str, revision: &str) -> Result<Arc<Tree>, Problem> {
        let mut trees = self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        match trees.entry((url.into(), revision.into())) {
            Entry::Occupied(known) => Ok(known.get().clone()),
            Entry::Vacant(new) => Ok(new.insert(self.find_tree(url, revision)?).clone()),
        }
    }

    /// Takes the files from the state under test, from the clone's history or from the server, whichever the revision
    /// means.
    fn find_tree(&self, url: &str, revision: &str) -> Result<Arc<Tree>, Problem> {
        let revision = self.resolve(url, revision)?;
        if self.is_own(url) {
            let other_branch = || self.commit_of(&revision).filter(|_| !self.follows(&revision));
            match self.git.as_ref().and_then(|git| git.pinned(&revision)).or_else(other_branch) {
                Some(commit) => return self.sources.tree(self.root.as_deref(), Some(&commit)).map_err(Problem::of),
                // A shallow clone lacks it.
                None if is_pinned(&revision) => {}
                None => return Ok(self.tree.clone()),
            }
        }
        self.fetch(url, if revision.is_empty() { "HEAD" } else { &revision })
    }

    /// The files that the server at `url` has for a revision.
    pub fn fetch(&self, url: &str, revision: &str) -> Result<Arc<Tree>, Problem> {
        let address = self.address(url)?;
        let fetch = || {
            let ChartRef::Git { repository, revision, .. } = in_git(address, ".", revision)? else { unreachable!() };
            self.sources.tree(Some(&self.sources.checkout(&repository, &revision)?), None)
        };
        fetch().map_err(Problem::of)
    }

    /// The chart at `path` as a reference, if it is in another repository.
    pub fn foreign_chart(&self, url: &str, revision: &str, path: &str) -> Option<ChartRef> {
        let address = self.address(url).ok().filter(|_| !self.is_own(url))?;
        in_git(address, path, &self.resolve(url, revision).ok()?).ok()
    }

    /// The tags of a git repository.
    pub fn tags(&self, url: &str) -> Result<Vec<String>, Problem> {
        let own =
            self.git.as_ref().filter(|git| self.is_own(url) && !git.is_shallow()).map(|git| Ok(git.address.clone()));
        self.sources.git_tags(&own.unwrap_or_else(|| self.address(url))?).map_err(Problem::of)
    }

    /// The address of a Helm repository or a registry, which Argo CD writes without a scheme.
    pub fn charts_at(&self, url: &str) -> Result<Address, Problem> {
        let whole = if url.contains("://") { url.into() } else { format!("oci://{url}") };
        self.permitted(Address::parse(&whole).map_err(|error| Problem::Broken(error.to_string()))?)
    }

    /// Parses the address of a git repository, and refuses one that must not be fetched.
    fn address(&self, url: &str) -> Result<Address, Problem> {
        self.permitted(
            ChartRef::repository(url, Path::new("/nonexistent")).map_err(|error| Problem::Broken(error.to_string()))?,
        )
    }

    /// Refuses an address that a stranger's manifest must not make this machine fetch.
    fn permitted(&self, address: Address) -> Result<Address, Problem> {
        permit(&self.sources, &address).map(|()| address).map_err(|error| Problem::Unavailable(format!("{error:#}")))
    }

    /// The name that git knows a revision by. A range comes to its highest tag.
    fn resolve(&self, url: &str, revision: &str) -> Result<String, Problem> {
        let revision = revision.trim().trim_start_matches("refs/heads/");
        // A branch may have a name such as `1.x`.
        let is_branch = || self.is_own(url) && self.commit_of(revision).is_some();
        let Some(range) = range(revision).filter(|_| !is_branch()) else { return Ok(revision.into()) };
        let tags = self.tags(url)?;
        let found = range
            .highest(tags.iter().map(String::as_str))
            .with_context(|| format!("{} has no tag in the range {revision}", place(url)));
        found.map(Into::into).map_err(|error| Problem::Broken(error.to_string()))
    }
}

/// The reference to `path` at one revision of a git repository.
fn in_git(repository: Address, path: &str, revision: &str) -> Result<ChartRef> {
    Ok(ChartRef::Git { repository, path: path.into(), revision: String::new() }.at(revision)?)
}

/// The form in which two spellings of one address are equal.
fn folded(url: &str) -> String {
    place(url).to_lowercase()
}

/// The range of versions that a revision is, unless it is a single name.
fn range(revision: &str) -> Option<Range> {
    let is_range = revision.contains(['*', '^', '~', '<', '>', '|', ' ']) || revision.ends_with(".x");
    revision.parse().ok().filter(|_| is_range)
}

/// Whether a revision looks like a tag, a commit or a range, and not like a branch.
pub fn is_pinned(revision: &str) -> bool {
    let is_id = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id || revision.starts_with("refs/tags/") || version_in(revision).is_some() || range(revision).is_some()
}

/// The git repositories that the bootstrap names.
fn mentions(bootstrap: &[Object]) -> Vec<GitUse> {
    let repositories = || bootstrap.iter().filter(|object| object.kind() == "GitRepository");
    let source_of = |reference: &Value| {
        repositories().find(|source| reference["kind"] == source.kind() && reference["name"] == source.name())
    };
    let units = bootstrap.iter().filter(|object| is_unit(&object.key()));
    let unused = repositories().map(|source| GitUse {
        url: Some(text(&source["spec"]["url"]).into()),
        revision: revision_of(source).into(),
        paths: Vec::new(),
        is_handed_on: false,
    });
    let used = units.flat_map(|unit| {
        git_uses(unit, &source_of).into_iter().filter(|found| !found.is_handed_on || unit.group() == "argoproj.io")
    });
    used.chain(unused).filter(|found| found.url.is_some()).collect()
}
