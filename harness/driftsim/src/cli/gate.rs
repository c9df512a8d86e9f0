//! `driftsim gate`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::Result;
use driftsim_core::{
    InputError,
    judge::Verdict,
    report::{counted, inert_json, printable, table},
};
use driftsim_host::sources::Range;
use serde_json::{Value, json};

use super::{
    flags::{Format, ReleaseFlags, RunFlags},
    output,
    run::runner,
};
use crate::{
    trial::Trial,
    workflows::gate::{self, PlannedGate},
};

/// The arguments of `driftsim gate`.
#[derive(Debug, clap::Args)]
pub struct GateArgs {
    /// The charts' folders [default: the charts that have changed, and those that depend on them]
    charts: Vec<PathBuf>,
    /// Every chart of the repository, changed or not
    #[arg(long, conflicts_with = "charts")]
    all: bool,
    /// Compare with this git commit [default: the target branch]
    #[arg(long, value_name = "REF")]
    since: Option<String>,
    /// chart-testing's config file [default: where ct looks, or the one that a workflow gives it]
    #[arg(long, value_name = "FILE")]
    ct_config: Option<PathBuf>,
    /// Where they are published: https://HOST/REPO[#CHART], oci://HOST/PATH/[CHART] or git+URL#PATH [default: their git tags]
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
    /// Only these ci/*-values.yaml files, such as `ha` or 'ingress-*'
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    ci: Vec<String>,
    /// Fail on the findings that the target branch has too
    #[arg(long)]
    strict: bool,
    /// List the trials, and run none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    running: RunFlags,
}

impl GateArgs {
    pub fn run(self, offline: bool) -> Result<Verdict> {
        let Self {
            charts,
            all,
            since,
            ct_config,
            from,
            last,
            versions,
            prereleases,
            ci,
            strict,
            dry_run,
            release,
            running,
        } = self;
        if dry_run && !matches!(running.reporting.format, Format::Text | Format::Json) {
            return Err(InputError::new("--dry-run lists the trials as text or as JSON").into());
        }
        let here = ".".into();
        let release = release.into();
        let selection = running.selection();
        let options = gate::Gate {
            charts,
            here,
            all,
            since,
            pull_request: std::env::var("GITHUB_BASE_REF").ok().filter(|name| !name.is_empty()),
            ct_config,
            from,
            last,
            versions,
            prereleases,
            ci,
            strict,
            dry_run,
            release,
            selection,
        };
        let runner = runner(&running, offline)?;
        let planned = PlannedGate::of(&options, &runner)?;
        if !dry_run {
            return output::report(&planned.run(running.fan_out())?, &running.reporting, running.out.as_deref());
        }
        let (trials, _) = running.fan_out().share(planned.trials.clone());
        output::print(&match running.reporting.format {
            Format::Json => inert_json(&format!("{:#}\n", as_json(&planned, &trials))),
            _ => as_text(&planned, &trials),
        })?;
        Ok(if planned.doubts().is_empty() { Verdict::Pass } else { Verdict::Inconclusive })
    }
}

/// What `--dry-run` prints as text: a row for each scenario, then what is not tested and why.
fn as_text(planned: &PlannedGate, trials: &[Trial]) -> String {
    let row = |same: &[Trial]| {
        let cells: Vec<String> = same.iter().map(|trial| trial.cell.label()).collect();
        vec![printable(&same[0].plan.file.name), cells.join(" "), same[0].plan.steps.len().to_string()]
    };
    let header = ["Scenario", "Cells", "Steps"].map(String::from).to_vec();
    let rows = trials.chunk_by(|a, b| a.plan.file.name == b.plan.file.name).map(row);
    let rows = if trials.is_empty() { String::new() } else { table([header].into_iter().chain(rows)) };
    let not_run =
        planned.not_run.iter().map(|skipped| format!("{} is not tested: {}.", skipped.scenario, skipped.reason));
    let lines = planned.remarks.iter().cloned().chain(not_run).chain(planned.doubts());
    let lines: String = lines.map(|line| printable(&line) + "\n").collect();
    format!("{rows}{} would run.\n{lines}", counted(trials.len(), "trial"))
}

/// What `--dry-run` prints as JSON.
fn as_json(planned: &PlannedGate, trials: &[Trial]) -> Value {
    let PlannedGate { charts, not_run, remarks, accounting, .. } = planned;
    let charts =
        charts.iter().map(|chart| json!({"path": chart.dir.to_string_lossy(), "name": chart.name, "why": chart.why}));
    let entry = |trial: &Trial| {
        let steps: Vec<&String> = trial.plan.steps.iter().map(|step| &step.name).collect();
        json!({"name": trial.name(), "scenario": trial.plan.file.name, "cell": trial.cell.label(), "steps": steps})
    };
    json!({
        "version": 1, "charts": charts.collect::<Value>(), "trials": trials.iter().map(entry).collect::<Value>(),
        "not_run": not_run, "remarks": remarks, "inconclusive": planned.doubts(), "accounting": accounting,
    })
}
