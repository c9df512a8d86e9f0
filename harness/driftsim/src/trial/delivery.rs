//! Steps that hand the engine a source. A source is a set of units: a chart is one, and a repository has many.

use std::{cell::Cell, time::SystemTime};

use anyhow::{Result, bail};
use driftsim_core::{
    object::{Object, ObjectKey},
    plan::Delivery,
    recording::{
        Declared, Event, Manifest, Origin, Outcome, StepKind, UnitState, UnitStatus,
        probe::{Fresh, Probe},
    },
    scenario::EngineKind,
};
use driftsim_engines::{Context, Delivered, PreparedUnit, helm::Build};
use driftsim_host::threads::beside;

use super::{
    declared::{self, Rendering},
    images::Images,
    passes::{Passes, advance_clock},
    releases::{GivenUnit, GivenUnits, InstalledRelease, Releases, declared_by},
    storage,
    testbed::Testbed,
};
use crate::probes::{Prober, Probing, render_ahead, trace_units};

/// One step that delivers a source.
pub(super) struct DeliveryStep<'s, 'a> {
    pub testbed: &'s mut Testbed<'a>,
    pub releases: &'s mut Releases,
    pub prober: &'s mut Prober,
    pub images: &'s mut Images,
    pub delivery: &'s Delivery,
    /// Whether the release already runs with this very source and these settings.
    pub unchanged: bool,
}

/// What is known of a delivery once its passes are over.
struct Aftermath<'s> {
    outcome: &'s Outcome,
    /// What the units had before the delivery.
    previous: &'s GivenUnits,
    states: &'s [UnitState],
    /// What the delivery wrote to Helm's storage.
    stored: Option<&'s [Declared]>,
}

impl DeliveryStep<'_, '_> {
    /// Delivers, makes the forced passes, and then renders and probes each unit.
    pub fn run(mut self) -> Result<Outcome> {
        let delivery = self.delivery;
        let release = &delivery.unit;
        let units = self.testbed.engine.prepare(delivery)?;
        let previous = self.releases.remove(&release.name).map(|last| last.units).unwrap_or_default();
        self.learn_from(&units)?;
        self.testbed.render_memory.forget_samples();
        let coming = declared::announce(self.testbed, delivery, &units, &previous, self.unchanged)?;
        if !self.unchanged && !delivery.copied {
            self.images.look_up(self.testbed, delivery, &coming, declared_by(&previous))?;
        }
        advance_clock(self.releases)?;
        let cluster = self.testbed.context.cluster.clone();
        let is_measured = delivery.kind != StepKind::Install && !self.unchanged;
        let meter = if is_measured { cluster.start_measuring_gaps()? } else { None };
        // A measurement gets the machine to itself, and an unchanged source is not rendered again.
        let ahead = if meter.is_some() || self.unchanged { &[] } else { &units[..] };
        let renderer = self.testbed.renderer()?;
        let Delivered { outcome, units: states } = beside(
            || render_ahead(&renderer, ahead, delivery.kind),
            || {
                let delivered = self.hand_over(coming.iter().chain(declared_by(&previous)))?;
                self.testbed.settle()?;
                self.releases.last_pass = Some(SystemTime::now());
                Ok(delivered)
            },
        )?;
        for gap in meter.map(|meter| cluster.gaps(meter)).transpose()?.unwrap_or_default() {
            self.testbed.recorder.record(Event::Probe(Probe::Gap(gap)));
        }
        if cluster.is_kind() {
            self.testbed.record_denied_requests(!self.testbed.context.plan.is_baseline(delivery))?;
        }
        self.testbed.recorder.record_all(states.iter().cloned().map(Event::Member));
        let stored = match delivery.copied {
            true => storage::record_copied(self.testbed, self.releases, release)?,
            false => storage::record_newest(self.testbed, self.releases, release)?,
        };
        Passes { testbed: self.testbed, releases: self.releases, unit: release }
            .after_delivery(&outcome, self.unchanged)?;

        let units = self.units_as_delivered()?;
        let inputs = units.iter().flat_map(|unit| unit.inputs.clone()).collect();
        let aftermath =
            Aftermath { outcome: &outcome, previous: &previous, states: &states, stored: stored.as_deref() };
        let given = self.render_and_probe(units, &aftermath)?;
        let succeeded = outcome == Outcome::Succeeded;
        // A failure of the only unit leaves it with what it had. Among many, the others have taken theirs.
        let given = if succeeded || self.is_repository() { given } else { previous };
        self.releases.insert(InstalledRelease::new(delivery, succeeded, given, inputs));
        Ok(outcome)
    }

    fn is_repository(&self) -> bool {
        self.delivery.source.as_repository().is_some()
    }

    /// Notes whether the units read the clock, and which of their inputs are secret, before the engine can change those.
    fn learn_from(&mut self, units: &[PreparedUnit]) -> Result<()> {
        let Context { cluster, engine, .. } = &self.testbed.context;
        let unit_loader = &self.testbed.unit_loader;
        let secrets = &mut self.prober.secrets;
        for unit in units {
            for template in Build::templates(unit.builds.as_deref().unwrap_or_default()) {
                self.releases.read_the_clock |= template.calls_now()?;
                // The plan holds the values of a chart that the scenario names, and no others.
                if unit.key.is_some() {
                    secrets.values.push(template.values.tree().clone());
                }
            }
            for input in unit.inputs.iter().filter_map(|key| cluster.mirror().get(key)) {
                secrets.traces.hold_entries(&input);
            }
        }
        if let Some(source) = self.delivery.source.as_repository().filter(|_| engine.kind == EngineKind::Flux) {
            let graph = unit_loader.unit_graph(source, engine.kind, engine.argocd.as_deref())?;
            let delivered = units.iter().filter(|unit| unit.builds.is_some()).filter_map(|unit| unit.key.as_ref());
            trace_units(&mut secrets.traces, unit_loader, &graph, delivered.collect())?;
        }
        Ok(())
    }

