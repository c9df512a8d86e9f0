//! Records the manifests in Helm's release storage, which are exactly what was delivered.

use anyhow::{Result, bail};
use driftsim_core::{
    plan::Unit,
    recording::{Declared, Event, Manifest, Origin},
};
use driftsim_engines::helm::StoredRelease;

use super::{releases::Releases, testbed::Testbed};

/// Records the newest revision of a release and returns its objects, unless it has none or that one is recorded already.
pub(super) fn record_newest(
    testbed: &mut Testbed,
    releases: &mut Releases,
    unit: &Unit,
) -> Result<Option<Vec<Declared>>> {
    // A repository is no Helm release, although one inside it may have its name.
    let is_repository = (testbed.context.plan.deliveries())
        .any(|delivery| delivery.unit.name == unit.name && delivery.source.as_repository().is_some());
    if is_repository {
        return Ok(None);
    }
    let secrets = testbed.cluster().mirror().of_kind("", "Secret");
    let revisions = secrets.iter().filter_map(StoredRelease::of).filter(|stored| stored.name == unit.name);
    let Some(stored) = revisions.max_by_key(|stored| stored.revision) else { return Ok(None) };
    let is_new = releases.recorded_revisions.insert(stored.secret.uid().into());
    if !is_new {
        return Ok(None);
    }
    let objects = match testbed.renderer()?.parse(&stored.text()?, &unit.namespace) {
        Ok(objects) => objects,
        Err(why) => bail!("cannot read revision {} of release {}: {why}", stored.revision, unit.name),
    };
    let origin = Origin::Stored { revision: stored.revision };
    testbed.recorder.record(Event::Manifest(Manifest { unit: unit.name.clone(), origin, objects: objects.clone() }));
    Ok(Some(objects))
}
