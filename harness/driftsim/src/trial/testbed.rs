//! A trial's cluster together with what runs on it and what records it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use driftsim_cluster::{Cluster, controllers::Controllers, is_canary, is_guard};
use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern},
    plan::EngineSpec,
    recording::{Event, Item, Outcome, probe::Probe},
    stored_release::StoredRelease,
};
use driftsim_engines::{
    Context, UnitLoader,
    helm::{RenderMemory, Renderer},
};
use driftsim_host::{clock::Wait, process::pause};

use super::engines::Engines;
use crate::recorder::{Activity, Recorder};

/// The declared controllers and Kubernetes take turns until both rest, or this many turns where they fight.
const SETTLE_TURNS: usize = 4;

/// What every step acts on and looks at.
// Fields drop in order: the engine stops first, then the controllers, and the context holds the cluster.
pub(super) struct Testbed<'a> {
    pub engine: Engines,
    pub controllers: Controllers,
    pub context: Context,
    pub unit_loader: Arc<UnitLoader>,
    pub recorder: &'a mut Recorder,
    pub render_memory: Arc<RenderMemory>,
    /// The recorded objects, as of the last [`Self::catch_up`].
    objects: Vec<Object>,
    /// The UIDs of the objects that the cluster held before the first step.
    preexisting: BTreeSet<String>,
    /// The objects that had not come to rest at the last [`Self::settle`], each with its state.
    unsettled: Vec<(ObjectKey, String)>,
}

impl<'a> Testbed<'a> {
    /// Starts the context's engine and the plan's controllers.
    pub fn start(context: Context, unit_loader: Arc<UnitLoader>, recorder: &'a mut Recorder) -> Result<Self> {
        let engine = Engines::new(driftsim_engines::start(context.clone(), &unit_loader)?);
        let controllers = Controllers::start(&context.cluster, &context.plan)?;
        Ok(Self {
            engine,
            controllers,
            context,
            unit_loader,
            recorder,
            render_memory: Arc::default(),
            objects: Vec::new(),
            preexisting: BTreeSet::new(),
            unsettled: Vec::new(),
        })
    }

    pub fn cluster(&self) -> &Cluster {
        &self.context.cluster
    }

    /// A renderer that reads sources as the engine in charge does.
    pub fn renderer(&self) -> Result<Renderer> {
        Ok(Renderer::new(self.cluster(), self.engine.describe().facts)?.with_memory(self.render_memory.clone()))
    }

    /// Puts the engine of `spec` in charge, unless it already is.
    pub fn use_engine(&mut self, spec: &EngineSpec) -> Result<()> {
        if *spec != self.context.engine {
            self.recorder.await_pending()?;
            self.context.engine = spec.clone();
            self.engine.replace(driftsim_engines::start(self.context.clone(), &self.unit_loader)?);
        }
        Ok(())
    }

    /// Waits until Kubernetes and the declared controllers have nothing left to do.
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

    /// Records all that has happened in the cluster since the last call.
    pub fn catch_up(&mut self) -> Result<Activity> {
        let is_unrecorded = |key: &ObjectKey| is_canary(key) || is_guard(key) || self.engine.is_own(key);
        let (activity, objects) = self.recorder.catch_up(&self.context.cluster, &is_unrecorded)?;
        self.objects = objects;
        Ok(activity)
    }

    /// Records the requests of real pods that the step has left refused. With `awaits_repeat`, one that was refused only
    /// once gets the time to be made again.
    pub fn record_denied_requests(&mut self, awaits_repeat: bool) -> Result<()> {
        let patience = self.cluster().clock().start(Wait::RefusalRepeated);
        loop {
            self.catch_up()?;
            let denied = self.recorder.denied_requests(&self.context.cluster)?;
            if !awaits_repeat || patience.has_expired() || denied.iter().all(|request| request.times > 1) {
                self.recorder.forget_refusals();
                self.recorder.record_all(denied.into_iter().map(Probe::Denied).map(Event::Probe));
                return Ok(());
            }
            pause(Duration::from_millis(500))?;
        }
    }

    /// Records what the cluster holds before the first step. No wildcard matches those objects afterwards.
    pub fn record_preexisting(&mut self) -> Result<()> {
        // A new kind cluster runs none of the scenario's controllers yet, so there is no need to wait for quiet.
        if self.cluster().is_kind() {
            self.cluster().settle()?;
        } else {
            self.settle()?;
        }
        self.catch_up()?;
        self.preexisting = self.objects.iter().map(|object| object.uid().into()).collect();
        Ok(())
    }

    /// Closes a step: records what was stood in for, what is stuck or unsettled, and the inventory.
    pub fn record_step_end(&mut self, outcome: Outcome) -> Result<()> {
        let cluster = &self.context.cluster;
        cluster.close_step()?;
        if outcome != Outcome::Skipped {
            let stand_ins = cluster.take_stand_ins();
            let stuck = cluster.take_stuck()?;
            self.recorder.record_all(cluster.take_container_probes(&stuck).into_iter().map(Event::Probe));
            self.recorder.record_all(stand_ins.into_iter().map(Event::StandIn));
            self.recorder.record_all(stuck.into_iter().map(Event::Stuck));
        }
        self.recorder.record_all(self.unsettled.drain(..).map(|(object, state)| Event::Unsettled { object, state }));
        let item = |object: &Object| Item { uid: object.uid().into(), version: object.resource_version() };
        self.recorder.record(Event::StepEnd { outcome, inventory: self.objects.iter().map(item).collect() });
        Ok(())
    }

    /// Whether a recorded object fitted `pattern` at the last [`Self::catch_up`].
    pub fn has_recorded(&self, pattern: &ObjectPattern) -> bool {
        self.objects.iter().any(|object| pattern.matches(&object.key()))
    }

    /// The live objects that a pattern names. A wildcard passes over the engine's own objects, Helm's storage and what was
    /// there before the first step.
    pub fn matching(&self, pattern: &ObjectPattern) -> Vec<Object> {
        let mut objects = self.cluster().mirror().matching(pattern);
        if pattern.has_wildcard() {
            objects.retain(|object| {
                !self.preexisting.contains(object.uid())
                    && !self.engine.is_own(&object.key())
                    && StoredRelease::of(object).is_none()
            });
        }
        objects
    }
}
