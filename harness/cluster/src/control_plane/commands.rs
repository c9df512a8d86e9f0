//! The flags and the settings files of the four programs.

use std::path::Path;

use anyhow::Result;
use driftsim_core::{recording::Actor, scenario::ApiServerSettings};
use driftsim_host::{
    process::{Command, Workspace},
    programs::Installed,
};
use serde_json::json;

use crate::{
    authority::{Authority, new_key},
    credentials::{AUDIT_LOG, audit_policy, kubeconfig_name},
    network,
    service_range::ServiceRange,
};

pub(super) const EGRESS_SOCKET: &str = "egress.sock";
/// The name of etcd's socket. etcd takes only `host:port` for a socket, and makes a file of that name in its working
/// folder.
pub(super) const ETCD_SOCKET: &str = "etcd:0";
const ETCD_PEER: &str = "unix://peer:0";

/// The controllers that run. Left out are those that need a real node or a cloud, those that would evict from a
/// simulated node, and CronJobs, which would make a verdict depend on the time of day.
const CONTROLLERS: &str = "clusterrole-aggregation,daemonset,deployment,disruption,endpoint,endpointslice,\
    ephemeral-volume,garbagecollector,horizontalpodautoscaling,job,namespace,persistentvolume-binder,pv-protection,\
    pvc-protection,replicaset,replicationcontroller,resourcequota,root-ca-cert-publisher,serviceaccount,\
    serviceaccount-token,statefulset,ttl-after-finished";
/// The controller that removes the finalizer which the API server gives every VolumeAttributesClass from 1.34 on.
const CONTROLLER_FROM_1_34: &str = "volumeattributesclass-protection-controller";

/// Writes the certificates, keys and settings that the API server reads. `users` is the text of its token file.
pub(super) fn write_settings(workspace: &Workspace, authority: &Authority, users: String) -> Result<()> {
    let egress = workspace.path().join(EGRESS_SOCKET);
    let serving = authority.issue(vec!["127.0.0.1".into(), "localhost".into()])?;
    let accounts = new_key()?;
    // `cluster` carries connections to Services and nodes, `controlplane` those to webhooks given by URL.
    let selections = ["cluster", "controlplane"].map(|name| {
        json!({"name": name, "connection": {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": egress}}}})
    });
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": selections,
    });
    for (name, content) in [
        ("ca.crt", authority.pem()),
        ("serving.crt", serving.certificate),
        ("serving.key", serving.key),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens.csv", users),
        ("audit-policy.json", audit_policy().to_string()),
        ("egress.json", egress.to_string()),
    ] {
        workspace.write(&format!("cluster/{name}"), content)?;
    }
    Ok(())
}

/// Starts the command line of a Go program. These programs live for seconds, so memory is traded for fewer collections.
fn go_program(program: &Installed, dir: &Path) -> Command {
    Command::new(&program.path).dir(dir).env("GOGC", "400")
}

pub(super) fn etcd_command(program: &Installed, dir: &Path) -> Command {
    let client = format!("unix://{ETCD_SOCKET}");
    let command = go_program(program, dir)
        .flag("listen-client-urls", &client)
        .flag("advertise-client-urls", &client)
        .flag("listen-peer-urls", ETCD_PEER)
        .flag("initial-advertise-peer-urls", ETCD_PEER)
        .flag("initial-cluster", format!("default={ETCD_PEER}"))
        .args(["--data-dir=etcd", "--unsafe-no-fsync", "--enable-grpc-gateway=true", "--logger=zap"])
        .args(["--log-level=error", "--heartbeat-interval=10", "--election-timeout=50"]);
    // etcd 3.4 refuses to start on ARM unless it is told so.
    if cfg!(target_arch = "aarch64") { command.env("ETCD_UNSUPPORTED_ARCH", "arm64") } else { command }
}

pub(super) fn api_server_command(
    program: &Installed,
    dir: &Path,
    port: u16,
    services: ServiceRange,
    features: &ApiServerSettings,
) -> Command {
    let command = go_program(program, dir)
        // A webhook without a `caBundle` is checked against the system's authorities. Ours is the only one.
        .env("SSL_CERT_FILE", dir.join("ca.crt"))
        .env("SSL_CERT_DIR", dir.join("none"))
        .flag("etcd-servers", format!("unix://{}", dir.join(ETCD_SOCKET).display()))
        .flag("secure-port", port.to_string())
        .flag("advertise-address", network::API_SERVER.to_string())
        .flag("service-cluster-ip-range", services.to_string())
        .flag("audit-log-path", dir.with_file_name(AUDIT_LOG))
        .args([
            "--bind-address=127.0.0.1",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--token-auth-file=tokens.csv",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--egress-selector-config-file=egress.json",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-mode=blocking",
            // The size is in megabytes. A rotation would take lines from under the recorder.
            "--audit-log-maxsize=100000",
            "--allow-privileged=true",
            "--endpoint-reconciler-type=none",
            // The first taints a new node for a controller that does not run here to clear. The second has a stand-in.
            "--disable-admission-plugins=TaintNodesByCondition,PersistentVolumeClaimResize",
            // The cache never catches up with etcd 3.4, and without it every list names etcd's newest revision.
            "--watch-cache=false",
            "--etcd-compaction-interval=0",
            "--etcd-count-metric-poll-period=0",
            "--etcd-db-metric-poll-interval=0",
            "--enable-priority-and-fairness=false",
            "--feature-gates=APIServerIdentity=false",
            "--profiling=false",
        ]);
    features.flags().into_iter().fold(command, |command, (name, value)| command.flag(name, value))
}

pub(super) fn scheduler_command(program: &Installed, workspace: &Workspace) -> Result<Command> {
    let settings = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": workspace.path().join(kubeconfig_name(Actor::Kubernetes)), "qps": 1000, "burst": 2000},
        "leaderElection": {"leaderElect": false},
        "podMaxBackoffSeconds": 1,
    });
    let settings = workspace.write("cluster/scheduler.json", settings.to_string())?;
    Ok(go_program(program, &workspace.dir("cluster")?).flag("config", settings).arg("--secure-port=0"))
}

pub(super) fn manager_command(program: &Installed, dir: &Path) -> Command {
    let minor = semver::Version::parse(&program.version).map_or(0, |version| version.minor);
    let controllers = if minor >= 34 { format!("{CONTROLLERS},{CONTROLLER_FROM_1_34}") } else { CONTROLLERS.into() };
    let command = go_program(program, dir).flag("controllers", controllers).args([
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=1000",
        "--kube-api-burst=2000",
        "--root-ca-file=ca.crt",
        "--service-account-private-key-file=accounts.key",
        "--horizontal-pod-autoscaler-sync-period=500ms",
        "--pvclaimbinder-sync-period=1s",
        "--flex-volume-plugin-dir=none",
    ]);
    // Streamed lists need the watch cache. The gate is unknown before 1.30 and off before 1.32.
    if minor >= 32 { command.arg("--feature-gates=WatchListClient=false") } else { command }
}
