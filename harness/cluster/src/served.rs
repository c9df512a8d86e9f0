//! CRDs that driftsim itself installs: an engine's own, and stand-ins.

use anyhow::{Context, Result};
use driftsim_core::object::{Object, items};
use driftsim_host::clock::Wait;
use serde_json::json;

use crate::{
    api::{Api, Patch, Write},
    handle::Cluster,
};

impl Cluster {
    /// Returns once the cluster serves the CRDs, which have been written just before.
    pub fn await_served(&self, api: &Api, crds: &[Object]) -> Result<()> {
        let mut waiting: Vec<&Object> = crds.iter().collect();
        let limit = self.clock().duration(Wait::CrdsServed);
        let served = self.mirror().wait_for(limit, || {
            self.ensure_running()?;
            while let Some(live) = waiting.last().and_then(|crd| self.mirror().get(&crd.key())) {
                if !live.condition_is_true("Established") {
                    break;
                }
                backdate(api, &live)?;
                waiting.pop();
            }
            if !waiting.is_empty() {
                return Ok(None);
            }
            // Discovery trails the condition, and a controller that starts in between exits.
            let resources = api.discover()?;
            let listed = |crd: &Object| {
                resources.iter().any(|resource| crd.name() == format!("{}.{}", resource.plural, resource.group))
            };
            Ok(crds.iter().all(listed).then_some(()))
        })?;
        served.with_context(|| {
            let names: Vec<&str> = crds.iter().map(Object::name).collect();
            format!("the API server accepted {}, but did not serve all within {} s", names.join(", "), limit.as_secs())
        })
    }
}

/// Moves the time at which a CRD was established into the past. For five seconds after that time, the API server holds
/// each creation of its kind for two, in case it has peers that lag. These CRDs are old on a user's cluster. A refusal
/// only costs that time.
fn backdate(api: &Api, crd: &Object) -> Result<()> {
    let conditions = items(&crd["status"]["conditions"]);
    let Some(index) = conditions.iter().position(|condition| condition["type"] == "Established") else { return Ok(()) };
    let path = |field: &str| format!("/status/conditions/{index}/{field}");
    let patch = json!([
        {"op": "test", "path": path("type"), "value": "Established"},
        {"op": "replace", "path": path("lastTransitionTime"), "value": "2000-01-01T00:00:00Z"},
    ]);
    api.patch_as(crd, Patch::Json(&patch), Write::by("driftsim").to("status")).map(drop)
}
