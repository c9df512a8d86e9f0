//! Views of a pod, or of a workload's pod template, and of its parts.

use serde_json::Value;

use super::{ViewList, view};
use crate::object::Object;

impl Object {
    /// The keys that lead to the object's pod template; no keys for a pod. `None` for a kind that runs no pods.
    pub fn pod_keys(&self) -> Option<&'static [&'static str]> {
        match (self.group(), self.kind()) {
            ("", "Pod") => Some(&[]),
            ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
                Some(&["spec", "template"])
            }
            ("batch", "CronJob") => Some(&["spec", "jobTemplate", "spec", "template"]),
            _ => None,
        }
    }

    /// The object itself if it is a pod, or its pod template if it is a workload.
    pub fn pod(&self) -> Option<PodView<'_>> {
        let whole: &Value = self;
        self.pod_keys()?.iter().try_fold(whole, |value, key| value.get(key)).map(PodView)
    }
}

view! {
    /// A pod or a pod template.
    PodView from as_pod {
        labels: &'a Value = "metadata"/"labels";
        annotations: &'a Value = "metadata"/"annotations";
        init_containers: ViewList<'a, ContainerView<'a>> = "spec"/"initContainers";
        containers: ViewList<'a, ContainerView<'a>> = "spec"/"containers";
        volumes: ViewList<'a, VolumeView<'a>> = "spec"/"volumes";
        restart_policy: &'a str = "spec"/"restartPolicy";
        has_host_network: bool = "spec"/"hostNetwork";
        account: Option<&'a str> = "spec"/"serviceAccountName";
        deprecated_account: Option<&'a str> = "spec"/"serviceAccount";
        /// The user of the containers that name none.
        user: Option<u64> = "spec"/"securityContext"/"runAsUser";
        /// Whether the containers that do not say so themselves must not run as root.
        forbids_root: bool = "spec"/"securityContext"/"runAsNonRoot";
        pull_secrets: ViewList<'a, &'a Value> = "spec"/"imagePullSecrets";
        node_name: Option<&'a str> = "spec"/"nodeName";
        node_selector: &'a Value = "spec"/"nodeSelector";
        required_node_affinity: &'a Value =
            "spec"/"affinity"/"nodeAffinity"/"requiredDuringSchedulingIgnoredDuringExecution";
        required_pod_affinity: &'a Value =
            "spec"/"affinity"/"podAffinity"/"requiredDuringSchedulingIgnoredDuringExecution";
        required_anti_affinity: ViewList<'a, AffinityTermView<'a>> =
            "spec"/"affinity"/"podAntiAffinity"/"requiredDuringSchedulingIgnoredDuringExecution";
        phase: &'a str = "status"/"phase";
    }
}

impl<'a> PodView<'a> {
    /// The init containers and then the others, which is the order in which they start.
    pub fn all_containers(self) -> impl Iterator<Item = ContainerView<'a>> {
        self.init_containers().chain(self.containers())
    }

    /// The ports that the containers list. A container may listen on others too.
    pub fn ports(self) -> impl Iterator<Item = ContainerPortView<'a>> {
        self.all_containers().flat_map(ContainerView::ports)
    }

    pub fn has_port_named(self, name: &str) -> bool {
        self.ports().any(|port| port.name() == Some(name))
    }

    /// The containers' mounts of one volume. The kubelet does not set up a volume that has none.
    pub fn mounts_of(self, volume: &'a str) -> impl Iterator<Item = MountView<'a>> {
        self.all_containers().flat_map(ContainerView::mounts).filter(move |mount| mount.volume() == volume)
    }

    /// Whether one of the pod's containers must not run as root, and leaves its user to the image.
    pub fn relies_on_image_user(self, container: ContainerView) -> bool {
        container.forbids_root().as_bool().unwrap_or(self.forbids_root()) && container.user().or(self.user()).is_none()
    }

    /// Whether the pod is meant to keep running, unlike a Job's or a hook's.
    pub fn runs_for_ever(self) -> bool {
        !matches!(self.restart_policy(), "Never" | "OnFailure")
    }

    /// Whether the pod has every label of a plain map, such as a Service's selector. `false` if there is no map.
    pub fn has_labels(self, wanted: &Value) -> bool {
        wanted.as_object().is_some_and(|wanted| wanted.iter().all(|(name, value)| self.labels()[name] == *value))
    }
}

view! {
    /// A container or an init container.
    ContainerView {
        name: &'a str = "name";
        image: Option<&'a str> = "image";
        ports: ViewList<'a, ContainerPortView<'a>> = "ports";
        volume_mounts: ViewList<'a, MountView<'a>> = "volumeMounts";
        volume_devices: ViewList<'a, MountView<'a>> = "volumeDevices";
        user: Option<u64> = "securityContext"/"runAsUser";
        /// Null where the pod's setting counts.
        forbids_root: &'a Value = "securityContext"/"runAsNonRoot";
        pull_policy: &'a str = "imagePullPolicy";
    }
}

impl<'a> ContainerView<'a> {
    /// The container's uses of volumes, as file systems and as block devices.
    pub fn mounts(self) -> impl Iterator<Item = MountView<'a>> {
        self.volume_mounts().chain(self.volume_devices())
    }

    /// The image's name without registry, folders, tag and digest, which an upgrade is expected to change.
    pub fn image_name(self) -> &'a str {
        let name = self.image().unwrap_or_default().rsplit('/').next().unwrap_or_default();
        name.split([':', '@']).next().unwrap_or_default()
    }

    pub fn image_tag(self) -> Option<&'a str> {
        let name = self.image()?.split('@').next()?.rsplit('/').next()?;
        name.split_once(':').map(|(_, tag)| tag)
    }
}

view! {
    /// A port that a container lists.
    ContainerPortView {
        name: Option<&'a str> = "name";
        number: Option<u64> = "containerPort";
        host_port: Option<u64> = "hostPort";
        protocol: Option<&'a str> = "protocol";
    }
}

view! {
    /// An entry of a container's `volumeMounts` or `volumeDevices`.
    MountView {
        volume: &'a str = "name";
        mount_path: Option<&'a str> = "mountPath";
        device_path: &'a str = "devicePath";
        sub_path: Option<&'a str> = "subPath";
        sub_path_expression: &'a str = "subPathExpr";
        is_read_only: bool = "readOnly";
    }
}

view! {
    /// An entry of a pod's `volumes`.
    VolumeView {
        name: &'a str = "name";
        claim_name: Option<&'a str> = "persistentVolumeClaim"/"claimName";
        is_claim_read_only: bool = "persistentVolumeClaim"/"readOnly";
        projections: ViewList<'a, ProjectionView<'a>> = "projected"/"sources";
    }
}

view! {
    /// One source of a projected volume.
    ProjectionView {
        account_token: &'a Value = "serviceAccountToken";
    }
}

view! {
    /// A Secret or ConfigMap as the source of a volume.
    KeyedSourceView {
        /// The keys that become files. If none is listed, all do.
        items: ViewList<'a, KeyToPathView<'a>> = "items";
    }
}

view! {
    /// A key of a Secret or ConfigMap, and the file that it becomes in a volume.
    KeyToPathView {
        key: &'a str = "key";
        path: &'a str = "path";
    }
}

view! {
    /// One term of an affinity or anti-affinity between pods.
    AffinityTermView {
        selector: &'a Value = "labelSelector";
        /// The labels whose values the other pod must share for the term to apply.
        match_label_keys: ViewList<'a, &'a str> = "matchLabelKeys";
        topology_key: &'a str = "topologyKey";
    }
}
