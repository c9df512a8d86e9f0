//! The node image and the configuration that kind gets.

use std::path::Path;

use driftsim_core::{InputError, plan::version_fits, scenario::ApiServerSettings};
use serde_json::{Value, json};

use super::seal::RUNTIME_SETTING;

/// The newest patch of each line for which kind publishes an image that the pinned kind can run. Oldest first.
const NODE_VERSIONS: [&str; 6] = ["1.29.14", "1.30.13", "1.31.14", "1.32.11", "1.33.7", "1.34.3"];

/// Where the node, and the API server in it, see the workspace's folder `cluster`.
pub const SHARED: &str = "/driftsim";

/// Returns the node image for a version of Kubernetes, or for the newest. A version with a patch number is taken at its
/// word.
pub fn node_image(kubernetes: Option<&str>) -> Result<String, InputError> {
    let wanted = kubernetes.map(|version| version.trim_start_matches('v'));
    let known = NODE_VERSIONS.into_iter().rfind(|known| wanted.is_none_or(|prefix| version_fits(prefix, known)));
    let version = known.or(wanted.filter(|version| semver::Version::parse(version).is_ok())).ok_or_else(|| {
        InputError::new(format!("driftsim knows no kind image of Kubernetes {}", wanted.unwrap_or_default()))
            .help(format!("use one of {}, a whole version, or --node-image", NODE_VERSIONS.join(", ")))
    })?;
    Ok(format!("kindest/node:v{version}"))
}

/// Builds kind's configuration. The folder `shared` holds the token file, the audit policy and the audit log, and
/// `runtime_setting` is a setting for the container runtime's service.
pub fn cluster(shared: &Path, runtime_setting: &Path, features: &ApiServerSettings) -> Value {
    let setting = json!({"hostPath": runtime_setting, "containerPath": RUNTIME_SETTING, "readOnly": true});
    let mut patch = json!({
        "kind": "ClusterConfiguration",
        "apiServer": {
            "extraVolumes": [{"name": "driftsim", "hostPath": SHARED, "mountPath": SHARED}],
            "extraArgs": {
                "token-auth-file": format!("{SHARED}/tokens.csv"),
                "audit-policy-file": format!("{SHARED}/audit-policy.json"),
                "audit-log-path": format!("{SHARED}/audit.jsonl"),
                "audit-log-mode": "blocking",
                // The size is in megabytes. A rotation would take lines from under the recorder.
                "audit-log-maxsize": "100000",
                // Without compaction and the cache, a quiet watch never loses its place, and a list never waits for the cache.
                "etcd-compaction-interval": "0",
                "watch-cache": "false",
            },
        },
        "controllerManager": {"extraArgs": {"leader-elect": "false", "horizontal-pod-autoscaler-sync-period": "1s"}},
        "scheduler": {"extraArgs": {"leader-elect": "false"}},
        "etcd": {"local": {"extraArgs": {"unsafe-no-fsync": "true"}}},
    });
    for (name, value) in features.flags() {
        patch["apiServer"]["extraArgs"][name] = value.into();
    }
    json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "networking": {"apiServerAddress": "127.0.0.1"},
        "nodes": [{"role": "control-plane", "extraMounts": [{"hostPath": shared, "containerPath": SHARED}, setting]}],
        "kubeadmConfigPatches": [patch.to_string()],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_picks_its_image() {
        let image = |version| node_image(version).unwrap();
        assert_eq!(image(None), "kindest/node:v1.34.3");
        assert_eq!(image(Some("1.30")), "kindest/node:v1.30.13");
        assert_eq!(image(Some("v1.35.0")), "kindest/node:v1.35.0");
        assert!(node_image(Some("1.3")).unwrap_err().to_string().contains("--node-image"));
    }
}
