//! Which files Flux's source-controller packs into an artifact.
//!
//! Its patterns look like git's, but each file is matched by itself and the last match decides. So a pattern can bring back
//! a file from below an excluded folder.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{glob::Glob, tree::Tree};

const FILE: &str = ".sourceignore";
/// The weakest patterns of every source.
const OF_GIT: &str = ".git/ .gitignore .gitmodules .gitattributes";
/// The patterns of a source that has none of its own, in its spec or in any folder.
const DEFAULTS: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml \
    .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml \
    .sops.yaml .flux.yaml";

/// The name of one file or folder, as the characters that a glob compares.
type Name = Vec<char>;

/// One line of a `.sourceignore`.
struct Pattern {
    /// The folder below which the pattern holds.
    home: Vec<Name>,
    parts: Vec<PatternPart>,
    /// The line starts with `!`, and brings files back.
    keeps: bool,
    only_folders: bool,
    /// The pattern is held against the path from `home`, and not against each name in that.
    anchored: bool,
}

/// What a pattern has between two slashes.
struct PatternPart {
    glob: Glob,
    /// The part follows `**`, and takes the first name that fits.
    skips: bool,
}

impl Tree {
    /// The files that source-controller packs, given a source's `ignore` and `sparseCheckout`. Links are not among them.
    pub fn packed_by_flux(&self, ignore: &str, sparse_checkout: &[&str]) -> Result<Vec<PathBuf>> {
        // go-git compares text, so `apps` checks out `apps-old` too.
        let is_checked_out = |file: &&PathBuf| {
            let path = file.to_string_lossy();
            sparse_checkout.is_empty()
                || sparse_checkout.iter().any(|folder| path.starts_with(folder.trim_start_matches("./")))
        };
        let files: Vec<&PathBuf> = self.files.keys().filter(is_checked_out).collect();
        let mut lists = Vec::new();
        for file in files.iter().filter(|file| file.ends_with(FILE)) {
            let bytes = fs::read(self.dir.join(file)).with_context(|| format!("cannot read {}", file.display()))?;
            lists.push((file.parent().unwrap_or(file), String::from_utf8_lossy(&bytes).into_owned()));
        }
        let patterns = patterns(lists, ignore);
        let is_packed = |file: &&PathBuf| is_kept(&patterns, file) && !self.dir.join(file).is_symlink();
        Ok(files.into_iter().filter(is_packed).cloned().collect())
    }
}

/// All patterns of a source, from the weakest to the strongest. `lists` has the text of each `.sourceignore`, with its
/// folder.
fn patterns(mut lists: Vec<(&Path, String)>, ignore: &str) -> Vec<Pattern> {
    let top = Path::new("");
    lists.sort();
    lists.push((top, ignore.into()));
    let lines = lists.iter().flat_map(|(folder, text)| text.lines().map(move |line| (*folder, line)));
    let own = Vec::from_iter(lines.filter(|(_, line)| !line.starts_with('#') && !line.trim().is_empty()));
    let defaults = if own.is_empty() { DEFAULTS } else { "" };
    let built_in = OF_GIT.split_whitespace().chain(defaults.split_whitespace()).map(|line| (top, line));
    built_in.chain(own).filter_map(|(folder, line)| Pattern::parse(folder, line)).collect()
}

fn is_kept(patterns: &[Pattern], file: &Path) -> bool {
    let path = names(file);
    patterns.iter().rfind(|pattern| pattern.matches(&path)).is_none_or(|pattern| pattern.keeps)
}

fn names(path: &Path) -> Vec<Name> {
    path.iter().map(|name| name.to_string_lossy().chars().collect()).collect()
}

impl Pattern {
    /// Parses one line of the list in `folder`, or returns `None` for a line that can match nothing.
    fn parse(folder: &Path, line: &str) -> Option<Self> {
        let whole = line.strip_prefix('!').unwrap_or(line);
        let whole = if whole.ends_with("\\ ") { whole } else { whole.trim_end_matches(' ') };
        let text = whole.strip_suffix('/').unwrap_or(whole);
        let anchored = text.contains('/');
        let mut parts = Vec::new();
        let mut skips = false;
        for word in text.split('/') {
            match word {
                "" => skips = false,
                "**" if anchored => skips = true,
                _ if anchored && word.contains("**") => return None,
                _ => parts.push(PatternPart { glob: Glob::parse(word)?, skips: std::mem::take(&mut skips) }),
            }
        }
        let keeps = line.starts_with('!');
        let only_folders = whole.ends_with('/');
        (!parts.is_empty()).then(|| Self { home: names(folder), parts, keeps, only_folders, anchored })
    }

    /// Whether the pattern matches the file at `path`, or a folder above that.
    fn matches(&self, path: &[Name]) -> bool {
        let Some(path) = path.strip_prefix(&self.home[..]) else { return false };
        let mut rest = path.iter();
        let is_found = self.parts.iter().all(|part| match part.skips || !self.anchored {
            true => rest.any(|name| part.glob.matches(name)),
            false => rest.next().is_some_and(|name| part.glob.matches(name)),
        });
        is_found && (!self.only_folders || rest.next().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_is_matched_by_itself_and_the_last_match_decides() {
        for (ignore, file, kept) in [
            ("", "web/logo.png", false),
            ("# only a comment", "web/logo.png", false),
            ("*.md", "web/logo.png", true),
            ("*.md", "web/.gitignore", false),
            ("/*\n!/deploy/prod", "deploy/prod/web.yaml", true),
            ("/*\n!/deploy/prod", "deploy/test/web.yaml", false),
            ("!/deploy\n/*", "deploy/web.yaml", false),
            ("docs/", "web/docs/a.yaml", false),
            ("docs/", "web/docs", true),
            ("/docs", "web/docs/a.yaml", true),
            ("deploy/**/*.txt", "deploy/a/b/c.txt", false),
            ("deploy/**", "deploy/a/b.yaml", false),
            ("deploy/a**", "deploy/ab", true),
            ("[", "[", true),
        ] {
            assert_eq!(is_kept(&patterns(Vec::new(), ignore), Path::new(file)), kept, "{ignore:?} {file}");
        }
    }

    #[test]
    fn a_folders_list_beats_those_above_it_and_the_spec_beats_all() {
        let lists = vec![(Path::new("web"), "!*.txt".into()), (Path::new(""), "*.txt".into())];
        let patterns = patterns(lists, "secret.txt");
        let kept = ["a.txt", "web/a.txt", "web/secret.txt"].map(|file| is_kept(&patterns, Path::new(file)));
        assert_eq!(kept, [false, true, false]);
    }
}
