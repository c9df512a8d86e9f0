//! Which released versions a working tree is tested against.

use std::path::Path;

use anyhow::Result;
use driftsim_core::{InputError, chart_ref::ChartRef};
use driftsim_host::sources::{Chart, Naming, Range, Released, Sources, version_in};
use semver::Version;

use crate::runner::Runner;

/// What messages call the source of releases if `--from` names none.
const TAGS: &str = "its git tags";

/// Which releases of a chart the user wants to upgrade from.
pub(super) struct ReleaseFilter {
    pub naming: Naming,
    /// Where the chart is published.
    pub from: Option<String>,
    /// Whether `from` serves other charts too.
    pub is_one_of_many: bool,
    /// How many releases to take, from the newest down.
    pub last: usize,
    pub range: Option<Range>,
    pub prereleases: bool,
}

/// A version that a gate installs and then upgrades from.
#[derive(Clone)]
pub(super) struct PastRelease {
    pub version: Version,
    pub chart: ChartRef,
    /// The same version at its git tag, if `chart` is a published copy.
    pub twin: Option<ChartRef>,
    /// What the reports of this release's trials must name as not checked.
    pub unchecked: Vec<String>,
}

impl PastRelease {
    pub fn new(version: Version, chart: ChartRef) -> Self {
        Self { version, chart, twin: None, unchecked: Vec::new() }
    }
}

/// The releases to upgrade `candidate` from, the newest first. The inner error says why there is none.
pub(super) fn find(
    runner: &Runner,
    dir: &Path,
    candidate: &Chart,
    wanted: &ReleaseFilter,
) -> Result<Result<Vec<PastRelease>, InputError>> {
    let charts = runner.sources();
    let naming = &wanted.naming;
    let (listed, place) = match &wanted.from {
        Some(text) => {
            let source = source(text, &candidate.info.name, wanted.is_one_of_many)?;
            (charts.released(&source, naming)?, source.to_string().trim_end_matches("@HEAD").to_string())
        }
        None => (tagged(charts, dir, naming)?, TAGS.into()),
    };
    let own = version_in(&candidate.info.version);
    let mut baselines: Vec<PastRelease> = Vec::new();
    let mut digests = vec![candidate.info.digest.clone()];
    let mut passed_over = Vec::new();
    // A version below every release, such as 0.0.0, is one that packaging replaces.
    let ceiling = own.filter(|own| listed.first().is_some_and(|first| first.version <= *own));
    let published = listed.iter().all(|one| !matches!(one.chart, ChartRef::Git { .. }));
    let has_later = |own: &Version| listed.last().is_some_and(|last| last.version > *own);
    let ceiling =
        ceiling.filter(|own| !(published && has_later(own) && has_placeholder(charts, dir, candidate, naming)));
    // Git tags may number the application instead, until one shows that they do not.
    let mut numbers_are_the_charts = published;
    let mut later_ones = Vec::new();
    for released in chosen(&listed, wanted).into_iter().rev() {
        if baselines.len() == wanted.last {
            break;
        }
        let version = &released.version;
        let later = |version: &Version| ceiling.as_ref().is_some_and(|own| version > own);
        if later(version) && numbers_are_the_charts {
            later_ones.push(version.to_string());
            continue;
        }
        let Some(chart) = charts.locate(released, naming)? else {
            passed_over.push(format!("tag {} does not hold the chart", released.chart.version().unwrap_or_default()));
            continue;
        };
        // One that cannot be fetched stays, and makes its trials inconclusive.
        if let Ok(copy) = charts.get_found(&chart) {
            if copy.check_installable().is_err() {
                passed_over.push(format!("{version} is a library chart"));
                continue;
            }
            if let Some(held) = version_in(&copy.info.version).filter(later) {
                numbers_are_the_charts |= held == *version;
                later_ones.push(version.to_string());
                continue;
            }
            let packaged = !matches!(chart, ChartRef::Git { .. });
            if digests.contains(&copy.info.digest) || (packaged && copy.differences(candidate).is_empty()) {
                passed_over.push(format!("{version} is the same chart as the working tree or a later release"));
                continue;
            }
            digests.push(copy.info.digest.clone());
        }
        baselines.push(PastRelease::new(version.clone(), chart));
    }
    later_ones.reverse();
    let later =
        (!later_ones.is_empty()).then(|| format!("releases later than the working tree: {}", last_few(&later_ones)));
    baselines.iter_mut().for_each(|baseline| baseline.unchecked.extend(later.clone()));
    passed_over.reverse();
    passed_over.extend(later);
    if baselines.is_empty() {
        return Ok(Err(nothing(&candidate.info.name, &place, &listed, &passed_over)));
    }
    if !passed_over.is_empty() {
        runner.tell(&format!("left out: {}", last_few(&passed_over)));
    }
    if baselines.iter().any(|baseline| !matches!(baseline.chart, ChartRef::Git { .. })) {
        let tags = tagged(charts, dir, naming);
        baselines.iter_mut().for_each(|baseline| pair(charts, baseline, &tags, naming));
    }
    Ok(Ok(baselines))
}

/// Whether a release's tag holds the chart's name or prefix, and so is not some other chart's.
pub(super) fn has_named_tag(charts: &Sources, dir: &Path, naming: &Naming) -> bool {
    let name = naming.prefix.as_deref().or(naming.chart.as_deref()).unwrap_or_default();
    tagged(charts, dir, naming)
        .is_ok_and(|all| all.iter().any(|released| released.chart.version().is_some_and(|tag| tag.contains(name))))
}

