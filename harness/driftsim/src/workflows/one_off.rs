//! The scenarios that `upgrade` and `drift` stand for.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    chart_ref::ChartRef,
    config::UpgradeNotes,
    plan::{Plan, Selection},
    scenario::{Deliver, DriftStep},
};

use driftsim_host::sources::{Chart, Released, version_in};

use super::{
    config::{Config, ConfigPlace, holds},
    draft::{self, Draft, ReleaseOptions},
};
use crate::{runner::Runner, trial::Trial};

/// An upgrade from one chart to another.
pub(super) struct Upgrade<'a> {
    pub config: Config,
    /// The chart's name.
    pub name: String,
    pub from: UpgradeEnd,
    pub to: UpgradeEnd,
    runner: &'a Runner,
    release: &'a ReleaseOptions,
    rollback: bool,
}

/// The chart that an upgrade starts from, or the one that it leads to.
pub(super) struct UpgradeEnd {
    /// The chart's address as the user wrote it.
    pub text: String,
    pub reference: ChartRef,
    pub version: String,
    /// The chart's files. `None` if its server withholds them.
    pub chart: Option<Arc<Chart>>,
}

/// How an upgrade departs from the plain one.
#[derive(Default)]
pub(super) struct UpgradeVariation<'a> {
    /// The releases to go through.
    pub via: &'a [Released],
    /// Steps to take after those of the config.
    pub more: Option<&'a UpgradeNotes>,
    /// Whether the platform moves under the new version, and not under the old.
    pub moves_last: bool,
}

impl<'a> Upgrade<'a> {
    pub fn new(runner: &'a Runner, [from, to]: [&str; 2], rollback: bool, release: &'a ReleaseOptions) -> Result<Self> {
        let config = Config::find(release.config.as_deref(), None)?.with_mirrors_in(runner.sources())?;
        let first = ChartRef::parse(from, Path::new(""), None)?;
        let second = ChartRef::parse(to, Path::new(""), Some(&first))?;
        let end = |text: &str, reference| -> Result<(String, UpgradeEnd)> {
            let chart = runner.sources().installable(&reference)?;
            let (name, version) = name_and_version(&reference, &chart);
            Ok((name, UpgradeEnd { text: text.into(), reference, version, chart }))
        };
        let (name, from) = end(from, first)?;
        let (_, to) = end(to, second)?;
        let config = config.for_chart(&name, Some(Path::new(&to.text)));
        Ok(Self { config, name, from, to, runner, release, rollback })
    }

    /// The config's notes for this upgrade. An upgrade that stays within their range does not cross the break.
    pub fn notes(&self) -> Vec<(&UpgradeNotes, ConfigPlace)> {
        let old = &self.from.version;
        let new = &self.to.version;
        let is_in = |range: &str, version: &str| version_in(version).is_some_and(|version| holds(range, &version));
        let mut notes = self.config.upgrades();
        notes.retain(|(notes, _)| is_in(&notes.from, old) && (old == new || !is_in(&notes.from, new)));
        notes
    }

    /// The scenario: install, upgrade, deliver again, roll back if that is asked for, and uninstall.
    pub fn plan(
        &self,
        UpgradeVariation { via, more, moves_last }: UpgradeVariation,
        selection: &Selection,
    ) -> Result<Arc<Plan>> {
        let mut draft = Draft::new(self.runner, &self.name, Default::default(), self.release, &self.config)?;
        draft.from = version_in(&self.from.version);
        draft.install(Deliver { chart: Some(self.from.text.clone()), ..Deliver::default() })?;
        let mut notes = self.notes();
        notes.extend(more.map(|more| (more, ConfigPlace::new("the steps".as_ref(), ""))));
        if selection.has_range() && !moves_last {
            draft.move_by(&notes, false)?;
        }
        for stop in via {
            draft.hop(&stop.version, draft::deliver(&stop.chart))?;
        }
        let step = Deliver { chart: Some(self.to.text.clone()), ..Deliver::default() };
        match &self.to.chart {
            Some(chart) => draft.upgrade_by(&notes, step, chart).map(drop)?,
            None => draft.upgrade(step)?,
        }
        if selection.has_range() && moves_last {
            draft.move_and_redeliver(Deliver::default())?;
        }
        draft.repeat()?;
        if self.rollback {
            draft.rollback();
        }
        draft.uninstall();
        let digests = [&self.from, &self.to].map(|end| end.chart.as_ref().map(|chart| &chart.info.digest));
        let versions = draft::transition(&self.from.version, &self.to.version, digests[0] != digests[1]);
        Ok(draft.finish(format!("{} {versions}", self.name), &selection.engines)?)
    }
}

/// The trials of `driftsim upgrade`.
pub fn upgrade(
    runner: &Runner,
    charts: [&str; 2],
    rollback: bool,
    release: &ReleaseOptions,
    chosen: Selection,
) -> Result<Vec<Trial>> {
    let upgrade = Upgrade::new(runner, charts, rollback, release)?;
    let selection = upgrade.config.selection(&chosen);
    draft::trials(runner, &[upgrade.plan(UpgradeVariation::default(), &selection)?], release, &selection)
}

/// The trials of `driftsim drift`, which edit and then delete each object by hand.
pub fn drift(runner: &Runner, chart: &str, release: &ReleaseOptions, chosen: Selection) -> Result<Vec<Trial>> {
    let config = Config::find(release.config.as_deref(), None)?.with_mirrors_in(runner.sources())?;
    let reference = ChartRef::parse(chart, Path::new(""), None)?;
    let (name, version) = name_and_version(&reference, &runner.sources().installable(&reference)?);
    let config = config.for_chart(&name, Some(Path::new(chart)));
    let mut draft = Draft::new(runner, &name, Default::default(), release, &config)?;
    draft.install(Deliver { chart: Some(chart.into()), ..Deliver::default() })?;
    for (name, delete) in [("edit", false), ("delete", true)] {
        let name = Some(name.into());
        let object = "*/*".parse().expect("the pattern is valid");
        draft.drift(DriftStep { name, release: None, object, merge: None, json: None, nudge: !delete, delete });
    }
    let selection = config.selection_at_rest(&chosen);
    draft::trials(runner, &[draft.finish(format!("{name} {version} drift"), &selection.engines)?], release, &selection)
}

/// The chart's name and version. One that a server withholds gets stand-ins, and its trials say why.
fn name_and_version(chart: &ChartRef, copy: &Option<Arc<Chart>>) -> (String, String) {
    match copy {
        Some(copy) => (copy.info.name.clone(), copy.tag().unwrap_or(&copy.info.version).into()),
        None => ("chart".into(), chart.to_string()),
    }
}
