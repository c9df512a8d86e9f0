//! Creates and removes a kind cluster.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use driftsim_core::{
    object::text,
    plan::{Plan, version_fits},
    recording::{Actor, Fidelity},
    scenario::ApiServerSettings,
};
use driftsim_host::{
    clock::{Clock, Wait},
    process::{Workspace, check_interrupted},
    programs::{Program, Programs},
};

use super::{
    companions::Companions,
    config,
    dns::{await_dns, hurry_dns},
    docker,
    images::{self, WantedImage},
    seal::{runtime_setting, seal_dns, seal_node},
};
use crate::{
    access::Access,
    api::Api,
    authority::Authority,
    credentials::{AUDIT_LOG, Tokens, audit_policy},
    mirror::Mirror,
    simulation::Simulation,
    state_file::{Record, StateFile},
};

const LIMIT: Duration = Wait::KindCommand.unscaled();
/// The pause before an interrupted start is cleaned up. Docker finishes making a container even if the client that
/// asked for it is killed.
const AFTERMATH: Duration = Duration::from_secs(2);

/// A running kind cluster. Dropping it removes the node and its companions.
pub struct KindCluster {
    pub name: String,
    /// The program `kind`.
    program: PathBuf,
    /// The images that the node has been given or is left to pull, each with whether it was given.
    images: Mutex<BTreeMap<String, bool>>,
    companions: Companions,
    state: StateFile,
}

impl KindCluster {
    /// Creates the cluster, loads the images, starts the companions, and returns once names resolve.
    pub fn start(
        programs: &Programs,
        node_image: Option<String>,
        images: &[String],
        allow_egress: bool,
        plan: &Plan,
        kubernetes: Option<&str>,
    ) -> Result<(Self, Access)> {
        let engine = docker::version()?;
        let image = node_image.map_or_else(|| config::node_image(kubernetes), Ok)?;
        let scenario = &plan.file.scenario;
        for image in scenario.companions.values().map(|companion| &companion.image).chain([&image]) {
            let allowed = !programs.offline() || docker::has_image(image)?;
            ensure!(allowed, "Docker does not have the image {image}, and --offline forbids pulling it");
        }
        let program = programs.get(Program::Kind, None)?;
        let workspace = Workspace::new()?;
        let archive = save_images(scenario.images.iter().chain(images).collect(), &workspace)?;

        let tokens = Tokens::new()?;
        let name = format!("driftsim-{}", hex::encode(getrandom::u32().map_err(anyhow::Error::msg)?.to_be_bytes()));
        let state =
            StateFile::create(programs.cache(), &Record::Kind { name: name.clone(), docker_host: docker::host() })?;
        let mut kind = Self {
            name,
            program: program.path.clone(),
            images: Mutex::default(),
            companions: Companions::default(),
            state,
        };
        let (authority, port) = kind.create(&program.path, &image, &scenario.api_server, &tokens, &workspace)?;
        let apis = tokens.connect(&workspace, &authority, port)?;
        let api = &apis[&Actor::Kubernetes];
        let version = api.server_version()?;
        ensure!(
            kubernetes.is_none_or(|wanted| version_fits(wanted, &version)),
            "the node image {image} holds Kubernetes {version}, not {}",
            kubernetes.unwrap_or_default()
        );
        if !allow_egress {
            seal_dns(api)?;
        }
        hurry_dns(api)?;
        if let Some(archive) = archive {
            let load = docker::command(&program.path).args(["load", "image-archive"]).flag("name", &kind.name);
            load.arg(&archive).read(LIMIT)?;
            fs::remove_file(archive)?;
            let named = scenario.images.iter().chain(images).map(|image| (image.clone(), true));
            kind.images = Mutex::new(named.collect());
        }
        for (name, companion) in &scenario.companions {
            let started = kind.companions.start(&kind.name, name, companion, &workspace);
            started.with_context(|| format!("cannot start the companion {name}"))?;
        }

        if !allow_egress {
            seal_node(&kind.name, &kind.companions.addresses(), !programs.offline())?;
        }
        let mirror = Mirror::start(&apis[&Actor::Harness])?;
        await_dns(&mirror).inspect_err(|_| mirror.stop())?;
        let simulation =
            Simulation::new(Clock::from_env()?, Fidelity::RealPods, true, api.clone(), mirror, Authority::new()?);
        let versions = [("kind", program.version), ("docker", engine), ("kube-apiserver", version.clone())];
        let programs: BTreeMap<_, _> = versions.map(|(name, version)| (name.into(), version)).into();
        Ok((kind, Access { apis, version, programs, simulation, workspace }))
    }

