//! The files that a Kustomization's source gives it, as source-controller and source-watcher would pack them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    yaml,
};
use driftsim_host::sources::{Inputs, Range, Tree, below};
use regex::Regex;

use super::secrets::without_encryption;
use crate::{
    flux::{builder::KustomizationBuilder, objects::source_key},
    repository::{Declarations, Problem, RepositoryOrigin, digest, revision_of},
};

/// The files of an artifact: for each path in it, where the file lies on this machine.
type Layout = BTreeMap<PathBuf, PathBuf>;

/// Packs the artifacts of Flux's sources, each at most once.
#[derive(Default)]
pub(super) struct Artifacts {
    /// The packed artifacts, by what identifies their layout.
    packed: BTreeMap<String, Arc<Tree>>,
    /// The layouts of sources, by commit and by the settings that leave files out.
    kept: BTreeMap<(String, String), Arc<Layout>>,
}

/// The files of a GitRepository. One that nothing declares is the repository's own, as `flux bootstrap` makes it.
pub(super) fn git_tree(
    key: &ObjectKey,
    origin: &RepositoryOrigin,
    declared: &Declarations,
) -> Result<Arc<Tree>, Problem> {
    match declared.get(key) {
        Some((source, _)) => origin.tree_of(text(&source["spec"]["url"]), revision_of(source)),
        None => Ok(origin.tree.clone()),
    }
}

/// The tag or digest that an OCIRepository comes to.
pub(super) fn oci_reference(source: &Object, origin: &RepositoryOrigin) -> Result<String, Problem> {
    let field = |name: &str| text(&source["spec"]["ref"][name]);
    let digest = field("digest");
    let range = field("semver");
    if !digest.is_empty() || range.is_empty() {
        return Ok([digest, field("tag"), "latest"]
            .into_iter()
            .find(|reference| !reference.is_empty())
            .unwrap_or_default()
            .into());
    }
    let address = origin.charts_at(text(&source["spec"]["url"]))?;
    let filter = Regex::new(field("semverFilter")).map_err(|error| Problem::Broken(error.to_string()))?;
    let range: Range =
        range.parse().map_err(|_| Problem::Unavailable(format!("driftsim cannot read the range `{range}`")))?;
    let (repository, name) =
        address.split_last().ok_or_else(|| Problem::Broken(format!("{address} names no artifact")))?;
    let tags = origin.sources.versions(&repository, name).map_err(Problem::of)?;
    let found = range.highest(tags.iter().map(String::as_str).filter(|tag| filter.is_match(tag)));
    found.map(Into::into).ok_or_else(|| Problem::Unavailable(format!("{address} has no tag in its range")))
}

/// The generator that makes an ExternalArtifact, and its entry for it.
pub(super) fn generator<'a>(
    key: &ObjectKey,
    declared: &'a Declarations,
) -> Option<(&'a Object, &'a serde_json::Value)> {
    let mut generators = declared
        .values()
        .map(|(object, _)| object)
        .filter(|object| object.kind() == "ArtifactGenerator" && object.namespace() == key.namespace.as_deref());
    generators.find_map(|generator| {
        Some((generator, items(&generator["spec"]["artifacts"]).iter().find(|entry| entry["name"] == key.name)?))
    })
}

/// Refuses a GitRepository that includes other repositories.
fn refuse_includes(key: &ObjectKey, declared: &Declarations) -> Result<(), Problem> {
    match declared.get(key).filter(|(source, _)| !items(&source["spec"]["include"]).is_empty()) {
        Some(_) => Err(Problem::Unavailable(format!("{key} includes other repositories, which driftsim does not"))),
        None => Ok(()),
    }
}

/// Where a chart of a GitRepository is read from.
pub(super) struct ChartFiles {
    pub tree: Arc<Tree>,
    layout: Arc<Layout>,
    /// The source leaves out no file of the chart.
    pub is_whole: bool,
}

