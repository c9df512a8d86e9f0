//! The scenarios that `upgrade` and `drift` stand for.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    config::{ConfigFile, UpgradeNotes},
    plan::{Plan, Selection},
    scenario::{Deliver, DriftStep, EngineKind},
};

use driftsim_host::sources::{Chart, Released, version_in};

use super::{
    config::{Config, ConfigPlace, holds},
    draft::{self, Draft, ReleaseOptions},
    running::{RunningRelease, selection_on_copy},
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
    pub release: ReleaseOptions,
    rollback: bool,
}

/// The chart that an upgrade starts from, or the one that it leads to.
pub(super) struct UpgradeEnd {
    /// The chart's address as the user wrote it.
    pub text: String,
    pub reference: ChartRef,
    pub version: String,
    /// The chart's files. `None` if its server withholds them, and for a running release.
    pub chart: Option<Arc<Chart>>,
}

/// How an upgrade departs from the plain one.
#[derive(Default)]
pub(super) struct UpgradeVariation<'a> {
    /// The releases to go through.
    pub via: &'a [Released],
    /// Whether the `crds/` folder of each of those releases is applied before the upgrade to it.
    pub applies_crds_on_the_way: bool,
    /// Steps to take after those of the config.
    pub more: Option<&'a UpgradeNotes>,
    /// Whether the platform moves under the new version, and not under the old.
    pub moves_last: bool,
}

impl<'a> Upgrade<'a> {
    pub fn new(runner: &'a Runner, [from, to]: [&str; 2], rollback: bool, release: &ReleaseOptions) -> Result<Self> {
        let first = ChartRef::parse(from, Path::new(""), None)?;
        let second = ChartRef::parse(to, Path::new(""), Some(&first))?;
        let config = Config::find(release.config.as_deref(), folder_of(&second))?.with_mirrors_in(runner.sources())?;
        let end = |text: &str, reference| -> Result<(String, UpgradeEnd)> {
            let chart = runner.sources().installable(&reference)?;
            let (name, version) = name_and_version(&reference, &chart);
            Ok((name, UpgradeEnd { text: text.into(), reference, version, chart }))
        };
        let (name, from, release) = match first.release() {
            Some(name) => {
                let next = runner.sources().installable(&second)?;
                let running = RunningRelease::find(runner, name, release, next.as_deref())?;
                let from = UpgradeEnd {
                    text: from.into(),
                    reference: first.clone(),
                    version: running.chart_version,
                    chart: None,
                };
                (running.chart_name, from, running.options)
            }
            None => end(from, first).map(|(name, from)| (name, from, release.clone()))?,
        };
        let (_, to) = end(to, second)?;
        let config = config.for_chart(&name, Some(Path::new(&to.text)));
        Ok(Self { config, name, from, to, runner, release, rollback })
    }