    /// Runs `kind create cluster`. Returns the API server's certificate authority and its port on loopback.
    fn create(
        &self,
        kind: &Path,
        image: &str,
        features: &ApiServerSettings,
        tokens: &Tokens,
        workspace: &Workspace,
    ) -> Result<(String, u16)> {
        workspace.write("cluster/tokens.csv", tokens.file())?;
        workspace.write("cluster/audit-policy.json", audit_policy().to_string())?;
        // If the API server made the log, it would belong to root.
        workspace.write(AUDIT_LOG, "")?;
        let runtime = workspace.write("containerd.conf", runtime_setting())?;
        let settings = workspace
            .write("kind.json", config::cluster(&workspace.dir("cluster")?, &runtime, features).to_string())?;
        let kubeconfig = workspace.path().join("kind.kubeconfig");
        let create = (docker::command(kind).args(["create", "cluster"]).flag("name", &self.name))
            .flag("image", image)
            .flag("config", settings)
            .flag("kubeconfig", &kubeconfig);
        let created = create.output(LIMIT);
        if check_interrupted().is_err() {
            std::thread::sleep(AFTERMATH);
        }
        let created = created?;
        ensure!(created.success(), "kind cannot create a cluster from {image}:\n{}", errors(&created.stderr));
        let written = serde_json::to_value(kube::config::Kubeconfig::read_from(kubeconfig)?)?;
        let cluster = &written["clusters"][0]["cluster"];
        let authority = String::from_utf8(BASE64_STANDARD.decode(text(&cluster["certificate-authority-data"]))?)?;
        let port = text(&cluster["server"]).rsplit(':').next().and_then(|port| port.parse().ok());
        Ok((authority, port.context("kind's kubeconfig names no port")?))
    }

    /// Loads those of the images that Docker can get, once each. Returns the names of all that the node has been given.
    pub fn load(&self, mut wanted: Vec<WantedImage>, workspace: &Workspace) -> Result<Vec<String>> {
        let mut known = self.images.lock().unwrap();
        wanted.retain(|image| !known.contains_key(&image.name));
        let loaded = images::load(&self.program, &self.name, &wanted, &workspace.path().join("images.tar"))?;
        known.extend(wanted.into_iter().map(|image| (image.name.clone(), loaded.contains(&image.name))));
        Ok(known.iter().filter(|(_, is_given)| **is_given).map(|(name, _)| name.clone()).collect())
    }

    /// Gives pods in `namespace` the companions' names.
    pub fn introduce_companions(&self, api: &Api, namespace: &str) -> Result<()> {
        self.companions.introduce(api, namespace)
    }
}

impl Drop for KindCluster {
    fn drop(&mut self) {
        self.companions = Companions::default();
        match docker::remove(&self.name, docker::host()) {
            Ok(()) => self.state.close(),
            Err(error) => driftsim_host::stderr::say(format!(
                "warning: kind cluster {} is left, for `driftsim clean`: {error:#}",
                self.name
            )),
        }
    }
}

/// Saves the images to load into one archive. This comes first, so that a missing image is told before a cluster is
/// made. A name without a tag stands for all its tags.
fn save_images(images: Vec<&String>, workspace: &Workspace) -> Result<Option<PathBuf>> {
    if images.is_empty() {
        return Ok(None);
    }
    let archive = workspace.path().join("images.tar");
    let saved = docker::command("docker").arg("save").flag("output", &archive).arg("--").args(&images).output(LIMIT)?;
    let names: Vec<&str> = images.iter().map(|image| image.as_str()).collect();
    ensure!(
        saved.success(),
        "cannot take {} from Docker: {}\n  help: build or pull it first",
        names.join(", "),
        saved.stderr.trim()
    );
    Ok(Some(archive))
}

/// Picks the error lines from kind's output, which also holds hundreds of lines of kubeadm's log and a stack trace.
fn errors(output: &str) -> String {
    let is_error = |line: &&str| {
        ["ERROR", "error", "docker:", "Command Output: Error"].iter().any(|start| line.starts_with(start))
    };
    let errors: Vec<&str> = output.lines().filter(is_error).collect();
    if errors.is_empty() { output.trim().into() } else { errors.join("\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "CI: downloads kind"]
    fn the_pinned_kind_installs_and_runs() {
        let programs = Programs::from_env(false, Default::default()).unwrap();
        let kind = programs.get(Program::Kind, None).unwrap();
        assert!(docker::command(&kind.path).arg("--version").read(LIMIT).unwrap().contains(&kind.version));
    }
}
