//! Objects on their way out, and whether anything that runs here will finish the job.

use std::collections::BTreeSet;

use driftsim_core::object::{Object, is_clusterwide_kind, items, text};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use serde_json::Value;

use super::pending::{ControllerWrite, Pending, WaitsFor};
use crate::{
    mirror::{Snapshot, Typed},
    objects::{PodExt, SpecAndStatus, attributes_class, claim_of, is, owner_key},
};

const FOREGROUND: &str = "foregroundDeletion";

/// The conditions with which the namespace controller reports that it cannot go on.
const NAMESPACE_FAILURES: [&str; 2] = ["NamespaceDeletionDiscoveryFailure", "NamespaceDeletionContentFailure"];

/// An index of one snapshot's owners and dependents, to tell which deletions will go on.
pub struct Deletions<'a> {
    objects: &'a Snapshot,
    /// The UIDs of the objects that exist.
    uids: BTreeSet<&'a str>,
    /// The UIDs of the owners that wait for their dependents to go.
    foreground: BTreeSet<&'a str>,
    /// The UIDs of the owners that a dependent holds up.
    blocked: BTreeSet<&'a str>,
    crds: Vec<&'a Object>,
    /// The UIDs of objects that existed once.
    deleted: BTreeSet<String>,
}

impl<'a> Deletions<'a> {
    pub fn new(objects: &'a Snapshot, deleted: BTreeSet<String>) -> Self {
        let waits = |owner: &&Object| owner.is_terminating() && owner.finalizers().any(|name| name == FOREGROUND);
        let blocking = objects.all().flat_map(Object::owners).filter(|owner| owner["blockOwnerDeletion"] == true);
        Self {
            objects,
            uids: objects.all().map(Object::uid).collect(),
            foreground: objects.all().filter(waits).map(Object::uid).collect(),
            blocked: blocking.map(|owner| text(&owner["uid"])).collect(),
            crds: objects.all().filter(|object| object.kind() == "CustomResourceDefinition").collect(),
            deleted,
        }
    }

    /// Counts these objects outside the snapshot as present too, where they own something.
    pub fn with_foreign_owners(mut self, others: &'a [Object]) -> Self {
        self.uids.extend(others.iter().map(Object::uid));
        self
    }

    /// Returns the objects whose deletion is under way. An object that only a foreign finalizer holds is at rest, and
    /// so is whatever waits for that object.
    pub(super) fn pending(&self) -> Vec<Pending> {
        let one = |object: &Object| match object.is_terminating() {
            true => self.terminating(object),
            false => self.garbage(object),
        };
        self.objects.all().filter_map(one).collect()
    }

    /// Whether the garbage collector has something to do for this object.
    pub fn awaits_collector(&self, object: &Object) -> bool {
        match object.is_terminating() {
            true => object.finalizers().any(|name| name == "orphan" || name == FOREGROUND && !self.is_blocked(object)),
            false => self.garbage(object).is_some(),
        }
    }

    /// Returns what the garbage collector has yet to do for an object of which an owner has gone or is going.
    fn garbage(&self, object: &Object) -> Option<Pending> {
        let leaving = |reference: &&Value| {
            let uid = text(&reference["uid"]);
            !self.uids.contains(uid) || self.foreground.contains(uid)
        };
        let gone: Vec<&Value> = object.owners().iter().filter(leaving).collect();
        let owner = gone.first()?;
        // The collector passes over an owner that it cannot look up: of an unknown kind, or in a namespace.
        if !gone.iter().all(|owner| self.can_resolve(object, owner)) {
            return None;
        }
        let write = if gone.len() == object.owners().len() { ControllerWrite::Delete } else { ControllerWrite::Update };
        let state = format!("outlives its owner {}/{}", text(&owner["kind"]), text(&owner["name"]));
        Some(Pending::new(object, state, WaitsFor::Write(write)))
    }

    /// Whether all the object's owners went together with their CRD.
    pub fn is_stranded(&self, object: &Object) -> bool {
        let unserved =
            |owner: &Value| is_custom(&owner_key(object, owner).group) && self.crd_of(object, owner).is_none();
        !object.is_terminating() && object.owners().iter().all(unserved) && self.garbage(object).is_some()
    }