/// Whether the working tree still has the placeholder version of its newest tag.
fn has_placeholder(charts: &Sources, dir: &Path, candidate: &Chart, naming: &Naming) -> bool {
    let newest = || charts.get_found(&charts.locate(tagged(charts, dir, naming).ok()?.last()?, naming).ok()??).ok();
    newest().is_some_and(|chart| chart.has_placeholder_version() && chart.info.version == candidate.info.version)
}

/// The published chart that `--from` names. A repository's address alone stands for the chart of this name in it.
fn source(text: &str, name: &str, is_one_of_many: bool) -> Result<ChartRef, InputError> {
    let is_repository = text.ends_with('/') || (is_one_of_many && !text.ends_with(&format!("/{name}")));
    let whole = match text {
        _ if text.starts_with("http") && !text.contains('#') => format!("{text}#{name}"),
        _ if text.starts_with("oci://") && is_repository => format!("{}/{name}", text.trim_end_matches('/')),
        _ => text.into(),
    };
    match ChartRef::parse_open(&whole, Path::new(""))? {
        (ChartRef::Local(_), _) => Err(InputError::new("--from names a folder or a file, which has only one version")
            .help("give oci://HOST/PATH/CHART, https://HOST/REPO#CHART or git+URL#PATH")),
        (_, true) => Err(InputError::new("--from takes a chart without its @VERSION").help("choose with --versions")),
        (source, false) => Ok(source),
    }
}

/// The releases in the tags of the repository around `dir`. A shallow clone may lack any of them, so its remote is asked.
fn tagged(charts: &Sources, dir: &Path, naming: &Naming) -> Result<Vec<Released>> {
    let tree = charts.work_tree(dir)?.ok_or_else(|| {
        InputError::new(format!("{} is in no git repository, so it has no tags", dir.display()))
            .help("name the repository that it is published in with --from")
    })?;
    let path = tree.inside(dir)?;
    let list = |repository| {
        charts.released(&ChartRef::Git { repository, path: path.clone(), revision: "HEAD".into() }, naming)
    };
    if !tree.is_shallow() {
        return list(tree.address.clone());
    }
    let remote = tree.origin().ok_or_else(|| anyhow::anyhow!("it has no remote")).and_then(list);
    remote.map_err(|error| {
        InputError::new(format!("the clone is shallow, so it may lack tags, and its remote cannot be asked: {error:#}"))
            .help("run `git fetch --unshallow --tags`; in GitHub Actions, check out with `fetch-depth: 0`")
            .into()
    })
}

/// The listed releases that are in the wanted range. Pre-releases count if they are asked for, or if there is nothing
/// else.
fn chosen<'a>(listed: &'a [Released], wanted: &ReleaseFilter) -> Vec<&'a Released> {
    let range = wanted.range.as_ref();
    let inside = || listed.iter().filter(|one| range.is_none_or(|range| range.holds(&one.version)));
    let all = wanted.prereleases
        || range.is_some_and(Range::names_prerelease)
        || inside().all(|one| !one.version.pre.is_empty());
    inside().filter(|one| all || one.version.pre.is_empty()).collect()
}

/// Gives a published release its git tag to be compared with, or notes why it has none.
fn pair(charts: &Sources, baseline: &mut PastRelease, tags: &Result<Vec<Released>>, naming: &Naming) {
    let twin = || {
        let tags = tags.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"))?;
        let tag = tags.iter().find(|tag| tag.version == baseline.version);
        let chart = tag.map(|tag| charts.locate(tag, naming)).transpose()?.flatten();
        let chart = chart.ok_or_else(|| anyhow::anyhow!("no tag holds that version"))?;
        charts.get_found(&chart).map(|_| chart)
    };
    match twin() {
        Ok(chart) => baseline.twin = Some(chart),
        Err(error) => {
            let error = format!("{error:#}");
            let why = error.lines().next().unwrap_or_default();
            baseline.unchecked.push(format!("whether the published {} matches its git tag: {why}", baseline.version));
        }
    }
}

/// The error for a chart without a release to test against, with what to do about it.
fn nothing(name: &str, place: &str, listed: &[Released], passed_over: &[String]) -> InputError {
    let error = |why: String| InputError::new(format!("there is no release of {name} to test against in {place}{why}"));
    let versions: Vec<String> = listed.iter().map(|one| one.version.to_string()).collect();
    match (&*versions, passed_over) {
        ([], _) if place != TAGS => error(String::new()).help("check the address and the chart's name"),
        ([], _) => error(String::new()).help(format!(
            "tags such as v1.2.3, {name}-1.2.3 or chart/v1.2.3 count, and `git fetch --tags` brings them; \
             set `tagPrefix` in driftsim.yaml for others, or name the published chart with --from"
        )),
        (_, []) => error(": none is in --versions".into()).help(format!("there are {}", last_few(&versions))),
        _ => error(format!(": {}", last_few(passed_over))),
    }
}

/// The last few items, with a mark if there are more.
fn last_few(items: &[String]) -> String {
    let start = items.len().saturating_sub(5);
    format!("{}{}", if start > 0 { "…; " } else { "" }, items[start..].join("; "))
}
