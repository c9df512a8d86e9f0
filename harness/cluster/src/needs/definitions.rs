//! The CRDs that stand in for other projects' own.

use std::collections::{BTreeMap, BTreeSet};

use driftsim_core::{
    object::{Object, ObjectKey, is_clusterwide_kind, items, meant_kind, text},
    recording::Need,
};
use serde_json::{Value, json};

use super::STAND_IN;
use crate::mirror::Snapshot;

/// A group and a kind.
pub type CustomKind = (String, String);

/// A CRD that the cluster lacks, or that lacks a version.
pub struct MissingCrd {
    /// The first object that needs the CRD.
    pub user: ObjectKey,
    pub need: Need,
    /// The CRD to create in its place.
    pub crd: Object,
}

/// Returns the CRDs that the `delivered` objects need and the cluster lacks. `given` are CRDs to take in place of
/// made-up ones.
pub fn wanted<'a>(
    live: &Snapshot,
    delivered: impl Iterator<Item = &'a Object>,
    given: &[Object],
    clusterwide: &BTreeSet<CustomKind>,
) -> Vec<MissingCrd> {
    let mut kinds: BTreeMap<CustomKind, BTreeMap<&str, ObjectKey>> = BTreeMap::new();
    for object in delivered.filter(|object| !object.key().is_built_in()) {
        let users = kinds.entry((object.group().into(), object.kind().into())).or_default();
        users.entry(object.api_version().rsplit('/').next().unwrap_or_default()).or_insert_with(|| object.key());
    }
    let crds = || live.of_kind("apiextensions.k8s.io", "CustomResourceDefinition");
    let stand_in = |(kind, mut users): (CustomKind, BTreeMap<&str, ObjectKey>)| {
        let defines = |crd: &&Object| crd["spec"]["group"] == kind.0 && crd["spec"]["names"]["kind"] == kind.1;
        if let Some(known) = crds().find(defines) {
            known.label(STAND_IN)?;
            let served = Vec::from_iter(items(&known["spec"]["versions"]).iter().map(|version| text(&version["name"])));
            users.retain(|version, _| !served.contains(version));
            let (version, user) = users.first_key_value()?;
            let versions = served.into_iter().chain(users.keys().copied());
            let crd = definition(user, versions, known["spec"]["scope"] == "Cluster");
            return Some(MissingCrd { user: user.clone(), need: Need::Version(crd.key(), (*version).into()), crd });
        }
        let is_aggregated = (live.of_kind("apiregistration.k8s.io", "APIService"))
            .any(|service| service["spec"]["group"] == kind.0 && service["spec"]["service"].is_object());
        let real = crds().filter(|crd| crd.label(STAND_IN).is_none());
        let user = users.values().next().filter(|user| !is_aggregated && meant_kind(user, real).is_none())?.clone();
        let is_clusterwide = clusterwide.contains(&kind) || is_clusterwide_kind(&user.group, &user.kind);
        let made_up = || definition(&user, users.keys().copied(), is_clusterwide);
        let crd = given.iter().find(defines).cloned().unwrap_or_else(made_up);
        Some(MissingCrd { user, need: Need::Object(crd.key()), crd })
    };
    kinds.into_iter().filter_map(stand_in).collect()
}

/// Builds a CRD that takes any content. Its first version is the stored one.
fn definition<'a>(user: &ObjectKey, versions: impl Iterator<Item = &'a str>, is_clusterwide: bool) -> Object {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |(index, name)| json!({"name": name, "served": true, "storage": index == 0, "schema": schema});
    Object::from(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{}", user.plural(), user.group),
            "labels": {STAND_IN: "true"},
            // A group under k8s.io is refused without this.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
        },
        "spec": {
            "group": user.group,
            "scope": if is_clusterwide { "Cluster" } else { "Namespaced" },
            "names": {"kind": user.kind, "plural": user.plural()},
            "versions": versions.enumerate().map(version).collect::<Value>(),
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(version: &str, kind: &str) -> Object {
        json!({"apiVersion": format!("example.test/{version}"), "kind": kind, "metadata": {"name": "one"}}).into()
    }

    fn wanted_on(live: &[Object], object: &Object, clusterwide: &[&str]) -> Vec<MissingCrd> {
        let kinds = clusterwide.iter().map(|kind| ("example.test".into(), (*kind).into())).collect();
        wanted(&Snapshot::from_iter(live.iter().cloned()), std::iter::once(object), &[], &kinds)
    }

    #[test]
    fn a_new_version_is_a_new_need_and_keeps_the_scope() {
        let live = [wanted_on(&[], &object("v1", "Pool"), &["Pool"]).remove(0).crd];
        assert!(wanted_on(&live, &object("v1", "Pool"), &[]).is_empty());
        let next = wanted_on(&live, &object("v11", "Pool"), &[]).remove(0);
        assert_eq!(next.need, Need::Version(live[0].key(), "v11".into()));
        assert_eq!(next.crd["spec"]["scope"], "Cluster");
    }

    #[test]
    fn a_misspelling_of_a_real_kind_gets_no_stand_in() {
        let mut real = wanted_on(&[], &object("v1", "Certificate"), &[]).remove(0).crd.to_value();
        real["metadata"]["labels"] = json!({});
        let live = [real.into()];
        assert!(wanted_on(&live, &object("v1", "Certficate"), &[]).is_empty());
        assert_eq!(wanted_on(&live, &object("v1", "Issuer"), &[]).len(), 1);
    }
}