    /// Returns the CRD of an owner's kind, if there is one.
    fn crd_of(&self, dependent: &Object, owner: &Value) -> Option<&Object> {
        let key = owner_key(dependent, owner);
        self.crds
            .iter()
            .copied()
            .find(|crd| crd["spec"]["group"] == key.group && crd["spec"]["names"]["kind"] == key.kind)
    }

    /// Whether the garbage collector can look this owner up.
    fn can_resolve(&self, dependent: &Object, owner: &Value) -> bool {
        let group = owner_key(dependent, owner).group;
        let namespaced = match self.crd_of(dependent, owner) {
            Some(crd) => crd["spec"]["scope"] == "Namespaced",
            None if is_custom(&group) => {
                return self.deleted.contains(text(&owner["uid"])) && dependent.namespace().is_some();
            }
            None => !is_clusterwide_kind(&group, text(&owner["kind"])),
        };
        dependent.namespace().is_some() || !namespaced
    }

    /// Returns the wait of a deleted object for a finalizer that Kubernetes is due to remove.
    fn terminating(&self, object: &Object) -> Option<Pending> {
        if object.key().is("", "Namespace") && items(&object["spec"]["finalizers"]).contains(&"kubernetes".into()) {
            return self.namespace(object);
        }
        let due = object.finalizers().find(|name| match *name {
            "orphan" | "batch.kubernetes.io/job-tracking" => true,
            FOREGROUND => !self.is_blocked(object),
            "kubernetes.io/pvc-protection" => !self.objects.list().any(|pod| holds_claim(&pod, object)),
            "kubernetes.io/pv-protection" => !self
                .objects
                .typed::<PersistentVolume>(object)
                .is_some_and(|volume| is(&volume.status().phase, "Bound") && claim_of(self.objects, &volume).is_some()),
            "kubernetes.io/vac-protection" => !is_in_use(self.objects, object.name()),
            "customresourcecleanup.apiextensions.k8s.io" => {
                let group = text(&object["spec"]["group"]);
                let kind = text(&object["spec"]["names"]["kind"]);
                !only_held(self.objects.all().filter(|other| other.kind() == kind && other.group() == group))
            }
            _ => false,
        })?;
        let failure = object.condition("Terminating").filter(|state| state["reason"] == "InstanceDeletionFailed");
        Some(match failure {
            Some(failure) => Pending::new(object, text(&failure["message"]), WaitsFor::UncertainController),
            None => Pending::new(
                object,
                format!("is being deleted and waits for {due}"),
                WaitsFor::Write(ControllerWrite::Update),
            ),
        })
    }

    /// Whether a foreground deletion waits for a dependent, which then answers for itself.
    fn is_blocked(&self, owner: &Object) -> bool {
        self.blocked.contains(owner.uid())
    }

    /// Returns the wait of a deleted namespace, unless only finalizers hold what is left in it.
    fn namespace(&self, namespace: &Object) -> Option<Pending> {
        let failure = NAMESPACE_FAILURES.into_iter().find(|kind| namespace.condition_is_true(kind));
        let content = self.objects.all().filter(|object| object.namespace() == Some(namespace.name()));
        match failure.and_then(|kind| namespace.condition(kind)) {
            Some(failure) => Some(Pending::new(namespace, text(&failure["message"]), WaitsFor::UncertainController)),
            None if only_held(content) && namespace.condition_is_true("NamespaceFinalizersRemaining") => None,
            None => Some(Pending::new(namespace, "is being emptied", WaitsFor::Controller)),
        }
    }
}

/// Whether an API group is another project's.
fn is_custom(group: &str) -> bool {
    group.contains('.') && !group.ends_with(".k8s.io")
}

/// Whether there are objects, and each has been deleted and has a finalizer.
fn only_held<'a>(objects: impl Iterator<Item = &'a Object>) -> bool {
    let mut objects = objects.peekable();
    objects.peek().is_some() && objects.all(|object| object.is_terminating() && object.finalizers().next().is_some())
}

/// Whether a pod keeps a deleted claim from going. A pod that was never scheduled protects no claim, and one that is
/// stopping is about to let go.
fn holds_claim(pod: &Typed<Pod>, claim: &Object) -> bool {
    pod.is_scheduled()
        && (!pod.object.is_terminating() || pod.object.finalizers().next().is_some())
        && pod.mounts(claim.namespace(), claim.name())
}

