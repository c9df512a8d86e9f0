//! Records the manifests in Helm's release storage, which are exactly what was delivered.

use anyhow::{Result, bail};
use driftsim_core::{
    plan::Unit,
    recording::{Declared, Event, Manifest, Origin},
    stored_release::StoredRelease,
};

use super::{releases::Releases, testbed::Testbed};

/// Records the newest revision of a release and returns its objects, unless it has none or that one is recorded already.
pub(super) fn record_newest(
    testbed: &mut Testbed,
    releases: &mut Releases,
    unit: &Unit,
) -> Result<Option<Vec<Declared>>> {
    let newest = revisions(testbed, unit).into_iter().max_by_key(|stored| stored.revision);
    let unrecorded = newest.filter(|stored| releases.recorded_revisions.insert(stored.secret.uid().into()));
    unrecorded.map(|stored| record(testbed, unit, &stored)).transpose()
}

/// Records the revision with which a release runs on a copy of its cluster, and returns its objects. A later one that
/// has failed or is pending is the work of no step.
pub(super) fn record_copied(
    testbed: &mut Testbed,
    releases: &mut Releases,
    unit: &Unit,
) -> Result<Option<Vec<Declared>>> {
    let all = revisions(testbed, unit);
    releases.recorded_revisions.extend(all.iter().map(|stored| stored.secret.uid().into()));
    StoredRelease::current(&all).map(|stored| record(testbed, unit, stored)).transpose()
}

fn revisions(testbed: &Testbed, unit: &Unit) -> Vec<StoredRelease> {
    // A repository is no Helm release, although one inside it may have its name.
    let is_repository = (testbed.context.plan.deliveries())
        .any(|delivery| delivery.unit.name == unit.name && delivery.source.as_repository().is_some());
    // On a copy, another namespace may have a release of the same name.
    let is_elsewhere = |stored: &StoredRelease| {
        testbed.cluster().copy_origin().is_some() && stored.secret.namespace() != Some(&unit.namespace)
    };
    let secrets = testbed.cluster().mirror().of_kind("", "Secret");
    let all = secrets.iter().filter_map(StoredRelease::of);
    all.filter(|stored| !is_repository && stored.name == unit.name && !is_elsewhere(stored)).collect()
}

fn record(testbed: &mut Testbed, unit: &Unit, stored: &StoredRelease) -> Result<Vec<Declared>> {
    let objects = match testbed.renderer()?.parse(&stored.text()?, &unit.namespace) {
        Ok(objects) => objects,
        Err(why) => bail!("cannot read revision {} of release {}: {why}", stored.revision, unit.name),
    };
    let origin = Origin::Stored { revision: stored.revision };
    testbed.recorder.record(Event::Manifest(Manifest { unit: unit.name.clone(), origin, objects: objects.clone() }));
    Ok(objects)
}
