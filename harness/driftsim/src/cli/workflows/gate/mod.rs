//! `gate`: the working tree against the released versions.

mod baselines;
#[cfg(test)]
mod tests;
mod variants;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use baselines::{Baseline, Wanted};
use driftsim_core::{
    InputError,
    chart_ref::ChartRef,
    judge::Verdict,
    plan::{Plan, Selection},
    scenario::Deliver,
};
use variants::Variant;

use super::{
    config::Config,
    draft::{self, Draft, deliver},
    say,
};
use crate::{
    charts::{Chart, Naming, Range},
    cli::{
        arguments::{Release, Running},
        dispatch,
    },
    runner::Runner,
};

const USUAL_LAST: usize = 3;

#[derive(Debug, clap::Args)]
pub struct Gate {
    /// The chart's folder
    chart: PathBuf,
    /// Where it is published: oci://HOST/PATH/CHART, https://HOST/REPO#CHART or git+URL#PATH [default: its git tags]
    #[arg(long, value_name = "SOURCE")]
    from: Option<String>,
    /// Only the newest N releases [default: 3, or all in --versions]
    #[arg(long, value_name = "N")]
    last: Option<NonZeroUsize>,
    /// Only releases in this range, such as '>=1.2 <2'
    #[arg(long, visible_alias = "range", value_name = "RANGE")]
    versions: Option<Range>,
    /// Take pre-releases too
    #[arg(long)]
    prereleases: bool,
    /// Prerequisites and accepted findings [default: driftsim.yaml in the chart's folder, or in the one above]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    release: Release,
    #[command(flatten)]
    running: Running,
}

impl Gate {
    pub fn run(&self, offline: bool) -> Result<Verdict> {
        dispatch::run(&self.running, offline, |runner| {
            let (plans, selection) = self.plans(runner)?;
            Ok((draft::trials(runner, &plans, &self.release, &selection)?, Vec::new()))
        })
    }

    fn plans(&self, runner: &Runner) -> Result<(Vec<Arc<Plan>>, Selection)> {
        let candidate = ChartRef::parse(&self.chart.to_string_lossy(), Path::new(""), None)?;
        if !self.chart.is_dir() {
            let error = InputError::new(format!("{candidate} is no folder, and `gate` tests a working tree"));
            return Err(error.help("to test two packaged versions, use `driftsim upgrade`").into());
        }
        let config = Config::find(self.config.as_deref(), Some(&self.chart))?;
        let chart = runner.charts().get(&candidate)?;
        let wanted = Wanted {
            naming: Naming { chart: Some(chart.info.name.clone()), prefix: config.tag_prefix.clone() },
            last: self.last.map_or(if self.versions.is_some() { usize::MAX } else { USUAL_LAST }, usize::from),
            range: self.versions.clone(),
            prereleases: self.prereleases,
        };
        let baselines = baselines::find(runner.charts(), &self.chart, &chart, self.from.as_deref(), &wanted)?;
        let selection = config.selection(self.running.cells.selection());
        let mut plans = Vec::new();
        for baseline in &baselines {
            say(&format!("release {}: {}", baseline.version, baseline.chart));
            for (index, variant) in variants::of(runner.charts(), &self.chart, baseline)?.into_iter().enumerate() {
                // The copies differ or not whatever the values.
                let baseline = Baseline { twin: baseline.twin.clone().filter(|_| index == 0), ..baseline.clone() };
                plans.push(self.plan(runner, (&candidate, &chart), &baseline, variant, &config, &selection)?);
            }
        }
        Ok((plans, selection))
    }

    fn plan(
        &self,
        runner: &Runner,
        (candidate, chart): (&ChartRef, &Chart),
        baseline: &Baseline,
        variant: Variant,
        config: &Config,
        selection: &Selection,
    ) -> Result<Arc<Plan>> {
        let mut draft = Draft::new(runner, &chart.info.name, Default::default(), &self.release, config)?;
        let same_as = baseline.twin.as_ref().map(ChartRef::expose);
        draft.install(Deliver { chart: deliver(&baseline.chart).chart, same_as, ..variant.before })?;
        let upgrade = Deliver { chart: deliver(candidate).chart, ..variant.after };
        draft.upgrade("upgrade", upgrade.clone())?;
        draft.upgrade("repeat", Deliver::default())?;
        draft.rollback();
        // The uninstall must be the new version's.
        draft.upgrade("roll-forward", upgrade)?;
        draft.uninstall();
        draft.scenario.not_checked = baseline.unchecked.clone();
        let name = format!("{} {} to {}{}", chart.info.name, baseline.version, chart.info.version, variant.label);
        Ok(draft.finish(name, &selection.engines)?)
    }
}
