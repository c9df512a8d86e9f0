//! The command line's grammar. The doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::{
    bump, bundle, clean, download, fix,
    flags::{ReleaseFlags, ReportFlags, RunFlags, ScenarioFlags, UpgradeFlags},
    gate, list, merge, new, repo, search, snapshot,
};

/// Runs Helm chart upgrades on a real Kubernetes API server and finds the faults that exit 0.
#[derive(Debug, Parser)]
#[command(name = "driftsim", version, after_help = "Exit codes: 0 passed, 1 failed, 2 bad input, 3 inconclusive.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: CliCommand,
    /// Never download a program or a chart
    #[arg(long, global = true, env = "DRIFTSIM_OFFLINE", value_parser = clap::builder::FalseyValueParser::new())]
    pub offline: bool,
}

/// The commands. The doc comment of each is its line in `--help`.
#[derive(Debug, Subcommand)]
pub enum CliCommand {
    /// Run scenario files or bundles
    Run {
        #[command(flatten)]
        scenarios: ScenarioFlags,
        #[command(flatten)]
        running: RunFlags,
    },
    /// Install one chart, upgrade to another, deliver it again and uninstall, with no scenario file
    Upgrade {
        /// A folder, a .tgz, oci://HOST/PATH/CHART@VERSION, https://HOST/REPO#CHART@VERSION or git+URL#PATH@REF; release:NAME rehearses
        /// the upgrade on a copy of that running release
        from: String,
        /// The same, or just @VERSION
        to: String,
        /// Roll back before the uninstall
        #[arg(long)]
        rollback: bool,
        #[command(flatten)]
        release: ReleaseFlags,
        #[command(flatten)]
        upgrading: UpgradeFlags,
        #[command(flatten)]
        running: RunFlags,
    },
    /// Search for steps that make a failing upgrade pass, and print them
    Fix(fix::FixArgs),
    /// Edit and delete every object of a chart, and show what each engine notices, heals or misses
    Drift {
        /// A chart, as for `upgrade`; release:NAME lists the manual changes to that running release instead
        chart: String,
        #[command(flatten)]
        release: ReleaseFlags,
        #[command(flatten)]
        running: RunFlags,
    },
    /// Save a copy of some namespaces of a cluster, without its secrets, for --snapshot
    Snapshot(snapshot::SnapshotArgs),
    /// Test the charts that have changed against their released versions
    Gate(gate::GateArgs),
    /// Test a change to a whole GitOps repository, or whether it can rebuild its cluster
    Repo(repo::RepoArgs),
    /// Test a version bump of an Argo CD Application or a Flux HelmRelease, with its own values and policies
    Bump(bump::BumpArgs),
    /// Find the released version in which a finding appears or disappears
    Bisect(search::BisectArgs),
    /// Search the released versions for an upgrade route without errors
    Path(search::PathArgs),
    /// Write a scenario to start from
    New(new::NewArgs),
    /// List scenarios and their matrix cells
    List(list::ListArgs),
    /// Join the results of shards, and show what is new or fixed against an earlier result
    Merge(merge::MergeArgs),
    /// Pack a scenario with its charts, program versions and recording into one file, without secrets
    Bundle(bundle::BundleArgs),
    /// Check scenario files without starting anything
    Validate {
        /// Scenario files, or folders to search
        #[arg(default_value = "scenarios")]
        paths: Vec<PathBuf>,
    },
    /// Judge saved recordings again, with no cluster
    Replay {
        /// The .jsonl files that --out wrote, or bundles
        #[arg(required = true)]
        recordings: Vec<PathBuf>,
        #[command(flatten)]
        reporting: ReportFlags,
    },
    /// Explain a check, or list them all
    Explain { check: Option<String> },
    /// Show which programs are present and where they come from
    Doctor,
    /// Download the programs of all engines now, for a machine without a network
    Download(download::DownloadArgs),
    /// Remove the clusters, containers and folders that killed runs and --keep left
    Clean(clean::CleanArgs),
    /// Print a script that completes driftsim's commands and flags in a shell
    Completions { shell: clap_complete::Shell },
}
