use anyhow::Result;
use driftsim_cluster::{Cluster, api::Write};
use driftsim_core::{
    object::ObjectKey,
    recording::{
        Actor, Declared, Manifest, Outcome, StepKind, Traces,
        probe::{Fresh, Probe},
    },
};
use driftsim_engines::helm::{Renderer, Template};

use super::{fresh, install::AsInstall, resources::ResourceProber, secrets, values, webhooks};

pub(super) const DRY_RUN: Write = Write::by("driftsim").dry_run();

/// A step that has settled.
pub struct Probing<'a> {
    pub cluster: &'a Cluster,
    pub renderer: &'a Renderer<'a>,
    /// Names the engine's own objects. They hold the user's values, so no probe reads or writes them.
    pub is_own: &'a dyn Fn(&ObjectKey) -> bool,
    pub kind: StepKind,
    pub outcome: &'a Outcome,
    /// How to render the charts that the step delivered, the unit's own first. Empty for other steps and for an unchanged delivery.
    pub delivered: &'a [Template],
    /// The same for the release's previous delivery.
    pub previous: &'a [Template],
    /// What the step's source declares, whether or not that is a chart.
    pub rendered: Option<&'a Manifest>,
    /// What the step wrote to Helm's storage.
    pub stored: Option<&'a Manifest>,
}

/// Lives as long as the trial, so that it need not ask again about what has not changed.
#[derive(Default)]
pub struct Prober {
    resources: ResourceProber,
    /// What the secrets of the deliveries so far touch. It is for redacting the recording, and no part of it.
    pub traces: Traces,
}

impl Prober {
    /// Changes nothing in the cluster: every write is a dry run.
    pub fn probe(&mut self, step: &Probing) -> Result<Vec<Probe>> {
        Ok([self.probe_cluster(step.cluster, step.is_own)?, self.probe_source(step)?].concat())
    }

    pub fn probe_cluster(&mut self, cluster: &Cluster, is_own: &dyn Fn(&ObjectKey) -> bool) -> Result<Vec<Probe>> {
        let api = cluster.api(Actor::Harness);
        let mirror = cluster.mirror();
        let resources = self.resources.probe(api, mirror, is_own)?.into_iter().map(Probe::Resources);
        Ok(resources.chain(webhooks::probe(api, mirror, is_own)?.into_iter().map(Probe::Webhook)).collect())
    }

    pub fn probe_source(&mut self, step: &Probing) -> Result<Vec<Probe>> {
        let api = step.cluster.api(Actor::Harness);
        let mirror = step.cluster.mirror();
        let mut probes = Vec::new();
        if step.delivered.is_empty() && step.rendered.is_none() {
            return Ok(probes);
        }
        let succeeded = *step.outcome == Outcome::Succeeded;
        let moved = succeeded && matches!(step.kind, StepKind::Upgrade | StepKind::Rollback);
        let rendered = step.rendered.map_or(&[][..], |manifest| &manifest.objects);
        let has_secrets = rendered.iter().any(|declared| declared.object.kind() == "Secret");
        let as_install =
            (moved || has_secrets).then(|| AsInstall::render(step.renderer, step.delivered, rendered)).transpose()?;
        secrets::trace(&mut self.traces, step, as_install.as_ref().and_then(AsInstall::objects))?;
        if let Some(as_install) = as_install {
            probes.extend(has_secrets.then(|| Probe::Secrets(as_install.secret_origins())));
            if moved {
                let admitted = fresh::admit(api, mirror, step.stored.map_or(rendered, |manifest| &manifest.objects))?;
                probes.push(Probe::Fresh(Fresh { admitted, ..differences(step, &as_install, rendered)? }));
            }
        }
        // An ignored value is often why a step is refused.
        let was_refused = step.outcome.failure().is_some() && !rendered.is_empty();
        if step.kind == StepKind::Upgrade && (succeeded || was_refused) {
            for (old, new) in step.previous.iter().zip(step.delivered) {
                probes.extend(values::probe(step.renderer, old, new)?.map(Probe::Values));
            }
        }
        Ok(probes)
    }
}

/// How a fresh install differs from the step's rendering. Most charts give the same even in an empty cluster, which spares
/// them the renderings with `lookup`.
fn differences(step: &Probing, in_empty_cluster: &AsInstall, rendered: &[Declared]) -> Result<Fresh> {
    let found = in_empty_cluster.differences();
    let looks_up = |template: &Template| template.lookups && template.may_ask_the_cluster();
    if found == Fresh::default() || !step.delivered.iter().any(looks_up) {
        return Ok(found);
    }
    Ok(AsInstall::render_beside_others(step.cluster, step.renderer, step.delivered, rendered)?.differences())
}
