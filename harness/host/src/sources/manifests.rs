//! A folder of plain manifests, or a Kustomize folder with the folders that it builds on.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use driftsim_core::{InputError, object::items, yaml};

use super::{
    files::FileSet,
    folder::{self, LinkBoundary},
    metadata,
};

pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// The keys of a kustomization that may name another folder. Kustomize takes single files only from its own.
const FOLDER_KEYS: [&str; 6] = ["resources", "bases", "components", "generators", "transformers", "validators"];

/// A private copy of a folder of manifests, with no symbolic links. Trials share it, so never write to it.
#[derive(Debug)]
pub struct Manifests {
    /// The folder that holds the copy and its bases, placed as they were to each other.
    pub root: PathBuf,
    /// The folder to deliver, from `root`.
    pub path: PathBuf,
    /// SHA-256 of the files and of `path`.
    pub digest: String,
    files: FileSet,
}

impl Manifests {
    /// Copies `dir` and its bases into `root`.
    pub(super) fn copy(dir: &Path, root: PathBuf) -> Result<Self> {
        let dir = LinkBoundary::Anywhere.resolve(dir, dir)?;
        if dir.join(metadata::FILE).exists() {
            return Err(InputError::new("the folder holds a Helm chart").help("name it with `chart`").into());
        }
        let folders = Self::folders(&dir)?;
        let common = dir.ancestors().find(|above| folders.iter().all(|folder| folder.starts_with(above)));
        let common = common.unwrap_or(&dir);
        let mut files = FileSet::default();
        for folder in folders.iter().filter(|folder| folder.ancestors().skip(1).all(|above| !folders.contains(above))) {
            let place = folder.strip_prefix(common)?;
            folder::read_all(folder)?.iter().try_for_each(|(path, bytes)| files.insert(place.join(path), bytes))?;
        }
        let path = dir.strip_prefix(common)?.to_path_buf();
        let manifests = Self { digest: format!("{}:{}", files.digest(), path.display()), root, path, files };
        manifests.check()?;
        manifests.files.write(&manifests.root)?;
        Ok(manifests)
    }

    /// `dir` and every folder that a kustomization leads to from there, in canonical form.
    pub fn folders(dir: &Path) -> Result<BTreeSet<PathBuf>, InputError> {
        let mut folders = BTreeSet::new();
        let mut next = vec![LinkBoundary::Anywhere.resolve(dir, dir)?];
        while let Some(dir) = next.pop() {
            let kustomization = KUSTOMIZATIONS.map(|name| dir.join(name)).into_iter().find(|file| file.is_file());
            if folders.insert(dir.clone())
                && let Some(file) = kustomization
            {
                next.extend(bases(&dir, &file)?);
            }
        }
        Ok(folders)
    }

    /// The name of the folder's kustomization, if it has one.
    pub fn kustomization(&self) -> Option<&'static str> {
        KUSTOMIZATIONS.into_iter().find(|name| self.files.get(self.path.join(name)).is_some())
    }

    /// The YAML and JSON files of the folder, with `recurse` those of its subfolders too, by their path from it.
    pub fn plain_files(&self, recurse: bool) -> impl Iterator<Item = (&Path, &[u8])> {
        self.own_files().filter(move |(path, _)| {
            (recurse || path.iter().count() == 1)
                && path
                    .extension()
                    .is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|ending| extension == *ending))
        })
    }

    fn own_files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.files.iter().filter_map(|(path, bytes)| Some((path.strip_prefix(&self.path).ok()?, bytes)))
    }

    /// Refuses what would make an engine deliver something else than driftsim renders.
    fn check(&self) -> Result<(), InputError> {
        let is_plain = self.kustomization().is_none();
        let unsupported = |(path, _): &(&Path, &[u8])| {
            path.to_string_lossy().starts_with(".argocd-source")
                || (is_plain && path.extension().is_some_and(|extension| extension == "jsonnet"))
        };
        match self.own_files().find(unsupported) {
            Some((path, _)) => Err(InputError::new(format!("{} is not supported", path.display()))
                .help("give a folder with only YAML, JSON or a kustomization")),
            None if is_plain && self.plain_files(true).next().is_none() => {
                Err(InputError::new("the folder holds no kustomization, and no YAML or JSON file"))
            }
            None => Ok(()),
        }
    }
}

/// The folders that the kustomization in `file` names.
fn bases(dir: &Path, file: &Path) -> Result<Vec<PathBuf>, InputError> {
    let shown = file.display().to_string();
    let text = yaml::read_text(file)?;
    let mut bases = Vec::new();
    for document in yaml::documents(&shown, &text)? {
        for key in FOLDER_KEYS {
            let entries = items(&document.value[key]).iter().enumerate();
            // An entry with a space after a colon is a plugin's settings, written in place.
            for (index, entry) in
                entries.filter_map(|(i, entry)| Some((i, entry.as_str().filter(|word| !word.contains(": "))?)))
            {
                let Some(path) = dir.join(entry).canonicalize().ok().filter(|_| !entry.starts_with('/')) else {
                    let (line, column) = yaml::locate(&text, &format!("{key}.{index}")).unwrap_or((document.line, 1));
                    let error = InputError::new("no file or folder has this path from the kustomization");
                    return Err(error.at(shown, line, column).help("correct it, or if it is an address, use a copy"));
                };
                if path.is_dir() {
                    bases.push(path);
                }
            }
        }
    }
    Ok(bases)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The copy's files and the path to `web/prod` in it, or the error.
    fn copy(files: &[(&str, &str)]) -> Result<(Vec<String>, PathBuf), String> {
        let dir = tempfile::tempdir().unwrap();
        for (path, text) in files {
            fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
            fs::write(dir.path().join(path), text).unwrap();
        }
        let copied = Manifests::copy(&dir.path().join("web/prod"), dir.path().join("copy"));
        let names = |files: &FileSet| files.iter().map(|(path, _)| path.display().to_string()).collect();
        copied.map(|copied| (names(&copied.files), copied.path)).map_err(|error| error.to_string())
    }

    #[test]
    fn an_overlay_comes_with_its_bases_and_without_its_neighbours() {
        let copied = copy(&[
            ("web/prod/kustomization.yml", "\u{feff}resources: [../base]\r\ncomponents: [../../common/tls]\r\n"),
            ("web/base/kustomization.yaml", "resources: [app.yaml, ../prod]"),
            ("web/base/app.yaml", ""),
            ("common/tls/Kustomization", ""),
            ("web/test/kustomization.yaml", ""),
        ]);
        let files = "common/tls/Kustomization web/base/app.yaml web/base/kustomization.yaml web/prod/kustomization.yml";
        assert_eq!(copied, Ok((files.split(' ').map(Into::into).collect(), "web/prod".into())));
        assert_eq!(copy(&[("web/prod/a.json", "")]), Ok((vec!["a.json".into()], "".into())));
    }

    #[test]
    fn what_cannot_be_delivered_is_refused_with_its_cause() {
        for (file, text, cause) in [
            ("kustomization.yaml", "resources:\n- https://example.invalid/base", "kustomization.yaml:2:3: no file"),
            ("kustomization.yaml", "resources: [/]", "kustomization.yaml:1:13: no file"),
            ("Chart.yaml", "", "holds a Helm chart"),
            ("app.jsonnet", "", "app.jsonnet is not supported"),
            ("README.md", "", "no YAML or JSON file"),
        ] {
            let error = copy(&[(&format!("web/prod/{file}"), text)]).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
