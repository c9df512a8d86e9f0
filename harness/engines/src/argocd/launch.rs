//! Chooses Argo CD's programs and starts them on a cluster.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, sync::Arc};

use anyhow::Result;
use driftsim_cluster::Cluster;
use driftsim_core::recording::EngineFacts;
use driftsim_host::{
    process::Network,
    programs::{Program, Programs},
};

use super::{
    instance::Instance,
    parameters::Parameters,
    repository::find_git,
    servers::ServerBinaries,
    settings::{self, ArgoCdConfig},
    source::RenderTools,
};
use crate::{
    contract::{Description, ForcedPass},
    exposure::exposure,
    helm::Helm,
};

const WITHOUT_ISOLATION: &str = "other users of this machine can have the repo server render your charts and values, \
    the controller's metrics are open to the network, and a killed controller can leave Secrets in /dev/shm";

const SYNCED: &str = "The first delivery after the upgrade of Argo CD was an explicit sync. Sync every Application after \
    yours too: where the tracking method changes, Argo CD neither prunes nor deletes an object until it has.";

/// What Argo CD is started with.
pub(crate) struct Launch<'a> {
    /// The version of Argo CD, or `None` for the newest.
    pub(super) version: Option<&'a str>,
    /// The keys of `argocd-cm` that differ from the defaults.
    pub(super) config: ArgoCdConfig,
    pub(super) needs_kustomize: bool,
    pub(super) network: Network,
    /// The folder in which to record the repo server's calls of `helm template`.
    pub(super) spool: Option<&'a Path>,
}

/// An Argo CD that has been started.
pub(super) struct RunningArgoCd {
    pub instance: Instance,
    pub tools: RenderTools,
    pub description: Description,
}

impl Launch<'_> {
    /// Puts this version in the place of a running one, with that one's settings and Applications, which are on hold.
    /// The controller is left stopped, since one that lives through an upgrade of Kubernetes would miss its new kinds.
    pub(super) fn replace(self, running: &mut RunningArgoCd, programs: &Programs) -> Result<()> {
        running.instance.hold()?;
        if programs.get(Program::ArgoCd, self.version)?.version == running.tools.argocd_version {
            return Ok(());
        }
        let defaults = settings::default_config(&running.tools.argocd_version);
        let mut config = running.instance.config().clone();
        config.retain(|key, value| defaults.get(key) != Some(value));
        let mut new = Self { config, ..self }.start(&running.instance.cluster.clone(), programs)?;
        new.instance.servers.kill_controller();
        let mut remarks = running.description.remarks.clone();
        new.description.remarks.retain(|remark| !remarks.contains(remark));
        remarks.append(&mut new.description.remarks);
        remarks.push(SYNCED.into());
        new.description.remarks = remarks;
        *running = new;
        Ok(())
    }

    pub(super) fn start(mut self, cluster: &Arc<Cluster>, programs: &Programs) -> Result<RunningArgoCd> {
        let git = find_git()?;
        let exposed = exposure(programs, "Argo CD", WITHOUT_ISOLATION)?;
        let argocd = programs.get(Program::ArgoCd, self.version)?;
        let redis = programs.get(Program::Redis, None)?;
        let (helm, guessed) = programs.shipped_with(&argocd, Program::Helm)?;
        let helm = Helm::new(helm, cluster)?.through(&self.network);
        let kustomize = self.needs_kustomize.then(|| programs.shipped_with(&argocd, Program::Kustomize)).transpose()?;
        let kustomize = kustomize.map(|(program, _)| program);

        let parameters = Parameters::start(cluster)?;
        let paths = [("DRIFTSIM_HELM", Some(&*helm.program.path)), ("DRIFTSIM_SPOOL", self.spool)];
        let paths = paths.map(|(name, path)| (name, path.map(|path| path.display().to_string()).unwrap_or_default()));
        for (name, value) in paths.into_iter().chain(parameters.environment()) {
            self.network = self.network.with(name, value);
        }
        let helm_path =
            cluster.workspace().write(&format!("argocd/helm-{}.sh", argocd.version), include_str!("helm.sh"))?;
        fs::set_permissions(&helm_path, fs::Permissions::from_mode(0o700))?;
        let mut tools = vec![("helm", &*helm_path), ("git", &git)];
        tools.extend(kustomize.iter().map(|program| ("kustomize", &*program.path)));
        let network = &self.network;
        let isolated = exposed.is_none();
        let binaries = ServerBinaries { argocd: &argocd.path, redis: &redis.path, tools: &tools, network, isolated };
        let config = settings::default_config(&argocd.version).into_iter().chain(self.config).collect();
        let instance = Instance::start(cluster.clone(), &binaries, config, parameters)?;

        let versions = [("argocd", &argocd), ("helm", &helm.program), ("redis", &redis)].into_iter();
        let versions = versions.chain(kustomize.iter().map(|program| ("kustomize", program)));
        let description = Description {
            facts: EngineFacts::ARGO_CD,
            // Argo CD renders anew only for a new commit, so an unstable chart shows in the passes around one.
            passes: vec![ForcedPass::PLAIN, ForcedPass::NEW_COMMIT, ForcedPass::PLAIN],
            helm_version: Some(helm.program.version.clone()),
            programs: versions.map(|(name, program)| (name.into(), program.version.clone())).collect(),
            remarks: exposed.into_iter().chain(guessed).collect(),
            ..Description::default()
        };
        let kustomize = kustomize.map(|program| program.path);
        let tools = RenderTools { argocd_version: argocd.version, helm, kustomize };
        Ok(RunningArgoCd { instance, tools, description })
    }
}