impl ChartFiles {
    /// Whether the artifact has a file at this path from its top.
    pub fn has(&self, file: &Path) -> bool {
        self.layout.contains_key(file)
    }
}

impl Artifacts {
    /// The artifact of the source `key`.
    pub fn of(
        &mut self,
        key: &ObjectKey,
        origin: &RepositoryOrigin,
        declared: &Declarations,
        builder: &KustomizationBuilder,
    ) -> Result<Arc<Tree>, Problem> {
        let layout = match generator(key, declared).filter(|_| key.kind == "ExternalArtifact") {
            Some((generator, entry)) => Arc::new(self.generated(generator, entry, origin, declared)?),
            None => refuse_includes(key, declared).and_then(|()| self.layout(key, origin, declared))?,
        };
        self.pack(key, &layout, origin, builder)
    }

    /// Copies the files of a layout into an artifact, with stand-ins for what is encrypted.
    fn pack(
        &mut self,
        key: &ObjectKey,
        layout: &Arc<Layout>,
        origin: &RepositoryOrigin,
        builder: &KustomizationBuilder,
    ) -> Result<Arc<Tree>, Problem> {
        // A source's layout is kept, so its address stands for it without a look at thousands of files.
        let name =
            if key.kind == "ExternalArtifact" { digest(&**layout) } else { format!("{:p}", Arc::as_ptr(layout)) };
        if let Some(packed) = self.packed.get(&name) {
            return Ok(packed.clone());
        }
        let packed = origin
            .sources
            .scratch()
            .and_then(|dir| copy(layout, &dir).and_then(|()| builder.add(dir)))
            .map_err(Problem::of)?;
        Ok(self.packed.entry(name).or_insert(packed).clone())
    }

    /// The files that source-controller would take from a GitRepository or an OCIRepository.
    fn layout(
        &mut self,
        key: &ObjectKey,
        origin: &RepositoryOrigin,
        declared: &Declarations,
    ) -> Result<Arc<Layout>, Problem> {
        let source = declared.get(key).map(|(source, _)| source);
        let tree = match (&*key.kind, source) {
            ("GitRepository", _) => git_tree(key, origin, declared)?,
            ("OCIRepository", Some(source)) => {
                let address = origin.charts_at(text(&source["spec"]["url"]))?;
                let reference = oci_reference(source, origin)?;
                let dir = origin.sources.artifact(&address, &reference).map_err(Problem::of)?;
                origin.sources.tree(Some(&dir), None).map_err(Problem::of)?
            }
            (_, Some(_)) => return Err(Problem::Unavailable(format!("driftsim cannot fetch from {key}"))),
            (_, None) => return Err(Problem::Unavailable(format!("its source {key} is not in the repository"))),
        };
        let spec = source.map_or(&serde_json::Value::Null, |source| &source["spec"]);
        let ignore = text(&spec["ignore"]);
        let sparse_checkout = Vec::from_iter(items(&spec["sparseCheckout"]).iter().map(text));
        let name = (tree.commit.clone(), digest(&(ignore, &sparse_checkout)));
        if let Some(layout) = self.kept.get(&name) {
            return Ok(layout.clone());
        }
        let exists = |folder: &str| {
            below(Path::new(""), Path::new(folder.trim_start_matches('/')))
                .is_some_and(|path| tree.dir.join(path).exists())
        };
        if let Some(folder) = sparse_checkout.iter().find(|folder| !exists(folder)) {
            return Err(Problem::Broken(format!("{folder}, which `sparseCheckout` of {key} names, does not exist")));
        }
        let files = tree.packed_by_flux(ignore, &sparse_checkout).map_err(Problem::of)?;
        let layout = files.into_iter().map(|file| (file.clone(), tree.dir.join(file))).collect();
        Ok(self.kept.entry(name).or_insert(Arc::new(layout)).clone())
    }

