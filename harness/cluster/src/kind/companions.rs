//! Containers beside the node, on its Docker network.

use std::{
    fs::File,
    io::Write as _,
    net::IpAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use driftsim_core::scenario::Companion;
use driftsim_host::{
    clock::Wait,
    process::{Workspace, pause},
};
use serde_json::json;
use testcontainers::{Container, GenericImage, ImageExt, core::logs::LogFrame, runners::SyncRunner};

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
    /// Dropping it removes the container.
    _container: Container<GenericImage>,
}

impl Companions {
    /// Starts a companion, and returns once it is ready. Its output goes to `logs/companion_NAME.log`.
    pub fn start(&mut self, cluster: &str, name: &str, companion: &Companion, workspace: &Workspace) -> Result<()> {
        let log = workspace.write(&format!("logs/companion_{name}.log"), "")?;
        let container = start_container(cluster, companion, File::options().append(true).open(&log)?)?;

        let output = || String::from_utf8_lossy(&std::fs::read(&log).unwrap_or_default()).into_owned();
        let ending =
            || output().lines().last().map_or("it printed nothing".into(), |line| format!("its last line: {line}"));
        let started = Instant::now();
        let address = loop {
            let Some(address) = address_of(container.id())? else {
                // The log may lag behind the container.
                std::fs::write(&log, [container.stdout_to_vec()?, container.stderr_to_vec()?].concat())?;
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
        self.0.push(RunningCompanion {
            name: name.into(),
            address,
            ports: companion.ports.clone(),
            _container: container,
        });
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

/// Starts a companion's container on kind's network, and copies its output into `log`.
fn start_container(cluster: &str, companion: &Companion, log: File) -> Result<Container<GenericImage>> {
    // Docker's own client pulls, because it knows every kind of login.
    if !docker::has_image(&companion.image)? {
        docker::command("docker").args(["pull", "--quiet", "--", &companion.image]).read(START_LIMIT)?;
    }
    let (repository, tag) = repository_and_tag(&companion.image);
    let network = std::env::var("KIND_EXPERIMENTAL_DOCKER_NETWORK").unwrap_or_else(|_| "kind".into());
    let request = GenericImage::new(repository, tag)
        .with_cmd(&companion.args)
        .with_network(network)
        .with_label(docker::COMPANION_LABEL, cluster)
        // By default, testcontainers publishes the image's ports on every interface of the host.
        .with_host_config_modifier(|host| host.publish_all_ports = Some(false))
        .with_log_consumer(move |frame: &LogFrame| drop((&log).write_all(frame.bytes())));
    let request = companion.env.iter().fold(request, |request, (name, value)| request.with_env_var(name, value));
    Ok(request.start()?)
}

/// Splits an image's name for testcontainers. It joins the two with a colon again, so a digest can pass for a tag.
fn repository_and_tag(image: &str) -> (&str, &str) {
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "latest"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_of_a_registry_is_no_tag() {
        assert_eq!(repository_and_tag("localhost:5000/db"), ("localhost:5000/db", "latest"));
        assert_eq!(repository_and_tag("localhost:5000/db:17"), ("localhost:5000/db", "17"));
        assert_eq!(repository_and_tag("db@sha256:ab"), ("db@sha256", "ab"));
    }
}
