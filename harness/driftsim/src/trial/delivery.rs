//! Steps that hand the engine a source.

use std::cell::Cell;

use anyhow::{Result, bail};
use driftsim_core::{
    object::Object,
    plan::{Delivery, Source, Unit},
    recording::{Declared, Event, Manifest, Origin, Outcome, StepKind},
};
use driftsim_engines::helm::{Build, Renderer, StoredRelease};

use super::{passes::PLAIN, session::Session, units::Installed};
use crate::probes::Probing;

impl Session<'_> {
    pub fn is_unchanged(&self, delivery: &Delivery) -> Result<bool> {
        let Some(Installed { delivery: last, succeeded: true, has_moved: false, .. }) =
            self.units.installed.get(&delivery.unit.name)
        else {
            return Ok(false);
        };
        let digest = |delivery: &Delivery| self.context.sources.digest(&delivery.source);
        Ok(delivery.kind == StepKind::Upgrade
            && last.source.values() == delivery.source.values()
            && last.unit.settings == delivery.unit.settings
            && digest(last)? == digest(delivery)?)
    }

    pub fn deliver(&mut self, delivery: &Delivery, unchanged: bool) -> Result<Outcome> {
        let unit = &delivery.unit;
        let prepared = self.engine.prepare(delivery)?.remove(0);
        let builds = prepared.builds.unwrap_or_default();
        for template in Build::templates(&builds) {
            self.calls_now |= template.calls_now()?;
        }
        for source in prepared.inputs.iter().filter_map(|key| self.context.cluster.mirror().get(key)) {
            self.prober.traces.hold_entries(&source);
        }
        let coming = self.announce(delivery, &builds, unchanged)?;
        self.advance_clock()?;
        let outcome = if delivery.kind == StepKind::Interrupt {
            self.interrupt(delivery, &coming)?
        } else {
            self.engine.deliver(delivery, None)?.outcome
        };
        let succeeded = outcome == Outcome::Succeeded;
        let last = self.units.installed.remove(&unit.name);
        let (previous, last_rendered) = last.map(|last| (last.builds, last.rendered)).unwrap_or_default();
        self.settle()?;
        let stored = self.record_stored(unit)?;
        let facts = self.engine.describe().facts;
        if succeeded {
            let mut passes = self.engine.describe().passes;
            // The delivery itself was the new commit.
            if unchanged && passes.iter().any(|pass| pass.new_commit) {
                passes = vec![PLAIN];
            }
            self.rounds(unit, &passes, true)?;
        } else if facts.reconciles && outcome != Outcome::Interrupted {
            self.round(unit, 1, PLAIN)?;
        }
        let cluster = &self.context.cluster;
        let renderer = &Renderer::new(cluster, facts)?;
        let builds =
            if unchanged { Vec::new() } else { self.engine.prepare(delivery)?.remove(0).builds.unwrap_or_default() };
        let mut fresh = render(renderer, unit, &builds)?;
        // A chart may ship the engine's own CRDs, which no recording follows.
        fresh.iter_mut().for_each(|manifest| manifest.objects.retain(|it| !self.engine.is_own(&it.object.key())));
        let probes = self.prober.probe(&Probing {
            cluster,
            renderer,
            is_own: &|key| self.engine.is_own(key),
            kind: delivery.kind,
            outcome: &outcome,
            delivered: &Build::templates(&builds),
            previous: &Build::templates(&previous),
            rendered: fresh.as_ref(),
            stored: stored.as_ref(),
        })?;
        if let Source::Chart(source) = &delivery.source
            && let Some(twin) = &source.same_as
        {
            self.recorder.record(Event::Probe(self.context.sources.compare(&source.chart, twin)?));
        }
        let rendered = if unchanged { last_rendered.clone() } else { fresh };
        let events = rendered.clone().map(Event::Manifest).into_iter().chain(probes.into_iter().map(Event::Probe));
        events.for_each(|event| self.recorder.record(event));
        let (builds, rendered) = if succeeded && !unchanged { (builds, rendered) } else { (previous, last_rendered) };
        let declared = rendered.iter().flat_map(|manifest| &manifest.objects).map(|declared| declared.object.key());
        let installed = Installed {
            delivery: delivery.clone(),
            succeeded,
            watched: declared.chain(prepared.inputs).collect(),
            asks_the_cluster: Build::templates(&builds).iter().any(|template| template.may_ask_the_cluster()),
            builds,
            rendered,
            has_moved: false,
        };
        self.units.installed.insert(unit.name.clone(), installed);
        Ok(outcome)
    }

    fn interrupt(&mut self, delivery: &Delivery, coming: &[Declared]) -> Result<Outcome> {
        let mirror = self.context.cluster.mirror().clone();
        // Only the source's objects count: the engine's own and Helm's storage change before anything is delivered.
        let newest = mirror.all().iter().map(Object::resource_version).max().unwrap_or_default();
        let declared = coming.iter().chain(self.units.declared(&delivery.unit.name));
        let keys: Vec<_> = declared.map(|declared| declared.object.key()).collect();
        let seen = Cell::new(mirror.generation());
        let begun = || {
            seen.replace(mirror.generation()) != seen.get()
                && keys.iter().filter_map(|key| mirror.get(key)).any(|object| object.resource_version() > newest)
        };
        match self.engine.deliver(delivery, Some(&begun))?.outcome {
            Outcome::Succeeded => bail!(
                "step {} finished before it could be interrupted; give it something to wait for, such as a hook",
                delivery.step
            ),
            outcome => Ok(outcome),
        }
    }

    /// Records the unit's newest revision in Helm's storage, unless it has none or that has been recorded before.
    pub fn record_stored(&mut self, unit: &Unit) -> Result<Option<Manifest>> {
        // A release inside a repository may have the repository's name.
        if self.context.plan.deliveries().any(|it| it.unit.name == unit.name && it.source.as_repository().is_some()) {
            return Ok(None);
        }
        let cluster = &self.context.cluster;
        let secrets = cluster.mirror().of_kind("", "Secret");
        let revisions = secrets.iter().filter_map(StoredRelease::of).filter(|stored| stored.name == unit.name);
        let newest = revisions.max_by_key(|stored| stored.revision);
        let Some(stored) = newest.filter(|stored| self.seen_revisions.insert(stored.secret.uid().into())) else {
            return Ok(None);
        };
        let renderer = Renderer::new(cluster, self.engine.describe().facts)?;
        let objects = match renderer.parse(&stored.text()?, &unit.namespace) {
            Ok(objects) => objects,
            Err(why) => bail!("cannot read revision {} of release {}: {why}", stored.revision, unit.name),
        };
        let origin = Origin::Stored { revision: stored.revision };
        let manifest = Manifest { unit: unit.name.clone(), origin, objects };
        self.recorder.record(Event::Manifest(manifest.clone()));
        Ok(Some(manifest))
    }
}

/// `None` if there is nothing to render, or a source does not render.
fn render(renderer: &Renderer, unit: &Unit, builds: &[Build]) -> Result<Option<Manifest>> {
    let mut objects = Vec::new();
    for build in builds {
        let Ok(rendered) = renderer.build(build)? else { return Ok(None) };
        objects.extend(rendered);
    }
    Ok((!builds.is_empty()).then(|| Manifest { unit: unit.name.clone(), origin: Origin::Rendered, objects }))
}
