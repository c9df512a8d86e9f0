//! The chart that each HelmRelease really runs. Flux tells charts apart by name and version alone.

use std::{collections::BTreeMap, sync::Arc};

use driftsim_core::{object::ObjectKey, recording::Oversight};
use driftsim_host::sources::Chart;

use super::charts;
use crate::{
    flux::objects::HELM_GROUP,
    repository::{Scope, digest},
};

#[derive(Clone, Default)]
pub(super) struct HeldCharts(BTreeMap<ObjectKey, Held>);

#[derive(Clone)]
struct Held {
    chart: Arc<Chart>,
    /// The repository has other files under the same version.
    is_stale: bool,
    /// A digest of the HelmChart's spec. source-controller packs the chart anew when that changes.
    source_settings: String,
    /// A digest of what makes helm-controller upgrade, beside the chart's name and version.
    release_settings: String,
}

impl HeldCharts {
    /// What is held once `scope` has been delivered too.
    pub fn after(&self, scope: &Scope) -> Self {
        let held = |unit: &ObjectKey| {
            let wanted = scope.running[unit].charts.first()?;
            let release = &scope.survey.members[unit].object;
            let spec = &release["spec"];
            let (settings, _) = charts::template(release, &scope.survey.declared);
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
            Some((unit.clone(), Held { chart, is_stale: stale.is_some(), source_settings, release_settings }))
        };
        Self(scope.running.keys().filter(|unit| unit.group == HELM_GROUP).filter_map(held).collect())
    }

    /// The chart that `unit` keeps in place of the repository's.
    pub fn stale(&self, unit: &ObjectKey) -> Option<&Arc<Chart>> {
        self.0.get(unit).filter(|held| held.is_stale).map(|held| &held.chart)
    }

    pub fn oversight(&self, unit: &ObjectKey) -> Option<Oversight> {
        let info = &self.stale(unit)?.info;
        Some(Oversight::StaleChart { name: info.name.clone(), version: info.version.clone() })
    }
}
