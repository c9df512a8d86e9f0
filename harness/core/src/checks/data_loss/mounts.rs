//! Which volumes a workload mounts, and which workload took another's place.

use serde_json::Value;

use crate::{
    history::State,
    object::{Object, ObjectKey, items, text},
    pods::pod_of,
};

/// One volume in one container.
pub(super) struct Mount<'r> {
    pub workload: &'r Object,
    pub volume: &'r str,
    pub source: Source<'r>,
    /// Empty for a claim that the pod holds and no container mounts.
    pub path: &'r str,
    pub sub_path: &'r str,
    pub read_only: bool,
    pub container: &'r Value,
}

pub(super) enum Source<'r> {
    Claim(&'r str),
    /// An entry of a StatefulSet's `volumeClaimTemplates`.
    ClaimTemplate(&'r Value),
    /// Any other entry of `volumes`.
    Other(&'r Value),
}

impl<'r> Mount<'r> {
    fn new(workload: &'r Object, pod: &'r Value, name: &'r str, container: &'r Value, mount: &'r Value) -> Self {
        let template =
            items(&workload["spec"]["volumeClaimTemplates"]).iter().find(|own| own["metadata"]["name"] == name);
        let volume = items(&pod["spec"]["volumes"]).iter().find(|own| own["name"] == name).unwrap_or(&Value::Null);
        let claim = &volume["persistentVolumeClaim"];
        let either = |one: &str, other: &str| mount[one].as_str().unwrap_or(text(&mount[other])).trim_end_matches('/');
        let source = template.map(Source::ClaimTemplate).or(claim["claimName"].as_str().map(Source::Claim));
        Self {
            workload,
            volume: name,
            source: source.unwrap_or(Source::Other(volume)),
            path: either("mountPath", "devicePath"),
            sub_path: either("subPath", "subPathExpr"),
            read_only: mount["readOnly"] == true || claim["readOnly"] == true,
            container,
        }
    }

    /// Whether a pod of the workload gets `claim` here, now or once it is scaled up.
    pub fn uses(&self, claim: &ObjectKey) -> bool {
        claim.is("", "PersistentVolumeClaim")
            && claim.namespace.as_deref() == self.workload.namespace()
            && match self.source {
                Source::Claim(name) => claim.name == name,
                Source::ClaimTemplate(_) => (claim.name.strip_prefix(&self.claim_prefix()))
                    .and_then(|ordinal| ordinal.parse::<u64>().ok())
                    .is_some_and(|ordinal| ordinal >= self.first_ordinal()),
                Source::Other(_) => false,
            }
    }

    /// The claim of the workload's first pod.
    pub fn first_claim(&self) -> Option<ObjectKey> {
        let name = match self.source {
            Source::Claim(name) => name.into(),
            Source::ClaimTemplate(_) => format!("{}{}", self.claim_prefix(), self.first_ordinal()),
            Source::Other(_) => return None,
        };
        Some(ObjectKey::new("", "PersistentVolumeClaim", self.workload.namespace(), &name))
    }

    fn claim_prefix(&self) -> String {
        format!("{}-{}-", self.volume, self.workload.name())
    }

    fn first_ordinal(&self) -> u64 {
        self.workload["spec"]["ordinals"]["start"].as_u64().unwrap_or_default()
    }
}

/// Those of ordinary containers come first.
pub(super) fn mounts(workload: &Object) -> Vec<Mount<'_>> {
    let Some((_, pod)) = pod_of(workload) else { return Vec::new() };
    let templates = items(&workload["spec"]["volumeClaimTemplates"]);
    let volumes = items(&pod["spec"]["volumes"]);
    let at = |name, container, mount| Mount::new(workload, pod, name, container, mount);
    let mut found = Vec::new();
    for container in items(&pod["spec"]["containers"]).iter().chain(items(&pod["spec"]["initContainers"])) {
        let own = items(&container["volumeMounts"]).iter().chain(items(&container["volumeDevices"]));
        found.extend(own.map(|mount| at(text(&mount["name"]), container, mount)));
    }
    for volume in templates.iter().map(|template| &template["metadata"]).chain(volumes) {
        let held = at(text(&volume["name"]), &Value::Null, &Value::Null);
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

/// `None` unless `new` is `old` under another name or kind. Else how much speaks for that, and how many labels agree.
fn similarity(old: &Object, new: &Object, state: &State) -> Option<(usize, usize)> {
    let old_pod = pod_of(old)?.1;
    let new_pod = pod_of(new)?.1;
    let old_labels = &old_pod["metadata"]["labels"];
    let new_labels = &new_pod["metadata"]["labels"];
    let selects_both = |service: &&Object| {
        let selector = service["spec"]["selector"].as_object().filter(|selector| !selector.is_empty());
        service.kind() == "Service"
            && service.namespace() == old.namespace()
            && selector
                .is_some_and(|all| all.iter().all(|(key, own)| old_labels[key] == *own && new_labels[key] == *own))
    };
    let selector = &old["spec"]["selector"];
    let same_role = old.name() == new.name()
        || (selector.is_object() && *selector == new["spec"]["selector"])
        || state.values().any(selects_both);
    // Sidecars are alike in many workloads, so only the containers that hold the data are compared.
    let data: Vec<Mount> = mounts(old).into_iter().filter(|mount| mount.first_claim().is_some()).collect();
    let containers = items(&old_pod["spec"]["containers"]);
    let mut own: Vec<&Value> =
        data.iter().map(|mount| mount.container).filter(|one| containers.contains(one)).collect();
    own.extend(containers.first().filter(|_| own.is_empty()));
    let agree = |of: fn(&Value) -> &str| {
        own.iter().any(|one| items(&new_pod["spec"]["containers"]).iter().any(|other| of(one) == of(other)))
    };
    let image = agree(image_name);
    let name = agree(|container| text(&container["name"]));
    let path = mounts(new).iter().any(|mount| data.iter().any(|own| own.path == mount.path));
    let alike = same_role || (path && (image || name)) || (image && name && old.kind() == new.kind());
    let labels = old_labels.as_object().into_iter().flatten().filter(|(key, own)| new_labels[key] == **own).count();
    alike.then(|| (3 * usize::from(same_role) + [image, name, path].into_iter().filter(|same| *same).count(), labels))
}

/// Without registry, tag and digest, which an upgrade is expected to change.
pub(super) fn image_name(container: &Value) -> &str {
    let name = text(&container["image"]).rsplit('/').next().unwrap_or_default();
    name.split([':', '@']).next().unwrap_or_default()
}
