//! Delivers a repository step by step, and remembers which of its units fail without the change.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context as _, Result};
use driftsim_cluster::{
    Cluster,
    api::{Patch, Write},
};
use driftsim_core::{
    object::ObjectKey,
    plan::{Delivery, Unit},
    recording::{Actor, ChartInfo, EngineState, Outcome, Phase, Simulated, StepKind, UnitState, UnitStatus, unit_name},
};
use serde_json::json;

use super::{
    footprint::Footprint,
    late_needs, prerequisites,
    repository_step::{Bootstrap, RepositoryStep},
    scoping::{Position, adopting_units},
    unit_loader::UnitLoader,
    unit_states::StepEnd,
};
use crate::{
    contract::{Context, Delivered, ForcedPass, PreparedUnit},
    driver::{Attempt, Handover, Progresses, Retry, StartOrder, UnitProgress, UnitSet, converge},
    helm::Build,
    repository::{Content, Problem, StepScope, bootstrap_key, is_engines, key_of},
};

/// What each step that delivers the repository runs, with the step's name and in the plan's order.
pub(super) type StepScopes = Vec<(String, Arc<StepScope>)>;

/// Loads the repository as each step has it, and chooses the units that the step runs.
pub(super) fn step_scopes(context: &Context, loader: &UnitLoader) -> Result<StepScopes> {
    let mut steps = Vec::new();
    for delivery in context.plan.deliveries() {
        let Some(source) = delivery.source.as_repository() else { continue };
        let unit_graph = loader.unit_graph(source, context.engine.kind, context.engine.argocd.as_deref())?;
        steps.push((delivery, source, unit_graph));
    }
    let ((.., first), (.., last)) = steps.first().zip(steps.last()).context("no step delivers a repository")?;
    let footprint = match &steps[..] {
        [_, (_, head, _)] if head.units.is_some() && !Arc::ptr_eq(first, last) => {
            loader.footprint(first, last, &loader.changed_units(first, last)?)?
        }
        _ => Footprint::of_a_start(),
    };
    let mut scopes = StepScopes::new();
    for (delivery, source, unit_graph) in &steps {
        let previous = scopes.last().map(|(_, scope)| &**scope).filter(|_| delivery.kind != StepKind::Install);
        let position = Position { previous, first, last, is_alone: steps.len() == 1, footprint: &footprint };
        let scope = loader.scope(unit_graph.clone(), source, &position)?;
        scopes.push((delivery.step.clone(), scope.into()));
    }
    Ok(scopes)
}

/// A repository's course through one trial, under the engine that `H` hands its units to.
pub(super) struct RepositoryRun<H> {
    pub handover: H,
    /// What driftsim has provided in place of units that did not run.
    pub simulated: BTreeSet<Simulated>,
    /// The next delivery renders every unit anew, because the platform has moved.
    pub has_moved: bool,
    cluster: Arc<Cluster>,
    scopes: BTreeMap<String, Arc<StepScope>>,
    /// The name of the step that was last prepared, with its units.
    prepared: Option<(String, Vec<PreparedUnit>)>,
    /// The scope of the last delivery.
    current: Option<Arc<StepScope>>,
    /// The scope of the delivery before the last.
    previous: Option<Arc<StepScope>>,
    progresses: Progresses,
    /// The units that did not come up in the base.
    failing_in_base: BTreeSet<ObjectKey>,
    /// The units that fail in the base and that others depend on.
    not_awaited: BTreeSet<ObjectKey>,
    last_delivery_succeeded: bool,
}

impl<H: Handover> RepositoryRun<H> {
    pub fn new(cluster: Arc<Cluster>, scopes: StepScopes, handover: H) -> Self {
        Self {
            handover,
            simulated: BTreeSet::new(),
            has_moved: false,
            cluster,
            scopes: scopes.into_iter().collect(),
            prepared: None,
            current: None,
            previous: None,
            progresses: Progresses::new(),
            failing_in_base: BTreeSet::new(),
            not_awaited: BTreeSet::new(),
            last_delivery_succeeded: true,
        }
    }

