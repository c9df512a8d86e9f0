//! The released versions between two ends.

use std::path::Path;

use anyhow::Result;
use driftsim_core::{InputError, chart_ref::ChartRef};
use driftsim_host::sources::{Naming, Released, Sources, refuse_library, version_in};
use semver::Version;

/// The releases of one chart, and the span of them that a search covers.
pub struct Versions {
    /// The chart's name.
    pub name: String,
    /// The versions from the lowest up, with both ends.
    pub span: Vec<Released>,
    all: Vec<Released>,
    naming: Naming,
}

impl Versions {
    /// Lists the versions. A `from` without a version starts at the first release, and no `to` ends at the last. A
    /// folder stands for its git tags.
    pub fn between(
        charts: &Sources,
        from: &str,
        to: Option<&str>,
        prefix: Option<String>,
        prereleases: bool,
    ) -> Result<Self> {
        let (source, start, mut name) = source(charts, from)?;
        if let ChartRef::Git { .. } = source {
            name = name.or_else(|| Some(charts.chart(&source).ok()?.info.name.clone()));
        }
        let naming = Naming { chart: name, prefix };
        let all = charts.released(&source, &naming)?;
        let mut versions = Self { name: String::new(), span: Vec::new(), all, naming };
        let plain = || versions.all.iter().filter(|one| prereleases || one.version.pre.is_empty());
        let none =
            || InputError::new(format!("{} has no released version", source.to_string().trim_end_matches("@HEAD")));
        let first = match start {
            Some(start) => versions.find(&start)?,
            None => plain().next().cloned().ok_or_else(none)?,
        };
        let last = match to {
            None => plain().next_back().cloned().ok_or_else(none)?,
            Some(to) => match to.strip_prefix('@').or(version_in(to).map(|_| to).filter(|to| !to.contains(['/', '@'])))
            {
                Some(version) if !Path::new(to).exists() => versions.find(version)?,
                _ => elsewhere(charts, to)?,
            },
        };
        if first.version >= last.version {
            let message = format!("there is no way up from {} to {}", first.version, last.version);
            return Err(InputError::new(message).help("give the lower version first").into());
        }
        let inside = plain().filter(|one| first.version < one.version && one.version < last.version).cloned();
        let span = [first.clone()].into_iter().chain(inside).chain([last.clone()]).collect();
        for end in [&first, &last] {
            charts.get_found(&versions.chart(charts, end)).map_or(Ok(()), |chart| chart.check_installable())?;
        }
        let name = versions.naming.chart.clone();
        versions.name = name.map_or_else(|| charts.chart(&last.chart).map(|chart| chart.info.name.clone()), Ok)?;
        Ok(Self { span, ..versions })
    }

    /// A release by its tag or its version.
    pub fn find(&self, wanted: &str) -> Result<Released, InputError> {
        let by_tag = self.all.iter().find(|one| one.chart.version() == Some(wanted));
        let found = by_tag.or_else(|| self.all.iter().find(|one| Some(&one.version) == version_in(wanted).as_ref()));
        found.cloned().ok_or_else(|| {
            let known: Vec<String> = self.all.iter().rev().take(20).map(|one| one.version.to_string()).collect();
            let help =
                if known.is_empty() { "there are none".into() } else { format!("the newest are {}", known.join(", ")) };
            InputError::new(format!("`{wanted}` is no released version")).help(help)
        })
    }

    /// Where a release's chart is. One that cannot be fetched is still returned, and makes its trials inconclusive.
    pub fn chart(&self, charts: &Sources, released: &Released) -> ChartRef {
        let chart = charts.locate(released, &self.naming).ok().flatten().unwrap_or_else(|| released.chart.clone());
        charts.get_found(&chart).ok();
        chart
    }

    /// The numbers of the versions in the span.
    pub fn numbers(&self) -> Vec<&Version> {
        self.span.iter().map(|released| &released.version).collect()
    }

    /// The number of the version with this index in the span.
    pub fn version(&self, index: usize) -> &Version {
        &self.span[index].version
    }
}

/// Where the versions are listed, the one named, and the chart's name if it is plain already.
fn source(charts: &Sources, text: &str) -> Result<(ChartRef, Option<String>, Option<String>)> {
    let local = text.rsplit_once('@').filter(|(folder, _)| !Path::new(text).exists() && Path::new(folder).is_dir());
    let (chart, given) = ChartRef::parse_open(local.map_or(text, |(folder, _)| folder), Path::new(""))?;
    let ChartRef::Local(dir) = &chart else {
        let start = chart.version().filter(|_| given).map(String::from);
        return Ok((chart, start, None));
    };
    refuse_library(&chart)?;
    let tree = charts.work_tree(dir)?.filter(|_| dir.is_dir()).ok_or_else(|| {
        InputError::new(format!("{chart} is no folder in a git repository, so it has only one version"))
            .help("give oci://HOST/PATH/CHART@VERSION, https://HOST/REPO#CHART@VERSION or git+URL#PATH@TAG")
    })?;
    let repository = tree.origin().filter(|_| tree.is_shallow()).unwrap_or(tree.address.clone());
    let source = ChartRef::Git { repository, path: tree.inside(dir)?, revision: "HEAD".into() };
    Ok((source, local.map(|(_, version)| version.into()), Some(charts.chart(&chart)?.info.name.clone())))
}

/// An end given as a whole reference, such as the working tree.
fn elsewhere(charts: &Sources, text: &str) -> Result<Released> {
    let chart = ChartRef::parse(text, Path::new(""), None)?;
    let copy = charts.chart(&chart)?;
    let info = &copy.info;
    let version = copy.tag().and_then(version_in).or_else(|| version_in(&info.version));
    let unordered = || InputError::new(format!("the version of {chart}, {}, is no semantic version", info.version));
    Ok(Released::new(version.ok_or_else(unordered)?, chart))
}
