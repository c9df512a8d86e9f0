//! Tells helmfiles by their names and their text, without running them.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use driftsim_host::sources::{Tree, below};
use regex::Regex;
use wildmatch::WildMatch;

/// The names that Helmfile looks for in a folder.
const NAMES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];

/// The file or folder that Helmfile is given for `path`, if that is a helmfile or a folder with one.
pub(super) fn helmfile_at(tree: &Tree, path: &Path) -> Option<PathBuf> {
    let is_itself = path.ends_with("helmfile.d") || lists_releases(tree, path);
    let mut candidates = is_itself.then(|| path.into()).into_iter().chain(NAMES.map(|name| path.join(name)));
    candidates.find(|candidate: &PathBuf| tree.dir.join(candidate).exists())
}

/// Whether `path` is a helmfile, or a folder with one.
pub fn is_helmfile(tree: &Tree, path: &Path) -> bool {
    helmfile_at(tree, path).is_some()
}

/// Whether a file has a helmfile's name, or its list of releases or of further helmfiles.
fn lists_releases(tree: &Tree, file: &Path) -> bool {
    static LIST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(releases|helmfiles):\s*(\[|(\s*(#|\{\{).*)*\s*-\s)").expect("the pattern is valid")
    });
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.trim_end_matches(".gotmpl");
    let Some(stem) = stem.strip_suffix(".yaml").or(stem.strip_suffix(".yml")) else { return false };
    let has_list =
        |text: String| LIST.find(&text).is_some_and(|list| list.as_str().starts_with('h') || text.contains("chart:"));
    stem == "helmfile" || tree.text(file).is_some_and(has_list)
}

/// The helmfiles of a repository that no other one includes.
pub fn find_helmfiles(tree: &Tree) -> Vec<PathBuf> {
    let is_shown = |file: &&PathBuf| !file.iter().any(|part| part.to_string_lossy().starts_with('.'));
    let files =
        Vec::from_iter(tree.files_under(Path::new("")).filter(is_shown).filter(|file| lists_releases(tree, file)));
    let named = Vec::from_iter(files.iter().map(|file| paths_in(tree, file)));
    let is_included = |file: &Path| {
        let mut others = files.iter().zip(&named).filter(|(other, _)| other.as_path() != file);
        others.any(|(_, patterns)| patterns.iter().any(|pattern| pattern.matches(&file.to_string_lossy())))
    };
    let whole =
        |file: &&PathBuf| file.parent().filter(|folder| folder.ends_with("helmfile.d")).unwrap_or(file).to_path_buf();
    let mut found = Vec::from_iter(files.iter().filter(|file| !is_included(file)).map(whole));
    found.dedup();
    found
}

/// Each word of a helmfile that could name a further one, as a pattern from the repository's top folder.
fn paths_in(tree: &Tree, file: &Path) -> Vec<WildMatch> {
    let text =
        tree.text(file).filter(|text| text.contains("helmfiles:") || text.contains("bases:")).unwrap_or_default();
    let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words = code.flat_map(|line| line.split([' ', '"', '\'', ',', '[', ']', '{', '}']));
    let paths = words.filter(|word| word.contains(".y")).filter_map(|word| below(file.parent()?, Path::new(word)));
    paths.map(|path| WildMatch::new(&path.to_string_lossy())).collect()
}