/// Whether a volume or a claim has this VolumeAttributesClass.
fn is_in_use(objects: &Snapshot, class: &str) -> bool {
    objects.list::<PersistentVolume>().any(|volume| is(&volume.spec().volume_attributes_class_name, class))
        || objects.list::<PersistentVolumeClaim>().any(|claim| {
            attributes_class(&claim) == Some(class) || is(&claim.status().current_volume_attributes_class_name, class)
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const EARLIER: &str = "2026-01-01T00:00:00Z";

    fn object(name: &str, finalizer: Option<&str>, owner: Option<&str>) -> Object {
        let owners =
            owner.map(|uid| json!([{"apiVersion": "v1", "kind": "ConfigMap", "uid": uid, "blockOwnerDeletion": true}]));
        let metadata = json!({
            "name": name,
            "uid": name,
            "namespace": "shop",
            "ownerReferences": owners,
            "deletionTimestamp": finalizer.map(|_| EARLIER),
            "finalizers": finalizer.map(|name| [name]),
        });
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).into()
    }

    fn pending(objects: &[Object]) -> Vec<String> {
        Deletions::new(&objects.iter().cloned().collect(), BTreeSet::new())
            .pending()
            .iter()
            .map(|pending| pending.object.name().into())
            .collect()
    }

    fn of_kind(kind: &str, object: &Object, rest: Value) -> Object {
        let mut object = object.to_value();
        json_patch::merge(&mut object, &rest);
        object["kind"] = kind.into();
        object.into()
    }

    #[test]
    fn a_deleted_claim_is_at_rest_only_while_a_pod_that_stays_uses_it() {
        let claim =
            of_kind("PersistentVolumeClaim", &object("data", Some("kubernetes.io/pvc-protection"), None), json!({}));
        let beside = |node: Option<&str>, deleted: Option<&str>| {
            let spec = json!({"nodeName": node, "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
            let rest = json!({"metadata": {"deletionTimestamp": deleted}, "spec": spec});
            pending(&[claim.clone(), of_kind("Pod", &object("web", None, None), rest)])
        };
        assert!(beside(Some("node"), None).is_empty());
        assert_eq!(beside(Some("node"), Some(EARLIER)), ["data"]);
        assert_eq!(beside(None, None), ["data"]);
    }

    #[test]
    fn a_deleted_volume_or_attributes_class_is_at_rest_only_while_it_has_a_user() {
        let user = json!({"namespace": "shop", "name": "data", "uid": "data"});
        let bound = json!({"metadata": {"namespace": null}, "spec": {"claimRef": user}, "status": {"phase": "Bound"}});
        let volume = of_kind("PersistentVolume", &object("disk", Some("kubernetes.io/pv-protection"), None), bound);
        let class = object("gold", Some("kubernetes.io/vac-protection"), None);
        let rest = json!({"spec": {"volumeAttributesClassName": "gold"}});
        let claim = of_kind("PersistentVolumeClaim", &object("data", None, None), rest);
        assert!(pending(&[volume.clone(), class.clone(), claim]).is_empty());
        assert_eq!(pending(&[volume, class]), ["gold", "disk"]);
    }

    #[test]
    fn a_foreign_finalizer_puts_its_object_and_the_waiting_owner_at_rest() {
        let owner = object("owner", Some(FOREGROUND), None);
        assert!(pending(&[owner.clone(), object("part", Some("example.com/hold"), Some("owner"))]).is_empty());
        assert_eq!(pending(&[owner.clone(), object("part", None, Some("owner"))]), ["part"]);
        assert_eq!(pending(&[owner]), ["owner"]);
    }

    #[test]
    fn an_owner_of_an_unserved_kind_counts_as_gone_only_if_it_existed() {
        let mut part = object("part", None, Some("owner")).to_value();
        part["metadata"]["ownerReferences"][0]["apiVersion"] = "example.com/v1".into();
        let objects = [Object::from(part)];
        assert!(pending(&objects).is_empty());
        assert!(Deletions::new(&objects.iter().cloned().collect(), ["owner".into()].into()).is_stranded(&objects[0]));
    }

    #[test]
    fn a_dependent_is_pending_only_once_its_owner_is_gone() {
        let part = object("part", None, Some("owner"));
        assert!(pending(&[object("owner", None, None), part.clone()]).is_empty());
        assert_eq!(pending(&[part]), ["part"]);
    }
}
