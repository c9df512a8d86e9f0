//! Reads a copy from the user's cluster.

use std::{collections::BTreeSet, time::SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use driftsim_core::{
    copy::{ClusterCopy, MOST_OBJECTS, Surroundings},
    object::{Object, ObjectKey, items, text},
    recording::{CopyOrigin, Substitutes, ThrowawayIdentity, UncopiedKind},
};
use rcgen::{BasicConstraints, CertificateParams, IsCa};

use super::{
    room::TakenRoom,
    scope::{CopyScope, as_copied, delivered_by_releases, is_left_out, own_groups, prune},
    surroundings::{adds_nodes, call_targets, is_serving, service_of, service_ranges},
};
use crate::{
    api::{Refusal, Resource},
    authority::new_key,
    source::Reader,
    webhooks::host_of,
};

/// A copy in the making. Until its last step it holds real secrets.
struct Copier<'a> {
    reader: &'a Reader,
    progress: &'a dyn Fn(&str),
    origin: CopyOrigin,
    objects: Vec<Object>,
}

/// Copies what decides a change within `scope`, and tells `progress` what it is reading.
pub fn take_copy(reader: &Reader, scope: &CopyScope, progress: &dyn Fn(&str)) -> Result<ClusterCopy> {
    let version = reader.get("/version")?.context("the API server does not tell its version")?;
    let origin = CopyOrigin {
        context: reader.context().into(),
        taken_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        version: text(&version["gitVersion"]).into(),
        namespaces: scope.namespaces.clone(),
        ..CopyOrigin::default()
    };
    let mut copier = Copier { reader, progress, origin, objects: Vec::new() };
    let kinds = preferred(reader.discover()?);
    let (built_in, others): (Vec<_>, Vec<_>) = kinds.iter().partition(|kind| is_built_in(kind));
    built_in.iter().try_for_each(|kind| copier.copy_from(kind, &scope.namespaces))?;
    let delivered = delivered_by_releases(&copier.objects);
    let reached: BTreeSet<String> = delivered.iter().filter_map(|object| object.key().namespace).collect();
    let further = &reached - &scope.namespaces;
    built_in.iter().filter(|kind| kind.namespaced).try_for_each(|kind| copier.copy_from(kind, &further))?;
    copier.origin.namespaces.extend(further);
    prune(&mut copier.objects, &copier.origin.namespaces);
    copier.copy_custom(&others, &(&scope.groups | &own_groups(&delivered, &copier.objects, &scope.namespaces)))?;
    if let Some(pods) = built_in.iter().find(|kind| kind.group.is_empty() && kind.kind == "Pod") {
        copier.subtract_other_pods(pods)?;
    }
    copier.finish(scope.namespaces.get(reader.namespace()).or(scope.namespaces.first()).cloned().unwrap_or_default())
}

/// Each kind once, in its preferred version.
fn preferred(mut served: Vec<Resource>) -> Vec<Resource> {
    let mut seen = BTreeSet::new();
    served.retain(|kind| seen.insert((kind.group.clone(), kind.kind.clone())));
    served
}

fn is_built_in(kind: &Resource) -> bool {
    ObjectKey::new(&kind.group, &kind.kind, None, "").is_built_in()
}

