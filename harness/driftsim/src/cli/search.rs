//! `driftsim bisect` and `driftsim path`.

use std::num::NonZeroUsize;

use anyhow::Result;
use driftsim_core::{
    judge::Verdict,
    object::ObjectPattern,
    report::{Report, printable, table},
};
use driftsim_host::stderr::say;

use super::{
    flags::{Format, ReleaseFlags, RunFlags, hiding},
    output, run,
};
use crate::{
    runner::Runner,
    workflows::search::{self, SearchOptions, Searched},
};

/// The arguments of `driftsim bisect`.
#[derive(Debug, clap::Args)]
pub struct BisectArgs {
    /// The chart at its lowest version. Without @VERSION, its first release; a folder stands for its git tags
    from: String,
    /// The highest version: @VERSION, or a whole chart [default: the newest release]
    to: Option<String>,
    /// Only findings of this check, of any severity [default: errors]
    #[arg(long, value_name = "ID")]
    check: Option<String>,
    /// Only findings on this object, such as Deployment/web
    #[arg(long, value_name = "KIND/NAME")]
    object: Option<ObjectPattern>,
    /// Upgrade to each version from this one [default: from the lowest]
    #[arg(long, value_name = "VERSION")]
    baseline: Option<String>,
    /// Install each version by itself, with no upgrade [default: if the lowest has the finding by itself]
    #[arg(long, conflicts_with = "baseline")]
    alone: bool,
    #[command(flatten)]
    common: SearchFlags,
}

/// The arguments of `driftsim path`.
#[derive(Debug, clap::Args)]
pub struct PathArgs {
    /// The chart at the version that you run. FOLDER@VERSION is one of a folder's git tags
    from: String,
    /// The version that you want: @VERSION, or a whole chart
    to: String,
    #[command(flatten)]
    common: SearchFlags,
}

/// The flags that `bisect` and `path` share.
#[derive(Debug, clap::Args)]
#[command(mut_args(hiding(&["shard", "repeat"])))]
struct SearchFlags {
    /// Take pre-releases too
    #[arg(long)]
    prereleases: bool,
    /// Give up after this many scenarios
    #[arg(long, value_name = "N", default_value = "30")]
    limit: NonZeroUsize,
    #[command(flatten)]
    release: ReleaseFlags,
    #[command(flatten)]
    running: RunFlags,
}

impl BisectArgs {
    pub fn run(self, offline: bool) -> Result<Verdict> {
        let Self { from, to, check, object, baseline, alone, common } = self;
        let check = check.as_deref().map(str::parse).transpose()?;
        let (runner, search, running) = common.start("bisect", offline)?;
        show(&search::Bisect { from, to, check, object, baseline, alone }.run(&runner, &search)?, &running)
    }
}

impl PathArgs {
    pub fn run(self, offline: bool) -> Result<Verdict> {
        let Self { from, to, common } = self;
        let (runner, search, running) = common.start("path", offline)?;
        show(&search::PathSearch { from, to }.run(&runner, &search)?, &running)
    }
}

impl SearchFlags {
    /// Makes the runner and the search's settings, and hands back the flags that printing the answer needs.
    fn start(self, command: &str, offline: bool) -> Result<(Runner, SearchOptions, RunFlags)> {
        let Self { prereleases, limit, release, running } = self;
        running.refuse_fan_out(command)?;
        let search = SearchOptions { prereleases, limit, release: release.into(), selection: running.selection() };
        Ok((run::runner(&running, offline)?, search, running))
    }
}

/// Prints a search's answer and its trials in the chosen format, and saves what the flags ask for.
fn show(searched: &Searched, running: &RunFlags) -> Result<Verdict> {
    let Searched { attempts, answer, .. } = searched;
    let all = Report::new(attempts.iter().flat_map(|attempt| attempt.reports.clone()).collect(), Vec::new());
    let sentences: String = answer.sentences.iter().map(|sentence| printable(sentence) + "\n").collect();
    match running.reporting.format {
        Format::Json => {
            let mut document = serde_json::to_value(&all)?;
            let (key, found) = &answer.json;
            document[key] = found.clone();
            document[key]["summary"] = answer.sentences.join(" ").into();
            output::print(&format!("{document:#}\n"))?;
        }
        Format::Text => {
            let shown = searched.decisive().map(|attempt| Report::new(attempt.reports.clone(), Vec::new()));
            output::report(shown.as_ref().unwrap_or(&all), &running.reporting, None)?;
            let rows = attempts.iter().zip(&answer.results).map(|(attempt, result)| [&attempt.plan.file.name, result]);
            let rows = rows.map(|row| row.map(|cell| printable(cell)).to_vec());
            let header = vec!["Tried".into(), "Result".into()];
            output::print(&format!("\n{}{sentences}", table([header].into_iter().chain(rows))))?;
        }
        _ => {
            output::report(&all, &running.reporting, None)?;
            sentences.lines().for_each(say);
        }
    }
    if let Some(out) = &running.out {
        output::save(&all, running.reporting.verbose, out)?;
    }
    searched.save()?;
    Ok(answer.verdict)
}
