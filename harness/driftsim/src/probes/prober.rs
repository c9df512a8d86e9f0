//! Decides which probes a step calls for, and runs them.

use anyhow::Result;
use driftsim_cluster::Cluster;
use driftsim_core::{
    object::ObjectKey,
    recording::{
        Actor, Declared, Outcome, StepKind,
        probe::{Fresh, Probe},
    },
    values::Values,
};
use driftsim_engines::{
    PreparedUnit,
    helm::{Build, Renderer, Template},
};
use driftsim_host::threads::beside;

use super::{
    fresh,
    install::AsInstall,
    kube_version,
    resources::ResourceProber,
    secrets::{self, KnownSecrets},
    values::{self, ValuesProbe},
    webhooks,
};

/// One unit of a delivery that has settled.
pub struct Probing<'a> {
    pub cluster: &'a Cluster,
    pub renderer: &'a Renderer,
    /// The object that defines the unit, if the source has one.
    pub key: Option<&'a ObjectKey>,
    pub kind: StepKind,
    pub outcome: &'a Outcome,
    /// How to render the charts that the unit was given, its own first. It is empty if the unit keeps what it had.
    pub delivered: &'a [Template],
    /// How to render the charts that the unit had before.
    pub previous: &'a [Template],
    /// The values as the user wrote them, if the step delivers one chart.
    pub written: Option<&'a Values>,
    /// What the unit's source declares, whether or not that is a chart.
    pub rendered: Option<&'a [Declared]>,
    /// What the delivery wrote to Helm's storage.
    pub stored: Option<&'a [Declared]>,
}

impl Probing<'_> {
    /// The experiments with the values of the unit's charts. They need no cluster, so they can run beside later steps.
    pub fn experiments(&self) -> Vec<ValuesProbe> {
        let pairs = self.previous.iter().zip(self.delivered).filter(|_| self.examines_values());
        let probe = |(old, new): (&Template, &Template)| ValuesProbe {
            renderer: self.renderer.clone(),
            unit: self.key.cloned(),
            old: old.clone(),
            new: new.clone(),
            written: self.written.cloned(),
        };
        pairs.map(probe).collect()
    }

    /// Whether this is an upgrade that has ended. One that failed counts, because an ignored value is often the cause.
    fn examines_values(&self) -> bool {
        self.kind == StepKind::Upgrade && (*self.outcome == Outcome::Succeeded || self.outcome.failure().is_some())
    }
}

/// Runs a trial's probes. It changes nothing in the cluster, since every write is a dry run. It lives as long as the trial,
/// so that it need not ask again about what has not changed.
#[derive(Default)]
pub struct Prober {
    resources: ResourceProber,
    pub secrets: KnownSecrets,
}

impl Prober {
    /// Tries the cluster's custom resources and webhooks. `is_own` names the engine's own objects, which hold the user's
    /// values, so that no probe reads or writes them.
    pub fn probe_cluster(&mut self, cluster: &Cluster, is_own: &dyn Fn(&ObjectKey) -> bool) -> Result<Vec<Probe>> {
        let api = cluster.api(Actor::Harness);
        let mirror = cluster.mirror();
        let resources = self.resources.probe(api, mirror, is_own)?.into_iter().map(Probe::Resources);
        let webhooks = webhooks::probe(api, mirror, is_own)?.into_iter().map(Probe::Webhook);
        Ok(resources.chain(webhooks).collect())
    }

    /// Finds where a unit's secrets go, how it differs from a fresh install, and which value its chart refuses.
    pub fn probe_unit(&mut self, unit: &Probing) -> Result<Vec<Probe>> {
        let mut probes = Vec::new();
        if unit.delivered.is_empty() && unit.rendered.is_none() {
            return Ok(probes);
        }
        let succeeded = *unit.outcome == Outcome::Succeeded;
        let has_replaced = succeeded && matches!(unit.kind, StepKind::Upgrade | StepKind::Rollback);
        let rendered = unit.rendered.unwrap_or_default();
        let has_secrets = rendered.iter().any(|declared| declared.object.kind() == "Secret");
        let needs_install = has_replaced || has_secrets;
        let as_install =
            needs_install.then(|| AsInstall::render(unit.renderer, unit.delivered, rendered)).transpose()?;
        let installed = as_install.as_ref().and_then(AsInstall::objects);
        let traces = &mut self.secrets.traces;
        let Probing { renderer, delivered, rendered: declared, .. } = *unit;
        let compare = |as_install| {
            let api = unit.cluster.api(Actor::Harness);
            let admitted = fresh::admit(api, unit.cluster.mirror(), unit.stored.unwrap_or(rendered))?;
            Ok(Probe::Fresh(Fresh { admitted, ..differences(unit, as_install, rendered)? }))
        };
        let fresh = beside(
            || secrets::trace(traces, renderer, delivered, declared, installed),
            || as_install.as_ref().filter(|_| has_replaced).map(compare).transpose(),
        )?;
        probes.extend(as_install.iter().filter(|_| has_secrets).map(AsInstall::secret_origins).map(Probe::Secrets));
        probes.extend(fresh);
        if unit.examines_values() {
            let pairs = unit.previous.iter().zip(unit.delivered);
            probes.extend(
                pairs.filter_map(|(old, new)| kube_version::probe(&old.chart, &new.chart)).map(Probe::KubeVersion),
            );
        }
        if let (Some(message), Some(template)) = (unit.outcome.failure(), unit.delivered.first()) {
            let api = unit.cluster.api(Actor::Harness);
            let refused = values::probe_refusal(api, unit.renderer, template, unit.written, message)?;
            probes.extend(refused.map(Probe::RefusedValue));
        }
        Ok(probes)
    }
}

/// Makes those renderings for the probes of a delivery that do not depend on how it goes.
pub fn render_ahead(renderer: &Renderer, units: &[PreparedUnit], kind: StepKind) -> Result<()> {
    for template in units.iter().flat_map(|unit| Build::templates(unit.builds.as_deref().unwrap_or_default())) {
        renderer.render_ahead(&template)?;
        if matches!(kind, StepKind::Upgrade | StepKind::Rollback) {
            AsInstall::render_ahead(renderer, &template)?;
        }
    }
    Ok(())
}

/// How a fresh install differs from the unit's rendering. Most charts give the same even in an empty cluster, which spares
/// them the renderings with `lookup`.
fn differences(unit: &Probing, in_empty_cluster: &AsInstall, rendered: &[Declared]) -> Result<Fresh> {
    let found = in_empty_cluster.differences();
    let on_server = unit.delivered.iter().map(|template| unit.renderer.needs_server(template));
    if found == Fresh::default() || !on_server.collect::<Result<Vec<_>>>()?.contains(&true) {
        return Ok(found);
    }
    Ok(AsInstall::render_beside_others(unit.cluster, unit.renderer, unit.delivered, rendered)?.differences())
}
