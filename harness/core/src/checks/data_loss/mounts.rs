//! Which volumes a workload mounts, and which workload took another's place.

use serde_json::Value;

use crate::{
    history::State,
    object::{
        Object, ObjectKey,
        views::{ClaimView, ContainerView, MountView, PodView, VolumeView},
    },
};

/// One volume in one container.
pub(super) struct Mount<'r> {
    pub workload: &'r Object,
    pub volume: &'r str,
    pub source: MountSource<'r>,
    /// Where the container has the volume; empty for a claim that the pod holds and no container mounts.
    pub path: &'r str,
    pub sub_path: &'r str,
    pub read_only: bool,
    /// The container; one without any field for a claim that no container mounts.
    pub container: ContainerView<'r>,
}

/// What is behind a mounted volume.
pub(super) enum MountSource<'r> {
    /// The claim of this name.
    Claim(&'r str),
    /// An entry of a StatefulSet's `volumeClaimTemplates`.
    ClaimTemplate(ClaimView<'r>),
    /// Any other entry of `volumes`.
    Other(VolumeView<'r>),
}

impl<'r> Mount<'r> {
    fn new(
        workload: &'r Object,
        pod: PodView<'r>,
        name: &'r str,
        container: ContainerView<'r>,
        mount: MountView<'r>,
    ) -> Self {
        let template = workload.as_workload().claim_templates().find(|template| template.name() == name);
        let volume = pod.volumes().find(|volume| volume.name() == name).unwrap_or(VolumeView(&Value::Null));
        let source = template.map(MountSource::ClaimTemplate).or(volume.claim_name().map(MountSource::Claim));
        Self {
            workload,
            volume: name,
            source: source.unwrap_or(MountSource::Other(volume)),
            path: mount.mount_path().unwrap_or(mount.device_path()).trim_end_matches('/'),
            sub_path: mount.sub_path().unwrap_or(mount.sub_path_expression()).trim_end_matches('/'),
            read_only: mount.is_read_only() || volume.is_claim_read_only(),
            container,
        }
    }

    /// Whether a pod of the workload gets `claim` here, now or once it is scaled up.
    pub fn uses(&self, claim: &ObjectKey) -> bool {
        claim.is("", "PersistentVolumeClaim")
            && claim.namespace.as_deref() == self.workload.namespace()
            && match self.source {
                MountSource::Claim(name) => claim.name == name,
                MountSource::ClaimTemplate(_) => (claim.name.strip_prefix(&self.claim_prefix()))
                    .and_then(|ordinal| ordinal.parse::<u64>().ok())
                    .is_some_and(|ordinal| ordinal >= self.first_ordinal()),
                MountSource::Other(_) => false,
            }
    }

    /// The claim of the workload's first pod.
    pub fn first_claim(&self) -> Option<ObjectKey> {
        let name = match self.source {
            MountSource::Claim(name) => name.into(),
            MountSource::ClaimTemplate(_) => format!("{}{}", self.claim_prefix(), self.first_ordinal()),
            MountSource::Other(_) => return None,
        };
        Some(ObjectKey::new("", "PersistentVolumeClaim", self.workload.namespace(), &name))
    }

    fn claim_prefix(&self) -> String {
        format!("{}-{}-", self.volume, self.workload.name())
    }

    fn first_ordinal(&self) -> u64 {
        self.workload.as_workload().first_ordinal()
    }
}

/// A workload's mounts: those of ordinary containers, then those of init containers, then the claims that none mounts.
pub(super) fn mounts(workload: &Object) -> Vec<Mount<'_>> {
    let Some(pod) = workload.pod() else { return Vec::new() };
    let mut found = Vec::new();
    for container in pod.containers().chain(pod.init_containers()) {
        found.extend(container.mounts().map(|mount| Mount::new(workload, pod, mount.volume(), container, mount)));
    }
    let templates = workload.as_workload().claim_templates().map(ClaimView::name);
    for name in templates.chain(pod.volumes().map(VolumeView::name)) {
        let held = Mount::new(workload, pod, name, ContainerView(&Value::Null), MountView(&Value::Null));
        if held.first_claim().is_some() && found.iter().all(|mount| mount.volume != held.volume) {
            found.push(held);
        }
    }
    found
}

/// The workload in `new` that `workload`, one of `old`, came back as. `None` if it was simply removed.
pub(super) fn successor<'r>(
    workload: &Object,
    old: &[&Object],
    new: &[&'r Object],
    state: &State,
) -> Option<&'r Object> {
    let is_among = |list: &[&Object], one: &Object| list.iter().any(|other| other.key() == one.key());
    if let Some(same) = new.iter().find(|one| one.key() == workload.key()) {
        return Some(same);
    }
    let added = new.iter().filter(|one| !is_among(old, one));
    let (best, successor) =
        added.filter_map(|one| Some((similarity(workload, one, state)?, *one))).max_by_key(|(score, _)| *score)?;
    let mut removed = old.iter().filter(|one| !is_among(new, one));
    removed.all(|other| similarity(other, successor, state) <= Some(best)).then_some(successor)
}

/// How much speaks for one workload being another under a new name or kind. The likelier match is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Similarity {
    /// Three for the same role, and one each for the same image, container name and mount path.
    points: usize,
    /// How many labels of the pods agree.
    labels: usize,
}

/// How alike two workloads are. `None` unless `new` is `old` under another name or kind.
fn similarity(old: &Object, new: &Object, state: &State) -> Option<Similarity> {
    let old_pod = old.pod()?;
    let new_pod = new.pod()?;
    let selects_both = |service: &&Object| {
        service.kind() == "Service"
            && service.namespace() == old.namespace()
            && service.as_service().picks(old_pod)
            && service.as_service().picks(new_pod)
    };
    let selector = old.as_workload().selector();
    let same_role = old.name() == new.name()
        || (selector.is_object() && selector == new.as_workload().selector())
        || state.values().any(selects_both);
    // Sidecars are alike in many workloads, so only the containers that hold the data are compared.
    let data: Vec<Mount> = mounts(old).into_iter().filter(|mount| mount.first_claim().is_some()).collect();
    let is_ordinary = |container: &ContainerView| old_pod.containers().any(|own| own == *container);
    let mut holders: Vec<ContainerView> = data.iter().map(|mount| mount.container).filter(is_ordinary).collect();
    if holders.is_empty() {
        holders.extend(old_pod.containers().next());
    }
    let image =
        holders.iter().any(|holder| new_pod.containers().any(|other| holder.image_name() == other.image_name()));
    let name = holders.iter().any(|holder| new_pod.containers().any(|other| holder.name() == other.name()));
    let path = mounts(new).iter().any(|mount| data.iter().any(|own| own.path == mount.path));
    let alike = same_role || (path && (image || name)) || (image && name && old.kind() == new.kind());
    let old_labels = old_pod.labels().as_object().into_iter().flatten();
    alike.then(|| Similarity {
        points: 3 * usize::from(same_role) + usize::from(image) + usize::from(name) + usize::from(path),
        labels: old_labels.filter(|(key, value)| new_pod.labels()[key] == **value).count(),
    })
}
