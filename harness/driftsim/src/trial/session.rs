//! The loop over a plan's steps.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use driftsim_cluster::{controllers::Controllers, is_canary};
use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern, picks},
    plan::{Action, Cell, EngineSpec, PlannedStep},
    recording::{EngineInfo, Event, Fidelity, Outcome, StepKind, StepStart},
};
use driftsim_engines::{
    Context, Description, Engine,
    helm::{Renderer, StoredRelease},
};
use driftsim_host::process::check_interrupted;

use serde_json::Value;

use super::{engines::Engines, pins::Pins, platform::Moved, repository::Members, units::Units};
use crate::{
    probes::{Prober, Probing},
    recorder::{Caught, Recorder},
};

/// Controllers and Kubernetes take turns until both rest, or this often where they fight.
const SETTLE_TURNS: usize = 4;

// The engine stops first, then the controllers; the context holds the cluster.
pub(super) struct Session<'a> {
    pub engine: Engines,
    pub controllers: Controllers,
    pub context: Context,
    pub unit_loader: std::sync::Arc<driftsim_engines::UnitLoader>,
    pub cell: Cell,
    /// The engine for the steps that name none.
    pub usual: EngineSpec,
    pub moved: Moved,
    pub recorder: &'a mut Recorder,
    pub units: Units,
    pub members: Members,
    /// The values that a repository gives its charts, and those read from Secrets, for redacting the recording.
    pub values: Vec<Value>,
    pub pins: Pins,
    /// The UIDs of the storage Secrets whose manifest is recorded.
    pub seen_revisions: BTreeSet<String>,
    pub prober: Prober,
    /// Some chart that has been delivered reads the clock.
    pub calls_now: bool,
    /// The UIDs of what the cluster held before the first step.
    baseline: BTreeSet<String>,
    /// The workloads that `outage` steps name, until one is seen.
    unseen_outages: Vec<ObjectPattern>,
    unsettled: Vec<(ObjectKey, String)>,
}

impl<'a> Session<'a> {
    pub fn new(
        context: Context,
        unit_loader: std::sync::Arc<driftsim_engines::UnitLoader>,
        cell: &Cell,
        engine: Box<dyn Engine>,
        controllers: Controllers,
        recorder: &'a mut Recorder,
    ) -> Self {
        let [usual, _] = cell.engine_specs();
        Self {
            engine: Engines::new(engine),
            cell: cell.clone(),
            usual,
            unit_loader,
            controllers,
            context,
            recorder,
            units: Units::default(),
            members: Members::default(),
            values: Vec::new(),
            pins: Pins::new(),
            moved: Moved::default(),
            seen_revisions: BTreeSet::new(),
            prober: Prober::default(),
            calls_now: false,
            baseline: BTreeSet::new(),
            unseen_outages: Vec::new(),
            unsettled: Vec::new(),
        }
    }

    pub fn run(&mut self, steps: &[PlannedStep], progress: &dyn Fn(&str)) -> Result<()> {
        self.settle()?;
        let mut caught = self.catch_up()?;
        self.baseline = caught.objects.iter().map(|object| object.uid().into()).collect();
        let mut failed = false;
        let mut skipped = false;
        for step in steps {
            check_interrupted()?;
            progress(&step.name);
            self.use_engine(&step.engine.clone().unwrap_or(self.usual.clone()))?;
            let pinned = self.with_pinned_values(step);
            let step = pinned.as_ref().unwrap_or(step);
            let start = self.start_of(step)?;
            let cleans_up = step.kind == StepKind::Uninstall
                && start.unit.iter().any(|name| self.units.installed.contains_key(name));
            self.recorder.record(Event::StepStart(start.clone()));
            let outcome = if failed && !cleans_up {
                skipped = true;
                Outcome::Skipped
            } else {
                let outcome = self.perform(step, &start)?;
                if let Some(why) = outcome.failure().and_then(|message| self.unit_loader.withheld(message)) {
                    bail!("step {} needs a file that could not be fetched: {why}", step.name);
                }
                caught = self.catch_up()?;
                outcome
            };
            self.context.cluster.close_step()?;
            if outcome != Outcome::Skipped {
                let cluster = &self.context.cluster;
                let stand_ins = cluster.take_stand_ins().into_iter().map(Event::StandIn);
                stand_ins
                    .chain(cluster.take_stuck()?.into_iter().map(Event::Stuck))
                    .for_each(|event| self.recorder.record(event));
            }
            for (object, state) in std::mem::take(&mut self.unsettled) {
                self.recorder.record(Event::Unsettled { object, state });
            }
            self.unseen_outages.retain(|pattern| !caught.objects.iter().any(|object| pattern.matches(&object.key())));
            failed |= outcome.failure().is_some() && !step.continue_on_failure;
            self.recorder.record(Event::StepEnd { outcome, inventory: caught.inventory() });
        }
        let outages =
            self.unseen_outages.iter().map(|pattern| format!("the outage had no effect: {pattern} never existed"));
        let shortcomings: Vec<String> = self.controllers.shortcomings().into_iter().chain(outages).collect();
        // Skipped steps explain these, and have their own say in the verdict.
        if !shortcomings.is_empty() && !skipped {
            bail!("{}", shortcomings.join("; "));
        }
        Ok(())
    }

    pub fn use_engine(&mut self, spec: &EngineSpec) -> Result<()> {
        if *spec != self.context.engine {
            self.context.engine = spec.clone();
            self.engine.replace(driftsim_engines::start(self.context.clone(), &self.unit_loader)?);
        }
        Ok(())
    }

