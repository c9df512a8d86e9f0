//! The loop over a plan's steps. It records each step's start and end, and hands its action to the module for that action.

use anyhow::{Result, bail};
use driftsim_core::{
    object::{Object, ObjectKey, ObjectPattern},
    plan::{Action, Cell, PlannedStep},
    recording::{EngineInfo, Event, Fidelity, Outcome, StepKind, StepStart},
};
use driftsim_engines::{Description, Removal};
use driftsim_host::process::check_interrupted;

use super::{
    apply, condition, delivery::DeliveryStep, drift, images::Images, pins::Pins, platform::PlatformState,
    releases::Releases, testbed::Testbed, user,
};
use crate::probes::Prober;

/// What a trial carries from one step to the next.
pub(super) struct Session<'a> {
    pub testbed: Testbed<'a>,
    pub platform: PlatformState,
    pub prober: Prober,
    releases: Releases,
    images: Images,
    pins: Pins,
    /// The workloads that `outage` steps have named and that have not existed so far.
    unseen_outages: Vec<ObjectPattern>,
    course: Course,
}

/// Whether steps still run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Course {
    Running,
    /// A step has failed. From now on, only an uninstall of what is installed runs.
    Failed,
    /// A step has failed, and a later one has been skipped for it.
    Skipping,
}

impl<'a> Session<'a> {
    pub fn new(testbed: Testbed<'a>, cell: &Cell) -> Self {
        Self {
            testbed,
            platform: PlatformState::new(cell),
            prober: Prober::default(),
            releases: Releases::default(),
            images: Images::default(),
            pins: Pins::default(),
            unseen_outages: Vec::new(),
            course: Course::Running,
        }
    }

    /// Runs `steps` in order, and tells `progress` the name of each.
    pub fn run(&mut self, steps: &[PlannedStep], progress: &dyn Fn(&str)) -> Result<()> {
        for step in steps {
            check_interrupted()?;
            progress(&step.name);
            self.testbed.use_engine(step.engine.as_ref().unwrap_or(&self.platform.engine))?;
            let pinned = self.pins.resolve(step, self.testbed.cluster(), &mut self.prober.secrets);
            self.run_step(pinned.as_ref().unwrap_or(step))?;
        }
        Ok(())
    }

    /// Fails if a declared controller or an outage never had an effect, since the trial then did not test what it says.
    pub fn ensure_all_took_effect(&mut self) -> Result<()> {
        let mut shortcomings = self.testbed.controllers.shortcomings();
        for workload in &self.unseen_outages {
            shortcomings.push(format!("the outage had no effect: {workload} never existed"));
        }
        // Skipped steps explain the shortcomings, and have their own say in the verdict.
        if !shortcomings.is_empty() && self.course != Course::Skipping {
            bail!("{}", shortcomings.join("; "));
        }
        Ok(())
    }

    fn run_step(&mut self, step: &PlannedStep) -> Result<()> {
        let start = self.start_of(step)?;
        // The last step's experiments may go on beside one that neither measures anything nor replaces the engine.
        if !start.unchanged && !matches!(step.action, Action::Uninstall(_)) {
            self.testbed.recorder.await_pending()?;
        }
        self.testbed.recorder.record(Event::StepStart(start.clone()));
        let cleans_up = matches!(&step.action, Action::Uninstall(unit) if self.releases.get(&unit.name).is_some());
        if self.course != Course::Running && !cleans_up {
            self.course = Course::Skipping;
            return self.testbed.record_step_end(Outcome::Skipped);
        }
        let outcome = self.perform(step, start.unchanged)?;
        if let Some(message) = outcome.failure() {
            self.testbed.cluster().ensure_no_webhook_timed_out()?;
            if let Some(why) = self.testbed.unit_loader.withheld(message) {
                bail!("step {} needs a file that could not be fetched: {why}", step.name);
            }
            if self.course == Course::Running && !step.continue_on_failure {
                self.course = Course::Failed;
            }
        }
        self.releases.note_changes(&self.testbed.catch_up()?);
        self.unseen_outages.retain(|workload| !self.testbed.has_recorded(workload));
        self.testbed.record_step_end(outcome)
    }

