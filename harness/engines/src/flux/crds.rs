//! Flux's own CRDs, taken from the flux program.

use std::{fs, sync::Mutex, time::Duration};

use anyhow::{Context, Result};
use driftsim_cluster::{
    Cluster,
    api::{Api, Patch, Write},
};
use driftsim_core::{
    object::{Object, ObjectKey, items, text},
    recording::Actor,
    yaml,
};
use driftsim_host::{
    clock::Wait,
    process::Command,
    programs::{Installed, Programs},
};
use http::{Request, header::ACCEPT};
use serde_json::{Value, json};

use super::{objects::KUSTOMIZE_GROUP, setup::Setup, versions};
use crate::repository::digest;

const LIMIT: Duration = Wait::FluxStart.unscaled();
const WRITE: Write = Write::by("flux");

/// Flux's CRDs in a trial's cluster.
pub struct Crds {
    /// The CRDs as the flux program has them.
    shipped: Vec<Object>,
    /// The CRDs as the cluster has them now.
    installed: Mutex<Vec<Object>>,
}

impl Crds {
    /// Creates the CRDs, and returns once the cluster serves them. Only a repository has a `setup`, and Kustomizations.
    pub fn install(cluster: &Cluster, programs: &Programs, flux: &Installed, setup: Option<&Setup>) -> Result<Self> {
        let api = cluster.api(Actor::Engine);
        let mut shipped = cached(cluster, programs, flux)?;
        shipped.retain(|crd| setup.is_some() || crd["spec"]["group"] != KUSTOMIZE_GROUP);
        let crds = Vec::from_iter(shipped.iter().map(|crd| setup.map_or(crd.clone(), |setup| edition(crd, setup))));
        for crd in &crds {
            api.create(crd, WRITE)?.with_context(|| format!("cannot create Flux's CRD {}", crd.name()))?;
        }
        cluster.await_served(api, &crds)?;
        Ok(Self { shipped, installed: crds.into() })
    }

    pub fn contains(&self, key: &ObjectKey) -> bool {
        self.shipped.iter().any(|crd| crd.key() == *key)
    }

    /// Gives the CRDs the versions and rules of another setup, and returns once those are in force.
    pub fn adopt(&self, cluster: &Cluster, setup: &Setup) -> Result<()> {
        let api = cluster.api(Actor::Engine);
        for (shipped, installed) in self.shipped.iter().zip(self.installed.lock().unwrap().iter_mut()) {
            let crd = edition(shipped, setup);
            if crd == *installed {
                continue;
            }
            let patch = json!({"spec": {"versions": crd["spec"]["versions"]}});
            api.patch(&crd.key(), Patch::Merge(&patch), WRITE)?
                .with_context(|| format!("cannot update Flux's CRD {}", crd.name()))?;
            let served = cluster.mirror().wait_for(LIMIT, || Ok(is_in_force(api, &crd)?.then_some(())))?;
            served.with_context(|| format!("the API server did not take up the new rules of {}", crd.name()))?;
            *installed = crd;
        }
        Ok(())
    }
}

/// Returns a shipped CRD as a setup has it. Its one printer column is named by a digest of the rest, so that a listing
/// shows which edition is in force.
fn edition(shipped: &Object, setup: &Setup) -> Object {
    let mut crd = versions::adapted(shipped, setup).to_value();
    drop_descriptions(&mut crd);
    let column = json!({"name": digest(&crd), "type": "string", "jsonPath": ".kind"});
    crd["spec"]["versions"][0]["additionalPrinterColumns"] = json!([column]);
    crd.into()
}

/// Whether the API server has taken up an edition's rules. It does so a moment after it has stored them, and takes up
/// the new column with them.
fn is_in_force(api: &Api, crd: &Object) -> Result<bool> {
    let version = &crd["spec"]["versions"][0];
    let parts = [&crd["spec"]["group"], &version["name"], &crd["spec"]["names"]["plural"]].map(text);
    let request = Request::get(format!("/apis/{}?limit=1", parts.join("/")))
        .header(ACCEPT, "application/json;as=Table;v=v1;g=meta.k8s.io")
        .body(Vec::new())?;
    let is_own = |column: &Value| column["name"] == version["additionalPrinterColumns"][0]["name"];
    Ok(api.send(request)?.is_ok_and(|table| items(&table["columnDefinitions"]).iter().any(is_own)))
}

/// Returns the CRDs that the flux program ships, from the cache if this version has been asked before.
fn cached(cluster: &Cluster, programs: &Programs, flux: &Installed) -> Result<Vec<Object>> {
    let path = programs.cache().join(format!("flux-crds-{}.json", flux.version));
    if let Some(crds) = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        return Ok(crds);
    }
    let manifests = (Command::new(&flux.path).args(["install", "--export"]))
        .flag("components", "source-controller,helm-controller,kustomize-controller")
        .env("HOME", cluster.workspace().dir("flux")?)
        .read(LIMIT)?;
    let objects = yaml::objects("flux install --export", &manifests)?.into_iter().map(|mut document| {
        drop_descriptions(&mut document.value);
        Object::from(document.value)
    });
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

/// Removes the descriptions. They are most of a CRD, and the API server would merge them into its OpenAPI documents for
/// every client to parse.
fn drop_descriptions(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|key, item| key != "description" || !item.is_string());
            map.values_mut().for_each(drop_descriptions);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_descriptions),
        _ => {}
    }
}
