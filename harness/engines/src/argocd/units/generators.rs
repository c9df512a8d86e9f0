//! The generators of an ApplicationSet, and how many Applications they would make.

use std::path::Path;

use driftsim_core::{
    InputError,
    object::{Object, items, picks, text},
    recording::unit_name,
    yaml,
};
use serde_json::Value;

use super::{clusters, patterns::glob, set_spec::SET_KIND};
use crate::repository::{Declarations, MAX_UNITS, RepositoryOrigin, key_of};

/// Refuses an ApplicationSet that would make too many Applications, without expanding it.
pub fn refuse_oversized(unit: &Object, origin: &RepositoryOrigin, declared: &Declarations) -> Result<(), InputError> {
    let leaf = |kind: &str, generator: &Value| match kind {
        "git" if origin.is_own(text(&generator["repoURL"])) => {
            let files = Vec::from_iter(origin.tree.files_under(Path::new("")).filter_map(|file| file.to_str()));
            matching_paths(generator, &files)
        }
        "clusters" => {
            let selector = &generator["selector"];
            let picked = |secret: &&Object| selector.is_null() || picks(selector, &secret["metadata"]["labels"]);
            clusters::secrets(declared).filter(picked).count().max(1)
        }
        _ => 1,
    };
    let entries = items(&unit["spec"]["generators"]).iter().filter(|_| unit.kind() == SET_KIND);
    match entries.map(|entry| size(entry, &leaf)).fold(0, usize::saturating_add) {
        0..=MAX_UNITS => Ok(()),
        _ => Err(oversized(unit)),
    }
}

/// Returns the error for a set that makes too many Applications.
pub(super) fn oversized(set: &Object) -> InputError {
    let name = unit_name(&key_of(set));
    InputError::new(format!("{name} would make more Applications than the limit of {MAX_UNITS} units"))
        .help("split the repository, and bootstrap from one part at a time")
}

/// How many sets of parameters an entry of `generators` gives before its selector. `leaf` answers for git and clusters.
fn size(entry: &Value, leaf: &impl Fn(&str, &Value) -> usize) -> usize {
    let of_kind = |(kind, generator): (&String, &Value)| {
        let inner = items(&generator["generators"]).iter().map(|entry| size(entry, leaf));
        match kind.as_str() {
            "selector" => 0,
            "matrix" => inner.fold(1, usize::saturating_mul),
            "merge" => inner.max().unwrap_or_default(),
            "list" => {
                let more = yaml::documents("elementsYaml", text(&generator["elementsYaml"])).unwrap_or_default();
                let more: usize = more.iter().map(|document| items(&document.value).len()).sum();
                (items(&generator["elements"]).len() + more).max(1)
            }
            kind => leaf(kind, generator),
        }
    };
    entry.as_object().into_iter().flatten().map(of_kind).fold(0, usize::saturating_add)
}

/// Counts the files or folders that a git generator finds among `files`. A pattern that is a template counts as one.
fn matching_paths(generator: &Value, files: &[&str]) -> usize {
    let wants_files = items(&generator["directories"]).is_empty();
    let (excluded, included): (Vec<&Value>, Vec<&Value>) =
        items(&generator[if wants_files { "files" } else { "directories" }])
            .iter()
            .partition(|entry| entry["exclude"] == true);
    let matcher = |entries: Vec<&Value>| {
        let patterns = entries.iter().map(|entry| text(&entry["path"]));
        let compiled = Vec::from_iter(patterns.map(|pattern| (pattern.matches('/').count(), glob(pattern))));
        // In a folder's pattern, `*` stops at a slash.
        move |path: &str| {
            compiled.iter().any(|(depth, fits)| (wants_files || path.matches('/').count() == *depth) && fits(path))
        }
    };
    let is_included = matcher(included);
    let is_excluded = matcher(excluded);
    let mut paths = match wants_files {
        true => files.to_vec(),
        false => files.iter().flat_map(|file| file.match_indices('/').map(|(end, _)| &file[..end])).collect(),
    };
    paths.sort_unstable();
    paths.dedup();
    paths.into_iter().filter(|path| is_included(path) && !is_excluded(path)).count().max(1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_matrix_multiplies_and_a_merge_does_not() {
        let list = |length: usize| json!({"list": {"elements": vec![json!({}); length]}});
        let inner = json!({"matrix": {"generators": [list(40), {"list": {"elementsYaml": "[{}, {}]"}}]}});
        let of = |kind: &str| size(&json!({kind: {"generators": [list(70), inner]}, "selector": {}}), &|_, _| 1);
        assert_eq!([of("matrix"), of("merge")], [5_600, 80]);
    }

    #[test]
    fn a_git_generator_counts_what_its_patterns_find() {
        let files = ["apps/a/x.yaml", "apps/a/deep/x.yaml", "apps/b/x.yaml", "apps/c/y.yaml", "docs/x.yaml"];
        let folders = json!({"directories": [{"path": "apps/*"}, {"path": "apps/c", "exclude": true}]});
        assert_eq!(matching_paths(&folders, &files), 2);
        assert_eq!(matching_paths(&json!({"files": [{"path": "apps/**/x.yaml"}]}), &files), 3);
    }
}
