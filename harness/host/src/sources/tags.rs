//! Which git tags are releases of a chart.

use std::collections::{BTreeMap, BTreeSet};

use semver::Version;

/// Words that a tag's prefix may hold without being another chart's name.
const CHART_WORDS: [&str; 3] = ["chart", "charts", "helm"];
const PLAIN_WORDS: [&str; 4] = ["release", "releases", "rel", "version"];

/// How surely a prefix means this chart, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    Bare,
    AnyChart,
    Named,
    NamedChart,
}

/// A git tag that is a release of the chart.
#[derive(Debug, PartialEq)]
pub(super) struct Tag<'a> {
    pub name: &'a str,
    pub version: Version,
    /// The tag is from before the repository's present way of tagging. It may be the application's tag, not the
    /// chart's.
    pub doubtful: bool,
}

/// The version that a tag, or a chart's `version`, ends in.
pub fn version_in(text: &str) -> Option<Version> {
    split(text).map(|(_, version)| version)
}

/// The text before the version and its `v`, and the version. `1.2` is 1.2.0, as for Helm.
fn split(tag: &str) -> Option<(&str, Version)> {
    let starts = std::iter::once(0).chain(tag.match_indices(['-', '/', '_', '@']).map(|(index, _)| index + 1));
    let at = |start: usize, ending: &str| {
        let version = Version::parse(&format!("{}{ending}", tag[start..].trim_start_matches(['v', 'V']))).ok()?;
        Some((&tag[..start], version))
    };
    starts.clone().find_map(|start| at(start, "")).or_else(|| starts.clone().find_map(|start| at(start, ".0")))
}

/// The words of a tag's prefix or of a chart's name, in lower case.
fn words(text: &str) -> Vec<String> {
    text.split(['-', '/', '_', '@']).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

fn is_filler(word: &str) -> bool {
    CHART_WORDS.contains(&word) || PLAIN_WORDS.contains(&word)
}

/// The words that tell one chart's name, or the prefix of its tags, from another's.
fn telling_words(text: &str) -> Vec<String> {
    words(text).into_iter().filter(|word| !is_filler(word)).collect()
}

/// How surely a tag's prefix means the chart that goes by `names`. `None` if it speaks of something else.
fn family(prefix: &str, names: &[String]) -> Option<Family> {
    // Whether the words speak of a chart; `None` if they speak of anything else.
    let filler = |words: &[String]| {
        words.iter().all(|word| is_filler(word)).then(|| words.iter().any(|word| CHART_WORDS.contains(&word.as_str())))
    };
    let all = words(prefix);
    let named = names.iter().map(|name| words(name)).filter(|name| filler(name).is_none()).find_map(|name| {
        let start = all.windows(name.len()).position(|part| part == name)?;
        filler(&[&all[..start], &all[start + name.len()..]].concat())
    });
    match named {
        Some(of_chart) => Some(if of_chart { Family::NamedChart } else { Family::Named }),
        None => filler(&all).map(|of_chart| if of_chart { Family::AnyChart } else { Family::Bare }),
    }
}

/// A repository's tags, filed so that one chart's are found without a look at the others.
pub(super) struct TagIndex {
    names: BTreeSet<String>,
    /// The tags that end in a version, by the [`telling_words`] before it.
    by_words: BTreeMap<Vec<String>, Vec<String>>,
}

impl TagIndex {
    pub fn new(names: Vec<String>) -> Self {
        let mut by_words: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for name in &names {
            if let Some((prefix, _)) = split(name) {
                by_words.entry(telling_words(prefix)).or_default().push(name.clone());
            }
        }
        Self { names: names.into_iter().collect(), by_words }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.names.iter()
    }

    /// The tags of the chart that goes by `names`, or with `prefix` those that start so, in the order of their names.
    pub fn releases(&self, names: &[String], prefix: Option<&str>) -> Vec<Tag<'_>> {
        let candidates = match prefix {
            Some(prefix) => self.names.range(prefix.to_string()..).take_while(|tag| tag.starts_with(prefix)).collect(),
            None => {
                // A tag that names no chart may be any chart's.
                let keys = names.iter().map(|name| telling_words(name)).chain([Vec::new()]);
                keys.filter_map(|key| self.by_words.get(&key)).flatten().collect()
            }
        };
        releases_among(candidates, names, prefix)
    }
}

/// Those of `tags` that are releases of the chart that goes by `names`, or with `prefix` those that start so.
fn releases_among<'a>(tags: BTreeSet<&'a String>, names: &[String], prefix: Option<&str>) -> Vec<Tag<'a>> {
    let ranked = |tag: &'a String| {
        let (family, version) = match prefix {
            Some(prefix) => (Family::Named, split(tag.strip_prefix(prefix)?).filter(|(rest, _)| rest.is_empty())?.1),
            None => split(tag).and_then(|(own, version)| Some((family(own, names)?, version)))?,
        };
        Some((family, Tag { name: tag, version, doubtful: false }))
    };
    let all: Vec<(Family, Tag)> = tags.into_iter().filter_map(ranked).collect();
    let best = all.iter().map(|(family, _)| *family).max();
    // `v1.2` beside `v1.2.3` is a tag that moves.
    let whole = |tag: &Tag| tag.name.ends_with(&tag.version.to_string());
    let any_whole = all.iter().any(|(family, tag)| Some(*family) == best && whole(tag));
    let kept = all.into_iter().filter(|(_, tag)| whole(tag) || !any_whole);
    kept.map(|(family, tag)| Tag { doubtful: Some(family) != best, ..tag }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(tags: &str, prefix: Option<&str>) -> String {
        let tags = TagIndex::new(tags.split(' ').map(Into::into).collect());
        let show = |tag: &Tag| format!("{}{}", tag.version, if tag.doubtful { "?" } else { "" });
        tags.releases(&["my-app".into(), "chart".into()], prefix).iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_usual_forms_are_read() {
        let prefixes = "v chart- chart/v my-app- my-app/v charts/my-app/v my-app@ helm-chart-v my-app-helm- release-";
        for prefix in prefixes.split(' ').chain([""]) {
            assert_eq!(
                found(&format!("{prefix}1.2.3 {prefix}2.0.0-rc.1 latest"), None),
                "1.2.3 2.0.0-rc.1",
                "{prefix}"
            );
        }
        assert_eq!(found("v1.2 v1.3", None), "1.2.0 1.3.0");
    }

    #[test]
    fn other_charts_and_moving_tags_are_left_out() {
        assert_eq!(found("my-app-1.0.0 my-app-crds-2.0.0 app-3.0.0 other/v4.0.0 my-app-1.0 my-app-1", None), "1.0.0");
    }

    #[test]
    fn the_charts_own_tags_put_the_applications_in_doubt() {
        assert_eq!(found("chart-1.0.0 v9.0.0", None), "1.0.0 9.0.0?");
        assert_eq!(found("my-app-9.0.0 my-app-chart-1.0.0", None), "9.0.0? 1.0.0");
    }

    #[test]
    fn a_given_prefix_decides_alone() {
        assert_eq!(found("k8s/v1.0.0 k8s/x-2.0.0 my-app-3.0.0", Some("k8s/")), "1.0.0");
    }
}