    /// The `chosen` cells, with what the settings add.
    pub fn selection(&self, chosen: &Selection) -> Selection {
        let configured = self.config.selection(chosen);
        if self.release.copy.is_some() { selection_on_copy(configured, chosen) } else { configured }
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

    /// Whether the old version has values of its own.
    pub fn has_old_values(&self) -> bool {
        let is_given = |keys: &ConfigFile| {
            !keys.old_values_files.is_empty() || keys.old_values.is_some() || !keys.old_set.is_empty()
        };
        if self.release.copy.is_some() {
            return self.release.gives_values();
        }
        !self.release.old_values.is_empty()
            || !self.release.old_set.is_empty()
            || self.config.layers().iter().any(|layer| is_given(&layer.keys))
    }

    /// The scenario: install, upgrade, deliver again, roll back if that is asked for, and uninstall.
    pub fn plan(
        &self,
        UpgradeVariation { via, applies_crds_on_the_way, more, moves_last }: UpgradeVariation,
        selection: &Selection,
    ) -> Result<Arc<Plan>> {
        refuse_idle_flags(&self.release, selection)?;
        let mut draft = Draft::new(self.runner, &self.name, Default::default(), &self.release, &self.config)?;
        draft.from = version_in(&self.from.version);
        draft.install(Deliver { chart: Some(self.from.text.clone()), ..Deliver::default() })?;
        let mut notes = self.notes();
        notes.extend(more.map(|more| (more, ConfigPlace::new("the steps".as_ref(), ""))));
        if selection.has_range() && !moves_last {
            draft.move_by(&notes, false)?;
        }
        for stop in via {
            if let Some(chart) = self.runner.sources().installable(&stop.chart)?.filter(|_| applies_crds_on_the_way) {
                draft.apply_crds_of_hop(&stop.version, &chart)?;
            }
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
        // A running release is not about to be removed.
        if self.release.copy.is_none() {
            draft.uninstall();
        }
        let digests = [&self.from, &self.to].map(|end| end.chart.as_ref().map(|chart| &chart.info.digest));
        let versions = match self.release.copy {
            // Helm's record does not tell whether the running chart has the same files.
            Some(_) => format!("{} to {}", self.from.version, self.to.version),
            None => draft::transition(&self.from.version, &self.to.version, digests[0] != digests[1]),
        };
        Ok(draft.finish(
            format!("{} {versions}", if self.release.copy.is_some() { &self.from.text } else { &self.name }),
            &selection.engines,
        )?)
    }
}

/// The folder around which the settings for an upgrade to this chart are looked for. A published chart or an archive has
/// none.
pub(super) fn folder_of(chart: &ChartRef) -> Option<&Path> {
    match chart {
        ChartRef::Local(folder) if folder.is_dir() => Some(folder),
        _ => None,
    }
}

/// Refuses Helm's flags if no trial upgrades with Helm, since a pass would then say nothing of them.
fn refuse_idle_flags(release: &ReleaseOptions, selection: &Selection) -> Result<(), InputError> {
    let engines = &selection.engines;
    let runs_helm = engines.is_empty() || engines.iter().any(|engine| engine.has(EngineKind::Helm));
    match release.helm.upgrade_switches().first() {
        Some(flag) if !runs_helm => Err(InputError::new(format!("{flag} is Helm's flag, and no trial runs Helm"))
            .help("add `--engine helm`, or give your engine's own setting in a scenario")),
        _ => Ok(()),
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
    let selection = upgrade.selection(&chosen);
    draft::trials(runner, &[upgrade.plan(UpgradeVariation::default(), &selection)?], release, &selection)
}

/// The trials of `driftsim drift`, which edit and then delete each object by hand.
pub fn drift(runner: &Runner, chart: &str, release: &ReleaseOptions, chosen: Selection) -> Result<Vec<Trial>> {
    let config = Config::find(release.config.as_deref(), None)?.with_mirrors_in(runner.sources())?;
    let reference = ChartRef::parse(chart, Path::new(""), None)?;
    if let Some(name) = reference.release() {
        return manual_changes(runner, chart, RunningRelease::find(runner, name, release, None)?, config, &chosen);
    }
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

/// The trials of `driftsim drift release:NAME`, which deliver the release's own manifest again.
fn manual_changes(
    runner: &Runner,
    text: &str,
    running: RunningRelease,
    config: Config,
    chosen: &Selection,
) -> Result<Vec<Trial>> {
    let RunningRelease { options, chart_name, chart_version } = running;
    if options.gives_values() {
        let error = InputError::new(format!("{text} has the values that Helm has stored"));
        return Err(error.help(format!("try other values with `driftsim upgrade {text} CHART`")).into());
    }
    let config = config.for_chart(&chart_name, None);
    let mut draft = Draft::new(runner, &chart_name, Default::default(), &options, &config)?;
    draft.install(Deliver { chart: Some(text.into()), ..Deliver::default() })?;
    draft.upgrade(Deliver::default())?;
    let selection = selection_on_copy(config.selection_at_rest(chosen), chosen);
    let plan = draft.finish(format!("{text} {chart_version} drift"), &selection.engines)?;
    draft::trials(runner, &[plan], &options, &selection)
}

/// The chart's name and version. One that a server withholds gets stand-ins, and its trials say why.
fn name_and_version(chart: &ChartRef, copy: &Option<Arc<Chart>>) -> (String, String) {
    match copy {
        Some(copy) => (copy.info.name.clone(), copy.tag().unwrap_or(&copy.info.version).into()),
        None => ("chart".into(), chart.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use driftsim_core::scenario::engines::HelmOptions;
    use serde_json::{Value, json};

    use super::*;
    use crate::workflows::testing::{TestRepository, runner};

    /// The values and Helm's switches of the install, the upgrade and the repeat, with these settings beside the chart.
    fn deliveries(
        settings: &str,
        release: impl FnOnce(&TestRepository) -> ReleaseOptions,
    ) -> Vec<(Value, Vec<&'static str>)> {
        let repository = TestRepository::new();
        repository.chart("old", "1.0.0").chart("new", "2.0.0").write("driftsim.yaml", settings);
        repository.write("old.yaml", "{size: 1, gone: 1}").write("new.yaml", "size: 2");
        let charts = ["old", "new"].map(|name| repository.path(name).display().to_string());
        let trials = upgrade(&runner(), [&charts[0], &charts[1]], false, &release(&repository), Selection::default());
        let plan = trials.unwrap().remove(0).plan;
        let all = plan.deliveries();
        all.map(|own| (own.source.values().unwrap().tree().clone(), own.unit.settings.helm.upgrade_switches()))
            .collect()
    }

    fn values(settings: &str, release: impl FnOnce(&TestRepository) -> ReleaseOptions) -> Vec<Value> {
        deliveries(settings, release).into_iter().map(|(values, _)| values).collect()
    }

    #[test]
    fn old_files_replace_all_of_the_new_values_and_old_set_only_the_new_set() {
        let new = |repository: &TestRepository| ReleaseOptions {
            values: vec![repository.path("new.yaml")],
            set: vec!["tag=b".into()],
            ..ReleaseOptions::default()
        };
        let after = json!({"size": 2, "tag": "b"});
        let with_file = values("", |repository| ReleaseOptions {
            old_values: vec![repository.path("old.yaml")],
            ..new(repository)
        });
        assert_eq!(with_file, [json!({"size": 1, "gone": 1}), after.clone(), after.clone()]);
        let with_set = values("", |repository| ReleaseOptions { old_set: vec!["zone=a".into()], ..new(repository) });
        assert_eq!(with_set, [json!({"size": 2, "zone": "a"}), after.clone(), after]);
        assert_eq!(
            values("oldValues: {size: 1}", |_| ReleaseOptions::default()),
            [json!({"size": 1}), json!({}), json!({})]
        );
    }

    #[test]
    fn set_string_wins_over_set_and_old_set_replaces_it() {
        let new = |_: &TestRepository| ReleaseOptions {
            set: vec!["tag=1".into()],
            set_string: vec!["tag=2".into()],
            ..ReleaseOptions::default()
        };
        let after = json!({"tag": "2"});
        assert_eq!(values("", new), vec![after.clone(); 3]);
        assert_eq!(values("oldSet: tag=3", new), [json!({"tag": 3}), after.clone(), after]);
    }

    #[test]
    fn crds_that_an_upgrade_skips_were_skipped_by_the_install_too() {
        let switches = deliveries("skipCrds: true", |_| ReleaseOptions::default()).into_iter().map(|(_, own)| own);
        assert_eq!(Vec::from_iter(switches), [["--skip-crds"]; 3]);
    }

    #[test]
    fn helms_flags_go_to_each_upgrade_and_those_of_the_command_line_win() {
        let settings = "{oldValuesFiles: old.yaml, valuesFiles: new.yaml, reuseValues: true, wait: true}";
        let reused = (json!({"size": 2, "gone": 1}), vec!["--reuse-values", "--wait"]);
        let installed = (json!({"size": 1, "gone": 1}), Vec::new());
        assert_eq!(deliveries(settings, |_| ReleaseOptions::default()), [installed.clone(), reused.clone(), reused]);
        let helm = HelmOptions { reset_values: Some(true), ..HelmOptions::default() };
        let reset = (json!({"size": 2}), vec!["--reset-values", "--wait"]);
        assert_eq!(
            deliveries(settings, |_| ReleaseOptions { helm, ..Default::default() }),
            [installed, reset.clone(), reset]
        );
    }
}