    /// What the recording says of a step before it runs.
    fn start_of(&self, step: &PlannedStep) -> Result<StepStart> {
        let testbed = &self.testbed;
        let Description { facts, programs, .. } = testbed.engine.describe();
        let mut start = StepStart {
            name: step.name.clone(),
            kind: step.kind,
            role: step.role,
            engine: EngineInfo { kind: testbed.context.engine.kind, facts, programs },
            unit: None,
            chart: None,
            targets: Vec::new(),
            unchanged: false,
            released: false,
            repository: false,
            copied: false,
        };
        let keys = |objects: Vec<Object>| objects.iter().map(Object::key).collect();
        match &step.action {
            Action::Deliver(delivery) => {
                start.unit = Some(delivery.unit.name.clone());
                start.chart = match delivery.source.as_chart() {
                    Some(source) => Some(testbed.context.sources.chart(&source.chart)?.info.clone()),
                    None => testbed.engine.sole_chart(delivery),
                };
                start.repository = delivery.source.as_repository().is_some();
                start.unchanged = self.releases.is_unchanged(delivery, &testbed.context.sources)?;
                start.released = delivery.released;
                start.copied = delivery.copied;
            }
            Action::Uninstall(unit) | Action::Test(unit) => start.unit = Some(unit.name.clone()),
            Action::Apply(applied) => start.targets = keys(apply::objects_of(testbed, applied)),
            Action::Drift { unit, object, edit } => {
                start.unit = Some(unit.name.clone());
                start.targets = keys(drift::targets(testbed, &self.releases, unit, object, edit.as_ref()));
            }
            Action::Edit { object, selector, .. } => {
                start.targets = keys(user::selected(testbed, object, selector.as_ref()));
            }
            Action::Outage { workload, .. } => start.targets = keys(testbed.matching(workload)),
            Action::Expect { condition, .. } => {
                let pattern = &condition.object;
                let group = pattern.group.as_deref().unwrap_or_default();
                let named = ObjectKey::new(group, &pattern.kind, pattern.namespace.as_deref(), &pattern.name);
                start.targets = vec![testbed.matching(pattern).first().map_or(named, Object::key)];
            }
            Action::Run(_) | Action::Platform => {}
        }
        Ok(start)
    }

    /// Does what the step says. If that may have changed anything, it lets the cluster settle and probes it.
    fn perform(&mut self, step: &PlannedStep, unchanged: bool) -> Result<Outcome> {
        let Self { testbed, releases, prober, images, .. } = self;
        let outcome = match &step.action {
            Action::Deliver(delivery) => {
                return DeliveryStep { testbed, releases, prober, images, delivery, unchanged }.run();
            }
            Action::Expect { condition, within, engines } => {
                let applies = engines.is_empty() || engines.contains(&testbed.context.engine.kind);
                let outcome =
                    if applies { condition::expect(testbed, condition, *within)? } else { Outcome::Succeeded };
                if step.kind == StepKind::Assert {
                    return Ok(outcome);
                }
                outcome
            }
            Action::Uninstall(unit) => {
                releases.remove(&unit.name);
                testbed.engine.remove(unit, Removal::Uninstall)?
            }
            Action::Platform => {
                self.platform.make_moves(testbed, releases)?;
                Outcome::Succeeded
            }
            Action::Apply(applied) => apply::run(testbed, applied)?,
            Action::Test(_) if testbed.cluster().fidelity() == Fidelity::SimulatedPods => {
                return Ok(Outcome::Succeeded);
            }
            Action::Test(unit) => testbed.engine.test(unit)?,
            Action::Edit { object, selector, edit, subresource, manager, ignore_not_found } => {
                match &user::selected(testbed, object, selector.as_ref())[..] {
                    [] if *ignore_not_found => Outcome::Succeeded,
                    [] => Outcome::Failed { message: condition::nothing_matches(testbed, object) },
                    objects => user::edit_all(testbed, objects, edit, subresource.as_deref(), manager.as_deref())?,
                }
            }
            Action::Drift { unit, object, edit } => drift::run(testbed, releases, unit, object, edit.as_ref())?,
            Action::Outage { workload, down } => {
                testbed.cluster().set_outage(workload, *down);
                self.unseen_outages.push(workload.clone());
                Outcome::Succeeded
            }
            Action::Run(run) => user::run_program(testbed, run)?,
        };
        testbed.settle()?;
        let probes = prober.probe_cluster(testbed.cluster(), &|key| testbed.engine.is_own(key))?;
        testbed.recorder.record_all(probes.into_iter().map(Event::Probe));
        Ok(outcome)
    }
}
