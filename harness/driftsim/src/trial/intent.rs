//! Tells the cluster what is coming, so that it can tell the user's environment from the release's own needs.

use anyhow::Result;
use driftsim_cluster::ExpectedObjects;
use driftsim_core::{
    object::Object,
    plan::{Action, Delivery},
    recording::{Declared, Role, StepKind},
    yaml,
};
use driftsim_engines::helm::{Build, Renderer, Template};
use serde_json::Value;

use super::session::Session;

impl Session<'_> {
    /// Returns what the delivery declares.
    pub fn announce(&self, delivery: &Delivery, builds: &[Build], unchanged: bool) -> Result<Vec<Declared>> {
        let cluster = &self.context.cluster;
        let unit = &delivery.unit.name;
        let objects = match self.units.declared(unit) {
            known if unchanged && !known.is_empty() => Some(known.to_vec()),
            _ => {
                let renderer = Renderer::new(cluster, self.engine.describe().facts)?;
                let all = builds
                    .iter()
                    .map(|build| Ok(renderer.build_once(build)?.ok()))
                    .collect::<Result<Option<Vec<_>>>>()?;
                all.map(|all| all.concat())
            }
        };
        let is_change = delivery.kind != StepKind::Install;
        let values =
            Build::templates(builds).iter().filter(|_| is_change).map(values_of).collect::<Result<Vec<_>>>()?;
        let values = delivery.source.as_chart().map(|_| values.concat());
        let mut intent = ExpectedObjects {
            unit: unit.clone(),
            objects: objects.clone(),
            values,
            is_change,
            ..ExpectedObjects::default()
        };
        for step in self.context.plan.steps.iter().skip_while(|step| step.name != delivery.step) {
            match &step.action {
                Action::Deliver(other) => {
                    intent.precedes_others |= other.kind == StepKind::Install && other.unit.name != *unit
                }
                Action::Apply(applied) => intent.later.extend(self.objects_of(applied)),
                _ => {}
            }
        }
        cluster.expect(intent)?;
        Ok(objects.unwrap_or_default())
    }

    pub fn announce_own(&self, objects: &[Object]) -> Result<()> {
        let declare = |object: &Object| Declared::new(object.clone(), "", Role::Resource);
        self.context.cluster.expect(ExpectedObjects {
            objects: Some(objects.iter().map(declare).collect()),
            ..ExpectedObjects::default()
        })
    }
}

/// The user's values, and the defaults of the chart and its subcharts.
pub(super) fn values_of(template: &Template) -> Result<Vec<Value>> {
    let files = template
        .chart
        .unpacked()?
        .texts()
        .into_iter()
        .filter(|(path, _)| path.rsplit('/').next() == Some("values.yaml"));
    let defaults = files.flat_map(|(path, text)| yaml::documents(&path, &text).unwrap_or_default());
    Ok(defaults.map(|document| document.value).chain([template.values.tree().clone()]).collect())
}
