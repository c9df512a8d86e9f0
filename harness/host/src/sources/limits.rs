//! Keeps YAML that is past driftsim's limits from the programs that build, which would fill the memory with it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use driftsim_core::yaml::{self, MAX_FILE_BYTES};

use super::tree::Tree;

/// How many YAML documents a file holds at most, or which limit it passes.
type DocumentCount = Result<usize, String>;

/// The answer for each path and git id, since every unit and both sides of a change ask about the same files.
/// The path is a part of the key because the file's ending decides the answer, and a refusal names the file.
static KNOWN: Mutex<BTreeMap<(PathBuf, String), DocumentCount>> = Mutex::new(BTreeMap::new());

impl Tree {
    /// At most how many YAML documents a file holds, or which limit it passes. Kustomize reads a file of any name as YAML.
    pub fn documents_in(&self, file: &Path) -> DocumentCount {
        let Some(entry) = self.files.get(file) else { return Ok(0) };
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry((file.into(), entry.id.clone())).or_insert_with(|| self.measure(file)).clone()
    }

    /// Reads a file to count its documents and to hold it to the limits.
    fn measure(&self, file: &Path) -> DocumentCount {
        let path = self.dir.join(file);
        if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
            let refusal = format!("{} is larger than the limit of {} MiB", file.display(), MAX_FILE_BYTES >> 20);
            return if is_manifest(file) { Err(refusal) } else { Ok(0) };
        }
        let Some(text) = self.text(file) else { return Ok(0) };
        yaml::check_limits(&file.display().to_string(), &text).map_err(|error| error.to_string())?;
        Ok(if is_manifest(file) { 1 + text.matches("\n---").count() } else { 0 })
    }
}

/// Whether a file has the ending of YAML or JSON.
pub fn is_manifest(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|own| ending.eq_ignore_ascii_case(own)))
}