impl Copier<'_> {
    /// Copies a kind's objects from these namespaces, or all of them if the kind has no namespace.
    fn copy_from(&mut self, kind: &Resource, namespaces: &BTreeSet<String>) -> Result<()> {
        if !kind.watchable || is_left_out(&kind.group, &kind.kind) {
            self.note_lack(kind, None, None);
            return Ok(());
        }
        let namespaces = if kind.namespaced { namespaces.iter().cloned().map(Some).collect() } else { vec![None] };
        for namespace in namespaces {
            if let Some(refusal) = self.copy(kind, namespace.as_deref())? {
                self.note_lack(kind, namespace, Some(refusal));
            }
        }
        Ok(())
    }

    /// Copies one list, or returns the server's refusal of it.
    fn copy(&mut self, kind: &Resource, namespace: Option<&str>) -> Result<Option<Refusal>> {
        let count = self.objects.len();
        (self.progress)(&format!("reading {}, after {count} objects", kind.plural));
        let mut add = |object| {
            self.objects.extend(as_copied(object));
            ensure!(
                self.objects.len() <= MOST_OBJECTS,
                "with its {}, the copy would hold more than the limit of {MOST_OBJECTS} objects\n  \
                 help: copy fewer namespaces, or use a login that may not list that kind",
                kind.plural
            );
            Ok(())
        };
        let refusal = self.reader.list(kind, namespace, "", &mut add)?.err();
        if refusal.is_some() {
            self.objects.truncate(count);
        }
        Ok(refusal)
    }

    fn note_lack(&mut self, kind: &Resource, namespace: Option<String>, refusal: Option<Refusal>) {
        let refusal = refusal.map(|refusal| refusal.message);
        self.origin.uncopied.insert(UncopiedKind {
            group: kind.group.clone(),
            kind: kind.kind.clone(),
            namespace,
            refusal,
        });
    }

    /// Copies the objects of CRDs, those of the `whole` groups from every namespace. They are read in the storage
    /// version, which needs no conversion. A kind without a CRD is an aggregated API's, whose store cannot be copied.
    fn copy_custom(&mut self, kinds: &[&Resource], whole: &BTreeSet<String>) -> Result<()> {
        let crds = Vec::from_iter(self.objects.iter().filter(|object| object.key().is_crd()).cloned());
        for kind in kinds {
            let Some(crd) = crds.iter().find(|crd| crd.name() == format!("{}.{}", kind.plural, kind.group)) else {
                self.note_lack(kind, None, None);
                continue;
            };
            let mut versions = items(&crd["spec"]["versions"]).iter();
            let storage = versions.find(|version| version["storage"] == true && version["served"] == true);
            let version = storage.map_or(&*kind.version, |version| text(&version["name"])).into();
            let kind = Resource { version, ..Resource::clone(kind) };
            let is_wanted_whole = !kind.namespaced || whole.contains(&kind.group);
            if is_wanted_whole && self.copy(&kind, None)?.is_none() {
                self.origin.whole_kinds.insert((kind.group, kind.kind));
            } else {
                self.copy_from(&kind, &self.origin.namespaces.clone())?;
            }
        }
        Ok(())
    }

    /// Leaves each node only the room that the pods of other namespaces do not request.
    fn subtract_other_pods(&mut self, pods: &Resource) -> Result<()> {
        (self.progress)("reading what the pods of other namespaces request");
        let mut taken = TakenRoom::default();
        let others = self.origin.namespaces.iter().map(|namespace| format!(",metadata.namespace!={namespace}"));
        let selector =
            format!("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed{}", String::from_iter(others));
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("fieldSelector", &selector).finish();
        let mut count = |pod| {
            taken.add(&pod);
            Ok(())
        };
        self.origin.knows_room = self.reader.list(pods, None, &query, &mut count)?.is_ok();
        for node in self.objects.iter_mut().filter(|object| object.key().is("", "Node")) {
            *node = taken.left_on(node);
        }
        Ok(())
    }

    /// Adds what matters of the rest of the cluster, and replaces the secrets.
    fn finish(self, default_namespace: String) -> Result<ClusterCopy> {
        let Self { reader, progress, mut origin, mut objects } = self;
        let mut serving = BTreeSet::new();
        let called: BTreeSet<_> = objects.iter().flat_map(call_targets).filter_map(service_of).collect();
        for service in called.iter().filter(|(namespace, _)| !origin.namespaces.contains(namespace)) {
            if is_serving(reader, service)? {
                serving.insert(service.clone());
            }
        }
        origin.adds_nodes = adds_nodes(reader, &objects)?;
        let service_ranges = service_ranges(reader, &objects)?;
        let surroundings = Surroundings { default_namespace, service_ranges, serving };
        progress("replacing the secrets");
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| anyhow!("no random numbers: {error}"))?;
        let hosts = called.iter().map(|(namespace, name)| host_of(namespace, name));
        let substitutes = Substitutes::put_into(&mut objects, &key, &throwaway_identity(hosts.collect())?);
        Ok(ClusterCopy { origin, surroundings, substitutes, objects })
    }
}

/// A certificate that is its own authority and serves these hosts, so that it can stand for any part of a chain.
fn throwaway_identity(hosts: Vec<String>) -> Result<ThrowawayIdentity> {
    let key = new_key()?;
    let mut params = CertificateParams::new(hosts)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    Ok(ThrowawayIdentity { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}
