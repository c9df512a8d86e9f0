//! Runs a search's scenarios one after the other.

use std::{num::NonZeroUsize, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    checks::Severity,
    judge::{Reported, Verdict},
    plan::{Plan, Selection},
    report::TrialReport,
};
use driftsim_host::{
    process::check_interrupted,
    sources::{Released, Sibling},
};
use serde_json::Value;

use super::versions::Versions;
use crate::{
    runner::Runner,
    workflows::{
        config::Config,
        draft::{Draft, ReleaseOptions, deliver},
        save,
    },
};

/// What both searches take.
#[derive(Debug)]
pub struct SearchOptions {
    pub prereleases: bool,
    /// After how many scenarios the search gives up.
    pub limit: NonZeroUsize,
    pub release: ReleaseOptions,
    pub selection: Selection,
}

/// One scenario with the reports of all its cells.
pub struct SearchAttempt {
    pub plan: Arc<Plan>,
    pub reports: Vec<TrialReport>,
}

/// A search over the versions of a chart, with the scenarios that it has run.
pub(super) struct VersionSearch<'a> {
    pub versions: Versions,
    pub attempts: Vec<SearchAttempt>,
    common: &'a SearchOptions,
    runner: &'a Runner,
    config: Config,
    selection: Selection,
}

/// A search that has ended.
pub struct Searched<'a> {
    pub attempts: Vec<SearchAttempt>,
    pub answer: SearchAnswer,
    search: &'a SearchOptions,
    runner: &'a Runner,
    selection: Selection,
}

/// What a search has to say.
pub struct SearchAnswer {
    pub verdict: Verdict,
    pub sentences: Vec<String>,
    /// What each attempt showed.
    pub results: Vec<String>,
    /// The attempt that shows the answer.
    pub decisive: Option<usize>,
    /// The key and the value to add to the JSON report.
    pub json: (&'static str, Value),
}

impl<'a> VersionSearch<'a> {
    /// Reads the settings, and lists the versions from `from` to `to`.
    pub fn start(runner: &'a Runner, common: &'a SearchOptions, from: &str, to: Option<&str>) -> Result<Self> {
        common.release.save.iter().filter(|path| !path.is_dir()).try_for_each(|path| save::refuse_existing(path))?;
        let folder = [from, from.rsplit_once('@').map_or(from, |(folder, _)| folder)].map(std::path::Path::new);
        let folder = folder.into_iter().find(|folder| folder.is_dir());
        let config = Config::find(common.release.config.as_deref(), folder)?.with_mirrors_in(runner.sources())?;
        let name = folder.and_then(|dir| Sibling::read(dir).ok()).map(|chart| chart.name).unwrap_or_default();
        let prefix = config.for_chart(&name, folder).get(|keys| &keys.tag_prefix);
        let versions = Versions::between(runner.sources(), from, to, prefix, common.prereleases)?;
        let config = config.for_chart(&versions.name, folder);
        let count = versions.span.len();
        runner.tell(&format!(
            "{count} versions of {}, from {} to {}",
            versions.name,
            versions.version(0),
            versions.version(count - 1)
        ));
        let selection = config.selection_at_rest(&common.selection);
        Ok(Self { versions, attempts: Vec::new(), common, runner, config, selection })
    }

    /// Whether another attempt may start.
    pub fn goes_on(&self) -> bool {
        self.attempts.len() < self.common.limit.get() && check_interrupted().is_ok()
    }

    /// Why [`Self::goes_on`] is false.
    pub fn why_stopped(&self) -> String {
        match check_interrupted() {
            Ok(()) => format!("The search stopped at its limit of {} scenarios; --limit raises it.", self.common.limit),
            Err(_) => "The search was interrupted.".into(),
        }
    }

    /// Installs the first version, upgrades through the others, and delivers the last again.
    pub fn attempt(&mut self, route: &[Released], uninstall: bool) -> Result<&SearchAttempt> {
        let chart = |released| deliver(&self.versions.chart(self.runner.sources(), released));
        let name = &self.versions.name;
        let mut draft = Draft::new(self.runner, name, Default::default(), &self.common.release, &self.config)?;
        draft.from = Some(route[0].version.clone());
        draft.install(chart(&route[0]))?;
        for (index, released) in route.iter().enumerate().skip(1) {
            if index + 1 == route.len() {
                draft.upgrade(chart(released))?;
            } else {
                draft.hop(&released.version, chart(released))?;
            }
        }
        draft.repeat()?;
        if uninstall {
            draft.uninstall();
        }
        let versions: Vec<String> = route.iter().map(|released| released.version.to_string()).collect();
        let plan = draft.finish(format!("{name} {}", versions.join(" to ")), &self.selection.engines)?;
        let reports = self.runner.run(&self.runner.trials(&plan, &self.selection)?)?;
        self.attempts.push(SearchAttempt { plan, reports });
        Ok(&self.attempts[self.attempts.len() - 1])
    }

    /// Whether a finding would fail its trial.
    pub fn fails(&self, found: &Reported) -> bool {
        let passing = if self.selection.deny_warnings { Severity::Note } else { Severity::Warning };
        found.accepted.is_none() && found.finding.severity < passing
    }

    /// Ends the search with its answer.
    pub fn finish(self, answer: SearchAnswer) -> Searched<'a> {
        let Self { attempts, common, runner, selection, .. } = self;
        Searched { attempts, answer, search: common, runner, selection }
    }
}

impl Searched<'_> {
    /// The attempt that shows the answer.
    pub fn decisive(&self) -> Option<&SearchAttempt> {
        self.answer.decisive.map(|index| &self.attempts[index])
    }

    /// Writes the scenario of the attempt that shows the answer, if the options ask for it. Show the answer first,
    /// since this can fail.
    pub fn save(&self) -> Result<()> {
        let (Some(path), Some(attempt)) = (&self.search.release.save, self.decisive()) else { return Ok(()) };
        save::save(self.runner, std::slice::from_ref(&attempt.plan), &self.selection, path)
    }
}

impl SearchAttempt {
    /// The reports whose findings count. Those of an inconclusive trial do not.
    pub fn conclusive_reports(&self) -> impl Iterator<Item = &TrialReport> {
        self.reports.iter().filter(|report| report.judged.verdict != Verdict::Inconclusive)
    }

    /// Why the lack of a finding proves nothing, if so.
    pub fn doubt(&self) -> Option<&str> {
        let mut reasons = self.reports.iter().flat_map(|report| &report.judged.inconclusive);
        let nothing_ran = self.reports.is_empty().then_some("no trial ran");
        reasons.next().map(|reason| reason.lines().next().unwrap_or_default()).or(nothing_ran)
    }
}
