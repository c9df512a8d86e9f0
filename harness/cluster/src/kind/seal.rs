//! Keeps a kind cluster's pods from reaching anything but their cluster and its companions. With production values, a
//! real pod could otherwise migrate the production database.

use std::net::IpAddr;

use anyhow::{Context, Result};
use driftsim_core::object::ObjectKey;
use driftsim_host::clock::Wait;
use serde_json::json;

use super::docker;
use crate::api::{Api, Patch, Write};

/// The group by which the firewall knows the container runtime. It must exist, and Debian has this one for dial-up users.
const RUNTIME_GROUP: &str = "dip";
/// The setting in the node that puts the runtime into that group.
pub const RUNTIME_SETTING: &str = "/etc/systemd/system/containerd.service.d/driftsim.conf";

/// CoreDNS answers for the cluster alone. Every other name does not exist: any other error would end a resolver's
/// search before it has tried the cluster's own names.
const COREFILE: &str = "cluster.local in-addr.arpa ip6.arpa {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
    }
}
. {
    template ANY ANY {
        rcode NXDOMAIN
    }
}
";

/// Returns the content of [`RUNTIME_SETTING`].
pub fn runtime_setting() -> String {
    format!("[Service]\nSupplementaryGroups={RUNTIME_GROUP}\n")
}

/// Keeps CoreDNS from passing names on, from its next start.
pub fn seal_dns(api: &Api) -> Result<()> {
    let settings = ObjectKey::new("", "ConfigMap", Some("kube-system"), "coredns");
    let patch = json!({"data": {"Corefile": COREFILE}});
    api.patch(&settings, Patch::Merge(&patch), Write::by("driftsim"))?.context("cannot configure CoreDNS").map(drop)
}

/// Puts up the node's firewall. With `may_pull`, the node itself can still reach registries.
pub fn seal_node(cluster: &str, companions: &[IpAddr], may_pull: bool) -> Result<()> {
    let script = docker::in_node(cluster).args(["bash", "-c", include_str!("seal.sh"), "seal.sh"]);
    let script = script.arg(if may_pull { RUNTIME_GROUP } else { "" }).args(companions.iter().map(ToString::to_string));
    let output = script.output(Wait::DockerCommand.unscaled())?;
    anyhow::ensure!(
        output.success(),
        "cannot seal the kind cluster's network: {}\n  help: --allow-egress runs the pods without the seal",
        output.stderr.trim()
    );
    Ok(())
}