    /// Returns the step's chart if the step runs one unit, which delivers that chart and nothing else. A chart that only
    /// makes further units does not count.
    pub fn sole_chart(&self, delivery: &Delivery) -> Option<ChartInfo> {
        let running = self.scopes[&delivery.step].running.iter().filter(|(unit, _)| **unit != bootstrap_key());
        let [(_, content)] = running.collect::<Vec<_>>()[..] else { return None };
        let has_plain_objects = content.objects.iter().any(|declared| !is_engines(&declared.object.key()));
        let makes_only_units =
            !content.rendered.is_empty() && content.rendered.iter().all(|object| is_engines(&object.key()));
        match &content.charts[..] {
            [chart] if !has_plain_objects && !makes_only_units => Some(chart.info.clone()),
            _ => None,
        }
    }

    /// Provides what the step's units need from those that do not run, and returns the units. It does so once a step.
    pub fn prepare(&mut self, driver: &H::Driver, delivery: &Delivery) -> Result<Vec<PreparedUnit>> {
        if let Some((_, units)) = self.prepared.as_ref().filter(|(step, _)| *step == delivery.step) {
            return Ok(units.clone());
        }
        let scope = self.scopes[&delivery.step].clone();
        self.previous = self.current.replace(scope.clone());
        self.handover.prepare(&scope)?;
        if self.cluster.copy_origin().is_some() {
            // A policy that came after the base refuses every write, and the real engine writes only for a change.
            let is_refused = |unit: &ObjectKey| {
                let reason = self.progresses.get(unit).and_then(UnitProgress::reason).unwrap_or_default();
                ["denied request", "denied the request", "is forbidden"].iter().any(|words| reason.contains(words))
            };
            self.failing_in_base.retain(|unit| !(scope.changed.contains(unit) && is_refused(unit)));
        }
        self.simulated.extend(prerequisites::provide(&self.cluster, &scope, self.previous.as_deref())?);
        for unit in scope.running.keys().filter(|unit| scope.unit_graph.units[unit].is_suspended) {
            let detail = "it is suspended in the base, and was brought up all the same; your cluster may have an older state of it";
            self.simulated.insert(Simulated::new(unit_name(unit), detail));
        }
        // A unit that ran before and cannot be loaded now keeps its objects.
        let ran_before = self.previous.iter().flat_map(|previous| previous.running.keys());
        let broken = ran_before.filter(|unit| scope.problems.contains_key(unit));
        let units = scope.running.keys().chain(broken).map(|unit| self.prepare_unit(driver, &scope, unit));
        let units = units.collect::<Result<Vec<_>>>()?;
        self.has_moved = false;
        self.prepared = Some((delivery.step.clone(), units.clone()));
        Ok(units)
    }

    fn prepare_unit(&self, driver: &H::Driver, scope: &StepScope, unit: &ObjectKey) -> Result<PreparedUnit> {
        let ran_before = self.previous.as_ref().is_some_and(|previous| previous.running.contains_key(unit));
        let installs = !ran_before || self.failing_in_base.contains(unit);
        let is_rebuilt = installs || self.has_moved || scope.changed.contains(unit);
        let content = scope.running.get(unit);
        let builds_of = |content: &Arc<Content>| -> Result<Vec<Build>> {
            let definition = &scope.unit_graph.units[unit];
            let mut builds = Vec::new();
            for chart in &content.charts {
                builds.push(Build::Helm(self.handover.template(driver, definition, chart, installs)?));
            }
            let namespace = definition.namespace.clone().unwrap_or("default".into());
            builds.push(Build::Objects { objects: content.objects.clone(), namespace });
            Ok(builds)
        };
        Ok(PreparedUnit {
            key: Some(unit.clone()),
            builds: content.filter(|_| is_rebuilt).map(builds_of).transpose()?,
            creates_namespace: content.and_then(|content| content.creates_namespace.clone()),
            inputs: Vec::new(),
        })
    }

    pub fn deliver(&mut self, driver: &mut H::Driver, delivery: &Delivery) -> Result<Delivered> {
        let scope = self.scopes[&delivery.step].clone();
        self.handover.begin(driver, &scope)?;
        let adopting = self.previous.as_ref().map(|previous| adopting_units(previous, &scope));
        let mut helped = if delivery.released { late_needs::create_ahead(&self.cluster, &scope)? } else { Vec::new() };
        self.converge(driver, &scope, Bootstrap::Apply, adopting.unwrap_or_default())?;
        if delivery.released {
            helped.extend(self.install_awaited_crds(driver, &scope)?);
            self.stop_awaiting_failed_units(driver, &scope)?;
            let is_broken = |problem: &Problem| matches!(problem, Problem::Broken(_) | Problem::Missing(_));
            let broken = scope.problems.iter().filter(|(_, problem)| is_broken(problem)).map(|(unit, _)| unit.clone());
            self.failing_in_base = self.unready().into_iter().chain(broken).collect();
        } else if self.previous.is_some() && takes_values_from_the_cluster(&scope) {
            // A unit may have read a ConfigMap or Secret before another unit changed it.
            self.pass(driver, &scope, ForcedPass::PLAIN)?;
        }
        let mut delivered = self.conclude(&scope);
        delivered.units.extend(helped);
        Ok(delivered)
    }

