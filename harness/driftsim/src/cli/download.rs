//! `driftsim download`.

use anyhow::Result;
use driftsim_core::{judge::Verdict, plan::kubernetes_upgrades, scenario::ends};
use driftsim_host::{
    process::interrupt_on_signals,
    programs::{Program, Programs},
};

use super::output;
use crate::progress::Progress;

/// The arguments of `driftsim download`.
#[derive(Debug, clap::Args)]
pub struct DownloadArgs {
    /// Also these versions of Helm
    #[arg(long, value_delimiter = ',', value_name = "VERSION")]
    helm: Vec<String>,
    /// Also these versions of Argo CD, each with the Helm and the Kustomize that it ships
    #[arg(long, value_delimiter = ',', value_name = "X.Y")]
    argocd: Vec<String>,
    /// Also these versions of Kubernetes; a range brings all that it goes through
    #[arg(long, value_delimiter = ',', value_name = "X.Y")]
    kubernetes: Vec<String>,
    /// Every pinned version of every program
    #[arg(long, conflicts_with_all = ["helm", "argocd", "kubernetes"])]
    all: bool,
    /// Also Flux's own controllers, out of their images
    #[arg(long)]
    flux_controllers: bool,
}

impl DownloadArgs {
    pub fn run(self, offline: bool) -> Result<Verdict> {
        interrupt_on_signals()?;
        let programs = Programs::from_env(offline, Progress::on_stderr().bars())?;
        let both_ends =
            |ranges: &[String]| Vec::from_iter(ranges.iter().flat_map(|range| ends(range)).map(String::from));
        let more = |program| match program {
            _ if self.all => programs.pinned_versions(program),
            Program::Helm => both_ends(&self.helm),
            Program::ArgoCd => both_ends(&self.argocd),
            Program::KubeApiserver | Program::KubeControllerManager | Program::KubeScheduler => {
                let between = self.kubernetes.iter().flat_map(|range| kubernetes_upgrades(range));
                both_ends(&self.kubernetes).into_iter().chain(between).collect()
            }
            _ => Vec::new(),
        };
        for program in [Program::Helm, Program::ArgoCd, Program::KubeApiserver] {
            more(program).iter().try_for_each(|version| programs.check_version(program, version))?;
        }
        let lines = programs.download(&more, self.flux_controllers)?.join("\n");
        output::print(&format!("{lines}\n\nCopy {} to the other machine.\n", programs.cache().display()))?;
        Ok(Verdict::Pass)
    }
}
