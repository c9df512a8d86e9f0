//! The chart that each HelmRelease really runs. Flux tells charts apart by name and version alone.

use std::{collections::BTreeMap, sync::Arc};

use driftsim_core::{object::ObjectKey, recording::Oversight};
use driftsim_host::sources::Chart;

use super::charts;
use crate::{
    flux::objects::HELM_GROUP,
    repository::{StepScope, digest},
};

/// The chart that each running HelmRelease has, by the release's key.
#[derive(Clone, Default)]
pub(super) struct HeldCharts(BTreeMap<ObjectKey, HeldChart>);

/// A HelmRelease's chart, with what decides whether Flux takes a new one.
#[derive(Clone)]
struct HeldChart {
    chart: Arc<Chart>,
    /// The repository has other files under the same version.
    is_stale: bool,
    /// A digest of the HelmChart's spec. source-controller packs the chart anew when that changes.
    source_settings: String,
    /// A digest of what makes helm-controller upgrade, beside the chart's name and version.
    release_settings: String,
}

impl HeldCharts {
    /// The charts that are held once `scope` has been delivered too.
    pub fn after(&self, scope: &StepScope) -> Self {
        let held = |unit: &ObjectKey| {
            let wanted = scope.running[unit].charts.first()?;
            let release = &scope.unit_graph.units[unit].object;
            let spec = &release["spec"];
            let (settings, _) = charts::template(release, &scope.unit_graph.declared);
            let source_settings = digest(&(settings, settings.get("interval").unwrap_or(&spec["interval"])));
            let release_settings = digest(&(wanted.values.tree(), &spec["postRenderers"], &spec["commonMetadata"]));
            let new = &wanted.chart.info;
            let stale = self.0.get(unit).filter(|before| {
                let old = &before.chart.info;
                let is_refreshed =
                    before.source_settings != source_settings && before.release_settings != release_settings;
                old.name == new.name && old.version == new.version && old.digest != new.digest && !is_refreshed
            });
            let chart = stale.map_or(&wanted.chart, |before| &before.chart).clone();
            Some((unit.clone(), HeldChart { chart, is_stale: stale.is_some(), source_settings, release_settings }))
        };
        Self(scope.running.keys().filter(|unit| unit.group == HELM_GROUP).filter_map(held).collect())
    }

    /// The chart that `unit` keeps in place of the repository's.
    pub fn stale(&self, unit: &ObjectKey) -> Option<&Arc<Chart>> {
        self.0.get(unit).filter(|held| held.is_stale).map(|held| &held.chart)
    }

    /// The note for the report that `unit` keeps a stale chart, if it does.
    pub fn oversight(&self, unit: &ObjectKey) -> Option<Oversight> {
        let info = &self.stale(unit)?.info;
        Some(Oversight::StaleChart { name: info.name.clone(), version: info.version.clone() })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        flux::units::fixture::{release, scope, sources},
        repository::{ChartUse, Content},
    };

    fn delivery(version: &str, notes: &str, interval: &str, values: Value) -> StepScope {
        let sources = sources();
        let dir = sources.scratch().unwrap();
        std::fs::write(dir.join("Chart.yaml"), format!("apiVersion: v2\nname: web\nversion: {version}\n")).unwrap();
        std::fs::write(dir.join("notes.txt"), notes).unwrap();
        let chart = Arc::new(sources.chart_within(&dir, Path::new("."), "web").unwrap());
        let chart = ChartUse {
            release: "web".into(),
            namespace: "web".into(),
            info: chart.info.clone(),
            published: chart.clone(),
            chart,
            values: values.into(),
            skip_crds: false,
            args: Vec::new(),
        };
        let content = Content { charts: vec![chart], ..Content::default() };
        scope(&[(&release("web", json!({"interval": interval})), content)], &[])
    }

    #[test]
    fn new_files_under_an_old_version_arrive_only_with_a_new_helm_chart_and_an_upgrade() {
        let base = HeldCharts::default().after(&delivery("1.0.0", "old", "1h", json!({})));
        for (version, notes, interval, values, is_stale) in [
            ("1.0.0", "old", "1h", json!({"a": 1}), false),
            ("1.0.1", "new", "1h", json!({}), false),
            ("1.0.0", "new", "1h", json!({"a": 1}), true),
            ("1.0.0", "new", "2h", json!({}), true),
            ("1.0.0", "new", "2h", json!({"a": 1}), false),
        ] {
            let held = base.after(&delivery(version, notes, interval, values));
            assert_eq!(
                held.stale(&release("web", json!({})).key()).is_some(),
                is_stale,
                "{version} {notes} {interval}"
            );
        }
    }
}
