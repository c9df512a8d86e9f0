//! Containers beside the node, on its Docker network.

use std::{
    net::IpAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use driftsim_core::scenario::Companion;
use driftsim_host::{
    clock::Wait,
    process::{Child, Workspace, pause},
};
use serde_json::json;

use super::docker;
use crate::api::{Api, Write};

const LIMIT: Duration = Wait::CompanionReady.unscaled();
const START_LIMIT: Duration = Wait::KindCommand.unscaled();
const LOOK: Duration = Duration::from_millis(200);

/// The companion containers of one cluster. They carry the cluster's label, and are removed with its node.
#[derive(Default)]
pub struct Companions(Vec<RunningCompanion>);

/// A container that has become ready.
struct RunningCompanion {
    name: String,
    address: IpAddr,
    ports: Vec<u16>,
    /// The process that copies the container's output into its log.
    _output: Child,
}

impl Companions {
    /// Starts a companion, and returns once it is ready. Its output goes to `logs/companion_NAME.log`.
    pub fn start(&mut self, cluster: &str, name: &str, companion: &Companion, workspace: &Workspace) -> Result<()> {
        let log = workspace.write(&format!("logs/companion_{name}.log"), "")?;
        let network = std::env::var("KIND_EXPERIMENTAL_DOCKER_NETWORK").unwrap_or_else(|_| "kind".into());
        let run = (docker::command("docker").args(["run", "--detach"]).flag("network", network))
            .flag("label", format!("{}={cluster}", docker::COMPANION_LABEL));
        // Other users can read a command line. A file cannot hold a line break, so such a value is passed on by its name.
        let (long, short): (Vec<_>, Vec<_>) = companion.env.iter().partition(|(_, value)| value.contains(['\n', '\r']));
        let lines = String::from_iter(short.iter().map(|(name, value)| format!("{name}={value}\n")));
        let run = run.flag("env-file", workspace.write(&format!("companion_{name}.env"), lines)?);
        let run = long.iter().fold(run, |run, (name, value)| run.flag("env", name).env(name, value));
        let id = run.args(["--", &companion.image]).args(&companion.args).read(START_LIMIT)?;
        let follower = docker::command("docker").args(["logs", "--follow", id.trim()]).serve(&log)?;

        let output = || String::from_utf8_lossy(&std::fs::read(&log).unwrap_or_default()).into_owned();
        let ending =
            || output().lines().last().map_or("it printed nothing".into(), |line| format!("its last line: {line}"));
        let started = Instant::now();
        let address = loop {
            let Some(address) = address_of(id.trim())? else {
                // The follower ends once it has written all that the container printed.
                let _ = follower.wait(LIMIT);
                bail!("it has exited; {}", ending());
            };
            let awaited = match &companion.ready_log {
                Some(words) => (!output().contains(words)).then(|| format!("printed `{words}`")),
                None => closed_port(cluster, address, &companion.ports)?.map(|port| format!("opened port {port}")),
            };
            match awaited {
                None => break address,
                Some(what) if started.elapsed() > LIMIT => bail!("it has not {what} after {LIMIT:?}; {}", ending()),
                Some(_) => pause(LOOK)?,
            }
        };
        self.0.push(RunningCompanion { name: name.into(), address, ports: companion.ports.clone(), _output: follower });
        Ok(())
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        self.0.iter().map(|companion| companion.address).collect()
    }

    /// Gives each companion a Service without a selector in this namespace, because the cluster's DNS does not know
    /// Docker's names.
    pub fn introduce(&self, api: &Api, namespace: &str) -> Result<()> {
        for RunningCompanion { name, address, ports, .. } in &self.0 {
            let ports: Vec<_> =
                ports.iter().map(|port| json!({"name": format!("port-{port}"), "port": port})).collect();
            let labels =
                json!({"kubernetes.io/service-name": name, "endpointslice.kubernetes.io/managed-by": "driftsim"});
            let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
            let service =
                json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": ports}});
            let slice = json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, "addressType": "IPv4",
                "endpoints": [{"addresses": [address], "conditions": {"ready": true}}], "ports": ports,
            });
            for object in [slice, service] {
                api.create(&object, Write::by("driftsim"))?
                    .with_context(|| format!("cannot name the companion {name}"))?;
            }
        }
        Ok(())
    }
}

/// Returns the first of the ports that takes no connection. It asks from the node, because not every host can reach a
/// container's address.
fn closed_port(cluster: &str, address: IpAddr, ports: &[u16]) -> Result<Option<u16>> {
    for port in ports {
        let knock = docker::in_node(cluster).args(["timeout", "2", "bash", "-c"]);
        if !knock.arg(format!(": </dev/tcp/{address}/{port}")).output(LIMIT)?.success() {
            return Ok(Some(*port));
        }
    }
    Ok(None)
}

/// Returns a container's address, or `None` once the container has stopped.
fn address_of(container: &str) -> Result<Option<IpAddr>> {
    let format = "{{if .State.Running}}{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}{{end}}";
    let said = docker::command("docker").arg("inspect").flag("format", format).arg(container).read(LIMIT)?;
    Ok(said.trim().parse().ok())
}
