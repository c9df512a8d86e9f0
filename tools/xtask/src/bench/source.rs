//! A cluster that runs the old version of the small chart, for driftsim to copy.

use std::{path::Path, thread};

use anyhow::{Result, anyhow};
use reqwest::Method;
use serde_json::{Value, json};

use super::{measure::run, plane::BarePlane, programs::BenchPrograms};

/// How many objects each of the other tenants has in its namespace.
const PER_TENANT: usize = 200;
/// How many requests are sent at once.
const WRITERS: usize = 4;

/// Starts a cluster with the release `app` from `charts/old`, and with about this many objects of other tenants.
pub fn start(programs: &BenchPrograms, charts: &Path, objects: usize) -> Result<BarePlane> {
    let mut plane = BarePlane::start(programs)?;
    let room = json!({"cpu": "1000", "memory": "1000Gi", "pods": "100000"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    create(&plane, "nodes", json!({"metadata": {"name": "node"}, "status": status}))?;
    plane.send(Method::PATCH, "/api/v1/nodes/node", "merge-patch+json", &json!({"spec": {"taints": null}}))??;
    run(plane.command(&programs.path("helm")?).args(["install", "app"]).arg(charts.join("old")))?;
    let tenants = Vec::from_iter((0..objects / PER_TENANT).map(|number| format!("tenant-{number}")));
    for name in &tenants {
        create(&plane, "namespaces", json!({"metadata": {"name": name}}))?;
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
        plane.wait("a namespace's account", |plane| Ok(plane.get(&account)?.is_some()))?;
    }
    thread::scope(|scope| {
        let shares = tenants.chunks(tenants.len().div_ceil(WRITERS).max(1));
        let writers = shares.map(|share| scope.spawn(|| share.iter().try_for_each(|name| fill(&plane, name))));
        Vec::from_iter(writers)
            .into_iter()
            .try_for_each(|writer| writer.join().map_err(|_| anyhow!("a writer crashed"))?)
    })?;
    Ok(plane)
}

/// Gives a tenant pods, ConfigMaps and Secrets. The pods cost most, since a copy adds up what they request.
fn fill(plane: &BarePlane, tenant: &str) -> Result<()> {
    let variables =
        Vec::from_iter((0..20).map(|number| json!({"name": format!("SETTING_{number}"), "value": "some text"})));
    let requests = json!({"requests": {"cpu": "10m", "memory": "10Mi"}});
    let container = json!({"name": "main", "image": "example.invalid/tenant", "env": variables, "resources": requests});
    for number in 0..PER_TENANT {
        let (plural, mut object) = match number % 4 {
            0 => ("pods", json!({"spec": {"nodeName": "node", "containers": [container]}})),
            1 => ("secrets", json!({"stringData": {"password": format!("{tenant}-{number}")}})),
            _ => ("configmaps", json!({"data": {"settings": "some text ".repeat(100)}})),
        };
        object["metadata"] = json!({"name": format!("object-{number}")});
        create(plane, &format!("namespaces/{tenant}/{plural}"), object)?;
    }
    Ok(())
}

fn create(plane: &BarePlane, collection: &str, object: Value) -> Result<()> {
    plane.send(Method::POST, &format!("/api/v1/{collection}"), "json", &object)?.map(drop)
}