    /// Deletes the units that were applied by hand, with all that they delivered.
    pub fn uninstall(&mut self, driver: &mut H::Driver) -> Result<Outcome> {
        let Some(last) = self.current.take() else { return Ok(Outcome::Succeeded) };
        let api = self.cluster.api(Actor::Harness);
        for unit in last.unit_graph.bootstrap.iter().filter(|object| last.running.contains_key(&key_of(object))) {
            if unit.kind() == "Application" && unit.finalizers().next().is_none() {
                let cascade = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}});
                let _ = api.patch(&unit.key(), Patch::Merge(&cascade), Write::by("driftsim"))?;
            }
            let _ = api.delete(&unit.key())?;
        }
        self.cluster.mirror().barrier()?;
        let empty = Arc::new(StepScope {
            running: BTreeMap::new(),
            problems: BTreeMap::new(),
            oversights: BTreeMap::new(),
            ..StepScope::clone(&last)
        });
        self.previous = Some(last);
        self.progresses.clear();
        self.failing_in_base.clear();
        self.handover.begin(driver, &empty)?;
        self.converge(driver, &empty, Bootstrap::Keep, BTreeSet::new())?;
        let outcome = self.conclude(&empty).outcome;
        self.previous = None;
        Ok(outcome)
    }

    /// Makes a pass over every ready unit, and returns one state for the whole repository, which the plan calls `unit`.
    pub fn reconcile(&mut self, driver: &mut H::Driver, unit: &Unit, pass: ForcedPass) -> Result<Option<EngineState>> {
        let Some(scope) = self.current.clone() else { return Ok(None) };
        if self.last_delivery_succeeded {
            self.pass(driver, &scope, pass)?;
        }
        let judged = || self.progresses.iter().filter(|(unit, _)| !self.failing_in_base.contains(unit));
        let retrying = judged().find(|(_, progress)| matches!(progress, UnitProgress::Failed(_, Retry::Endless)));
        let unready = judged().find(|(_, progress)| progress.reason().is_some());
        let phase = match (retrying, unready) {
            (Some(_), _) => Phase::Retrying,
            (None, Some(_)) => Phase::Failed,
            (None, None) => Phase::Settled,
        };
        let summary = match retrying.or(unready) {
            Some((unit, progress)) => format!("{}: {}", unit_name(unit), progress.reason().unwrap_or_default()),
            None => "every unit is ready".into(),
        };
        Ok(Some(EngineState { unit: unit.name.clone(), phase, summary, differing: Vec::new() }))
    }

    /// Follows all units to their end. The units in `held` start only when the others have come to rest.
    fn converge(
        &mut self,
        driver: &mut H::Driver,
        scope: &StepScope,
        bootstrap: Bootstrap,
        held: BTreeSet<ObjectKey>,
    ) -> Result<()> {
        let order =
            StartOrder { held, is_strict: true, not_awaited: self.not_awaited.clone(), last: Progresses::new() };
        let given_up = if bootstrap == Bootstrap::Keep { self.unready() } else { BTreeSet::new() };
        let mut step = RepositoryStep {
            cluster: &self.cluster,
            driver,
            handover: &mut self.handover,
            scope,
            previous: self.previous.as_deref(),
            order,
            bootstrap: self.progresses.get(&bootstrap_key()).cloned().unwrap_or(UnitProgress::Ready),
            given_up,
        };
        if bootstrap == Bootstrap::Apply {
            step.apply_bootstrap()?;
        }
        self.progresses = converge(&self.cluster, &mut step, UnitSet::Growing)?;
        Ok(())
    }

    fn unready(&self) -> BTreeSet<ObjectKey> {
        let unready = self.progresses.iter().filter(|(_, progress)| **progress != UnitProgress::Ready);
        unready.map(|(unit, _)| unit.clone()).collect()
    }

    fn pass(&mut self, driver: &mut H::Driver, scope: &StepScope, pass: ForcedPass) -> Result<()> {
        let unready = self.unready();
        self.handover.repeat(driver, pass, &unready)?;
        self.converge(driver, scope, Bootstrap::Keep, BTreeSet::new())
    }

    /// A base has often grown in an order that an empty cluster cannot follow, so the CRDs that its units wait for are
    /// installed by hand. Returns the units that came up only through that.
    fn install_awaited_crds(&mut self, driver: &mut H::Driver, scope: &StepScope) -> Result<Vec<UnitState>> {
        let unready = self.unready();
        if unready.is_empty()
            || prerequisites::install_crds(&self.cluster, prerequisites::awaited_crds(scope))?.is_empty()
        {
            return Ok(Vec::new());
        }
        let before = self.progresses.clone();
        for unit in &unready {
            self.handover.retry(driver, unit, Attempt::Another)?;
        }
        self.converge(driver, scope, Bootstrap::Apply, BTreeSet::new())?;
        let mut helped = Vec::new();
        for (unit, progress) in before {
            if let UnitProgress::Failed(failure, _) = progress
                && self.progresses.get(&unit) == Some(&UnitProgress::Ready)
            {
                let reason =
                    format!("on an empty cluster it needs a CRD first, which driftsim installed by hand. {failure}");
                let status = UnitStatus::FailsInBase;
                helped.push(UnitState { unit, status, changed: false, reason, oversights: Vec::new() });
            }
        }
        Ok(helped)
    }

    /// The base runs on the user's cluster, so a unit that fails in it here does not keep back those that depend on it.
    fn stop_awaiting_failed_units(&mut self, driver: &mut H::Driver, scope: &StepScope) -> Result<()> {
        loop {
            let unready = self.unready();
            let awaited_by = |unit: &ObjectKey| -> Vec<ObjectKey> {
                let dependencies = scope.running_dependencies(unit).into_iter();
                dependencies
                    .filter(|other| unready.contains(other) && !self.not_awaited.contains(other))
                    .cloned()
                    .collect()
            };
            let causes: Vec<_> =
                unready.iter().flat_map(awaited_by).filter(|unit| awaited_by(unit).is_empty()).collect();
            if causes.is_empty() {
                return Ok(());
            }
            self.not_awaited.extend(causes);
            self.converge(driver, scope, Bootstrap::Keep, BTreeSet::new())?;
        }
    }

    /// Returns each unit's state and the step's outcome. A step stalls if its failed units all merely wait.
    fn conclude(&mut self, scope: &StepScope) -> Delivered {
        let mirror = self.cluster.mirror();
        let end = StepEnd {
            scope,
            previous: self.previous.as_deref(),
            progresses: &self.progresses,
            failing_in_base: &self.failing_in_base,
            oversights: &|unit| self.handover.oversights(unit),
            is_live: &|unit| mirror.of_kind(&unit.group, &unit.kind).iter().any(|live| key_of(live) == *unit),
        };
        let units = end.unit_states();
        let waits = |state: &&UnitState| matches!(self.progresses.get(&state.unit), Some(UnitProgress::Waiting(_)));
        let (waiting, failed): (Vec<_>, Vec<_>) =
            units.iter().filter(|state| state.status == UnitStatus::Failed).partition(waits);
        let message = |states: &[&UnitState]| {
            let lines = states.iter().map(|state| format!("{}: {}", unit_name(&state.unit), state.reason));
            lines.collect::<Vec<_>>().join("\n")
        };
        let outcome = match (&failed[..], &waiting[..]) {
            ([], []) => Outcome::Succeeded,
            ([], waiting) => Outcome::Stalled { message: message(waiting) },
            (failed, _) => Outcome::Failed { message: message(failed) },
        };
        self.last_delivery_succeeded = outcome == Outcome::Succeeded;
        Delivered { outcome, units }
    }
}

/// Whether a running unit needs a ConfigMap or a Secret.
fn takes_values_from_the_cluster(scope: &StepScope) -> bool {
    let mut needs = scope.running.keys().flat_map(|unit| &scope.unit_graph.units[unit].needs);
    needs.any(|need| need.group.is_empty())
}
