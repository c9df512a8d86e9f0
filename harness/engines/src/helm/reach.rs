//! Whether a rendering can depend on the cluster. If not it is made without the server, at a fraction of the cost.

use std::{fs, io, path::Path};

use super::Template;

/// The only ways in which a template learns of the cluster.
const WORDS: [&str; 2] = ["lookup", "Capabilities"];

impl Template {
    /// Whether a template could learn of the cluster. Values count, because `tpl` runs them. In doubt the answer is
    /// yes.
    pub fn may_ask_the_cluster(&self) -> bool {
        // Further files of values are named among the arguments.
        self.args.iter().any(|arg| arg.starts_with("--values") || arg.starts_with("--set"))
            || mentions(&self.values.tree().to_string())
            || folder_mentions(&self.chart.dir).unwrap_or(true)
    }
}

fn mentions(text: &str) -> bool {
    WORDS.iter().any(|word| text.contains(word))
}

/// Whether any file below `dir` has one of the words. A file that is not UTF-8, such as a packed subchart, is an error.
fn folder_mentions(dir: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        let found = if path.is_dir() { folder_mentions(&path)? } else { mentions(&fs::read_to_string(&path)?) };
        if found {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_in_any_file_counts_and_an_archive_leaves_doubt() {
        let dir = tempfile::tempdir().unwrap();
        let deep = dir.path().join("charts/sub/files");
        fs::create_dir_all(&deep).unwrap();
        let with = |content: &[u8]| fs::write(deep.join("a"), content).and_then(|()| folder_mentions(dir.path())).ok();
        assert_eq!(with(b"{{ .Values.a }}"), Some(false));
        assert_eq!(with(b"{{ lookup \"v1\" }}"), Some(true));
        assert_eq!(with(b"{{ $.Capabilities.KubeVersion }}"), Some(true));
        assert_eq!(with(&[0x1f, 0x8b]), None);
    }
}