    /// Lets the engine deliver. An `interrupt` step kills it once one of the `declared` objects has changed.
    fn hand_over<'d>(&mut self, declared: impl Iterator<Item = &'d Declared>) -> Result<Delivered> {
        if self.delivery.kind != StepKind::Interrupt {
            return self.testbed.engine.deliver(self.delivery, None);
        }
        // Only the source's objects count: the engine's own and Helm's storage change before anything is delivered.
        let keys: Vec<ObjectKey> = declared.map(|declared| declared.object.key()).collect();
        let mirror = self.testbed.cluster().mirror().clone();
        let newest = mirror.all().iter().map(Object::resource_version).max().unwrap_or_default();
        let last_seen = Cell::new(mirror.generation());
        let has_begun = || {
            let generation = mirror.generation();
            let has_news = generation != last_seen.get();
            last_seen.set(generation);
            has_news && keys.iter().filter_map(|key| mirror.get(key)).any(|object| object.resource_version() > newest)
        };
        let delivered = self.testbed.engine.deliver(self.delivery, Some(&has_begun))?;
        if delivered.outcome == Outcome::Succeeded {
            bail!(
                "step {} finished before it could be interrupted; give it something to wait for, such as a hook",
                self.delivery.step
            );
        }
        Ok(delivered)
    }

    /// The units as the delivery has left them. Only now is it known which stored values a release has reused.
    fn units_as_delivered(&mut self) -> Result<Vec<PreparedUnit>> {
        let mut units = self.testbed.engine.prepare(self.delivery)?;
        // In a repository, the engine says itself which units keep what they have.
        for unit in units.iter_mut().filter(|unit| self.unchanged && unit.key.is_none()) {
            unit.builds = None;
        }
        Ok(units)
    }

    /// Records one manifest with the objects of all units, and the probes. Returns what each unit was given.
    fn render_and_probe(&mut self, units: Vec<PreparedUnit>, aftermath: &Aftermath) -> Result<GivenUnits> {
        let delivery = self.delivery;
        let testbed = &*self.testbed;
        let is_own = &|key: &ObjectKey| testbed.engine.is_own(key);
        let renderer = &testbed.renderer()?;
        let mut probes = self.prober.probe_cluster(testbed.cluster(), is_own)?;
        // The units of a repository are compared with a fresh install even where all of them fail.
        let mut fresh = (self.is_repository() && delivery.kind != StepKind::Install).then(Fresh::default);
        let mut given = GivenUnits::new();
        let mut experiments = Vec::new();
        for unit in units {
            let previous = aftermath.previous.get(&unit.key).cloned().unwrap_or_default();
            let mut objects = declared::by_unit(testbed, renderer, &unit, &previous, Rendering::Twice)?;
            if let Some(objects) = &mut objects {
                // A chart may ship the engine's own CRDs, which no recording follows.
                objects.retain(|declared| !is_own(&declared.object.key()));
            }
            let has_status = |status| {
                aftermath.states.iter().any(|state| unit.key.as_ref() == Some(&state.unit) && state.status == status)
            };
            // A unit that came up only with help has both states.
            let fails_in_base = has_status(UnitStatus::FailsInBase) && !has_status(UnitStatus::Ready);
            // A unit that keeps its source is probed only where another one may have changed its objects.
            let is_probed = unit.builds.is_some() || unit.key.is_some();
            let probing = Probing {
                cluster: testbed.cluster(),
                renderer,
                key: unit.key.as_ref(),
                kind: if fails_in_base { StepKind::Install } else { delivery.kind },
                outcome: aftermath.outcome,
                delivered: &Build::templates(unit.builds.as_deref().unwrap_or_default()),
                previous: &Build::templates(&previous.builds),
                written: delivery.source.values(),
                rendered: objects.as_deref().filter(|_| is_probed),
                stored: aftermath.stored,
            };
            experiments.extend(probing.experiments());
            for probe in self.prober.probe_unit(&probing)? {
                match probe {
                    Probe::Fresh(own) => add_to(fresh.get_or_insert_default(), own),
                    other => probes.push(other),
                }
            }
            // A unit that fails in the base too declares nothing that a check could miss.
            if !fails_in_base {
                given.insert(unit.key, GivenUnit { builds: unit.builds.unwrap_or(previous.builds), objects });
            }
        }
        probes.extend(fresh.map(Probe::Fresh));
        if let Some(source) = delivery.source.as_chart()
            && let Some(twin) = &source.same_as
        {
            probes.push(testbed.context.sources.compare(&source.chart, twin)?);
        }
        if given.values().all(|unit| unit.objects.is_some()) {
            let objects = declared_by(&given).cloned().collect();
            let manifest = Manifest { unit: delivery.unit.name.clone(), origin: Origin::Rendered, objects };
            self.testbed.recorder.record(Event::Manifest(manifest));
        }
        self.testbed.recorder.record_all(probes.into_iter().map(Event::Probe));
        self.testbed.recorder.record_when_done(move || {
            let probes = experiments.iter().map(|experiment| experiment.run()).collect::<Result<Vec<_>>>()?;
            Ok(probes.into_iter().flatten().map(Event::Probe).collect())
        });
        Ok(given)
    }
}

/// Adds one unit's comparison with a fresh install to that of the whole step.
fn add_to(whole: &mut Fresh, unit: Fresh) {
    whole.admitted.extend(unit.admitted);
    whole.on_install.extend(unit.on_install);
    whole.upgrade_only.extend(unit.upgrade_only);
}
