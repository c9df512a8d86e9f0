//! Flux's own CRDs, taken from the flux program.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use driftsim_core::{object::Object, recording::Actor, yaml};

use crate::{
    api::Write,
    cluster::Cluster,
    process::Command,
    programs::{Installed, Programs},
};

const LIMIT: Duration = Duration::from_secs(120);

/// Returns the CRDs once the cluster serves them.
pub fn install(cluster: &Cluster, programs: &Programs, flux: &Installed) -> Result<Vec<Object>> {
    let (crds, api) = (cached(cluster, programs, flux)?, cluster.api(Actor::Engine));
    for crd in &crds {
        api.create(crd, Write::by("flux"))?.with_context(|| format!("cannot create Flux's CRD {}", crd.name()))?;
    }
    let served = cluster.mirror().wait_for(LIMIT, || {
        let established =
            |crd: &Object| cluster.mirror().get(&crd.key()).is_some_and(|it| it.condition_is_true("Established"));
        if !crds.iter().all(established) {
            return Ok(None);
        }
        // Discovery trails the condition, and a controller that starts in between exits.
        let resources = api.discover()?;
        let listed = |crd: &Object| resources.iter().any(|it| crd.name() == format!("{}.{}", it.plural, it.group));
        Ok(crds.iter().all(listed).then_some(()))
    })?;
    served.with_context(|| format!("the API server did not serve Flux's CRDs within {} s", LIMIT.as_secs()))?;
    Ok(crds)
}

fn cached(cluster: &Cluster, programs: &Programs, flux: &Installed) -> Result<Vec<Object>> {
    let path = programs.cache().join(format!("flux-crds-{}.json", flux.version));
    if let Some(crds) = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        return Ok(crds);
    }
    let manifests = (Command::new(&flux.path).args(["install", "--export"]))
        .flag("components", "source-controller,helm-controller")
        .env("HOME", cluster.workspace().dir("flux")?)
        .read(LIMIT)?;
    let objects = yaml::objects("flux install --export", &manifests)?.into_iter().map(|it| Object::from(it.value));
    let crds: Vec<Object> = objects.filter(|object| object.key().is_crd()).collect();
    let keep = || {
        let file = tempfile::NamedTempFile::new_in(programs.cache())?;
        fs::write(&file, serde_json::to_vec(&crds)?)?;
        anyhow::Ok(file.persist(&path)?)
    };
    // A cache that cannot be written only costs time.
    let _ = keep();
    Ok(crds)
}
