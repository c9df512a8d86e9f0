//! Which files a checkout may convert, as `.gitattributes` asks: their line endings, their encoding, or by a filter
//! such as Git LFS.

pub(super) const FILE: &str = ".gitattributes";

/// The start of each attribute that makes a checked-out file differ from the committed one.
const CONVERTING: [&str; 4] = ["eol=crlf", "filter=", "ident", "working-tree-encoding="];

/// The endings of the names that the `text` of a `.gitattributes` may convert. They may fit more names than its
/// patterns do, but never fewer.
pub(super) fn converted_endings(text: &str) -> impl Iterator<Item = String> {
    text.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        let pattern = words.next().filter(|pattern| !pattern.starts_with('#'))?;
        let converts = words.any(|word| CONVERTING.iter().any(|start| word.starts_with(start)));
        // A macro may be used for any name, and a quoted pattern may go on after a space.
        let is_plain = !pattern.starts_with("[attr]") && !pattern.starts_with('"');
        let ending = pattern.rsplit(['*', '?', ']', '/', '\\']).next().filter(|_| is_plain);
        converts.then(|| ending.unwrap_or_default().into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_patterns_with_a_conversion_count() {
        let text =
            "* text=auto eol=lf\n# *.md ident\n*.tgz filter=lfs -text\nbin/run.bat eol=crlf\n[attr]big filter=lfs";
        assert_eq!(Vec::from_iter(converted_endings(text)), [".tgz", "run.bat", ""]);
    }
}