    fn start_of(&self, step: &PlannedStep) -> Result<StepStart> {
        let Description { facts, programs, .. } = self.engine.describe();
        let mut start = StepStart {
            name: step.name.clone(),
            kind: step.kind,
            role: step.role,
            engine: EngineInfo { kind: self.context.engine.kind, facts, programs },
            unit: None,
            chart: None,
            targets: Vec::new(),
            unchanged: false,
            released: false,
            repository: false,
        };
        let keys = |objects: Vec<Object>| objects.iter().map(Object::key).collect();
        match &step.action {
            Action::Deliver(delivery) => {
                start.unit = Some(delivery.unit.name.clone());
                let chart = delivery.source.as_chart().map(|source| self.context.sources.chart(&source.chart));
                start.chart =
                    chart.transpose()?.map(|chart| chart.info.clone()).or_else(|| self.engine.sole_chart(delivery));
                start.repository = delivery.source.as_repository().is_some();
                start.unchanged = self.is_unchanged(delivery)?;
                start.released = delivery.released;
            }
            Action::Uninstall(unit) | Action::Test(unit) => start.unit = Some(unit.name.clone()),
            Action::Apply(applied) => start.targets = keys(self.objects_of(applied)),
            Action::Drift { unit, object, edit } => {
                start.unit = Some(unit.name.clone());
                start.targets = keys(self.drift_targets(&unit.name, object, edit.as_ref()));
            }
            Action::Edit { object, selector, .. } => start.targets = keys(self.selected(object, selector.as_ref())),
            Action::Outage { workload, .. } => start.targets = keys(self.matching(workload)),
            Action::Expect { condition, .. } => {
                let pattern = &condition.object;
                let group = pattern.group.as_deref().unwrap_or_default();
                let named = ObjectKey::new(group, &pattern.kind, pattern.namespace.as_deref(), &pattern.name);
                start.targets = vec![self.matching(pattern).first().map_or(named, Object::key)];
            }
            Action::Run(_) | Action::Platform => {}
        }
        Ok(start)
    }

    fn perform(&mut self, step: &PlannedStep, start: &StepStart) -> Result<Outcome> {
        let outcome = match &step.action {
            Action::Deliver(delivery) if start.repository => return self.deliver_repository(delivery, start.unchanged),
            Action::Deliver(delivery) => return self.deliver(delivery, start.unchanged),
            Action::Expect { condition, within, engines } => {
                let applies = engines.is_empty() || engines.contains(&self.context.engine.kind);
                let outcome = if applies { self.expect(condition, *within)? } else { Outcome::Succeeded };
                if step.kind == StepKind::Assert {
                    return Ok(outcome);
                }
                outcome
            }
            Action::Uninstall(unit) => {
                self.units.installed.remove(&unit.name);
                self.members.clear();
                self.engine.remove(unit, driftsim_engines::Removal::Uninstall)?
            }
            Action::Platform => self.move_platform().map(|()| Outcome::Succeeded)?,
            Action::Apply(applied) => self.apply(applied)?,
            Action::Test(_) if self.context.cluster.fidelity() == Fidelity::SimulatedPods => {
                return Ok(Outcome::Succeeded);
            }
            Action::Test(unit) => self.engine.test(unit)?,
            Action::Edit { object, selector, edit, subresource, manager, ignore_not_found } => {
                match &self.selected(object, selector.as_ref())[..] {
                    [] if *ignore_not_found => Outcome::Succeeded,
                    [] => Outcome::Failed { message: self.nothing_matches(object) },
                    objects => self.edit(objects, edit, subresource.as_deref(), manager.as_deref())?,
                }
            }
            Action::Drift { unit, object, edit } => self.drift(unit, object, edit.as_ref())?,
            Action::Outage { workload, down } => {
                self.context.cluster.set_outage(workload, *down);
                self.unseen_outages.push(workload.clone());
                Outcome::Succeeded
            }
            Action::Run(run) => self.run_program(run)?,
        };
        self.settle()?;
        let cluster = &self.context.cluster;
        let renderer = &Renderer::new(cluster, start.engine.facts)?;
        let probing = Probing {
            cluster,
            renderer,
            is_own: &|key| self.engine.is_own(key),
            kind: step.kind,
            outcome: &outcome,
            delivered: &[],
            previous: &[],
            rendered: None,
            stored: None,
        };
        self.prober.probe(&probing)?.into_iter().for_each(|probe| self.recorder.record(Event::Probe(probe)));
        Ok(outcome)
    }

    pub fn settle(&mut self) -> Result<()> {
        for _ in 0..SETTLE_TURNS {
            self.unsettled = self.context.cluster.settle()?;
            if !self.controllers.settle()? {
                break;
            }
        }
        self.unsettled.retain(|(key, _)| !self.engine.is_own(key));
        Ok(())
    }

    pub fn catch_up(&mut self) -> Result<Caught> {
        let caught = self.recorder.catch_up(&self.context.cluster, &|key| is_canary(key) || self.engine.is_own(key))?;
        self.units.note_changes(&caught.changed);
        Ok(caught)
    }

    fn selected(&self, pattern: &ObjectPattern, selector: Option<&Value>) -> Vec<Object> {
        let mut objects = self.matching(pattern);
        objects.retain(|object| selector.is_none_or(|selector| picks(selector, &object["metadata"]["labels"])));
        objects
    }

    /// What a pattern names. Wildcards pass over the engine's own objects and what was there before the first step.
    pub fn matching(&self, pattern: &ObjectPattern) -> Vec<Object> {
        let mut objects = self.context.cluster.mirror().matching(pattern);
        if pattern.has_wildcard() {
            objects.retain(|object| {
                !self.baseline.contains(object.uid())
                    && !self.engine.is_own(&object.key())
                    && StoredRelease::of(object).is_none()
            });
        }
        objects
    }
}
