//! The floor: the steps of `driftsim upgrade` with no waits and no checks.

use std::path::Path;

use anyhow::Result;

use super::{measure::run, plane::Plane, programs::Programs};

/// `charts` holds `old` and `new`.
pub fn floor(programs: &Programs, charts: &Path) -> Result<()> {
    let (plane, helm) = (Plane::start(programs)?, programs.path("helm")?);
    let steps = [("install", Some("old")), ("upgrade", Some("new")), ("upgrade", Some("new")), ("uninstall", None)];
    for (verb, chart) in steps {
        let mut command = plane.command(&helm);
        command.args([verb, "app"]).args(chart.map(|name| charts.join(name)));
        run(command.env("HELM_QPS", "1000").env("HELM_BURST_LIMIT", "2000"))?;
    }
    Ok(())
}
