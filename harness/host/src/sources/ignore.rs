//! `.helmignore`, with Helm's meaning, which is not git's.

use std::path::Path;

use driftsim_core::InputError;

use super::glob::Glob;

pub(super) const FILE: &str = ".helmignore";

/// Helm adds this rule to every folder.
const HIDDEN_TEMPLATES: &str = "templates/.?*";

/// The rules of one `.helmignore`.
pub(super) struct Rules(Vec<Rule>);

/// One line of a `.helmignore`.
struct Rule {
    pattern: Glob,
    negated: bool,
    only_folders: bool,
    /// The pattern is held against the whole path, not the last name.
    anchored: bool,
}

impl Rules {
    pub(super) fn parse(text: &str) -> Result<Self, InputError> {
        let lines = text.trim_start_matches('\u{feff}').lines().chain([HIDDEN_TEMPLATES]).map(str::trim).zip(1..);
        let rules = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
            Rule::parse(line).ok_or_else(|| {
                InputError::new(format!("{FILE}:{number}: Helm does not accept the pattern `{line}`"))
                    .help("it knows `*`, `?` and `[a-z]`, but not `**`")
            })
        });
        rules.collect::<Result<_, _>>().map(Self)
    }

    /// Whether the rules leave a path out. In Helm, `!pattern` takes nothing back: it ignores whatever does not match.
    pub(super) fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let letters = |text: &std::ffi::OsStr| text.to_string_lossy().chars().collect::<Vec<_>>();
        let whole = letters(path.as_os_str());
        let name = letters(path.file_name().unwrap_or_default());
        self.0.iter().any(|rule| {
            let applies = is_folder || !rule.only_folders;
            (applies && rule.pattern.matches(if rule.anchored { &whole } else { &name })) != rule.negated
        })
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        if line.contains("**") {
            return None;
        }
        let text = line.strip_prefix('!').unwrap_or(line);
        let text = text.strip_suffix('/').unwrap_or(text);
        Some(Self {
            pattern: Glob::parse(text.strip_prefix('/').unwrap_or(text))?,
            negated: line.starts_with('!'),
            only_folders: line.ends_with('/'),
            anchored: text.contains('/'),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_mean_what_they_mean_to_helm() {
        for (rule, path, is_folder, ignored) in [
            ("*.bak", "templates/a.bak", false, true),
            ("*.bak", "templates/a.bak.yaml", false, false),
            ("/*.txt", "a.txt", false, true),
            ("/*.txt", "templates/NOTES.txt", false, false),
            ("ci/", "charts/sub/ci", true, true),
            ("ci/", "ci", false, false),
            ("docs/*.md", "docs/deep/a.md", false, false),
            ("a[b-d]?.txt", "acx.txt", false, true),
            ("a[^b-d].txt", "ac.txt", false, false),
            (r"\#*", "#draft", false, true),
            ("# *", "# a", false, false),
            ("!*.yaml", "Chart.yaml", false, false),
            ("!*.yaml", "README.md", false, true),
            ("", "templates/.a.yaml.swp", false, true),
        ] {
            assert_eq!(Rules::parse(rule).unwrap().ignore(Path::new(path), is_folder), ignored, "{rule} {path}");
        }
    }

    #[test]
    fn a_pattern_that_helm_refuses_is_refused_with_its_line() {
        for pattern in ["**/a", "a[", "a[]", "a\\"] {
            let error = Rules::parse(&format!("ok\n{pattern}")).err().unwrap().to_string();
            assert!(error.starts_with(".helmignore:2: "), "{error}");
        }
    }
}