    /// The files that source-controller builds the chart at `path` of a GitRepository from. That is the repository's own
    /// tree, which needs no copy, unless the artifact lacks a file of the chart.
    pub fn for_chart(
        &mut self,
        key: &ObjectKey,
        path: &str,
        origin: &RepositoryOrigin,
        declared: &Declarations,
        builder: &KustomizationBuilder,
    ) -> Result<ChartFiles, Problem> {
        let tree = git_tree(key, origin, declared)?;
        let layout = self.layout(key, origin, declared)?;
        let mut inputs = Inputs::new(&tree);
        inputs.add(Path::new(""), path).map_err(Problem::Unavailable)?;
        // source-controller packs no link, and so no file that only a link leads to.
        if inputs.files().all(|file| layout.contains_key(file)) {
            return Ok(ChartFiles { tree, layout, is_whole: true });
        }
        Ok(ChartFiles { tree: self.pack(key, &layout, origin, builder)?, layout, is_whole: false })
    }

    /// The files that an ArtifactGenerator copies together for one `entry` of its artifacts.
    fn generated(
        &mut self,
        generator: &Object,
        entry: &serde_json::Value,
        origin: &RepositoryOrigin,
        declared: &Declarations,
    ) -> Result<Layout, Problem> {
        let mut layout = Layout::new();
        for copy in items(&entry["copy"]) {
            let from = text(&copy["from"]);
            let to = text(&copy["to"]).trim_start_matches("@artifact").trim_start_matches('/');
            let (alias, path) = from.trim_start_matches('@').split_once('/').unwrap_or_default();
            let fixed = path.trim_end_matches("**");
            let source = items(&generator["spec"]["sources"]).iter().find(|source| source["alias"] == alias);
            let is_plain = !fixed.contains(['*', '?', '[', '{'])
                && copy["exclude"].is_null()
                && ["", "Overwrite"].contains(&text(&copy["strategy"]));
            let target = below(Path::new(""), Path::new(to));
            let Some((source, target)) = source.zip(target).filter(|_| is_plain) else {
                return Err(Problem::Unavailable(format!(
                    "driftsim cannot follow how {} copies {from}",
                    generator.key()
                )));
            };
            // As with `cp`: a pattern gives what is in the folder, and a plain name the file or folder itself.
            let top = if fixed == path { Path::new(fixed).parent().unwrap_or(Path::new("")) } else { Path::new(fixed) };
            let source = source_key(source, generator.namespace());
            refuse_includes(&source, declared)?;
            for (file, real) in self.layout(&source, origin, declared)?.iter() {
                match file.strip_prefix(top) {
                    Ok(_) if file == Path::new(fixed) && !to.is_empty() && !to.ends_with('/') => {
                        layout.insert(target.clone(), real.clone())
                    }
                    Ok(rest) if file.starts_with(fixed) => layout.insert(target.join(rest), real.clone()),
                    _ => None,
                };
            }
        }
        Ok(layout)
    }
}

/// Writes the files of a layout into a folder, with stand-ins for the values that SOPS has encrypted.
fn copy(layout: &Layout, into: &Path) -> Result<()> {
    for (place, real) in layout {
        let mut bytes = fs::read(real).with_context(|| format!("cannot read {}", place.display()))?;
        let encrypted = std::str::from_utf8(&bytes).ok().filter(|text| text.contains("ENC[") && text.contains("sops"));
        if let Some(documents) = encrypted
            .and_then(|text| yaml::documents("", text).ok())
            .filter(|all| all.iter().any(|document| document.value["sops"].is_object()))
        {
            // A single document stays JSON, as a generator's `.dockerconfigjson` must be.
            let texts = documents.into_iter().map(|document| format!("{}\n", without_encryption(document.value)));
            bytes = Vec::from_iter(texts).join("---\n").into();
        }
        let path = into.join(place);
        fs::create_dir_all(path.parent().ok_or_else(|| anyhow!("a file has no folder"))?)?;
        fs::write(path, bytes)?;
    }
    Ok(())
}
