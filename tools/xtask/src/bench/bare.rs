//! The floors: the least work that a trial and a replay need, done without driftsim.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::{Deserializer, Value};

use super::{
    charts::VALUES,
    measure::{Sample, run, timed},
    plane::BarePlane,
    programs::BenchPrograms,
};

/// Takes the steps of `driftsim upgrade` with Helm alone, with no waits and no checks. `charts` holds `old` and `new`,
/// and may hold their values.
pub fn floor(programs: &BenchPrograms, charts: &Path) -> Result<()> {
    let plane = BarePlane::start(programs)?;
    let helm = programs.path("helm")?;
    let steps = [("install", Some("old")), ("upgrade", Some("new")), ("upgrade", Some("new")), ("uninstall", None)];
    for (verb, chart) in steps {
        let mut command = plane.command(&helm);
        command.args([verb, "app"]).args(chart.map(|name| charts.join(name)));
        if chart.is_some() && charts.join(VALUES).exists() {
            command.arg("--values").arg(charts.join(VALUES));
        }
        run(command.env("HELM_QPS", "1000").env("HELM_BURST_LIMIT", "2000"))?;
    }
    Ok(())
}

/// Reads a recording into JSON values on one thread. Freeing them is not timed.
pub fn parse(recording: &Path) -> Result<Sample> {
    let mut values: Vec<Value> = Vec::new();
    timed(|| {
        values = Deserializer::from_slice(&fs::read(recording)?).into_iter().collect::<Result<_, _>>()?;
        Ok(())
    })
}
