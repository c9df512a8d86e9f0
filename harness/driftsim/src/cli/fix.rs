//! `driftsim fix`.

use std::num::NonZeroUsize;

use anyhow::Result;
use driftsim_core::{InputError, judge::Verdict, report::Report};
use driftsim_host::process::interrupt_on_signals;

use super::{
    flags::{Format, ReleaseFlags, RunFlags, UpgradeFlags, hiding},
    output,
};
use crate::{progress::Progress, runner::Runner, workflows::fix};

/// The arguments of `driftsim fix`.
#[derive(Debug, clap::Args)]
#[command(mut_args(hiding(&["shard", "repeat"])))]
pub struct FixArgs {
    /// A folder, a .tgz, oci://HOST/PATH/CHART@VERSION, https://HOST/REPO#CHART@VERSION, git+URL#PATH@REF or release:NAME
    from: String,
    /// The same, or just @VERSION
    to: String,
    /// Roll back before the uninstall
    #[arg(long)]
    rollback: bool,
    /// Give up after this many trials for each engine and version
    #[arg(long, value_name = "N", default_value = "20")]
    limit: NonZeroUsize,
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    upgrading: UpgradeFlags,
    #[command(flatten)]
    running: RunFlags,
}

impl FixArgs {
    pub fn run(self, offline: bool) -> Result<Verdict> {
        let Self { from, to, rollback, limit, release, upgrading, running } = self;
        let format = running.reporting.format;
        let verbose = running.reporting.verbose;
        running.refuse_fan_out("fix")?;
        if matches!(format, Format::Junit | Format::Html) {
            let error = InputError::new("`fix` prints text, Markdown or JSON");
            return Err(error.help("--out saves the report of its trials in every format").into());
        }
        interrupt_on_signals()?;
        if let Some(out) = &running.out {
            output::clear(out)?;
        }
        let mut options = running.options(offline);
        // Most of the search's trials fail, and on a reused control plane each of those would run twice.
        options.no_reuse = true;
        // A trial that is kept has no uninstall, and so would judge a route by less than `upgrade` does.
        options.provision.keep = false;
        options.skip_controls = true;
        let runner = Runner::new(options, Progress::on_stderr())?;
        let release = upgrading.with(release);
        let fix = fix::Fix { from, to, rollback, limit, release, selection: running.selection() };
        let fixed = fix.run(&runner)?;
        let report = Report::new(fixed.reports.clone(), Vec::new());
        output::print(&match format {
            Format::Json => fix::json(&fixed.answers, &report)?,
            Format::Markdown => fix::markdown(&fixed.answers, verbose),
            _ => fix::text(&fixed.answers, verbose),
        })?;
        if let Some(out) = &running.out {
            output::save(&report, verbose, out)?;
            crate::saving::write(&out.join(output::FIX_FILE), &fix::markdown(&fixed.answers, true))?;
        }
        fix.save(&runner, &fixed)?;
        if running.clusters.keep {
            runner.keeping().run(&fixed.decisive)?;
        }
        Ok(fixed.verdict())
    }
}
