//! The scenarios of a gate: an upgrade from each release, and a fresh install, with each set of values.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use driftsim_core::{
    chart_ref::ChartRef,
    history::{History, Step},
    plan::{Plan, Selection},
    recording::{ControlPurpose, Outcome, StepRole},
    scenario::{ClusterKind, Deliver, OneOrMany},
};
use driftsim_host::{process::check_interrupted, sources::Chart};
use semver::Version;

use super::{
    Gate,
    baselines::PastRelease,
    leftovers,
    variants::{FreshValues, Variant, Variants},
};
use crate::{
    runner::Runner,
    workflows::{
        config::Config,
        draft::{Draft, deliver, transition},
    },
};

/// All that the scenarios of one chart are made from.
#[derive(Clone)]
pub(super) struct Drafts<'a> {
    pub gate: &'a Gate,
    pub runner: &'a Runner,
    pub config: Config,
    pub selection: Selection,
    /// What the scenarios' names start with.
    pub title: String,
    /// The chart's folder in the working tree.
    pub dir: PathBuf,
    /// The chart under test, whose files are in `chart`.
    pub candidate: ChartRef,
    pub chart: Arc<Chart>,
}

/// What one scenario does: an upgrade, a fresh install, or one after the other.
#[derive(Clone)]
pub(super) struct GateCase {
    /// The release to install first, and the values for it and for the upgrade.
    pub upgrade: Option<(PastRelease, Variant)>,
    pub fresh: Option<FreshValues>,
}

impl GateCase {
    /// The version that the case upgrades from.
    pub fn from(&self) -> Option<&Version> {
        self.upgrade.as_ref().map(|(baseline, _)| &baseline.version)
    }
}

impl Drafts<'_> {
    /// The chart's sets of values, as far as the flags and the settings choose them.
    pub fn variants(&self) -> Variants<'_> {
        let chosen = Some(self.gate.ci.clone()).filter(|patterns| !patterns.is_empty());
        Variants {
            runner: self.runner,
            dir: &self.dir,
            patterns: chosen.or(self.config.get(|keys| &keys.ci).map(|patterns| patterns.0)),
            skips_missing: self.config.get(|keys| &keys.skip_missing_values) != Some(false),
        }
    }

    /// An upgrade for each release and set of values, and a fresh install for each of the working tree's sets. Where it
    /// is safe, a fresh install follows an upgrade on the same cluster.
    pub fn cases(&self, baselines: &[PastRelease]) -> Result<Vec<GateCase>> {
        let variants = self.variants();
        let mut cases = Vec::new();
        let mut not_installed = variants.own()?;
        for baseline in baselines {
            check_interrupted()?;
            self.runner.tell(&format!("{} {}: {}", self.title, baseline.version, baseline.chart));
            let (variants, unchecked) = variants.of(baseline, |file| self.installs(baseline, file))?;
            let mut baseline =
                PastRelease { unchecked: [&baseline.unchecked[..], &unchecked].concat(), ..baseline.clone() };
            for variant in variants {
                let mut case = GateCase { upgrade: Some((baseline.clone(), variant.clone())), fresh: None };
                // A cluster that is kept should hold the upgraded release.
                if let Some(index) = not_installed.iter().position(|fresh| fresh.file == variant.ends_with)
                    && !self.runner.options().provision.keep
                    && (variant.ends_with.is_some() || variant.before.is_none())
                    && !leftovers::are_possible(self.runner.sources(), &*self.plan(&case)?)
                {
                    case.fresh = Some(not_installed.remove(index));
                }
                cases.push(case);
                // The copies differ or not whatever the values.
                baseline.twin = None;
            }
        }
        cases.extend(not_installed.into_iter().map(|fresh| GateCase { upgrade: None, fresh: Some(fresh) }));
        Ok(cases)
    }

    /// The scenario of one case.
    pub fn plan(&self, case: &GateCase) -> Result<Arc<Plan>> {
        let mut draft = self.draft()?;
        let version = &self.chart.info.version;
        let runs_pods = self.selection.clusters.iter().any(|cluster| *cluster != ClusterKind::Local);
        let mut name = None;
        if let Some((baseline, variant)) = &case.upgrade {
            name = Some(transition(&baseline.version.to_string(), version, true) + &variant.label);
            draft.from = Some(baseline.version.clone());
            draft.scenario.not_checked = baseline.unchecked.clone();
            let same_as = baseline.twin.as_ref().map(ChartRef::expose);
            draft.install(Deliver { same_as, released: true, ..step(&baseline.chart, &variant.before) })?;
            if self.selection.has_range() {
                draft.move_by(&draft.notes(), true)?;
            }
            let is_by_hand = draft.upgrade_by(&draft.notes(), step(&self.candidate, &variant.after), &self.chart)?;
            if runs_pods {
                draft.test("test");
            }
            draft.repeat()?;
            if is_by_hand {
                let why = "its upgrade notes change the cluster, and do not say how to go back";
                draft.scenario.not_checked.push(format!("a rollback to {} {}: {why}", self.title, baseline.version));
            } else {
                draft.rollback();
                // The uninstall must be the new version's.
                draft.roll_forward();
            }
            draft.uninstall();
        } else if self.selection.has_range() {
            draft.move_platform();
        }
        if let Some(FreshValues { label, file }) = &case.fresh {
            name.get_or_insert(format!("{version} fresh install{label}"));
            draft.install_afresh(step(&self.candidate, file), runs_pods)?;
        }
        let mut plan = draft.finish(format!("{} {}", self.title, name.unwrap_or_default()), &self.selection.engines)?;
        Arc::make_mut(&mut plan).context.gated_chart = Some(self.title.clone());
        Ok(plan)
    }

    /// Whether the release can be installed with a values file that is newer than it. Only a trial can tell, since a
    /// schema, a template or the API server may refuse the values.
    fn installs(&self, baseline: &PastRelease, file: &Path) -> Result<bool> {
        if self.gate.dry_run {
            return Ok(true);
        }
        self.runner.tell(&format!("trying whether {} can be installed with {}", baseline.version, file.display()));
        let mut draft = self.draft()?;
        draft.install(step(&baseline.chart, &Some(file.into())))?;
        let selection = self.selection.before_moves();
        let trials = self.runner.trials(&draft.finish(self.title.clone(), &selection.engines)?, &selection)?;
        let control = trials.first().map(|trial| self.runner.control(ControlPurpose::OtherValues, trial));
        let Some(recording) = control.and_then(|control| control.recording) else { return Ok(true) };
        // Whatever else goes wrong, the trial itself will tell.
        let is_refused =
            |step: &Step| step.role == StepRole::Baseline && matches!(step.outcome, Outcome::Failed { .. });
        Ok(!History::new(&recording).steps.iter().any(is_refused))
    }

    fn draft(&self) -> Result<Draft<'_>> {
        Draft::new(self.runner, &self.chart.info.name, Default::default(), &self.gate.release, &self.config)
    }
}

/// A step that delivers `chart` with the values in `file`.
fn step(chart: &ChartRef, file: &Option<PathBuf>) -> Deliver {
    Deliver { values_files: OneOrMany(file.iter().cloned().collect()), ..deliver(chart) }
}
